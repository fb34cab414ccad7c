//! The functions and conditions of a relation's triggers, once they are looked up and bound.

use std::sync::Arc;

use tarn_catalog::{Function, Oid, Relation};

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
    pub transition: Option<Arc<TransitionNames>>,
}

/// What a trigger's function calls its transition tables.
pub struct TransitionNames {
    pub trigger: Oid,
    pub table: Arc<Relation>,
    pub old: Option<String>,
    pub new: Option<String>,
}
