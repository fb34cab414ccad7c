//! Reading branches, loops, EXIT and RETURN.

use tarn_types::{Result, Type, bail, err};

use super::{Parser, syntax_error};
use crate::code::{Action, Iteration, Meaning, SqlRole};

impl Parser<'_> {
    pub(super) fn if_statement(&mut self) -> Result<Action> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.tokens.accept_any(&["elsif", "elseif"]).is_some() {
            branches.push((self.expression_before("then")?, self.steps()?));
        }
        let otherwise = if self.tokens.accept("else") { self.steps()? } else { Vec::new() };
        self.tokens.expect("end")?;
        self.tokens.expect("if")?;
        Ok(Action::If { branches, otherwise })
    }

    pub(super) fn case_statement(&mut self) -> Result<Action> {
        let name = format!("CASE subject {}", self.variables.len());
        let mut subject = None;
        if !self.tokens.is("when") {
            let value = self.expression(&["when"])?;
            subject = Some((self.declare_plain(&name, Type::RECORD), value));
        }
        let mut branches = Vec::new();
        while self.tokens.accept("when") {
            let text = self.tokens.text_until(&["then"], "expression")?;
            let condition = match subject {
                Some(_) => self.add_expression(&format!("\"{name}\" IN ({text})"))?,
                None => self.add_expression(text)?,
            };
            self.tokens.expect("then")?;
            branches.push((condition, self.steps()?));
        }
        let otherwise = self.tokens.accept("else").then(|| self.steps()).transpose()?;
        self.tokens.expect("end")?;
        self.tokens.expect("case")?;
        Ok(Action::Case { subject, branches, otherwise })
    }

    pub(super) fn repetition(&mut self, name: &str) -> Result<Action> {
        self.nested(|parser| {
            let label = parser.name(name, Meaning::Loop);
            let iteration = match parser.tokens.accept_any(&["while", "for", "foreach"]) {
                None => Iteration::Forever,
                Some("while") => Iteration::While(parser.expression(&["loop"])?),
                Some("for") => parser.for_loop()?,
                Some(_) => parser.foreach()?,
            };
            parser.tokens.expect("loop")?;
            let steps = parser.steps()?;
            parser.tokens.expect("end")?;
            parser.tokens.expect("loop")?;
            parser.end_label(name)?;
            Ok(Action::Loop { label, iteration, steps })
        })
    }

    /// What follows IN decides whether the loop declares its variable or assigns to existing ones.
    fn for_loop(&mut self) -> Result<Iteration> {
        let start = self.tokens.next;
        let name = self.tokens.word()?;
        let has_one_name = self.tokens.is("in");
        if !has_one_name {
            self.tokens.text_until(&["in"], "expression")?;
        }
        self.tokens.expect("in")?;
        let source = self.tokens.next;
        if self.is_cursor_variable() {
            let cursor = self.cursor_variable()?;
            let source = self
                .bound_source(cursor)?
                .ok_or_else(|| syntax_error("cursor FOR loop must use a bound cursor variable"))?;
            if !has_one_name {
                bail!(SYNTAX_ERROR, "cursor FOR loop must have only one target variable");
            }
            return Ok(Iteration::Cursor {
                record: self.declare_plain(&name, Type::RECORD),
                cursor,
                source,
            });
        }
        let reverse = self.tokens.accept("reverse");
        let first = self.tokens.text_until(&["loop", ".."], "expression")?;
        if self.tokens.accept("..") {
            if !has_one_name {
                bail!(SYNTAX_ERROR, "integer FOR loop must have only one target variable");
            }
            let from = self.add_expression(first)?;
            let to = self.expression(&["loop", "by"])?;
            let by = self.tokens.accept("by").then(|| self.expression(&["loop"])).transpose()?;
            let variable = self.declare_plain(&name, Type::INT4);
            return Ok(Iteration::Integers { variable, from, to, by, reverse });
        }
        if reverse {
            bail!(SYNTAX_ERROR, "cannot specify REVERSE in query FOR loop");
        }
        self.tokens.next = start;
        if has_one_name && self.names.find(self.scope, &[&name], &self.variables).is_none() {
            bail!(
                SYNTAX_ERROR,
                "loop variable of loop over rows must be a record variable or list of scalar variables"
            );
        }
        let targets = self.targets()?;
        self.tokens.expect("in")?;
        debug_assert_eq!(self.tokens.next, source);
        Ok(Iteration::Rows { targets, query: self.query("loop", SqlRole::Statement)? })
    }

    fn foreach(&mut self) -> Result<Iteration> {
        let targets = self.targets()?;
        let mut slice = 0;
        if self.tokens.accept("slice") {
            let at = self.tokens.next;
            slice = self.tokens.text(at..at + 1).parse().map_err(|_| self.tokens.unexpected())?;
            self.tokens.next += 1;
        }
        self.tokens.expect("in")?;
        self.tokens.expect("array")?;
        Ok(Iteration::Elements { targets, slice, array: self.expression(&["loop"])? })
    }

    pub(super) fn exit(&mut self, continues: bool) -> Result<Action> {
        let wanted = self.tokens.is_word().then(|| self.tokens.word()).transpose()?;
        let found = self.names.in_scope(self.scope).find(|&(_, name, meaning)| match &wanted {
            Some(wanted) => wanted == name && !matches!(meaning, Meaning::Variable(_)),
            None => meaning == Meaning::Loop,
        });
        let label = match (found, wanted) {
            (Some((_, name, Meaning::Block)), _) if continues => {
                bail!(SYNTAX_ERROR, "block label \"{name}\" cannot be used in CONTINUE")
            }
            (Some((label, ..)), _) => label,
            (None, Some(name)) => bail!(
                SYNTAX_ERROR,
                "there is no label \"{name}\" attached to any block or loop enclosing this statement"
            ),
            (None, None) if continues => {
                bail!(SYNTAX_ERROR, "CONTINUE cannot be used outside a loop")
            }
            (None, None) => {
                bail!(SYNTAX_ERROR, "EXIT cannot be used outside a loop, unless it has a label")
            }
        };
        let condition = self.tokens.accept("when").then(|| self.expression(&[";"])).transpose()?;
        Ok(Action::Exit { label, continues, condition })
    }

    pub(super) fn return_statement(&mut self) -> Result<Action> {
        let function = self.function;
        let has_outputs = function.has_output_parameters() || function.returns_table();
        let is_variable =
            self.names.find(self.scope, &self.tokens.peek_path(), &self.variables).is_some();
        let keyword = if is_variable { None } else { self.tokens.accept_any(&["next", "query"]) };
        if let Some(keyword) = keyword.filter(|_| !function.returns_set) {
            let keyword = keyword.to_uppercase();
            bail!(DATATYPE_MISMATCH, "cannot use RETURN {keyword} in a non-SETOF function");
        }
        let refusal = match keyword {
            Some("query") => return self.query(";", SqlRole::Statement).map(Action::ReturnQuery),
            Some(_) if has_outputs => err!(
                DATATYPE_MISMATCH,
                "RETURN NEXT cannot have a parameter in function with OUT parameters"
            ),
            Some(_) => return Ok(Action::ReturnNext(Some(self.expression(&[";"])?))),
            None if function.returns_set => {
                err!(DATATYPE_MISMATCH, "RETURN cannot have a parameter in function returning set")
                    .with_hint("Use RETURN NEXT or RETURN QUERY.")
            }
            None if function.is_procedure => {
                err!(SYNTAX_ERROR, "RETURN cannot have a parameter in a procedure")
            }
            None if function.returns_void() => {
                err!(DATATYPE_MISMATCH, "RETURN cannot have a parameter in function returning void")
            }
            None if has_outputs => err!(
                DATATYPE_MISMATCH,
                "RETURN cannot have a parameter in function with OUT parameters"
            ),
            None => return Ok(Action::Return(Some(self.expression(&[";"])?))),
        };
        match (self.tokens.is(";"), keyword) {
            (true, Some(_)) => Ok(Action::ReturnNext(None)),
            (true, None) => Ok(Action::Return(None)),
            (false, _) => Err(refusal),
        }
    }
}
