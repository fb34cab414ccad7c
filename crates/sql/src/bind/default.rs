//! Column defaults, which the catalog keeps as text.

use std::sync::Arc;

use pg_query::protobuf as ast;
use pg_query::{Node, NodeEnum};
use tarn_types::{Error, Result, quote_literal};

use super::scope::{Clause, Target};
use super::syntax::{child, contents, malformed, parse, with_stack_for};
use super::{Binder, Selected, Signature};
use crate::catalog::{Attribute, Source};
use crate::context::Context;
use crate::expr::Expr;
use crate::plan::{Plan, Program, Verb};

/// Checks the text of a default for a column, and returns it as it is to be kept.
pub(crate) fn default_source(context: &Context, column: &Attribute, sql: &str) -> Result<Source> {
    let mut signature = Signature::default();
    let mut binder = Binder::new(context, "", &mut signature, None);
    let expr = binder.default_from(column, sql)?;
    let sql = match expr.as_const() {
        // `'now'` means the moment of the definition, not of each insert.
        Some(value) if expr.ty.category() == 'D' && !value.is_null() => {
            format!("{}::{}", quote_literal(&expr.ty.to_text(value, context)?), expr.ty)
        }
        _ => sql.to_owned(),
    };
    Ok(Source { sql, depends_on: binder.depends_on })
}

/// Returns a program whose one result is a column's default.
pub(crate) fn default_program(context: &Context, column: &Attribute) -> Result<Arc<Program>> {
    let mut signature = Signature::default();
    let mut binder = Binder::new(context, "", &mut signature, None);
    let target = Target { name: column.name.as_str().into(), expr: binder.default(column)? };
    binder.finish(Verb::Select, Selected { plan: Plan::unit(), targets: vec![target] })
}

impl Binder<'_> {
    pub fn default(&mut self, column: &Attribute) -> Result<Expr> {
        match &column.default {
            Some(source) => self.default_from(column, &source.sql),
            None => Ok(Expr::null(column.ty)),
        }
    }

    fn default_from(&mut self, column: &Attribute, sql: &str) -> Result<Expr> {
        let statement = parse(&format!("SELECT {sql}"))?.pop().ok_or_else(malformed)?;
        let NodeEnum::SelectStmt(select) = &statement.tree else { return Err(malformed()) };
        let target = contents!(select.target_list.first().ok_or_else(malformed)?, ResTarget)?;
        let bound = self.in_scope(|binder| {
            let expr =
                binder.in_clause(Clause::DEFAULT, |binder| binder.expr(child(&target.val)?))?;
            binder.assignment(expr, column, "default expression")
        });
        // A position would point into the default's text, not the client's.
        bound.map_err(|mut error| {
            error.position = None;
            error
        })
    }

    pub fn expr_text(&self, expr: &Node) -> Result<String> {
        let select = with_stack_for(self.text, || {
            let target = ast::ResTarget { val: Some(Box::new(expr.clone())), ..Default::default() };
            let select = ast::SelectStmt {
                target_list: vec![Node { node: Some(NodeEnum::ResTarget(Box::new(target))) }],
                op: ast::SetOperation::SetopNone.into(),
                limit_option: ast::LimitOption::Default.into(),
                ..Default::default()
            };
            self.statement_text(&NodeEnum::SelectStmt(Box::new(select)))
        })?;
        select.strip_prefix("SELECT ").map(str::to_owned).ok_or_else(malformed)
    }

    pub fn statement_text(&self, statement: &NodeEnum) -> Result<String> {
        let text = with_stack_for(self.text, || statement.deparse(Default::default()));
        text.map_err(|error| Error::internal(error.to_string()))
    }
}
