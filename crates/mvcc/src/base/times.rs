//! When each commit happened.
//!
//! The commits of a batch share one time, which is never less than that of the batch before,
//! whatever the clock says. So times and commits have one order, and a sorted list maps each to the
//! other. The newest part of the list is in memory. Checkpoints move that part to the base, in
//! pages that are keyed by their first entry and hold the rest as differences.

use std::ops::{Bound, ControlFlow};

use tarn_store::{Base, Direction, Reader, Writer};

use super::layout::{TIMES, decode, encode};
use crate::clock::Time;
use crate::error::{Error, Result};
use crate::ids::CommitSeq;

const PAGE_ENTRIES: usize = 512;

/// A time, and the last commit at that time.
pub(crate) type Dated = (Time, CommitSeq);

#[derive(Default)]
pub(crate) struct RecentTimes(Vec<Dated>);

impl RecentTimes {
    pub fn push(&mut self, time: Time, commit: CommitSeq) {
        debug_assert!(self.0.last().is_none_or(|last| last.0 <= time && last.1 < commit));
        self.0.pop_if(|last| last.0 == time);
        self.0.push((time, commit));
    }

    pub fn up_to(&self, commit: CommitSeq) -> &[Dated] {
        &self.0[..self.0.partition_point(|entry| entry.1 <= commit)]
    }

    /// Returns the last entry at or before `time`.
    pub fn last_by(&self, time: Time) -> Option<Dated> {
        last_by(&self.0, time)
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

/// Returns the base's last entry at or before `time`.
pub(crate) fn last_saved_by(base: &Base, time: Time) -> Result<Option<Dated>> {
    base.read(|reader| Ok(last_by(&page_at(base, reader, time)?, time)))
}

fn page_at(base: &Base, reader: &Reader, time: Time) -> Result<Vec<Dated>> {
    let last = page_key((time, CommitSeq(u64::MAX)));
    let mut entries = Vec::new();
    let bounds = (Bound::Unbounded, Bound::Included(&last[..]));
    reader.scan(TIMES, bounds, Direction::Backward, |key, bytes| {
        let mut entry = first_entry(base, key)?;
        entries.push(entry);
        for (time, commits) in decode::<Vec<(u64, u64)>>(base, bytes)?.0 {
            entry = (Time(entry.0.0 + time), CommitSeq(entry.1.0 + commits));
            entries.push(entry);
        }
        Ok::<_, Error>(ControlFlow::Break(()))
    })?;
    Ok(entries)
}

/// Saves `entries`, and removes the pages that lie wholly before `horizon`.
pub(crate) fn save(
    base: &Base,
    writer: &Writer,
    entries: &[Dated],
    horizon: CommitSeq,
) -> Result<()> {
    let mut kept = None;
    let everything = (Bound::Unbounded, Bound::Unbounded);
    base.read(|reader| {
        reader.scan(TIMES, everything, Direction::Forward, |key, _| {
            if first_entry(base, key)?.1 > horizon {
                return Ok::<_, Error>(ControlFlow::Break(()));
            }
            kept = Some(key.to_vec());
            Ok(ControlFlow::Continue(()))
        })
    })?;
    let mut tree = writer.tree(TIMES)?;
    if let Some(kept) = kept {
        tree.retain((Bound::Unbounded, Bound::Excluded(&kept)), |_, _| false)?;
    }

    Ok(pages(entries).try_for_each(|(key, page)| tree.put(&key, &page))?)
}
