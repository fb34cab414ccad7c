//! The library's one error type.

use std::fmt;
use std::sync::Arc;

use tarn_types::{SqlState, err};

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error as PostgreSQL would report it. It displays as its message.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let mut connection = tarn::Database::temporary()?.connect()?;
/// let error = connection.run("SELECT 1 / 0").unwrap_err();
/// assert_eq!(error.sqlstate(), "22012");
/// assert_eq!(error.to_string(), "division by zero");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Error(tarn_types::Error, Option<Arc<dyn std::error::Error + Send + Sync>>);

impl Error {
    /// Wraps a message or an error of your own, to return it from a closure. Its SQLSTATE is `P0001`.
    pub fn custom(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        let error = error.into();
        Error(err!(RAISE_EXCEPTION, "{error}"), Some(error.into()))
    }

    /// Returns what was given to [`custom`](Self::custom), if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.1.as_deref()?.downcast_ref()
    }

    /// PostgreSQL's five-character code for this kind of error, such as `23505`.
    pub fn sqlstate(&self) -> &str {
        self.0.code.code()
    }

    /// More about what went wrong.
    pub fn detail(&self) -> Option<&str> {
        self.0.detail.as_deref()
    }

    /// What to do about the error.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    pub(crate) fn of(error: tarn_types::Error) -> Error {
        Error(error, None)
    }

    /// Returns whether the transaction may succeed if it is run again.
    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self.0.code, SqlState::SERIALIZATION_FAILURE | SqlState::DEADLOCK_DETECTED)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Error {}
