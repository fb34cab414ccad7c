//! Binding FOR UPDATE and its kin.
//!
//! A clause reaches into the subqueries and views of FROM. A plain subquery hands its tables back,
//! so that only the rows which the outer query returns are locked. Any other subquery locks its own
//! rows.

use std::sync::Arc;

use tarn_plan::{
    Expr, JoinKind, Lock, Plan, Recheck, Refresh, Slot, Step, SystemColumn, locking_clause,
};
use tarn_types::{Result, bail};

use crate::binder::{Binder, LockSource, LockSourceKind, Locking, Selected};

impl Binder<'_> {
    /// Binds a subquery or a view of FROM under the clauses that apply to it.
    pub fn under_locking(
        &mut self,
        alias: &str,
        bind: impl FnOnce(&mut Self) -> Result<Selected>,
    ) -> Result<(Selected, LockSource)> {
        let clauses = self.scope().locking.iter().filter(|locking| locking.applies_to(alias));
        self.nesting.inherited_locking =
            clauses.map(|clause| Locking { of: Vec::new(), ..*clause }).collect();
        let selected = bind(self)?;
        self.nesting.inherited_locking.clear();
        let kind = LockSourceKind::Subquery(std::mem::take(&mut self.nesting.left_to_lock));
        Ok((selected, LockSource { alias: alias.into(), kind, is_nullable: false }))
    }

    /// Leaves the locking of a plain subquery's rows to the query around it.
    pub fn leave_locking(&mut self) {
        self.nesting.left_to_lock = std::mem::take(&mut self.scope().sources);
    }

    /// Fails if the query locks rows, which it cannot do together with `what`.
    pub fn forbid_locking(&mut self, what: &str) -> Result<()> {
        match self.scope().locking.first() {
            Some(locking) => bail!(
                FEATURE_NOT_SUPPORTED,
                "{} is not allowed with {what}",
                locking_clause(locking.lock)
            ),
            None => Ok(()),
        }
    }

    /// Returns the step that locks the rows of `from`, if the query asks for one.
    pub fn lock_step(&mut self, from: &Plan) -> Result<Option<Step>> {
        let scope = self.scope();
        for Locking { lock, of, .. } in &scope.locking {
            if let Some(name) =
                of.iter().find(|name| !scope.sources.iter().any(|source| source.alias == name))
            {
                bail!(
                    UNDEFINED_TABLE,
                    "relation \"{name}\" in {} clause not found in FROM clause",
                    locking_clause(*lock)
                );
            }
        }
        let mut targets = Vec::new();
        for source in &scope.sources {
            let clauses = scope.locking.iter().filter(|locking| locking.applies_to(&source.alias));
            let lock = clauses.clone().map(|locking| locking.lock).max();
            if let Some((lock, policy)) =
                lock.zip(clauses.clone().map(|locking| locking.policy).max())
            {
                let is_named = clauses.clone().any(|locking| !locking.of.is_empty());
                let tables = source.tables_to_lock(locking_clause(lock), is_named)?;
                targets.extend(tables.into_iter().map(|table| (table.clone(), lock, policy)));
            }
        }
        let rows: Vec<_> =
            targets.iter().map(|target| target.0.system(SystemColumn::RowId)).collect();
        let strongest = targets.iter().map(|(_, lock, _)| *lock).max();
        self.draft.locks_rows = self.draft.locks_rows.max(strongest);
        Ok(strongest
            .map(|_| Step::Lock(Arc::new(Lock { targets, recheck: recheck_into(from, &rows) }))))
    }
}

/// Collects the conditions of a FROM clause and of the WHERE clause above it.
pub(crate) fn recheck(from: &Plan) -> Recheck {
    recheck_into(from, &[])
}

/// Collects the conditions to recheck. Also looks into the subqueries that fill one of the slots
/// `locked`.
fn recheck_into(from: &Plan, locked: &[Slot]) -> Recheck {
    fn collect(plan: &Plan, locked: &[Slot], recheck: &mut Recheck) {
        match &plan.step {
            Step::Filter(condition) => {
                collect(&plan.inputs[0], locked, recheck);
                recheck.conditions.push(Expr::clone(condition));
            }
            Step::Barrier => collect(&plan.inputs[0], locked, recheck),
            Step::Join(join) if join.kind == JoinKind::Inner => {
                plan.inputs.iter().for_each(|input| collect(input, locked, recheck));
                recheck.conditions.extend(join.condition.clone());
            }
            // No row on a nullable side is locked, so nothing there can have changed.
            Step::Join(join) if join.kind == JoinKind::Left => {
                collect(&plan.inputs[0], locked, recheck);
                let nullable = plan.inputs[1].fills().into_iter().collect();
                recheck.refreshes.extend(
                    join.condition.clone().map(|condition| Refresh::OuterJoin(condition, nullable)),
                );
            }
            Step::Compute(values) if plan.fills().iter().any(|slot| locked.contains(slot)) => {
                collect(&plan.inputs[0], locked, recheck);
                recheck
                    .refreshes
                    .extend(values.iter().map(|(at, value)| Refresh::Compute(*at, value.clone())));
            }
            _ => {}
        }
    }
    let mut recheck = Recheck::default();
    collect(from, locked, &mut recheck);
    recheck
}
