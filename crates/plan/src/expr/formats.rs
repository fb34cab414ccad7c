//! Keeping a table's expressions apart from the session's formats.
//!
//! As in PostgreSQL, the text of a float or a `bytea` counts as immutable, though it follows
//! `extra_float_digits` and `bytea_output`. Two sessions would then make different keys of one row.
//! So indexes, generated columns and checks always get the defaults of those two settings.

use std::cell::Cell;

use tarn_types::{Type, Volatility};

use crate::expr::{Expr, Op};

thread_local! {
    /// The flag belongs to the thread, since other threads may meanwhile run the query that
    /// supplies the rows.
    static ARE_OVERRIDDEN: Cell<bool> = const { Cell::new(false) };
}

/// Returns whether the defaults stand in for settings of the session that differ from them.
#[inline]
pub fn formats_are_overridden() -> bool {
    ARE_OVERRIDDEN.get()
}

/// Keeps the default formats in force until it is dropped.
#[must_use]
pub struct DefaultFormats {
    were_overridden: bool,
}

impl Drop for DefaultFormats {
    #[inline]
    fn drop(&mut self) {
        ARE_OVERRIDDEN.set(self.were_overridden);
    }
}

impl DefaultFormats {
    /// Returns `None` if the default formats are in force already.
    #[inline]
    pub fn start(are_in_force: bool) -> Option<DefaultFormats> {
        let start = || DefaultFormats { were_overridden: ARE_OVERRIDDEN.replace(true) };
        (!are_in_force).then(start)
    }
}

impl Expr {
    /// Returns whether a cast or a built-in function may write a float or a `bytea` as text.
    pub fn follows_formats(&self) -> bool {
        let has_format = |ty: &Type| {
            let base = ty.innermost();
            matches!(base, Type::FLOAT4 | Type::FLOAT8 | Type::BYTEA) || base.is_row()
        };
        self.parts().any(|part| match &part.op {
            Op::Cast(_, [from, to]) => {
                has_format(from) && to.element().unwrap_or(*to).category() == 'S'
            }
            // The functions that write a value of any type are not immutable in themselves.
            Op::Call(callee, types) => {
                callee.volatility() != Volatility::Immutable && types.iter().any(has_format)
            }
            _ => false,
        })
    }
}
