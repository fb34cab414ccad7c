//! The statements that are not plans, and need no more than a transaction: DDL, SET, LOCK and the
//! like. They know nothing of a session's portals and messages, so running code can use them too.

mod host;
mod lock;
mod tag;

use std::sync::Arc;
use std::time::Instant;

use tarn_bind::{Command, Set};
use tarn_catalog::{IntoSql, Oid};
use tarn_mvcc::Wait;
use tarn_plan::{Analysis, ExplainOptions, Program};
use tarn_types::{Error, Result, Value, bail, err};

use self::lock::lock;
pub(crate) use self::tag::Tag;
use crate::ddl;
use crate::ddl::create_table_as;
use crate::exec::{Execution, profile};
use crate::table::integrity;
use crate::transaction::Context;

/// What a statement must know of its caller.
pub(crate) struct CallerState<'a> {
    /// Whether other statements may follow in the same transaction.
    pub is_in_block: bool,
    /// The tables that the caller's open cursors read.
    pub tables_in_use: &'a [Oid],
}

impl CallerState<'_> {
    pub fn require_block(&self, statement: &str) -> Result<()> {
        if self.is_in_block { Ok(()) } else { Err(needs_block(statement)) }
    }

    pub fn require_no_block(&self, statement: &str) -> Result<()> {
        if self.is_in_block {
            bail!(ACTIVE_SQL_TRANSACTION, "{statement} cannot run inside a transaction block");
        }
        Ok(())
    }
}

pub(crate) fn needs_block(statement: &str) -> Error {
    err!(NO_ACTIVE_SQL_TRANSACTION, "{statement} can only be used in transaction blocks")
}

/// Takes the rows that a statement returns.
pub(crate) type RowSink<'a> = dyn FnMut(&[Value]) -> Result<()> + 'a;

/// Runs a utility statement whose locks are held. `start` starts its program, if it has one.
pub(crate) fn run(
    command: &Command,
    context: &Arc<Context>,
    caller_state: &CallerState,
    start: impl FnOnce() -> Result<Execution>,
    rows: &mut RowSink,
) -> Result<Tag> {
    Ok(match command {
        Command::Explain { program, options } => explain(context, program, *options, start, rows)?,
        Command::Ddl(statement) => {
            if statement.needs_own_transaction() {
                caller_state.require_no_block(statement.tag())?;
            }
            let count = ddl::run(statement, context, caller_state.tables_in_use)?;
            count.map_or(Tag::plain(statement.tag()), |count| Tag::counted("SELECT", count))
        }
        Command::CreateAs(_, create) => Tag::of_filling(create_table_as(create, context, start)?),
        Command::SetConstraints { names, defer } => {
            if let Err(warning) = caller_state.require_block("SET CONSTRAINTS") {
                context.connection.warn(warning);
            }
            integrity::set_constraints(context, names, *defer)?;
            Tag::plain("SET CONSTRAINTS")
        }
        Command::DiscardSequences => {
            *context.connection.last_values.lock() = Default::default();
            Tag::plain("DISCARD SEQUENCES")
        }
        Command::Set(statement) => set(context, statement, caller_state)?,
        Command::Show(name) => show(context, name.as_deref(), rows)?,
        Command::Lock { tables, mode, nowait } => {
            caller_state.require_block("LOCK TABLE")?;
            let wait = if *nowait { Wait::GiveUp } else { Wait::Block };
            tables.iter().try_for_each(|name| lock(context, name, *mode, wait))?;
            Tag::plain("LOCK TABLE")
        }
        Command::Checkpoint => {
            context.auth().require_role(Oid::CHECKPOINT, "execute CHECKPOINT command")?;
            context.engine().checkpoint_for(&context.connection.backend).sql()?;
            Tag::plain("CHECKPOINT")
        }
        Command::Listen(channel) => {
            context.listen(channel);
            Tag::plain("LISTEN")
        }
        Command::Unlisten(channel) => {
            context.unlisten(channel.as_deref());
            Tag::plain("UNLISTEN")
        }
        Command::Notify { channel, payload } => {
            context.notify(channel, payload)?;
            Tag::plain("NOTIFY")
        }
        Command::Nothing(tag) => Tag::plain(tag),
        Command::Query(_)
        | Command::Copy(..)
        | Command::Transaction(_)
        | Command::Call(_)
        | Command::Do(_)
        | Command::Declare { .. }
        | Command::Fetch { .. }
        | Command::Close(_)
        | Command::Prepare { .. }
        | Command::Execute(..)
        | Command::Deallocate(_)
        | Command::DiscardAll => return Err(Error::internal("the statement needs a session")),
    })
}

pub(crate) fn explain(
    context: &Context,
    program: &Arc<Program>,
    options: ExplainOptions,
    start: impl FnOnce() -> Result<Execution>,
    rows: &mut RowSink,
) -> Result<Tag> {
    let mut program = program.clone();
    let mut analysis = None;
    if options.analyze {
        let execution = start()?;
        let began = Instant::now();
        // The statement may have been planned again for its snapshot.
        program = execution.program.clone();
        let steps = profile(execution, options.timing)?;
        analysis = Some(Analysis { steps, time: began.elapsed() });
    }
    for line in tarn_plan::explain(context, &program, options, analysis)? {
        rows(&[line])?;
    }
    Ok(Tag::plain("EXPLAIN"))
}

fn set(context: &Context, set: &Set, caller_state: &CallerState) -> Result<Tag> {
    let needs_block = match set {
        Set::Values { local: true, .. } => Some("SET LOCAL"),
        Set::Transaction(_) | Set::Snapshot(_) => Some("SET TRANSACTION"),
        Set::Values { local: false, .. } | Set::ResetAll => None,
    };
    if let Some(Err(warning)) = needs_block.map(|statement| caller_state.require_block(statement)) {
        context.connection.warn(warning);
    }
    let (tag, assignments, local) = match set {
        Set::Values { tag, assignments, local } => (*tag, assignments, *local),
        Set::Transaction(assignments) => ("SET", assignments, true),
        Set::Snapshot(identifier) => {
            return context.import_snapshot(identifier).map(|()| Tag::plain("SET"));
        }
        Set::ResetAll => {
            context.connection.settings.lock().reset_all();
            return Ok(Tag::plain("RESET"));
        }
    };
    for (name, value) in assignments {
        context.set(name, value.as_deref(), local)?;
    }
    Ok(Tag::plain(tag))
}

fn show(context: &Context, setting: Option<&str>, rows: &mut RowSink) -> Result<Tag> {
    match setting {
        Some(name) => rows(&[Value::text(&context.show(name)?.1)])?,
        None => {
            for (name, value, description) in context.all_settings()? {
                rows(&[name, &value, description].map(Value::text))?;
            }
        }
    }
    Ok(Tag::plain("SHOW"))
}
