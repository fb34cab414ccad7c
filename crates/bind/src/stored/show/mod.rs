//! Showing stored SQL, under today's names.

mod definition;
mod expr;
mod partition;
mod patch;
mod trigger;

use crate::binder::parse_expr;
use std::sync::Arc;
use tarn_plan::{Expr, Op};

use tarn_catalog::{Attribute, Function, Relation, StoredSql};
use tarn_types::{Result, Type};

pub use self::definition::{constraint_text, index_text, key_expression, key_text};
pub use self::partition::{bound_text, partition_constraint_text, partition_key_text};
pub use self::trigger::{trigger_call_text, trigger_text};
use super::row_expr::{ExprPurpose, record_expr, row_expr};
use crate::binder::{BindMode, Binder, Signature};
use crate::env::BinderEnv;
use crate::query::CACHED_MARK;

/// Whether an expression has all the parentheses that it could, or only those that it needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Exact,
    Pretty,
}

/// Returns an expression over a table's row in PostgreSQL's words, where those bind to the same
/// expression again, and otherwise in its author's.
pub fn show_expr(
    env: &dyn BinderEnv,
    table: &Relation,
    source: &StoredSql,
    style: Style,
) -> Result<String> {
    show_as(env, table, source, ExprPurpose::Bare, style)
}

/// Shows the WHEN condition of a trigger in the same way.
pub fn show_condition(
    env: &dyn BinderEnv,
    table: &Relation,
    source: &StoredSql,
    style: Style,
) -> Result<String> {
    show_as(env, table, source, ExprPurpose::TriggerCondition, style)
}

fn show_as(
    env: &dyn BinderEnv,
    table: &Relation,
    source: &StoredSql,
    purpose: ExprPurpose,
    style: Style,
) -> Result<String> {
    let has_images = matches!(purpose, ExprPurpose::TriggerCondition);
    let reworded = || -> Result<Option<String>> {
        // The printer knows only the columns of a row.
        if has_images && source.sql.contains("tableoid") {
            return Ok(None);
        }
        let mut signature = Signature::default();
        let mut binder = Binder::new(env, "", &mut signature, None);
        binder.mode = BindMode::Reword;
        let bind = |binder: &mut Binder, select: &_| binder.over_row(Some(table), select, purpose);
        let written = binder.replaying(source, &parse_expr(&source.sql)?, bind)?;
        let text = expr::Printer { env, table, style, has_images, subjects: Vec::new() }
            .print(&written)?;
        let meant = row_expr(env, table, source, purpose)?;
        let (record, read) = record_expr(env, table, &text, purpose)?;
        // A whole row must not turn into today's columns.
        let uses_same = !has_images || record.depends_on == source.depends_on;
        Ok((read == meant && uses_same).then_some(text))
    };
    match reworded() {
        Ok(Some(text)) => Ok(text),
        _ => env.check().and_then(|()| patch::expression(env, table, source, purpose)),
    }
}

/// Shows a default or a generation expression, in which a bare literal or row has its column's type.
pub fn show_default(
    env: &dyn BinderEnv,
    table: &Relation,
    position: usize,
    style: Style,
) -> Result<Option<String>> {
    let column = &table.columns[position];
    let Some(mut source) = column.default.clone() else { return Ok(None) };
    let bare = row_expr(env, table, &source, ExprPurpose::Bare);
    let is_row = column.ty.is_composite() && matches!(bare, Ok(Expr { op: Op::Row(_), .. }));
    if is_row || bare.is_ok_and(|expr| expr.ty == Type::UNKNOWN) {
        let typmod = if column.ty == Type::INTERVAL { column.typmod } else { -1 };
        source.cast_to(column.ty, typmod);
    }
    let text = show_expr(env, table, &source, style)?;
    // The cast gave a row's items their types, but was not written.
    let bare_row = text
        .strip_suffix(&format!("::{}", env.catalog().type_text(column.ty, -1)?))
        .filter(|_| is_row);
    Ok(Some(bare_row.unwrap_or(&text).to_owned()))
}

pub fn show_parameter_default(
    env: &dyn BinderEnv,
    function: &Function,
    input: usize,
) -> Result<Option<String>> {
    let Some(source) = function.default_of(input) else { return Ok(None) };
    let ty = function.parameter_types[input];
    let mut row =
        Relation::of_domain(function.oid, function.schema, &function.name, function.access.clone());
    if ty.is_polymorphic() {
        return show_expr(env, &row, source, Style::Exact).map(Some);
    }
    row.columns = vec![Attribute { default: Some(source.clone()), ..Attribute::new("", ty, -1) }];
    show_default(env, &row, 0, Style::Exact)
}

/// Shows the condition of a policy. Unlike a check, it may have subqueries and system columns.
pub fn show_policy(
    env: &dyn BinderEnv,
    table: &Arc<Relation>,
    source: &StoredSql,
) -> Result<String> {
    match row_expr(env, table, source, ExprPurpose::Bare) {
        Ok(_) => show_expr(env, table, source, Style::Exact),
        Err(_) => patch::policy(env, table, source),
    }
}

/// Returns a view's query, as a statement that means today what the view means.
pub fn show_view(env: &dyn BinderEnv, view: &Arc<Relation>) -> Result<String> {
    let mark = if view.is_cached() { format!(" {CACHED_MARK}") } else { String::new() };
    patch::view(env, view).map(|query| format!("{mark} {query};"))
}

/// Returns a function's atomic body, as text that means today what the body means.
pub fn show_body(env: &dyn BinderEnv, function: &Function) -> Result<String> {
    let statements = patch::body(env, function)?;
    if let Some(expr) = statements.strip_prefix("SELECT ").filter(|_| function.is_return) {
        return Ok(format!("RETURN {expr}"));
    }
    Ok(format!(
        "BEGIN ATOMIC\n{}END",
        if statements.is_empty() { statements } else { format!(" {statements};\n") }
    ))
}
