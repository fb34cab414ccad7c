//! The calls of a program that embeds Tarn: statements by their text, and operations.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tarn_bind::{Command, Control, Signature};
use tarn_catalog::IntoSql;
use tarn_mvcc::{Engine, LockMode, LockTag, Point, SpaceId, Transaction, View, Wait};
use tarn_plan::Column;
use tarn_types::{Format, Result, Type, bail};

use super::Session;
use super::extended::read;
use super::perform::Output;
use super::transaction::Block;
use crate::client::Client;
use crate::cluster::TransactionStatus;
use crate::exec::Running;
use crate::lake::Urgency;
use crate::settings::IsolationLevel;
use crate::transaction::{Caller, Characteristics, Context, Prepared};
use crate::utility::Tag;

/// The most statement texts that a session caches. When the cache is full, it is emptied.
const TEXTS_MAX: usize = 256;

/// Gives the binary forms of a statement's arguments, once their types are known.
pub type Arguments<'a> = &'a dyn Fn(&[Type]) -> Result<Vec<Option<Vec<u8>>>>;

/// A transaction block that the embedding program ends. No statement may end it.
#[derive(Clone)]
pub struct Operation(Arc<Context>);

/// What an [`Operation`] is for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Read(Option<&'a Point>),
    /// Writing to the partition whose name has this hash.
    Write(u64),
    Serializable,
}

impl Operation {
    pub fn transaction(&self) -> &Transaction {
        &self.0.transaction
    }

    pub fn engine(&self) -> &Engine {
        self.0.engine()
    }

    /// Returns all that a pure query's result depends on, apart from its text and the data.
    pub fn cache_context(&self) -> Result<(Arc<str>, Caller)> {
        Ok((self.0.formats(), self.0.caller()?))
    }

    /// Runs a closure of the embedding program. The lock table treats the operation as waiting for
    /// the closure.
    pub fn enclose<T>(&self, work: impl FnOnce() -> T) -> T {
        self.engine().locks().enclose(self.0.connection.backend.pid(), work)
    }
}

impl Session {
    /// Returns the space that holds the objects of the session's database.
    pub fn objects(&self) -> SpaceId {
        self.connection.database().objects
    }

    /// Begins an operation in an idle session. After an error the session is of no more use.
    pub fn begin_operation(&mut self, purpose: Purpose) -> Result<Operation> {
        self.start_statement(&"BEGIN".into())?;
        let current = self.current();
        current.widen(Block::Explicit);
        let context = current.context.clone();
        context.set_characteristics(Characteristics {
            isolation: match purpose {
                Purpose::Serializable => IsolationLevel::Serializable,
                Purpose::Read(_) | Purpose::Write(_) => IsolationLevel::RepeatableRead,
            },
            read_only: matches!(purpose, Purpose::Read(_)),
            deferrable: false,
        });
        match purpose {
            Purpose::Read(Some(point)) => context.enter_past(context.whole_past(point)?)?,
            Purpose::Write(hash) => {
                let tag = LockTag::Partition { database: self.connection.database().oid.0, hash };
                context.transaction.lock(tag, LockMode::Exclusive, Wait::Block).sql()?;
            }
            Purpose::Read(None) | Purpose::Serializable => {}
        }
        context.follow_lake(Urgency::Optional)?;
        self.is_in_operation = true;
        self.rest();
        Ok(Operation(context))
    }

    pub fn end_operation(&mut self, commit: bool) -> Result<()> {
        self.is_in_operation = false;
        let mut outcome = Ok(());
        if commit {
            outcome = self.refuse_if_failed().and_then(|()| self.commit());
        }
        self.rollback();
        self.rest();
        outcome
    }

    /// Returns whether the session's next user could notice nothing of its earlier use.
    pub fn is_like_new(&self) -> bool {
        let connection = &self.connection;
        self.status() == TransactionStatus::Idle
            && self.statements.is_empty()
            && self.portals.is_empty()
            && connection.backend.check().is_ok()
            && connection.settings.lock().is_initial()
            && connection.catalog.temporary_schema().is_none()
            && !connection.has_session_locks()
            && !connection.is_listening()
    }

