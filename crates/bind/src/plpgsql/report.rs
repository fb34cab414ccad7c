//! Reading RAISE, ASSERT and GET DIAGNOSTICS.

use tarn_types::{Result, Severity, bail};

use super::Parser;
use super::condition::codes_named;
use crate::code::{Action, Diagnostic, Raise, RaiseOption};

const LEVELS: [(&str, Severity); 6] = [
    ("debug", Severity::Debug),
    ("log", Severity::Log),
    ("info", Severity::Info),
    ("notice", Severity::Notice),
    ("warning", Severity::Warning),
    ("exception", Severity::Error),
];

/// The fields of an error, with their names in RAISE and in GET STACKED DIAGNOSTICS.
const FIELDS: [(RaiseOption, &str, &str); 9] = [
    (RaiseOption::Errcode, "errcode", "returned_sqlstate"),
    (RaiseOption::Message, "message", "message_text"),
    (RaiseOption::Detail, "detail", "pg_exception_detail"),
    (RaiseOption::Hint, "hint", "pg_exception_hint"),
    (RaiseOption::Column, "column", "column_name"),
    (RaiseOption::Constraint, "constraint", "constraint_name"),
    (RaiseOption::Datatype, "datatype", "pg_datatype_name"),
    (RaiseOption::Table, "table", "table_name"),
    (RaiseOption::Schema, "schema", "schema_name"),
];

impl Parser<'_> {
    pub(super) fn raise(&mut self) -> Result<Action> {
        if self.tokens.is(";") {
            return Ok(Action::Reraise);
        }
        let level = LEVELS.iter().find(|(name, _)| self.tokens.accept(name));
        let mut raise = Raise {
            severity: level.map_or(Severity::Error, |(_, severity)| *severity),
            condition: None,
            format: self.tokens.string()?,
            arguments: Vec::new(),
            options: Vec::new(),
        };
        if let Some(format) = &raise.format {
            if self.tokens.accept(",") {
                raise.arguments = self.expressions(&[";", "using"])?;
            }
            let wanted = format.replace("%%", "").matches('%').count();
            if wanted != raise.arguments.len() {
                let amount = if wanted > raise.arguments.len() { "few" } else { "many" };
                bail!(SYNTAX_ERROR, "too {amount} parameters specified for RAISE");
            }
        } else if self.tokens.accept("sqlstate") {
            let code = self.quoted_code()?;
            raise.condition = Some((code, code.to_string()));
        } else if !self.tokens.is_any(&[";", "using"]) {
            let name = self.tokens.word()?;
            raise.condition = Some((codes_named(&name)?[0], name));
        }
        if self.tokens.accept("using") {
            while raise.options.is_empty() || self.tokens.accept(",") {
                let Some(&(option, ..)) =
                    FIELDS.iter().find(|(_, name, _)| self.tokens.accept(name))
                else {
                    return Err(self.tokens.error("unrecognized RAISE statement option"));
                };
                self.tokens.accept_any(&["=", ":="]).ok_or_else(|| self.tokens.unexpected())?;
                raise.options.push((option, self.expression(&[";", ","])?));
            }
        }
        Ok(Action::Raise(raise))
    }

    pub(super) fn assert(&mut self) -> Result<Action> {
        let condition = self.expression(&[";", ","])?;
        let message = self.tokens.accept(",").then(|| self.expression(&[";"])).transpose()?;
        Ok(Action::Assert { condition, message })
    }

    pub(super) fn get_diagnostics(&mut self) -> Result<Action> {
        let is_stacked = self.tokens.accept_any(&["current", "stacked"]) == Some("stacked");
        self.tokens.expect("diagnostics")?;
        let mut items = Vec::new();
        while items.is_empty() || self.tokens.accept(",") {
            let place = self.place()?;
            if place.field.is_none() && self.variables[place.variable.0].column.ty.is_row() {
                let name = &self.variables[place.variable.0].column.name;
                bail!(SYNTAX_ERROR, "\"{name}\" is not a scalar variable");
            }
            self.tokens.accept_any(&["=", ":="]).ok_or_else(|| self.tokens.unexpected())?;
            let name = self.tokens.word()?;
            let (item, is_allowed) = match name.as_str() {
                "row_count" => (Diagnostic::RowCount, !is_stacked),
                "pg_routine_oid" => (Diagnostic::RoutineOid, !is_stacked),
                "pg_context" => (Diagnostic::Context, true),
                "pg_exception_context" => (Diagnostic::ErrorContext, is_stacked),
                _ => match FIELDS.iter().find(|field| field.2 == name) {
                    Some(&(field, ..)) => (Diagnostic::ErrorField(field), is_stacked),
                    None => bail!(
                        SYNTAX_ERROR,
                        "unrecognized GET DIAGNOSTICS item at or near \"{name}\""
                    ),
                },
            };
            if !is_allowed {
                let area = if is_stacked { "STACKED" } else { "CURRENT" };
                let name = name.to_uppercase();
                bail!(
                    SYNTAX_ERROR,
                    "diagnostics item {name} is not allowed in GET {area} DIAGNOSTICS"
                );
            }
            items.push((place, item));
        }
        Ok(Action::GetDiagnostics { is_stacked, items })
    }
}
