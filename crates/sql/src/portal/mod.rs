//! Portals: statements with their parameters, made by Bind, DECLARE or OPEN, and how long they live.
//!
//! A portal's statement may run code that works with other portals. So the list is never locked while a
//! statement runs, and a running portal's cursor is taken out of it.

mod cursor;
mod statement;

use crate::cluster::CursorEntry;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use compact_str::CompactString;
use foldhash::HashMap;
use tarn_bind::{Bound, Command};
use tarn_catalog::{Budget, Oid};
use tarn_mvcc::Reservation;
use tarn_plan::Column;
use tarn_types::{Error, Result, Value, bail, err};

pub(crate) use self::cursor::{BufferedRows, Cursor};
pub(crate) use self::statement::Declaration;
use crate::cluster::Connection;
use crate::transaction::Prepared;
use crate::utility::Tag;
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Portals {
    by_name: Mutex<HashMap<CompactString, Portal>>,
    last_serial: AtomicU64,
    /// How many names have been made up.
    unnamed: AtomicU64,
}

/// Orders portals and savepoints by when they were made.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Serial(u64);

impl Serial {
    pub const FIRST: Serial = Serial(0);
}

pub(crate) struct Portal {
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
pub(crate) fn reserve(connection: &Connection, bytes: usize) -> Result<Reservation> {
    connection.memory.reserve("the cursors", Budget::STEP_BYTES + bytes)
}

#[expect(clippy::large_enum_variant, reason = "a box would cost every SELECT an allocation")]
pub(crate) enum PortalState {
    /// The text held no statement.
    Empty,
    /// The statement will start, and take its snapshot, when it is first executed.
    Ready(Arc<Prepared>, Vec<Value>),
    Open {
        cursor: Cursor,
        bound: Arc<Bound>,
        tag: Tag,
    },
    /// The statement is running.
    Active(Arc<Bound>),
    /// The statement has failed, or has run and has no rows to give.
    Spent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PortalLifetime {
    /// The portal lasts until its transaction ends, or rolls back to an earlier savepoint.
    Transaction(Serial),
    /// As `Transaction`, except that a commit turns the lifetime into `Session`.
    WithHold(Serial),
    Session,
    /// The portal lasts until the loop of PL/pgSQL that reads it ends, even if transactions end before.
    Loop,
}

impl PortalLifetime {
    pub fn of_cursor(serial: Serial, hold: bool) -> PortalLifetime {
        if hold { PortalLifetime::WithHold(serial) } else { PortalLifetime::Transaction(serial) }
    }
}

impl Portal {
    /// Returns whether running code depends on the portal, so that nothing else may close it.
    fn is_pinned(&self) -> bool {
        self.lifetime == PortalLifetime::Loop || matches!(self.state, PortalState::Active(_))
    }
}

impl Portals {
    /// Returns a session's portals, or new ones for a connection that has no session to keep them.
    pub fn of(connection: &Connection) -> Arc<Portals> {
        let mut shared = connection.portals.lock();
        let known = shared.as_ref().and_then(|portals| portals.upgrade()?.downcast().ok());
        known.unwrap_or_else(|| {
            let portals = Arc::new(Portals::default());
            *shared = Some(Arc::<Portals>::downgrade(&portals));
            portals
        })
    }

