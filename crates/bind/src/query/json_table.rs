//! Binding JSON_TABLE. One call gives the items of all its paths, row by row, and each column is
//! then JSON_VALUE, JSON_QUERY or JSON_EXISTS on the item of its path.

use std::collections::HashSet;
use std::sync::Arc;

use pg_query::protobuf::JsonBehaviorType::*;
use pg_query::protobuf::{JsonExprOp, JsonTableColumnType as ColumnKind};
use pg_query::{Node, protobuf as ast};
use tarn_plan::{Expand, Expr, Op, Plan, Step};
use tarn_types::{Result, Type, Value, bail};

use super::from::alias_name;
use crate::binder::{
    Binder, EnclosingClause, FromItem, LockSource, TargetEntry, check_target_count,
};
use crate::parse::{child, contents, literal, required};

/// Nested paths are followed by recursion.
const DEPTH_MAX: usize = 64;

/// The paths and columns of a table. A path comes before those nested in it, and so do its columns.
#[derive(Default)]
struct Outline<'a> {
    paths: Vec<String>,
    /// For each path but the first, the position of the one that it is nested in.
    parents: Vec<Value>,
    /// Each column, with the position of its path.
    columns: Vec<(usize, &'a ast::JsonTableColumn)>,
    names: HashSet<&'a str>,
}

impl<'a> Outline<'a> {
    fn add(
        &mut self,
        path: &'a ast::JsonTablePathSpec,
        columns: &'a [Node],
        depth: usize,
    ) -> Result<()> {
        if depth > DEPTH_MAX {
            bail!(STATEMENT_TOO_COMPLEX, "JSON_TABLE cannot be nested more than {DEPTH_MAX} deep");
        }
        let position = self.paths.len();
        self.paths.push(literal(child(&path.string)?)?);
        self.claim(&path.name)?;
        let mut nested = Vec::new();
        let mut has_ordinality = false;
        for node in columns {
            let column = &**contents!(node, JsonTableColumn)?;
            self.claim(&column.name)?;
            match column.coltype() {
                ColumnKind::JtcNested => nested.push(column),
                ColumnKind::JtcForOrdinality if std::mem::replace(&mut has_ordinality, true) => {
                    bail!(SYNTAX_ERROR, "only one FOR ORDINALITY column is allowed")
                }
                _ => self.columns.push((position, column)),
            }
        }
        check_target_count(self.columns.len())?;
        nested.into_iter().try_for_each(|column| {
            self.parents.push(Value::Int(position as i64));
            self.add(required(&column.pathspec)?, &column.columns, depth + 1)
        })
    }

    fn claim(&mut self, name: &'a str) -> Result<()> {
        if !name.is_empty() && !self.names.insert(name) {
            bail!(DUPLICATE_ALIAS, "duplicate JSON_TABLE column or path name: {name}");
        }
        Ok(())
    }
}

