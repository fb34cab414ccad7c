//! Errors and notices, with the fields that PostgreSQL reports to a client.

mod sqlstate;

use std::fmt::{self, Display};
use std::ops::{Deref, DerefMut};

pub use sqlstate::SqlState;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A [`Report`], boxed so that the path without errors stays small.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Report>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub severity: Severity,
    pub code: SqlState,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// The place in the statement, in characters from 1.
    pub position: Option<usize>,
    pub context: Option<String>,
    pub schema: Option<String>,
    pub table: Option<String>,
    pub column: Option<String>,
    pub constraint: Option<String>,
    pub data_type: Option<String>,
    /// The function of PostgreSQL's that raises this error, where drivers tell the error by that.
    pub routine: Option<&'static str>,
    /// The id of the storage that has a damaged page, until a session has looked up the relation's
    /// name.
    pub damaged_space: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Debug,
    Log,
    Info,
    Notice,
    Warning,
    Error,
    Fatal,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Severity::Debug => "DEBUG",
            Severity::Log => "LOG",
            Severity::Info => "INFO",
            Severity::Notice => "NOTICE",
            Severity::Warning => "WARNING",
            Severity::Error => "ERROR",
            Severity::Fatal => "FATAL",
        }
    }
}

impl Error {
    #[cold]
    pub fn new(code: SqlState, message: impl Into<String>) -> Error {
        Error(Box::new(Report {
            severity: Severity::Error,
            code,
            message: message.into(),
            detail: None,
            hint: None,
            position: None,
            context: None,
            schema: None,
            table: None,
            column: None,
            constraint: None,
            data_type: None,
            routine: None,
            damaged_space: None,
        }))
    }

    /// Something that PostgreSQL does and Tarn does not.
    pub fn unsupported(feature: impl Display) -> Error {
        Error::new(SqlState::FEATURE_NOT_SUPPORTED, format!("{feature} is not supported yet"))
    }

    /// A broken invariant: a bug in Tarn, whatever the input was.
    pub fn internal(message: impl Into<String>) -> Error {
        Error::new(SqlState::INTERNAL_ERROR, message)
    }

    pub fn with_detail(mut self, detail: impl Into<String>) -> Error {
        self.detail = Some(detail.into());
        self
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Error {
        self.hint = Some(hint.into());
        self
    }

    pub fn with_context(mut self, context: impl Into<String>) -> Error {
        self.context = Some(context.into());
        self
    }

    /// Adds a line to the context, which lists the innermost place first.
    pub fn within(mut self, place: impl Display) -> Error {
        let context = self.context.get_or_insert_default();
        context.extend((!context.is_empty()).then_some('\n'));
        context.push_str(&place.to_string());
        self
    }

    pub fn with_routine(mut self, routine: &'static str) -> Error {
        self.routine = Some(routine);
        self
    }

    pub fn with_severity(mut self, severity: Severity) -> Error {
        self.severity = severity;
        self
    }

    pub(crate) fn division_by_zero() -> Error {
        Error::new(SqlState::DIVISION_BY_ZERO, "division by zero")
    }

    pub(crate) fn invalid_syntax(ty: impl Display, text: &str) -> Error {
        crate::err!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type {ty}: \"{text}\"")
    }
}

impl Deref for Error {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Report {
        &mut self.0
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] from the name of a [`SqlState`] and a format string.
#[macro_export]
macro_rules! err {
    ($code:ident, $($message:tt)+) => {
        $crate::Error::new($crate::SqlState::$code, ::std::format!($($message)+))
    };
}

/// Returns early with an [`err!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return ::std::result::Result::Err($crate::err!($($error)+).into())
    };
}
