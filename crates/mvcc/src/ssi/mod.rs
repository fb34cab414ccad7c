//! Serializable snapshot isolation.
//!
//! # The argument
//!
//! Write `A -> B` when A and B overlap and A read a key, or a range, that B wrote: A missed
//! the write, so A must come first in any serial order. Under snapshot isolation every cycle of
//! dependencies contains two such edges in a row,
//!
//! ```text
//! In -> Pivot -> Out
//! ```
//!
//! where Out is the first of the whole cycle to commit, and In may be Out itself (Fekete and
//! others, 2005). If In wrote nothing, Out also committed before In's snapshot (Ports and
//! Grittner, 2012). So give each transaction a *position*:
//!
//! | Transaction | Position |
//! |---|---|
//! | committed with writes | its commit |
//! | read-only, as declared or as it turned out | its snapshot |
//! | still able to write | infinity |
//!
//! A structure is dangerous if Out committed before Pivot, and `commit(Out) <= position(In)`.
//! We let no dangerous structure commit in full, and therefore no cycle:
//!
//! 1. **Every edge is found.** Reads and writes are recorded under one mutex, and each is checked
//!    against the other kind in every overlapping transaction, so the later of the two finds the
//!    edge. Versions play no part, so clean-up cannot hide one. A committed transaction is kept
//!    until no snapshot, present or future, is older than its position.
//! 2. **Every dangerous structure is found.** Positions only fall, so a structure becomes
//!    dangerous only when one of its edges appears or Out commits. Each of these runs the test.
//! 3. **One of its members can still fail.** An edge is added by a running member. When Out
//!    commits, Pivot is running, by the definition of danger.
//! 4. **The order is the real one.** A commit gets its number under the same mutex.
//!
//! The theorem assumes that overlapping transactions never write the same key. Row locks see to
//! that for rows, but B may take a unique key that A has freed, or drop a space that A has written.
//! That too puts A first, so it counts as an edge `A -> B`.
//!
//! # Bounded memory
//!
//! Past a limit, a transaction's ranges are joined across the keys between them. The oldest
//! committed transactions are also merged into one entry that has all their ranges, their earliest
//! commit and their latest position. Both steps may add conflicts, and lose none.

mod ranges;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

use smallvec::SmallVec;
use tarn_store::KeyBounds;

use self::ranges::{Range, Ranges};
use crate::error::{Conflict, Result};
use crate::history::snapshot::Snapshot;
use crate::history::timeline::Timeline;
use crate::ids::{CommitSeq, SpaceId, TransactionId};
use crate::sync::Mutex;

const INFINITY: CommitSeq = CommitSeq(u64::MAX);
/// The committed transactions together may keep this many times the ranges of one transaction.
const COMMITTED_RANGES_FACTOR: usize = 8;

pub(crate) struct Ssi {
    state: Mutex<SsiState>,
    /// How many ranges one transaction keeps of its reads, and of its writes.
    ranges_max: usize,
}

#[derive(Default)]
struct SsiState {
    running: BTreeMap<TransactionId, Running>,
    /// The committed transactions that a snapshot may overlap, in order of position.
    committed: VecDeque<Committed>,
    committed_ranges: usize,
}

struct Running {
    snapshot: CommitSeq,
    read_only: bool,
    reads: Ranges,
    writes: Ranges,
    /// The running transactions with an edge to this one.
    ins: SmallVec<[TransactionId; 4]>,
    /// The latest position among the committed transactions with an edge to this one.
    latest_in: CommitSeq,
    /// The earliest commit among the transactions that this one has an edge to.
    earliest_out: CommitSeq,
    /// Whether the transaction has been chosen to fail at its next step.
    doomed: bool,
    safety: Safety,
}

/// A read-only transaction can be In only if some Pivot overlaps its snapshot and has an Out that
/// the snapshot sees. Once all candidates for Pivot have ended without such an Out, the transaction
/// needs no tracking.
enum Safety {
    Awaiting(Vec<TransactionId>),
    Unsafe,
}

struct Committed {
    position: CommitSeq,
    /// Equal to the position, except after a merge.
    first_commit: CommitSeq,
    earliest_out: CommitSeq,
    reads: Ranges,
    writes: Ranges,
}

impl Running {
    fn position(&self) -> CommitSeq {
        if self.read_only { self.snapshot } else { INFINITY }
    }
}

impl Committed {
    fn ranges(&self) -> usize {
        self.reads.len() + self.writes.len()
    }
}

/// Returns whether an Out that committed at `out` endangers an In at `position`.
fn is_dangerous(out: CommitSeq, position: CommitSeq) -> bool {
    out != INFINITY && out <= position
}

impl Ssi {
    pub fn new(ranges_max: usize) -> Ssi {
        Ssi { state: Mutex::default(), ranges_max }
    }

