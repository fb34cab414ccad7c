//! Compiling PL/pgSQL: a recursive descent over the tokens of PostgreSQL's own scanner.
//!
//! The grammar depends on the catalog. A variable's type decides whether `a.b` is a field or a label's
//! variable, and whether INTO takes one column or a whole row. pg_query's own PL/pgSQL parser has no
//! catalog, and so must guess for `%TYPE`, `%ROWTYPE` and every type of a user's.

mod condition;
mod control;
mod cursor;
mod declare;
mod report;
mod statement;
mod tokens;

use std::sync::Arc;

use tarn_catalog::{Attribute, Function, Transient};
use tarn_types::{Error, Result, Type, bail, err};

pub use self::condition::error_code;
use self::tokens::Tokens;
use crate::binder::{Binder, Signature};
use crate::code::{
    Code, Meaning, NameId, Names, Sql, SqlId, SqlRole, TriggerVariable, Variable, VariableConflict,
    VariableId,
};
use crate::env::BinderEnv;
use crate::parse::parse_counted;

/// How deep blocks, loops and branches may lie within each other.
const DEPTH_MAX: usize = 1000;

/// What the tokens, the statements and the copies of the SQL take.
const BYTES_PER_SOURCE_BYTE: usize = 64;

const TRIGGER_VARIABLES: [(&str, Type, TriggerVariable); 12] = [
    ("new", Type::RECORD, TriggerVariable::New),
    ("old", Type::RECORD, TriggerVariable::Old),
    ("tg_name", Type::NAME, TriggerVariable::Name),
    ("tg_when", Type::TEXT, TriggerVariable::When),
    ("tg_level", Type::TEXT, TriggerVariable::Level),
    ("tg_op", Type::TEXT, TriggerVariable::Operation),
    ("tg_relid", Type::OID, TriggerVariable::TableOid),
    ("tg_relname", Type::NAME, TriggerVariable::TableName),
    ("tg_table_name", Type::NAME, TriggerVariable::TableName),
    ("tg_table_schema", Type::NAME, TriggerVariable::TableSchema),
    ("tg_nargs", Type::INT4, TriggerVariable::ArgumentCount),
    ("tg_argv", Type::TEXT_ARRAY, TriggerVariable::Arguments),
];

struct Parser<'a> {
    binder: Binder<'a>,
    function: &'a Function,
    tokens: Tokens<'a>,
    variables: Vec<Variable>,
    names: Names,
    scope: NameId,
    sql: Vec<Sql>,
    depth: usize,
    shadowed: Vec<String>,
    checks_sql: bool,
}

/// Compiles a function's body. `title` is its name in the context of errors. With `checks_sql`, the
/// syntax of the SQL in it is checked too.
pub fn compile(
    env: &dyn BinderEnv,
    function: &Function,
    title: &str,
    checks_sql: bool,
) -> Result<Code> {
    let source = &function.body.sql;
    let mut memory = Transient::default();
    memory.add(source.len() * BYTES_PER_SOURCE_BYTE, "the function's code", env.memory())?;
    let mut signature = Signature::default();
    let mut names = Names::default();
    let mut parser = Parser {
        binder: Binder::new(env, "", &mut signature, None),
        function,
        tokens: Tokens::scan(source)?,
        variables: Vec::new(),
        scope: names.add(None, &function.name, Meaning::Block),
        names,
        sql: Vec::new(),
        depth: 0,
        shadowed: Vec::new(),
        checks_sql,
    };
    parser.code(title).map_err(|mut error| {
        // A position would point into the body, not into the client's statement.
        error.position = None;
        let line = parser.tokens.line();
        error.within(format_args!(
            "compilation of PL/pgSQL function \"{}\" near line {line}",
            function.name
        ))
    })
}

