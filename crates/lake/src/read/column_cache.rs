//! A cache of the decoded columns of row groups. Files never change, so an entry serves every
//! snapshot.

use std::sync::Arc;

use tarn_batch::{Form, SqlType};
use tarn_mvcc::{Engine, FlatCache, SpareMemory};

use super::packed::Packed;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ColumnKey {
    /// The file's [identity](crate::storage::file::File::identity).
    pub file: Arc<str>,
    pub group: usize,
    pub column: usize,
    pub sql: SqlType,
    pub form: Form,
}

/// A column of a row group, with an item for each batch.
pub type Decoded = Arc<[Packed]>;

pub struct ColumnCache {
    cache: Arc<FlatCache<ColumnKey, Decoded>>,
    memory: SpareMemory,
}

impl ColumnCache {
    pub fn new(engine: &Engine) -> ColumnCache {
        let cache = Arc::<FlatCache<_, _>>::default();
        let shrinking = cache.clone();
        let memory = engine.lend_spare_memory(move |limit| {
            shrinking.shrink_to(limit);
            shrinking.bytes()
        });
        ColumnCache { cache, memory }
    }

    /// Returns whether to cache a column that takes so many bytes in a whole scan. A larger column
    /// would only push others out before it is read again.
    pub fn is_worth_keeping(&self, bytes_in_scan: usize) -> bool {
        bytes_in_scan <= self.memory.limit() / 4
    }

    pub fn get(&self, key: &ColumnKey) -> Option<Decoded> {
        self.cache.get(key)
    }

    pub fn keep(&self, key: ColumnKey, decoded: Decoded) {
        let bytes = decoded.iter().map(Packed::bytes).sum();
        self.cache.insert(key, decoded, bytes, self.memory.limit());
        self.memory.settle();
    }
}
