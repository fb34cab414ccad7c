//! Where the running calls are, for the context of an error and for GET DIAGNOSTICS.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use tarn_types::Error;

thread_local! {
    /// The calls that are running on this thread, outermost first.
    static CALLS: RefCell<Vec<Location>> = const { RefCell::new(Vec::new()) };
}

struct Location {
    title: Arc<str>,
    /// Zero if the call is at no line.
    line: u32,
    stage: Stage,
    /// The statement of SQL that is running.
    statement: Option<Arc<str>>,
}

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// At a statement of this kind.
    At(&'static str),
    Other(&'static str),
}

/// The innermost call's entry in the list of calls.
pub(super) struct Position {
    /// Whether the error that is on its way out names this call already.
    pub is_in_error: bool,
}

impl Position {
    pub fn enter(title: &Arc<str>) -> Position {
        let stage = Stage::Other("during function entry");
        let location = Location { title: title.clone(), line: 0, stage, statement: None };
        CALLS.with_borrow_mut(|calls| calls.push(location));
        Position { is_in_error: false }
    }

    fn change(&self, change: impl FnOnce(&mut Location)) {
        CALLS.with_borrow_mut(|calls| calls.last_mut().map(change));
    }

    pub fn move_to(&self, line: u32, stage: Stage) {
        self.change(|location| {
            location.line = line;
            location.stage = stage;
        });
    }

    pub fn set_statement(&self, statement: Option<Arc<str>>) {
        self.change(|location| location.statement = statement);
    }

    /// Adds the call's line to an error's context.
    pub fn locate(&mut self, mut error: Error) -> Error {
        // A position would point into the code, not into the client's statement.
        error.position = None;
        if std::mem::take(&mut self.is_in_error) {
            return error;
        }
        CALLS.with_borrow(|calls| calls.last().into_iter().fold(error, Error::within))
    }

    /// Returns `innermost`, or else this call's line, and then the lines of its callers.
    pub fn stack(&self, innermost: Option<&str>) -> String {
        CALLS.with_borrow(|calls| {
            let Some((own, callers)) = calls.split_last() else { return String::new() };
            let mut lines = vec![innermost.map_or_else(|| own.to_string(), str::to_owned)];
            for caller in callers.iter().rev() {
                lines.extend(
                    caller.statement.as_ref().map(|text| format!("SQL statement \"{text}\"")),
                );
                lines.push(caller.to_string());
            }
            lines.join("\n")
        })
    }
}

impl Drop for Position {
    fn drop(&mut self) {
        CALLS.with_borrow_mut(Vec::pop);
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "PL/pgSQL function {}", self.title)?;
        if self.line > 0 {
            write!(f, " line {}", self.line)?;
        }
        match self.stage {
            Stage::At(statement) => write!(f, " at {statement}"),
            Stage::Other("") => Ok(()),
            Stage::Other(text) => write!(f, " {text}"),
        }
    }
}
