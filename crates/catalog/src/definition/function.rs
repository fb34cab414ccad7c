//! The functions that users define.

use super::collation::Collation;
use super::tuning::FunctionTuning;
use super::tuning::is_default;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tarn_types::{Field, Type, Volatility};

use super::operator::{Aggregate, Operator};
use super::stored_sql::StoredSql;
use crate::access::Access;
use crate::oid::Oid;

/// A function or a procedure. Its `parameter_` lists have only the inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub parameter_names: Vec<String>,
    pub parameter_types: Vec<Type>,
    /// The one column of a plain result has no name.
    pub results: Vec<(String, Type)>,
    /// The table that RETURNS named, whose columns the results were when the function was stored.
    pub row_type: Option<Oid>,
    pub returns_set: bool,
    pub access: Access,
    pub volatility: Volatility,
    pub strict: bool,
    pub body: StoredSql,
    /// Whether the names in the body were resolved when the function was created.
    pub is_atomic: bool,
    /// Whether the body was written as RETURN and an expression. It is kept as a SELECT of that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_return: bool,
    pub comment: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tuning: FunctionTuning,
    /// The extension that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extension: Option<Oid>,
    /// Whether its extension implements it, in place of a body.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_native: bool,
    /// The domains of the parameters and then of the results, by position.
    #[serde(default, skip_serializing_if = "is_default")]
    pub domains: BTreeMap<usize, Oid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub language: Language,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_procedure: bool,
    /// The modes of the parameters in the order written, unless all are IN. The outputs among them are
    /// the results.
    #[serde(default, skip_serializing_if = "is_default")]
    pub modes: Vec<ParameterMode>,
    /// The defaults of the last inputs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub defaults: Vec<StoredSql>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_security_definer: bool,
    /// The settings that are in force during a call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aggregate: Option<Box<Aggregate>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator: Option<Box<Operator>>,
    /// The collation of the call that this copy is for, unless that is the default.
    #[serde(skip)]
    pub collation: Option<Collation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    #[default]
    Sql,
    PlPgSql,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParameterMode {
    In,
    Out,
    InOut,
    Variadic,
    /// A column of RETURNS TABLE, which [`Function::modes`] leaves out.
    Table,
}

/// A parameter as it was declared.
#[derive(Clone, Copy)]
pub struct Parameter<'a> {
    pub name: &'a str,
    pub ty: Type,
    pub domain: Option<Oid>,
    pub mode: ParameterMode,
    /// Its position among the inputs.
    pub input: Option<usize>,
    /// Its position among the results.
    pub output: Option<usize>,
}

impl ParameterMode {
    pub fn is_input(self) -> bool {
        !matches!(self, ParameterMode::Out | ParameterMode::Table)
    }

    pub fn is_output(self) -> bool {
        !matches!(self, ParameterMode::In | ParameterMode::Variadic)
    }
}

impl Parameter<'_> {
    pub fn type_oid(&self) -> Oid {
        self.domain.unwrap_or(Oid(self.ty.oid()))
    }
}

impl Function {
    /// Returns a function that has no OID, schema, parameters, results or body yet.
    pub fn new(name: &str, access: Access) -> Function {
        Function {
            oid: Oid(0),
            schema: Oid(0),
            name: name.to_owned(),
            parameter_names: Vec::new(),
            parameter_types: Vec::new(),
            results: Vec::new(),
            row_type: None,
            returns_set: false,
            access,
            volatility: Volatility::Volatile,
            strict: false,
            body: StoredSql::default(),
            is_atomic: false,
            is_return: false,
            comment: None,
            tuning: FunctionTuning::default(),
            extension: None,
            is_native: false,
            domains: BTreeMap::new(),
            language: Language::Sql,
            is_procedure: false,
            modes: Vec::new(),
            defaults: Vec::new(),
            is_security_definer: false,
            settings: Vec::new(),
            aggregate: None,
            operator: None,
            collation: None,
        }
    }

    /// Returns the table whose columns the function's results follow. The results of an atomic body
    /// are fixed.
    pub fn followed_table(&self) -> Option<Oid> {
        self.row_type.filter(|_| !self.is_atomic)
    }

    /// An operator is stored as a function that has its symbol for a name.
    pub fn is_operator(&self) -> bool {
        self.operator.is_some() || (self.is_native && !self.name.starts_with(char::is_alphabetic))
    }

