//! What a statement asks for, once the binder has read it.

use std::sync::Arc;

use tarn_mvcc::LockMode;
use tarn_types::Type;

use crate::catalog::Name;
use crate::copy::Copy;
use crate::ddl::{CreateAs, Ddl};
use crate::plan::{ExplainOptions, Program};

pub(crate) enum Command {
    Query(Arc<Program>),
    Explain {
        program: Arc<Program>,
        options: ExplainOptions,
    },
    /// `scroll` is `None` unless the statement says SCROLL or NO SCROLL.
    Declare {
        program: Arc<Program>,
        name: String,
        scroll: Option<bool>,
        hold: bool,
    },
    Copy(Arc<Program>, Copy),
    Ddl(Ddl),
    CreateAs(Arc<Program>, CreateAs),
    Transaction(Control),
    Fetch {
        cursor: String,
        motion: Motion,
        returns_rows: bool,
    },
    /// One cursor, or all.
    Close(Option<String>),
    /// One prepared statement, or all.
    Deallocate(Option<String>),
    Prepare {
        name: String,
        types: Vec<Type>,
    },
    Execute(String, Executed),
    DiscardAll,
    DiscardSequences,
    /// No names means all.
    SetConstraints {
        names: Vec<Name>,
        defer: bool,
    },
    Set(Set),
    /// One setting, or all.
    Show(Option<String>),
    Lock {
        tables: Vec<Name>,
        mode: LockMode,
        nowait: bool,
    },
    Checkpoint,
    /// A statement that has nothing to do here, such as UNLISTEN, with its tag.
    Nothing(&'static str),
}

/// What becomes of the prepared statement that an EXECUTE names.
pub(crate) enum Executed {
    Plainly,
    Explained(ExplainOptions),
    Into(CreateAs),
}

/// A setting's name and its new value. No value resets it.
pub(crate) type Assignment = (String, Option<String>);

pub(crate) enum Control {
    Begin { tag: &'static str, characteristics: Vec<Assignment> },
    Commit { chain: bool },
    Rollback { chain: bool },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
}

pub(crate) enum Set {
    Values { tag: &'static str, assignments: Vec<Assignment>, local: bool },
    Transaction(Vec<Assignment>),
    Snapshot(String),
    ResetAll,
}

/// Where FETCH or MOVE goes. A negative number goes backward, or counts from the end.
#[derive(Clone, Copy)]
pub(crate) enum Motion {
    /// Over this many rows, returning each. ALL is `i64::MAX`, or its negation.
    Over(i64),
    Absolute(i64),
    Relative(i64),
}

impl Command {
    pub fn program(&self) -> Option<&Arc<Program>> {
        match self {
            Command::Query(program)
            | Command::Explain { program, .. }
            | Command::Declare { program, .. }
            | Command::CreateAs(program, _)
            | Command::Copy(program, _) => Some(program),
            _ => None,
        }
    }
}
