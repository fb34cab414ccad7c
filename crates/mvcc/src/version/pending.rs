//! Pending changes: updates, deletes and row locks that go to the base before their commit, so that
//! a transaction of any size fits in memory. Their stored form is part of the data format.
//!
//! A space's *pending tree* has, for each key, a list of changes that each name their xid, oldest
//! first. The table of [`PendingXids`] says what became of those xids. So a commit or a rollback
//! touches no change, and `maintenance/fold.rs` later moves the committed ones to where a checkpoint
//! would have put them. The changes are synced before the log record that commits them.
//!
//! Three rules keep the log, memory and the base in step:
//!
//! 1. **Pending writes lie on top of the base.** A key's write is spilled only when the base has all
//!    of the key's earlier versions. So a key's current version and its list tell all that a chain
//!    would, and recovery never replays a record beneath a pending write.
//! 2. **They stay on top.** A checkpoint that saves a key takes the writes that it covers out of the
//!    key's list, in the same write to the base.
//! 3. **An xid outlasts its changes.** It is listed before the first is written, and until every
//!    read that could find one has ended. An xid that is not listed has aborted.

use std::collections::BTreeMap;
use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tarn_store::{Base, Direction, Writer};

use crate::base::layout::{PENDING_XIDS, decode, encode, encoded};
use crate::error::{Error, Result};
use crate::ids::{CommandId, CommitSeq, DatabaseId, SpaceId, TransactionId, Xid};
use crate::lock::row::RowLock;
use crate::sync::RwLock;
use crate::xact::{Xact, XactStatus};

/// What a change does to its key. In the stored form `V` is the length of the value that follows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Action<V> {
    Put(V),
    Delete,
    Lock(RowLock),
}

impl<V> Action<V> {
    pub fn map<'a, W>(&'a self, map: impl FnOnce(&'a V) -> W) -> Action<W> {
        match self {
            Action::Put(value) => Action::Put(map(value)),
            Action::Delete => Action::Delete,
            Action::Lock(lock) => Action::Lock(*lock),
        }
    }

    pub fn is_write(&self) -> bool {
        !matches!(self, Action::Lock(_))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PendingChange<V> {
    pub xact: Arc<Xact>,
    pub command: CommandId,
    pub action: Action<V>,
}

/// The changes of one key, oldest first.
pub(crate) type PendingList<V> = SmallVec<[PendingChange<V>; 2]>;

impl PendingChange<&[u8]> {
    pub fn encode(&self, out: &mut Vec<u8>) {
        encode(&(self.xact.xid, self.command, self.action.map(|value| value.len())), out);
        if let Action::Put(value) = self.action {
            out.extend_from_slice(value);
        }
    }

    /// Returns whether folding the commits up to `limit` takes this change out of its list.
    pub fn is_foldable(&self, limit: CommitSeq) -> bool {
        match self.xact.status() {
            XactStatus::Running => false,
            XactStatus::Aborted => true,
            XactStatus::Committed(commit) => commit <= limit || !self.action.is_write(),
        }
    }
}

/// The first and the last key of some changes, in each space.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Spans(pub BTreeMap<SpaceId, (Vec<u8>, Vec<u8>)>);

impl Spans {
    pub fn include(&mut self, space: SpaceId, key: &[u8]) {
        let (first, last) = self.0.entry(space).or_insert_with(|| (key.to_vec(), key.to_vec()));
        if key < &first[..] {
            key.clone_into(first);
        } else if key > &last[..] {
            key.clone_into(last);
        }
    }

    pub fn include_all(&mut self, other: &Spans) {
        for (&space, (first, last)) in &other.0 {
            self.include(space, first);
            self.include(space, last);
        }
    }
}

/// Where the changes of one xid lie, and about how much room they take.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Footprint {
    pub spans: Spans,
    pub bytes: u64,
}

struct PendingXid {
    xact: Arc<Xact>,
    footprint: Footprint,
    /// Whether the base knows of the commit.
    is_commit_saved: bool,
    /// Whether the changes are gone, so that only reads which are under way need the xid.
    is_folded: bool,
}

impl PendingXid {
    fn save(&self, writer: &Writer) -> Result<()> {
        let stored = encoded(&(self.xact.commit(), &self.footprint));
        Ok(writer.tree(PENDING_XIDS)?.put(&encoded(&self.xact.xid), &stored)?)
    }

    fn is_committed_by(&self, limit: CommitSeq) -> bool {
        self.xact.commit().is_some_and(|commit| commit <= limit)
    }
}

/// The xids that have pending changes.
pub(crate) struct PendingXids(RwLock<BTreeMap<Xid, PendingXid>>);

impl PendingXids {
    /// Reads the table. An xid with no commit counts as aborted until the log says otherwise.
    pub fn open(base: &Base) -> Result<PendingXids> {
        let mut xids = BTreeMap::new();
        let everything = (Bound::Unbounded, Bound::Unbounded);
        base.read(|reader| {
            reader.scan(PENDING_XIDS, everything, Direction::Forward, |key, bytes| {
                let xid = decode(base, key)?.0;
                let (commit, footprint) = decode(base, bytes)?.0;
                let xact = Xact::ended(xid, commit);
                let is_commit_saved = commit.is_some();
                xids.insert(xid, PendingXid { xact, footprint, is_commit_saved, is_folded: false });
                Ok::<_, Error>(ControlFlow::Continue(()))
            })
        })?;
        Ok(PendingXids(RwLock::new(xids)))
    }

