//! The expressions of a table's definition, once they are bound.

use std::sync::Arc;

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
    pub program: Arc<Program>,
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
        fn moved(expr: &Expr, source: &TableUse) -> Expr {
            let op = expr
                .as_slot()
                .map_or_else(|| expr.op.clone(), |slot| Op::Slot(source.column(slot.0)));
            Expr { op, args: expr.args.iter().map(|arg| moved(arg, source)).collect(), ..*expr }
        }
        let keys = self.keys.iter().map(|key| moved(key, source)).collect();
        IndexExprs {
            keys,
            predicate: self.predicate.as_ref().map(|predicate| moved(predicate, source)),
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
