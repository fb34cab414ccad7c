//! Values that are made from versions, and reused by whoever sees the same versions.
//!
//! `decoded` keeps what one version decodes to, and `derived` the results of pure functions. A
//! `recorder` notes what such a function reads, and `inputs` decides who else sees just that.
//!
//! Nothing is ever invalidated. A commit only moves the stamps of what it changes, and does so
//! before it is published. So whoever has a snapshot also finds the stamps of all its commits.

mod decoded;
mod derived;
mod flight;
mod inputs;
mod recorder;

use std::hash::Hash;
use std::sync::Arc;

use foldhash::fast::RandomState;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};

pub use self::decoded::Watched;
pub(crate) use self::decoded::{KeyStamps, Stripe};
pub(crate) use self::derived::PrivateResults;
pub(crate) use self::recorder::Recorder;
use crate::memory::Memory;
use crate::{Error, Result};

/// What an entry costs beyond its key and its value.
const ENTRY_BYTES: usize = 160;
/// Each shard has an equal part of a cache's memory, which also limits the size of one entry.
const DECODED_SHARDS: usize = 4;

pub(crate) struct Caches {
    decoded: Bounded<decoded::Name, decoded::Decoded>,
    derived: Bounded<derived::Name, Arc<[derived::Derived]>>,
    flights: flight::Flights,
    memory: Arc<Memory>,
}

type Bounded<K, V> = Cache<K, (V, usize), ByBytes, RandomState>;

#[derive(Clone)]
struct ByBytes;

impl<K, V> Weighter<K, (V, usize)> for ByBytes {
    fn weight(&self, _: &K, (_, bytes): &(V, usize)) -> u64 {
        (ENTRY_BYTES + bytes) as u64
    }
}

impl Caches {
    pub fn new(memory: Arc<Memory>) -> Result<Caches> {
        Ok(Caches {
            decoded: bounded(memory.value_cache_bytes(), DECODED_SHARDS)?,
            derived: bounded(memory.value_cache_bytes(), 1)?,
            flights: flight::Flights::default(),
            memory,
        })
    }

    fn account(&self) {
        self.memory.set_cached((self.decoded.weight() + self.derived.weight()) as usize);
    }
}

fn bounded<K: Eq + Hash, V: Clone>(bytes: usize, shards: usize) -> Result<Bounded<K, V>> {
    let options = OptionsBuilder::new()
        .shards(shards)
        .weight_capacity(bytes as u64)
        .estimated_items_capacity(bytes / (16 * ENTRY_BYTES))
        .build()
        .map_err(|error| Error::Internal(error.to_string()))?;
    Ok(Cache::with_options(options, ByBytes, RandomState::default(), DefaultLifecycle::default()))
}
