//! Ids that are never reused, even after a crash.
//!
//! An id is handed out only below a limit that a system commit has made durable, and a restart
//! resumes at that limit.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use crate::engine::Shared;
use crate::stored::{decode, encoded};
use crate::{Change, Result, SpaceId, View};

/// Blocks grow with use: a short run wastes few ids, and a long one makes few commits.
const BLOCK_MIN: u64 = 64;
const BLOCK_MAX: u64 = 1 << 20;

/// The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Xid = 0,
    Space = 1,
    Row = 2,
    Object = 3,
    Realm = 4,
}

impl Counter {
    const ALL: [Counter; 5] =
        [Counter::Xid, Counter::Space, Counter::Row, Counter::Object, Counter::Realm];

    fn first(self) -> u64 {
        match self {
            // PostgreSQL gives xids 0 to 2 special meanings, and OIDs below 16384 to itself.
            Counter::Xid => 3,
            Counter::Object => 16384,
            Counter::Space => SpaceId::FIRST_MADE.0,
            Counter::Row | Counter::Realm => 1,
        }
    }
}

#[derive(Default)]
pub(crate) struct Counters([State; Counter::ALL.len()]);

#[derive(Default)]
struct State {
    next: AtomicU64,
    limit: AtomicU64,
    /// The size of the last block. Locked while the next is reserved.
    block: Mutex<u64>,
}

impl Counters {
    pub fn resume(&self, shared: &Shared, view: &View) -> Result<()> {
        for counter in Counter::ALL {
            let saved = view.get(SpaceId::COUNTERS, &[counter as u8], |it| {
                decode::<u64>(&shared.base, it.value).map(|(limit, _)| limit)
            })?;
            let next = saved.transpose()?.unwrap_or(counter.first());
            self.0[counter as usize].next.store(next, SeqCst);
        }
        Ok(())
    }

    /// Returns the id that would be handed out next.
    pub fn peek(&self, counter: Counter) -> u64 {
        self.0[counter as usize].next.load(SeqCst)
    }

    /// Returns the next id, unless a block has to be reserved first.
    pub fn try_take(&self, counter: Counter) -> Option<u64> {
        let State { next, limit, .. } = &self.0[counter as usize];
        next.fetch_update(SeqCst, SeqCst, |id| (id < limit.load(SeqCst)).then_some(id + 1)).ok()
    }

    pub fn take(&self, shared: &Shared, counter: Counter) -> Result<u64> {
        loop {
            match self.try_take(counter) {
                Some(id) => return Ok(id),
                None => self.reserve(shared, counter)?,
            }
        }
    }

    pub fn reserve(&self, shared: &Shared, counter: Counter) -> Result<()> {
        let state = &self.0[counter as usize];
        let mut block = state.block.lock();
        let next = state.next.load(SeqCst);
        if next >= state.limit.load(SeqCst) {
            *block = (*block * 4).clamp(BLOCK_MIN, BLOCK_MAX);
            let (key, limit) = ([counter as u8], encoded(&(next + *block)));
            let change = Change { space: SpaceId::COUNTERS, key: &key, value: Some(&limit) };
            shared.system_commit(&[change])?;
            state.limit.store(next + *block, SeqCst);
        }
        Ok(())
    }
}
