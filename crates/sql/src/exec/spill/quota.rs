//! Counting an operator's memory, and deciding when it must spill.

use std::sync::Arc;

use tarn_catalog::{Budget, IntoSql};
use tarn_mvcc::Reservation;
use tarn_types::{Result, Value};

use crate::cluster::Connection;

/// An operator may fill this much however little is free, or its files would be too small to merge.
const BYTES_MIN: usize = 256 << 10;

/// An operator may hold this many times what it leaves free, which is for the operators above it,
/// its transaction's changes, and other sessions.
const HELD_PER_FREE: usize = 2;

/// The memory of one operator. It is *full* once the operator should spill. What the operator
/// cannot do without is then drawn from the overdraft, and only the end of that is an error.
pub(in crate::exec) struct Quota {
    pub connection: Arc<Connection>,
    pub what: &'static str,
    bytes: usize,
    /// The value of `bytes` at which the next claim or decision is due.
    review_bytes: usize,
    /// The session's `tarn.operator_memory`.
    limit_bytes: usize,
    is_full: bool,
    claims: Option<Box<Claims>>,
}

struct Claims {
    working: Reservation,
    overdraft: Reservation,
}

impl Quota {
    pub fn new(connection: &Arc<Connection>, what: &'static str) -> Quota {
        let limit_bytes = connection.settings.lock().operator_memory_bytes();
        Quota {
            connection: connection.clone(),
            what,
            bytes: 0,
            review_bytes: limit_bytes.min(Budget::STEP_BYTES),
            limit_bytes,
            is_full: false,
            claims: None,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// A quota stays full until it is cleared.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Counts a row that has an allocation of its own.
    #[inline]
    pub fn add_row(&mut self, values: &[Value]) -> Result<()> {
        let heap: usize = values.iter().map(Value::heap_bytes).sum();
        self.add(Budget::ROW_BYTES + size_of_val(values) + heap)
    }

    #[inline]
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        self.resize(0, bytes)
    }

    /// Counts a change in the size of something that has been counted.
    #[inline]
    pub fn resize(&mut self, from: usize, to: usize) -> Result<()> {
        self.bytes = (self.bytes + to).saturating_sub(from);
        if self.bytes < self.review_bytes { Ok(()) } else { self.review() }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes = 0;
        self.review_bytes = self.limit_bytes.min(Budget::STEP_BYTES);
        self.is_full = false;
        self.claims = None;
    }

    #[cold]
    fn review(&mut self) -> Result<()> {
        if self.bytes >= Budget::STEP_BYTES {
            let has_room = self.claim()?;
            self.is_full |= !has_room && self.bytes > BYTES_MIN;
        }
        self.is_full |= self.bytes >= self.limit_bytes;
        let next_step = self.bytes + Budget::STEP_BYTES;
        self.review_bytes = if self.is_full { next_step } else { next_step.min(self.limit_bytes) };
        Ok(())
    }

    /// Claims all that has been counted, and returns whether there is room for more.
    fn claim(&mut self) -> Result<bool> {
        let engine = self.connection.cluster.engine();
        let backend = &self.connection.backend;
        let claims = self.claims.get_or_insert_with(|| {
            Box::new(Claims {
                working: engine.reserve(backend, self.what),
                overdraft: engine.reserve_transient(backend, self.what),
            })
        });
        let claimed = claims.working.bytes() + claims.overdraft.bytes();
        let unclaimed = self.bytes.saturating_sub(claimed);
        if claims.working.grow(unclaimed).is_ok() {
            return Ok(self.bytes <= HELD_PER_FREE * engine.spare_bytes());
        }
        claims.working.shrink(unclaimed);
        claims.overdraft.grow(unclaimed).sql().map(|()| false)
    }
}
