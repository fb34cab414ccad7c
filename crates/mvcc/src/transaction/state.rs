//! What a transaction remembers between its calls.

use super::write_behind::WriteBehind;
use std::sync::{Arc, Weak};

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::backend::Backend;
use crate::backend::wait::LockTag;
use crate::error::{Error, Result};
use crate::history::snapshot::SnapshotGuard;
use crate::history::timeline::CommitEffect;
use crate::ids::{CommandId, SpaceId, Xid};
use crate::lock::mode::LockMode;
use crate::memory::{Claim, Memory, Reservation};
use crate::version::space::{Pinned, Space};
use crate::xact::Xact;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isolation {
    #[default]
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub isolation: Isolation,
    /// The caller's promise not to write. Serializable relies on it, and the engine does not check
    /// it.
    pub read_only: bool,
    /// Whether a read-only Serializable transaction waits for a snapshot that cannot fail.
    pub deferrable: bool,
}

pub(crate) struct TransactionState {
    pub mode: Mode,
    pub has_snapshot: bool,
    /// The one snapshot of a transaction above Read Committed.
    pub guard: Option<Arc<SnapshotGuard>>,
    pub command: CommandId,
    pub command_wrote: bool,
    /// The transaction's own level, then one level for each savepoint. Empty once the transaction
    /// has ended.
    pub levels: SmallVec<[Level; 1]>,
    pub memory: Reservation,
    /// The part of `memory` that the last spill could not move to the base.
    pub unspilled: usize,
    /// Whether the transaction may have pending changes in the base.
    pub has_pending: bool,
    pub behind: Option<WriteBehind>,
    /// The commands that have views. Each view of a command shares one pointer to its number.
    pub readers: SmallVec<[Weak<CommandId>; 2]>,
    /// The spaces that the transaction has made, each with the xact that made it.
    pub created: HashMap<SpaceId, Arc<Xact>>,
    /// The spaces in which an insert has hidden a version that the snapshot sees.
    pub shadowed: HashSet<SpaceId>,
    /// How many times the transaction has rolled back to a savepoint.
    pub rollbacks: u64,
    /// Counts writes and rollbacks. A command can go on writing after a later one has begun, so
    /// the command number does not tell whether anything has changed.
    pub changes: u64,
}

/// All that one rollback undoes.
#[derive(Default)]
pub(crate) struct Level {
    pub xact: Option<Arc<Xact>>,
    /// The level's own xact, and the xacts of the savepoints that were released into it.
    pub xacts: SmallVec<[Arc<Xact>; 1]>,
    pub locks: Vec<(LockTag, LockMode)>,
    /// The chains first written at this level.
    pub writes: Vec<Pinned>,
    /// The chains locked at this level, unless it wrote them next.
    pub locked: Vec<Pinned>,
    pub extent_spaces: Vec<Arc<Space>>,
    /// The spaces in which the level has pending writes.
    pub pending_spaces: Vec<Arc<Space>>,
    pub effects: Vec<CommitEffect>,
    pub bytes: usize,
}

impl Level {
    pub fn xid(&self) -> Option<Xid> {
        self.xact.as_ref().map(|xact| xact.xid)
    }
}

impl TransactionState {
    pub fn new(mode: Mode, memory: &Arc<Memory>, backend: &Backend) -> TransactionState {
        TransactionState {
            mode,
            has_snapshot: false,
            guard: None,
            command: CommandId(0),
            command_wrote: false,
            levels: [Level::default()].into(),
            memory: Reservation::new(
                memory,
                backend.account(),
                Claim::Changes,
                "the uncommitted changes",
            ),
            unspilled: 0,
            has_pending: false,
            behind: None,
            readers: SmallVec::new(),
            created: HashMap::default(),
            shadowed: HashSet::default(),
            rollbacks: 0,
            changes: 0,
        }
    }

    pub fn level(&mut self) -> Result<&mut Level> {
        self.levels.last_mut().ok_or(Error::Ended)
    }

    pub fn note_write(&mut self, command: CommandId) {
        self.command_wrote |= command == self.command;
        self.changes += 1;
    }

    /// Returns the pointer that the views of the current command hold.
    pub fn add_reader(&mut self) -> Arc<CommandId> {
        if self.readers.len() == self.readers.capacity() {
            self.readers.retain(|reader| reader.strong_count() > 0);
        }
        let reader = Arc::new(self.command);
        self.readers.push(Arc::downgrade(&reader));
        reader
    }

    pub fn next_command(&mut self) -> Result<()> {
        if std::mem::take(&mut self.command_wrote) {
            self.command.0 += 1;
        }
        if self.command == CommandId::LAST {
            return Err(Error::TooManyCommands);
        }
        self.level().map(drop)
    }
}
