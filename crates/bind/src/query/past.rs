//! Binding the calls that stand for a table: `tarn.as_of(table, point)`, which has the rows and the
//! definition that a table had, and those that read files.
//!
//! The arguments decide the columns, so they are worked out here, and the statement is bound again
//! each time that it runs. Only that binding holds the point: a cached plan keeps no versions. A
//! volatile argument runs only for an execution, and only once, however often the statement is
//! bound for that execution.

use std::sync::Arc;

use pg_query::{NodeEnum, protobuf as ast};
use tarn_catalog::{FileFormat, Name, Oid, Past, Privileges, Relation, Storage, no_relation};
use tarn_mvcc::{LockMode, View};
use tarn_plan::{Callee, Expr, Op, Plan, Verb, When};
use tarn_types::{Error, Result, Type, Value, bail, err};

use super::from::alias_name;
use crate::binder::{
    BindMode, Binder, EnclosingClause, LockSource, NameResolution, Selected, Shown, TargetEntry,
};
use crate::parse::{child, inner};

/// The value of an argument, or why it has none yet.
pub(super) enum TableArgument {
    Known(Value),
    NeedsParameters,
    NeedsExecution,
}

impl TableArgument {
    /// Returns the value of an argument without which the columns are not known. `wanted` is the
    /// message that asks for a constant.
    pub fn required(self, wanted: &str) -> Result<Value> {
        match self {
            TableArgument::Known(value) if !value.is_null() => Ok(value),
            TableArgument::NeedsExecution => Err(not_executed()),
            _ => bail!(INVALID_PARAMETER_VALUE, "{wanted}"),
        }
    }
}

pub fn not_executed() -> Error {
    Error::unsupported("describing a table that a volatile call names, without executing it,")
}

/// Returns whether binding failed only because the statement is not being executed.
pub fn needs_execution(error: &Error) -> bool {
    error.message == not_executed().message
}

