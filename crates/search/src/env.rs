//! The session, as text search sees it.

use crate::error::{Result, bail};

/// The database's classes and cases of characters, and a way to stop long work.
pub trait Env {
    /// Whether a character outside ASCII is a letter or a digit. `None` under the C locale, which
    /// knows nothing of such characters.
    fn is_letter(&self, c: char) -> Option<bool>;

    /// Whether a character outside ASCII attaches to the letter before it.
    fn is_mark(&self, c: char) -> bool;

    fn lower_char(&self, c: char) -> char;

    fn lower(&self, text: &str) -> String;

    fn is_interrupted(&self) -> bool;
}

impl dyn Env + '_ {
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_interrupted() {
            bail!(Interrupted, "interrupted");
        }
        Ok(())
    }
}
