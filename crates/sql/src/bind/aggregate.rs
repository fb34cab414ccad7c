//! Binding the calls that need a step of their own: aggregates and set-returning functions.

use pg_query::protobuf as ast;
use tarn_types::{Result, bail};

use super::Binder;
use super::scope::Clause;
use super::select::{require_equality, require_order, sort_order};
use super::syntax::{child, contents};
use crate::catalog::Name;
use crate::error::refuse;
use crate::expr::Expr;
use crate::plan::{AggregateCall, SortKey};

impl Binder<'_> {
    /// Hands an aggregate to the query's grouping step, and returns the slot of its result.
    pub fn aggregate(&mut self, syntax: &ast::FuncCall, name: &Name, call: Expr) -> Result<Expr> {
        refuse([(syntax.over.is_some(), "a window function")])?;
        let filter =
            |node| self.in_clause(Clause::plain("FILTER"), |it| it.condition("FILTER", node));
        let filter = syntax.agg_filter.as_deref().map(filter).transpose()?;
        let mut order = Vec::new();
        for node in &syntax.agg_order {
            let key = contents!(node, SortBy)?;
            let expr =
                self.in_clause(Clause::AGGREGATE, |binder| binder.expr(child(&key.node)?))?;
            let expr = self.known(expr)?;
            if syntax.agg_distinct && !call.args.contains(&expr) {
                bail!(
                    INVALID_COLUMN_REFERENCE,
                    "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
                );
            }
            order.push(SortKey { order: sort_order(key, expr.ty)?, expr });
        }
        if syntax.agg_distinct {
            for arg in &call.args {
                require_equality(arg.ty)?;
                require_order(arg.ty)?;
            }
        }
        let ty = call.ty;
        let aggregate = AggregateCall { call, distinct: syntax.agg_distinct, filter, order };
        let nearest = aggregate.exprs().flat_map(Expr::slots).max();
        let first_slot = self.scope().first_slot;
        refuse([(
            nearest.is_some_and(|slot| slot < first_slot),
            "an aggregate of an outer query",
        )])?;

        match self.scope().clause {
            Clause::AGGREGATE => bail!(GROUPING_ERROR, "aggregate function calls cannot be nested"),
            Clause { allows_aggregates: false, name, .. } => {
                bail!(GROUPING_ERROR, "aggregate functions are not allowed in {name}")
            }
            _ if aggregate.call.args.is_empty() && !syntax.agg_star => {
                bail!(
                    WRONG_OBJECT_TYPE,
                    "{name}(*) must be used to call a parameterless aggregate function"
                )
            }
            _ => {}
        }

        if let Some((slot, _)) =
            self.scope().aggregates.iter().find(|(_, known)| *known == aggregate)
            && !aggregate.exprs().any(Expr::is_volatile)
        {
            return Ok(Expr::slot(*slot, ty, -1));
        }
        let slot = self.new_slot("", &name.name);
        self.scope().aggregates.push((slot, aggregate));
        Ok(Expr::slot(slot, ty, -1))
    }

    pub fn window_function(&mut self, call: &ast::FuncCall, _: &Name) -> Result<Option<Expr>> {
        refuse([(call.over.is_some(), "a window function")]).map(|()| None)
    }

    /// Hands a call that returns rows to the step that runs it, and returns the slot of its result.
    pub fn set_call(&mut self, expr: Expr) -> Result<Expr> {
        let clause = self.scope().clause;
        if !clause.allows_sets {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "set-returning functions are not allowed in {}",
                clause.name
            );
        }
        let earlier = self.scope().set_calls.iter().flat_map(|(_, slots)| slots).copied().collect();
        refuse([(expr.reads_any(&earlier), "nesting set-returning functions")])?;
        if let Some((_, slots)) = self.scope().set_calls.iter().find(|(known, _)| *known == expr) {
            return Ok(expr.stored_in(slots[0]));
        }
        let slot = self.new_slot("", "value");
        self.scope().set_calls.push((expr.clone(), vec![slot]));
        Ok(expr.stored_in(slot))
    }
}
