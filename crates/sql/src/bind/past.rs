//! Binding `tarn.as_of(table, point)`: one table with the rows and the definition that it had.
//!
//! The point decides the columns, so it is worked out here, and the statement is bound again each
//! time that it runs. Only that binding holds the point: a cached plan keeps no versions.

use pg_query::protobuf as ast;
use pg_query::{Node, NodeEnum};
use tarn_mvcc::View;
use tarn_types::{Error, Result, Type, Value, bail, err};

use super::from::alias_name;
use super::locking::Source;
use super::scope::{Clause, Target};
use super::syntax::inner;
use super::{Binder, Selected};
use crate::catalog::{Catalog, Oid, no_relation, system};
use crate::exec::{Execution, Running};
use crate::expr::{Expr, Op};
use crate::history::When;
use crate::plan::{Plan, Verb};
use crate::table::Storage;

impl Binder<'_> {
    /// Returns `None` if the item calls any other function.
    pub fn past_item(&mut self, item: &ast::RangeFunction) -> Result<Option<Plan>> {
        let Some(call) = only_call(item) else { return Ok(None) };
        let (name, catalog) = (self.object_name(&call.funcname)?, self.context.catalog());
        if name.name != "as_of" || !catalog.schemas_for(&name)?.contains(&Oid::TARN) {
            return Ok(None);
        }
        let [table, point] = &call.args[..] else {
            bail!(UNDEFINED_FUNCTION, "tarn.as_of takes a table's name and a point");
        };
        let is_bare = call.over.is_none() && call.agg_filter.is_none() && call.agg_order.is_empty();
        if !is_bare || call.agg_distinct || item.ordinality || !item.coldeflist.is_empty() {
            return Err(Error::unsupported("a clause other than an alias on tarn.as_of"));
        }
        self.past_table(item, table, point).map(Some).map_err(|it| self.locate(it, call.location))
    }

    fn past_table(
        &mut self,
        item: &ast::RangeFunction,
        table: &Node,
        point: &Node,
    ) -> Result<Plan> {
        let Some(table) = self.argument(table, Type::TEXT)?.filter(|name| !name.is_null()) else {
            bail!(INVALID_PARAMETER_VALUE, "tarn.as_of needs its table's name as a constant");
        };
        let point = self.argument(point, Type::TIMESTAMPTZ)?;
        let view = point.map(|it| self.context.view_at(&self.context.point(&it)?)).transpose()?;
        // Until the parameters are known, the newest definition stands in.
        let catalog =
            view.as_ref().map_or(self.context.catalog(), |it| Catalog(self.context, Some(it)));
        let name = system::relation_name(catalog, table.as_str()?)?;
        let table = catalog.find(&name)?.ok_or_else(|| match view {
            Some(_) => err!(UNDEFINED_TABLE, "relation \"{name}\" did not exist at that point"),
            None => no_relation(&name),
        })?;
        let table = table.into_table()?;
        if catalog.is_of_another_session(&table)? {
            bail!(FEATURE_NOT_SUPPORTED, "cannot access temporary tables of other sessions");
        }
        let is_running = self.signature.arguments.is_some();
        let when = view.filter(|_| is_running).map_or(When::Unopened, When::Past);
        let (storage, alias) = (Storage::newest(&table), alias_name(&item.alias, "as_of"));
        let (source, relation) = self.use_storage(table, storage, when, alias);
        self.add_item(relation, &item.alias, Source::unlockable(alias, "the past"))?;
        Ok(Plan::scan(source))
    }

    /// Works out an argument that is text, or else of type `other`. Returns `None` if it needs
    /// parameters that are not known yet.
    fn argument(&mut self, node: &Node, other: Type) -> Result<Option<Value>> {
        let mut binder = Binder::new(self.context, self.text, self.signature, self.view);
        let expr = binder.in_scope(|binder| {
            let expr = binder.in_clause(Clause::plain("tarn.as_of"), |it| it.expr(node))?;
            let is_text = expr.ty == Type::UNKNOWN || expr.ty.category() == 'S';
            binder.argument_of("tarn.as_of", expr, if is_text { Type::TEXT } else { other })
        })?;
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

fn uses_parameters(expr: &Expr) -> bool {
    matches!(expr.op, Op::Parameter(_) | Op::Subquery { .. })
        || expr.args.iter().any(uses_parameters)
}
