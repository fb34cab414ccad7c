//! Savepoints. Each starts a level, which is all that one rollback undoes.

use super::Transaction;
use super::state::Level;
use crate::error::Result;

/// A savepoint. It is valid until it or an earlier savepoint is released, or the transaction rolls
/// back to an earlier savepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Savepoint(pub(super) usize);

impl Transaction {
    pub fn savepoint(&self) -> Result<Savepoint> {
        let mut state = self.0.state.lock();
        state.level()?;
        state.levels.push(Level::default());
        Ok(Savepoint(state.levels.len() - 1))
    }

    /// Keeps the work done since a savepoint, as part of the level before it.
    pub fn release(&self, savepoint: Savepoint) {
        let levels = &mut self.0.state.lock().levels;
        if savepoint.0 < levels.len() {
            let released: Vec<_> = levels.drain(savepoint.0..).collect();
            for level in released {
                let parent = &mut levels[savepoint.0 - 1];
                parent.xacts.extend(level.xacts);
                parent.locks.extend(level.locks);
                parent.writes.extend(level.writes);
                parent.extent_spaces.extend(level.extent_spaces);
                parent.locked.extend(level.locked);
                parent.pending_spaces.extend(level.pending_spaces);
                parent.effects.extend(level.effects);
                parent.bytes += level.bytes;
            }
        }
    }

    /// Undoes the work done since a savepoint, and frees the locks taken since. The savepoint
    /// stays.
    pub fn rollback_to(&self, savepoint: Savepoint) {
        let mut state = self.0.state.lock();
        if savepoint.0 < state.levels.len() {
            self.0.abort_from(&mut state, savepoint.0);
            state.levels.push(Level::default());
            state.rollbacks += 1;
            state.changes += 1;
        }
    }

    /// Returns how many times the transaction has rolled back to a savepoint.
    pub fn rollbacks(&self) -> u64 {
        self.0.state.lock().rollbacks
    }
}
