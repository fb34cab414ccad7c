//! Decoded columns of row groups. Files never change, so these serve every snapshot.

use std::sync::Arc;

use arrow::array::ArrayRef;
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tarn_mvcc::{Engine, Reservation};

use super::form::Form;
use crate::lake_type::SqlType;

/// About that of a row group's integers.
const USUAL_BYTES: usize = 512 << 10;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    /// Its identity.
    pub file: Arc<str>,
    pub group: usize,
    pub column: usize,
    pub sql: SqlType,
    pub form: Form,
}

#[derive(Clone)]
pub struct Decoded {
    /// One for each batch.
    pub arrays: Arc<[ArrayRef]>,
    pub bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Decoded> for ByBytes {
    fn weight(&self, _: &Key, decoded: &Decoded) -> u64 {
        decoded.bytes as u64
    }
}

pub struct Columns {
    cache: Cache<Key, Decoded, ByBytes>,
    /// The cache is part of the working memory.
    claim: Mutex<Reservation>,
}

impl Columns {
    pub fn new(engine: &Engine, bytes: usize) -> Columns {
        let mut options = quick_cache::OptionsBuilder::new();
        options
            .shards(1)
            .weight_capacity(bytes as u64)
            .estimated_items_capacity(bytes / USUAL_BYTES + 1);
        let options = options.build().expect("both capacities are given");
        let cache = Cache::with_options(options, ByBytes, Default::default(), Default::default());
        Columns { cache, claim: Mutex::new(engine.reserve("the lake's decoded columns")) }
    }

    /// A column of a larger scan would only push others out before it is read again.
    pub fn is_worth_keeping(&self, bytes_in_scan: usize) -> bool {
        bytes_in_scan as u64 <= self.cache.capacity() / 4
    }

    pub fn get(&self, key: &Key) -> Option<Decoded> {
        self.cache.get(key)
    }

    pub fn keep(&self, key: Key, decoded: Decoded) {
        let mut claim = self.claim.lock();
        self.cache.insert(key, decoded);
        claim.clear();
        if claim.grow(self.cache.weight() as usize).is_err() {
            self.cache.clear();
            claim.clear();
        }
    }
}
