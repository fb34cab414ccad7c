//! Binding and running the SQL in the code.

use super::element::element_change;
use std::sync::Arc;

use tarn_bind::code::{Into, Query, Shape, SqlId, SqlRole, Variables};
use tarn_bind::{Bound, Command, Signature, Statement};
use tarn_catalog::IntoSql;
use tarn_plan::{Callee, Column, Step, Verb};
use tarn_types::{Error, Field, Result, Type, Value, Volatility, bail, err, quote_literal};

use super::variable::convert;
use super::{Frame, Typed};
use crate::exec::{Execution, Running};
use crate::portal::Portals;
use crate::routine::{self, nested};
use crate::transaction::{CodePlan, Context, Prepared, SimpleExpr, Validity, Work};
use crate::utility::RowSink;

/// A statement whose locks are held, and its parameters.
pub(super) struct Ready {
    pub plan: Arc<CodePlan>,
    pub parameters: Vec<Value>,
    pub source: Source,
}

/// What the context of an error says of a piece of SQL.
#[derive(Clone)]
pub(super) struct Source {
    text: Arc<str>,
    is_statement: bool,
}

impl Source {
    pub fn blame(&self, mut error: Error) -> Error {
        error.position = None;
        let noun = if self.is_statement { "SQL statement" } else { "PL/pgSQL expression" };
        error.within(format_args!("{noun} \"{}\"", self.text))
    }
}

fn prepare(
    context: &Context,
    statement: Statement,
    signature: Signature,
    shapes: &[Shape],
) -> Result<CodePlan> {
    let prepared = Prepared::new(context, statement, signature)?.cached(&context.connection)?;
    let bound = prepared.last_bound();
    let columns = match &bound.command {
        Command::Declare { program, name, .. } if name.is_empty() => program.columns.clone(),
        Command::Fetch { .. } => Portals::of(&context.connection).columns_of(&bound),
        _ => bound.columns.clone(),
    };
    Ok(CodePlan {
        validity: prepared.validity(),
        shapes: bound
            .variables
            .iter()
            .map(|&variable| (variable, shapes[variable.0].clone()))
            .collect(),
        fields: fields_of(columns.as_deref().unwrap_or_default()),
        columns,
        simple: simple_expr(&bound),
        prepared,
        bound,
    })
}

pub(super) fn fields_of(columns: &[Column]) -> Arc<[Field]> {
    columns.iter().map(|column| Field::new(&column.name, column.ty)).collect()
}

fn too_many_rows() -> Error {
    err!(TOO_MANY_ROWS, "query returned more than one row")
        .with_hint("Make sure the query returns a single row, or use LIMIT 1.")
}

fn simple_expr(bound: &Bound) -> Option<SimpleExpr> {
    let Command::Query(program) = &bound.command else { return None };
    let ([expr], Step::Values(values)) = (&program.query.outputs[..], &program.query.plan.step)
    else {
        return None;
    };
    let is_simple = values.rows.len() == 1
        && program.labels.is_empty()
        && program.subqueries.is_empty()
        && !bound.binds_each_run;
    let calls_out = |callee: &Callee| match callee {
        Callee::Builtin(_) => false,
        Callee::Session(function) => function.volatility != Volatility::Immutable,
        // One that is marked IMMUTABLE may read tables all the same.
        Callee::Sql(_) => true,
    };
    is_simple.then(|| SimpleExpr {
        expr: expr.clone(),
        calls_out: program.calls().any(|(callee, _)| calls_out(callee)),
        is_impure: program.impurity().is_some(),
        element_change: element_change(expr),
    })
}

