//! Binding calls that return rows or records, in a select list or in FROM.

use std::borrow::Cow;
use std::sync::Arc;
use tarn_catalog::Oid;
use tarn_catalog::{Attribute, Language};

use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_plan::{Callee, Expand, Expr, Op, Plan, Slot, Slots, Step};
use tarn_types::{Field, Function, Record, Result, Type, Value, bail};

use super::from::alias_name;
use crate::binder::{
    Binder, EnclosingClause, FromItem, LockSource, Shape, TargetEntry, check_target_count,
};
use crate::expr::{check_call_count, column_name};
use crate::parse::{contents, inner, location, malformed, refuse, required};

impl Binder<'_> {
    pub fn call(&mut self, call: &ast::FuncCall) -> Result<Expr> {
        let (expr, _) = self.shaped_call(call)?;
        let only_field = self.only_field(&expr)?;
        let value = match &expr.op {
            Op::Call(callee, _) if callee.returns_set() => self.set_call(expr)?,
            _ => expr,
        };
        let Some((name, typmod)) = only_field else { return Ok(value) };
        Ok(Expr { typmod, ..self.record(vec![TargetEntry { name: name.into(), expr: value }])? })
    }

    /// Binds a call. Also returns the name of the result, if it is one value and has a name of its
    /// own.
    fn shaped_call(&mut self, call: &ast::FuncCall) -> Result<(Expr, Option<String>)> {
        if call.agg_distinct && !call.agg_order.is_empty() {
            self.scope().subqueries.get_or_insert_default();
        }
        let expr = self.bare_call(call)?;
        let mut shape: Shape = match &expr.op {
            Op::Call(Callee::Sql(function), _) => self.result_shape(function)?,
            Op::Call(Callee::Session(function), types) => {
                function.columns_for(types).map(|(name, ty)| (name.into(), ty, -1, None)).collect()
            }
            Op::Call(Callee::Builtin(Function { columns, .. }), _) => {
                columns.iter().map(|&(name, ty)| (name.into(), ty, -1, None)).collect()
            }
            _ => Shape::new(),
        };
        if shape.len() > 1 {
            let table = match &expr.op {
                Op::Call(Callee::Sql(function), _) => function.followed_table(),
                _ => None,
            };
            return Ok((
                Expr::typed(expr.op, expr.args, Type::RECORD, self.shape_number(shape))
                    .declared_as(table),
                None,
            ));
        }
        Ok((expr, shape.pop().map(|(name, ..)| name).filter(|name| !name.is_empty())))
    }

    /// Hands a call that returns rows to the step that runs it, and returns the slot of its result.
    fn set_call(&mut self, call: Expr) -> Result<Expr> {
        let EnclosingClause { allows_sets, name, .. } = self.scope().clause;
        if !allows_sets {
            bail!(FEATURE_NOT_SUPPORTED, "set-returning functions are not allowed in {name}");
        }
        self.forbid_locking("set-returning functions in the target list")?;
        if let Some((slot, _)) = self.scope().set_calls.iter().find(|(_, known)| *known == call) {
            return Ok(call.stored_in(*slot));
        }
        let result = call.stored_in(self.next_slot());
        let slot = self.new_slot("", "value");
        self.scope().set_calls.push((slot, call));
        check_call_count(self.scope().set_calls.len(), "set-returning functions")?;
        Ok(result)
    }

    /// Adds the steps that run the set-returning functions met so far.
    pub fn expand_sets(&mut self, plan: Plan) -> Result<Plan> {
        Ok(expand(plan, std::mem::take(&mut self.scope().set_calls)))
    }

    pub fn reads_sets(&mut self, expr: &Expr) -> bool {
        let calls = &self.scope().set_calls;
        !calls.is_empty() && expr.reads_any(&calls.iter().map(|(slot, _)| *slot).collect())
    }

    /// Adds the steps for only those set-returning functions that `exprs` depend on.
    pub fn expand_sets_for<'e>(
        &mut self,
        plan: Plan,
        exprs: impl Iterator<Item = &'e Expr>,
    ) -> Plan {
        let mut needed: Slots = exprs.flat_map(Expr::slots).collect();
        let calls = &mut self.scope().set_calls;
        for (slot, call) in calls.iter().rev() {
            if needed.contains(slot) {
                needed.extend(call.slots());
            }
        }
        expand(plan, calls.extract_if(.., |(slot, _)| needed.contains(slot)).collect())
    }

    pub fn function_item(&mut self, item: &ast::RangeFunction) -> Result<Plan> {
        let mut nodes = Vec::new();
        for function in &item.functions {
            let [call, own] = &contents!(function, List)?.items[..] else {
                return Err(malformed());
            };
            let definitions = contents!(own, List).map_or(&item.coldeflist, |list| &list.items);
            nodes.extend(split_unnest(call).into_iter().map(|call| (call, definitions)));
        }
        if nodes.len() > 1 && !item.coldeflist.is_empty() {
            bail!(
                SYNTAX_ERROR,
                "ROWS FROM() with multiple functions cannot have a column definition list"
            );
        }
        if item.ordinality && !item.coldeflist.is_empty() {
            bail!(SYNTAX_ERROR, "WITH ORDINALITY cannot be used with a column definition list");
        }
        let alias = alias_name(&item.alias, column_name(&nodes.first().ok_or_else(malformed)?.0));
        let place = self.place_in_shown_text(location(inner(&nodes[0].0)?)).try_into().ok();
        if let Some((shown, place)) = self.mode.shown().zip(place).filter(|_| item.alias.is_none())
        {
            shown.unnamed_calls.push((place, alias.to_owned()));
        }
        let mut calls = Vec::new();
        let mut columns = Vec::new();
        let mut fields = Vec::new();
        let mut row = None;
        let mut has_rows = false;
        let mut row_type = None;
        for (node, definitions) in &nodes {
            let (call, own_name) = self.in_clause(
                EnclosingClause::plain("functions in FROM"),
                |binder| match inner(node)? {
                    NodeEnum::FuncCall(call) => binder
                        .shaped_call(call)
                        .map_err(|error| binder.locate(error, call.location)),
                    _ => Ok((binder.expr(node)?, None)),
                },
            )?;
            let mut call = self.output(call)?;
            self.pass_definitions(&mut call, definitions)?;
            self.define_results(&mut call, definitions)?;
            let plain = if nodes.len() == 1 { alias } else { column_name(node) };
            let name = own_name.as_deref().unwrap_or(plain);
            let slot = self.new_slot(alias, name);
            let first = columns.len();
            row_type = (nodes.len() == 1 && !item.ordinality && call.ty.is_composite())
                .then(|| Oid(call.ty.oid()));
            has_rows |= self.only_field(&call)?.is_some();
            match self.record_columns(call.stored_in(slot), definitions)? {
                None => columns.push(TargetEntry { name: name.into(), expr: call.stored_in(slot) }),
                Some(record) => {
                    for mut column in record {
                        if call.calls_sql()
                            && !definitions.is_empty()
                            && !column.expr.is_of_records()
                        {
                            let typmod = std::mem::replace(&mut column.expr.typmod, -1);
                            column.expr = self.fit(column.expr, typmod, false);
                        }
                        fields.push(column.expr.move_to(self.new_slot(alias, &column.name)));
                        columns.push(column);
                    }
                }
            }
            if let Op::Call(Callee::Sql(function), _) = &call.op
                && let Some(result) = self.result_layout(function)?
                && !function.results.is_empty()
            {
                let known = self.result_columns(&result, columns.split_off(first));
                columns.extend(known.columns);
                if nodes.len() == 1 && !item.ordinality && !item.is_rowsfrom {
                    row = known.row;
                    let place = self.place_in_shown_text(location(inner(node)?)).try_into().ok();
                    if let Some((shown, place)) = self.mode.shown().zip(place) {
                        shown.calls.push((place, result.1, item.alias.is_some()));
                    }
                }
            }
            calls.push((slot, call));
        }
        let ordinality = item.ordinality.then(|| self.next_slot());
        if item.ordinality {
            columns.push(self.new_column(alias, "ordinality", Type::INT8, -1));
        }
        let relation = FromItem {
            is_scalar: fields.is_empty() && !has_rows,
            row,
            row_type,
            ..FromItem::new(alias, columns)
        };
        self.add_item(relation, &item.alias, LockSource::skipped(alias, "a function"))?;
        Ok(Plan::unit().then(Step::Expand(Arc::new(Expand { calls, ordinality }))).compute(fields))
    }

    /// Returns the columns that a function's result spreads into, if it is a record.
    fn record_columns(
        &mut self,
        result: Expr,
        definitions: &[Node],
    ) -> Result<Option<Vec<TargetEntry>>> {
        const LIST: &str = "a column definition list";
        if result.ty.is_composite() {
            if !definitions.is_empty() {
                bail!(
                    SYNTAX_ERROR,
                    "{LIST} is redundant for a function returning a named composite type"
                );
            }
            return self.all_fields(&result).map(Some);
        }
        match (self.fields(&result), result.ty == Type::RECORD, definitions.is_empty()) {
            (None, true, true) => {
                bail!(SYNTAX_ERROR, "{LIST} is required for functions returning \"record\"")
            }
            (fields, _, true) => return Ok(fields),
            (Some(_), ..) => {
                bail!(SYNTAX_ERROR, "{LIST} is redundant for a function with OUT parameters")
            }
            (None, false, _) => {
                bail!(SYNTAX_ERROR, "{LIST} is only allowed for functions returning \"record\"")
            }
            (None, true, false) => {}
        }
        let shape = self.column_definitions(definitions)?;
        let fields = shape.iter().map(|(name, ty, ..)| Field::new(name, *ty)).collect();
        let checked = Expr::new(Op::Conform(fields), vec![result], Type::RECORD);
        let typmod = self.shape_number(shape);
        Ok(self.fields(&Expr { typmod, ..checked }))
    }

    /// `json_to_record` and its kin take the columns as one more argument: a record of typmods.
    fn pass_definitions(&mut self, call: &mut Expr, definitions: &[Node]) -> Result<()> {
        if let Op::Call(Callee::Builtin(function), types) = &mut call.op
            && (function.name.contains("_to_record") || function.name.contains("_populate_record"))
            && !definitions.is_empty()
        {
            let columns = self.column_definitions(definitions)?.into_iter();
            let (fields, typmods): (Vec<_>, _) = columns
                .map(|(name, ty, typmod, _)| (Field::new(name, ty), Value::from(typmod)))
                .unzip();
            call.args.push(Expr::constant(Record::new(fields.into(), typmods)?, Type::RECORD));
            *types = types.iter().copied().chain([Type::RECORD]).collect();
        }
        Ok(())
    }

    /// A SQL function that returns `record` casts its columns to those of the list.
    fn define_results(&mut self, call: &mut Expr, definitions: &[Node]) -> Result<()> {
        if let Op::Call(Callee::Sql(function), _) = &mut call.op
            && matches!(function.results[..], [(_, Type::RECORD)])
            && function.language == Language::Sql
            && !function.has_output_parameters()
            && definitions.len() > 1
        {
            let mut variant = tarn_catalog::Function::clone(function);
            let columns = self.column_definitions(definitions)?.into_iter();
            variant.results = columns.map(|(name, ty, ..)| (name, ty)).collect();
            *function = self.env.catalog().function_variant(variant)?;
        }
        Ok(())
    }

    fn column_definitions(&mut self, definitions: &[Node]) -> Result<Shape> {
        let mut shape = Shape::new();
        for node in definitions {
            let column @ ast::ColumnDef { colname, .. } = &**contents!(node, ColumnDef)?;
            if shape.iter().any(|(earlier, ..)| earlier == colname) {
                bail!(DUPLICATE_COLUMN, "column name \"{colname}\" specified more than once");
            }
            let declared = self.recorded_type(required(&column.type_name)?)?;
            refuse([(declared.domain.is_some(), "a domain in a column definition list")])?;
            let Attribute { ty, typmod, collation, .. } = self.collated_column(column, declared)?;
            let name = colname.clone();
            shape.push((name, ty, typmod, collation));
            check_target_count(shape.len())?;
        }
        Ok(shape)
    }
}

