//! Portals: statements with their parameters, made by Bind or by DECLARE, and how long they live.

use crate::cluster::CursorEntry;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use tarn_bind::{Bound, Command};
use tarn_catalog::{Budget, Oid};
use tarn_mvcc::Reservation;
use tarn_plan::Column;
use tarn_types::{Error, Result, Value, bail, err};

use super::cursor::Cursor;
use crate::cluster::Connection;
use crate::transaction::Prepared;
use crate::utility::Tag;

#[derive(Default)]
pub(super) struct Portals {
    by_name: HashMap<CompactString, Portal>,
    next_serial: Serial,
}

/// Orders portals and savepoints by when they were made.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Serial(u64);

impl Serial {
    pub const FIRST: Serial = Serial(0);
}

pub(super) struct Portal {
    pub text: Arc<str>,
    /// The result's columns, with the formats that the client asked for.
    pub columns: Option<Arc<[Column]>>,
    pub state: PortalState,
    pub lifetime: PortalLifetime,
    /// `None` for the unnamed portal.
    pub entry: Option<Arc<CursorEntry>>,
    /// Named portals count against the memory budget, since a session can keep any number.
    pub _memory: Option<Reservation>,
}

/// Claims the memory for a named portal, which may outlive its statement. The claim includes one
/// step of a [`Budget`], because operators claim nothing until they hold that much.
pub(super) fn reserve(connection: &Connection, bytes: usize) -> Result<Reservation> {
    connection.memory.reserve("the cursors", Budget::STEP_BYTES + bytes)
}

#[expect(clippy::large_enum_variant, reason = "a box would cost every SELECT an allocation")]
pub(super) enum PortalState {
    /// The text held no statement.
    Empty,
    /// The statement will start, and take its snapshot, when it is first executed.
    Ready(Arc<Prepared>, Vec<Value>),
    Open {
        cursor: Cursor,
        bound: Arc<Bound>,
        tag: Tag,
    },
    /// The statement has failed, or has run and has no rows to give.
    Spent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PortalLifetime {
    /// The portal lasts until its transaction ends, or rolls back to an earlier savepoint.
    Transaction(Serial),
    /// As `Transaction`, except that a commit turns the lifetime into `Session`.
    WithHold(Serial),
    Session,
}

impl Portals {
    pub fn next_serial(&mut self) -> Serial {
        self.next_serial.0 += 1;
        self.next_serial
    }

    /// Makes way for a new portal. Only the unnamed portal may be replaced without being closed
    /// first.
    pub fn vacate(&mut self, name: &str) -> Result<()> {
        if name.is_empty() {
            self.close(name);
        } else if self.by_name.contains_key(name) {
            bail!(DUPLICATE_CURSOR, "cursor \"{name}\" already exists");
        }
        Ok(())
    }

    pub fn insert(&mut self, name: &str, portal: Portal) {
        self.by_name.insert(name.into(), portal);
    }

    pub fn get(&mut self, name: &str) -> Option<&mut Portal> {
        self.by_name.get_mut(name)
    }

    /// Returns false if there is no such portal.
    pub fn close(&mut self, name: &str) -> bool {
        self.by_name.remove(name).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn close_all(&mut self) {
        self.by_name.clear();
    }

    /// Returns the columns of a statement's result. A FETCH has the columns of its cursor.
    pub fn columns_of<'a>(&'a self, bound: &'a Bound) -> Option<&'a Arc<[Column]>> {
        match &bound.command {
            Command::Fetch { cursor, returns_rows: true, .. } => {
                self.by_name.get(cursor.as_str())?.columns.as_ref()
            }
            _ => bound.columns.as_ref(),
        }
    }

    pub fn tables_in_use(&self) -> Vec<Oid> {
        let tables = self.by_name.values().flat_map(|portal| match &portal.state {
            PortalState::Open { cursor, bound, .. } if cursor.is_reading() => &bound.tables[..],
            _ => &[],
        });
        tables.map(|(table, _)| table.oid).collect()
    }

    /// Closes the portals that end with the transaction, and buffers the rows of those that outlive
    /// it.
    pub fn prepare_commit(&mut self) -> Result<()> {
        self.by_name.retain(|_, portal| match portal.lifetime {
            PortalLifetime::Transaction(_) => false,
            PortalLifetime::WithHold(_) => !matches!(portal.state, PortalState::Spent),
            PortalLifetime::Session => true,
        });
        self.by_name.values_mut().try_for_each(|portal| match &mut portal.state {
            PortalState::Open { cursor, .. } => cursor.materialize(),
            _ => Ok(()),
        })
    }

    pub fn commit(&mut self) {
        self.by_name.values_mut().for_each(|portal| portal.lifetime = PortalLifetime::Session);
    }

    /// Closes the transaction's portals from `first` on.
    pub fn rollback_to(&mut self, first: Serial) {
        self.by_name.retain(|_, portal| match portal.lifetime {
            PortalLifetime::Transaction(serial) | PortalLifetime::WithHold(serial) => {
                serial < first
            }
            PortalLifetime::Session => true,
        });
    }
}

impl PortalState {
    /// Works with the cursor of an open portal. An error leaves the operators in an unknown state,
    /// so the portal cannot go on even if it survives a rollback to a savepoint.
    pub fn with_cursor<T>(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut Cursor, Tag) -> Result<T>,
    ) -> Result<T> {
        let PortalState::Open { cursor, tag, .. } = self else {
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "portal \"{name}\" cannot be run");
        };
        work(cursor, *tag).inspect_err(|_| *self = PortalState::Spent)
    }
}

/// Returns the error for a missing portal. `noun` is "cursor" in SQL and "portal" in the protocol.
pub(super) fn missing(noun: &str, name: &str) -> Error {
    err!(UNDEFINED_CURSOR, "{noun} \"{name}\" does not exist")
}
