//! Binding aggregates and GROUPING, which belong to the nearest query whose columns they read.

use pg_query::protobuf as ast;
use tarn_catalog::Name;
use tarn_plan::{AggregateCall, Callee, Expr, Op, Slot, SortKey, WindowFunction};
use tarn_types::{Result, Type, bail};
use tarn_types::{Sensitivity, key};

use super::coerce::{require_equality, require_order};
use crate::binder::{Binder, EnclosingClause, Scope};
use crate::parse::{child, contents};

/// Each argument takes one bit of an `integer`.
const GROUPING_ARGUMENTS_MAX: usize = 31;

/// The limit is needed because each call is compared with the calls before it.
const CALLS_MAX: usize = 5000;

pub(crate) fn check_call_count(count: usize, what: &str) -> Result<()> {
    if count > CALLS_MAX {
        bail!(STATEMENT_TOO_COMPLEX, "a query can have at most {CALLS_MAX} different {what}");
    }
    Ok(())
}

impl Binder<'_> {
    /// Hands an aggregate to the step that computes it, and returns the slot of its result.
    pub fn aggregate(
        &mut self,
        syntax: &ast::FuncCall,
        name: &Name,
        mut call: Expr,
    ) -> Result<Expr> {
        if call.args.is_empty() && !syntax.agg_star {
            bail!(
                WRONG_OBJECT_TYPE,
                "{name}(*) must be used to call a parameterless aggregate function"
            );
        }
        if let Op::Call(Callee::Sql(function), _) = &mut call.op {
            *function = self.with_volatility(function)?;
            let is_read_only = function.aggregate.iter().all(|own| own.method.modifies == 'r');
            if syntax.over.is_some() && !is_read_only {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "aggregate function {} does not support use as a window function",
                    function.signature()
                );
            }
        }
        if syntax.over.is_some() {
            let args = std::mem::take(&mut call.args);
            let ty = call.ty;
            return self.window_call(
                syntax,
                name,
                WindowFunction::Aggregate(call.into()),
                args,
                ty,
            );
        }
        let filter = self.filter_clause(syntax)?;
        let mut order = self.aggregate_order(syntax)?;
        let mut distinct_keys = None;
        if syntax.agg_distinct {
            if !order.iter().all(|key| call.args.contains(&key.expr)) {
                bail!(
                    INVALID_COLUMN_REFERENCE,
                    "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
                );
            }
            for arg in &call.args {
                require_equality(arg.ty)?;
                require_order(arg.ty)?;
            }

            if name.name == "count" {
                call.args = self.equality_keys(call.args)?;
            } else if self.is_linguistic(&call.args)? {
                // DISTINCT sorts by the arguments too, and the keys of those then tell rows apart.
                order.extend(
                    call.args
                        .iter()
                        .map(|arg| SortKey { expr: arg.clone(), order: key::Order::ASCENDING }),
                );
                distinct_keys = Some(order.len());
            }
        }
        let order = self.sort_keys(order)?;
        self.add_aggregate(
            AggregateCall {
                call,
                distinct: syntax.agg_distinct,
                distinct_keys,
                filter,
                order,
                is_ordered_set: false,
            },
            name,
        )
    }

    fn is_linguistic(&mut self, exprs: &[Expr]) -> Result<bool> {
        let keys = exprs.iter().map(|expr| self.key_for(expr.clone(), Sensitivity::Order));
        Ok(keys.collect::<Result<Vec<_>>>()? != exprs)
    }

    pub fn sort_keys(&mut self, keys: Vec<SortKey>) -> Result<Vec<SortKey>> {
        keys.into_iter().map(|key| self.sort_key(key.expr, key.order)).collect()
    }

    pub fn filter_clause(&mut self, syntax: &ast::FuncCall) -> Result<Option<Expr>> {
        let filter = |node| {
            self.in_clause(EnclosingClause::plain("FILTER"), |binder| {
                binder.condition("FILTER", node)
            })
        };
        syntax.agg_filter.as_deref().map(filter).transpose()
    }

    pub fn aggregate_order(&mut self, syntax: &ast::FuncCall) -> Result<Vec<SortKey>> {
        let mut order = Vec::new();
        for node in &syntax.agg_order {
            let key = contents!(node, SortBy)?;
            let expr = self
                .in_clause(EnclosingClause::AGGREGATE, |binder| binder.expr(child(&key.node)?))?;
            let expr = self.known(expr)?;
            order.push(SortKey { order: self.sort_order(key, expr.ty)?, expr });
        }
        Ok(order)
    }

    pub fn add_aggregate(&mut self, aggregate: AggregateCall, name: &Name) -> Result<Expr> {
        let slot = self.next_slot();
        let ty = aggregate.call.ty;
        let collation = aggregate.call.collation();
        let scope = self.grouping_scope(aggregate.exprs(), "aggregate functions")?;
        if let Some((slot, _)) = scope.aggregates.iter().find(|(_, known)| *known == aggregate)
            && !aggregate.exprs().any(Expr::is_volatile)
        {
            return Ok(Expr::slot(*slot, ty, -1).collated(collation));
        }
        scope.aggregates.push((slot, aggregate));
        check_call_count(scope.aggregates.len(), "aggregates")?;
        Ok(Expr::slot(self.new_slot("", &name.name), ty, -1).collated(collation))
    }

    pub fn grouping_call(&mut self, call: &ast::GroupingFunc) -> Result<Expr> {
        if call.args.len() > GROUPING_ARGUMENTS_MAX {
            bail!(TOO_MANY_ARGUMENTS, "GROUPING must have fewer than 32 arguments");
        }
        let args = self.in_clause(EnclosingClause::AGGREGATE, |binder| binder.exprs(&call.args))?;
        let slot = self.next_slot();
        let scope = self.grouping_scope(args.iter(), "grouping operations")?;
        if let Some((slot, _)) = scope.groupings.iter().find(|(_, known)| *known == args) {
            return Ok(Expr::slot(*slot, Type::INT4, -1));
        }
        scope.groupings.push((slot, args));
        check_call_count(scope.groupings.len(), "calls of GROUPING")?;
        Ok(Expr::slot(self.new_slot("", "grouping"), Type::INT4, -1))
    }

    /// Returns the query that a call with these arguments belongs to, if the call is allowed there.
    fn grouping_scope<'e>(
        &mut self,
        args: impl Iterator<Item = &'e Expr>,
        what: &str,
    ) -> Result<&mut Scope> {
        let reads: Vec<_> = args.flat_map(Expr::slots).map(|slot| self.owner(slot)).collect();
        let (level, is_nested) = reads.into_iter().max().unwrap_or((self.scopes.len() - 1, false));
        let scope = &mut self.scopes[level];
        if is_nested || scope.clause == EnclosingClause::AGGREGATE {
            bail!(GROUPING_ERROR, "aggregate function calls cannot be nested");
        }
        if !scope.clause.allows_aggregates {
            bail!(GROUPING_ERROR, "{what} are not allowed in {}", scope.clause.name);
        }
        if scope.is_recursive_term {
            bail!(
                INVALID_RECURSION,
                "{what} are not allowed in a recursive query's recursive term"
            );
        }
        Ok(scope)
    }

    /// Returns the level of the query that a slot belongs to, and whether it holds an aggregate.
    pub fn owner(&self, slot: Slot) -> (usize, bool) {
        let aggregates = |scope: &Scope| scope.aggregates.iter().any(|(own, _)| *own == slot);
        match self.scopes.iter().rposition(aggregates) {
            Some(level) => (level, true),
            None => {
                (self.scopes.iter().rposition(|scope| scope.first_slot <= slot).unwrap_or(0), false)
            }
        }
    }
}
