//! Binding GROUP BY: above the grouping step, only its keys and aggregates have values.

use std::sync::Arc;
use tarn_plan::AggregateCall;
use tarn_types::{Sensitivity, functions};

use tarn_catalog::Dependency;
use tarn_plan::{Aggregate, Expr, GroupingSets, Op, Plan, Slot, Slots, Step, Window, check_stack};
use tarn_types::{Result, Type, Value, bail};

use super::grouping_sets::{GroupBy, KeySet};
use crate::binder::Binder;

struct Grouping {
    /// The slots that the rows have before they are grouped.
    from: Slots,
    keys: Vec<(Slot, Expr)>,
    sets: Vec<KeySet>,
}

impl Binder<'_> {
    /// Adds the grouping step, and rewrites the expressions `above` it to read its slots. The
    /// result columns come first among those.
    pub fn group<'e>(
        &mut self,
        plan: Plan,
        GroupBy { keys, sets, results }: GroupBy,
        above: impl Iterator<Item = &'e mut Expr>,
    ) -> Result<Plan> {
        let plan = self.expand_sets_for(plan, keys.iter());
        let mut grouping = Grouping { from: plan.fills(), keys: Vec::new(), sets };
        for key in keys {
            let is_free = |slot: &Slot| grouping.keys.iter().all(|(taken, _)| taken != slot);
            let own_slot =
                key.as_slot().filter(|slot| grouping.from.contains(slot) && is_free(slot));
            grouping.keys.push((own_slot.unwrap_or_else(|| self.new_slot("", "key")), key));
        }
        let number = (grouping.sets.len() > 1).then(|| self.new_slot("", "grouping set"));
        let groupings = std::mem::take(&mut self.scope().groupings).into_iter();
        let groupings = groupings.map(|(slot, args)| Ok((slot, grouping.bits(&args, number)?)));
        let groupings = groupings.collect::<Result<_>>()?;

        for (position, expr) in above.enumerate() {
            let own = results.iter().position(|&result| result == Some(position));
            let own = own.map(|key| &grouping.keys[key]);
            // A constant is a key only as a whole result. That matters since a grouping set may
            // leave the key out.
            match own.or_else(|| grouping.keys.iter().find(|(_, key)| key == expr)) {
                Some((slot, _)) => *expr = expr.stored_in(*slot),
                None => self.regroup(expr, &mut grouping, false)?,
            }
        }
        let mut set_calls = std::mem::take(&mut self.scope().set_calls);
        let mut windows = std::mem::take(&mut self.scope().windows);
        let set_args = set_calls.iter_mut().map(|(_, call)| call);
        for expr in set_args.chain(windows.iter_mut().flat_map(Window::exprs_mut)) {
            self.regroup(expr, &mut grouping, false)?;
        }
        let scope = self.scope();
        (scope.set_calls, scope.windows) = (set_calls, windows);

        let Grouping { mut keys, sets, .. } = grouping;
        let representatives = self.group_by_keys(&mut keys)?;
        let members = |set: &KeySet| (0..keys.len()).map(|key| set.contains(&key)).collect();
        let sets =
            number.map(|number| GroupingSets { number, sets: sets.iter().map(members).collect() });
        let aggregate =
            Aggregate { keys, sets, calls: std::mem::take(&mut self.scope().aggregates) };
        Ok(plan
            .then(Step::Aggregate(Arc::new(aggregate)))
            .compute(representatives)
            .compute(groupings))
    }

    /// Under a nondeterministic collation, rows are grouped by a sort key, and any of a group's texts stands for it.
    /// Returns what must then be computed into the slots of those texts.
    fn group_by_keys(&mut self, keys: &mut [(Slot, Expr)]) -> Result<Vec<(Slot, Expr)>> {
        let mut representatives = Vec::new();
        for (slot, value) in keys {
            let key = self.key_for(value.clone(), Sensitivity::Equality)?;
            if key == *value {
                continue;
            }
            let key_slot = self.new_slot("", "key");
            let any_slot = self.new_slot("", "key");
            let call =
                self.collated_call(&functions("any_value")[0], vec![value.clone()], value.ty)?;
            let call = AggregateCall {
                call,
                distinct: false,
                distinct_keys: None,
                filter: None,
                order: Vec::new(),
            };
            self.scope().aggregates.push((any_slot, call));
            // A grouping set that leaves the key out makes it null.
            let args = vec![
                key.stored_in(key_slot).null_test(),
                Expr::null(value.ty),
                value.stored_in(any_slot),
            ];
            representatives.push((*slot, Expr::typed(Op::Case, args, value.ty, value.typmod)));
            *slot = key_slot;
            *value = key;
        }
        Ok(representatives)
    }

    fn regroup(
        &mut self,
        expr: &mut Expr,
        grouping: &mut Grouping,
        in_subquery: bool,
    ) -> Result<()> {
        check_stack()?;
        self.env.check()?;
        if let Some((slot, _)) = grouping.keys.iter().find(|(_, key)| key == expr) {
            if expr.as_const().is_none() {
                *expr = expr.stored_in(*slot);
            }
            return Ok(());
        }
        let Some(slot) = expr.as_slot().filter(|slot| grouping.from.contains(slot)) else {
            let in_subquery = matches!(expr.op, Op::Subquery { .. });
            return expr
                .args
                .iter_mut()
                .try_for_each(|arg| self.regroup(arg, grouping, in_subquery));
        };
        if grouping.keys.iter().any(|(carried, _)| *carried == slot) {
            return Ok(());
        }
        if self.follows_from_primary_key(slot, grouping) {
            grouping.sets.iter_mut().for_each(|set| set.extend([grouping.keys.len()]));
            // SQL that is only being recorded depends on the column where the SQL uses it, and not
            // here.
            let key = if self.is_recording() { Expr::null(expr.ty) } else { expr.clone() };
            grouping.keys.push((slot, key));
            return Ok(());
        }
        let label = &self.draft.labels[slot.0];
        let column = format!("{}.{}", label.relation, label.column);
        if in_subquery {
            bail!(GROUPING_ERROR, "subquery uses ungrouped column \"{column}\" from outer query");
        }
        bail!(
            GROUPING_ERROR,
            "column \"{column}\" must appear in the GROUP BY clause or be used in an aggregate function"
        )
    }

    fn follows_from_primary_key(&mut self, slot: Slot, grouping: &Grouping) -> bool {
        let keys = grouping.keys.iter().enumerate();
        let in_every_set = keys.filter(|(at, _)| grouping.sets.iter().all(|set| set.contains(at)));
        let grouped: Slots = in_every_set.filter_map(|(_, (_, key))| key.as_slot()).collect();
        let mut tables = self.scope().sources.iter().filter_map(|source| source.as_table());
        let key = tables.find(|source| source.slots().any(|own| own == slot)).and_then(|source| {
            let is_grouped = |position| grouped.contains(&source.column(position));
            let key = source.table.primary_key().filter(|key| key.is_unique());
            key.filter(|key| key.positions().all(is_grouped))
                .map(|key| Dependency::Index(source.table.oid, key.oid))
        });
        self.draft.depends_on.extend(key);
        key.is_some()
    }
}

impl Grouping {
    /// Returns the value of `GROUPING(args)`: a bit for each argument, set if the row's set leaves
    /// it out.
    fn bits(&self, args: &[Expr], number: Option<Slot>) -> Result<Expr> {
        let position = |arg| self.keys.iter().position(|(_, key)| key == arg);
        let Some(keys) = args.iter().map(position).collect::<Option<Vec<_>>>() else {
            bail!(
                GROUPING_ERROR,
                "arguments to GROUPING must be grouping expressions of the associated query level"
            );
        };
        let Some(number) = number else { return Ok(Expr::constant(0, Type::INT4)) };
        let bits = |set: &KeySet| {
            Value::Int(keys.iter().fold(0, |bits, key| bits << 1 | i64::from(!set.contains(key))))
        };
        let by_set = Value::array(self.sets.iter().map(bits).collect());
        let args =
            vec![Expr::constant(by_set, Type::INT4_ARRAY), Expr::slot(number, Type::INT4, -1)];
        Ok(Expr::new(Op::Subscript, args, Type::INT4))
    }
}