    /// Decodes an entry of a pending tree. Call this during the read that found the entry.
    pub fn decode<'a>(&self, base: &Base, mut entry: &'a [u8]) -> Result<PendingList<&'a [u8]>> {
        let xids = self.0.read();
        let mut list = PendingList::new();
        while !entry.is_empty() {
            let ((xid, command, action), rest) = decode::<(Xid, _, Action<usize>)>(base, entry)?;
            let length = if let Action::Put(length) = action { length } else { 0 };
            let cut_short = || base.damaged("a pending change is cut short");
            let value;
            (value, entry) = rest.split_at_checked(length).ok_or_else(cut_short)?;
            let listed = xids.get(&xid).map(|listed| listed.xact.clone());
            let xact = listed.unwrap_or_else(|| Xact::ended(xid, None));
            list.push(PendingChange { xact, command, action: action.map(|_| value) });
        }
        Ok(list)
    }

    /// Takes note of a commit that recovery has found in the log.
    pub fn replay_commit(&self, xid: Xid, commit: CommitSeq) {
        self.0.read().get(&xid).inspect(|listed| listed.xact.end(Some(commit)));
    }

    /// Lists an xact that is about to write changes, or adds to its footprint.
    pub fn widen(&self, xact: &Arc<Xact>, added: &Footprint) {
        debug_assert!(xact.is_running(), "pending changes are written before their commit");
        let mut xids = self.0.write();
        let listed = xids.entry(xact.xid).or_insert_with(|| PendingXid {
            xact: xact.clone(),
            footprint: Footprint::default(),
            is_commit_saved: false,
            is_folded: false,
        });
        listed.footprint.spans.include_all(&added.spans);
        listed.footprint.bytes += added.bytes;
    }

    pub fn save(&self, writer: &Writer, xid: Xid) -> Result<()> {
        self.0.read().get(&xid).map_or(Ok(()), |listed| listed.save(writer))
    }

    /// Writes down the commits up to `checkpoint`, whose log records are about to go.
    pub fn save_commits(&self, writer: &Writer, checkpoint: CommitSeq) -> Result<()> {
        let xids = self.0.read();
        let unsaved = xids.values().filter(|listed| !listed.is_commit_saved);
        unsaved
            .filter(|listed| listed.is_committed_by(checkpoint))
            .try_for_each(|listed| listed.save(writer))
    }

    /// Returns whether the folding of some commit waits for a checkpoint.
    pub fn awaits_checkpoint(&self) -> bool {
        let xids = self.0.read();
        xids.values().any(|listed| !listed.is_commit_saved && listed.xact.commit().is_some())
    }

    pub fn mark_saved(&self, checkpoint: CommitSeq) {
        for listed in self.0.write().values_mut() {
            listed.is_commit_saved |= listed.is_committed_by(checkpoint);
        }
    }

    /// Returns the xids that have aborted, or committed by `limit`, and where their changes lie.
    pub fn foldable(&self, limit: CommitSeq) -> (Vec<Xid>, Spans) {
        let mut xids = Vec::new();
        let mut spans = Spans::default();
        for (&xid, listed) in self.0.read().iter().filter(|(_, listed)| !listed.is_folded) {
            if listed.xact.is_aborted() || listed.is_committed_by(limit) {
                xids.push(xid);
                spans.include_all(&listed.footprint.spans);
            }
        }
        (xids, spans)
    }

    pub fn has_changed(&self, xid: Xid, space: SpaceId) -> bool {
        self.0.read().get(&xid).is_some_and(|listed| listed.footprint.spans.0.contains_key(&space))
    }

    /// Returns the databases in which committed changes wait to be folded.
    pub fn unfolded_databases(&self) -> Vec<DatabaseId> {
        let xids = self.0.read();
        let committed =
            xids.values().filter(|listed| !listed.is_folded && listed.xact.commit().is_some());
        let spaces = committed.flat_map(|listed| listed.footprint.spans.0.keys());
        let mut databases: Vec<_> = spaces.map(|space| space.database_id()).collect();
        databases.sort_unstable();
        databases.dedup();
        databases
    }

    /// Returns the size of the ended transactions that wait to be folded, less the largest of them.
    pub fn backlog(&self) -> u64 {
        let mut sizes = BTreeMap::<TransactionId, u64>::new();
        for listed in self.0.read().values() {
            if !listed.is_folded && !listed.xact.is_running() {
                *sizes.entry(listed.xact.transaction).or_default() += listed.footprint.bytes;
            }
        }
        sizes.values().sum::<u64>() - sizes.values().max().unwrap_or(&0)
    }

    /// Takes xids that have no changes left out of the base's table.
    pub fn mark_folded(&self, base: &Base, folded: &[Xid]) -> Result<()> {
        base.write(|writer| {
            let mut table = writer.tree(PENDING_XIDS)?;
            folded.iter().try_for_each(|xid| table.remove(&encoded(xid)))
        })?;
        let mut xids = self.0.write();
        for xid in folded {
            xids.entry(*xid).and_modify(|listed| listed.is_folded = true);
        }
        Ok(())
    }

    /// Forgets folded xids, once no read can find their changes.
    pub fn forget(&self, folded: &[Xid]) {
        let mut xids = self.0.write();
        for xid in folded {
            let forgotten = xids.remove(xid);
            debug_assert!(forgotten.is_some_and(|listed| listed.is_folded));
        }
    }
}
