//! Keeping a word such as CURRENT_DATE in an expression that is only to be printed.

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
