//! Ids that are never reused, even after a crash.
//!
//! An id is handed out only below a limit that a system commit has made durable, and a restart
//! resumes at that limit.

use std::sync::atomic::Ordering::SeqCst;

use super::request::Change;
use crate::base::layout::encoded;
use crate::error::Result;
use crate::ids::SpaceId;
use crate::sync::{AtomicU64, Mutex};

/// Blocks grow with use: a short run wastes few ids, and a long run makes few commits.
const BLOCK_MIN: u64 = 64;
const BLOCK_MAX: u64 = 1 << 20;

/// A source of ids. The variants' numbers are part of the data format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Xid = 0,
    Space = 1,
    Row = 2,
    Object = 3,
    Database = 4,
    WideValue = 5,
}

impl Counter {
    pub(crate) const ALL: [Counter; 6] = [
        Counter::Xid,
        Counter::Space,
        Counter::Row,
        Counter::Object,
        Counter::Database,
        Counter::WideValue,
    ];

    pub(crate) fn key(self) -> [u8; 1] {
        [self as u8]
    }

    fn first(self) -> u64 {
        match self {
            // PostgreSQL gives xids 0 to 2 special meanings, and OIDs below 16384 to itself.
            Counter::Xid => 3,
            Counter::Object => 16384,
            Counter::Space => SpaceId::FIRST_MADE.0,
            Counter::Row | Counter::Database | Counter::WideValue => 1,
        }
    }
}

#[derive(Default)]
pub(crate) struct Counters([CounterState; Counter::ALL.len()]);

#[derive(Default)]
struct CounterState {
    next: AtomicU64,
    limit: AtomicU64,
    /// The size of the last block. It is locked while the next block is reserved.
    block: Mutex<u64>,
}

impl Counters {
    /// Goes on from the limit that was last saved, if there is one.
    pub fn resume(&self, counter: Counter, limit: Option<u64>) {
        self.0[counter as usize].next.store(limit.unwrap_or(counter.first()), SeqCst);
    }

    /// Returns the id that would be handed out next.
    pub fn peek(&self, counter: Counter) -> u64 {
        self.0[counter as usize].next.load(SeqCst)
    }

    /// Returns the next id, unless a block has to be reserved first.
    pub fn try_take(&self, counter: Counter) -> Option<u64> {
        let CounterState { next, limit, .. } = &self.0[counter as usize];
        next.fetch_update(SeqCst, SeqCst, |id| (id < limit.load(SeqCst)).then_some(id + 1)).ok()
    }

    /// Reserves a block, unless another thread just has. `commit` makes the new limit durable.
    pub(super) fn reserve(
        &self,
        counter: Counter,
        commit: impl FnOnce(Change) -> Result<()>,
    ) -> Result<()> {
        let state = &self.0[counter as usize];
        let mut block = state.block.lock();
        let next = state.next.load(SeqCst);
        if next >= state.limit.load(SeqCst) {
            *block = (*block * 4).clamp(BLOCK_MIN, BLOCK_MAX);
            let limit = encoded(&(next + *block));
            commit(Change { space: SpaceId::COUNTERS, key: &counter.key(), value: Some(&limit) })?;
            debug_assert_eq!(state.next.load(SeqCst), next, "no id is taken beyond the limit");
            state.limit.store(next + *block, SeqCst);
        }
        Ok(())
    }
}
