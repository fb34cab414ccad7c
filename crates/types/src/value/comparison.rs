//! The six tests of how two values are ordered.

use std::cmp::Ordering;

#[derive(
    Clone, Copy, Debug, PartialEq, std::cmp::Eq, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

use Comparison::{Eq, Ge, Gt, Le, Lt, Ne};

impl Comparison {
    #[inline]
    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Eq => ordering.is_eq(),
            Ne => ordering.is_ne(),
            Lt => ordering.is_lt(),
            Le => ordering.is_le(),
            Gt => ordering.is_gt(),
            Ge => ordering.is_ge(),
        }
    }

    /// The same test with its operands swapped: `a < b` is `b > a`.
    pub fn flipped(self) -> Comparison {
        match self {
            Eq | Ne => self,
            Lt => Gt,
            Le => Ge,
            Gt => Lt,
            Ge => Le,
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Eq => "=",
            Ne => "<>",
            Lt => "<",
            Le => "<=",
            Gt => ">",
            Ge => ">=",
        }
    }
}
