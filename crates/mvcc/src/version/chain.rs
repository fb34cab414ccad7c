//! The recent versions of one key, and the rule that picks one for a reader.
//!
//! A version lives from the stamp that began it up to, but not including, the stamp that ended it.
//! An update ends one version and begins the next with one stamp, so a reader sees at most one of
//! the two. A delete only ends a version.
//!
//! ```text
//! snapshot   3   4   5   6   7   8
//! first      x   x   .   .   .   .    begun by commit 3, ended by 5
//! second     .   .   x   x   .   .    begun by 5, deleted by 7
//! ```
//!
//! A loaded chain replaces the base's current version of its key, and its pending changes. The
//! versions that the chain lacks have ended, and are either in the base or visible to nobody.

use std::sync::Arc;

use smallvec::SmallVec;

use super::pending::{Action, PendingChange, PendingList};
use super::visibility::{OwnedEntry, Stamps, Visibility};
use crate::history::retention::Retention;
use crate::ids::{CommandId, CommitSeq, TransactionId, Xid};
use crate::lock::row::Locker;
use crate::xact::{WriteStamp, Xact, XactStatus};

/// What a chain costs beyond its key and versions: itself, its map entry and its write-set entry.
const CHAIN_BYTES: usize = 240;
/// What a version costs beyond its value: itself and the headers of its allocations.
const VERSION_BYTES: usize = 112;

#[derive(Debug)]
pub(crate) struct Version {
    pub begin: WriteStamp,
    /// An aborted end stays until the next writer replaces it.
    pub end: Option<WriteStamp>,
    pub value: Arc<[u8]>,
}

impl Version {
    /// Returns the end, unless it was rolled back.
    pub fn live_end(&self) -> Option<&WriteStamp> {
        self.end.as_ref().filter(|end| !end.xact.is_aborted())
    }

    pub fn end_commit(&self) -> Option<CommitSeq> {
        self.end.as_ref()?.xact.commit()
    }

    fn stamps(&self) -> impl Iterator<Item = &WriteStamp> {
        [Some(&self.begin), self.end.as_ref()].into_iter().flatten()
    }
}

/// What a chain tells a reader.
#[derive(Clone)]
pub(crate) enum Seen<T> {
    Version(T),
    /// The key has no version for this reader, whatever history holds.
    Deleted,
    /// The reader is older than the whole chain, so only history can have its version.
    Earlier,
}

