//! The commit path as a whole, and the commits that belong to no transaction.

use std::sync::Arc;

use tarn_store::Reserve;

use super::checkpoint_request::CheckpointTrigger;
use super::counter::{Counter, Counters};
use super::group::GroupCommit;
use super::publish::Publisher;
use super::record::{LogRecord, LoggedChange};
use super::request::{Change, CommitRequest};
use super::room::DiskRoom;
use crate::base::layout;
use crate::concurrency::ConcurrencyControl;
use crate::error::Result;
use crate::ids::{CommandId, CommitSeq, TransactionId, Xid};
use crate::sync::Mutex;
use crate::version::store::VersionStore;
use crate::xact::{WriteStamp, Xact};

/// Owns the log and the commit order. Every commit enters the version store through it.
pub(crate) struct CommitPath {
    versions: Arc<VersionStore>,
    concurrency: Arc<ConcurrencyControl>,
    pub group: GroupCommit,
    pub room: DiskRoom,
    pub trigger: CheckpointTrigger,
    pub counters: Counters,
    system_turn: Mutex<()>,
}

impl CommitPath {
    pub fn new(
        versions: Arc<VersionStore>,
        concurrency: Arc<ConcurrencyControl>,
        reserve_bytes: u64,
    ) -> CommitPath {
        CommitPath {
            room: DiskRoom::new(Reserve::beside(&versions.base), reserve_bytes),
            versions,
            concurrency,
            group: GroupCommit::new(),
            trigger: CheckpointTrigger::default(),
            counters: Counters::default(),
            system_turn: Mutex::new(()),
        }
    }

    /// Returns once a queued commit is durable and visible.
    pub fn finish(&self, commit: CommitSeq) -> Result<()> {
        let publisher = Publisher {
            versions: &self.versions,
            locks: &self.concurrency.locks,
            room: &self.room,
            trigger: &self.trigger,
        };
        self.group.finish(&publisher, commit)
    }

    /// Returns whether writers must wait for a checkpoint.
    pub fn is_checkpoint_lagging(&self) -> bool {
        self.versions.memory.stalls_writers() || self.trigger.is_log_too_long(&self.room)
    }

    pub fn next_id(&self, counter: Counter) -> Result<u64> {
        loop {
            match self.counters.try_take(counter) {
                Some(id) => return Ok(id),
                None => self.reserve_ids(counter)?,
            }
        }
    }

    pub fn reserve_ids(&self, counter: Counter) -> Result<()> {
        self.counters.reserve(counter, |change| self.system_commit(&[change]).map(drop))
    }

    /// Commits changes that belong to no transaction. The commit may use the reserve, since ids and
    /// clean-up are needed to make room.
    pub fn system_commit(&self, changes: &[Change]) -> Result<CommitSeq> {
        // System commits run one at a time, so that the order in each chain is the order in the
        // log.
        let _turn = self.system_turn.lock();
        let xact = Xact::running(Xid::NONE, TransactionId(u64::MAX));
        let xacts = [xact.clone()];
        let commit = || {
            let mut request = CommitRequest::new(LogRecord::new(&[]), xacts.clone().into());
            request.may_use_reserve = true;
            for &Change { space, key, value } in changes {
                layout::check_size(key, value)?;
                let pinned = self.versions.spaces.open(space).pin(key);
                let command = CommandId(0);
                let stamp = WriteStamp { xact: xact.clone(), command, is_stored: false };
                self.versions.add_version(
                    space,
                    &mut *self.versions.load_chain(&pinned)?,
                    stamp,
                    value,
                );
                request.record.push(&LoggedChange { space, key, xid: xact.xid, command, value });
                request.changes_key(&pinned.space, key);
            }
            let commit = self.group.enqueue(request)?;
            self.finish(commit).map(|()| commit)
        };
        commit().inspect_err(|_| self.versions.timeline.abort(&xacts))
    }
}
