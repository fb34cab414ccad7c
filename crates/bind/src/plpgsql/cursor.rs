//! Reading the statements that work with cursors.

use tarn_types::{Result, Type, bail};

use super::{Parser, syntax_error};
use crate::code::{Action, CursorSource, Direction, Query, SqlRole, VariableId};
use crate::command::Motion;

impl Parser<'_> {
    pub(super) fn is_cursor_variable(&self) -> bool {
        let path = self.tokens.peek_path();
        matches!(self.names.find(self.scope, &path, &self.variables),
            Some((variable, [])) if self.variables[variable.0].column.ty == Type::REFCURSOR)
    }

    pub(super) fn cursor_variable(&mut self) -> Result<VariableId> {
        let path = self.tokens.peek_path();
        let name = path.join(".");
        let variable = match self.names.find(self.scope, &path, &self.variables) {
            None if path.is_empty() => return Err(self.tokens.unexpected()),
            None => bail!(SYNTAX_ERROR, "\"{name}\" is not a known variable"),
            Some((variable, [])) if !self.tokens.is_at(self.tokens.next + 1, "[") => variable,
            Some(_) => bail!(DATATYPE_MISMATCH, "cursor variable must be a simple variable"),
        };
        if !self.is_cursor_variable() {
            bail!(DATATYPE_MISMATCH, "variable \"{name}\" must be of type cursor or refcursor");
        }
        self.tokens.skip_path(path.len());
        Ok(variable)
    }

    pub(super) fn scroll_option(&mut self) -> Result<Option<bool>> {
        if self.tokens.accept("no") {
            return self.tokens.expect("scroll").map(|()| Some(false));
        }
        Ok(self.tokens.accept("scroll").then_some(true))
    }

    pub(super) fn open(&mut self) -> Result<Action> {
        let cursor = self.cursor_variable()?;
        if let Some(source) = self.bound_source(cursor)? {
            return Ok(Action::Open(cursor, source));
        }
        let scroll = self.scroll_option()?;
        self.tokens.expect("for")?;
        let query = self.query(";", SqlRole::Cursor)?;
        Ok(Action::Open(cursor, CursorSource { arguments: Vec::new(), query, scroll }))
    }

    /// Reads the arguments of a cursor, if it was declared with its query.
    pub(super) fn bound_source(&mut self, variable: VariableId) -> Result<Option<CursorSource>> {
        let Some(cursor) = self.variables[variable.0].cursor.clone() else { return Ok(None) };
        let name = self.variables[variable.0].column.name.clone();
        let count = cursor.parameters.len();
        match (self.tokens.accept("("), count) {
            (true, 0) => bail!(SYNTAX_ERROR, "cursor \"{name}\" has no arguments"),
            (false, 1..) => bail!(SYNTAX_ERROR, "cursor \"{name}\" has arguments"),
            _ => {}
        }
        let mut values = vec![None; count];
        for written in 0..count {
            let mut position = written;
            if [":=", "=>"].iter().any(|mark| self.tokens.is_at(self.tokens.next + 1, mark)) {
                let label = self.tokens.word()?;
                self.tokens.next += 1;
                let is_named =
                    |parameter: &VariableId| self.variables[parameter.0].column.name == label;
                position = cursor.parameters.iter().position(is_named).ok_or_else(|| {
                    syntax_error(format_args!(
                        "cursor \"{name}\" has no argument named \"{label}\""
                    ))
                })?;
            }
            if values[position].replace(self.expression(&[")", ","])?).is_some() {
                let label = &self.variables[cursor.parameters[position].0].column.name;
                bail!(
                    SYNTAX_ERROR,
                    "value for parameter \"{label}\" of cursor \"{name}\" specified more than once"
                );
            }
            match (self.tokens.accept_any(&[")", ","]), written + 1 == count) {
                (Some(")"), false) => {
                    bail!(SYNTAX_ERROR, "not enough arguments for cursor \"{name}\"")
                }
                (Some(","), true) => {
                    bail!(SYNTAX_ERROR, "too many arguments for cursor \"{name}\"")
                }
                _ => {}
            }
        }
        Ok(Some(CursorSource {
            arguments: cursor.parameters.into_iter().zip(values.into_iter().flatten()).collect(),
            query: Query::Static(cursor.query),
            scroll: cursor.scroll,
        }))
    }

    /// Reads FETCH, or else MOVE.
    pub(super) fn fetch(&mut self, returns_row: bool) -> Result<Action> {
        let direction = self.direction()?;
        self.tokens.accept_any(&["from", "in"]);
        let cursor = self.cursor_variable()?;
        if !returns_row {
            return Ok(Action::Fetch { cursor, direction, targets: None });
        }
        self.tokens.expect("into")?;
        let targets = Some(self.targets()?);
        match direction {
            Direction::Forward(_)
            | Direction::Backward(_)
            | Direction::Fixed(Motion::Over(..-1 | 2..)) => {
                bail!(FEATURE_NOT_SUPPORTED, "FETCH statement cannot return multiple rows")
            }
            _ => Ok(Action::Fetch { cursor, direction, targets }),
        }
    }

    fn direction(&mut self) -> Result<Direction> {
        const KEYWORDS: [&str; 8] =
            ["next", "prior", "first", "last", "absolute", "relative", "forward", "backward"];
        const ENDS: [&str; 2] = ["from", "in"];
        let keyword = self.tokens.accept_any(&KEYWORDS);
        let sign = if keyword == Some("backward") { -1 } else { 1 };
        let path = self.tokens.peek_path();
        let is_bare = self.tokens.is_any(&ENDS)
            || self.names.find(self.scope, &path, &self.variables).is_some_and(|_| {
                [";", "into"]
                    .iter()
                    .any(|end| self.tokens.is_at(self.tokens.next + 2 * path.len() - 1, end))
            });
        Ok(match keyword {
            Some("next") => Direction::Fixed(Motion::Over(1)),
            Some("prior") => Direction::Fixed(Motion::Over(-1)),
            Some("first") => Direction::Fixed(Motion::Absolute(1)),
            Some("last") => Direction::Fixed(Motion::Absolute(-1)),
            Some("absolute") => Direction::Absolute(self.expression(&ENDS)?),
            Some("relative") => Direction::Relative(self.expression(&ENDS)?),
            _ if is_bare => Direction::Fixed(Motion::Over(sign)),
            _ if self.tokens.accept("all") => Direction::Fixed(Motion::Over(sign * i64::MAX)),
            Some("backward") => Direction::Backward(self.expression(&ENDS)?),
            _ => Direction::Forward(self.expression(&ENDS)?),
        })
    }
}
