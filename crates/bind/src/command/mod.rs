//! What a statement asks for, once the binder has read it.

mod access;
mod alter;
mod copy_options;
mod ddl;
mod function;
mod operator;
mod partition;
mod policy;
mod properties;
mod sequence;
mod statistics;
mod table;
mod trigger;
mod user_type;
mod view;

use crate::code::Place;
use std::sync::Arc;
use tarn_catalog::Function;
use tarn_plan::Column;
use tarn_plan::Expr;

use tarn_catalog::{Name, Oid};
use tarn_mvcc::LockMode;
use tarn_plan::{ExplainOptions, Program, TableUse};
use tarn_types::Type;

pub use self::access::{AccessDdl, GrantSpec, MembershipOptions, RoleOptions, RoleRef, Securable};
pub use self::alter::{Alteration, ColumnChange, Retype, Triggers};
pub use self::copy_options::{CopyFormat, CopyOptions, Csv, Header, Skipping, Verbosity};
pub use self::ddl::{CollationDdl, Commented, Ddl, Dropping, ExtensionDdl, Maintenance, Reindexed};
pub use self::function::{FunctionOptions, FunctionRef, RoutineKind};
pub use self::operator::{CastRef, OperatorDdl, OperatorOptions};
pub use self::partition::{BoundSpec, PartitionChange, Partitioning, RangeDatumSpec, TableName};
pub use self::policy::{PolicyAction, PolicyDdl, PolicySpec};
pub use self::sequence::{SequenceOptions, range_of};
pub use self::statistics::{NewStatistics, StatisticsChange, StatisticsDdl};
pub use self::table::{
    ColumnSpec, ColumnValue, ConstraintKindSpec, ConstraintSpec, CreateAs, Element, ForeignKeySpec,
    IdentitySpec, IndexSpec, KeySpec, Like, NewRelation, ParameterChanges,
};
pub use self::trigger::{NewTrigger, Transition, TriggerDdl, TriggerRef};
pub use self::user_type::{RangeSpec, TypeChange, TypeDdl};
pub use self::view::ViewOptions;

pub enum Command {
    Query(Arc<Program>),
    Explain {
        program: Arc<Program>,
        options: ExplainOptions,
    },
    /// `scroll` is `None` unless the statement says SCROLL or NO SCROLL.
    Declare {
        program: Arc<Program>,
        /// The tables whose `ctid` follows the columns of each row.
        row_tables: Vec<Oid>,
        name: String,
        scroll: Option<bool>,
        hold: bool,
    },
    Copy(Arc<Program>, CopyStatement),
    Ddl(Ddl),
    CreateAs(Arc<Program>, CreateAs),
    Transaction(Control),
    Call(Call),
    /// DO, whose code is run as the body of a function.
    Do(Arc<Function>),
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
        tables: Vec<TableName>,
        mode: LockMode,
        nowait: bool,
    },
    Checkpoint,
    Listen(String),
    /// One channel, or all.
    Unlisten(Option<String>),
    Notify {
        channel: String,
        payload: String,
    },
    /// A statement that has nothing to do here, such as DISCARD PLANS, with its tag.
    Nothing(&'static str),
}

pub struct Call {
    pub procedure: Arc<Function>,
    /// Yields one row, of the procedure's inputs.
    pub arguments: Arc<Program>,
    /// `None` unless the procedure has output parameters.
    pub columns: Option<Arc<[Column]>>,
    /// For each of those, the variable of PL/pgSQL that was given, if any was.
    pub outputs: Vec<Option<Place>>,
}

/// What becomes of the prepared statement that an EXECUTE names.
pub enum Executed {
    Plainly,
    Explained(ExplainOptions),
    Into(CreateAs),
}

/// A setting's name and its new value. No value resets it.
pub type Assignment = (String, Option<String>);

pub enum Control {
    Begin { tag: &'static str, characteristics: Vec<Assignment> },
    Commit { chain: bool },
    Rollback { chain: bool },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
}

pub enum Set {
    Values { tag: &'static str, assignments: Vec<Assignment>, local: bool },
    Transaction(Vec<Assignment>),
    Snapshot(String),
    ResetAll,
}

/// Where FETCH or MOVE goes. A negative number goes backward, or counts from the end.
#[derive(Clone, Copy)]
pub enum Motion {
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
            | Command::Call(Call { arguments: program, .. })
            | Command::Copy(program, _) => Some(program),
            _ => None,
        }
    }
}

/// A COPY statement, apart from its program.
///
/// The program of COPY TO yields the rows. The program of COPY FROM is never run: its outputs are
/// the defaults of the table's columns.
pub struct CopyStatement {
    pub options: CopyOptions,
    pub columns: Vec<String>,
    /// `None` for a query.
    pub table: Option<Oid>,
    /// `None` for STDIN or STDOUT.
    pub file: Option<String>,
    /// For COPY FROM, the table and the position in it of each field.
    pub into: Option<(TableUse, Vec<usize>)>,
    /// The WHERE of COPY FROM, over the slots of that table.
    pub condition: Option<Expr>,
}
