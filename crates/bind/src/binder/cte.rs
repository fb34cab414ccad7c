//! The WITH queries that a name can stand for.

use pg_query::protobuf as ast;
use tarn_plan::{Slot, Slots};

use super::scope::TargetEntry;
use crate::parse::Subtree;

/// A name that a WITH clause has brought into reach.
pub(crate) struct Cte {
    pub name: String,
    pub aliases: Vec<String>,
    pub state: CteState,
    /// The columns that SEARCH and CYCLE add, as the recursive term finds them.
    pub tracked: Vec<TargetEntry>,
    pub clause: WithClause,
}

/// What the queries of one WITH clause share.
#[derive(Clone, Copy)]
pub(crate) struct WithClause {
    pub run: Slot,
    /// How many scopes enclose the clause.
    pub depth: usize,
    /// Where the clause's names end among the names in reach.
    pub end: usize,
    pub may_write: bool,
}

/// How far the binding of a WITH query has come.
pub(crate) enum CteState {
    /// Under RECURSIVE, a query may be used before its turn.
    Waiting(Subtree<Box<ast::CommonTableExpr>>),
    Binding(CteTerm),
    Bound(BoundCte),
}

pub(crate) struct BoundCte {
    pub index: usize,
    /// `None` for a write without RETURNING.
    pub columns: Option<Vec<TargetEntry>>,
    pub outer: Slots,
    pub is_volatile: bool,
    pub may_inline: bool,
}

/// The part of a WITH query that is being bound, which decides what its own name means.
pub(crate) enum CteTerm {
    /// The query is not a UNION.
    Malformed,
    First,
    Repeated {
        columns: Vec<TargetEntry>,
        round: Slot,
        is_used: bool,
    },
}
