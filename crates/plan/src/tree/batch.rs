//! The parts of a plan that run a batch at a time.

use serde::{Deserialize, Serialize};

use crate::expr::Slot;

#[derive(Clone)]
pub struct Accelerate {
    pub carried: Vec<Slot>,
    /// Whether the rows must come in the order of the table that streams through the plan.
    pub is_in_order: bool,
    pub is_blocking: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum BatchAggregate {
    Count,
    Sum,
    Average,
    Min,
    Max,
    /// The value in a group's first row, even if it is null.
    First,
}
