//! Keeping a word such as CURRENT_DATE, or a COLLATE clause, in an expression that is only to be printed.

use tarn_catalog::SessionFunction;
use tarn_plan::{Callee, Expr, Op};
use tarn_types::{Type, Volatility};

/// This function is only ever printed, and so has no implementation.
pub(crate) static KEYWORD: SessionFunction =
    SessionFunction::new("keyword", Type::ANY, Volatility::Stable, &());

/// Stands for a word such as CURRENT_DATE, in an expression that is only to be printed.
pub(crate) fn keyword(word: String, ty: Type) -> Expr {
    Expr::new(
        Op::Call(Callee::Session(&KEYWORD), [].into()),
        vec![Expr::constant(word, Type::TEXT)],
        ty,
    )
}

/// Has the clause's operand and the collation's name as its arguments.
pub(crate) static COLLATE: SessionFunction =
    SessionFunction::new("collate", Type::ANY, Volatility::Immutable, &());

pub(crate) fn collate_clause(operand: Expr, name: String) -> Expr {
    let ty = operand.ty;
    Expr::new(
        Op::Call(Callee::Session(&COLLATE), [].into()),
        vec![operand, Expr::constant(name, Type::TEXT)],
        ty,
    )
}
