//! The functions and conditions of a relation's triggers, once they are looked up and bound.

use std::sync::Arc;

use tarn_catalog::Function;

use super::program::Program;
use crate::expr::Expr;

pub struct BoundTriggers {
    /// In the order of the relation's triggers.
    pub triggers: Vec<BoundTrigger>,
    /// Has a slot for each column of OLD, and then for each of NEW.
    pub program: Arc<Program>,
}

pub struct BoundTrigger {
    /// `None` for a built-in function.
    pub function: Option<Arc<Function>>,
    pub condition: Option<Expr>,
}
