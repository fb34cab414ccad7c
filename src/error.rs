//! The library's one error type.

use std::fmt;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error as PostgreSQL would report it. It displays as its message.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let mut connection = tarn::Database::open(&folder)?.connect()?;
/// let error = connection.run("SELECT 1 / 0").unwrap_err();
/// assert_eq!(error.sqlstate(), "22012");
/// assert_eq!(error.to_string(), "division by zero");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Error(pub(crate) tarn_types::Error);

impl Error {
    /// PostgreSQL's five-character code for this kind of error, such as `23505`.
    pub fn sqlstate(&self) -> &str {
        self.0.code.code()
    }

    /// More about what went wrong.
    pub fn detail(&self) -> Option<&str> {
        self.0.detail.as_deref()
    }

    /// What to do about it.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Error {}
