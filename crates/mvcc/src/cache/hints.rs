//! Guessing where a cached value lies, before its entry has been read.
//!
//! A hit reads an entry and then the value that it points to, and in a large cache each read waits
//! for memory. With four bytes for each entry the hints stay in the processor's cache, so the two
//! waits overlap. Hints only steer prefetching, so a wrong hint costs nothing but time.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

const LINE_BYTES: u64 = 64;
const NEAREST_CACHE: i32 = 0;

/// A value that lies outside its entry.
pub trait Pointer {
    fn address(&self) -> usize;
}

impl<T: ?Sized> Pointer for Arc<T> {
    fn address(&self) -> usize {
        Arc::as_ptr(self).addr()
    }
}

#[derive(Default)]
pub struct Hints {
    /// For each bucket of a table, the low half of the number of its value's first cache line.
    lines: Box<[AtomicU32]>,
    /// The high half of that number, from the last hint that changed. Values in another 256 GB of
    /// addresses gain nothing.
    region: AtomicU64,
}

impl Hints {
    /// Resizes the hints. Call this whenever the table may have been resized.
    pub fn fit(&mut self, buckets: usize) {
        if self.lines.len() != buckets {
            self.lines = std::iter::repeat_with(AtomicU32::default).take(buckets).collect();
        }
    }

    /// Prefetches a bucket's value, and the lines on both sides. The counts of an `Arc` lie before
    /// its value. What the value owns often does too, because it was allocated just earlier.
    #[inline]
    pub fn prefetch(&self, bucket: usize) {
        let line = self.region.load(Relaxed) | u64::from(self.lines[bucket].load(Relaxed));
        for line in [line, line.wrapping_sub(1), line + 1] {
            let address = std::ptr::without_provenance(line.wrapping_mul(LINE_BYTES) as usize);
            branches::prefetch_read_data::<u8, NEAREST_CACHE>(address);
        }
    }

    #[inline]
    pub fn correct(&self, bucket: usize, value: &impl Pointer) {
        let line = value.address() as u64 / LINE_BYTES;
        if self.lines[bucket].load(Relaxed) != line as u32 {
            self.lines[bucket].store(line as u32, Relaxed);
            self.region.store(line & !u64::from(u32::MAX), Relaxed);
        }
    }
}