    /// Starts tracking a transaction. The snapshot is taken under the mutex, so that no transaction
    /// which overlaps it is forgotten first.
    pub fn begin(
        &self,
        id: TransactionId,
        read_only: bool,
        snapshot: impl FnOnce() -> Snapshot,
    ) -> Snapshot {
        let mut state = self.state.lock();
        let snapshot = snapshot();
        let commit = snapshot.commit();
        let safety =
            if !read_only || state.overlapping(commit).any(|other| other.earliest_out <= commit) {
                Safety::Unsafe
            } else {
                let writers = state.running.iter().filter(|(_, other)| !other.read_only);
                Safety::Awaiting(writers.map(|(&id, _)| id).collect())
            };
        if !matches!(&safety, Safety::Awaiting(writers) if writers.is_empty()) {
            let running = Running {
                snapshot: commit,
                read_only,
                reads: Ranges::default(),
                writes: Ranges::default(),
                ins: SmallVec::new(),
                latest_in: CommitSeq::default(),
                earliest_out: INFINITY,
                doomed: false,
                safety,
            };
            state.running.insert(id, running);
        }
        snapshot
    }

    /// Returns `None` once a read-only transaction's snapshot is safe. Until then it returns the
    /// writers to wait for, which are none if the snapshot has proved unsafe.
    pub fn awaited_by(&self, id: TransactionId) -> Option<Vec<TransactionId>> {
        self.state.lock().running.get(&id).map(|running| match &running.safety {
            Safety::Awaiting(writers) => writers.clone(),
            Safety::Unsafe => Vec::new(),
        })
    }

    pub fn read(&self, id: TransactionId, space: SpaceId, bounds: KeyBounds) -> Result<()> {
        let range = Range::new(space, bounds);
        let mut state = self.state.lock();
        let Some(reader) = state.running.get(&id) else { return Ok(()) };
        if reader.doomed || reader.reads.covers(&range) {
            return state.check(id);
        }
        let position = reader.position();
        let mut earliest_out = reader.earliest_out;
        let mut is_in = false;
        for writer in
            state.overlapping(reader.snapshot).filter(|other| other.writes.intersects(&range))
        {
            is_in |= is_dangerous(writer.earliest_out, position);
            earliest_out = earliest_out.min(writer.first_commit);
        }
        for (&other, writer) in &mut state.running {
            if other != id && !writer.ins.contains(&id) && writer.writes.intersects(&range) {
                writer.ins.push(id);
                writer.doomed |= !is_in && is_dangerous(writer.earliest_out, position);
            }
        }
        if let Some(reader) = state.running.get_mut(&id) {
            reader.earliest_out = earliest_out;
            reader.doomed = is_in;
            reader.reads.insert(range, self.ranges_max);
        }
        state.doom_if_pivot(id);
        state.check(id)
    }

    pub fn write(&self, id: TransactionId, space: SpaceId, key: &[u8]) -> Result<()> {
        self.write_range(id, space, (Bound::Included(key), Bound::Included(key)))
    }

    pub fn write_range(&self, id: TransactionId, space: SpaceId, bounds: KeyBounds) -> Result<()> {
        let range = Range::new(space, bounds);
        let mut state = self.state.lock();
        let Some(writer) = state.running.get(&id) else { return Ok(()) };
        if writer.doomed {
            return state.check(id);
        }
        let touched =
            |other: &&Committed| other.reads.intersects(&range) || other.writes.intersects(&range);
        let latest_in = state.overlapping(writer.snapshot).find(touched);
        let latest_in =
            latest_in.map_or(writer.latest_in, |other| other.position.max(writer.latest_in));
        let mut ins = writer.ins.clone();
        for (&other, reader) in &state.running {
            if other != id && !ins.contains(&other) && reader.reads.intersects(&range) {
                ins.push(other);
            }
        }
        if let Some(writer) = state.running.get_mut(&id) {
            writer.ins = ins;
            writer.latest_in = latest_in;
            writer.writes.insert(range, self.ranges_max);
        }
        state.doom_if_pivot(id);
        state.check(id)
    }

    /// Makes every reader of any part of `from` a reader of all of `to`, for writes yet to come.
    pub fn widen_reads(&self, from: SpaceId, to: SpaceId) {
        let [from, to] =
            [from, to].map(|space| Range::new(space, (Bound::Unbounded, Bound::Unbounded)));
        let SsiState { running, committed, committed_ranges } = &mut *self.state.lock();
        let running = running.values_mut().map(|other| &mut other.reads);
        for reads in running.chain(committed.iter_mut().map(|other| &mut other.reads)) {
            if reads.intersects(&from) {
                reads.widen(to.clone(), self.ranges_max);
            }
        }
        *committed_ranges = committed.iter().map(Committed::ranges).sum();
    }

