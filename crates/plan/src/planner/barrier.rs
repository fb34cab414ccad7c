//! Keeping a statement's conditions away from the rows that a policy or a view hides.
//!
//! A function that is shown a hidden row can give it away, by an error or a side effect. So only
//! *leakproof* conditions sink below a barrier, where they can use an index.

use tarn_types::{Result, Type, Value};

use super::Planner;
use super::rewrite::{Goal, Planned};
use crate::expr::{Callee, Expr, Op, Slots};
use crate::tree::Plan;

/// The built-in functions and operators that no value makes fail.
const TOTAL: [&str; 14] = [
    "=",
    "<>",
    "<",
    "<=",
    ">",
    ">=",
    "@>",
    "<@",
    "&&",
    "->",
    "->>",
    "lower",
    "upper",
    "starts_with",
];

impl Planner<'_> {
    /// Plans the input of a barrier. The finished plan needs no step for it.
    pub(super) fn plan_barrier(
        &self,
        input: Plan,
        conditions: Vec<Expr>,
        goal: Goal,
    ) -> Result<Planned> {
        let hidden = input.fills();
        let (below, above) = conditions.into_iter().partition(|term| is_leakproof(term, &hidden));
        self.plan(input, below, goal)?.map(|plan| self.search(plan, above))
    }
}

fn is_leakproof(condition: &Expr, hidden: &Slots) -> bool {
    // Whether a branch is evaluated at all tells of the row, so what is in one must not fail either.
    let has_branches = |part: &Expr| {
        matches!(part.op, Op::And | Op::Or | Op::Case | Op::Coalesce) && part.reads_any(hidden)
    };
    let is_strict = condition.parts().any(has_branches);
    condition.parts().all(|part| is_silent(part) || !(is_strict || part.reads_any(hidden)))
}

/// Returns whether an operation tells nothing of its arguments but its result.
fn is_silent(expr: &Expr) -> bool {
    match &expr.op {
        Op::Const(_) | Op::Parameter(_) | Op::Slot(_) => true,
        Op::Compare(_) | Op::Same | Op::In { .. } | Op::IsNull | Op::Is(_) => true,
        Op::And | Op::Or | Op::Not | Op::Case | Op::Coalesce => true,
        Op::Cast(cast, [from, to]) => {
            let widens = matches!(*from, Type::INT2 | Type::INT4 | Type::INT8)
                && matches!(*to, Type::INT8 | Type::NUMERIC | Type::FLOAT8);
            cast.is_noop() || widens
        }
        Op::Call(Callee::Sql(function), _) => function.tuning.is_leakproof,
        Op::Call(Callee::Builtin(function), types) => match function.name {
            "@@" => types[0] == Type::TSVECTOR,
            // A pattern that ends in an escape fails only for a text that gets so far.
            "~~" => {
                function.locale.is_deterministic()
                    && matches!(expr.args[1].as_const(), Some(Value::Text(text)) if !text.ends_with('\\'))
            }
            name => TOTAL.contains(&name) || expr.as_sort_key().is_some(),
        },
        _ => false,
    }
}
