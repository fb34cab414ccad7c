//! Beginning and ending transactions, savepoints, and what an error does to them.

use crate::portal::Serial;
use crate::routine::TransactionControl;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use tarn_bind::{Assignment, Control, Statement};
use tarn_types::{Result, bail, err};

use super::Session;

use crate::cluster::TransactionStatus;
use crate::transaction::{Context, Savepoint};
use crate::utility::needs_block;

/// The transaction that a session is in.
pub(super) struct OpenTransaction {
    pub context: Arc<Context>,
    block: Block,
    savepoints: Vec<NamedSavepoint>,
}

struct NamedSavepoint {
    name: String,
    state: Savepoint,
    /// The first portal that a rollback to this savepoint closes.
    portals: Serial,
}

/// What holds a transaction's statements together. A transaction only moves down this list,
/// except by ROLLBACK TO.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Block {
    /// There is no block: the transaction is one statement.
    Single,
    /// The statements came in one query or one pipeline, and commit at its end.
    Implicit,
    Explicit,
    /// An error has undone everything since the last savepoint, or the whole transaction if it has
    /// no savepoint.
    Failed,
}

impl OpenTransaction {
    fn new(context: Arc<Context>, block: Block) -> OpenTransaction {
        OpenTransaction { context, block, savepoints: Vec::new() }
    }

    pub fn status(&self) -> TransactionStatus {
        match self.block {
            Block::Single | Block::Implicit => TransactionStatus::Idle,
            Block::Explicit => TransactionStatus::InTransaction,
            Block::Failed => TransactionStatus::Failed,
        }
    }

    /// Returns false if an error has rolled the whole transaction back, although the client has yet
    /// to end its block.
    pub fn is_running(&self) -> bool {
        self.block != Block::Failed || !self.savepoints.is_empty()
    }

    pub fn is_block(&self) -> bool {
        self.block > Block::Single
    }

    pub fn widen(&mut self, block: Block) {
        self.block = self.block.max(block);
    }

    fn require_explicit(&self, statement: &str) -> Result<()> {
        if self.block < Block::Explicit { Err(needs_block(statement)) } else { Ok(()) }
    }

    fn find_savepoint(&self, name: &str) -> Result<usize> {
        let position = self.savepoints.iter().rposition(|savepoint| savepoint.name == name);
        position
            .ok_or_else(|| err!(S_E_INVALID_SPECIFICATION, "savepoint \"{name}\" does not exist"))
    }
}

impl Session {
    /// Returns the transaction, which begins here if there is none.
    pub(super) fn current(&mut self) -> &mut OpenTransaction {
        let begin = || OpenTransaction::new(Context::begin(&self.connection, None), Block::Single);
        self.current.get_or_insert_with(begin)
    }

    /// Returns the transaction in which to parse, bind or run a statement.
    pub(super) fn context_for(&mut self, statement: &Statement) -> Result<Arc<Context>> {
        if !statement.ends_failure() {
            self.refuse_if_failed()?;
        }
        Ok(self.current().context.clone())
    }

    pub(super) fn refuse_if_failed(&self) -> Result<()> {
        if self.status() == TransactionStatus::Failed {
            bail!(
                IN_FAILED_SQL_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block"
            );
        }
        Ok(())
    }

