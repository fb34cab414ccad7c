//! RAISE, ASSERT and GET DIAGNOSTICS.

use tarn_bind::code::{Diagnostic, Place, Raise, RaiseOption, SqlId};
use tarn_types::{Error, Result, Severity, SqlState, Type, Value, bail, err};

use super::Frame;
use crate::settings::parse_bool;

/// Returns the field that an option sets, unless it is the code or the message, which every error has.
fn optional_field(error: &mut Error, option: RaiseOption) -> Option<&mut Option<String>> {
    Some(match option {
        RaiseOption::Errcode | RaiseOption::Message => return None,
        RaiseOption::Detail => &mut error.detail,
        RaiseOption::Hint => &mut error.hint,
        RaiseOption::Column => &mut error.column,
        RaiseOption::Constraint => &mut error.constraint,
        RaiseOption::Datatype => &mut error.data_type,
        RaiseOption::Table => &mut error.table,
        RaiseOption::Schema => &mut error.schema,
    })
}

impl Frame<'_> {
    pub(super) fn raise(&mut self, raise: &Raise) -> Result<()> {
        let mut condition = raise.condition.clone();
        let mut message = raise
            .format
            .as_ref()
            .map(|format| self.format(format, &raise.arguments))
            .transpose()?;
        let default_code = match raise.severity {
            Severity::Error => SqlState::RAISE_EXCEPTION,
            Severity::Warning => SqlState::WARNING,
            _ => SqlState::SUCCESSFUL_COMPLETION,
        };
        let mut error = Error::new(default_code, "").with_severity(raise.severity);
        for &(option, value) in &raise.options {
            let Some(text) = self.eval_text(value)? else {
                bail!(NULL_VALUE_NOT_ALLOWED, "RAISE statement option cannot be null");
            };
            let was_set = match optional_field(&mut error, option) {
                Some(field) => field.replace(text).is_some(),
                None if option == RaiseOption::Message => message.replace(text).is_some(),
                None => condition.replace((tarn_bind::error_code(&text)?, text)).is_some(),
            };
            if was_set {
                bail!(
                    SYNTAX_ERROR,
                    "RAISE option already specified: {}",
                    format!("{option:?}").to_uppercase()
                );
            }
        }
        let (code, name) = condition.unzip();
        error.code =
            code.filter(|&code| code != SqlState::SUCCESSFUL_COMPLETION).unwrap_or(default_code);
        error.message = message.or(name).unwrap_or_else(|| error.code.to_string());
        match raise.severity {
            Severity::Error => return Err(error),
            Severity::Log => tracing::info!(text = error.message, "a function logs"),
            _ => {}
        }
        self.context().connection.raise(error.with_context(self.position.stack(None)));
        self.context().check()
    }

    /// Puts a value in the place of each `%`.
    fn format(&mut self, format: &str, arguments: &[SqlId]) -> Result<String> {
        let mut arguments = arguments.iter();
        let mut message = String::new();
        let mut letters = format.chars().peekable();
        while let Some(letter) = letters.next() {
            if letter != '%' || letters.next_if_eq(&'%').is_some() {
                message.push(letter);
            } else if let Some(&argument) = arguments.next() {
                message.push_str(self.eval_text(argument)?.as_deref().unwrap_or("<NULL>"));
                tarn_types::check_size(message.len())?;
            }
        }
        Ok(message)
    }

    pub(super) fn reraise(&mut self) -> Error {
        self.position.is_in_error = self.caught.is_some();
        self.caught.clone().unwrap_or_else(|| outside_handler("RAISE without parameters"))
    }

    pub(super) fn assert(&mut self, condition: SqlId, message: Option<SqlId>) -> Result<()> {
        let is_on = self
            .context()
            .connection
            .settings
            .lock()
            .custom("plpgsql.check_asserts")
            .and_then(parse_bool);
        if is_on == Some(false) {
            self.forbid_caching();
            return Ok(());
        }
        if self.holds(condition)? {
            return Ok(());
        }
        let message = message.map_or(Ok(None), |message| self.eval_text(message))?;
        bail!(ASSERT_FAILURE, "{}", message.as_deref().unwrap_or("assertion failed"))
    }

    pub(super) fn get_diagnostics(
        &mut self,
        is_stacked: bool,
        items: &[(Place, Diagnostic)],
    ) -> Result<()> {
        let mut caught = self.caught.clone().filter(|_| is_stacked);
        if is_stacked && caught.is_none() {
            return Err(outside_handler("GET STACKED DIAGNOSTICS"));
        }
        for (place, item) in items {
            let text = |text: &str| (Value::text(text), Type::TEXT);
            let value = match (*item, &mut caught) {
                (Diagnostic::RowCount, _) => (Value::Int(self.row_count as i64), Type::INT8),
                (Diagnostic::RoutineOid, _) => (self.function.oid.into(), Type::OID),
                (Diagnostic::Context, _) | (_, None) => text(&self.position.stack(None)),
                (Diagnostic::ErrorContext, Some(error)) => {
                    text(&self.position.stack(error.context.as_deref()))
                }
                (Diagnostic::ErrorField(option), Some(error)) => {
                    match optional_field(error, option) {
                        Some(field) => text(field.as_deref().unwrap_or_default()),
                        None if option == RaiseOption::Message => text(&error.message),
                        None => text(error.code.code()),
                    }
                }
            };
            self.assign(place, value)?;
        }
        Ok(())
    }
}

fn outside_handler(statement: &str) -> Error {
    err!(
        STACKED_DIAGNOSTICS_ACCESSED_WITHOUT_ACTIVE_HANDLER,
        "{statement} cannot be used outside an exception handler"
    )
}
