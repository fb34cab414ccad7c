//! The steps that match rows.

use std::sync::Arc;

use super::Step;
use crate::expr::{Expr, Slot};

#[derive(Clone)]
pub struct Join {
    pub kind: JoinKind,
    /// With keys, even none, the right side is read once into a hash table. Without, it is run
    /// again for each left row, whose slots it may read.
    pub keys: Option<Vec<(Expr, Expr)>>,
    pub condition: Option<Expr>,
    /// The slots of each side that are needed later.
    pub carried: [Vec<Slot>; 2],
    /// Whether the hash table serves later runs of the step too.
    pub is_reusable: bool,
}

/// The binder makes only inner, left and full joins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
    Right,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have no match.
    Anti,
    RightSemi,
    RightAnti,
}

impl Join {
    pub fn new(kind: JoinKind, keys: Option<Vec<(Expr, Expr)>>, condition: Option<Expr>) -> Join {
        Join { kind, keys, condition, carried: Default::default(), is_reusable: false }
    }

    pub fn step(kind: JoinKind, keys: Option<Vec<(Expr, Expr)>>, condition: Option<Expr>) -> Step {
        Step::Join(Arc::new(Join::new(kind, keys, condition)))
    }
}

impl JoinKind {
    /// Returns the kind that gives the same rows from swapped sides.
    pub fn swapped(self) -> JoinKind {
        match self {
            JoinKind::Inner | JoinKind::Full => self,
            JoinKind::Left => JoinKind::Right,
            JoinKind::Right => JoinKind::Left,
            JoinKind::Semi => JoinKind::RightSemi,
            JoinKind::RightSemi => JoinKind::Semi,
            JoinKind::Anti => JoinKind::RightAnti,
            JoinKind::RightAnti => JoinKind::Anti,
        }
    }

    pub fn keeps_unmatched_left(self) -> bool {
        matches!(self, JoinKind::Left | JoinKind::Full | JoinKind::Anti)
    }

    pub fn keeps_unmatched_right(self) -> bool {
        self.swapped().keeps_unmatched_left()
    }

    pub fn only_tests_left(self) -> bool {
        matches!(self, JoinKind::Semi | JoinKind::Anti)
    }
}

/// Keeps the rows whose keys have some outer values. Its input is the same on every run.
#[derive(Clone)]
pub struct Lookup {
    /// Each outer value, and the key that must equal it.
    pub keys: Vec<(Expr, Expr)>,
    pub carried: Vec<Slot>,
}
