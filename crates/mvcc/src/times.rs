//! When each commit happened.
//!
//! The commits of a batch share one time, which is never less than that of the batch before,
//! whatever the clock says. So times and commits have one order, and a sorted list maps each to
//! the other. Its newest part is in memory. Checkpoints move that to the base, in pages that are
//! keyed by their first entry and hold the rest as differences.

use std::ops::{Bound, ControlFlow};

use tarn_store::{Base, Direction, Reader, Writer};

use crate::engine::Shared;
use crate::stored::{TIMES, decode, encode};
use crate::{CommitSeq, Error, Result, Time};

const PAGE_ENTRIES: usize = 512;

/// A time, and the last commit at that time.
pub(crate) type Dated = (Time, CommitSeq);

#[derive(Default)]
pub(crate) struct RecentTimes(Vec<Dated>);

impl RecentTimes {
    pub fn push(&mut self, time: Time, commit: CommitSeq) {
        self.0.pop_if(|last| last.0 == time);
        self.0.push((time, commit));
    }

    pub fn up_to(&self, commit: CommitSeq) -> &[Dated] {
        &self.0[..self.0.partition_point(|entry| entry.1 <= commit)]
    }

    pub fn forget(&mut self, saved: CommitSeq) {
        self.0 = self.0.split_off(self.up_to(saved).len());
    }
}

fn last_by(entries: &[Dated], time: Time) -> Option<Dated> {
    entries[..entries.partition_point(|entry| entry.0 <= time)].last().copied()
}

fn page_key((time, commit): Dated) -> Vec<u8> {
    [time.0.to_be_bytes(), commit.0.to_be_bytes()].concat()
}

fn first_entry(base: &Base, key: &[u8]) -> Result<Dated> {
    match key.as_chunks() {
        (&[time, commit], []) => {
            Ok((Time(u64::from_be_bytes(time)), CommitSeq(u64::from_be_bytes(commit))))
        }
        _ => Err(base.damaged("a page of commit times has a malformed key").into()),
    }
}

/// Returns the stored form of `entries`, in key order.
pub(crate) fn pages(entries: &[Dated]) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    entries.chunks(PAGE_ENTRIES).map(|page| {
        let step = |[a, b]: &[Dated; 2]| (b.0.0 - a.0.0, b.1.0 - a.1.0);
        let mut bytes = Vec::new();
        encode(&page.array_windows().map(step).collect::<Vec<_>>(), &mut bytes);
        (page_key(page[0]), bytes)
    })
}

impl Shared {
    /// Returns the last commit at or before `time`, unless that has been forgotten.
    pub(crate) fn last_commit_by(&self, time: Time) -> Result<Option<Dated>> {
        let recent = last_by(&self.timeline.lock().recent_times.0, time);
        match recent {
            Some(entry) => Ok(Some(entry)),
            None => self.base.read(|base| Ok(last_by(&self.page_at(base, time)?, time))),
        }
    }

    /// Returns the earliest time that names `commit` or a later one.
    pub(crate) fn time_of(&self, commit: CommitSeq) -> Result<Option<Time>> {
        let Some((Time(mut high), _)) = self.last_commit_by(Time(u64::MAX))? else {
            return Ok(None);
        };
        let mut low = 0;
        while low < high {
            let middle = low.midpoint(high);
            match self.last_commit_by(Time(middle))? {
                Some((time, last)) if last >= commit => high = time.0,
                _ => low = middle + 1,
            }
        }
        Ok(Some(Time(high)))
    }

    fn page_at(&self, base: &Reader, time: Time) -> Result<Vec<Dated>> {
        let (last, mut entries) = (page_key((time, CommitSeq(u64::MAX))), Vec::new());
        let bounds = (Bound::Unbounded, Bound::Included(&last[..]));
        base.scan(TIMES, bounds, Direction::Backward, |key, bytes| {
            let mut entry = first_entry(&self.base, key)?;
            entries.push(entry);
            for (time, commits) in decode::<Vec<(u64, u64)>>(&self.base, bytes)?.0 {
                entry = (Time(entry.0.0 + time), CommitSeq(entry.1.0 + commits));
                entries.push(entry);
            }
            Ok::<_, Error>(ControlFlow::Break(()))
        })?;
        Ok(entries)
    }

    /// Saves the times up to `checkpoint`, and removes the pages that lie wholly before `horizon`.
    pub(crate) fn save_times(
        &self,
        base: &Writer,
        checkpoint: CommitSeq,
        horizon: CommitSeq,
    ) -> Result<()> {
        let (mut kept, everything) = (None, (Bound::Unbounded, Bound::Unbounded));
        self.base.read(|base| {
            base.scan(TIMES, everything, Direction::Forward, |key, _| {
                if first_entry(&self.base, key)?.1 > horizon {
                    return Ok::<_, Error>(ControlFlow::Break(()));
                }
                kept = Some(key.to_vec());
                Ok(ControlFlow::Continue(()))
            })
        })?;
        let mut tree = base.tree(TIMES)?;
        if let Some(kept) = kept {
            tree.retain((Bound::Unbounded, Bound::Excluded(&kept)), |_, _| false)?;
        }
        let entries = self.timeline.lock().recent_times.up_to(checkpoint).to_vec();
        Ok(pages(&entries).try_for_each(|(key, page)| tree.put(&key, &page))?)
    }
}
