//! Programs: all that one statement runs.

use std::sync::Arc;

use compact_str::CompactString;
use tarn_catalog::{Attribute, Collation, Oid};
use tarn_mvcc::{RowLock, SpaceId};
use tarn_types::{Format, Type};

use super::{Query, Step};

/// A whole statement, ready to run.
pub struct Program {
    pub verb: Verb,
    pub query: Query,
    /// `None` if the statement returns no rows.
    pub columns: Option<Arc<[Column]>>,
    /// The subqueries in expressions, and the queries of WITH.
    pub subqueries: Vec<Query>,
    /// The writes in WITH, by their positions among the subqueries.
    pub writes: Vec<(usize, Verb)>,
    /// The label of each slot.
    pub labels: Vec<Label>,
    /// The strongest row lock that the statement asks for by name.
    pub locks_rows: Option<RowLock>,
    pub step_count: usize,
    /// The tables whose size the plan depends on, with the rows that each had when it was planned.
    pub assumed_sizes: Vec<(SpaceId, f64)>,
    /// Whether each run should be planned anew, with the values of the parameters.
    pub wants_arguments: bool,
}

impl Program {
    /// Returns a program that does nothing, but has room for evaluating expressions.
    pub fn of_slots(count: usize) -> Program {
        Program {
            verb: Verb::Select,
            query: Query::default(),
            columns: None,
            subqueries: Vec::new(),
            writes: Vec::new(),
            labels: vec![Label::default(); count],
            locks_rows: None,
            step_count: 0,
            assumed_sizes: Vec::new(),
            wants_arguments: false,
        }
    }

    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        [&self.query].into_iter().chain(&self.subqueries)
    }

    /// Returns whether the statement inserts, updates or deletes, even if only in WITH.
    #[inline]
    pub fn changes_rows(&self) -> bool {
        self.verb != Verb::Select || !self.writes.is_empty()
    }

    /// Returns whether a write may have a RETURNING clause.
    #[inline]
    pub fn reads_written_rows(&self) -> bool {
        self.columns.is_some() || !self.writes.is_empty()
    }

    /// Returns whether a WITH query has no reader but one that goes through it once, so that its
    /// rows need not be kept.
    pub fn is_streamed(&self, index: usize) -> bool {
        let is_reader = |step: &Step| matches!(step, Step::CteScan(scan) if scan.index == index);
        let mut plan = &self.query.plan;
        while let Step::With(_) | Step::Filter(_) | Step::Compute(_) | Step::Modify(_) = plan.step {
            plan = &plan.inputs[0];
        }
        self.steps().filter(|step| is_reader(step)).count() == usize::from(is_reader(&plan.step))
    }

    /// Returns the statement's name for a message, if it changes or locks rows.
    pub fn write(&self) -> Option<&'static str> {
        match self.verb {
            Verb::Select if !self.writes.is_empty() => Some(Verb::Select.name()),
            Verb::Select => self.locks_rows.map(locking_statement),
            verb => Some(verb.name()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Select,
    Insert,
    Update,
    Delete,
    Merge,
}

/// What messages and EXPLAIN call a slot.
#[derive(Clone, Default)]
pub struct Label {
    pub relation: CompactString,
    pub column: CompactString,
}

impl Verb {
    pub fn name(self) -> &'static str {
        match self {
            Verb::Select => "SELECT",
            Verb::Insert => "INSERT",
            Verb::Update => "UPDATE",
            Verb::Delete => "DELETE",
            Verb::Merge => "MERGE",
        }
    }
}

fn locking_statement(lock: RowLock) -> &'static str {
    match lock {
        RowLock::KeyShare => "SELECT FOR KEY SHARE",
        RowLock::Share => "SELECT FOR SHARE",
        RowLock::NoKeyUpdate => "SELECT FOR NO KEY UPDATE",
        RowLock::Update => "SELECT FOR UPDATE",
    }
}

pub fn locking_clause(lock: RowLock) -> &'static str {
    locking_statement(lock).trim_start_matches("SELECT ")
}

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    /// PostgreSQL's `atttypmod`, or -1.
    pub typmod: i32,
    /// The OID of the table and the number of the column that this one shows unchanged.
    pub origin: Option<(u32, i16)>,
    pub format: Format,
    /// `None` for the collation of its type.
    pub collation: Option<Collation>,
    /// A client is told only of a domain's base type.
    pub domain: Option<Oid>,
}

impl Column {
    /// Makes columns for the results of a query. The first ones get `names` instead of their own.
    pub fn attributes(results: &[Column], names: &[String]) -> Vec<Attribute> {
        let column = |(at, result): (usize, &Column)| {
            let name = names.get(at).unwrap_or(&result.name);
            Attribute {
                collation: result.collation,
                domain: result.domain,
                ..Attribute::new(name, result.ty, result.typmod)
            }
        };
        results.iter().enumerate().map(column).collect()
    }
}
