//! The keys and entries of the cache of decoded values.

use std::any::Any;
use std::sync::Arc;

use hashbrown::Equivalent;

use super::hints::Pointer;
use crate::ids::{CommitSeq, SpaceId};
use crate::version::space::Key;

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct DecodedKey(pub SpaceId, pub Key);

/// Finds a [`DecodedKey`] without making one.
#[derive(Hash)]
pub(crate) struct DecodedKeyRef<'a>(pub SpaceId, pub &'a [u8]);

impl Equivalent<DecodedKey> for DecodedKeyRef<'_> {
    #[inline]
    fn equivalent(&self, key: &DecodedKey) -> bool {
        self.0 == key.0 && *self.1 == *key.1
    }
}

#[derive(Clone)]
pub(crate) struct Decoded {
    pub value: Arc<dyn Any + Send + Sync>,
    pub begin: CommitSeq,
    /// The latest snapshot that is known to see the version.
    pub seen_at: CommitSeq,
    pub bytes: usize,
}

impl Pointer for Decoded {
    fn address(&self) -> usize {
        self.value.address()
    }
}
