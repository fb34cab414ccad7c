//! Working out which slots each step must decode, compute or carry.

use std::sync::Arc;

use super::{Action, Plan, Step};
use crate::expr::{Expr, Slot, Slots};

impl Plan {
    /// Trims the plan to the slots `needed` above it, and adds those that it reads itself.
    pub(super) fn prune(&mut self, needed: &mut Slots) {
        let carried = |input: &Plan, needed: &Slots| -> Vec<Slot> {
            input.fills().intersection(needed).copied().collect()
        };
        // What a step needs only for itself need not be carried through it.
        match &mut self.step {
            Step::Compute(exprs) => {
                Arc::make_mut(exprs)
                    .retain(|(slot, expr)| needed.contains(slot) || expr.is_volatile());
            }
            Step::Sort(sort) => Arc::make_mut(sort).carried = carried(&self.inputs[0], needed),
            Step::Window(window) => {
                Arc::make_mut(window).carried = carried(&self.inputs[0], needed);
            }
            Step::Join(join) => {
                let join = Arc::make_mut(join);
                needed.extend(join.condition.iter().flat_map(Expr::slots));
                join.carried = [0, 1].map(|side| carried(&self.inputs[side], needed));
            }
            Step::Lock(lock) => needed.extend(lock.targets.iter().flat_map(|it| it.0.slots())),
            Step::Modify(modify) if !matches!(modify.action, Action::Insert(..)) => {
                needed.extend(modify.target.slots());
            }
            _ => {}
        }
        needed.extend(self.step.exprs().into_iter().flat_map(Expr::slots));
        if let Step::Scan(scan) = &mut self.step {
            let scan = Arc::make_mut(scan);
            for (position, wanted) in scan.wanted.iter_mut().enumerate() {
                *wanted &= needed.contains(&scan.source.column(position));
            }
            while scan.wanted.pop_if(|wanted| !*wanted).is_some() {}
        }
        // From the right, which may read the slots of the left.
        self.inputs.iter_mut().rev().for_each(|input| input.prune(needed));
    }
}
