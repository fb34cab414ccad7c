//! Compiled PL/pgSQL: its variables, its statements, and the pieces of SQL in them.
//!
//! The SQL stays text. Each piece is bound when it first runs, since an earlier statement may make the
//! table that it names, and a record has no fields until it is assigned.

mod statement;

use std::sync::Arc;

use tarn_catalog::{Attribute, Collation};
use tarn_types::{Error, Field, Result, Type, bail, err};

pub use self::statement::{
    Action, Block, Condition, CursorSource, Diagnostic, Direction, Handler, Into, Iteration, Query,
    Raise, RaiseOption, Step,
};

/// A function's or a DO's code.
pub struct Code {
    /// What a line of an error's context calls it.
    pub title: Arc<str>,
    pub variables: Vec<Variable>,
    pub names: Names,
    pub sql: Vec<Sql>,
    pub body: Block,
    /// The variables of the input parameters, and those of the output parameters.
    pub inputs: Vec<VariableId>,
    pub outputs: Vec<VariableId>,
    pub found: VariableId,
    /// The variables of a trigger's function that the code mentions.
    pub trigger_variables: Vec<(TriggerVariable, VariableId)>,
    pub conflict: VariableConflict,
    /// The names of the variables that hide others.
    pub shadowed: Vec<String>,
    /// The collation of the call, which the variables have unless they name their own.
    pub collation: Option<Collation>,
    /// Whether the error of a STRICT query lists its variables' values.
    pub prints_strict_parameters: bool,
}

/// A position in [`Code::variables`]. In a plan, a variable is the parameter at that position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VariableId(pub usize);

/// A position in [`Code::sql`].
#[derive(Clone, Copy)]
pub struct SqlId(pub usize);

/// A position in [`Names`], which also stands for all that is in scope there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NameId(usize);

pub struct Variable {
    pub column: Attribute,
    pub is_constant: bool,
    pub default: Option<SqlId>,
    pub cursor: Option<BoundCursor>,
    pub line: u32,
}

/// A cursor variable that was declared with its query.
#[derive(Clone)]
pub struct BoundCursor {
    pub parameters: Vec<VariableId>,
    pub query: SqlId,
    pub scroll: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TriggerVariable {
    New,
    Old,
    Name,
    When,
    Level,
    Operation,
    TableOid,
    TableName,
    TableSchema,
    ArgumentCount,
    Arguments,
}

/// What a name means if both a variable and a column have it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VariableConflict {
    Error,
    UseVariable,
    UseColumn,
}

/// A variable, or one field of it.
#[derive(Clone, Debug)]
pub struct Place {
    pub variable: VariableId,
    pub field: Option<String>,
}

pub struct Sql {
    /// What the parser is given. An expression has been made into a query.
    pub text: String,
    /// What the context of an error shows.
    pub shown: Arc<str>,
    pub role: SqlRole,
    pub scope: NameId,
}

#[derive(Clone)]
pub enum SqlRole {
    Expression,
    Statement,
    /// The query of a cursor that WHERE CURRENT OF may name.
    Cursor,
    /// The query's first column is a path into the place, and its second the new value of that part.
    /// The result is the new value of the whole place.
    PartAssignment(Place),
}

/// What a variable of the type `record` holds at some moment. Any other variable has a shape only once its
/// type has been altered under it.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Shape {
    #[default]
    Unassigned,
    Type(Type),
    Fields(Arc<[Field]>),
}

/// The declared names. Each points to the one before it that is still in scope.
#[derive(Default)]
pub struct Names(Vec<NameEntry>);

struct NameEntry {
    name: String,
    meaning: Meaning,
    outer: Option<NameId>,
}

/// Each block and each loop starts with a label, which may be nameless.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Meaning {
    Variable(VariableId),
    Block,
    Loop,
}

impl Names {
    pub(crate) fn add(&mut self, outer: Option<NameId>, name: &str, meaning: Meaning) -> NameId {
        self.0.push(NameEntry { name: name.to_owned(), meaning, outer });
        NameId(self.0.len() - 1)
    }

    /// Lists what is in scope, innermost first.
    pub(crate) fn in_scope(&self, scope: NameId) -> impl Iterator<Item = (NameId, &str, Meaning)> {
        let ids = std::iter::successors(Some(scope), |id| self.0[id.0].outer);
        ids.map(|id| (id, &*self.0[id.0].name, self.0[id.0].meaning))
    }

    /// Finds the variable that a dotted name starts with, perhaps after a label. Also returns the parts
    /// that are left. Only a variable that has fields can be followed by any.
    pub(crate) fn find<'p, S: AsRef<str>>(
        &self,
        scope: NameId,
        path: &'p [S],
        variables: &[Variable],
    ) -> Option<(VariableId, &'p [S])> {
        let matching = |name: &str, variable: VariableId, path: &'p [S]| {
            let (first, rest) = path.split_first()?;
            let fits = rest.is_empty() || variables[variable.0].column.ty.is_row();
            (first.as_ref() == name && fits).then_some((variable, rest))
        };
        let (first, after_label) = path.split_first()?;
        let mut labelled = None;
        for (_, name, meaning) in self.in_scope(scope) {
            let found = match meaning {
                Meaning::Variable(variable) => {
                    labelled = labelled.or_else(|| matching(name, variable, after_label));
                    matching(name, variable, path)
                }
                Meaning::Block | Meaning::Loop => {
                    labelled.take().filter(|_| name == first.as_ref())
                }
            };
            if found.is_some() {
                return found;
            }
        }
        None
    }
}

impl Variable {
    pub fn require_assignable(&self) -> Result<()> {
        if self.is_constant {
            bail!(ERROR_IN_ASSIGNMENT, "variable \"{}\" is declared CONSTANT", self.column.name);
        }
        Ok(())
    }

    pub fn unassigned(&self) -> Error {
        err!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "record \"{}\" is not assigned yet",
            self.column.name
        )
        .with_detail("The tuple structure of a not-yet-assigned record is indeterminate.")
    }

    pub fn lacks(&self, field: &str) -> Error {
        err!(UNDEFINED_COLUMN, "record \"{}\" has no field \"{field}\"", self.column.name)
    }
}

impl Place {
    pub fn whole(variable: VariableId) -> Place {
        Place { variable, field: None }
    }
}

impl Shape {
    pub fn fields(&self) -> Option<&Arc<[Field]>> {
        match self {
            Shape::Unassigned => None,
            Shape::Type(ty) => ty.as_composite().map(|composite| &composite.fields),
            Shape::Fields(fields) => Some(fields),
        }
    }
}

/// The variables that one piece of SQL can see.
#[derive(Clone)]
pub struct Variables {
    pub code: Arc<Code>,
    pub sql: SqlId,
    /// What each variable held when the SQL was bound.
    pub shapes: Arc<[Shape]>,
}
