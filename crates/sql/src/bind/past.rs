//! Binding the two calls that stand for a table: `tarn.as_of(table, point)`, which has the rows and
//! the definition that a table had, and `read_parquet(path)`.
//!
//! The arguments decide the columns, so they are worked out here, and the statement is bound again
//! each time that it runs. Only that binding holds the point: a cached plan keeps no versions.

use std::sync::Arc;

use pg_query::protobuf as ast;
use pg_query::{Node, NodeEnum};
use tarn_mvcc::{LockMode, View};
use tarn_types::{Error, Result, Type, Value, bail, err};

use super::from::alias_name;
use super::locking::Source;
use super::scope::{Clause, Target};
use super::source::Names;
use super::syntax::inner;
use super::{Binder, Selected};
use crate::access::{Privileges, denied_to};
use crate::catalog::{Catalog, Oid, Table, no_relation, system};
use crate::exec::{Execution, Running};
use crate::expr::{Callee, Expr, Op};
use crate::history::{Past, When};
use crate::plan::{Plan, Verb};
use crate::table::Storage;

impl Binder<'_> {
    /// Returns `None` if the item calls any other function.
    pub fn table_call(&mut self, item: &ast::RangeFunction) -> Result<Option<Plan>> {
        let Some(call) = only_call(item) else { return Ok(None) };
        let name = self.object_name(&call.funcname)?;
        let (schema, bind): (_, fn(&mut Self, &[Node]) -> _) = match name.name.as_str() {
            "as_of" => (Oid::TARN, Self::past_table),
            "read_parquet" => (Oid::PG_CATALOG, Self::file_table),
            _ => return Ok(None),
        };
        if !self.function_schemas(&name)?.contains(&schema) {
            return Ok(None);
        }
        let is_bare = call.over.is_none() && call.agg_filter.is_none() && call.agg_order.is_empty();
        if !is_bare || call.agg_distinct || item.ordinality || !item.coldeflist.is_empty() {
            return Err(Error::unsupported(format_args!("a clause other than an alias on {name}")));
        }
        let (table, when) = bind(self, &call.args).map_err(|it| self.locate(it, call.location))?;
        let (storage, alias) = (Storage::newest(&table), alias_name(&item.alias, &name.name));
        let (source, relation) = self.use_storage(table, storage, when, alias);
        self.add_item(relation, &item.alias, Source::unlockable(alias, "the past or a file"))?;
        Ok(Some(Plan::scan(source)))
    }

    fn file_table(&mut self, args: &[Node]) -> Result<(Arc<Table>, When)> {
        let [path] = args else {
            bail!(UNDEFINED_FUNCTION, "read_parquet takes the path of a file or a folder")
        };
        if !self.context.authority_of(self.accessor())?.includes(Oid::READ_SERVER_FILES) {
            return Err(denied_to(
                "read a file",
                format_args!("privileges of the \"pg_read_server_files\" role"),
            ));
        }
        let Some(path) = self.argument(path, Type::TEXT)?.filter(|path| !path.is_null()) else {
            bail!(INVALID_PARAMETER_VALUE, "read_parquet needs its path as a constant");
        };
        Ok((Arc::new(self.context.lake()?.table_of_files(path.as_str()?)?), When::Now))
    }

    fn past_table(&mut self, args: &[Node]) -> Result<(Arc<Table>, When)> {
        let [table, point] = args else {
            bail!(UNDEFINED_FUNCTION, "tarn.as_of takes a table's name and a point")
        };
        let Some(table) = self.argument(table, Type::TEXT)?.filter(|name| !name.is_null()) else {
            bail!(INVALID_PARAMETER_VALUE, "tarn.as_of needs its table's name as a constant");
        };
        let name = system::relation_name(self.context.catalog(), table.as_str()?)?;
        let name = self.qualify_past_table(name)?;
        let point = self.argument(point, Type::TIMESTAMPTZ)?;
        let view = match point.map(|point| self.context.past_at(&point)).transpose()? {
            Some(Past::Lake(snapshot)) => {
                // The statement's own snapshot may be older than the lake's.
                let (catalog, view) =
                    (Catalog(self.context, None), self.context.transaction.newest_view());
                let table = catalog.find_in_lake(&view, snapshot, &name)?.into_table()?;
                self.require(&table, Privileges::SELECT)?;
                return Ok((table, self.when(Some(view))));
            }
            Some(Past::Whole(view)) => Some(view),
            None => None,
        };
        // Until the parameters are known, the newest definition stands in.
        let catalog =
            view.as_ref().map_or(self.context.catalog(), |it| Catalog(self.context, Some(it)));
        let table = catalog.find(&name)?.ok_or_else(|| match view {
            Some(_) => err!(UNDEFINED_TABLE, "relation \"{name}\" did not exist at that point"),
            None => no_relation(&name),
        })?;
        let table = catalog.behind_alias(table, LockMode::AccessShare)?.into_table()?;
        if catalog.is_of_another_session(&table)? {
            bail!(FEATURE_NOT_SUPPORTED, "cannot access temporary tables of other sessions");
        }
        self.require(&table, Privileges::SELECT)?;
        Ok((table, self.when(view)))
    }

    fn when(&self, view: Option<View>) -> When {
        view.filter(|_| self.signature.arguments.is_some()).map_or(When::Unopened, When::Past)
    }

    /// Works out an argument that is text, or else of type `other`. Returns `None` if it needs
    /// parameters that are not known yet.
    fn argument(&mut self, node: &Node, other: Type) -> Result<Option<Value>> {
        // Unlike the rest of the statement, this does run.
        let was_trusted = std::mem::take(&mut self.signature.is_trusted);
        let value = self.checked_argument(node, other);
        self.signature.is_trusted = was_trusted;
        value
    }

    fn checked_argument(&mut self, node: &Node, other: Type) -> Result<Option<Value>> {
        let mut binder = Binder::new(self.context, self.text, self.signature, self.view);
        binder.view_owner = self.view_owner;
        let expr = binder.in_scope(|binder| {
            let expr = binder.in_clause(Clause::plain("this argument"), |it| it.expr(node))?;
            let is_text = expr.ty == Type::UNKNOWN || expr.ty.category() == 'S';
            binder.argument_of("the call", expr, if is_text { Type::TEXT } else { other })
        })?;
        // Stored text is bound even to be shown, and would then run as whoever looks at it.
        if !matches!(self.names, Names::Current) && !is_harmless(&expr) {
            return Err(Error::unsupported(
                "a subquery, a user's function or a volatile call in this argument of a stored query",
            ));
        }
        let needs_parameters = uses_parameters(&expr) && !binder.signature.types.is_empty();
        let arguments = binder.signature.arguments.clone();
        if needs_parameters && arguments.is_none() {
            return Ok(None);
        }
        let (targets, function) =
            (vec![Target { name: "".into(), expr }], binder.signature.function.take());
        let program = binder.finish(Verb::Select, Selected { plan: Plan::unit(), targets });
        self.signature.function = function;
        let view = self.view.map_or_else(|| self.context.transaction.newest_view(), View::clone);
        let context = self.context.shared()?;
        let mut row = Vec::new();
        Running::new(Execution::new(context, view, program?, arguments.unwrap_or_default()))
            .next(&mut row)?;
        Ok(row.pop())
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

fn uses_parameters(expr: &Expr) -> bool {
    matches!(expr.op, Op::Parameter(_) | Op::Subquery { .. })
        || expr.args.iter().any(uses_parameters)
}
