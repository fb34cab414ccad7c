//! Values that are made from versions, and reused by whoever sees the same versions.
//!
//! `decoded` keeps what one version decodes to, and `results` the results of pure functions. A
//! `recorder` notes what such a function reads, as its `inputs`. `single_flight` lets many callers
//! share one computation. This folder only stores: `read/decoded.rs` and `derive` look values up,
//! and decide whether a view may use them.
//!
//! Nothing is ever invalidated. A commit only records itself as the *last change* of the spaces and
//! keys that it changes, and does so before it is published. So whoever has a snapshot also finds
//! the changes of all its commits recorded.

pub(crate) mod decoded;
pub(crate) mod flat;
mod hints;
pub(crate) mod inputs;
pub(crate) mod recorder;
pub(crate) mod results;
pub(crate) mod single_flight;

use std::sync::Arc;

use foldhash::fast::RandomState;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};

use self::decoded::{Decoded, DecodedKey};
use self::flat::FlatCache;
use self::results::{CallKey, Derived, ENTRY_BYTES};
use self::single_flight::SingleFlight;
use crate::error::{Error, Result};
use crate::memory::Memory;

pub(crate) struct Caches {
    pub decoded: FlatCache<DecodedKey, Decoded>,
    pub derived: Cache<CallKey, (Arc<[Derived]>, usize), ByBytes, RandomState>,
    pub single_flight: SingleFlight,
    pub memory: Arc<Memory>,
}

#[derive(Clone)]
pub(crate) struct ByBytes;

impl<K, V> Weighter<K, (V, usize)> for ByBytes {
    fn weight(&self, _: &K, (_, bytes): &(V, usize)) -> u64 {
        (ENTRY_BYTES + bytes) as u64
    }
}

impl Caches {
    pub fn new(memory: Arc<Memory>) -> Result<Caches> {
        let options = OptionsBuilder::new()
            .shards(1)
            .weight_capacity(memory.value_cache_bytes() as u64)
            .estimated_items_capacity(memory.value_cache_bytes() / (16 * ENTRY_BYTES))
            .build()
            .map_err(|error| Error::Internal(error.to_string()))?;
        let hasher = RandomState::default();
        let lifecycle = DefaultLifecycle::default();
        let derived = Cache::with_options(options, ByBytes, hasher, lifecycle);
        Ok(Caches {
            decoded: FlatCache::default(),
            derived,
            single_flight: SingleFlight::default(),
            memory,
        })
    }

    pub fn account(&self) {
        self.memory.set_cached(self.decoded.bytes() + self.derived.weight() as usize);
    }
}
