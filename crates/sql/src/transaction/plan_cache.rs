//! The plans that a session keeps for the catalog's objects.

use super::code::CompiledCode;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use tarn_plan::BoundCheck;

use foldhash::HashMap;
use tarn_catalog::{Function, KeyAction, Oid, Relation, VersionedCache};
use tarn_plan::{BoundTriggers, TableExprs};
use tarn_types::Result;

use super::Context;
use super::prepared::Prepared;

/// A session's cache of plans. Any change to the catalog empties it.
pub(crate) type PlanCache = VersionedCache<Plans>;

#[derive(Default)]
pub(crate) struct Plans {
    bodies: HashMap<ByAddress<Function>, Option<Arc<[Prepared]>>>,
    code: HashMap<ByAddress<Function>, Arc<CompiledCode>>,
    /// By the OIDs of the function, of the relation, and of a trigger that has transition tables.
    trigger_code: HashMap<(Oid, Oid, Option<Oid>), Arc<CompiledCode>>,
    table_exprs: HashMap<ByAddress<Relation>, Arc<TableExprs>>,
    triggers: HashMap<ByAddress<Relation>, Arc<BoundTriggers>>,
    bounds: HashMap<ByAddress<Relation>, Arc<[BoundCheck]>>,
    key_statements: HashMap<(Oid, ForeignKeyTask), Arc<Prepared>>,
}

/// One of the statements that a foreign key needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ForeignKeyTask {
    /// Locks the parent row that a child row refers to.
    FindParent,
    /// Locks a parent row that now has the key which another parent row has lost.
    FindSuccessor,
    FindChild,
    FindOrphan,
    /// Finds a child row that refers to a row of a table which has just been detached from the parent.
    FindReferrer,
    OnDelete(KeyAction),
    OnUpdate(KeyAction),
}

/// A key that stands for one definition of an object. An OID would not do: a running statement
/// keeps the definition that it was bound to, even after that definition is replaced.
struct ByAddress<T>(Arc<T>);

impl<T> PartialEq for ByAddress<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for ByAddress<T> {}

impl<T> Hash for ByAddress<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl Context {
    /// Returns the statements of a function. `prepare` makes them if they are not cached.
    pub fn body(
        &self,
        function: &Arc<Function>,
        prepare: impl FnOnce() -> Result<Option<Arc<[Prepared]>>>,
    ) -> Result<Option<Arc<[Prepared]>>> {
        self.cached(|plans| &mut plans.bodies, ByAddress(function.clone()), prepare)
    }

    pub fn code(
        &self,
        function: &Arc<Function>,
        compile: impl FnOnce() -> Result<Arc<CompiledCode>>,
    ) -> Result<Arc<CompiledCode>> {
        self.cached(|plans| &mut plans.code, ByAddress(function.clone()), compile)
    }

    /// Each relation has its own plans of a trigger's function, since its rows have their own type.
    pub fn trigger_code(
        &self,
        function: Oid,
        relation: Oid,
        trigger: Option<Oid>,
        compile: impl FnOnce() -> Result<Arc<CompiledCode>>,
    ) -> Result<Arc<CompiledCode>> {
        self.cached(|plans| &mut plans.trigger_code, (function, relation, trigger), compile)
    }

    pub fn table_exprs(&self, table: &Arc<Relation>) -> Result<Arc<TableExprs>> {
        let bind = || tarn_bind::bind_table_exprs(self, table).map(Arc::new);
        self.cached(|plans| &mut plans.table_exprs, ByAddress(table.clone()), bind)
    }

    pub fn bound_triggers(&self, table: &Arc<Relation>) -> Result<Arc<BoundTriggers>> {
        let bind = || tarn_bind::bind_triggers(self, table).map(Arc::new);
        self.cached(|plans| &mut plans.triggers, ByAddress(table.clone()), bind)
    }

    /// Returns the bounds of a partition and of its ancestors. Any other table has none.
    pub fn bounds(&self, table: &Arc<Relation>) -> Result<Arc<[BoundCheck]>> {
        let bind = || tarn_bind::bind_bounds(self, table).map(Arc::from);
        self.cached(|plans| &mut plans.bounds, ByAddress(table.clone()), bind)
    }

    /// Returns the statement that does a task for a foreign key. `prepare` makes it if it is not
    /// cached.
    pub fn key_statement(
        &self,
        constraint: Oid,
        task: ForeignKeyTask,
        prepare: impl FnOnce() -> Result<Arc<Prepared>>,
    ) -> Result<Arc<Prepared>> {
        self.cached(|plans| &mut plans.key_statements, (constraint, task), prepare)
    }

    fn cached<K: Eq + Hash, V: Clone>(
        &self,
        map: fn(&mut Plans) -> &mut HashMap<K, V>,
        key: K,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<V> {
        self.connection.plans.get(self.catalog().version(), map, key, make)
    }
}
