//! Binding CALL and DO, and the pieces of SQL that only PL/pgSQL has.

use std::sync::Arc;

use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{Access, Attribute, Function, Language, StoredSql};
use tarn_plan::{Callee, Column, Op, Plan, Verb};
use tarn_types::{Format, Result, Type, bail};

use crate::binder::{Binder, EnclosingClause, Selected, TargetEntry};
use crate::code::{Place, SqlRole};
use crate::command::{Call, Command};
use crate::ddl::language_named;
use crate::parse::{child, contents, inner, literal, malformed, options, string};

impl Binder<'_> {
    pub(super) fn call_statement(&mut self, call: &ast::FuncCall) -> Result<Command> {
        let clause = EnclosingClause::plain("CALL arguments");
        let bind =
            |binder: &mut Self| binder.in_clause(clause, |binder| binder.procedure_call(call));
        let expr = self.in_scope(bind).map_err(|error| self.locate(error, call.location))?;
        if !self.draft.subqueries.is_empty() {
            bail!(FEATURE_NOT_SUPPORTED, "cannot use subquery in CALL argument");
        }
        let Op::Call(Callee::Sql(procedure), _) = expr.op else { return Err(malformed()) };
        let targets = expr.args.into_iter().map(|expr| TargetEntry { name: "".into(), expr });
        let selected = Selected { plan: Plan::unit(), targets: targets.collect() };
        let function = self.signature.function.take();
        let arguments = self.finish(Verb::Select, selected);
        self.signature.function = function;
        let column = |(at, field): (usize, tarn_types::Field)| Column {
            name: field.name,
            ty: field.ty,
            typmod: -1,
            origin: None,
            format: Format::Text,
            collation: None,
            domain: procedure.result_domain(at),
        };
        let columns = || procedure.result_fields().enumerate().map(column).collect();
        Ok(Command::Call(Call {
            columns: procedure.has_output_parameters().then(columns),
            outputs: self.output_places(&procedure, &call.args),
            arguments: arguments?,
            procedure,
        }))
    }

    /// Returns the variable, if any, that is given for each output parameter.
    fn output_places(&self, procedure: &Function, args: &[Node]) -> Vec<Option<Place>> {
        let named = |name: &str| {
            let mut all = args.iter().filter_map(|arg| contents!(arg, NamedArgExpr).ok());
            all.find(|arg| arg.name == name)?.arg.as_deref()
        };
        let place = |arg: &Node| match inner(arg).ok()? {
            NodeEnum::ParamRef(parameter) => self.place_named(&[&format!("${}", parameter.number)]),
            NodeEnum::ColumnRef(column) => self
                .place_named(&column.fields.iter().map(string).collect::<Result<Vec<_>>>().ok()?),
            _ => None,
        };
        let parameters = procedure.parameters().into_iter().enumerate();
        parameters
            .filter(|(_, parameter)| parameter.output.is_some())
            .map(|(at, parameter)| place(named(parameter.name).or(args.get(at))?))
            .collect()
    }

    pub(super) fn do_statement(&self, statement: &ast::DoStmt) -> Result<Command> {
        let mut source = None;
        let mut language = None;
        for option in options(&statement.args) {
            let (name, option) = option?;
            let value = if name == "as" { &mut source } else { &mut language };
            if value.replace(literal(child(&option.arg)?)?).is_some() {
                bail!(SYNTAX_ERROR, "conflicting or redundant options");
            }
        }
        let Some(sql) = source else { bail!(SYNTAX_ERROR, "no inline code specified") };
        if language.as_deref().map(language_named).transpose()? == Some(Language::Sql) {
            bail!(FEATURE_NOT_SUPPORTED, "language \"sql\" does not support inline code execution");
        }
        Ok(Command::Do(Arc::new(Function {
            language: Language::PlPgSql,
            results: vec![(String::new(), Type::VOID)],
            body: StoredSql { sql, ..StoredSql::default() },
            ..Function::new("inline_code_block", Access::of(self.env.auth().role()))
        })))
    }

    /// Binds a query that has a special role in its code, if the statement is one.
    pub(crate) fn code_query(&mut self, tree: &NodeEnum) -> Result<Option<Command>> {
        let NodeEnum::SelectStmt(select) = tree else { return Ok(None) };
        Ok(Some(match self.signature.role.clone() {
            None | Some(SqlRole::Expression | SqlRole::Statement) => return Ok(None),
            Some(SqlRole::Cursor) => {
                let (program, row_tables) = self.cursor_program(select)?;
                Command::Declare {
                    program,
                    row_tables,
                    name: String::new(),
                    scroll: None,
                    hold: false,
                }
            }
            Some(SqlRole::PartAssignment(place)) => {
                let expr = self.in_scope(|binder| binder.part_assignment(&place, select))?;
                let targets = vec![TargetEntry { name: "".into(), expr }];
                Command::Query(self.finish(Verb::Select, Selected { plan: Plan::unit(), targets })?)
            }
        }))
    }

    fn part_assignment(
        &mut self,
        place: &Place,
        select: &ast::SelectStmt,
    ) -> Result<tarn_plan::Expr> {
        let [path, value] = &select.target_list[..] else {
            bail!(
                SYNTAX_ERROR,
                "assignment source returned {} columns",
                select.target_list.len() - 1
            )
        };
        let [path, value] = [path, value].map(|target| child(&contents!(target, ResTarget)?.val));
        let NodeEnum::AIndirection(path) = inner(path?)? else {
            bail!(SYNTAX_ERROR, "syntax error in the target of an assignment")
        };
        self.in_clause(EnclosingClause::plain("assignments"), |binder| {
            let whole = binder.place_value(place)?;
            let name = place.field.clone().unwrap_or_else(|| binder.variable_name(place.variable));
            let column = Attribute::new(&name, whole.ty, whole.typmod);
            let value = binder.expr(value?)?;
            binder.draft.assigns_by_text = true;
            binder.with_subject(whole, |binder, whole| {
                binder.with_part(whole.clone(), &column, &path.indirection, value)
            })
        })
    }
}