    /// Returns the OIDs of the types that the parameters were declared with.
    pub fn parameter_oids(&self) -> Vec<Oid> {
        let declared =
            |(at, ty): (usize, &Type)| self.domains.get(&at).copied().unwrap_or(Oid(ty.oid()));
        self.parameter_types.iter().enumerate().map(declared).collect()
    }

    pub fn result_domain(&self, position: usize) -> Option<Oid> {
        self.domains.get(&(self.parameter_types.len() + position)).copied()
    }

    /// Returns the OID of the type that a result was declared with.
    pub fn result_oid(&self, position: usize) -> Oid {
        self.result_domain(position).unwrap_or(Oid(self.results[position].1.oid()))
    }

    /// Lists all the parameters in the order written, and then the columns of RETURNS TABLE.
    pub fn parameters(&self) -> Vec<Parameter<'_>> {
        let mut modes = self.modes.clone();
        if modes.is_empty() {
            modes.resize(self.parameter_types.len(), ParameterMode::In);
        }
        if self.returns_table() {
            modes.extend(self.results.iter().map(|_| ParameterMode::Table));
        }
        let mut inputs = 0..;
        let mut outputs = 0..;
        let parameter = |mode: ParameterMode| {
            let input = mode.is_input().then(|| inputs.next()).flatten();
            let output = mode.is_output().then(|| outputs.next()).flatten();
            let (name, ty, domain) = match (input, output.unwrap_or_default()) {
                (Some(at), _) => (
                    self.parameter_names.get(at).map_or("", String::as_str),
                    self.parameter_types[at],
                    self.domains.get(&at).copied(),
                ),
                (None, at) => (&*self.results[at].0, self.results[at].1, self.result_domain(at)),
            };
            Parameter { name, ty, domain, mode, input, output }
        };
        modes.into_iter().map(parameter).collect()
    }

    pub fn has_output_parameters(&self) -> bool {
        self.modes.iter().any(|mode| mode.is_output())
    }

    pub fn returns_table(&self) -> bool {
        self.row_type.is_none()
            && !self.has_output_parameters()
            && self.results.iter().all(|(name, _)| !name.is_empty())
    }

    pub fn is_variadic(&self) -> bool {
        self.modes.contains(&ParameterMode::Variadic)
    }

    pub fn is_polymorphic(&self) -> bool {
        self.parameter_types.iter().any(|ty| ty.is_polymorphic())
    }

    pub fn default_of(&self, input: usize) -> Option<&StoredSql> {
        self.defaults.get((input + self.defaults.len()).checked_sub(self.parameter_types.len())?)
    }

    /// Returns the results as the fields of a row, in which even a nameless one has a name.
    pub fn result_fields(&self) -> impl Iterator<Item = Field> {
        let is_row = self.results.len() > 1 || self.is_procedure;
        (1..).zip(&self.results).map(move |(number, (name, ty))| match name.is_empty() && is_row {
            true => Field::new(format!("column{number}"), *ty),
            false => Field::new(name, *ty),
        })
    }

    pub fn noun(&self) -> &'static str {
        match () {
            () if self.is_procedure => "procedure",
            () if self.is_operator() => "operator",
            () => "function",
        }
    }

    /// Returns whether a build that knows only plain SQL functions would read it right.
    pub(crate) fn is_plain(&self) -> bool {
        let mut types = self.parameter_types.iter().chain(self.results.iter().map(|(_, ty)| ty));
        self.language == Language::Sql
            && !self.is_procedure
            && !self.is_security_definer
            && self.modes.is_empty()
            && self.defaults.is_empty()
            && self.settings.is_empty()
            && (self.is_native || types.all(|&ty| ty == Type::VOID || !ty.is_pseudo()))
    }

    pub fn returns_trigger(&self) -> bool {
        matches!(self.results[..], [(_, Type::TRIGGER)])
    }

    pub fn returns_void(&self) -> bool {
        matches!(self.results[..], [(_, Type::VOID)])
    }

    /// Returns the name and the parameter types, as messages show them.
    pub fn signature(&self) -> String {
        let types: Vec<_> = self.parameter_types.iter().map(Type::to_string).collect();
        format!("{}({})", self.name, types.join(","))
    }
}
