//! Carrying out one statement, whichever protocol it came by.

use crate::cluster::CursorEntry;
use std::sync::Arc;

use tarn_bind::{Bound, Command, Ddl, Motion};
use tarn_catalog::Oid;
use tarn_plan::Column;
use tarn_types::{Result, Value};

use super::cursor::{BufferedRows, Cursor};
use super::extended::no_statement;
use super::portal::{Portal, PortalLifetime, PortalState};
use super::{Session, portal};
use crate::client::{Client, Row};
use crate::exec::Running;
use crate::transaction::{Context, Prepared, result_type_changed};
use crate::utility::{CallerState, Tag};
use crate::{copy, ddl, utility};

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
        let start = || prepared.start(bound, context, parameters, None);
        Ok(match &bound.command {
            Command::Query(_) => output.all_of(Running::new(start()?))?,

            Command::Declare { program, name, scroll, hold, row_tables } => {
                if !hold {
                    self.caller_state(&[]).require_block("DECLARE CURSOR")?;
                }
                self.portals.vacate(name)?;
                let cursor = Cursor::new(start()?, *scroll);
                let tag = Tag::of_verb(program.verb, 0);
                let serial = self.portals.next_serial();
                let entry = CursorEntry {
                    is_holdable: *hold,
                    is_scrollable: scroll.unwrap_or(program.locks_rows.is_none()),
                    row_tables: row_tables.clone(),
                    ..CursorEntry::new(name, prepared.statement.text.clone())
                };
                let portal = Portal {
                    entry: Some(self.connection.cursors.add(entry)),
                    _memory: Some(portal::reserve(&self.connection, prepared.bytes())?),
                    text: prepared.statement.text.clone(),
                    columns: program.columns.clone(),
                    state: PortalState::Open { cursor, bound: bound.clone(), tag },
                    lifetime: if *hold {
                        PortalLifetime::WithHold(serial)
                    } else {
                        PortalLifetime::Transaction(serial)
                    },
                };
                self.portals.insert(name, portal);
                Tag::plain("DECLARE CURSOR")
            }
            Command::Fetch { cursor, motion, returns_rows } => {
                self.fetch(cursor, *motion, returns_rows.then_some(output))?
            }
            Command::Close(name) => self.close(name.as_deref())?,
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

    /// Carries out FETCH, or MOVE if there is no output.
    fn fetch(
        &mut self,
        name: &str,
        motion: Motion,
        mut output: Option<&mut Output>,
    ) -> Result<Tag> {
        let portal = self.portals.get(name).ok_or_else(|| portal::missing("cursor", name))?;
        // The name may have passed to another cursor since the FETCH was bound.
        let columns = portal.columns.as_deref().unwrap_or_default();
        let types = |columns: &[Column]| columns.iter().map(|column| column.ty).collect::<Vec<_>>();
        if output.as_ref().is_some_and(|output| types(columns) != types(output.columns)) {
            return Err(result_type_changed());
        }
        let width = columns.len();
        let tracked = portal.entry.as_ref().filter(|entry| !entry.row_tables.is_empty());
        let verb = if output.is_some() { "FETCH" } else { "MOVE" };
        let count = portal.state.with_cursor(name, |cursor, _| {
            let is_still = matches!(motion, Motion::Over(0) | Motion::Relative(0))
                || matches!(motion, Motion::Over(distance) if distance == -i64::MAX);
            let mut addresses = None;
            let count = match &mut output {
                None if tracked.is_none() || is_still => cursor.skip(motion)?,
                _ => cursor.fetch(motion, |row| {
                    addresses = tracked.map(|_| row[width..].to_vec());
                    output.as_mut().map_or(Ok(()), |output| output.row(row))
                })?,
            };
            if let Some(entry) = tracked {
                let mut current = entry.current.lock();
                let is_on_row = cursor.skip(Motion::Over(0))? > 0;
                *current = addresses.or(current.take()).filter(|_| is_on_row);
            }
            Ok(count)
        })?;
        Ok(Tag::counted(verb, count))
    }

    fn close(&mut self, cursor: Option<&str>) -> Result<Tag> {
        match cursor {
            Some(name) if self.portals.close(name) => Ok(Tag::plain("CLOSE CURSOR")),
            Some(name) => Err(portal::missing("cursor", name)),
            None => {
                self.portals.close_all();
                Ok(Tag::plain("CLOSE CURSOR ALL"))
            }
        }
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
