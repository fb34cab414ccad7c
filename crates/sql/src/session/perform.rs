//! Carrying out one statement, whichever protocol it came by.

use std::sync::Arc;

use tarn_bind::{Bound, Command, Ddl};
use tarn_catalog::Oid;
use tarn_plan::Column;
use tarn_types::{Result, Value};

use super::extended::no_statement;
use crate::portal::{BufferedRows, Cursor, Declaration, PortalLifetime};

use super::Session;
use crate::client::{Client, Row};
use crate::exec::Running;
use crate::transaction::{Context, Prepared, Work};
use crate::utility::{CallerState, Tag};
use crate::{copy, ddl, routine, utility};

/// Where a statement's rows go.
pub(super) struct Output<'a> {
    pub client: &'a mut dyn Client,
    pub context: &'a Arc<Context>,
    pub columns: &'a [Column],
    /// If set, the rows go here and not to the client, which will ask for a few at a time.
    pub buffered: Option<BufferedRows>,
}

impl Output<'_> {
    /// Runs a program to its end.
    pub fn all_of(&mut self, mut running: Running) -> Result<Tag> {
        let mut row = Vec::new();
        while running.next(&mut row)? {
            if running.execution.program.columns.is_some() {
                self.row(&row)?;
            }
        }
        Ok(Tag::of_verb(running.execution.program.verb, running.count))
    }

    pub fn row(&mut self, values: &[Value]) -> Result<()> {
        self.context.check()?;
        match &mut self.buffered {
            Some(buffered) => buffered.push(values),
            None => {
                // The addresses for WHERE CURRENT OF follow a cursor's columns.
                let values = values.get(..self.columns.len()).unwrap_or(values);
                self.client.row(Row { columns: self.columns, values, env: &**self.context })
            }
        }
    }
}

impl Session {
    /// Runs a statement to its end. The statement's locks must be held.
    pub(super) fn perform(
        &mut self,
        prepared: &Prepared,
        bound: &Arc<Bound>,
        parameters: Vec<Value>,
        output: &mut Output,
    ) -> Result<Tag> {
        let context = output.context;
        if let Command::Call(_) | Command::Do(_) = bound.command {
            return self.call_procedure(prepared, bound, parameters, output);
        }
        let _work = context.during(Work::Statement(bound.clone()));
        let start = || prepared.start(bound, context, parameters, None);
        Ok(match &bound.command {
            Command::Query(_) => output.all_of(Running::new(start()?))?,

            Command::Declare { program, name, scroll, hold, .. } => {
                if !hold {
                    self.caller_state(&[]).require_block("DECLARE CURSOR")?;
                }
                let lifetime = PortalLifetime::of_cursor(self.portals.next_serial(), *hold);
                let columns = program.columns.clone();
                let declaration =
                    Declaration { name, prepared, bound, columns, scroll: *scroll, lifetime };
                self.portals.declare(&self.connection, declaration, || {
                    Ok(Cursor::new(start()?, *scroll))
                })?;
                Tag::plain("DECLARE CURSOR")
            }
            Command::Fetch { cursor, motion, returns_rows } => {
                let columns = output.columns;
                let rows: &mut utility::RowSink = &mut |row| output.row(row);
                self.portals.fetch(cursor, *motion, returns_rows.then_some((columns, rows)))?
            }
            Command::Close(name) => self.portals.close_cursor(name.as_deref())?,
            Command::Copy(_, copy) => {
                if copy.into.is_some() && !bound.writes_only_temporary_tables() {
                    context.require_writable("COPY FROM")?;
                }
                Tag::counted("COPY", copy::run(copy, start()?, output.client)?)
            }

            Command::Prepare { name, types } => {
                self.prepare_named(name, prepared.statement.body()?, types, context)?;
                Tag::plain("PREPARE")
            }
            Command::Execute(name, how) => {
                self.execute_named(name, how, &prepared.statement, output)?
            }

            Command::Transaction(control) => Tag::plain(self.control(control)?),
            Command::Deallocate(name) => self.deallocate(name.as_deref())?,
            Command::DiscardAll => self.discard_all()?,
            command => {
                let is_ddl = matches!(command, Command::Ddl(_));
                let in_use = if is_ddl { self.portals.tables_in_use() } else { Vec::new() };
                let caller_state = self.caller_state(&in_use);
                let tag = utility::run(command, context, &caller_state, start, &mut |row| {
                    output.row(row)
                })?;
                if matches!(command, Command::Ddl(ddl) if ddl.needs_own_transaction()) {
                    self.commit()?;
                }
                tag
            }
        })
    }

    fn caller_state<'a>(&mut self, tables_in_use: &'a [Oid]) -> CallerState<'a> {
        CallerState { is_in_block: self.current().is_block(), tables_in_use }
    }

    /// Carries out CALL or DO, whose code may end the transaction unless that is a block.
    fn call_procedure(
        &mut self,
        prepared: &Prepared,
        bound: &Bound,
        parameters: Vec<Value>,
        output: &mut Output,
    ) -> Result<Tag> {
        let may_commit = !self.current().is_block();
        let control = may_commit.then_some(&mut *self as &mut dyn routine::TransactionControl);
        if let Some(row) = routine::call(output.context, prepared, bound, parameters, control)? {
            let context = &self.current().context;
            let mut last = Output {
                client: &mut *output.client,
                context,
                columns: output.columns,
                buffered: output.buffered.take(),
            };
            last.row(&row)?;
            output.buffered = last.buffered;
        }
        Ok(Tag::plain(if let Command::Do(_) = bound.command { "DO" } else { "CALL" }))
    }

    fn deallocate(&mut self, statement: Option<&str>) -> Result<Tag> {
        let Some(name) = statement else {
            self.statements.retain(|name, _| name.is_empty());
            return Ok(Tag::plain("DEALLOCATE ALL"));
        };
        self.statements.remove(name).ok_or_else(|| no_statement(name))?;
        Ok(Tag::plain("DEALLOCATE"))
    }

    fn discard_all(&mut self) -> Result<Tag> {
        self.caller_state(&[]).require_no_block("DISCARD ALL")?;
        self.portals.close_all();
        self.deallocate(None)?;
        self.current().context.set("session_authorization", None, false)?;
        self.connection.settings.lock().reset_all();
        self.connection.unlock_all_for_session();
        self.current().context.unlisten(None);
        *self.connection.last_values.lock() = Default::default();
        ddl::run(&Ddl::DiscardTemporary, &self.current().context, &[])?;
        self.commit()?;
        Ok(Tag::plain("DISCARD ALL"))
    }
}
