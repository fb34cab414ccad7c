//! A fence keeps some keys from getting chains, while their changes go straight to the base.
//!
//! Whoever writes or locks a key pins its chain first. So a fenced key that had no chain when the
//! fence went up stays as the base has it, and whoever comes for it later loads the change.

use crate::sync::{Condvar, Mutex};

pub(crate) struct Fence {
    bytes: Vec<u8>,
    /// Where each key starts, and where the last one ends.
    offsets: Vec<usize>,
    is_down: Mutex<bool>,
    taken_down: Condvar,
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
        Fence { bytes, offsets, is_down: Mutex::default(), taken_down: Condvar::new() }
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.offsets.array_windows().map(|&[start, end]| &self.bytes[start..end])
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

    pub fn take_down(&self) {
        *self.is_down.lock() = true;
        self.taken_down.notify_all();
    }

    /// Waits for one write to the base at most. The holder waits for no transaction meanwhile, so
    /// this cannot deadlock.
    pub fn wait(&self) {
        self.taken_down.wait_while(&mut self.is_down.lock(), |is_down| !*is_down);
    }
}
