//! DECLARE, FETCH and CLOSE, for a client and for running code alike.

use std::sync::Arc;

use tarn_bind::{Bound, Command, Motion};
use tarn_plan::{Column, Verb};
use tarn_types::{Result, Value};

use super::{Cursor, Portal, PortalLifetime, PortalState, Portals, missing, reserve};
use crate::cluster::{Connection, CursorEntry};
use crate::transaction::{Prepared, result_type_changed};
use crate::utility::{RowSink, Tag};

/// All that a new cursor has but its rows.
pub(crate) struct Declaration<'a> {
    pub name: &'a str,
    pub prepared: &'a Prepared,
    pub bound: &'a Arc<Bound>,
    pub columns: Option<Arc<[Column]>>,
    pub scroll: Option<bool>,
    pub lifetime: PortalLifetime,
}

impl Portals {
    /// Adds a cursor, which `open` starts once its name is known to be free.
    pub fn declare(
        &self,
        connection: &Connection,
        Declaration { name, prepared, bound, columns, scroll, lifetime }: Declaration,
        open: impl FnOnce() -> Result<Cursor>,
    ) -> Result<()> {
        self.vacate(name)?;
        let cursor = open()?;
        // Opening may have run code that took the name.
        self.vacate(name)?;
        let text = prepared.statement.text.clone();
        let program = bound.command.program();
        let entry = CursorEntry {
            is_holdable: matches!(lifetime, PortalLifetime::WithHold(_)),
            is_scrollable: scroll
                .unwrap_or(program.is_some_and(|program| program.locks_rows.is_none())),
            row_tables: match &bound.command {
                Command::Declare { row_tables, .. } => row_tables.clone(),
                _ => Vec::new(),
            },
            ..CursorEntry::new(name, text.clone())
        };
        let portal = Portal {
            entry: Some(connection.cursors.add(entry)),
            _memory: Some(reserve(connection, prepared.bytes())?),
            text,
            columns,
            state: PortalState::Open {
                cursor,
                bound: bound.clone(),
                tag: Tag::of_verb(Verb::Select, 0),
            },
            lifetime,
        };
        self.insert(name, portal);
        Ok(())
    }

    /// Carries out FETCH, or MOVE if there is nowhere for the rows to go. They must have the types of
    /// `expected`, since the name may have passed to another cursor after the FETCH was bound.
    pub fn fetch(
        &self,
        name: &str,
        motion: Motion,
        mut rows: Option<(&[Column], &mut RowSink)>,
    ) -> Result<Tag> {
        let found = self.with(name, |portal| (portal.columns.clone(), portal.entry.clone()));
        let (columns, entry) = found.ok_or_else(|| missing("cursor", name))?;
        let columns = columns.as_deref().unwrap_or_default();
        let differs = |expected: &[Column]| {
            !expected.iter().map(|column| column.ty).eq(columns.iter().map(|column| column.ty))
        };
        if rows.as_ref().is_some_and(|(expected, _)| differs(expected)) {
            return Err(result_type_changed());
        }
        let tracked = entry.filter(|entry| !entry.row_tables.is_empty());
        let verb = if rows.is_some() { "FETCH" } else { "MOVE" };
        let count = self.with_cursor(name, |cursor, _| {
            let is_still = matches!(motion, Motion::Over(0) | Motion::Relative(0))
                || matches!(motion, Motion::Over(distance) if distance == -i64::MAX);
            let mut addresses: Option<Vec<Value>> = None;
            let count = match &mut rows {
                None if tracked.is_none() || is_still => cursor.skip(motion)?,
                _ => cursor.fetch(motion, |row| {
                    // The addresses for WHERE CURRENT OF follow the columns.
                    let (shown, hidden) = row.split_at(columns.len().min(row.len()));
                    addresses = tracked.as_ref().map(|_| hidden.to_vec());
                    rows.as_mut().map_or(Ok(()), |(_, sink)| sink(shown))
                })?,
            };
            if let Some(entry) = &tracked {
                let mut current = entry.current.lock();
                let is_on_row = cursor.skip(Motion::Over(0))? > 0;
                *current = addresses.or(current.take()).filter(|_| is_on_row);
            }
            Ok(count)
        })?;
        Ok(Tag::counted(verb, count))
    }

    /// Carries out CLOSE, of one cursor or of all.
    pub fn close_cursor(&self, name: Option<&str>) -> Result<Tag> {
        let Some(name) = name else {
            self.close_all();
            return Ok(Tag::plain("CLOSE CURSOR ALL"));
        };
        match self.with(name, |portal| portal.is_pinned()) {
            None => return Err(missing("cursor", name)),
            Some(true) => {
                tarn_types::bail!(INVALID_CURSOR_STATE, "cannot drop pinned portal \"{name}\"")
            }
            Some(false) => self.close(name),
        }
        Ok(Tag::plain("CLOSE CURSOR"))
    }
}
