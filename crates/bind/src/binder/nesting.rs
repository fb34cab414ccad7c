//! What the enclosing clauses and views pass to the query that is being bound, beside their scopes.

use crate::binder::Binder;
use compact_str::CompactString;
use tarn_catalog::Oid;
use tarn_plan::Slot;
use tarn_types::Result;

use super::cte::Cte;
use super::locking::{LockSource, Locking};

#[derive(Default)]
pub(crate) struct Nesting {
    /// The WITH queries in reach, outermost first.
    pub ctes: Vec<Cte>,
    pub is_in_cte: bool,
    /// The clause and the position of the innermost WITH RECURSIVE query that is being bound.
    pub recursing: Option<(Slot, usize)>,
    /// The slot of `merge_action()`, in the RETURNING list of a MERGE.
    pub merge_action: Option<Slot>,
    /// The views whose queries are being bound, outermost first.
    pub views: Vec<Oid>,
    /// The tables whose policies are being bound, outermost first.
    pub policies: Vec<Oid>,
    /// The owner of the innermost view, unless that checks its invoker.
    pub view_owner: Option<Oid>,
    /// The locking clauses that pass down to a subquery in FROM.
    pub inherited_locking: Vec<Locking>,
    /// The tables that such a subquery leaves to the enclosing query to lock.
    pub left_to_lock: Vec<LockSource>,
    /// The name of the first result of the subquery that was bound last.
    pub subquery_name: CompactString,
}

impl Binder<'_> {
    /// Binds something, such as the body of a view, that sees no name of the statement around it.
    pub fn in_isolation<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.unwound_to(0, 0, bind)
    }

    /// Runs `bind` with only the first `scopes` scopes and `ctes` WITH queries in reach.
    pub fn unwound_to<T>(
        &mut self,
        scopes: usize,
        ctes: usize,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let scopes = self.scopes.split_off(scopes);
        let ctes = self.nesting.ctes.split_off(ctes);
        let result = bind(self);
        self.scopes.extend(scopes);
        self.nesting.ctes.extend(ctes);
        result
    }
}
