//! Showing the SQL that the catalog keeps, under today's names.

mod expr;
mod patch;

use std::sync::Arc;

pub(super) use expr::keyword;
use tarn_types::Result;

use super::column::{Purpose, parse_expr, record_expr, row_expr};
use super::view::CACHED_MARK;
use super::{Binder, Signature};
use crate::catalog::{Function, Source, Table};
use crate::context::Context;

/// Whether an expression has all the parentheses that it could, or only those that it needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Exact,
    Pretty,
}

/// Returns an expression over a table's row in PostgreSQL's words, where those bind to the same
/// expression again, and otherwise in its author's.
pub(crate) fn show_expr(
    context: &Context,
    table: &Table,
    source: &Source,
    style: Style,
) -> Result<String> {
    let reworded = || -> Result<Option<String>> {
        let mut signature = Signature::default();
        let mut binder = Binder::new(context, "", &mut signature, None);
        binder.keeps_syntax = true;
        let bind =
            |binder: &mut Binder, select: &_| binder.over_row(Some(table), select, Purpose::Bare);
        let written = binder.replaying(source, &parse_expr(&source.sql)?, bind)?;
        let text = expr::Printer { context, table, style, subjects: Vec::new() }.print(&written)?;
        let meant = row_expr(context, table, source, Purpose::Bare)?;
        Ok((record_expr(context, table, &text, Purpose::Bare)?.1 == meant).then_some(text))
    };
    match reworded() {
        Ok(Some(text)) => Ok(text),
        _ => context.check().and_then(|()| patch::expression(context, table, source)),
    }
}

/// Does the same for a default or a generation expression, in which a bare literal has its column's type.
pub(crate) fn show_default(
    context: &Context,
    table: &Table,
    position: usize,
    style: Style,
) -> Result<Option<String>> {
    let column = &table.columns[position];
    let Some(mut source) = column.default.clone() else { return Ok(None) };
    let bare = row_expr(context, table, &source, Purpose::Bare);
    if bare.is_ok_and(|expr| expr.ty == tarn_types::Type::UNKNOWN) {
        let typmod = if column.ty == tarn_types::Type::INTERVAL { column.typmod } else { -1 };
        source.sql = format!("{}::{}", source.sql, column.ty.format(typmod));
    }
    show_expr(context, table, &source, style).map(Some)
}

/// Returns a view's query, as a statement that means today what the view means.
pub(crate) fn show_view(context: &Context, view: &Arc<Table>) -> Result<String> {
    let mark = if view.is_cached() { format!(" {CACHED_MARK}") } else { String::new() };
    patch::view(context, view).map(|query| format!("{mark} {query};"))
}

/// Does the same for the atomic body of a function.
pub(crate) fn show_body(context: &Context, function: &Function) -> Result<String> {
    let statements = patch::body(context, function)?;
    Ok(format!(
        "BEGIN ATOMIC\n{}END",
        if statements.is_empty() { statements } else { format!(" {statements};\n") }
    ))
}
