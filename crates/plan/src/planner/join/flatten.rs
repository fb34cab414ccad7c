//! Taking a tree of joins apart, as far as the order of its parts is free.

use tarn_types::Result;

use crate::expr::{Expr, Slot, Slots};
use crate::planner::Planner;
use crate::planner::condition::{conjuncts, substitute};
use crate::stack::check_stack;
use crate::tree::{JoinKind, Plan, Step};

/// What is left of a larger tree stays one input, and is planned on its own.
const INPUTS_MAX: usize = 100;

/// A tree of joins as a list of inputs and a list of conditions.
#[derive(Default)]
pub(super) struct FlatJoin {
    /// From left to right.
    pub inputs: Vec<Input>,
    pub conditions: Vec<Expr>,
    /// The volatile conditions, which are tested after all the joins.
    pub volatile: Vec<Expr>,
    /// What the subqueries compute, outermost first. These values are computed after the joins.
    pub computed: Vec<Vec<(Slot, Expr)>>,
    /// The slots that must be filled during the joins: lateral inputs read them.
    pinned: Slots,
    count: usize,
}

pub(super) struct Input {
    pub plan: Plan,
    /// The conditions of the left join whose right side this input is.
    pub on: Option<Vec<Expr>>,
}

impl Planner<'_> {
    pub(super) fn flatten(&self, tree: Plan, conditions: Vec<Expr>) -> Result<FlatJoin> {
        let mut flat = FlatJoin { conditions, ..FlatJoin::default() };
        self.take_apart(tree, &mut flat)?;
        flat.inputs.reverse();
        Ok(flat)
    }

    /// Goes from the top and from the right, so that all that reads a slot is met before the
    /// step that fills it.
    fn take_apart(&self, plan: Plan, flat: &mut FlatJoin) -> Result<()> {
        check_stack()?;
        let mut plan = self.simplify(plan, &flat.conditions);
        match &plan.step {
            Step::Join(join) if join.kind != JoinKind::Full && flat.count + 1 < INPUTS_MAX => {
                flat.count += 1;
                let on = join.condition.iter().flat_map(conjuncts);
                let right = plan.inputs.remove(1);
                if join.kind == JoinKind::Left {
                    flat.add(right, Some(on.collect()));
                } else {
                    let (volatile, movable): (Vec<_>, Vec<_>) = on.partition(Expr::is_volatile);
                    flat.pinned.extend(volatile.iter().flat_map(Expr::slots));
                    flat.volatile.extend(volatile);
                    flat.conditions.splice(..0, movable);
                    self.take_apart(right, flat)?;
                }
            }
            Step::Filter(condition) if !condition.is_volatile() => {
                flat.conditions.splice(..0, conjuncts(condition));
            }
            Step::Compute(values) if flat.postpone(values) => {}
            _ => {
                flat.add(plan, None);
                return Ok(());
            }
        }
        self.take_apart(plan.inputs.remove(0), flat)
    }
}

impl FlatJoin {
    fn add(&mut self, plan: Plan, on: Option<Vec<Expr>>) {
        self.pinned.extend(plan.outer_slots());
        self.inputs.push(Input { plan, on });
    }

    /// Leaves values to be computed after the joins, if the conditions can do without their slots.
    fn postpone(&mut self, values: &[(Slot, Expr)]) -> bool {
        if values.iter().any(|(slot, value)| self.pinned.contains(slot) || value.is_volatile()) {
            return false;
        }
        let slots = values.iter().map(|(slot, _)| *slot).collect();
        let on = self.inputs.iter_mut().flat_map(|input| input.on.iter_mut().flatten());
        let readers =
            self.conditions.iter_mut().chain(on).filter(|condition| condition.reads_any(&slots));
        let rewritten = readers.map(|reader| Some((substitute(reader, values)?, reader)));
        let Some(rewritten) = rewritten.collect::<Option<Vec<_>>>() else { return false };
        rewritten.into_iter().for_each(|(new, reader)| *reader = new);
        self.computed.push(values.to_vec());
        true
    }
}
