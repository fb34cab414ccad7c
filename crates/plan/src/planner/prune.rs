//! Working out which slots each step must decode, compute or carry.

use crate::Change;
use crate::tree::{InvertedAccess, RowAccess};
use std::sync::Arc;

use tarn_types::Result;

use crate::expr::{Expr, Slot, Slots};
use crate::stack::check_stack;
use crate::tree::{Action, Plan, Query, Scan, Step, SystemColumn};

impl Query {
    /// Trims the plan to what the outputs need, and numbers its steps from `count` on.
    pub(super) fn prune(&mut self, count: &mut usize) -> Result<()> {
        self.plan.prune(&mut self.outputs.iter().flat_map(Expr::slots).collect(), count)
    }
}

impl Plan {
    /// Trims the plan to the slots `needed` above it, and adds the slots that it reads itself.
    fn prune(&mut self, needed: &mut Slots, count: &mut usize) -> Result<()> {
        check_stack()?;
        let carried = |input: &Plan, needed: &Slots| -> Vec<Slot> {
            let mut slots: Vec<_> =
                input.steps().flat_map(Step::fills).filter(|slot| needed.contains(slot)).collect();
            slots.sort_unstable();
            slots.dedup();
            slots
        };
        // What a step needs only for itself need not be carried through it.
        match &mut self.step {
            Step::Compute(exprs) => {
                Arc::make_mut(exprs)
                    .retain(|(slot, expr)| needed.contains(slot) || expr.is_volatile());
                if exprs.is_empty() {
                    *self = self.inputs.remove(0);
                    return self.prune(needed, count);
                }
            }
            Step::System(scan) => {
                Arc::make_mut(scan).wanted =
                    scan.slots().map(|slot| needed.contains(&slot)).collect()
            }
            Step::Sort(sort) => Arc::make_mut(sort).carried = carried(&self.inputs[0], needed),
            Step::Append(append) if !append.order.is_empty() => {
                Arc::make_mut(append).carried =
                    append.source.slots().filter(|slot| needed.contains(slot)).collect()
            }
            Step::Window(window) => {
                Arc::make_mut(window).carried = carried(&self.inputs[0], needed)
            }
            Step::Distinct(distinct) => {
                Arc::make_mut(distinct).carried = carried(&self.inputs[0], needed)
            }
            Step::Lookup(lookup) => {
                Arc::make_mut(lookup).carried = carried(&self.inputs[0], needed)
            }
            Step::Accelerate(batch) => {
                Arc::make_mut(batch).carried = carried(&self.inputs[0], needed)
            }
            Step::Join(join) => {
                let join = Arc::make_mut(join);
                needed.extend(join.condition.iter().flat_map(Expr::slots));
                join.carried[1] = carried(&self.inputs[1], needed);
                if join.keys.is_some() {
                    join.carried[0] = carried(&self.inputs[0], needed);
                }
            }
            Step::Lock(lock) => {
                needed.extend(lock.targets.iter().flat_map(|target| target.0.slots()))
            }
            Step::Modify(modify) => {
                needed.extend(modify.slots_read());
                if let Action::Change(Change::Delete) = modify.action {
                    needed.extend(modify.exprs().into_iter().flat_map(Expr::slots));
                    Arc::make_mut(modify).carried = carried(&self.inputs[0], needed);
                }
            }
            _ => {}
        }
        if let Step::Scan(scan) = &mut self.step {
            Arc::make_mut(scan).prune(needed);
        }
        needed.extend(self.step.exprs().into_iter().flat_map(Expr::slots));
        (self.number, *count) = (*count, *count + 1);
        // From the right, which may read the slots of the left.
        self.inputs.iter_mut().rev().try_for_each(|input| input.prune(needed, count))
    }
}

impl Scan {
    fn prune(&mut self, needed: &Slots) {
        if let Some(access) = self.inverted() {
            let is_answered =
                |test: &&Expr| access.terms.iter().any(|term| term.condition == **test);
            let filter =
                Expr::all(self.tests().iter().filter(|test| !is_answered(test)).cloned().collect());
            let mut trusting = Scan { rows: None, filter, ..self.clone() };
            trusting.prune(needed);
            let access = InvertedAccess { trusting: Some(Arc::new(trusting)), ..access.clone() };
            self.rows = Some(RowAccess::Inverted(Box::new(access)));
        }
        let source = &self.source;
        let columns = &self.source.table.columns;
        let mut decoded: Vec<_> = columns.iter().map(|column| column.dropped).collect();
        let mut wants_system_columns = false;
        let own = source.first..Slot(source.columns().end + SystemColumn::COUNT);
        let mut stage = |slots: &mut dyn Iterator<Item = Slot>| {
            let mut positions = Vec::new();
            for slot in slots.filter(|slot| own.contains(slot)) {
                match source.position_of(slot) {
                    Some(at) if std::mem::replace(&mut decoded[at], true) => {}
                    Some(at) => positions.push(at),
                    None => wants_system_columns = true,
                }
            }
            positions.sort_unstable();
            positions
        };
        let mut wanted: Vec<_> = self.tests().iter().map(|test| stage(&mut test.slots())).collect();
        wanted.push(stage(&mut needed.range(own.clone()).copied()));
        (self.wanted, self.wants_system_columns) = (wanted, wants_system_columns);
    }
}
