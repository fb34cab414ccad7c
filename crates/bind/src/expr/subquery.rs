//! Binding subqueries in expressions.

use super::coerce::stacks;
use pg_query::protobuf as ast;
use pg_query::protobuf::SubLinkType;
use std::cmp::Ordering;
use tarn_plan::{Expr, Op, Query, SubqueryKind};
use tarn_types::{Result, Type, bail};

use super::coerce::array_of;
use super::row::{as_row, row_comparison};
use crate::binder::{Binder, EnclosingClause, Selected};
use crate::parse::{child, contents, inner, malformed, string};

impl Binder<'_> {
    pub fn sublink(&mut self, link: &ast::SubLink) -> Result<Expr> {
        let mut expr = self.unshared_sublink(link)?;
        self.share_subquery(link, &mut expr)?;
        Ok(expr)
    }

    fn unshared_sublink(&mut self, link: &ast::SubLink) -> Result<Expr> {
        let kind = link.sub_link_type();
        if let Some(left) = &link.testexpr {
            let all = kind == SubLinkType::AllSublink;
            let symbol = link.oper_name.last().map_or(Ok("="), string)?;
            let Some(row) = as_row(left) else {
                let left = self.expr(left)?;
                let query = self.sublink_query(link)?;
                check_width(&query, 1)?;
                self.note_membership(
                    link.location,
                    symbol,
                    &[left.ty, query.outputs[0].ty],
                    false,
                )?;
                return self.quantified_subquery(&link.oper_name, all, left, query);
            };
            let (row, query) = self.row_and_query(symbol, row, link)?;
            let rows = self.subquery(query, SubqueryKind::SortedRows, Type::RECORD_ARRAY);
            let comparison = row_comparison(symbol)?;
            return Ok(Expr::boolean(Op::QuantifiedRows { all, comparison }, vec![row, rows]));
        }
        let mut query = self.sublink_query(link)?;
        if let (SubLinkType::ArraySublink, [only]) = (kind, &mut query.outputs[..]) {
            *only = self.typed_row(only.take())?;
        }
        let (kind, ty, typmod) = match (kind, &query.outputs[..]) {
            (SubLinkType::ExistsSublink, _) => {
                query.outputs.clear();
                (SubqueryKind::Exists, Type::BOOL, -1)
            }
            (SubLinkType::ExprSublink, [only]) => (SubqueryKind::Scalar, only.ty, only.typmod),
            (SubLinkType::ArraySublink, [only]) if stacks(only.ty)? => {
                (SubqueryKind::StackedArray, only.ty, only.typmod)
            }
            (SubLinkType::ArraySublink, [only]) => {
                (SubqueryKind::Array, array_of(only.ty)?, only.typmod)
            }
            (SubLinkType::ExprSublink | SubLinkType::ArraySublink, _) => {
                bail!(SYNTAX_ERROR, "subquery must return only one column")
            }
            _ => return Err(malformed()),
        };
        let collation = query.outputs.first().map(Expr::collation).unwrap_or_default();
        let declared = query
            .outputs
            .first()
            .filter(|_| kind == SubqueryKind::Scalar)
            .and_then(|only| only.declared);
        Ok(Expr { typmod, declared, ..self.subquery(query, kind, ty) }.collated(collation))
    }

    /// Binds `(a, b) op (SELECT ..)`.
    pub fn row_against_subquery(
        &mut self,
        symbol: &str,
        row: &ast::RowExpr,
        link: &ast::SubLink,
    ) -> Result<Expr> {
        let (row, query) = self.row_and_query(symbol, row, link)?;
        let mut other = self.subquery(query, SubqueryKind::Scalar, Type::RECORD);
        self.share_subquery(link, &mut other)?;
        Ok(Expr::boolean(Op::CompareRows(row_comparison(symbol)?), vec![row, other]))
    }

    /// Returns a record, and a query whose one result is a record that compares with it.
    fn row_and_query(
        &mut self,
        symbol: &str,
        row: &ast::RowExpr,
        link: &ast::SubLink,
    ) -> Result<(Expr, Query)> {
        let items = self.row_items(row)?;
        let query = self.sublink_query(link)?;
        check_width(&query, items.len())?;
        let [items, outputs] = self.comparable(symbol, items, query.outputs)?;
        Ok((self.row(items)?, Query { plan: query.plan, outputs: vec![self.row(outputs)?] }))
    }

    pub fn sublink_query(&mut self, link: &ast::SubLink) -> Result<Query> {
        if self.scope().clause == EnclosingClause::DEFAULT {
            bail!(FEATURE_NOT_SUPPORTED, "cannot use subquery in DEFAULT expression");
        }
        let Selected { plan, targets } =
            self.select(contents!(child(&link.subselect)?, SelectStmt)?)?;
        self.nesting.subquery_name =
            targets.first().map(|target| target.name.clone()).unwrap_or_default();
        let outputs = targets.into_iter().map(|target| self.output(target.expr));
        Ok(Query { plan, outputs: outputs.collect::<Result<_>>()? })
    }

    /// Makes subqueries that are written alike equal, as GROUP BY and DISTINCT need them to be.
    /// The subquery is `expr` itself, or the last argument of the test that it is.
    fn share_subquery(&mut self, link: &ast::SubLink, mut expr: &mut Expr) -> Result<()> {
        if self.scope().subqueries.is_none() {
            return Ok(());
        }
        while !matches!(expr.op, Op::Subquery { .. }) {
            expr = expr.args.last_mut().ok_or_else(malformed)?;
        }
        let Op::Subquery { index, kind, volatile: false } = expr.op else { return Ok(()) };
        // The results may have been cast to suit what they are compared with.
        let outputs = self.draft.subqueries[index].outputs.iter();
        let types: Vec<_> = outputs
            .map(|output| (output.ty, output.typmod, output.as_sort_key().map(|key| key.1)))
            .collect();
        let text = self.statement_text(inner(child(&link.subselect)?)?)?;
        let text = format!("{kind:?} {types:?} {text}");
        let known = self.scope().subqueries.get_or_insert_default();
        match known.iter().find(|(known, same)| *known == text && same.args == expr.args) {
            Some((_, same)) => *expr = same.clone(),
            None => known.push((text, expr.clone())),
        }
        Ok(())
    }

    /// Adds a subquery to the program, and returns the expression for it.
    pub fn subquery(&mut self, query: Query, kind: SubqueryKind, ty: Type) -> Expr {
        let outer = query.outer_slots().into_iter().map(|slot| Expr::slot(slot, Type::UNKNOWN, -1));
        let op = Op::Subquery {
            index: self.draft.subqueries.len(),
            kind,
            volatile: query.is_volatile(),
        };
        self.draft.subqueries.push(query);
        Expr::new(op, outer.collect(), ty)
    }
}

fn check_width(query: &Query, width: usize) -> Result<()> {
    match query.outputs.len().cmp(&width) {
        Ordering::Less => bail!(SYNTAX_ERROR, "subquery has too few columns"),
        Ordering::Equal => Ok(()),
        Ordering::Greater => bail!(SYNTAX_ERROR, "subquery has too many columns"),
    }
}
