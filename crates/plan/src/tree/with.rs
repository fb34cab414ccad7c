//! The steps of WITH queries, and of the other rows that have a name but no table.

use compact_str::CompactString;

use tarn_catalog::Oid;

use crate::expr::{Expr, Slot};

/// Reads the rows of a WITH query, which are made once, and only as far as they are asked for.
#[derive(Clone)]
pub struct CteScan {
    pub name: CompactString,
    /// The position of the query among the program's subqueries.
    pub index: usize,
    pub slots: Vec<Slot>,
    /// If the query reads outer slots, the `run` of its [`With`] step.
    pub run: Option<Expr>,
    /// Whether the query may take the place of its only scan.
    pub may_inline: bool,
}

/// A WITH clause that reads outer slots, and so must make its rows again each time it runs.
#[derive(Clone)]
pub struct With {
    /// Gets a new value at the start of each run.
    pub run: Slot,
    pub outer: Vec<Expr>,
    pub volatile: bool,
}

/// Yields its first input, and then its second again and again until a round yields no rows.
#[derive(Clone)]
pub struct Recursion {
    pub slots: Vec<Slot>,
    /// For each input, what it puts in the slots.
    pub outputs: [Vec<Expr>; 2],
    pub distinct: bool,
    /// Gets a new value for each run of the second input.
    pub round: Slot,
}

/// Reads the rows that the previous round of a [`Recursion`] yielded.
#[derive(Clone)]
pub struct WorkScan {
    pub name: CompactString,
    pub slots: Vec<Slot>,
    /// Reading the slot tells the planner that the rows change from one run to the next.
    pub round: Expr,
}

/// Reads a transition table of the trigger that is running.
#[derive(Clone)]
pub struct TransitionScan {
    pub name: CompactString,
    /// The table that has the trigger.
    pub table: Oid,
    pub is_new: bool,
    /// One for each of the table's positions.
    pub slots: Vec<Slot>,
}
