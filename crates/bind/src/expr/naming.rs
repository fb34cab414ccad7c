//! The names that PostgreSQL gives to result columns that have no alias.

use pg_query::{Node, NodeEnum, protobuf as ast};

use crate::binder::before_star;
use crate::parse::{contents, string};

const NAMELESS: &str = "?column?";

/// Stands for the name of the result of `(SELECT * ..)`, which only binding it can tell.
pub(crate) const OF_SUBQUERY: &str = "";

pub(crate) fn column_name(node: &Node) -> &str {
    name_of(node).map_or(NAMELESS, |(name, _)| name)
}

/// Returns a name, and whether it is a real name as opposed to a description of the expression.
fn name_of(node: &Node) -> Option<(&str, bool)> {
    let name = match node.node.as_ref()? {
        NodeEnum::ColumnRef(column) => last(&column.fields)?,
        NodeEnum::FuncCall(call) => last(&call.funcname)?,
        NodeEnum::AIndirection(selection) => match last(&selection.indirection) {
            Some(field) => field,
            None => return below(&selection.arg),
        },
        NodeEnum::RowExpr(_) => "row",
        NodeEnum::GroupingFunc(_) => "grouping",
        NodeEnum::CollateClause(clause) => return below(&clause.arg),
        NodeEnum::TypeCast(cast) => {
            let type_name = last(&cast.type_name.as_ref()?.names)?;
            return below(&cast.arg).filter(|found| found.1).or(Some((type_name, false)));
        }
        NodeEnum::CaseExpr(case) => {
            return below(&case.defresult).filter(|found| found.1).or(Some(("case", false)));
        }
        NodeEnum::AExpr(expr) if expr.kind() == ast::AExprKind::AexprNullif => "nullif",
        NodeEnum::AArrayExpr(_) => "array",
        NodeEnum::JsonObjectConstructor(_) => "json_object",
        NodeEnum::JsonArrayConstructor(_) => "json_array",
        NodeEnum::JsonObjectAgg(_) => "json_objectagg",
        NodeEnum::JsonArrayAgg(_) => "json_arrayagg",
        NodeEnum::JsonFuncExpr(expr) => match expr.op() {
            ast::JsonExprOp::JsonExistsOp => "json_exists",
            ast::JsonExprOp::JsonValueOp => "json_value",
            _ => "json_query",
        },
        NodeEnum::JsonScalarExpr(_) => "json_scalar",
        NodeEnum::JsonSerializeExpr(_) => "json_serialize",
        NodeEnum::JsonParseExpr(_) => "json",
        NodeEnum::MergeSupportFunc(_) => "merge_action",
        NodeEnum::CoalesceExpr(_) => "coalesce",
        NodeEnum::MinMaxExpr(expr) if expr.op() == ast::MinMaxOp::IsGreatest => "greatest",
        NodeEnum::MinMaxExpr(_) => "least",
        NodeEnum::SqlvalueFunction(function) => value_function_name(function.op()),
        NodeEnum::SubLink(link) => match link.sub_link_type() {
            ast::SubLinkType::ExistsSublink => "exists",
            ast::SubLinkType::ArraySublink => "array",
            ast::SubLinkType::ExprSublink => {
                first_column(contents!(link.subselect.as_ref()?, SelectStmt).ok()?)?
            }
            _ => return None,
        },
        _ => return None,
    };
    Some((name, true))
}

fn last(names: &[Node]) -> Option<&str> {
    names.iter().rev().find_map(|name| string(name).ok())
}

fn below(node: &Option<Box<Node>>) -> Option<(&str, bool)> {
    name_of(node.as_deref()?)
}

fn ends_in_star(node: &Node) -> bool {
    match &node.node {
        Some(NodeEnum::ColumnRef(column)) => before_star(&column.fields).is_some(),
        Some(NodeEnum::AIndirection(selection)) => before_star(&selection.indirection).is_some(),
        _ => false,
    }
}

fn first_column(mut select: &ast::SelectStmt) -> Option<&str> {
    while let Some(left) = &select.larg {
        select = left;
    }
    let Some(first) = select.target_list.first() else { return Some("column1") };
    match contents!(first, ResTarget).ok()? {
        target if ends_in_star(target.val.as_deref()?) => Some(OF_SUBQUERY),
        target if target.name.is_empty() => Some(column_name(target.val.as_deref()?)),
        target => Some(&target.name),
    }
}

pub(crate) fn value_function_name(op: ast::SqlValueFunctionOp) -> &'static str {
    use ast::SqlValueFunctionOp::*;
    match op {
        SvfopCurrentDate => "current_date",
        SvfopCurrentTime | SvfopCurrentTimeN => "current_time",
        SvfopCurrentTimestamp | SvfopCurrentTimestampN => "current_timestamp",
        SvfopLocaltime | SvfopLocaltimeN => "localtime",
        SvfopLocaltimestamp | SvfopLocaltimestampN => "localtimestamp",
        SvfopCurrentRole => "current_role",
        SvfopCurrentUser => "current_user",
        SvfopUser => "user",
        SvfopSessionUser => "session_user",
        SvfopCurrentCatalog => "current_catalog",
        SvfopCurrentSchema => "current_schema",
        SqlvalueFunctionOpUndefined => NAMELESS,
    }
}
