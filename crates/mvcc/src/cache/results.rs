//! The keys and entries of the caches of derived values.

use std::any::{Any, TypeId};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::inputs::{Inputs, ViewIdentity};
use crate::ids::DatabaseId;

/// What an entry costs beyond its key and its value.
pub(super) const ENTRY_BYTES: usize = 160;

/// The key of a result: a function and its arguments, as a value of any type.
#[derive(Clone)]
pub(crate) struct CallKey {
    hash: u64,
    pub database: DatabaseId,
    call: Arc<dyn Call>,
}

trait Call: Any + Send + Sync {
    fn is(&self, other: &dyn Any) -> bool;
}

impl<C: Eq + Send + Sync + 'static> Call for C {
    fn is(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl CallKey {
    pub fn new<C: Hash + Eq + Send + Sync + 'static>(
        database: DatabaseId,
        call: Arc<C>,
    ) -> CallKey {
        let hash = FixedState::default().hash_one((TypeId::of::<C>(), &*call));
        CallKey { hash, database, call }
    }
}

impl PartialEq for CallKey {
    fn eq(&self, other: &CallKey) -> bool {
        self.database == other.database && (*self.call).is(&*other.call)
    }
}

impl Eq for CallKey {}

impl Hash for CallKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

#[derive(Clone)]
pub(crate) struct Derived {
    pub value: AnyValue,
    pub inputs: Arc<Inputs>,
    pub bytes: usize,
}

pub(crate) type AnyValue = Arc<dyn Any + Send + Sync>;

/// The results that only one transaction may reuse, and only until that transaction changes
/// something.
#[derive(Default)]
pub(crate) struct PrivateResults {
    identity: ViewIdentity,
    results: HashMap<CallKey, Derived>,
    bytes: usize,
}

impl PrivateResults {
    pub fn at(&mut self, identity: ViewIdentity) -> &mut HashMap<CallKey, Derived> {
        if self.identity != identity {
            *self = PrivateResults { identity, ..PrivateResults::default() };
        }
        &mut self.results
    }

    pub fn add(
        &mut self,
        identity: ViewIdentity,
        key: &CallKey,
        derived: Derived,
        bytes_max: usize,
    ) {
        let bytes = ENTRY_BYTES + derived.bytes;
        if self.bytes + bytes > bytes_max {
            *self = PrivateResults::default();
        }
        self.at(identity).insert(key.clone(), derived);
        self.bytes += bytes;
    }
}
