//! Dropping the branches of a condition that its constants rule out.

use tarn_types::{Result, Value};

use crate::expr::{Expr, Op};
use crate::stack::check_stack;

/// Returns a simpler expression with the same value, if there is one.
pub(super) fn simplified(expr: &Expr) -> Option<Expr> {
    let mut simple = expr.parts().any(has_fixed_branch).then(|| expr.clone())?;
    simplify(&mut simple).ok().map(|()| simple)
}

fn has_fixed_branch(expr: &Expr) -> bool {
    let is_fixed = |arg: &Expr| arg.as_const().is_some();
    match expr.op {
        Op::IsNull | Op::Not | Op::Compare(_) => expr.args.iter().all(is_fixed),
        Op::And | Op::Or => expr.args.iter().any(is_fixed),
        Op::Coalesce | Op::Case => expr.args.first().is_some_and(is_fixed),
        _ => false,
    }
}

fn simplify(expr: &mut Expr) -> Result<()> {
    check_stack()?;
    expr.args.iter_mut().try_for_each(simplify)?;
    while has_fixed_branch(expr) {
        let constant = |value: Value| Expr::constant(value, expr.ty);
        let args = &mut expr.args;
        let first = args[0].as_const().cloned().unwrap_or_default();
        let simple = match expr.op {
            Op::IsNull => constant(first.is_null().into()),
            Op::Not => constant(first.as_bool().ok().map(|value| !value).into()),
            Op::Compare(comparison) => {
                let second =
                    args[1].as_const().filter(|value| !value.is_null() && !first.is_null());
                constant(second.map(|second| comparison.holds(first.cmp(second))).into())
            }
            Op::And | Op::Or => {
                let decisive = matches!(expr.op, Op::Or);
                let is = |arg: &Expr, value: bool| arg.as_const() == Some(&Value::Bool(value));
                args.retain(|arg| !is(arg, !decisive));
                match &mut args[..] {
                    [] => constant((!decisive).into()),
                    [only] => only.take(),
                    rest if rest.iter().any(|arg| is(arg, decisive)) => constant(decisive.into()),
                    _ => break,
                }
            }
            _ if args.len() == 1 => args[0].take(),
            Op::Coalesce if !first.is_null() => args[0].take(),
            Op::Case if first == Value::Bool(true) => args[1].take(),
            _ => {
                args.drain(..if matches!(expr.op, Op::Case) { 2 } else { 1 });
                if args.len() > 1 {
                    continue;
                }
                args[0].take()
            }
        };
        *expr = Expr { ty: expr.ty, ..simple };
    }
    Ok(())
}
