//! Which xids committed, at one bit each. An xid that neither committed nor runs has aborted.

use std::collections::BTreeMap;
use std::ops::Bound::Unbounded;
use std::ops::ControlFlow;

use tarn_store::{Direction, Reader, Writer};

use super::layout::OUTCOMES;
use crate::error::{Error, Result};
use crate::ids::Xid;

const PAGE_BYTES: usize = 256;
const PAGE_XIDS: u64 = PAGE_BYTES as u64 * 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    InProgress,
    Committed,
    Aborted,
}

/// The commits that the base may not know of yet.
#[derive(Clone, Default)]
pub(crate) struct RecentCommits(BTreeMap<u64, [u8; PAGE_BYTES]>);

impl RecentCommits {
    pub fn insert(&mut self, xid: Xid) {
        let (page, byte, bit) = locate(xid);
        self.0.entry(page).or_insert([0; PAGE_BYTES])[byte] |= bit;
    }

    pub fn contains(&self, xid: Xid) -> bool {
        let (page, byte, bit) = locate(xid);
        self.0.get(&page).is_some_and(|bits| bits[byte] & bit != 0)
    }

    pub fn save(&self, base: &Writer) -> Result<()> {
        let mut tree = base.tree(OUTCOMES)?;
        for (page, &(mut bits)) in &self.0 {
            tree.get(&page.to_be_bytes(), |saved| {
                bits.iter_mut().zip(saved).for_each(|(bits, saved)| *bits |= saved);
            })?;
            tree.put(&page.to_be_bytes(), &bits)?;
        }
        Ok(())
    }

    /// Adds the commits that the base has.
    pub fn with_saved(mut self, base: &Reader) -> Result<RecentCommits> {
        base.scan(OUTCOMES, (Unbounded, Unbounded), Direction::Forward, |page, saved| {
            let page = page.try_into().map_or(0, u64::from_be_bytes);
            let bits = self.0.entry(page).or_insert([0; PAGE_BYTES]);
            bits.iter_mut().zip(saved).for_each(|(bits, saved)| *bits |= saved);
            Ok::<_, Error>(ControlFlow::Continue(()))
        })?;
        Ok(self)
    }

    /// Returns the stored form, in key order.
    pub fn into_pages(self) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        self.0.into_iter().map(|(page, bits)| (page.to_be_bytes().into(), bits.into()))
    }

    /// Drops the pages that have not changed since `saved` was copied from them.
    pub fn forget(&mut self, saved: &RecentCommits) {
        self.0.retain(|page, bits| saved.0.get(page) != Some(bits));
    }
}

/// Returns the outcome of an xid that ended before the last checkpoint.
pub(crate) fn saved_outcome(base: &Reader, xid: Xid) -> Result<Outcome> {
    let (page, byte, bit) = locate(xid);
    let bits = base.get(OUTCOMES, &page.to_be_bytes(), |bits| bits.get(byte).copied())?;
    Ok(if bits.flatten().unwrap_or(0) & bit != 0 { Outcome::Committed } else { Outcome::Aborted })
}

fn locate(xid: Xid) -> (u64, usize, u8) {
    let index = (xid.0 % PAGE_XIDS) as usize;
    (xid.0 / PAGE_XIDS, index / 8, 1 << (index % 8))
}
