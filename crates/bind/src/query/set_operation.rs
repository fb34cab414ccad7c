//! Binding UNION, INTERSECT and EXCEPT.

use crate::expr::common_declared;
use std::sync::Arc;

use pg_query::protobuf as ast;
use tarn_plan::{Expr, Plan, SetKind, SetOperation, Slot, Step};
use tarn_types::{Result, bail};

use crate::binder::{Binder, Selected, TargetEntry};
use crate::expr::require_equality;
use crate::parse::required;

impl Binder<'_> {
    /// A chain of operations nests to the left, and is bound in a loop since it may be long.
    pub fn set_operation(&mut self, select: &ast::SelectStmt) -> Result<Selected> {
        let mut chain = vec![select];
        let mut first = &**required(&select.larg)?;
        while let Some(left) = first.larg.as_ref().filter(|_| !has_own_clauses(first)) {
            chain.push(std::mem::replace(&mut first, left));
        }
        let mut result = self.select(first)?;
        for operation in chain.into_iter().rev() {
            let right = self.select(required(&operation.rarg)?)?;
            result = self.combine(operation, result, right)?;
        }
        Ok(result)
    }

    pub fn combine(
        &mut self,
        select: &ast::SelectStmt,
        mut left: Selected,
        mut right: Selected,
    ) -> Result<Selected> {
        let (name, kind) = match select.op() {
            ast::SetOperation::SetopIntersect => ("INTERSECT", SetKind::Intersect),
            ast::SetOperation::SetopExcept => ("EXCEPT", SetKind::Except),
            _ => ("UNION", SetKind::Union),
        };
        let (mut slots, targets) = self.unify_sides(name, &mut left, &mut right)?;
        if !(select.all && kind == SetKind::Union) {
            targets.iter().try_for_each(|target| require_equality(target.expr.ty))?;
        }
        // Both sides are compared in the collations that they have together.
        for side in [&mut left, &mut right] {
            for (own, common) in side.targets.iter_mut().zip(&targets) {
                own.expr.collation = common.expr.collation;
            }
        }
        let compared = slots.len();
        // Duplicates leave the left side of EXCEPT first, so that one match removes them all.
        if !select.all && kind == SetKind::Except {
            left.plan = self.precompute(left.plan, &mut left.targets, 0..slots.len(), |_| true);
            let keys = self.equality_keys(left.exprs())?;
            left.plan = left.plan.distinct(keys);
        }
        let outputs = left.exprs();
        let (mut outputs, mut inputs) = match kind {
            SetKind::Union => branches(left.plan, outputs, !select.all),
            _ => (vec![outputs], vec![left.plan]),
        };
        outputs.push(right.exprs());
        inputs.push(right.plan);
        if kind != SetKind::Union && self.equality_keys(outputs[0].clone())? != outputs[0] {
            // The keys go first, in slots that nothing reads.
            for side in &mut outputs {
                let keys = self.equality_keys(side.clone())?;
                side.splice(..0, keys);
            }
            slots.splice(..0, (0..compared).map(|_| self.new_slot("", "key")));
        }
        let step = Step::SetOperation(Arc::new(SetOperation { kind, slots, outputs, compared }));
        let mut result = Selected { plan: Plan::new(step, inputs), targets };
        if !select.all && kind != SetKind::Except {
            let keys = self.equality_keys(result.exprs())?;
            result.plan = result.plan.distinct(keys);
        }
        Ok(result)
    }

    /// Brings the two sides to common types, and returns the slots and columns of their result.
    pub fn unify_sides(
        &mut self,
        name: &str,
        left: &mut Selected,
        right: &mut Selected,
    ) -> Result<(Vec<Slot>, Vec<TargetEntry>)> {
        if left.targets.len() != right.targets.len() {
            bail!(SYNTAX_ERROR, "each {name} query must have the same number of columns");
        }
        let mut slots = Vec::new();
        let mut targets = Vec::new();
        for (left, right) in left.targets.iter_mut().zip(&mut right.targets) {
            let (ty, typmod) = self.unify(name, [&mut left.expr, &mut right.expr])?;
            let collation = self.common_collation([&left.expr, &right.expr])?.as_column();
            let slot = self.new_slot("", &left.name);
            slots.push(slot);
            targets.push(TargetEntry {
                name: left.name.clone(),
                expr: Expr::slot(slot, ty, typmod)
                    .collated(collation)
                    .declared_as(common_declared([&left.expr, &right.expr])),
            });
        }
        Ok((slots, targets))
    }
}

pub(crate) fn has_own_clauses(select: &ast::SelectStmt) -> bool {
    select.with_clause.is_some()
        || !select.sort_clause.is_empty()
        || !select.locking_clause.is_empty()
        || select.limit_count.is_some()
        || select.limit_offset.is_some()
}

/// Returns the outputs and the inputs that a side adds to a union: the side's own branches, if it
/// is a union too.
fn branches(mut plan: Plan, outputs: Vec<Expr>, is_distinct: bool) -> (Vec<Vec<Expr>>, Vec<Plan>) {
    if is_distinct && matches!(&plan.step, Step::Distinct(distinct) if distinct.keys == outputs) {
        plan = plan.inputs.remove(0);
    }
    match plan.step {
        Step::SetOperation(union)
            if union.kind == SetKind::Union
                && outputs.iter().map(Expr::as_slot).eq(union.slots.iter().copied().map(Some)) =>
        {
            (Arc::unwrap_or_clone(union).outputs, plan.inputs)
        }
        _ => (vec![outputs], vec![plan]),
    }
}