    /// Carries out a statement of transaction control, and returns its tag.
    pub(super) fn control(&mut self, control: &Control) -> Result<&'static str> {
        match control {
            Control::Begin { tag, characteristics } => self.begin(characteristics).map(|()| *tag),
            Control::Commit { chain } => self.end("COMMIT", true, *chain),
            Control::Rollback { chain } => self.end("ROLLBACK", false, *chain),
            Control::Savepoint(name) => self.savepoint(name).map(|()| "SAVEPOINT"),
            Control::Release(name) => self.release(name).map(|()| "RELEASE"),
            Control::RollbackTo(name) => self.rollback_to(name).map(|()| "ROLLBACK"),
        }
    }

    fn begin(&mut self, characteristics: &[Assignment]) -> Result<()> {
        let OpenTransaction { context, block, .. } = self.current();
        if *block == Block::Explicit {
            let warning =
                err!(ACTIVE_SQL_TRANSACTION, "there is already a transaction in progress");
            context.connection.warn(warning);
        }
        for (name, value) in characteristics {
            context.set(name, value.as_deref(), true)?;
        }
        *block = Block::Explicit;
        Ok(())
    }

    fn end(&mut self, statement: &str, commit: bool, chain: bool) -> Result<&'static str> {
        let current = self.current();
        let commit = commit && current.block != Block::Failed;
        let mut inherited = None;
        if chain {
            current.require_explicit(&format!("{statement} AND CHAIN"))?;
            inherited = Some(*current.context.characteristics.lock());
        } else if current.block < Block::Explicit {
            let warning = err!(NO_ACTIVE_SQL_TRANSACTION, "there is no transaction in progress");
            self.connection.warn(warning);
        }
        if commit {
            self.commit()?;
        } else {
            self.rollback();
        }
        if chain {
            let context = Context::begin(&self.connection, inherited);
            self.current = Some(OpenTransaction::new(context, Block::Explicit));
        }
        Ok(if commit { "COMMIT" } else { "ROLLBACK" })
    }

    pub(super) fn commit_implicit(&mut self) -> Result<()> {
        if self.status() == TransactionStatus::Idle { self.commit() } else { Ok(()) }
    }

    /// Commits the transaction, if there is one. After an error the transaction has ended too.
    pub(super) fn commit(&mut self) -> Result<()> {
        let Some(OpenTransaction { context, .. }) = self.current.take() else { return Ok(()) };

        let committed = self.portals.prepare_commit().and_then(|()| context.commit());
        if committed.inspect_err(|_| self.undo_all(&context))?.is_some() {
            self.connection.cluster.0.counters.commits.fetch_add(1, Ordering::Relaxed);
        }
        self.portals.commit();
        self.connection.count(|usage| usage.database.commits += 1);
        self.timers.end_transaction();
        if context.makes_room.load(Ordering::Relaxed) {
            // The commit stands, so an interrupt is no error.
            self.connection.make_room().unwrap_or_else(|error| self.connection.warn(error));
        }
        Ok(())
    }

    pub(super) fn rollback(&mut self) {
        if let Some(current) = self.current.take() {
            self.connection.count(|usage| usage.database.rollbacks += 1);
            self.undo_all(&current.context);
        }
    }

    /// Fails the transaction. What the error has doomed is undone at once, so that nobody waits for
    /// its locks.
    pub(super) fn abort(&mut self) {
        let Some(current) = &mut self.current else { return };
        match std::mem::replace(&mut current.block, Block::Failed) {
            Block::Single | Block::Implicit => self.rollback(),
            Block::Explicit if current.savepoints.is_empty() => {
                let context = current.context.clone();
                self.undo_all(&context);
            }
            Block::Explicit => self.undo_to_savepoint(),
            Block::Failed => {}
        }
    }

    fn undo_all(&mut self, context: &Context) {
        self.portals.rollback_to(Serial::FIRST);
        context.rollback();
        self.timers.end_transaction();
    }

    /// Undoes the changes made since the last savepoint.
    fn undo_to_savepoint(&mut self) {
        let Some(OpenTransaction { context, savepoints, .. }) = &self.current else { return };
        let Some(savepoint) = savepoints.last() else { return };
        self.portals.rollback_to(savepoint.portals);
        context.rollback_to(&savepoint.state);
    }

    fn savepoint(&mut self, name: &str) -> Result<()> {
        let portals = self.portals.next_serial();
        let current = self.current();
        current.require_explicit("SAVEPOINT")?;
        let state = current.context.savepoint(current.savepoints.last().map(|last| &last.state))?;
        current.savepoints.push(NamedSavepoint { name: name.to_owned(), state, portals });
        Ok(())
    }

    fn release(&mut self, name: &str) -> Result<()> {
        let current = self.current();
        current.require_explicit("RELEASE SAVEPOINT")?;
        let position = current.find_savepoint(name)?;
        current.context.release(&current.savepoints[position].state);
        current.savepoints.truncate(position);
        Ok(())
    }

    fn rollback_to(&mut self, name: &str) -> Result<()> {
        let current = self.current();
        current.require_explicit("ROLLBACK TO SAVEPOINT")?;
        let position = current.find_savepoint(name)?;
        current.savepoints.truncate(position + 1);
        current.block = Block::Explicit;
        self.undo_to_savepoint();
        Ok(())
    }
}

impl TransactionControl for Session {
    fn restart(&mut self, commits: bool, chain: bool) -> Result<()> {
        self.portals.require_read_only_loops()?;
        let characteristics = *self.current().context.characteristics.lock();
        if commits {
            self.commit()?;
        } else {
            self.portals.prepare_rollback()?;
            self.rollback();
        }
        let context = Context::begin_at(
            &self.connection,
            chain.then_some(characteristics),
            Some(SystemTime::now()),
        );
        self.current = Some(OpenTransaction::new(context, Block::Single));
        Ok(())
    }

    fn context(&mut self) -> Arc<Context> {
        self.current().context.clone()
    }
}
