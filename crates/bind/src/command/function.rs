//! How DDL names a function, and the attributes that it gives one.

use tarn_catalog::{Function, Name, Oid};
use tarn_types::{Result, Volatility, bail};

use super::Assignment;

pub struct FunctionRef {
    pub name: Name,
    /// `None` if the name alone is to identify the function.
    pub types: Option<Vec<Oid>>,
    pub kind: RoutineKind,
}

/// The word that a statement uses for a function or a procedure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RoutineKind {
    Function,
    Procedure,
    Either,
    Aggregate,
    Operator,
}

impl RoutineKind {
    pub fn admits(self, function: &Function) -> bool {
        match self {
            RoutineKind::Function => !function.is_procedure,
            RoutineKind::Procedure => function.is_procedure,
            RoutineKind::Either => true,
            RoutineKind::Aggregate => function.is_aggregate(),
            RoutineKind::Operator => function.is_operator(),
        }
    }

    pub fn noun(self) -> &'static str {
        ["function", "procedure", "function", "aggregate", "operator"][self as usize]
    }

    pub fn alter_tag(self) -> &'static str {
        ["ALTER FUNCTION", "ALTER PROCEDURE", "ALTER ROUTINE", "ALTER AGGREGATE", "ALTER OPERATOR"]
            [self as usize]
    }

    pub fn drop_tag(self) -> &'static str {
        ["DROP FUNCTION", "DROP PROCEDURE", "DROP ROUTINE", "DROP AGGREGATE", "DROP OPERATOR"]
            [self as usize]
    }
}

#[derive(Default)]
pub struct FunctionOptions {
    pub volatility: Option<Volatility>,
    pub strict: Option<bool>,
    pub cost: Option<f32>,
    pub rows: Option<f32>,
    pub parallel: Option<char>,
    pub is_leakproof: Option<bool>,
    pub is_security_definer: Option<bool>,
    /// The SET and RESET clauses. `None` is RESET ALL.
    pub settings: Vec<Option<Assignment>>,
}

impl FunctionOptions {
    pub fn apply(&self, function: &mut Function) -> Result<()> {
        let is_for_functions = self.volatility.is_some()
            || self.strict.is_some()
            || self.is_leakproof.is_some()
            || self.cost.or(self.rows).is_some()
            || self.parallel.is_some();
        if function.is_procedure && is_for_functions {
            bail!(INVALID_FUNCTION_DEFINITION, "invalid attribute in procedure definition");
        }
        if self.rows.is_some() && !function.returns_set {
            bail!(
                INVALID_PARAMETER_VALUE,
                "ROWS is not applicable when function does not return a set"
            );
        }
        function.volatility = self.volatility.unwrap_or(function.volatility);
        function.strict = self.strict.unwrap_or(function.strict);
        function.is_security_definer =
            self.is_security_definer.unwrap_or(function.is_security_definer);
        for setting in &self.settings {
            let settings = &mut function.settings;
            let Some((name, value)) = setting else {
                settings.clear();
                continue;
            };
            match (settings.iter().position(|known| known.0.eq_ignore_ascii_case(name)), value) {
                (Some(at), Some(value)) => settings[at].1 = value.clone(),
                (Some(at), None) => _ = settings.remove(at),
                (None, value) => settings.extend(value.clone().map(|value| (name.clone(), value))),
            }
        }
        let tuning = &mut function.tuning;
        tuning.cost = self.cost.or(tuning.cost);
        tuning.rows = self.rows.or(tuning.rows);
        tuning.parallel = self.parallel.or(tuning.parallel);
        tuning.is_leakproof = self.is_leakproof.unwrap_or(tuning.is_leakproof);
        Ok(())
    }
}
