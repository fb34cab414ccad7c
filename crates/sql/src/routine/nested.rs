//! The utility statements of a user's code, which runs inside another statement.

use std::sync::Arc;

use tarn_bind::{Bound, Command};
use tarn_catalog::{Function, Language};
use tarn_types::{Error, Result, Value, Volatility, bail};

use crate::client::Silent;
use crate::copy;
use crate::portal::{Cursor, Declaration, PortalLifetime, Portals};
use crate::transaction::{Context, Prepared, Work};
use crate::utility::{self, CallerState, RowSink, Tag};

pub(super) fn run_utility(
    context: &Arc<Context>,
    caller: &Function,
    prepared: &Prepared,
    bound: &Arc<Bound>,
    parameters: Vec<Value>,
    rows: &mut RowSink,
) -> Result<Tag> {
    let command = &bound.command;
    require_allowed(caller, prepared, command)?;
    if let Command::Call(_) | Command::Do(_) = command {
        super::call(context, prepared, bound, parameters, None)?
            .map_or(Ok(()), |row| rows(&row))?;
        return Ok(Tag::plain("CALL"));
    }
    let portals = Portals::of(&context.connection);
    let mut tables_in_use = Vec::new();
    if let Command::Ddl(_) = command {
        let refusal = || Error::unsupported("DDL in a function that other DDL has called");
        tables_in_use = context.tables_at_work().ok_or_else(refusal)?;
        tables_in_use.extend(portals.tables_in_use());
    }
    let _work = context.during(Work::Statement(bound.clone()));
    let start = || prepared.start(bound, context, parameters, None);
    match command {
        Command::Declare { program, name, scroll, hold, .. } => {
            if *hold && context.auth().acts_as_owner() {
                bail!(
                    INSUFFICIENT_PRIVILEGE,
                    "cannot create a cursor WITH HOLD within security-restricted operation"
                );
            }
            let lifetime = PortalLifetime::of_cursor(portals.next_serial(), *hold);
            let columns = program.columns.clone();
            let declaration =
                Declaration { name, prepared, bound, columns, scroll: *scroll, lifetime };
            portals
                .declare(&context.connection, declaration, || Ok(Cursor::new(start()?, *scroll)))?;
            Ok(Tag::plain("DECLARE CURSOR"))
        }
        Command::Fetch { cursor, motion, returns_rows } => {
            let columns = portals.columns_of(bound);
            let columns = columns.as_deref().unwrap_or_default();
            portals.fetch(cursor, *motion, returns_rows.then_some((columns, rows)))
        }
        Command::Close(name) => portals.close_cursor(name.as_deref()),
        Command::Copy(_, statement) => {
            if statement.into.is_some() && !bound.writes_only_temporary_tables() {
                context.require_writable("COPY FROM")?;
            }
            Ok(Tag::counted("COPY", copy::run(statement, start()?, &mut Silent)?))
        }
        _ => {
            let caller_state = CallerState { is_in_block: true, tables_in_use: &tables_in_use };
            utility::run(command, context, &caller_state, start, rows)
        }
    }
}

pub(super) fn require_allowed(
    caller: &Function,
    prepared: &Prepared,
    command: &Command,
) -> Result<()> {
    let language = if caller.language == Language::Sql { "an SQL function" } else { "PL/pgSQL" };
    let keyword = || {
        let own = prepared.statement.text.get(prepared.statement.span.clone()).unwrap_or_default();
        match command {
            Command::Ddl(ddl) => ddl.tag().to_owned(),
            _ => own.split_whitespace().next().unwrap_or_default().to_uppercase(),
        }
    };
    match command {
        Command::Transaction(_) => {
            bail!(FEATURE_NOT_SUPPORTED, "{} is not allowed in {language}", keyword())
        }
        Command::Copy(_, copy) if copy.file.is_none() => {
            bail!(FEATURE_NOT_SUPPORTED, "cannot COPY to/from client in {language}")
        }
        _ if caller.volatility != Volatility::Volatile => {
            bail!(FEATURE_NOT_SUPPORTED, "{} is not allowed in a non-volatile function", keyword())
        }
        Command::Prepare { .. } | Command::Execute(..) | Command::Deallocate(_) => Err(
            Error::unsupported(format_args!("{} of a prepared statement in {language}", keyword())),
        ),
        Command::Ddl(ddl) if ddl.needs_own_transaction() => {
            bail!(ACTIVE_SQL_TRANSACTION, "{} cannot be executed from a function", ddl.tag())
        }
        Command::DiscardAll => {
            bail!(ACTIVE_SQL_TRANSACTION, "DISCARD ALL cannot be executed from a function")
        }
        _ => Ok(()),
    }
}
