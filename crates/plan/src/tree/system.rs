//! The step that reads a system table.

use tarn_catalog::{SystemKey, SystemTable};
use tarn_types::Function;

use crate::expr::{Expr, Slot};

#[derive(Clone)]
pub struct SystemScan {
    pub table: &'static SystemTable,
    pub first: Slot,
    pub narrowing: Option<Narrowing>,
    /// Whether anything reads each column. Some are costly to make.
    pub wanted: Vec<bool>,
}

/// A condition on a key. The scan may leave out the rows that fail it, and need not.
#[derive(Clone)]
pub struct Narrowing {
    pub key: SystemKey,
    pub test: KeyTest,
    pub value: Expr,
}

/// How a key must relate to the value.
#[derive(Clone, Copy)]
pub enum KeyTest {
    Equal,
    /// It equals an element.
    Any,
    /// The value is a pattern for this operator.
    Matches(&'static Function),
}

impl SystemScan {
    pub fn new(table: &'static SystemTable, first: Slot) -> SystemScan {
        SystemScan { table, first, narrowing: None, wanted: vec![true; table.columns.len()] }
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        (self.first.0..).take(self.table.columns.len()).map(Slot)
    }
}
