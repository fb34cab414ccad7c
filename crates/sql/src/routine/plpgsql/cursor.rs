//! Cursors, and the loops over rows.
//!
//! A cursor is one of the session's portals, so the client can go on with one that a function has opened.
//! A loop has a portal too, which lets a COMMIT in its body find the rows that must outlast the snapshot.

use std::sync::Arc;

use tarn_bind::code::{CursorSource, Direction, Place, Query, SqlRole, VariableId};
use tarn_bind::{Command, Motion};
use tarn_plan::Column;
use tarn_types::{Result, Type, Value, bail, err};

use super::Frame;
use super::control::{Flow, Loop};
use super::sql::{Ready, fields_of};
use crate::portal::{BufferedRows, Cursor, Declaration, PortalLifetime, Portals, missing};

impl Frame<'_> {
    fn portals(&self) -> Arc<Portals> {
        Portals::of(&self.context().connection)
    }

    /// Returns the name of the portal that a cursor variable stands for.
    fn portal_name(&self, cursor: VariableId) -> Result<String> {
        match self.value(cursor) {
            Value::Null => {
                let name = &self.code.variables[cursor.0].column.name;
                bail!(NULL_VALUE_NOT_ALLOWED, "cursor variable \"{name}\" is null")
            }
            name => Ok(name.as_str()?.to_owned()),
        }
    }

    pub(super) fn open(&mut self, cursor: VariableId, source: &CursorSource) -> Result<()> {
        self.forbid_caching();
        let portals = self.portals();
        let lifetime = PortalLifetime::Transaction(portals.next_serial());
        self.open_variable(&portals, cursor, source, lifetime).map(drop)
    }

    /// Opens the portal that a variable names, or else a new one whose name the variable is given.
    fn open_variable(
        &mut self,
        portals: &Portals,
        cursor: VariableId,
        source: &CursorSource,
        lifetime: PortalLifetime,
    ) -> Result<String> {
        let name = match self.portal_name(cursor) {
            Ok(name) if portals.with(&name, |_| ()).is_some() => {
                bail!(DUPLICATE_CURSOR, "cursor \"{name}\" already in use")
            }
            Ok(name) if name.is_empty() => {
                bail!(INVALID_CURSOR_NAME, "invalid cursor name: must not be empty")
            }
            Ok(name) => name,
            Err(_) => {
                self.code.variables[cursor.0].require_assignable()?;
                portals.unused_name()
            }
        };
        for &(parameter, value) in &source.arguments {
            let value = self.eval(value)?;
            self.assign_whole(parameter, value)?;
        }
        let ready = self.ready(&source.query, SqlRole::Cursor)?;
        self.open_portal(portals, &name, ready, source.scroll, lifetime)?;
        self.replace(cursor, Value::text(&name)).map(|()| name)
    }

    fn open_portal(
        &mut self,
        portals: &Portals,
        name: &str,
        ready: Option<Ready>,
        scroll: Option<bool>,
        lifetime: PortalLifetime,
    ) -> Result<()> {
        let Some(ready) = ready.filter(|ready| ready.plan.columns.is_some()) else {
            bail!(
                INVALID_CURSOR_DEFINITION,
                "cannot open a statement that returns no rows as cursor"
            );
        };
        let plan = ready.plan.clone();
        let context = self.context().clone();
        let columns = plan.columns.clone();
        let declaration = Declaration {
            name,
            prepared: &plan.prepared,
            bound: &plan.bound,
            columns,
            scroll,
            lifetime,
        };
        self.validity = None;
        portals.declare(&context.connection, declaration, || match &plan.bound.command {
            Command::Query(program) | Command::Declare { program, .. } => {
                if scroll == Some(true) && program.locks_rows.is_some() {
                    bail!(
                        FEATURE_NOT_SUPPORTED,
                        "DECLARE SCROLL CURSOR ... FOR UPDATE/SHARE is not supported"
                    );
                }
                if !program.changes_rows() {
                    return Ok(Cursor::new(self.start(&plan, ready.parameters)?, scroll));
                }
                // Only a query can stop half way.
                let mut rows = BufferedRows::new(&context);
                let mut running = crate::exec::Running::new(self.start(&plan, ready.parameters)?);
                let _work = context.during(crate::transaction::Work::Statement(plan.bound.clone()));
                let width = plan.fields.len();
                let mut row = Vec::new();
                while running.next(&mut row).map_err(|error| ready.source.blame(error))? {
                    rows.push(&row[..width])?;
                }
                Ok(Cursor::finished(Some(rows)))
            }
            _ => {
                let mut rows = BufferedRows::new(&context);
                self.run(ready, u64::MAX, &mut |row| rows.push(row))?;
                Ok(Cursor::finished(Some(rows)))
            }
        })
    }

    fn columns_of(&self, portals: &Portals, name: &str) -> Result<Arc<[Column]>> {
        let columns = portals.with(name, |portal| portal.columns.clone());
        Ok(columns.ok_or_else(|| missing("cursor", name))?.unwrap_or_default())
    }

    /// Moves a cursor, and returns the last row that it fetched.
    fn fetch_row(
        &mut self,
        portals: &Portals,
        name: &str,
        columns: &[Column],
        motion: Motion,
    ) -> Result<Option<Vec<Value>>> {
        self.validity = None;
        let mut found = None;
        let mut keep = |row: &[Value]| {
            found = Some(row.to_vec());
            Ok(())
        };
        portals.fetch(name, motion, Some((columns, &mut keep)))?;
        Ok(found)
    }

    /// Runs FETCH, or MOVE if there are no targets.
    pub(super) fn fetch(
        &mut self,
        cursor: VariableId,
        direction: Direction,
        targets: Option<&[Place]>,
    ) -> Result<()> {
        // The cursor may be the client's, whose position no cache can follow.
        self.forbid_caching();
        let portals = self.portals();
        let name = self.portal_name(cursor)?;
        let columns = self.columns_of(&portals, &name)?;
        let mut count = |id| match self.eval_as(id, Type::INT4)? {
            Value::Int(count) => Ok(count),
            _ => Err(err!(NULL_VALUE_NOT_ALLOWED, "relative or absolute cursor position is null")),
        };
        let motion = match direction {
            Direction::Fixed(motion) => motion,
            Direction::Absolute(id) => Motion::Absolute(count(id)?),
            Direction::Relative(id) => Motion::Relative(count(id)?),
            Direction::Forward(id) => Motion::Over(count(id)?),
            Direction::Backward(id) => Motion::Over(-count(id)?),
        };
        if let Some(targets) = targets {
            let row = self.fetch_row(&portals, &name, &columns, motion)?;
            self.row_count = row.is_some().into();
            self.assign_row(targets, &fields_of(&columns), row)?;
        } else {
            self.validity = None;
            self.row_count = portals.fetch(&name, motion, None)?.rows();
        }
        self.set_found(self.row_count > 0);
        Ok(())
    }

    pub(super) fn close(&mut self, cursor: VariableId) -> Result<()> {
        self.forbid_caching();
        self.portals().close_cursor(Some(&self.portal_name(cursor)?)).map(drop)
    }

    pub(super) fn loop_over_query(
        &mut self,
        looped: Loop,
        targets: &[Place],
        query: &Query,
    ) -> Result<Flow> {
        let portals = self.portals();
        let name = portals.unused_name();
        let ready = self.ready(query, SqlRole::Statement)?;
        self.open_portal(&portals, &name, ready, Some(false), PortalLifetime::Loop)?;
        let flow = self.loop_over_portal(looped, targets, &portals, &name);
        portals.close(&name);
        flow
    }

    pub(super) fn loop_over_cursor(
        &mut self,
        looped: Loop,
        record: VariableId,
        cursor: VariableId,
        source: &CursorSource,
    ) -> Result<Flow> {
        let portals = self.portals();
        let before = self.value(cursor).clone();
        let name = self.open_variable(&portals, cursor, source, PortalLifetime::Loop)?;
        let flow = self.loop_over_portal(looped, &[Place::whole(record)], &portals, &name);
        portals.close(&name);
        self.replace(cursor, before).and(flow)
    }

    fn loop_over_portal(
        &mut self,
        looped: Loop,
        targets: &[Place],
        portals: &Portals,
        name: &str,
    ) -> Result<Flow> {
        let columns = self.columns_of(portals, name)?;
        let fields = fields_of(&columns);
        let mut is_first = true;
        self.repeat_for(looped, |frame| {
            let row = frame.fetch_row(portals, name, &columns, Motion::Over(1))?;
            let is_row = row.is_some();
            // The targets keep the last row, and become null if there is none.
            if std::mem::take(&mut is_first) || is_row {
                frame.assign_row(targets, &fields, row)?;
            }
            Ok(is_row)
        })
    }
}
