//! The parameters that a statement may use, and how far it is trusted.

use crate::code::{SqlRole, Variables};
use std::sync::Arc;
use tarn_catalog::Catalog;
use tarn_catalog::Relation;

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_catalog::Function;
use tarn_plan::TransitionNames;
use tarn_types::{Result, Type, Value, err};

/// The parameters that a statement may use.
#[derive(Clone, Default)]
pub struct Signature {
    /// The materialized view whose query stands in for the statement.
    pub(crate) refreshed: Option<Arc<Relation>>,
    /// `None` for a type that the statement is to imply.
    pub(crate) types: Vec<Option<Type>>,
    /// Whether the statement may use more parameters than were declared.
    pub(crate) is_open: bool,
    /// The function whose body the statement is in, and whether it gives the result.
    pub(crate) function: Option<(Arc<Function>, bool)>,
    pub(crate) variables: Option<Variables>,
    /// What the statement is for, if PL/pgSQL runs it.
    pub(crate) role: Option<SqlRole>,
    /// The transition tables of the trigger whose function has the statement.
    pub(crate) transition: Option<Arc<TransitionNames>>,
    /// The parameters' values, if the statement is bound for one run.
    pub arguments: Option<Vec<Value>>,
    /// Whether the statement is Tarn's own, or will never run, and so needs no privileges.
    pub is_trusted: bool,
    /// If the statement is bound in order to be executed once, the volatile arguments of
    /// `tarn.as_of` and `read_parquet` that have run for it. Otherwise such arguments must not run.
    pub(crate) volatile_arguments: Option<Arc<VolatileArguments>>,
    /// The dates, times and intervals in a client's statement, as they were first read.
    pub(crate) literals: Arc<Literals>,
}

impl Signature {
    pub fn of_client(types: Vec<Option<Type>>) -> Signature {
        Signature { types, is_open: true, ..Signature::default() }
    }

    /// For a statement that is executed at once, and only once.
    pub fn executed(self) -> Signature {
        Signature { volatile_arguments: Some(self.volatile_arguments.unwrap_or_default()), ..self }
    }

    pub fn trusted(self) -> Signature {
        Signature { is_trusted: true, ..self }
    }

    pub fn of_function(function: Arc<Function>, gives_result: bool) -> Signature {
        let types = function.parameter_types.iter().copied().map(Some).collect();
        Signature { types, function: Some((function, gives_result)), ..Signature::default() }
    }

    pub fn of_code(variables: Variables) -> Signature {
        let role = Some(variables.code.sql[variables.sql.0].role.clone());
        Signature { variables: Some(variables), role, ..Signature::default() }
    }

    /// For a statement that PL/pgSQL's EXECUTE runs, with the types of its USING list.
    pub fn of_dynamic(types: Vec<Type>, role: SqlRole) -> Signature {
        let types = types.into_iter().map(Some).collect();
        Signature { types, role: Some(role), ..Signature::default() }.executed()
    }

    pub fn in_trigger(self, transition: Option<Arc<TransitionNames>>) -> Signature {
        Signature { transition, ..self }
    }

    /// Makes any statement into the query of a materialized view.
    pub fn of_refresh(view: Arc<Relation>) -> Signature {
        Signature { refreshed: Some(view), ..Signature::default() }.executed()
    }

    /// Brings users' types up to their present definitions. A function's parameters keep the types that
    /// its caller was bound to.
    pub fn refresh(&mut self, catalog: Catalog) -> Result<()> {
        if self.function.is_some() {
            return Ok(());
        }
        self.types
            .iter_mut()
            .flatten()
            .try_for_each(|ty| catalog.refreshed(*ty).map(|now| *ty = now))
    }

    pub fn parameter_types(&self) -> Result<Vec<Type>> {
        let unknown = |n: usize| {
            err!(INDETERMINATE_DATATYPE, "could not determine data type of parameter ${n}")
        };
        self.types.iter().zip(1..).map(|(ty, number)| ty.ok_or_else(|| unknown(number))).collect()
    }
}

/// The values of arguments, by the place of their call in the text and their position in the call.
pub(crate) type VolatileArguments = Mutex<HashMap<(i32, usize), Value>>;

/// The values of literals, by their text, type and typmod.
pub(crate) type Literals = HashMap<(String, Type, i32), Value>;
