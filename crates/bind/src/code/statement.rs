//! The statements of PL/pgSQL.

use tarn_types::{Severity, SqlState};

use super::{NameId, Place, SqlId, VariableId};

/// A statement and its line.
pub struct Step {
    pub line: u32,
    pub action: Action,
}

pub struct Block {
    pub label: NameId,
    pub line: u32,
    pub variables: Vec<VariableId>,
    pub steps: Vec<Step>,
    pub handlers: Vec<Handler>,
}

pub struct Handler {
    pub conditions: Vec<Condition>,
    /// The variables SQLSTATE and SQLERRM.
    pub error_variables: [VariableId; 2],
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy)]
pub enum Condition {
    Others,
    /// A code that ends in 000 stands for its whole class.
    Code(SqlState),
}

pub enum Action {
    Block(Block),
    Assign(Place, SqlId),
    If {
        branches: Vec<(SqlId, Vec<Step>)>,
        otherwise: Vec<Step>,
    },
    /// The conditions test the subject through a hidden variable.
    Case {
        subject: Option<(VariableId, SqlId)>,
        branches: Vec<(SqlId, Vec<Step>)>,
        otherwise: Option<Vec<Step>>,
    },
    Loop {
        label: NameId,
        iteration: Iteration,
        steps: Vec<Step>,
    },
    Exit {
        label: NameId,
        continues: bool,
        condition: Option<SqlId>,
    },
    Return(Option<SqlId>),
    ReturnNext(Option<SqlId>),
    ReturnQuery(Query),
    Raise(Raise),
    /// RAISE with no operands, in a handler.
    Reraise,
    Assert {
        condition: SqlId,
        message: Option<SqlId>,
    },
    Run {
        query: Query,
        into: Option<Into>,
    },
    Perform(SqlId),
    /// CALL or DO, with that keyword.
    Call(SqlId, &'static str),
    GetDiagnostics {
        is_stacked: bool,
        items: Vec<(Place, Diagnostic)>,
    },
    Open(VariableId, CursorSource),
    /// MOVE has no targets.
    Fetch {
        cursor: VariableId,
        direction: Direction,
        targets: Option<Vec<Place>>,
    },
    Close(VariableId),
    End {
        commits: bool,
        chain: bool,
    },
}

pub enum Iteration {
    Forever,
    While(SqlId),
    Integers { variable: VariableId, from: SqlId, to: SqlId, by: Option<SqlId>, reverse: bool },
    Rows { targets: Vec<Place>, query: Query },
    Cursor { record: VariableId, cursor: VariableId, source: CursorSource },
    Elements { targets: Vec<Place>, slice: usize, array: SqlId },
}

pub enum Query {
    Static(SqlId),
    Dynamic { text: SqlId, arguments: Vec<SqlId> },
}

pub struct CursorSource {
    /// The parameters of a bound cursor, with their values.
    pub arguments: Vec<(VariableId, SqlId)>,
    pub query: Query,
    pub scroll: Option<bool>,
}

/// One variable that has fields takes a whole row. Otherwise each place takes one column.
pub struct Into {
    pub targets: Vec<Place>,
    pub is_strict: bool,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Fixed(crate::command::Motion),
    Absolute(SqlId),
    Relative(SqlId),
    Forward(SqlId),
    Backward(SqlId),
}

pub struct Raise {
    pub severity: Severity,
    /// The code, with the name that it was given by.
    pub condition: Option<(SqlState, String)>,
    pub format: Option<String>,
    pub arguments: Vec<SqlId>,
    pub options: Vec<(RaiseOption, SqlId)>,
}

/// A field of an error, which RAISE can set and GET STACKED DIAGNOSTICS can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RaiseOption {
    Errcode,
    Message,
    Detail,
    Hint,
    Column,
    Constraint,
    Datatype,
    Table,
    Schema,
}

#[derive(Clone, Copy)]
pub enum Diagnostic {
    RowCount,
    RoutineOid,
    Context,
    ErrorContext,
    ErrorField(RaiseOption),
}

impl Action {
    /// Returns what the context of an error calls the statement.
    pub fn name(&self) -> &'static str {
        match self {
            Action::Block(_) => "statement block",
            Action::Assign(..) => "assignment",
            Action::If { .. } => "IF",
            Action::Case { .. } => "CASE",
            Action::Loop { iteration, .. } => match iteration {
                Iteration::Forever => "LOOP",
                Iteration::While(_) => "WHILE",
                Iteration::Integers { .. } => "FOR with integer loop variable",
                Iteration::Rows { query: Query::Static(_), .. } => "FOR over SELECT rows",
                Iteration::Rows { .. } => "FOR over EXECUTE statement",
                Iteration::Cursor { .. } => "FOR over cursor",
                Iteration::Elements { .. } => "FOREACH over array",
            },
            Action::Exit { continues: true, .. } => "CONTINUE",
            Action::Exit { .. } => "EXIT",
            Action::Return(_) => "RETURN",
            Action::ReturnNext(_) => "RETURN NEXT",
            Action::ReturnQuery(_) => "RETURN QUERY",
            Action::Raise(_) | Action::Reraise => "RAISE",
            Action::Assert { .. } => "ASSERT",
            Action::Run { query: Query::Static(_), .. } => "SQL statement",
            Action::Run { .. } => "EXECUTE",
            Action::Perform(_) => "PERFORM",
            Action::Call(_, keyword) => keyword,
            Action::GetDiagnostics { is_stacked: true, .. } => "GET STACKED DIAGNOSTICS",
            Action::GetDiagnostics { .. } => "GET DIAGNOSTICS",
            Action::Open(..) => "OPEN",
            Action::Fetch { targets: Some(_), .. } => "FETCH",
            Action::Fetch { .. } => "MOVE",
            Action::Close(_) => "CLOSE",
            Action::End { commits: true, .. } => "COMMIT",
            Action::End { .. } => "ROLLBACK",
        }
    }
}

impl Condition {
    pub fn catches(self, code: SqlState) -> bool {
        match self {
            Condition::Others => {
                ![SqlState::QUERY_CANCELED, SqlState::ASSERT_FAILURE].contains(&code)
            }
            Condition::Code(wanted) => {
                let class = wanted.code().strip_suffix("000");
                wanted == code || class.is_some_and(|class| code.code().starts_with(class))
            }
        }
    }
}
