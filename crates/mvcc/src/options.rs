//! The settings with which an engine is opened.

use std::sync::Arc;

use crate::clock::{Clock, SystemClock};

#[derive(Clone, Debug)]
pub struct Options {
    /// The memory budget in bytes.
    pub memory: usize,
    /// The most that a transaction's changes take in memory, however large the budget is.
    pub spill_bytes: usize,
    pub log_segment_bytes: u64,
    /// How much room to keep on the disk for getting out of a full disk.
    pub reserve_bytes: u64,
    /// How many key ranges a Serializable transaction remembers before they get coarser.
    pub serializable_ranges: usize,
    /// Whether a thread checkpoints and cleans up, and others help large statements. Without them, a
    /// run depends on its calls alone.
    pub background: bool,
    pub clock: Arc<dyn Clock>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            memory: 2 << 30,
            spill_bytes: 128 << 20,
            log_segment_bytes: tarn_store::Options::default().segment_bytes,
            reserve_bytes: 16 << 20,
            serializable_ranges: 8192,
            background: true,
            clock: Arc::new(SystemClock),
        }
    }
}
