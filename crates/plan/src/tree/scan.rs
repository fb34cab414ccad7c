//! The use of a table in a statement, and the ways to read it.

use crate::expr::Callee;
use std::sync::Arc;
use tarn_types::Test;
use tarn_types::functions;

use compact_str::CompactString;
use tarn_catalog::{Relation, Storage};
use tarn_mvcc::{Direction, View};
use tarn_types::{Error, Result, Type};

use crate::expr::{Expr, Op, Slot};

/// The function that makes a `ctid` of a row's id.
pub(crate) const ROW_ADDRESS: &str = "ROW address";

/// One use of a table in a statement. Its slots are its columns, then the system columns.
#[derive(Clone)]
pub struct TableUse {
    pub table: Arc<Relation>,
    pub storage: Storage,
    pub when: When,
    pub first: Slot,
    pub alias: CompactString,
    /// Whether the rows are read from partitions. Under ONLY, a partitioned table has no rows.
    pub has_partitions: bool,
}

#[derive(Clone, Copy)]
pub enum SystemColumn {
    RowId,
    Xmin,
    Xmax,
    Command,
    TableOid,
}

impl SystemColumn {
    pub const COUNT: usize = 5;
    pub const ALL: [(SystemColumn, Type); SystemColumn::COUNT] = [
        (SystemColumn::RowId, Type::INT8),
        (SystemColumn::Xmin, Type::XID),
        (SystemColumn::Xmax, Type::XID),
        (SystemColumn::Command, Type::CID),
        (SystemColumn::TableOid, Type::OID),
    ];
    pub const NAMED: [(&str, SystemColumn, Type); 5] = [
        ("xmin", SystemColumn::Xmin, Type::XID),
        ("xmax", SystemColumn::Xmax, Type::XID),
        ("cmin", SystemColumn::Command, Type::CID),
        ("cmax", SystemColumn::Command, Type::CID),
        ("tableoid", SystemColumn::TableOid, Type::OID),
    ];
}

impl TableUse {
    #[inline]
    pub fn column(&self, position: usize) -> Slot {
        Slot(self.first.0 + position)
    }

    #[inline]
    pub fn system(&self, column: SystemColumn) -> Slot {
        self.column(self.table.columns.len() + column as usize)
    }

    #[inline]
    pub fn columns(&self) -> std::ops::Range<usize> {
        self.first.0..self.first.0 + self.table.columns.len()
    }

    /// Returns the column `ctid`.
    pub fn row_address(&self) -> Expr {
        let id = Expr::slot(self.system(SystemColumn::RowId), Type::INT8, -1);
        Expr::new(
            Op::Call(Callee::Builtin(&functions(ROW_ADDRESS)[0]), [Type::INT8].into()),
            vec![id],
            Type::TID,
        )
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        (self.first.0..self.columns().end + SystemColumn::COUNT).map(Slot)
    }

    #[inline]
    pub fn position_of(&self, slot: Slot) -> Option<usize> {
        self.columns().contains(&slot.0).then(|| slot.0 - self.first.0)
    }
}

#[derive(Clone)]
pub struct Scan {
    pub source: TableUse,
    /// A condition that reads nothing of the table, and so is tested once, before any row is read.
    pub gate: Option<Expr>,
    pub index: Option<IndexAccess>,
    pub rows: Option<RowAccess>,
    pub filter: Option<Expr>,
    /// The columns to decode before each of its [`tests`](Scan::tests), and then the others that
    /// are needed. So a row that fails early is hardly decoded.
    pub wanted: Vec<Vec<usize>>,
    pub wants_system_columns: bool,
}

impl Scan {
    pub fn reads_index(&self) -> bool {
        self.index.is_some()
            || matches!(self.rows, Some(RowAccess::Union(_) | RowAccess::Inverted(_)))
    }

    pub fn inverted(&self) -> Option<&InvertedAccess> {
        if let Some(RowAccess::Inverted(access)) = &self.rows { Some(access) } else { None }
    }

    #[inline]
    pub fn tests(&self) -> &[Expr] {
        match &self.filter {
            Some(Expr { op: Op::And, args, .. }) => args,
            filter => filter.as_slice(),
        }
    }
}

#[derive(Clone)]
pub struct IndexAccess {
    /// The position of the index in the table's list.
    pub index: usize,
    /// What the leading columns equal.
    pub prefix: Vec<Probe>,
    /// Bounds on the values of the next column, each with whether it is inclusive.
    pub lower: Option<(Expr, bool)>,
    pub upper: Option<(Expr, bool)>,
    /// Whether the scan finds one row at most.
    pub is_single: bool,
    pub direction: Direction,
}

/// A search of an inverted index for the rows that pass all of some tests.
#[derive(Clone)]
pub struct InvertedAccess {
    /// The position of the index in the table's list.
    pub index: usize,
    pub terms: Vec<InvertedTerm>,
    /// The scan without the terms in its filter, for a search that turns out to need no other test.
    pub trusting: Option<Arc<Scan>>,
}

#[derive(Clone)]
pub struct InvertedTerm {
    /// The position of the column in the index.
    pub column: usize,
    pub test: Test,
    pub argument: Expr,
    /// The same, as the filter has it.
    pub condition: Expr,
}

/// The rows that a scan without an ordered index visits, in the order of their ids. Its filter tests them again.
#[derive(Clone)]
pub enum RowAccess {
    One(Expr),
    Any(Expr),
    Between(Option<Expr>, Option<Expr>),
    /// The rows that any of these scans finds in its index.
    Union(Vec<Arc<Scan>>),
    Inverted(Box<InvertedAccess>),
}

impl RowAccess {
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            RowAccess::One(expr) | RowAccess::Any(expr) => vec![expr],
            RowAccess::Between(lower, upper) => lower.iter().chain(upper).collect(),
            RowAccess::Union(arms) => {
                let ordered = arms.iter().flat_map(|arm| &arm.index).flat_map(IndexAccess::exprs);
                ordered
                    .chain(arms.iter().flat_map(|arm| &arm.rows).flat_map(RowAccess::exprs))
                    .collect()
            }
            RowAccess::Inverted(access) => access.terms.iter().map(|term| &term.argument).collect(),
        }
    }
}

#[derive(Clone)]
pub enum Probe {
    Equal(Expr),
    /// Any element of an array.
    Any(Expr),
    Null,
}

/// Which state of a table a plan reads.
#[derive(Clone)]
pub enum When {
    /// The state that the statement's own view sees.
    Now,
    Past(View),
    /// A past state, in a plan that only describes the statement.
    Unopened,
}

impl When {
    #[inline]
    pub fn view<'a>(&'a self, now: &'a View) -> Result<&'a View> {
        match self {
            When::Now => Ok(now),
            When::Past(view) => Ok(view),
            When::Unopened => Err(Error::unsupported("tarn.as_of in this place")),
        }
    }
}