impl Binder<'_> {
    /// Returns `None` if the item calls any other function.
    pub fn table_call(&mut self, item: &ast::RangeFunction) -> Result<Option<Plan>> {
        let Some(call) = only_call(item) else { return Ok(None) };
        let name = self.object_name(&call.funcname)?;
        let format = FileFormat::of_function(&name.name);
        let schema = match format {
            Some(_) => Oid::PG_CATALOG,
            None if name.name == "as_of" => Oid::TARN,
            None => return Ok(None),
        };
        if !self.function_schemas(&name)?.contains(&schema) {
            return Ok(None);
        }
        let is_bare = call.over.is_none() && call.agg_filter.is_none() && call.agg_order.is_empty();
        let is_bare = is_bare && !call.func_variadic;
        if !is_bare || call.agg_distinct || item.ordinality || !item.coldeflist.is_empty() {
            return Err(Error::unsupported(format_args!("a clause other than an alias on {name}")));
        }
        let bound = match format {
            Some(format) => self.file_table(call, format).map(|table| (table, When::Now)),
            None => self.past_table(call),
        };
        let (table, when) = bound.map_err(|error| self.locate(error, call.location))?;
        let storage = Storage::newest(&table);
        let alias = alias_name(&item.alias, &name.name);
        let (source, mut relation) = self.use_storage(table, storage, when, alias);
        if schema == Oid::TARN {
            self.conceal_columns(self.accessor(), &source.table, &mut relation)?;
        }
        self.add_item(relation, &item.alias, LockSource::unlockable(alias, "the past or a file"))?;
        self.readable_rows(source, false).map(Some)
    }

    fn past_table(&mut self, call: &ast::FuncCall) -> Result<(Arc<Relation>, When)> {
        if call.args.len() != 2 {
            bail!(UNDEFINED_FUNCTION, "tarn.as_of takes a table's name and a point")
        }
        let name = self.argument(call, 0, Type::TEXT)?;
        let name = name.required("tarn.as_of needs its table's name as a constant")?;
        let name = self.env.catalog().parse_name(name.as_str()?)?;
        let name = self.qualify_past_table(name)?;
        let past = match self.argument(call, 1, Type::TIMESTAMPTZ)? {
            TableArgument::Known(point) => Some(self.env.past_at(&point)?),
            TableArgument::NeedsParameters | TableArgument::NeedsExecution => None,
        };
        let (table, view) = self.table_at(&name, past)?;
        self.require_of(self.accessor(), &table, Privileges::SELECT)?;
        match self.env.auth().require_past_of(&table, self.accessor()) {
            Err(denied) if self.checks_privileges() => return Err(denied),
            // A view can be made without the privilege, but must not show the old columns then.
            Err(denied) if self.is_recording() => {
                let (today, _) = self.table_at(&name, None).map_err(|_| denied)?;
                return Ok((today, When::Unopened));
            }
            _ => {}
        }
        let view = view.filter(|_| self.signature.arguments.is_some());
        Ok((table, view.map_or(When::Unopened, When::Past)))
    }

    /// Until the point is known, the newest definition stands in.
    fn table_at(&self, name: &Name, past: Option<Past>) -> Result<(Arc<Relation>, Option<View>)> {
        let view = match past {
            Some(Past::Lake(snapshot)) => {
                // The statement's own snapshot may be older than the lake's.
                let catalog = self.env.catalog().today();
                let view = self.env.transaction().newest_view();
                let table = catalog.find_in_lake(&view, snapshot, name)?.into_table()?;
                return Ok((table, Some(view)));
            }
            Some(Past::Whole(view)) => Some(view),
            None => None,
        };
        let catalog = view.as_ref().map_or(self.env.catalog(), |view| self.env.catalog().at(view));
        let table = catalog.find(name)?.ok_or_else(|| match view {
            Some(_) => err!(UNDEFINED_TABLE, "relation \"{name}\" did not exist at that point"),
            None => no_relation(name),
        })?;
        let table = catalog.behind_alias(table, LockMode::AccessShare)?.into_rows()?;
        if catalog.is_of_another_session(&table)? {
            bail!(FEATURE_NOT_SUPPORTED, "cannot access temporary tables of other sessions");
        }
        Ok((table, view))
    }

    /// Works out an argument that is text, or else of type `other`.
    pub(super) fn argument(
        &mut self,
        call: &ast::FuncCall,
        position: usize,
        other: Type,
    ) -> Result<TableArgument> {
        // Unlike the rest of the statement, the argument does run.
        let was_trusted = std::mem::take(&mut self.signature.is_trusted);
        let function = self.signature.function.clone();
        let mut binder = Binder::new(self.env, self.text, self.signature, self.view);
        binder.nesting.view_owner = self.nesting.view_owner;
        binder.names = std::mem::replace(&mut self.names, NameResolution::Current);
        // Even in a query that is only shown, the relations of an argument are really opened.
        let opened = self.mode.shown().and_then(|shown| shown.opened.take());
        if self.mode.shows() {
            binder.mode = std::mem::take(&mut self.mode);
        }
        let argument = binder.evaluate(call, position, other);
        self.names = binder.names;
        if let BindMode::Show(shown) = binder.mode {
            self.mode = BindMode::Show(Shown { opened, ..shown });
        }
        self.draft.depends_on.append(&mut binder.draft.depends_on);
        self.draft.variables.append(&mut binder.draft.variables);
        (self.signature.is_trusted, self.signature.function) = (was_trusted, function);
        argument
    }

    /// Runs an argument as a statement of its own.
    fn evaluate(
        &mut self,
        call: &ast::FuncCall,
        position: usize,
        other: Type,
    ) -> Result<TableArgument> {
        let node = match inner(&call.args[position])? {
            NodeEnum::NamedArgExpr(named) if other == Type::TEXT && position > 0 => {
                child(&named.arg)?
            }
            _ => &call.args[position],
        };
        let expr = self.in_scope(|binder| {
            let clause = EnclosingClause::plain("this argument");
            let expr = binder.in_clause(clause, |binder| binder.expr(node))?;
            let expr = if other == Type::TIMESTAMPTZ { binder.time_point(expr)? } else { expr };
            let is_text = expr.ty == Type::UNKNOWN || expr.ty.category() == 'S';
            binder.argument_of("the call", expr, if is_text { Type::TEXT } else { other })
        })?;
        // Stored text is bound even to be shown, and would then run as whoever looks at it.
        if !matches!(self.names, NameResolution::Current) && !is_harmless(&expr) {
            return Err(Error::unsupported(
                "a subquery, a user's function or a volatile call in this argument of a stored query",
            ));
        }
        let parameters = self.signature.arguments.clone();
        let has_parameters = !self.signature.types.is_empty() || !self.draft.variables.is_empty();
        if uses_parameters(&expr) && has_parameters && parameters.is_none() {
            return Ok(TableArgument::NeedsParameters);
        }
        let key = (call.location, position);
        let earlier = self.signature.volatile_arguments.clone().filter(|_| has_effects(&expr));
        match &earlier {
            None if has_effects(&expr) => return Ok(TableArgument::NeedsExecution),
            Some(earlier) if let Some(value) = earlier.lock().get(&key) => {
                return Ok(TableArgument::Known(value.clone()));
            }
            _ => {}
        }
        // The value is no result of the function whose body it is in.
        self.signature.function = None;
        let targets = vec![TargetEntry { name: "".into(), expr }];
        let program = self.finish(Verb::Select, Selected { plan: Plan::unit(), targets })?;
        let view = self.view.map_or_else(|| self.env.transaction().newest_view(), View::clone);
        let value = self.env.evaluate(program, view, parameters.unwrap_or_default())?;
        if let Some(earlier) = earlier {
            earlier.lock().insert(key, value.clone());
        }
        Ok(TableArgument::Known(value))
    }
}

fn only_call(item: &ast::RangeFunction) -> Option<&ast::FuncCall> {
    let [function] = &item.functions[..] else { return None };
    let NodeEnum::List(list) = inner(function).ok()? else { return None };
    match inner(list.items.first()?).ok()? {
        NodeEnum::FuncCall(call) => Some(call),
        _ => None,
    }
}

fn is_harmless(expr: &Expr) -> bool {
    let runs_sql = |part: &Expr| match &part.op {
        Op::Call(callee, _) | Op::Quantified { test: callee, .. } => {
            matches!(callee, Callee::Sql(_))
        }
        op => matches!(op, Op::Subquery { .. }),
    };
    !expr.is_volatile() && !expr.parts().any(runs_sql)
}

/// An uncorrelated subquery does not count as volatile, since it runs only once for its statement.
fn has_effects(expr: &Expr) -> bool {
    let is_volatile_query = |part: &Expr| matches!(part.op, Op::Subquery { volatile: true, .. });
    expr.is_volatile() || expr.parts().any(is_volatile_query)
}

fn uses_parameters(expr: &Expr) -> bool {
    matches!(expr.op, Op::Parameter(_) | Op::Subquery { .. })
        || expr.args.iter().any(uses_parameters)
}