impl<T> Seen<T> {
    pub fn map<U>(self, map: impl FnOnce(T) -> U) -> Seen<U> {
        match self {
            Seen::Version(version) => Seen::Version(map(version)),
            Seen::Deleted => Seen::Deleted,
            Seen::Earlier => Seen::Earlier,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Chain {
    /// False until the base's current version has been copied here.
    pub loaded: bool,
    /// Whether the key may have pending changes in the base, which would hide an extent's entry.
    pub has_pending: bool,
    /// Oldest first.
    versions: Vec<Version>,
    pub lockers: SmallVec<[Locker; 1]>,
    /// The transaction that last put this chain in its write set.
    pub writer: TransactionId,
    /// The latest end among the pruned versions. The base may still hold a pruned version as
    /// current.
    pruned: CommitSeq,
    version_bytes: usize,
}

impl Chain {
    pub fn empty_bytes(key: &[u8]) -> usize {
        CHAIN_BYTES + 2 * key.len()
    }

    pub fn version_bytes(&self) -> usize {
        self.version_bytes
    }

    pub fn versions(&self) -> &[Version] {
        &self.versions
    }

    /// Finds the reader's version by the newest stamp that the reader sees. That stamp may be the
    /// reader's own end of a version whose beginning it never saw.
    pub fn seen(&self, visibility: Visibility) -> Seen<&Version> {
        for version in self.versions.iter().rev() {
            if version.end.as_ref().is_some_and(|end| visibility.sees_stamp(end)) {
                return Seen::Deleted;
            }
            if visibility.sees_stamp(&version.begin) {
                return Seen::Version(version);
            }
        }
        Seen::Earlier
    }

    pub fn visible(&self, visibility: Visibility) -> Option<&Version> {
        match self.seen(visibility) {
            Seen::Version(version) => Some(version),
            Seen::Deleted | Seen::Earlier => None,
        }
    }

    pub fn stamps(&self, version: &Version) -> Stamps {
        let xmin = &version.begin.xact;
        // The version's own writer locked the version before it, so that lock does not count as an
        // xmax.
        let locker =
            self.lockers.iter().rfind(|locker| locker.xact.transaction != xmin.transaction);
        let xmax = version.live_end().map(|end| &end.xact).or(locker.map(|locker| &locker.xact));
        let xmax = xmax.or(version.end.as_ref().map(|end| &end.xact));
        Stamps {
            xmin: xmin.xid,
            xmax: xmax.map_or(Xid::NONE, |xact| xact.xid),
            command: version.end.as_ref().unwrap_or(&version.begin).command,
            begin: xmin.commit(),
        }
    }

    pub fn entry(&self, version: &Version) -> OwnedEntry {
        OwnedEntry { value: version.value.clone(), stamps: self.stamps(version) }
    }

    /// Returns the newest version that was not rolled back, even if it has ended.
    pub fn newest(&self) -> Option<&Version> {
        self.versions.iter().rfind(|version| !version.begin.xact.is_aborted())
    }

    /// Returns the newest version, unless it has been deleted.
    pub fn newest_live(&self) -> Option<&Version> {
        self.newest().filter(|version| version.live_end().is_none())
    }

    /// Returns whether no snapshot from now on will see a version that is here.
    pub fn is_dead(&self) -> bool {
        self.loaded && self.newest().is_none_or(|version| version.end_commit().is_some())
    }

    /// Returns the other transaction whose change to this key is still undecided.
    pub fn other_writer(&self, transaction: TransactionId) -> Option<&Arc<Xact>> {
        // Aborted versions are passed over in the same step, so a rollback that lands between
        // two loads can only make the caller wait for an xact that is already over.
        let stamps = self
            .versions
            .iter()
            .rev()
            .flat_map(|version| [version.end.as_ref(), Some(&version.begin)]);
        for WriteStamp { xact, .. } in stamps.flatten() {
            match xact.status() {
                XactStatus::Aborted => {}
                XactStatus::Running if xact.transaction != transaction => return Some(xact),
                XactStatus::Running | XactStatus::Committed(_) => break,
            }
        }
        None
    }

    /// Ends the newest version and, given a value, begins another. No other transaction's change to
    /// the key may be undecided.
    pub fn write(&mut self, stamp: WriteStamp, value: Option<Arc<[u8]>>) {
        debug_assert!(self.other_writer(stamp.xact.transaction).is_none(), "a key has one writer");
        while let Some(aborted) = self.versions.pop_if(|version| version.begin.xact.is_aborted()) {
            self.version_bytes -= bytes(&aborted);
        }
        if let Some(newest) =
            self.versions.last_mut().filter(|version| version.live_end().is_none())
        {
            newest.end = Some(stamp.clone());
        }
        if let Some(value) = value {
            let version = Version { begin: stamp, end: None, value };
            self.version_bytes += bytes(&version);
            // Most chains never get a third version, and a Vec would start with room for four.
            if self.versions.len() < 2 {
                self.versions.reserve_exact(1);
            }
            self.versions.push(version);
        }
        // A check of the whole chain would make the writes to a hot key quadratic.
        debug_assert!(are_in_order(&self.versions[self.versions.len().saturating_sub(3)..]));
    }

    /// Returns whether the next version would grow the chain's allocation. Pruning only then
    /// makes its cost constant for each write, however many versions must stay.
    pub fn is_full(&self) -> bool {
        self.versions.len() >= 4 && self.versions.len() == self.versions.capacity()
    }

    /// Drops the versions that nobody can see.
    pub fn prune(&mut self, retention: &Retention) {
        let mut pruned = self.pruned;
        self.retain(|version| match (version.begin.xact.commit(), version.end_commit()) {
            (Some(begin), Some(end)) if !retention.keeps(begin, end) => {
                pruned = pruned.max(end);
                false
            }
            _ => true,
        });
        self.pruned = pruned;
        self.versions.reserve(self.versions.len());
    }

    /// Drops the versions that ended by `checkpoint`. That checkpoint has saved the ones that are
    /// still needed.
    pub fn trim(&mut self, checkpoint: CommitSeq) {
        self.retain(|version| version.end_commit().is_none_or(|end| end > checkpoint));
        self.versions.shrink_to(2);
        if self.pruned <= checkpoint {
            self.pruned = CommitSeq::default();
        }
    }

    fn retain(&mut self, mut keep: impl FnMut(&Version) -> bool) {
        debug_assert!(are_in_order(&self.versions));
        debug_assert_eq!(self.version_bytes, self.versions.iter().map(bytes).sum());
        self.versions.retain(|version| !version.begin.xact.is_aborted() && keep(version));
        self.version_bytes = self.versions.iter().map(bytes).sum();
    }

    /// Returns whether a commit after `from`, up to `to`, may have changed the key.
    pub fn changed_between(&self, from: CommitSeq, to: CommitSeq) -> bool {
        let stamps = self.versions.iter().flat_map(Version::stamps);
        let mut commits = stamps.filter_map(|stamp| stamp.xact.commit());
        self.pruned > from || commits.any(|commit| from < commit && commit <= to)
    }

    /// Returns whether the base, as of `checkpoint`, has all that this chain has, so that the chain
    /// may be evicted.
    pub fn is_in_base(&self, checkpoint: CommitSeq) -> bool {
        let is_saved = |stamp: &WriteStamp| match stamp.xact.status() {
            XactStatus::Committed(commit) => stamp.is_stored || commit <= checkpoint,
            XactStatus::Aborted => true,
            XactStatus::Running => stamp.is_stored,
        };
        self.pruned <= checkpoint
            && self.versions.iter().flat_map(Version::stamps).all(is_saved)
            && self.lockers.iter().all(|locker| locker.is_stored || !locker.xact.is_running())
    }

    /// Returns whether `transaction` has a write or a lock here that the base lacks.
    pub fn has_unstored(&self, transaction: TransactionId) -> bool {
        let mut locks = self.lockers.iter().filter(|locker| !locker.is_stored);
        self.change_by(transaction).is_some_and(|(stamp, _)| !stamp.is_stored)
            || locks.any(|locker| locker.xact.is_part_of(transaction))
    }

    /// Returns the changes of `transaction` that the base lacks. Returns none if they include
    /// a write, and the base, as of `checkpoint`, lacks a commit before it.
    pub fn spillable(
        &self,
        transaction: TransactionId,
        checkpoint: CommitSeq,
    ) -> PendingList<Arc<[u8]>> {
        let mut changes = PendingList::new();
        for Locker { xact, lock, is_stored } in &self.lockers {
            if !is_stored && xact.is_part_of(transaction) {
                let action = Action::Lock(*lock);
                changes.push(PendingChange { xact: xact.clone(), command: CommandId(0), action });
            }
        }
        let locks = changes.len();
        let mut add = |stamp: &WriteStamp, action| {
            if !stamp.is_stored && stamp.xact.is_part_of(transaction) {
                let xact = stamp.xact.clone();
                changes.push(PendingChange { xact, command: stamp.command, action });
            }
        };
        for (position, Version { begin, end, value }) in self.versions.iter().enumerate() {
            add(begin, Action::Put(value.clone()));
            let Some(end) = end else { continue };
            let is_update =
                self.versions.get(position + 1).is_some_and(|Version { begin, .. }| {
                    Arc::ptr_eq(&begin.xact, &end.xact) && begin.command == end.command
                });
            if !is_update {
                add(end, Action::Delete);
            }
        }
        let is_unsaved =
            |stamp: &WriteStamp| !stamp.is_stored && stamp.xact.commit() > Some(checkpoint);
        let mut stamps = self.versions.iter().flat_map(Version::stamps);
        if changes.len() > locks && (self.pruned > checkpoint || stamps.any(is_unsaved)) {
            changes.clear();
        }
        changes
    }

    /// Notes that the key's pending changes now have all the changes of `transaction`.
    pub fn mark_spilled(&mut self, transaction: TransactionId) {
        self.has_pending = true;
        self.mark_stored(transaction);
    }

    /// Notes that the base has all the changes of `transaction`.
    pub fn mark_stored(&mut self, transaction: TransactionId) {
        for Version { begin, end, .. } in &mut self.versions {
            for stamp in [begin].into_iter().chain(end) {
                stamp.is_stored |= stamp.xact.is_part_of(transaction);
            }
        }
        for locker in &mut self.lockers {
            locker.is_stored |= locker.xact.is_part_of(transaction);
        }
    }

    /// Puts a key's pending changes on top of its current version.
    pub fn restore(&mut self, changes: PendingList<&[u8]>) {
        self.has_pending = true;
        for PendingChange { xact, command, action } in changes {
            let value = match action {
                _ if xact.is_aborted() => continue,
                Action::Lock(lock) => {
                    let locker = Locker { xact, lock, is_stored: true };
                    self.lockers.extend(locker.xact.is_running().then_some(locker));
                    continue;
                }
                Action::Put(value) => Some(value.into()),
                Action::Delete => None,
            };
            self.write(WriteStamp { xact, command, is_stored: true }, value);
        }
    }

    /// Returns the only version, if `xact` inserted it and writing it to the base would overwrite
    /// no other version.
    pub fn sole_insert(&self, xact: &Arc<Xact>) -> Option<&Version> {
        let [version] = &self.versions[..] else { return None };
        let untouched =
            version.end.is_none() && self.pruned == CommitSeq::default() && !self.has_pending;
        let unlocked = !self.lockers.iter().any(|locker| locker.xact.is_running());
        (untouched && unlocked && Arc::ptr_eq(&version.begin.xact, xact)).then_some(version)
    }

    /// Returns the net change that `transaction` made: its last stamp and the value it left.
    pub fn change_by(&self, transaction: TransactionId) -> Option<(&WriteStamp, Option<&[u8]>)> {
        let newest = self.newest()?;
        let (stamp, value) = match newest.live_end() {
            Some(end) => (end, None),
            None => (&newest.begin, Some(&*newest.value)),
        };
        stamp.xact.is_part_of(transaction).then_some((stamp, value))
    }
}

/// Returns whether each version ends before the next begins, so that no reader sees two.
fn are_in_order(versions: &[Version]) -> bool {
    let stamps = versions.iter().flat_map(Version::stamps);
    let commits = stamps.filter_map(|stamp| stamp.xact.commit());
    commits.is_sorted() && versions.iter().rev().skip(1).all(|version| version.end.is_some())
}

fn bytes(version: &Version) -> usize {
    VERSION_BYTES + version.value.len()
}
