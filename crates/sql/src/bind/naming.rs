//! The names that PostgreSQL gives to result columns that have no alias.

use pg_query::protobuf as ast;
use pg_query::{Node, NodeEnum};

use super::scope::before_star;
use super::syntax::{contents, string};

const NAMELESS: &str = "?column?";

/// Stands for the name of the result of `(SELECT * ..)`, which only binding it can tell.
pub(super) const OF_SUBQUERY: &str = "";

pub(super) fn column_name(node: &Node) -> &str {
    name_of(node).map_or(NAMELESS, |(name, _)| name)
}

/// Also returns whether the name is a real one, as opposed to a description of the expression.
fn name_of(node: &Node) -> Option<(&str, bool)> {
    let name = match node.node.as_ref()? {
        NodeEnum::ColumnRef(column) => last(&column.fields)?,
        NodeEnum::FuncCall(call) => last(&call.funcname)?,
        NodeEnum::AIndirection(it) => match last(&it.indirection) {
            Some(field) => field,
            None => return below(&it.arg),
        },
        NodeEnum::RowExpr(_) => "row",
        NodeEnum::GroupingFunc(_) => "grouping",
        NodeEnum::CollateClause(it) => return below(&it.arg),
        NodeEnum::TypeCast(cast) => {
            let type_name = last(&cast.type_name.as_ref()?.names)?;
            return below(&cast.arg).filter(|it| it.1).or(Some((type_name, false)));
        }
        NodeEnum::CaseExpr(case) => {
            return below(&case.defresult).filter(|it| it.1).or(Some(("case", false)));
        }
        NodeEnum::AExpr(it) if it.kind() == ast::AExprKind::AexprNullif => "nullif",
        NodeEnum::AArrayExpr(_) => "array",
        NodeEnum::JsonObjectConstructor(_) => "json_object",
        NodeEnum::JsonArrayConstructor(_) => "json_array",
        NodeEnum::JsonObjectAgg(_) => "json_objectagg",
        NodeEnum::JsonArrayAgg(_) => "json_arrayagg",
        NodeEnum::JsonFuncExpr(it) => match it.op() {
            ast::JsonExprOp::JsonExistsOp => "json_exists",
            ast::JsonExprOp::JsonValueOp => "json_value",
            _ => "json_query",
        },
        NodeEnum::JsonScalarExpr(_) => "json_scalar",
        NodeEnum::JsonParseExpr(_) => "json",
        NodeEnum::MergeSupportFunc(_) => "merge_action",
        NodeEnum::CoalesceExpr(_) => "coalesce",
        NodeEnum::MinMaxExpr(it) if it.op() == ast::MinMaxOp::IsGreatest => "greatest",
        NodeEnum::MinMaxExpr(_) => "least",
        NodeEnum::SqlvalueFunction(it) => value_function_name(it.op()),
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
        Some(NodeEnum::ColumnRef(it)) => before_star(&it.fields).is_some(),
        Some(NodeEnum::AIndirection(it)) => before_star(&it.indirection).is_some(),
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

pub(super) fn value_function_name(op: ast::SqlValueFunctionOp) -> &'static str {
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
