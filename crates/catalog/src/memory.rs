//! Counting what a session holds against the memory budget.

use std::sync::Arc;

use tarn_mvcc::{Backend, Engine, Reservation};
use tarn_types::{Result, Value, bail};

use crate::error::IntoSql;

/// As in PostgreSQL.
const ROW_BYTES_MAX: usize = 1 << 30;

/// One session's claim on the working memory.
pub struct WorkingMemory {
    engine: Arc<Engine>,
    backend: Arc<Backend>,
}

impl WorkingMemory {
    pub fn new(engine: Arc<Engine>, backend: Arc<Backend>) -> WorkingMemory {
        WorkingMemory { engine, backend }
    }

    /// Claims memory for something that the session keeps between statements.
    pub fn reserve(&self, what: &'static str, bytes: usize) -> Result<Reservation> {
        let mut reservation = self.engine.reserve(&self.backend, what);
        reservation.grow(bytes).sql().map(|()| reservation)
    }

    pub fn backend(&self) -> &Backend {
        &self.backend
    }
}

/// Counts the rows that an operator keeps against the working memory.
pub struct Budget {
    reservation: Reservation,
    bytes: usize,
}

impl Budget {
    /// Claims are made in steps, since the total is shared by all threads.
    pub const STEP_BYTES: usize = 64 << 10;
    /// A row's allocation, and its place in a list or a hash table that has room to grow.
    pub const ROW_BYTES: usize = 64;

    pub fn new(memory: &WorkingMemory, what: &'static str) -> Budget {
        let reservation = memory.engine.reserve(&memory.backend, what);
        Budget { reservation, bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn add_row(&mut self, values: &[Value]) -> Result<()> {
        let heap: usize = values.iter().map(Value::heap_bytes).sum();
        self.add(Budget::ROW_BYTES + size_of_val(values) + heap)
    }

    #[inline]
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        match self.bytes - self.reservation.bytes() {
            unclaimed @ Budget::STEP_BYTES.. => self.reservation.grow(unclaimed).sql(),
            _ => Ok(()),
        }
    }

    pub fn clear(&mut self) {
        self.reservation.clear();
        self.bytes = 0;
    }
}

/// Counts a statement's short-lived memory: its parse tree, or the values of one row or call. Small
/// amounts are only added up, and need no reservation.
#[derive(Default)]
pub struct Transient {
    bytes: usize,
    reservation: Option<Box<Reservation>>,
}

impl Transient {
    #[inline]
    pub fn add(&mut self, bytes: usize, what: &'static str, memory: &WorkingMemory) -> Result<()> {
        self.bytes += bytes;
        if self.bytes < Budget::STEP_BYTES { Ok(()) } else { self.claim(what, memory) }
    }

    #[inline]
    pub fn add_value(&mut self, value: &Value, memory: &WorkingMemory) -> Result<()> {
        self.add(value.unshared_bytes(), "the values of one row", memory)?;
        if self.bytes > ROW_BYTES_MAX {
            bail!(PROGRAM_LIMIT_EXCEEDED, "the values of one row or call can take at most 1 GB");
        }
        Ok(())
    }

    #[cold]
    fn claim(&mut self, what: &'static str, memory: &WorkingMemory) -> Result<()> {
        let start = || memory.engine.reserve_transient(&memory.backend, what).into();
        let reservation = self.reservation.get_or_insert_with(start);
        reservation.grow(self.bytes - reservation.bytes()).sql()
    }
}
