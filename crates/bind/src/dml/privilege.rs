//! The privileges that a write needs.

use super::destination::Level;
use tarn_catalog::Privileges;
use tarn_plan::Slot;
use tarn_plan::{Action, Change, Expr, Modify, Plan, Slots, Step};
use tarn_types::Result;

use crate::binder::{Binder, TargetEntry};
use crate::dml::Destination;

impl Binder<'_> {
    /// Returns the privileges that were needed.
    pub(crate) fn require_for_write(
        &self,
        to: &Destination,
        input: &Plan,
        modify: &Modify,
        returned: &[TargetEntry],
    ) -> Result<Privileges> {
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
        let mut uses = vec![&modify.target];
        uses.extend(modify.old.iter().chain(&modify.new));
        if let Action::Insert(_, Some(on_conflict)) = &modify.action {
            uses.extend(on_conflict.update.as_ref().map(|update| &update.excluded));
        }
        let mut read = Vec::new();
        let of_input = input.steps().flat_map(Step::exprs);
        let of_action =
            modify.action_exprs().into_iter().chain(returned.iter().map(|target| &target.expr));
        for slot in of_input.chain(of_action).flat_map(Expr::slots) {
            let source = uses.iter().find(|source| source.slots().any(|own| own == slot));
            read.extend(source.map(|source| to.source.column(slot.0 - source.first.0)));
        }
        let own: Slots = to.source.slots().collect();
        let by_views = match modify.action {
            Action::Insert(..) => 0,
            _ => to
                .conditions()
                .iter()
                .flat_map(Expr::slots)
                .filter(|slot| own.contains(slot))
                .count(),
        };
        let has_arbiter =
            matches!(&modify.action, Action::Insert(_, Some(clause)) if clause.names_arbiters);
        needed.set(Privileges::SELECT, needed.is_empty() || has_arbiter || read.len() > by_views);
        self.require_through(to, needed, &read.into_iter().collect()).map(|()| needed)
    }

    /// Checks a destination's table, and each view that leads to it. The statement reads the slots
    /// `read` of the table.
    pub(crate) fn require_through(
        &self,
        to: &Destination,
        needed: Privileges,
        read: &Slots,
    ) -> Result<()> {
        for (depth, Level { relation, role, stored_in }) in to.levels.iter().enumerate().rev() {
            for privilege in self.require_of(*role, relation, needed)? {
                let granted = self.granted_columns(*role, relation, privilege)?;
                let is_granted = |slot: Slot| {
                    let position = to.source.position_of(slot);
                    position.is_some()
                        && granted.iter().any(|&at| stored_in.get(at) == Some(&position))
                };
                let is_allowed = match privilege {
                    // The columns of the relation that the statement names have been concealed.
                    Privileges::SELECT => {
                        depth + 1 == to.levels.len() || read.iter().copied().all(is_granted)
                    }
                    _ => (self.draft.written.iter())
                        .filter(|(slot, how)| {
                            *how == privilege && to.source.position_of(*slot).is_some()
                        })
                        .all(|(slot, _)| is_granted(*slot)),
                };
                if !is_allowed {
                    return Err(relation.denied());
                }
            }
        }
        Ok(())
    }
}