    pub fn next_serial(&self) -> Serial {
        Serial(self.last_serial.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub fn unused_name(&self) -> String {
        loop {
            let name =
                format!("<unnamed portal {}>", self.unnamed.fetch_add(1, Ordering::Relaxed) + 1);
            if !self.by_name.lock().contains_key(name.as_str()) {
                return name;
            }
        }
    }

    /// Makes way for a new portal. Only the unnamed portal may be replaced without being closed
    /// first.
    pub fn vacate(&self, name: &str) -> Result<()> {
        if name.is_empty() {
            self.close(name);
        } else if self.by_name.lock().contains_key(name) {
            bail!(DUPLICATE_CURSOR, "cursor \"{name}\" already exists");
        }
        Ok(())
    }

    pub fn insert(&self, name: &str, portal: Portal) {
        self.by_name.lock().insert(name.into(), portal);
    }

    /// Looks at a portal, or changes it, if there is one. `look` must run no statement.
    pub fn with<T>(&self, name: &str, look: impl FnOnce(&mut Portal) -> T) -> Option<T> {
        self.by_name.lock().get_mut(name).map(look)
    }

    /// Works with the cursor of an open portal. An error leaves the operators in an unknown state,
    /// so the portal cannot go on even if it survives a rollback to a savepoint.
    pub fn with_cursor<T>(
        &self,
        name: &str,
        work: impl FnOnce(&mut Cursor, Tag) -> Result<T>,
    ) -> Result<T> {
        let taken = self.with(name, |portal| {
            let PortalState::Open { bound, .. } = &portal.state else { return None };
            let active = PortalState::Active(bound.clone());
            Some(std::mem::replace(&mut portal.state, active))
        });
        let mut state = taken.ok_or_else(|| missing("portal", name))?;
        let Some(PortalState::Open { cursor, tag, .. }) = &mut state else {
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "portal \"{name}\" cannot be run");
        };
        let outcome = work(cursor, *tag);
        self.with(name, |portal| {
            portal.state = state.filter(|_| outcome.is_ok()).unwrap_or(PortalState::Spent)
        });
        outcome
    }

    pub fn close(&self, name: &str) {
        self.by_name.lock().remove(name);
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.lock().is_empty()
    }

    pub fn close_all(&self) {
        self.keep(|_| false);
    }

    fn keep(&self, is_kept: impl Fn(&Portal) -> bool) {
        self.by_name.lock().retain(|_, portal| portal.is_pinned() || is_kept(portal));
    }

    /// Returns the columns of a statement's result. A FETCH has the columns of its cursor.
    pub fn columns_of(&self, bound: &Bound) -> Option<Arc<[Column]>> {
        match &bound.command {
            Command::Fetch { cursor, returns_rows: true, .. } => {
                self.with(cursor, |portal| portal.columns.clone())?
            }
            _ => bound.columns.clone(),
        }
    }

    pub fn tables_in_use(&self) -> Vec<Oid> {
        let portals = self.by_name.lock();
        let tables = portals.values().flat_map(|portal| match &portal.state {
            PortalState::Open { cursor, bound, .. } if cursor.is_reading() => &bound.tables[..],
            PortalState::Active(bound) => &bound.tables[..],
            _ => &[],
        });
        tables.map(|(table, _)| table.oid).collect()
    }

    /// Closes the portals that end with the transaction, and buffers the rows of those that outlive
    /// it.
    pub fn prepare_commit(&self) -> Result<()> {
        // Reading the rows may run code that opens more portals.
        loop {
            self.keep(|portal| match portal.lifetime {
                PortalLifetime::Transaction(_) => false,
                PortalLifetime::WithHold(_) => !matches!(portal.state, PortalState::Spent),
                PortalLifetime::Session | PortalLifetime::Loop => true,
            });
            if !self.materialize(|_| true)? {
                return Ok(());
            }
        }
    }

    /// Fails if a loop is reading the rows of a write, which a procedure must not commit or undo under it.
    pub fn require_read_only_loops(&self) -> Result<()> {
        let is_writing_loop = |portal: &Portal| {
            portal.lifetime == PortalLifetime::Loop
                && matches!(&portal.state, PortalState::Open { bound, .. }
                    if bound.command.program().is_some_and(|program| program.changes_rows()))
        };
        if self.by_name.lock().values().any(is_writing_loop) {
            bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "cannot perform transaction commands inside a cursor loop that is not read-only"
            );
        }
        Ok(())
    }

    /// Buffers the rows of the loops, which go on after a procedure's ROLLBACK.
    pub fn prepare_rollback(&self) -> Result<()> {
        self.materialize(|portal| portal.lifetime == PortalLifetime::Loop).map(drop)
    }

    /// Returns whether any of the chosen portals had rows to read.
    fn materialize(&self, is_chosen: impl Fn(&Portal) -> bool) -> Result<bool> {
        let is_unheld = |portal: &Portal| matches!(&portal.state, PortalState::Open { cursor, .. } if !cursor.is_held());
        let names: Vec<_> = (self.by_name.lock().iter())
            .filter(|(_, portal)| is_chosen(portal) && is_unheld(portal))
            .map(|(name, _)| name.clone())
            .collect();
        names
            .iter()
            .try_for_each(|name| self.with_cursor(name, |cursor, _| cursor.materialize()))?;
        Ok(!names.is_empty())
    }

    pub fn commit(&self) {
        for portal in self.by_name.lock().values_mut() {
            if let PortalLifetime::WithHold(_) = portal.lifetime {
                portal.lifetime = PortalLifetime::Session;
            }
        }
    }

    /// Closes the transaction's portals from `first` on.
    pub fn rollback_to(&self, first: Serial) {
        self.keep(|portal| match portal.lifetime {
            PortalLifetime::Transaction(serial) | PortalLifetime::WithHold(serial) => {
                serial < first
            }
            PortalLifetime::Session | PortalLifetime::Loop => true,
        });
    }
}

/// Returns the error for a missing portal. `noun` is "cursor" in SQL and "portal" in the protocol.
pub(crate) fn missing(noun: &str, name: &str) -> Error {
    err!(UNDEFINED_CURSOR, "{noun} \"{name}\" does not exist")
}