impl Binder<'_> {
    pub(super) fn json_table(&mut self, table: &ast::JsonTable) -> Result<Plan> {
        let alias = alias_name(&table.alias, "json_table");
        let clause = EnclosingClause::plain("functions in FROM");
        let (plan, columns) =
            self.in_clause(clause, |binder| binder.json_table_columns(table, alias))?;
        let source = LockSource::skipped(alias, "a table function");
        self.add_item(FromItem::new(alias, columns), &table.alias, source).map(|()| plan)
    }

    fn json_table_columns(
        &mut self,
        table: &ast::JsonTable,
        alias: &str,
    ) -> Result<(Plan, Vec<TargetEntry>)> {
        let is_silent = match table.on_error.as_ref().map(|behavior| behavior.btype()) {
            Some(JsonBehaviorError) => false,
            None | Some(JsonBehaviorEmpty | JsonBehaviorEmptyArray) => true,
            Some(_) => bail!(SYNTAX_ERROR, "invalid ON ERROR behavior"),
        };
        let mut outline = Outline::default();
        outline.add(required(&table.pathspec)?, &table.columns, 1)?;
        let paths = outline.paths.iter().map(|path| Type::JSONPATH.parse(path, self.env));
        let paths = Value::array(paths.collect::<Result<_>>()?);

        let document = self.json_document(required(&table.context_item)?)?;
        let mut variables = self.json_variables(&table.passing)?;
        let passing = vec![variables.move_to(self.new_slot(alias, "variables"))];
        let args = vec![
            document,
            Expr::constant(paths, Type::TEXT_ARRAY),
            variables.clone(),
            Expr::constant(is_silent, Type::BOOL),
            Expr::constant(Value::array(outline.parents), Type::INT4_ARRAY),
        ];
        let call = self.builtin("JSON table", args)?;
        let slot = self.new_slot(alias, "items");
        let items = call.stored_in(slot);
        let item = |subscript: usize| {
            Expr::new(
                Op::Subscript,
                vec![items.clone(), Expr::constant(subscript as i64, Type::INT4)],
                Type::JSONB,
            )
        };

        let mut columns = Vec::new();
        let mut values = Vec::new();
        for (path, column) in outline.columns {
            let value = match column.coltype() {
                ColumnKind::JtcForOrdinality => {
                    self.explicit(item(2 * path + 2), Type::INT4, -1)?
                }
                _ => self.json_table_column(column, item(2 * path + 1), variables.clone())?,
            };
            let mut expr = self.output(value)?;
            values.push(expr.move_to(self.new_slot(alias, &column.name)));
            columns.push(TargetEntry { name: column.name.as_str().into(), expr });
        }
        let expand = Step::Expand(Arc::new(Expand { calls: vec![(slot, call)], ordinality: None }));
        Ok((Plan::unit().compute(passing).then(expand).compute(values), columns))
    }

    fn json_table_column(
        &mut self,
        column: &ast::JsonTableColumn,
        item: Expr,
        variables: Expr,
    ) -> Result<Expr> {
        let (ty, _) = self.type_name(required(&column.type_name)?)?;
        let is_compound =
            matches!(ty, Type::JSON | Type::JSONB) || matches!(ty.category(), 'A' | 'C');
        let has_options = column.quotes() != ast::JsonQuotes::JsQuotesUnspec
            || column.wrapper() != ast::JsonWrapper::JswUnspec;
        let op = match column.coltype() {
            ColumnKind::JtcExists => JsonExprOp::JsonExistsOp,
            ColumnKind::JtcRegular if !is_compound && !has_options => JsonExprOp::JsonValueOp,
            _ => JsonExprOp::JsonQueryOp,
        };
        check_behaviors(op, column)?;
        let path = match &column.pathspec {
            Some(path) => literal(child(&path.string)?)?,
            None => format!("$.\"{}\"", column.name.replace('\\', "\\\\").replace('"', "\\\"")),
        };
        let path = Expr::constant(Type::JSONPATH.parse(&path, self.env)?, Type::JSONPATH);
        let query = ast::JsonFuncExpr {
            op: op.into(),
            output: Some(ast::JsonOutput { type_name: column.type_name.clone(), returning: None }),
            on_empty: column.on_empty.clone(),
            on_error: column.on_error.clone(),
            wrapper: column.wrapper,
            quotes: column.quotes,
            ..Default::default()
        };
        self.json_query_on(&query, item, path, variables)
    }
}

fn check_behaviors(op: JsonExprOp, column: &ast::JsonTableColumn) -> Result<()> {
    for (event, behavior) in [("EMPTY", &column.on_empty), ("ERROR", &column.on_error)] {
        let is_valid = match behavior.as_ref().map(|behavior| behavior.btype()) {
            None | Some(JsonBehaviorError) => true,
            Some(JsonBehaviorTrue | JsonBehaviorFalse | JsonBehaviorUnknown) => {
                op == JsonExprOp::JsonExistsOp
            }
            Some(JsonBehaviorNull | JsonBehaviorDefault) => op != JsonExprOp::JsonExistsOp,
            Some(_) => op == JsonExprOp::JsonQueryOp,
        };
        if !is_valid {
            bail!(SYNTAX_ERROR, "invalid ON {event} behavior for column \"{}\"", column.name);
        }
    }
    Ok(())
}
