//! The rows that are written while an index of their table is built concurrently.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_mvcc::SpaceId;

/// Beyond this many rows, building the index again is cheaper than catching up.
const ROWS_MAX: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Captures {
    /// The number of running captures, which spares writers the lock.
    running: AtomicUsize,
    /// The ids of the rows of each table's space. `None` once there were too many.
    rows: Mutex<HashMap<SpaceId, Option<Vec<u64>>>>,
}

/// Collects the ids of a table's written rows until it is dropped.
pub(crate) struct Capture<'a> {
    all: &'a Captures,
    space: SpaceId,
}

impl Captures {
    /// The table's lock must keep out other captures.
    pub fn start(&self, space: SpaceId) -> Capture<'_> {
        self.rows.lock().insert(space, Some(Vec::new()));
        self.running.fetch_add(1, SeqCst);
        Capture { all: self, space }
    }

    #[inline]
    pub fn note(&self, space: SpaceId, row: u64) {
        if self.running.load(SeqCst) > 0
            && let Some(rows) = self.rows.lock().get_mut(&space)
        {
            rows.take_if(|rows| rows.len() == ROWS_MAX);
            rows.iter_mut().for_each(|rows| rows.push(row));
        }
    }
}

impl Capture<'_> {
    /// Returns the rows written since the last call, unless there were too many.
    pub fn take(&self) -> Option<Vec<u64>> {
        self.all.rows.lock().insert(self.space, Some(Vec::new())).flatten()
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        self.all.running.fetch_sub(1, SeqCst);
        self.all.rows.lock().remove(&self.space);
    }
}
