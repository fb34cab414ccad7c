//! Decoded columns of row groups. Files never change, so these serve every snapshot.

use std::sync::Arc;

use tarn_mvcc::{Engine, FlatCache, Spare};

use super::form::Form;
use super::packed::Packed;
use crate::lake_type::SqlType;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    /// Its identity.
    pub file: Arc<str>,
    pub group: usize,
    pub column: usize,
    pub sql: SqlType,
    pub form: Form,
}

/// One for each batch.
pub type Decoded = Arc<[Packed]>;

pub struct Columns {
    cache: Arc<FlatCache<Key, Decoded>>,
    memory: Spare,
}

impl Columns {
    pub fn new(engine: &Engine) -> Columns {
        let cache = Arc::<FlatCache<_, _>>::default();
        let shrinking = cache.clone();
        let memory = engine.lend_spare_memory(move |limit| {
            shrinking.shrink_to(limit);
            shrinking.bytes()
        });
        Columns { cache, memory }
    }

    /// A column of a larger scan would only push others out before it is read again.
    pub fn is_worth_keeping(&self, bytes_in_scan: usize) -> bool {
        bytes_in_scan <= self.memory.limit() / 4
    }

    pub fn get(&self, key: &Key) -> Option<Decoded> {
        self.cache.get(key)
    }

    pub fn keep(&self, key: Key, decoded: Decoded) {
        let bytes = decoded.iter().map(Packed::bytes).sum();
        self.cache.insert(key, decoded, bytes, self.memory.limit());
        self.memory.settle();
    }
}