impl Parser<'_> {
    fn code(&mut self, title: &str) -> Result<Code> {
        let [inputs, outputs] = self.declare_parameters()?;
        let mut trigger_variables = Vec::new();
        for (name, ty, meaning) in TRIGGER_VARIABLES {
            if self.function.returns_trigger() && self.tokens.mentions(name) {
                trigger_variables.push((meaning, self.declare_plain(name, ty)));
            }
        }
        let found = self.declare_plain("found", Type::BOOL);
        let (conflict, prints_strict_parameters) = self.options()?;
        let label = self.label()?;
        let body = self.block(label)?;
        self.tokens.accept(";");
        if !self.tokens.is_at_end() {
            return Err(self.tokens.unexpected());
        }
        Ok(Code {
            title: title.into(),
            variables: std::mem::take(&mut self.variables),
            names: std::mem::take(&mut self.names),
            sql: std::mem::take(&mut self.sql),
            body,
            inputs,
            outputs,
            found,
            trigger_variables,
            conflict,
            collation: self.function.collation,
            shadowed: std::mem::take(&mut self.shadowed),
            prints_strict_parameters,
        })
    }

    /// Returns the variables of the inputs and of the outputs.
    fn declare_parameters(&mut self) -> Result<[Vec<VariableId>; 2]> {
        let function = self.function;
        let mut inputs = Vec::new();
        let mut outputs = Vec::new();
        for (number, parameter) in (1..).zip(function.parameters()) {
            let position = format!("${number}");
            let name = if parameter.name.is_empty() { &position } else { parameter.name };
            if self.is_declared_in_block(name) {
                bail!(INVALID_FUNCTION_DEFINITION, "parameter name \"{name}\" used more than once");
            }
            let variable = self.declare(self.of_signature(name, parameter.ty, parameter.domain)?);
            self.name(&position, Meaning::Variable(variable));
            inputs.extend(parameter.input.map(|_| variable));
            outputs.extend(parameter.output.map(|_| variable));
        }
        if let [(_, ty)] = function.results[..]
            && outputs.is_empty()
            && self.tokens.mentions("$0")
        {
            self.declare(self.of_signature("$0", ty, function.result_domain(0))?);
        }
        Ok([inputs, outputs])
    }

    fn of_signature(
        &self,
        name: &str,
        ty: Type,
        domain: Option<tarn_catalog::Oid>,
    ) -> Result<Attribute> {
        let catalog = self.binder.env.catalog();
        let row =
            domain.map(|oid| catalog.domain(oid.element_type().unwrap_or(oid))).transpose()?;
        let typmod = row.map_or(-1, |row| row.columns[0].typmod);
        Ok(Attribute { domain, ..Attribute::new(name, ty, typmod) })
    }

    /// Reads the options that start with `#`, whose defaults are settings.
    fn options(&mut self) -> Result<(VariableConflict, bool)> {
        let setting = |name| self.binder.env.show(name).map(|(_, value)| value).unwrap_or_default();
        let mut conflict = setting("plpgsql.variable_conflict");
        let mut prints = setting("plpgsql.print_strict_params");
        while self.tokens.accept("#") {
            let (option, allowed) = match self.tokens.word()?.as_str() {
                "variable_conflict" => {
                    (&mut conflict, &["error", "use_variable", "use_column"][..])
                }
                "print_strict_params" => (&mut prints, &["on", "off"][..]),
                "option" => (&mut String::new(), &["dump"][..]),
                _ => return Err(self.tokens.unexpected()),
            };
            *option =
                self.tokens.accept_any(allowed).ok_or_else(|| self.tokens.unexpected())?.into();
        }
        let conflict = match conflict.as_str() {
            "use_variable" => VariableConflict::UseVariable,
            "use_column" => VariableConflict::UseColumn,
            _ => VariableConflict::Error,
        };
        Ok((conflict, matches!(&*prints, "on" | "true")))
    }

    fn name(&mut self, name: &str, meaning: Meaning) -> NameId {
        self.scope = self.names.add(Some(self.scope), name, meaning);
        self.scope
    }

    fn declare(&mut self, column: Attribute) -> VariableId {
        let variable = VariableId(self.variables.len());
        self.name(&column.name, Meaning::Variable(variable));
        let line = self.tokens.line();
        self.variables.push(Variable {
            column,
            is_constant: false,
            default: None,
            cursor: None,
            line,
        });
        variable
    }

    fn declare_plain(&mut self, name: &str, ty: Type) -> VariableId {
        self.declare(Attribute::new(name, ty, -1))
    }

    fn is_declared_in_block(&self, wanted: &str) -> bool {
        let names = self.names.in_scope(self.scope);
        names
            .take_while(|(.., meaning)| matches!(meaning, Meaning::Variable(_)))
            .any(|(_, name, _)| name == wanted)
    }

    /// Reads something whose declarations end with it.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        tarn_plan::check_stack()?;
        if self.depth == DEPTH_MAX {
            bail!(STATEMENT_TOO_COMPLEX, "statements cannot be nested more than {DEPTH_MAX} deep");
        }
        let scope = self.scope;
        self.depth += 1;
        let result = read(self)?;
        self.depth -= 1;
        self.scope = scope;
        Ok(result)
    }

    fn add_sql(&mut self, text: String, shown: &str, role: SqlRole) -> Result<SqlId> {
        self.binder.env.check()?;
        if self.checks_sql {
            parse_counted(&text, self.binder.env.memory())?;
        }
        self.sql.push(Sql { text, shown: Arc::from(shown), role, scope: self.scope });
        Ok(SqlId(self.sql.len() - 1))
    }

    fn add_expression(&mut self, text: &str) -> Result<SqlId> {
        self.add_sql(format!("SELECT {text}"), text, SqlRole::Expression)
    }

    /// Reads an expression, up to one of the tokens that may follow it.
    fn expression(&mut self, ends: &[&str]) -> Result<SqlId> {
        let text = self.tokens.text_until(ends, "expression")?;
        self.add_expression(text)
    }

    /// Reads an expression and the token that must follow it.
    fn expression_before(&mut self, end: &str) -> Result<SqlId> {
        let expression = self.expression(&[end])?;
        self.tokens.expect(end).map(|()| expression)
    }

    /// Reads expressions that have commas between them.
    fn expressions(&mut self, ends: &[&str]) -> Result<Vec<SqlId>> {
        let ends = [ends, &[","]].concat();
        let mut list = vec![self.expression(&ends)?];
        while self.tokens.accept(",") {
            list.push(self.expression(&ends)?);
        }
        Ok(list)
    }
}

fn syntax_error(message: impl std::fmt::Display) -> Error {
    err!(SYNTAX_ERROR, "{message}")
}
