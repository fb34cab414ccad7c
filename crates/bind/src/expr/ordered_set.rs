//! Binding WITHIN GROUP: the group's values are collected in order, and a function picks among
//! them.

use crate::binder::{Binder, EnclosingClause};
use pg_query::{NodeEnum, protobuf as ast};
use tarn_plan::{AggregateCall, Callee, Expr, Op, OrderedSet, SortKey};
use tarn_types::Sensitivity;
use tarn_types::{Error, Result, Signature, Type, Unresolved, bail, functions, resolve_function};

use super::operator::unresolved_error;
use crate::parse::{Subtree, malformed};

const fn overload(arguments: &'static [Type], returns: Type) -> Signature<'static> {
    Signature { arguments, variadic: false, returns }
}

/// The direct arguments come first, and then the sort key.
const CONTINUOUS: &[Signature] = &[
    overload(&[Type::FLOAT8, Type::FLOAT8], Type::FLOAT8),
    overload(&[Type::FLOAT8, Type::INTERVAL], Type::INTERVAL),
    overload(&[Type::FLOAT8_ARRAY, Type::FLOAT8], Type::FLOAT8_ARRAY),
    overload(&[Type::FLOAT8_ARRAY, Type::INTERVAL], Type::INTERVAL_ARRAY),
];
const DISCRETE: &[Signature] = &[
    overload(&[Type::FLOAT8, Type::ANYELEMENT], Type::ANYELEMENT),
    overload(&[Type::FLOAT8_ARRAY, Type::ANYELEMENT], Type::ANYARRAY),
];
const MODE: &[Signature] = &[overload(&[Type::ANYELEMENT], Type::ANYELEMENT)];

impl Binder<'_> {
    pub fn ordered_set(&mut self, call: &ast::FuncCall) -> Result<Expr> {
        let name = self.object_name(&call.funcname)?;
        let (function, overloads, mut ty) = match name.name.as_str() {
            "percentile_cont" => (OrderedSet::Continuous, CONTINUOUS, Type::UNKNOWN),
            "percentile_disc" => (OrderedSet::Discrete, DISCRETE, Type::UNKNOWN),
            "mode" => (OrderedSet::Mode, MODE, Type::UNKNOWN),
            "rank" => (OrderedSet::Rank, &[][..], Type::INT8),
            "dense_rank" => (OrderedSet::DenseRank, &[][..], Type::INT8),
            "percent_rank" => (OrderedSet::PercentRank, &[][..], Type::FLOAT8),
            "cume_dist" => (OrderedSet::CumeDist, &[][..], Type::FLOAT8),
            _ => {
                // The sort keys count as arguments in finding the function.
                let mut plain = Subtree::copy(call, self.text);
                plain.agg_within_group = false;
                for key in std::mem::take(&mut plain.agg_order) {
                    let Some(NodeEnum::SortBy(key)) = key.node else { return Err(malformed()) };
                    plain.args.extend(key.node.map(|node| *node));
                }
                self.bare_call(&plain)?;
                bail!(
                    WRONG_OBJECT_TYPE,
                    "{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP"
                )
            }
        };
        if call.over.is_some() {
            bail!(FEATURE_NOT_SUPPORTED, "OVER is not supported for ordered-set aggregate {name}");
        }
        let mut args =
            self.in_clause(EnclosingClause::AGGREGATE, |binder| binder.exprs(&call.args))?;
        let mut order = self.aggregate_order(call)?;
        let types: Vec<_> =
            args.iter().chain(order.iter().map(|key| &key.expr)).map(|expr| expr.ty).collect();
        let no_function = |unresolved| {
            let types = types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
            unresolved_error("function", &format!(" {name}({types})"), unresolved)
        };
        if overloads.is_empty() && args.len() == order.len() {
            for (arg, key) in args.iter_mut().zip(&mut order) {
                self.unify("WITHIN GROUP", [&mut key.expr, arg])?;
                let mut pair = [key.expr.take(), arg.take()];
                self.compare_by_keys(&mut pair, Sensitivity::Order)?;
                [key.expr, *arg] = pair;
            }
        } else if let [key] = &mut order[..] {
            let resolved = resolve_function(overloads, &types).map_err(no_function)?;
            args.push(key.expr.take());
            args = self.coerce_arguments(args, &resolved)?;
            (key.expr, ty) = (args.pop().ok_or_else(malformed)?, resolved.returns);
        } else {
            return Err(no_function(Unresolved::NoMatch));
        }
        let collation = order.first().map(|key| key.expr.collation()).unwrap_or_default();
        if function == OrderedSet::Mode
            && !self.locale_for(&[order[0].expr.clone()], Sensitivity::Equality)?.is_deterministic()
        {
            return Err(Error::unsupported("mode() under a nondeterministic collation"));
        }
        let orders = order.iter().map(|key| key.order).collect();
        let filter = self.filter_clause(call)?;
        let rows = self.collect_in_order(order, filter)?;
        args.insert(0, self.add_aggregate(rows, &name)?);
        Ok(Expr::new(Op::OrderedSet(function, orders), args, ty).collated(collation))
    }

    /// Returns the aggregate whose result is a sorted array, with a record of keys for each row.
    fn collect_in_order(
        &mut self,
        order: Vec<SortKey>,
        filter: Option<Expr>,
    ) -> Result<AggregateCall> {
        let row = self.row(order.iter().map(|key| key.expr.clone()).collect())?;
        let mut overloads = functions("array_agg").iter();
        let collect =
            overloads.find(|function| function.signature.arguments == [Type::ANYNONARRAY]);
        let collect = collect.ok_or_else(|| Error::internal("array_agg is missing"))?;
        let op = Op::Call(Callee::Builtin(collect), [Type::RECORD].into());
        let call = Expr::new(op, vec![row], Type::RECORD_ARRAY);
        Ok(AggregateCall {
            call,
            distinct: false,
            distinct_keys: None,
            filter,
            order: self.sort_keys(order)?,
        })
    }
}
