//! A fence keeps some keys from getting chains, while their changes go straight to the base.
//!
//! Whoever writes or locks a key pins its chain first. So a fenced key that had no chain when the
//! fence went up stays as the base has it, and whoever comes for it later loads the change.

use crate::sync::{Mutex, MutexGuard};

pub(crate) struct Fence {
    bytes: Vec<u8>,
    /// Where each key starts, and where the last one ends.
    offsets: Vec<usize>,
    latch: Mutex<()>,
}

impl Fence {
    /// The keys must rise strictly.
    pub fn around(keys: &[&[u8]]) -> Fence {
        debug_assert!(keys.is_sorted_by(|a, b| a < b));
        let mut bytes = Vec::new();
        let mut offsets = vec![0];
        for key in keys {
            bytes.extend_from_slice(key);
            offsets.push(bytes.len());
        }
        Fence { bytes, offsets, latch: Mutex::default() }
    }

    pub fn encloses(&self, key: &[u8]) -> bool {
        let mut candidates = &self.offsets[..];
        while candidates.len() > 1 {
            let middle = (candidates.len() - 1) / 2;
            candidates = match self.bytes[candidates[middle]..candidates[middle + 1]].cmp(key) {
                std::cmp::Ordering::Less => &candidates[middle + 1..],
                std::cmp::Ordering::Equal => return true,
                std::cmp::Ordering::Greater => &candidates[..=middle],
            };
        }
        false
    }

    /// Makes others [`wait`](Self::wait) until the guard is dropped.
    pub fn hold(&self) -> MutexGuard<'_, ()> {
        self.latch.lock()
    }

    /// Waits for one write to the base at most. The holder waits for no transaction meanwhile, so
    /// this cannot deadlock.
    pub fn wait(&self) {
        drop(self.latch.lock());
    }
}
