//! Values that are made from versions, and reused by whoever sees the same versions.
//!
//! `decoded` keeps what one version decodes to, and `derived` the results of pure functions. A
//! `recorder` notes what such a function reads, and `inputs` decides who else sees just that.
//!
//! Nothing is ever invalidated. A commit only moves the stamps of what it changes, and does so
//! before it is published. So whoever has a snapshot also finds the stamps of all its commits.

mod decoded;
mod derived;
mod flat;
mod flight;
mod hints;
mod inputs;
mod recorder;

use std::sync::Arc;

use foldhash::fast::RandomState;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};

pub use self::decoded::Watched;
pub(crate) use self::decoded::{KeyStamps, Stripe};
pub(crate) use self::derived::PrivateResults;
pub use self::flat::FlatCache;
pub(crate) use self::recorder::Recorder;
use crate::memory::Memory;
use crate::{Error, Result};

/// What an entry costs beyond its key and its value.
const ENTRY_BYTES: usize = 160;

pub(crate) struct Caches {
    decoded: FlatCache<decoded::Name, decoded::Decoded>,
    derived: Cache<derived::Name, (Arc<[derived::Derived]>, usize), ByBytes, RandomState>,
    flights: flight::Flights,
    memory: Arc<Memory>,
}

#[derive(Clone)]
struct ByBytes;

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
        let (hasher, lifecycle) = (RandomState::default(), DefaultLifecycle::default());
        let derived = Cache::with_options(options, ByBytes, hasher, lifecycle);
        let (decoded, flights) = Default::default();
        Ok(Caches { decoded, derived, flights, memory })
    }

    fn account(&self) {
        self.memory.set_cached(self.decoded.bytes() + self.derived.weight() as usize);
    }
}