    /// Commits unless the transaction is doomed. `enqueue` returns the commit number, if the
    /// transaction needs one.
    pub fn commit(
        &self,
        id: TransactionId,
        timeline: &Timeline,
        enqueue: impl FnOnce() -> Result<Option<CommitSeq>>,
    ) -> Result<Option<CommitSeq>> {
        let mut state = self.state.lock();
        state.check(id)?;
        let commit = enqueue()?;
        let Some(Running { snapshot, reads, writes, ins, earliest_out, .. }) =
            state.running.remove(&id)
        else {
            return Ok(commit);
        };
        debug_assert!(commit.is_none_or(|commit| commit > snapshot));
        let (position, earliest_out) = match commit {
            Some(commit) if writes.len() > 0 => (commit, earliest_out),
            _ => (snapshot, INFINITY),
        };
        for other in state.running.values_mut() {
            if other.ins.contains(&id) {
                other.latest_in = other.latest_in.max(position);
            }
            if other.read_only && earliest_out <= other.snapshot {
                other.safety = Safety::Unsafe;
            }
        }
        for pivot in ins {
            if let Some(running) = state.running.get_mut(&pivot) {
                running.earliest_out = running.earliest_out.min(position);
            }
            state.doom_if_pivot(pivot);
        }
        let committed = Committed { position, first_commit: position, earliest_out, reads, writes };
        state.keep(committed, self.ranges_max);
        state.forget(id, timeline);
        Ok(commit)
    }

    /// Forgets a commit that failed after it got its number. Since that number is never
    /// published, it would otherwise overlap every snapshot until the next commit.
    pub fn retract(&self, commit: CommitSeq) {
        let mut state = self.state.lock();
        let index = state.committed.iter().rposition(|other| other.position == commit);
        let index = index.filter(|&index| state.committed[index].first_commit == commit);
        if let Some(failed) = index.and_then(|index| state.committed.remove(index)) {
            state.committed_ranges -= failed.ranges();
        }
    }

    pub fn abort(&self, id: TransactionId, timeline: &Timeline) {
        let mut state = self.state.lock();
        if state.running.remove(&id).is_some() {
            state.forget(id, timeline);
        }
    }
}

impl SsiState {
    /// Returns the committed transactions that matter to a snapshot, latest first.
    fn overlapping(&self, snapshot: CommitSeq) -> impl Iterator<Item = &Committed> {
        self.committed.iter().rev().take_while(move |committed| committed.position > snapshot)
    }

    fn check(&self, id: TransactionId) -> Result<()> {
        match self.running.get(&id) {
            Some(running) if running.doomed => Err(Conflict::Dependencies.into()),
            _ => Ok(()),
        }
    }

    fn doom_if_pivot(&mut self, id: TransactionId) {
        let Some(pivot) = self.running.get(&id) else { return };
        // A doomed In will never commit, so it completes no cycle.
        let ins =
            pivot.ins.iter().filter_map(|id| self.running.get(id)).filter(|reader| !reader.doomed);
        let latest_in = ins.map(Running::position).fold(pivot.latest_in, CommitSeq::max);
        if let Some(pivot) = self.running.get_mut(&id) {
            pivot.doomed |= is_dangerous(pivot.earliest_out, latest_in);
        }
    }

    fn keep(&mut self, committed: Committed, ranges_max: usize) {
        self.committed_ranges += committed.ranges();
        let place = self.committed.partition_point(|other| other.position <= committed.position);
        self.committed.insert(place, committed);
        // Each read and write of an old transaction visits all the committed ones, so their number
        // is bounded too.
        while (self.committed_ranges > ranges_max * COMMITTED_RANGES_FACTOR
            || self.committed.len() > ranges_max.div_ceil(2))
            && let Some(mut merged) = self.committed.pop_front()
        {
            let Some(next) = self.committed.pop_front() else {
                return self.committed.push_front(merged);
            };
            self.committed_ranges -= merged.ranges() + next.ranges();
            merged.position = next.position;
            merged.first_commit = merged.first_commit.min(next.first_commit);
            merged.earliest_out = merged.earliest_out.min(next.earliest_out);
            merged.reads.absorb(next.reads, ranges_max);
            merged.writes.absorb(next.writes, ranges_max);
            self.committed_ranges += merged.ranges();
            self.committed.push_front(merged);
        }
    }

    /// Drops what only mattered while `ended` was running.
    fn forget(&mut self, ended: TransactionId, timeline: &Timeline) {
        self.running.retain(|_, running| {
            running.ins.retain(|id| *id != ended);
            let Safety::Awaiting(writers) = &mut running.safety else { return true };
            writers.retain(|id| *id != ended);
            !writers.is_empty()
        });
        debug_assert!(self.committed.iter().is_sorted_by_key(|other| other.position));
        debug_assert_eq!(self.committed_ranges, self.committed.iter().map(Committed::ranges).sum());
        let snapshots = self.running.values().map(|running| running.snapshot);
        let oldest = snapshots.fold(timeline.newest_commit(), CommitSeq::min);
        while let Some(forgotten) = self.committed.pop_front_if(|other| other.position <= oldest) {
            self.committed_ranges -= forgotten.ranges();
        }
    }
}