    /// Runs one statement, and sends its columns and then its rows in binary.
    ///
    /// Given a view, the statement must be a pure query, and reads through that view.
    pub fn call(
        &mut self,
        sql: &str,
        arguments: Arguments,
        view: Option<&View>,
        client: &mut dyn Client,
    ) -> Result<()> {
        let mut run = |session: &mut Session| {
            let tag = session.run_text(sql, arguments, view, client)?;
            session.commit_implicit()?;
            session.complete(sql, tag, client)
        };
        let outcome = match view {
            Some(view) => self.current().context.clone().purely(view, || run(self)),
            None => run(self),
        };
        let outcome = self.conclude(outcome, client);
        self.rest();
        outcome
    }

    fn run_text(
        &mut self,
        sql: &str,
        arguments: Arguments,
        view: Option<&View>,
        client: &mut dyn Client,
    ) -> Result<Tag> {
        if let Some(view) = view {
            self.current().context.record_binding(view);
        }
        let prepared = self.prepare_text(sql, view.is_none())?;
        let context = &self.current().context.clone();
        let bound = prepared.bound(context)?;
        if self.is_in_operation
            && let Command::Transaction(
                Control::Begin { .. } | Control::Commit { .. } | Control::Rollback { .. },
            ) = bound.command
        {
            bail!(
                INVALID_TRANSACTION_TERMINATION,
                "a statement cannot begin or end the transaction of a closure"
            );
        }
        let given = arguments(&prepared.parameter_types)?;
        let given: Vec<_> = given.iter().map(Option::as_deref).collect();
        let parameters = read("", &prepared.parameter_types, &[Format::Binary], &given, context)?;
        let columns = self.columns_of(&bound).unwrap_or_default();
        let columns: &Vec<_> = &columns
            .iter()
            .map(|column| Column { format: Format::Binary, ..column.clone() })
            .collect();
        client.columns(columns)?;
        let output = &mut Output { client, context, columns, buffered: None };
        let Some(view) = view else { return self.perform(&prepared, &bound, parameters, output) };

        let impurity = match &bound.command {
            Command::Query(program) => program.impurity(),
            _ => Some("a statement other than a query".to_owned()),
        };
        if let Some(impurity) = impurity {
            bail!(INVALID_OBJECT_DEFINITION, "a derived value cannot use {impurity}");
        }
        output.all_of(Running::new(prepared.start_in(view.clone(), &bound, context, parameters)?))
    }

    /// Prepares a text, or finds it in the cache. Unlike a client's prepared statement, a text may
    /// change its columns when the catalog changes.
    fn prepare_text(&mut self, sql: &str, may_have_effects: bool) -> Result<Arc<Prepared>> {
        if let Some(prepared) = self.texts.get(sql).cloned() {
            self.start_statement(&prepared.statement.text)?;
            if prepared.is_current(&*self.context_for(&prepared.statement)?)? {
                return Ok(prepared);
            }
        }
        let Ok::<[_; 1], _>([statement]) = self.parse_text(sql)?.try_into() else {
            bail!(SYNTAX_ERROR, "the text must be exactly one statement");
        };
        let context = self.context_for(&statement)?;
        let impure_calls = context.impure_calls.load(Relaxed);
        let signature = Signature::of_client(Vec::new());
        let prepared = match Prepared::new(&context, statement, signature.clone()) {
            Err(error) if may_have_effects && tarn_bind::needs_execution(&error) => {
                let statement = tarn_bind::parse(sql)?.remove(0);
                return Prepared::new(&context, statement, signature.executed()).map(Arc::new);
            }
            prepared => Arc::new(prepared?.compacted()),
        };
        if self.texts.len() == TEXTS_MAX {
            self.texts.clear();
        }
        // A literal such as 'now'::date changes its meaning, so its plan must not be cached.
        if context.impure_calls.load(Relaxed) == impure_calls {
            self.texts.insert(sql.into(), prepared.clone());
        }
        Ok(prepared)
    }
}