/// Calls run side by side, except that a call waits for the calls whose results it takes.
fn expand(mut plan: Plan, mut waiting: Vec<(Slot, Expr)>) -> Plan {
    while !waiting.is_empty() {
        let unfilled: Slots = waiting.iter().map(|(slot, _)| *slot).collect();
        let calls = waiting.extract_if(.., |(_, call)| !call.reads_any(&unfilled)).collect();
        plan = plan.then(Step::Expand(Arc::new(Expand { calls, ordinality: None })));
    }
    plan
}

/// In FROM, `unnest(a, b)` is short for `unnest(a)` and `unnest(b)` side by side.
fn split_unnest(node: &Node) -> Vec<Cow<'_, Node>> {
    match &node.node {
        Some(NodeEnum::FuncCall(call)) if call.args.len() > 1 && column_name(node) == "unnest" => {
            let bare = ast::FuncCall { args: Vec::new(), ..(**call).clone() };
            let calls = call
                .args
                .iter()
                .map(|arg| ast::FuncCall { args: vec![arg.clone()], ..bare.clone() });
            calls
                .map(|call| Cow::Owned(Node { node: Some(NodeEnum::FuncCall(Box::new(call))) }))
                .collect()
        }
        _ => vec![Cow::Borrowed(node)],
    }
}
