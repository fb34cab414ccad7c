//! Sequences, and the values that follow from their definitions.

use serde::{Deserialize, Serialize};
use tarn_types::Type;

use crate::oid::Oid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sequence {
    pub ty: Type,
    pub start: i64,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    pub cache: i64,
    pub cycles: bool,
    /// The sequence's position until something is written to its space.
    pub initial: SequencePosition,
    /// The table and the column that the sequence is dropped with.
    pub owner: Option<(Oid, usize)>,
    pub is_identity: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SequencePosition {
    pub value: i64,
    /// Whether the value has been handed out.
    pub is_called: bool,
}

impl Sequence {
    /// Returns the value to hand out next, if there is one.
    pub fn after(&self, SequencePosition { value, is_called }: SequencePosition) -> Option<i64> {
        if !is_called {
            return Some(value);
        }
        let next =
            value.checked_add(self.increment).filter(|next| (self.min..=self.max).contains(next));
        next.or(self.cycles.then_some(if self.increment > 0 { self.min } else { self.max }))
    }

    pub fn steps_left(&self, value: i64) -> u64 {
        value.abs_diff(self.end()) / self.increment.unsigned_abs()
    }

    pub fn end(&self) -> i64 {
        if self.increment > 0 { self.max } else { self.min }
    }
}