impl Frame<'_> {
    fn source(&self, id: SqlId) -> Source {
        let sql = &self.code.sql[id.0];
        let is_statement = matches!(sql.role, SqlRole::Statement | SqlRole::Cursor);
        Source { text: sql.shown.clone(), is_statement }
    }

    /// Returns a plan that is fit to run, with its locks held.
    pub(super) fn plan(&mut self, id: SqlId) -> Result<Arc<CodePlan>> {
        let slot = &self.compiled.plans[id.0];
        let cached = slot.lock().clone();
        let context = &self.evaluator.context;
        if let Some(plan) = cached
            && plan.shapes.iter().all(|(variable, shape)| self.shapes[variable.0] == *shape)
            && match plan.simple {
                Some(_) => {
                    *self.validity.get_or_insert_with(|| Validity::now(context)) == plan.validity
                }
                None => plan.prepared.is_fit(context)?,
            }
        {
            return Ok(plan);
        }
        self.validity = None;
        let bind = || {
            let statements =
                tarn_bind::parse_counted(&self.code.sql[id.0].text, &context.connection.memory)?;
            let Ok::<[_; 1], _>([statement]) = statements.try_into() else {
                bail!(SYNTAX_ERROR, "the text must be exactly one statement");
            };
            let code = self.compiled.code.clone();
            let variables = Variables { code, sql: id, shapes: self.shapes[..].into() };
            let signature =
                Signature::of_code(variables).in_trigger(self.compiled.transition.clone());
            prepare(context, statement, signature, &self.shapes)
        };
        let plan = Arc::new(bind().map_err(|error| self.source(id).blame(error))?);
        *slot.lock() = Some(plan.clone());
        Ok(plan)
    }

    fn with_variables(&self, id: SqlId, plan: Arc<CodePlan>) -> Ready {
        let read = &plan.bound.variables;
        let mut parameters = vec![Value::Null; read.last().map_or(0, |last| last.0 + 1)];
        read.iter().for_each(|&variable| parameters[variable.0] = self.value(variable).clone());
        Ready { plan, parameters, source: self.source(id) }
    }

    pub(super) fn eval(&mut self, id: SqlId) -> Result<Typed> {
        let plan = self.plan(id)?;
        self.eval_plan(id, plan)
    }

    pub(super) fn eval_plan(&mut self, id: SqlId, plan: Arc<CodePlan>) -> Result<Typed> {
        let Some(simple) = &plan.simple else {
            return self.eval_query(self.with_variables(id, plan));
        };
        self.prepare_evaluator(simple)?;
        Ok((self.evaluator.eval(&simple.expr)?, simple.expr.ty))
    }

    /// Takes a snapshot for an expression, if it needs one.
    pub(super) fn prepare_evaluator(&mut self, simple: &SimpleExpr) -> Result<()> {
        if simple.calls_out {
            self.validity = None;
            if self.function.volatility == Volatility::Volatile {
                self.evaluator.view = self.context().transaction.view(false).sql()?;
            }
        }
        if simple.is_impure {
            self.forbid_caching();
        }
        Ok(())
    }

    /// Keeps the call's result out of the caches, since more than its snapshot has a part in it.
    pub(super) fn forbid_caching(&self) {
        if self.evaluator.view.is_recorded() {
            self.evaluator.view.mark_uncacheable();
        }
    }

    fn eval_query(&mut self, ready: Ready) -> Result<Typed> {
        let ty = match &ready.plan.fields[..] {
            [only] => only.ty,
            fields => bail!(SYNTAX_ERROR, "query returned {} columns", fields.len()),
        };
        match self.first_row(ready, 2)? {
            (_, 2..) => bail!(CARDINALITY_VIOLATION, "query returned more than one row"),
            (row, _) => Ok((row.and_then(|mut row| row.pop()).unwrap_or_default(), ty)),
        }
    }

    pub(super) fn eval_as(&mut self, id: SqlId, ty: Type) -> Result<Value> {
        let value = self.eval(id)?;
        convert(self.context(), value, ty.into())
    }

    pub(super) fn holds(&mut self, condition: SqlId) -> Result<bool> {
        Ok(matches!(self.eval_as(condition, Type::BOOL)?, Value::Bool(true)))
    }

    /// Evaluates an expression to what its type prints.
    pub(super) fn eval_text(&mut self, id: SqlId) -> Result<Option<String>> {
        let (value, ty) = self.eval(id)?;
        (!value.is_null()).then(|| ty.to_text(&value, &**self.context())).transpose()
    }

    /// Makes a query ready to run. A dynamic text may have several statements or none, of which all but
    /// the last run here.
    pub(super) fn ready(&mut self, query: &Query, role: SqlRole) -> Result<Option<Ready>> {
        let (text, arguments) = match query {
            Query::Static(id) => {
                return self.plan(*id).map(|plan| Some(self.with_variables(*id, plan)));
            }
            Query::Dynamic { text, arguments } => (self.eval_text(*text)?, arguments),
        };
        let Some(text) = text else {
            bail!(NULL_VALUE_NOT_ALLOWED, "query string argument of EXECUTE is null")
        };
        let arguments: Vec<_> = arguments.iter().map(|id| self.eval(*id)).collect::<Result<_>>()?;
        let (parameters, types): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        let source = Source { text: text.into(), is_statement: true };
        let statements = tarn_bind::parse_counted(&source.text, &self.context().connection.memory)?;
        if statements.len() != 1 && matches!(role, SqlRole::Cursor) {
            bail!(INVALID_CURSOR_DEFINITION, "cannot open multi-query plan as cursor");
        }
        let mut last = None;
        for statement in statements {
            if let Some(earlier) = last.take() {
                self.run(earlier, u64::MAX, &mut |_| Ok(()))?;
            }
            let signature = Signature::of_dynamic(types.clone(), role.clone())
                .in_trigger(self.compiled.transition.clone());
            let plan = prepare(self.context(), statement, signature, &[])
                .map_err(|error| source.blame(error))?;
            last = Some(Ready {
                plan: plan.into(),
                parameters: parameters.clone(),
                source: source.clone(),
            });
        }
        Ok(last)
    }

    pub(super) fn start(&self, plan: &CodePlan, parameters: Vec<Value>) -> Result<Execution> {
        plan.prepared.start(&plan.bound, self.context(), parameters, self.shared_view())
    }

    /// Runs a statement, and returns how many rows it gave or changed. A query that changes nothing stops
    /// after `limit` rows.
    pub(super) fn run(
        &mut self,
        Ready { plan, parameters, source }: Ready,
        limit: u64,
        rows: &mut RowSink,
    ) -> Result<u64> {
        self.validity = None;
        self.position.set_statement(source.is_statement.then(|| source.text.clone()));
        let context = self.context();
        let run = || {
            let Command::Query(program) = &plan.bound.command else {
                let tag = nested::run_utility(
                    context,
                    self.function,
                    &plan.prepared,
                    &plan.bound,
                    parameters,
                    rows,
                )?;
                return Ok(tag.rows());
            };
            let _work = context.during(Work::Statement(plan.bound.clone()));
            let mut running = Running::new(self.start(&plan, parameters)?);
            let mut row = Vec::new();
            while (running.count < limit || program.changes_rows()) && running.next(&mut row)? {
                if program.columns.is_some() {
                    rows(&row)?;
                }
            }
            Ok(running.count)
        };
        let outcome = run();
        self.position.set_statement(None);
        let count = outcome.map_err(|error| source.blame(error))?;
        if !matches!(plan.bound.command, Command::Query(_)) {
            self.follow_altered_types()?;
        }
        Ok(count)
    }

    /// Also returns the number of rows, as far as the statement has run.
    fn first_row(&mut self, ready: Ready, limit: u64) -> Result<(Option<Vec<Value>>, u64)> {
        let mut first = None;
        let mut count = 0;
        self.run(ready, limit, &mut |row| {
            count += 1;
            first.get_or_insert_with(|| row.to_vec());
            Ok(())
        })?;
        Ok((first, count))
    }

    pub(super) fn perform(&mut self, id: SqlId) -> Result<()> {
        let plan = self.plan(id)?;
        self.row_count = self.run(self.with_variables(id, plan), u64::MAX, &mut |_| Ok(()))?;
        self.set_found(self.row_count > 0);
        Ok(())
    }

    /// Runs a statement of SQL, or EXECUTE.
    pub(super) fn run_statement(&mut self, query: &Query, into: Option<&Into>) -> Result<()> {
        let is_static = matches!(query, Query::Static(_));
        let ready = self.ready(query, SqlRole::Statement)?;
        let no_data = || err!(SYNTAX_ERROR, "INTO used with a command that cannot return data");
        let Some(ready) = ready else {
            self.row_count = 0;
            return into.map_or(Ok(()), |_| Err(no_data()));
        };
        let plan = ready.plan.clone();
        let verb = if let Command::Query(program) = &plan.bound.command {
            Some(program.verb)
        } else {
            None
        };
        match (into, &plan.columns) {
            (Some(_), None) => return Err(no_data()),
            (None, Some(_)) if is_static => {
                let mut error = err!(SYNTAX_ERROR, "query has no destination for result data");
                let hint = "If you want to discard the results of a SELECT, use PERFORM instead.";
                error.hint = (verb == Some(Verb::Select)).then(|| hint.to_owned());
                return Err(error);
            }
            (None, _) => self.row_count = self.run(ready, u64::MAX, &mut |_| Ok(()))?,
            (Some(Into { targets, is_strict }), Some(_)) => {
                let wants_one =
                    *is_strict || (is_static && verb.is_some_and(|verb| verb != Verb::Select));
                let is_counted = wants_one || self.context().extra_check("too_many_rows").is_some();
                let limit = if is_static { 1 + u64::from(is_counted) } else { u64::MAX };
                let shown = (self.code.prints_strict_parameters && wants_one)
                    .then(|| ready.parameters.clone());
                let (row, count) = self.first_row(ready, limit)?;
                self.row_count = count;
                if (count == 0 && *is_strict) || (count > 1 && wants_one) {
                    let mut error = match count {
                        0 => err!(NO_DATA_FOUND, "query returned no rows"),
                        _ => too_many_rows(),
                    };
                    error.detail = shown
                        .map_or(Ok(None), |values| self.describe_parameters(&plan, &values))?;
                    return Err(error);
                }
                if count > 1 && is_static {
                    self.context().report_extra("too_many_rows", too_many_rows)?;
                }
                self.assign_row(targets, &plan.fields, row)?;
            }
        }
        if is_static && verb.is_some() {
            self.set_found(self.row_count > 0);
        }
        Ok(())
    }

    fn describe_parameters(&self, plan: &CodePlan, values: &[Value]) -> Result<Option<String>> {
        let variables = plan.bound.variables.iter().map(|variable| {
            let column = &self.code.variables[variable.0].column;
            let ty = if let Shape::Type(ty) = self.shapes[variable.0] { ty } else { column.ty };
            (column.name.clone(), variable.0, ty)
        });
        let numbered = plan.prepared.parameter_types.iter().enumerate();
        let mut items = Vec::new();
        for (name, at, ty) in
            variables.chain(numbered.map(|(at, &ty)| (format!("${}", at + 1), at, ty)))
        {
            items.push(match &values[at] {
                Value::Null => format!("{name} = NULL"),
                value => {
                    format!("{name} = {}", quote_literal(&ty.to_text(value, &**self.context())?))
                }
            });
        }
        Ok((!items.is_empty()).then(|| format!("parameters: {}", items.join(", "))))
    }

    /// Runs CALL or DO, which may end the transaction if this code may.
    pub(super) fn call_procedure(&mut self, id: SqlId) -> Result<()> {
        let plan = self.plan(id)?;
        let Ready { plan, parameters, source } = self.with_variables(id, plan);
        nested::require_allowed(self.function, &plan.prepared, &plan.bound.command)?;
        let mut targets = Vec::new();
        if let Command::Call(call) = &plan.bound.command {
            for (place, field) in call.outputs.iter().zip(&*plan.fields) {
                let Some(place) = place else {
                    bail!(
                        SYNTAX_ERROR,
                        "procedure parameter \"{}\" is an output parameter but corresponding argument is not writable",
                        field.name
                    );
                };
                self.code.variables[place.variable.0].require_assignable()?;
                targets.push((place, field.ty));
            }
        }
        self.validity = None;
        self.position.set_statement(Some(source.text.clone()));
        let context = self.context().clone();
        let control = self.control.as_deref_mut().filter(|_| self.savepoints == 0);
        let outputs = routine::call(&context, &plan.prepared, &plan.bound, parameters, control);
        self.position.set_statement(None);
        let outputs = outputs.map_err(|error| source.blame(error))?;
        self.follow_transaction();
        self.follow_altered_types()?;
        let mut outputs = targets.into_iter().zip(outputs.into_iter().flatten());
        outputs.try_for_each(|((place, ty), value)| self.assign(place, (value, ty)))
    }

    pub(super) fn end_transaction(&mut self, commits: bool, chain: bool) -> Result<()> {
        let Some(control) = &mut self.control else {
            bail!(INVALID_TRANSACTION_TERMINATION, "invalid transaction termination");
        };
        if self.savepoints > 0 {
            let verb = if commits { "commit" } else { "roll back" };
            bail!(
                INVALID_TRANSACTION_TERMINATION,
                "cannot {verb} while a subtransaction is active"
            );
        }
        control.restart(commits, chain)?;
        self.follow_transaction();
        self.follow_altered_types()
    }

    /// Goes on in the session's present transaction.
    fn follow_transaction(&mut self) {
        if let Some(control) = &mut self.control {
            self.evaluator.context = control.context();
            self.evaluator.view = self.context().transaction.newest_view();
            self.validity = None;
        }
    }
}
