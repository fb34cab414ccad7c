//! Reading a list of statements, and those that assign or run SQL.

use tarn_types::{Result, bail};

use super::{Parser, syntax_error};
use crate::code::{Action, Into, Place, Query, SqlRole, Step};

/// What ends a list of statements.
const ENDS: [&str; 6] = ["end", "else", "elsif", "elseif", "when", "exception"];

impl Parser<'_> {
    pub(super) fn steps(&mut self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        while self.is_assignment() || !self.tokens.is_any(&ENDS) {
            if self.tokens.is_at_end() || self.tokens.is(";") {
                return Err(self.tokens.unexpected());
            }
            let label = self.label()?;
            let line = self.tokens.line();
            if !label.is_empty() || !self.tokens.accept("null") {
                steps.push(Step { line, action: self.action(label)? });
            }
            self.tokens.expect(";")?;
        }
        Ok(steps)
    }

    fn is_assignment(&self) -> bool {
        let after = self.tokens.next + 1;
        self.tokens.is_word()
            && [":=", "=", "[", "."].iter().any(|mark| self.tokens.is_at(after, mark))
    }

    fn action(&mut self, label: String) -> Result<Action> {
        if self.tokens.is_any(&["declare", "begin"]) {
            return self.block(label).map(Action::Block);
        }
        if self.tokens.is_any(&["loop", "while", "for", "foreach"]) {
            return self.repetition(&label);
        }
        if !label.is_empty() {
            return Err(self.tokens.unexpected());
        }
        let path = self.tokens.peek_path();
        let is_variable = self.names.find(self.scope, &path, &self.variables).is_some();
        // `RETURN .5` is no assignment.
        if self.is_assignment()
            && (is_variable || !self.tokens.is_at(self.tokens.next + 1, ".") || path.len() > 1)
        {
            return self.assignment();
        }
        let start = self.tokens.next;
        self.tokens.next += 1;
        match self.tokens.text(start..start + 1).to_ascii_lowercase().as_str() {
            "if" => self.nested(Self::if_statement),
            "case" => self.nested(Self::case_statement),
            "exit" => self.exit(false),
            "continue" => self.exit(true),
            "return" => self.return_statement(),
            "raise" => self.raise(),
            "assert" => self.assert(),
            "get" => self.get_diagnostics(),
            "open" => self.open(),
            "fetch" => self.fetch(true),
            "move" => self.fetch(false),
            "close" => self.cursor_variable().map(Action::Close),
            "commit" => self.end_transaction(true),
            "rollback" => self.end_transaction(false),
            "execute" => self.execute(),
            "perform" => {
                let text = format!("SELECT {}", self.tokens.text_until(&[";"], "statement")?);
                self.add_sql(text.clone(), &text, SqlRole::Statement).map(Action::Perform)
            }
            keyword @ ("call" | "do") => {
                self.tokens.next = start;
                let text = self.tokens.text_until(&[";"], "statement")?;
                let sql = self.add_sql(text.to_owned(), text, SqlRole::Statement)?;
                Ok(Action::Call(sql, if keyword == "do" { "DO" } else { "CALL" }))
            }
            _ => {
                self.tokens.next = start;
                self.sql_statement()
            }
        }
    }

    /// Reads a variable, or a field of one, that is to be assigned.
    pub(super) fn place(&mut self) -> Result<Place> {
        let path = self.tokens.peek_path();
        let Some((variable, rest)) = self.names.find(self.scope, &path, &self.variables) else {
            return Err(match path.is_empty() {
                true => self.tokens.unexpected(),
                false => {
                    syntax_error(format_args!("\"{}\" is not a known variable", path.join(".")))
                }
            });
        };
        self.tokens.skip_path(path.len() - rest.len().saturating_sub(1));
        self.variables[variable.0].require_assignable()?;
        Ok(Place { variable, field: rest.first().cloned() })
    }

    pub(super) fn targets(&mut self) -> Result<Vec<Place>> {
        let mut targets = vec![self.place()?];
        while self.tokens.accept(",") {
            targets.push(self.place()?);
        }
        let first = &targets[0];
        if targets.len() > 1
            && first.field.is_none()
            && self.variables[first.variable.0].column.ty.is_row()
        {
            bail!(SYNTAX_ERROR, "record variable cannot be part of multiple-item INTO list");
        }
        Ok(targets)
    }

    fn assignment(&mut self) -> Result<Action> {
        let start = self.tokens.next;
        let place = self.place()?;
        let has_path = self.tokens.is_any(&["[", "."]);
        let path =
            has_path.then(|| self.tokens.text_until(&[":=", "="], "expression")).transpose()?;
        self.tokens.accept_any(&[":=", "="]).ok_or_else(|| self.tokens.unexpected())?;
        let value_start = self.tokens.next;
        self.tokens.text_until(&[";", "from"], "expression")?;
        let is_query = !self.tokens.is(";");
        self.tokens.next = value_start;
        let value = self.tokens.text_until(&[";"], "expression")?;
        let (text, role) = match path {
            None => (format!("SELECT {value}"), SqlRole::Expression),
            Some(path) => {
                let value = if is_query { format!("(SELECT {value})") } else { value.to_owned() };
                (format!("SELECT (NULL){path}, {value}"), SqlRole::PartAssignment(place.clone()))
            }
        };
        let sql = self.add_sql(text, self.tokens.text(start..self.tokens.next), role)?;
        Ok(Action::Assign(place, sql))
    }

    /// Reads what follows INTO.
    fn destination(&mut self) -> Result<Into> {
        let is_strict = self.tokens.accept("strict");
        Ok(Into { targets: self.targets()?, is_strict })
    }

    /// Reads a statement of SQL, and takes its INTO out.
    fn sql_statement(&mut self) -> Result<Action> {
        let start = self.tokens.next;
        let is_create = self.tokens.is("create");
        let mut into = None;
        let mut before = "";
        let mut rest = start;
        // The open parentheses, and in a function's atomic body the BEGIN and CASE that lack their END.
        let mut depth = 0_usize;
        let mut blocks = 0_usize;
        while depth + blocks > 0 || !self.tokens.is(";") {
            let at = self.tokens.next;
            let follows = |keyword| at > start && self.tokens.is_at(at - 1, keyword);
            if self.tokens.is_at_end() {
                return Err(self.tokens.error("unexpected end of function definition"));
            } else if self.tokens.is("into")
                && !follows("insert")
                && !follows("merge")
                && blocks == 0
            {
                if into.is_some() {
                    return Err(self.tokens.error("INTO specified more than once"));
                }
                before = self.tokens.text(start..at);
                self.tokens.next += 1;
                into = Some(self.destination()?);
                rest = self.tokens.next;
                continue;
            } else if self.tokens.is("(") {
                depth += 1;
            } else if self.tokens.is(")") {
                depth = depth.saturating_sub(1);
            } else if (is_create && self.tokens.is("atomic") && follows("begin"))
                || (blocks > 0 && self.tokens.is("case"))
            {
                blocks += 1;
            } else if self.tokens.is("end") {
                blocks = blocks.saturating_sub(1);
            }
            self.tokens.next += 1;
        }
        let text = format!("{before} {}", self.tokens.text(rest..self.tokens.next));
        let sql = self.add_sql(text.trim().to_owned(), text.trim(), SqlRole::Statement)?;
        Ok(Action::Run { query: Query::Static(sql), into })
    }

    fn execute(&mut self) -> Result<Action> {
        const ENDS: [&str; 3] = [";", "into", "using"];
        let text = self.expression(&ENDS)?;
        let mut into = None;
        let mut arguments = Vec::new();
        loop {
            if into.is_none() && self.tokens.accept("into") {
                into = Some(self.destination()?);
            } else if arguments.is_empty() && self.tokens.accept("using") {
                arguments = self.expressions(&ENDS)?;
            } else {
                return Ok(Action::Run { query: Query::Dynamic { text, arguments }, into });
            }
        }
    }

    /// Reads a query that may start with EXECUTE, up to `end`.
    pub(super) fn query(&mut self, end: &str, role: SqlRole) -> Result<Query> {
        if !self.tokens.accept("execute") {
            let text = self.tokens.text_until(&[end], "statement")?;
            return self.add_sql(text.to_owned(), text, role).map(Query::Static);
        }
        let text = self.expression(&[end, "using"])?;
        let arguments =
            if self.tokens.accept("using") { self.expressions(&[end])? } else { Vec::new() };
        Ok(Query::Dynamic { text, arguments })
    }

    fn end_transaction(&mut self, commits: bool) -> Result<Action> {
        let mut chain = false;
        if self.tokens.accept("and") {
            chain = !self.tokens.accept("no");
            self.tokens.expect("chain")?;
        }
        Ok(Action::End { commits, chain })
    }
}
