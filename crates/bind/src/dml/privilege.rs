//! The privileges that a write needs.

use tarn_catalog::Privileges;
use tarn_plan::{Action, Change, Expr, Modify, Plan, Slots, Step};
use tarn_types::Result;

use crate::binder::{Binder, TargetEntry};
use crate::dml::Destination;

impl Binder<'_> {
    pub(crate) fn require_for_write(
        &self,
        to: &Destination,
        input: &Plan,
        modify: &Modify,
        returned: &[TargetEntry],
    ) -> Result<()> {
        let of_change = |change: &Change| match change {
            Change::Update(_) => Privileges::UPDATE,
            Change::Delete => Privileges::DELETE,
        };
        let mut needed = match &modify.action {
            Action::Insert(_, Some(on_conflict)) if on_conflict.update.is_some() => {
                Privileges::INSERT | Privileges::UPDATE
            }
            Action::Insert(..) => Privileges::INSERT,
            Action::Change(change) => of_change(change),
            Action::Merge(merge) => {
                let changes = merge
                    .matched
                    .iter()
                    .chain(&merge.only_in_target)
                    .flat_map(|clause| &clause.action);
                let inserts = merge.only_in_source.iter().flat_map(|clause| &clause.action);
                changes.map(of_change).chain(inserts.map(|_| Privileges::INSERT)).collect()
            }
        };
        // Reading the rows needs SELECT, unless only a view's own condition reads them.
        let images = [&modify.old, &modify.new].into_iter().flatten();
        let own: Slots = images.chain([&modify.target]).flat_map(|source| source.slots()).collect();
        let reads = |exprs: &mut dyn Iterator<Item = &Expr>| {
            exprs.flat_map(Expr::slots).filter(|slot| own.contains(slot)).count()
        };
        let by_rows = reads(&mut input.steps().flat_map(Step::exprs));
        let by_action = reads(
            &mut modify
                .action_exprs()
                .into_iter()
                .chain(returned.iter().map(|target| &target.expr)),
        );
        let by_views = if matches!(modify.action, Action::Insert(..)) {
            0
        } else {
            reads(&mut to.conditions().iter())
        };
        needed.set(Privileges::SELECT, needed.is_empty() || by_rows + by_action > by_views);
        self.require_through(to, needed)
    }

    /// Checks a destination's table, and each view that leads to it.
    pub(crate) fn require_through(&self, to: &Destination, needed: Privileges) -> Result<()> {
        to.levels.iter().rev().try_for_each(|(table, role)| self.require_of(*role, table, needed))
    }
}
