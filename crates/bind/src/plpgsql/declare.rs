//! Reading blocks and their declarations.

use pg_query::NodeEnum;
use tarn_catalog::{Attribute, Name, no_relation};
use tarn_types::{Result, Type, bail, err};

use super::Parser;
use super::condition::{as_code, codes_named};
use crate::code::{Block, BoundCursor, Condition, Handler, Meaning, SqlRole, VariableId};
use crate::expr::{array_of, require_collatable};
use crate::parse::{child, contents, malformed, parse_counted, qualified_name, required};

/// What can follow a type in a declaration.
const AFTER_TYPE: [&str; 8] = [";", "collate", "not", "=", ":=", "default", ",", ")"];

impl Parser<'_> {
    /// Reads `<<label>>`, if that comes next.
    pub(super) fn label(&mut self) -> Result<String> {
        if !self.tokens.accept("<<") {
            return Ok(String::new());
        }
        let label = self.tokens.word()?;
        self.tokens.expect(">>").map(|()| label)
    }

    pub(super) fn end_label(&mut self, label: &str) -> Result<()> {
        if !self.tokens.is_word() {
            return Ok(());
        }
        match self.tokens.word()? {
            end if end == label => Ok(()),
            end if label.is_empty() => {
                bail!(SYNTAX_ERROR, "end label \"{end}\" specified for unlabeled block")
            }
            end => {
                bail!(SYNTAX_ERROR, "end label \"{end}\" differs from block's label \"{label}\"")
            }
        }
    }

    pub(super) fn block(&mut self, name: String) -> Result<Block> {
        self.nested(|parser| {
            let label = parser.name(&name, Meaning::Block);
            let mut variables = Vec::new();
            while parser.tokens.accept("declare") {
                while !parser.tokens.is_any(&["begin", "declare"]) {
                    variables.extend(parser.declaration()?);
                }
            }
            let line = parser.tokens.line();
            parser.tokens.expect("begin")?;
            let steps = parser.steps()?;
            let handlers =
                if parser.tokens.accept("exception") { parser.handlers()? } else { Vec::new() };
            parser.tokens.expect("end")?;
            parser.end_label(&name)?;
            Ok(Block { label, line, variables, steps, handlers })
        })
    }

    fn handlers(&mut self) -> Result<Vec<Handler>> {
        let error_variables =
            ["sqlstate", "sqlerrm"].map(|name| self.declare_plain(name, Type::TEXT));
        error_variables.iter().for_each(|variable| self.variables[variable.0].is_constant = true);
        let mut handlers = Vec::new();
        while handlers.is_empty() || self.tokens.is("when") {
            self.tokens.expect("when")?;
            let mut conditions = Vec::new();
            while conditions.is_empty() || self.tokens.accept("or") {
                match self.tokens.word()?.as_str() {
                    "others" => conditions.push(Condition::Others),
                    "sqlstate" => conditions.push(Condition::Code(self.quoted_code()?)),
                    name => conditions.extend(codes_named(name)?.into_iter().map(Condition::Code)),
                }
            }
            self.tokens.expect("then")?;
            handlers.push(Handler { conditions, error_variables, steps: self.steps()? });
        }
        Ok(handlers)
    }

    pub(super) fn quoted_code(&mut self) -> Result<tarn_types::SqlState> {
        let text = self.tokens.string()?.ok_or_else(|| self.tokens.unexpected())?;
        as_code(&text)
            .unwrap_or_else(|| bail!(SYNTAX_ERROR, "invalid SQLSTATE code at or near \"'{text}'\""))
    }

    fn new_name(&mut self) -> Result<String> {
        if self.tokens.is("<<") {
            bail!(SYNTAX_ERROR, "block label must be placed before DECLARE, not after");
        }
        let name = self.tokens.word()?;
        if self.is_declared_in_block(&name) {
            bail!(SYNTAX_ERROR, "duplicate declaration at or near \"{name}\"");
        }
        let mut outer = self.names.in_scope(self.scope);
        if outer.any(|(_, known, meaning)| known == name && matches!(meaning, Meaning::Variable(_)))
        {
            self.shadowed.push(name.clone());
        }
        Ok(name)
    }

    /// Returns the new variable, unless the declaration is of an alias.
    fn declaration(&mut self) -> Result<Option<VariableId>> {
        let line = self.tokens.line();
        let name = self.new_name()?;
        if self.tokens.accept("alias") {
            return self.alias(&name).map(|()| None);
        }
        if self.tokens.is_any(&["cursor", "scroll", "no"]) {
            return self.cursor_declaration(&name).map(Some);
        }
        let is_constant = self.tokens.accept("constant");
        let mut column = self.variable_type(&name)?;
        if self.tokens.accept("collate") {
            let path = self.tokens.peek_path();
            self.tokens.skip_path(path.len());
            require_collatable(column.ty)?;
            column.collation =
                Some(self.binder.env.catalog().collation(&self.object_name(&path)?)?);
        }
        if self.tokens.accept("not") {
            self.tokens.expect("null")?;
            column.not_null = true;
        }
        let has_default = self.tokens.accept_any(&[":=", "=", "default"]).is_some();
        let default = has_default.then(|| self.expression(&[";"])).transpose()?;
        self.tokens.expect(";")?;
        if column.not_null && !has_default {
            bail!(
                NULL_VALUE_NOT_ALLOWED,
                "variable \"{name}\" must have a default value, since it's declared NOT NULL"
            );
        }
        let id = self.declare(column);
        let variable = &mut self.variables[id.0];
        variable.is_constant = is_constant;
        variable.default = default;
        variable.line = line;
        Ok(Some(id))
    }

    fn alias(&mut self, name: &str) -> Result<()> {
        self.tokens.expect("for")?;
        let path = self.tokens.peek_path();
        let Some((variable, [])) = self.names.find(self.scope, &path, &self.variables) else {
            bail!(UNDEFINED_OBJECT, "variable \"{}\" does not exist", path.join("."));
        };
        self.tokens.skip_path(path.len());
        self.name(name, Meaning::Variable(variable));
        self.tokens.expect(";")
    }

    fn cursor_declaration(&mut self, name: &str) -> Result<VariableId> {
        let scroll = self.scroll_option()?;
        self.tokens.expect("cursor")?;
        let cursor = self.nested(|parser| {
            parser.name(name, Meaning::Block);
            let mut parameters = Vec::new();
            if parser.tokens.accept("(") {
                while parameters.is_empty() || parser.tokens.accept(",") {
                    let name = parser.new_name()?;
                    let column = parser.variable_type(&name)?;
                    parameters.push(parser.declare(column));
                }
                parser.tokens.expect(")")?;
            }
            parser.tokens.accept_any(&["for", "is"]).ok_or_else(|| parser.tokens.unexpected())?;
            let text = parser.tokens.text_until(&[";"], "statement")?;
            let query = parser.add_sql(text.to_owned(), text, SqlRole::Cursor)?;
            Ok(BoundCursor { parameters, query, scroll })
        })?;
        self.tokens.expect(";")?;
        let variable = self.declare_plain(name, Type::REFCURSOR);
        self.variables[variable.0].cursor = Some(cursor);
        Ok(variable)
    }

    fn variable_type(&mut self, name: &str) -> Result<Attribute> {
        let path = self.tokens.peek_path();
        let is_copied =
            !path.is_empty() && self.tokens.is_at(self.tokens.next + 2 * path.len() - 1, "%");
        let column = if is_copied { self.copied_type(&path)? } else { self.named_type()? };
        let ty = column.ty;
        if ty.is_pseudo() && ty != Type::RECORD && ty != Type::RECORD_ARRAY {
            bail!(FEATURE_NOT_SUPPORTED, "variable \"{name}\" has pseudo-type {ty}");
        }
        Ok(Attribute { name: name.to_owned(), ..column.bare() })
    }

    fn named_type(&mut self) -> Result<Attribute> {
        let text = self.tokens.text_until(&AFTER_TYPE, "data type declaration")?;
        let statements =
            parse_counted(&format!("SELECT CAST(NULL AS {text})"), self.binder.env.memory())?;
        let Some(NodeEnum::SelectStmt(select)) = statements.first().map(|first| &first.tree) else {
            return Err(malformed());
        };
        let target = contents!(select.target_list.first().ok_or_else(malformed)?, ResTarget)?;
        let cast = contents!(child(&target.val)?, TypeCast)?;
        self.binder.declared_type(required(&cast.type_name)?)
    }

    /// Reads `name%TYPE` or `table%ROWTYPE`, and the marks of an array after either.
    fn copied_type(&mut self, path: &[String]) -> Result<Attribute> {
        self.tokens.skip_path(path.len());
        self.tokens.expect("%")?;
        let mut column = match self.tokens.accept_any(&["type", "rowtype"]) {
            Some("type") => self.type_of(path)?,
            Some(_) => self.row_type(&self.object_name(path)?)?,
            None => return Err(self.tokens.unexpected()),
        };
        let mut is_array = self.tokens.accept("array");
        while self.tokens.accept("[") {
            is_array = true;
            self.tokens.next += usize::from(!self.tokens.is("]"));
            self.tokens.expect("]")?;
        }
        if is_array && column.ty.element().is_none() {
            column.ty = array_of(column.ty)?;
            column.domain = column.domain.map(tarn_catalog::Oid::array_type);
        }
        Ok(column)
    }

    fn type_of(&self, path: &[String]) -> Result<Attribute> {
        match (self.names.find(self.scope, path, &self.variables), path) {
            (Some((variable, [])), _) => Ok(self.variables[variable.0].column.bare()),
            (_, [table @ .., column]) if !table.is_empty() => {
                self.binder.type_of_column(&self.object_name(table)?, column)
            }
            _ => Err(err!(UNDEFINED_OBJECT, "variable \"{}\" does not exist", path.join("."))),
        }
    }

    fn row_type(&self, name: &Name) -> Result<Attribute> {
        let catalog = self.binder.env.catalog();
        let relation = catalog.find(name)?.ok_or_else(|| no_relation(name))?;
        match catalog.user_type(relation.oid())? {
            Some(found) => catalog.settled(found)?.column(),
            // A system table has no row type, but a record takes its rows as well.
            None if relation.oid().is_built_in() => Ok(Attribute::new("", Type::RECORD, -1)),
            None => bail!(WRONG_OBJECT_TYPE, "relation \"{name}\" does not have a composite type"),
        }
    }

    fn object_name(&self, path: &[String]) -> Result<Name> {
        let parts: Vec<_> = path.iter().map(String::as_str).collect();
        qualified_name(&parts, &self.binder.env.catalog().database().name)
    }
}
