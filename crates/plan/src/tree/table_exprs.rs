//! The expressions of a table's definition, once they are bound.

use crate::expr::Slot;
use std::sync::Arc;
use tarn_catalog::Partitions;

use tarn_catalog::{Constraint, Oid};

use super::program::Program;
use super::scan::TableUse;
use crate::expr::{Expr, Op};

/// In each expression, a column's slot number is its position in the table.
pub struct TableExprs {
    pub generated: Vec<(usize, Expr)>,
    /// The check constraints, sorted by name, since PostgreSQL tests them in that order.
    pub checks: Vec<(String, Expr)>,
    /// In the order of the table's indexes.
    pub indexes: Vec<IndexExprs>,
    /// The enforced foreign keys that refer to the table, each with the table that has it.
    pub children: Vec<(Oid, Constraint)>,
    /// For a partitioned table, the key as it compares.
    pub partition_key: Vec<Expr>,

    pub program: Arc<Program>,
}

/// Tests whether a row belongs in one partition of a table.
pub struct BoundCheck {
    pub key: Vec<Expr>,
    pub partitions: Arc<Partitions>,
    pub partition: Oid,
}

impl Expr {
    /// Returns the same expression over other slots.
    pub fn moved(&self, to: &impl Fn(usize) -> usize) -> Expr {
        let op = self.as_slot().map_or_else(|| self.op.clone(), |slot| Op::Slot(Slot(to(slot.0))));
        Expr { op, args: self.args.iter().map(|arg| arg.moved(to)).collect(), ..*self }
    }
}

#[derive(Clone)]
pub struct IndexExprs {
    pub keys: Vec<Expr>,
    pub predicate: Option<Expr>,
}

impl IndexExprs {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.keys.iter().chain(&self.predicate)
    }

    /// Returns the same expressions over the slots of one use of the table.
    pub fn over(&self, source: &TableUse) -> IndexExprs {
        let moved = |expr: &Expr| expr.moved(&|position| source.column(position).0);
        IndexExprs {
            keys: self.keys.iter().map(moved).collect(),
            predicate: self.predicate.as_ref().map(moved),
        }
    }
}

impl TableExprs {
    /// Returns all that writing a row evaluates.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let generated = self.generated.iter().map(|(_, expr)| expr);
        let of_indexes = self.indexes.iter().flat_map(IndexExprs::exprs);
        generated.chain(self.checks.iter().map(|(_, condition)| condition)).chain(of_indexes)
    }
}
