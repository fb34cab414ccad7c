//! Containing a damaged page, so that the other tables stay usable.
//!
//! redb fails for good once its backend has returned an error, and does not say for which table
//! it reads a page. So each call into redb first tells the backend, through the thread, what it
//! is for. If a page cannot be read:
//!
//! | The call | What the backend does |
//! |---|---|
//! | Reads | It unwinds to the caller, past a redb that holds no lock and so notices nothing |
//! | Writes | It returns the error, and the file is opened again |
//! | Drops a table known to be damaged | It shows redb an empty leaf, so the walk frees all else |

use std::cell::Cell;
use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::table::TableId;
use crate::error::{Error, Result};

/// The first byte of a leaf in redb's format. With zeroes after it, the leaf has no entries.
const LEAF: u8 = 1;

#[derive(Clone, Copy)]
enum Access {
    Read(TableId),
    Write(TableId),
    Salvage,
}

thread_local!(static ACCESS: Cell<Option<Access>> = const { Cell::new(None) });

/// Puts back the enclosing access, also when a call unwinds.
struct AccessGuard(Option<Access>);

impl Drop for AccessGuard {
    fn drop(&mut self) {
        ACCESS.set(self.0);
    }
}

#[inline]
fn with_access<T>(access: Access, call: impl FnOnce() -> T) -> T {
    let _scope = AccessGuard(ACCESS.replace(Some(access)));
    call()
}

/// Makes a call that only reads `table`.
#[inline]
pub fn reading<T, E: From<Error>>(
    table: TableId,
    call: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let call = AssertUnwindSafe(|| with_access(Access::Read(table), call));
    panic::catch_unwind(call).unwrap_or_else(|payload| match payload.downcast::<Error>() {
        Ok(error) => Err((*error).into()),
        Err(other) => panic::resume_unwind(other),
    })
}

pub fn writing<T>(table: TableId, call: impl FnOnce() -> T) -> T {
    with_access(Access::Write(table), call)
}

/// Makes a call that drops a table. The pages beneath a damaged branch are never reused.
pub fn salvaging<T>(call: impl FnOnce() -> T) -> T {
    with_access(Access::Salvage, call)
}

/// The tables in which damage has been found since the folder was opened.
#[derive(Debug, Default)]
pub struct KnownDamage {
    tables: Mutex<BTreeSet<TableId>>,
    /// How many damaged tables have been found, including those dropped since.
    count: AtomicU64,
}

impl KnownDamage {
    pub fn tables(&self) -> BTreeSet<TableId> {
        self.tables.lock().clone()
    }

    #[inline]
    pub fn count(&self) -> u64 {
        self.count.load(Ordering::Acquire)
    }

    pub fn forget(&self, dropped: &[TableId]) {
        self.tables.lock().retain(|table| !dropped.contains(table));
    }

    /// Decides what redb is told about a page that could not be read.
    pub fn handle_failed_read(&self, mut error: Error, page: &mut [u8]) -> Result<()> {
        let access = ACCESS.get();
        match (&mut error, access) {
            (Error::Damaged { .. }, Some(Access::Salvage)) => {
                page.fill(0);
                page[0] = LEAF;
                return Ok(());
            }
            (Error::Damaged { tree, .. }, Some(Access::Read(table) | Access::Write(table))) => {
                *tree = Some(table.tree);
                if self.tables.lock().insert(table) {
                    self.count.fetch_add(1, Ordering::Release);
                    tracing::error!("{error}; `tarn check` names the table");
                }
            }
            _ => {}
        }
        if cfg!(panic = "unwind") && matches!(access, Some(Access::Read(_))) {
            panic::resume_unwind(Box::new(error));
        }
        Err(error)
    }
}
