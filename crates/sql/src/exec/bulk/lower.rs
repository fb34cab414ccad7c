//! Turning steps into the lake's, for one run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tarn_types::{Error, Result, Type};

use super::{Evaluator, Feed, TableScan};
use crate::exec::Execution;
use crate::expr::{Expr, Op, Slot};
use crate::lake::bulk::{
    self, Call, Column, FeedId, Function, Manner, Node, Query, Source, decline,
};
use crate::plan::{Accelerate, AggregateCall, Plan, Scan, SortKey, Step};

/// A top-N sort cannot spill.
const TOP_ROWS_MAX: u64 = 100_000;

/// The slots that the steps above need, each with its type and typmod if they compute with it.
#[derive(Clone, Default)]
struct Needs(BTreeMap<Slot, (Type, i32)>);

impl Needs {
    fn of(slots: &[Slot]) -> Needs {
        Needs(slots.iter().map(|&slot| (slot, (Type::UNKNOWN, -1))).collect())
    }

    fn add<'a>(mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Needs {
        let parts = exprs.into_iter().flat_map(Expr::parts);
        self.0.extend(parts.filter_map(|it| Some((it.as_slot()?, (it.ty, it.declared_typmod())))));
        self
    }

    fn from(&self, plan: &Plan) -> Needs {
        let fills = plan.fills();
        Needs(
            self.0.iter().filter(|(slot, _)| fills.contains(slot)).map(|(a, b)| (*a, *b)).collect(),
        )
    }

    fn slots(&self) -> Vec<Slot> {
        self.0.keys().copied().collect()
    }
}

pub(super) struct Lowering<'a> {
    ex: &'a mut Execution,
    evaluator: Evaluator,
    pub feeds: Vec<Feed>,
    pub counters: Vec<(usize, Arc<AtomicU64>)>,
}

impl<'a> Lowering<'a> {
    pub fn new(ex: &'a mut Execution, evaluator: Evaluator) -> Lowering<'a> {
        Lowering { ex, evaluator, feeds: Vec::new(), counters: Vec::new() }
    }

    pub fn query(&mut self, plan: &Plan, step: &Accelerate, manner: Manner) -> Result<Query> {
        let (mut input, mut order, mut limit) = (plan, Vec::new(), None);
        if let Step::Sort(sort) = &plan.step {
            input = &plan.inputs[0];
            for key in &sort.keys {
                order.push(SortKey { expr: self.fold(&key.expr)?, ..*key });
            }
            if let Some(bounds) = sort.limit.as_ref().filter(|it| it.ties.is_empty()) {
                let (skip, take) = self.ex.limits(bounds)?;
                let fits = |&rows: &u64| rows <= TOP_ROWS_MAX && !manner.is_frugal();
                limit = Some(skip.saturating_add(take).max(1)).filter(fits);
            }
        }
        let needs = Needs::of(&step.carried).add(order.iter().map(|key| &key.expr));
        let root = self.node(input, &needs)?;
        Ok(Query {
            root,
            order,
            outputs: step.carried.clone(),
            limit: limit.map(|rows| rows as usize),
            is_in_order: step.is_in_order,
            is_blocking: step.is_blocking,
            manner,
            evaluator: self.evaluator.clone(),
        })
    }

    fn node(&mut self, plan: &Plan, needs: &Needs) -> Result<Node> {
        let mut below = needs.clone().add(plan.step.exprs());
        let step = match &plan.step {
            Step::Scan(scan) => bulk::Step::Scan(self.scan(scan, needs)?),
            Step::Feed => bulk::Step::Scan(self.feed(&plan.inputs[0], needs)?),
            Step::Filter(condition) => bulk::Step::Filter(self.fold(condition)?),
            Step::Compute(exprs) => bulk::Step::Compute(self.fold_each(exprs)?),
            Step::Join(join) => {
                let keys = join.keys.iter().flatten();
                let keys = keys.map(|(probe, kept)| Ok((self.fold(probe)?, self.fold(kept)?)));
                let keys = keys.collect::<Result<_>>()?;
                let condition = join.condition.as_ref().map(|it| self.fold(it)).transpose()?;
                bulk::Step::Join { kind: join.kind, keys, condition }
            }
            Step::Aggregate(aggregate) => {
                below = Needs::default().add(plan.step.exprs());
                let calls = aggregate.calls.iter().map(|(slot, it)| Ok((*slot, self.call(it)?)));
                let calls = calls.collect::<Result<_>>()?;
                bulk::Step::Aggregate { keys: self.fold_each(&aggregate.keys)?, calls }
            }
            Step::Distinct(keys) => self.distinct(keys, needs)?,
            Step::SetOperation(_) => bulk::Step::Union,
            _ => return Err(Error::internal("a step cannot run in bulk")),
        };
        let inputs = plan.inputs.iter().enumerate().map(|(at, input)| match &plan.step {
            Step::SetOperation(union) => {
                self.branch(input, &union.slots, &union.outputs[at], needs)
            }
            _ => self.node(input, &below.from(input)),
        });
        let count = if let Step::Feed = plan.step { 0 } else { plan.inputs.len() };
        let inputs = inputs.take(count).collect::<Result<_>>()?;
        let counter = self.ex.profile.is_some().then(Arc::<AtomicU64>::default);
        self.counters.extend(counter.clone().map(|counter| (plan.number, counter)));
        Ok(Node { step, inputs, outputs: needs.slots(), counter })
    }

    fn scan(&mut self, scan: &Scan, needs: &Needs) -> Result<bulk::Scan> {
        let (table, is_open) = (&scan.source, self.ex.passes(&scan.gate)?);
        let mut filter = scan.filter.as_ref().map(|it| self.fold(it)).transpose()?;
        let in_lake = table.table.lake.is_some();
        let slots = needs.clone().add(filter.iter().filter(|_| in_lake && is_open)).slots();
        let positions: Option<Vec<_>> = slots.iter().map(|&slot| table.position_of(slot)).collect();
        let positions = positions.ok_or_else(|| decline("a system column"))?;
        let columns = slots.iter().zip(&positions).map(|(&slot, &position)| {
            let column = &table.table.columns[position];
            Column { slot, ty: column.ty, typmod: column.typmod }
        });
        let columns = columns.collect();
        let source = if !is_open {
            filter = None;
            self.add_feed(Feed {
                input: None,
                outputs: slots,
                fills: Vec::new(),
                saved: Vec::new(),
            })
        } else if in_lake {
            let host = self.ex.context.host(table.when.view(&self.ex.view)?)?;
            let tests = self.ex.tests(table, &filter);
            Source::Files { host, table: table.table.clone(), positions, tests }
        } else {
            let scan = Scan { filter: filter.take(), ..scan.clone() };
            Source::Table(TableScan::new(self.evaluator.clone(), scan, slots)?.into())
        };
        Ok(bulk::Scan { source, columns, filter })
    }

    fn feed(&mut self, plan: &Plan, needs: &Needs) -> Result<bulk::Scan> {
        let (input, fills) = (Some(self.ex.open(plan)?), Vec::from_iter(plan.fills()));
        let saved = self.ex.save(&fills).collect();
        let source = self.add_feed(Feed { input, outputs: needs.slots(), fills, saved });
        let columns = needs.0.iter().map(|(&slot, &(ty, typmod))| Column { slot, ty, typmod });
        Ok(bulk::Scan { source, columns: columns.collect(), filter: None })
    }

    fn add_feed(&mut self, feed: Feed) -> Source {
        self.feeds.push(feed);
        Source::Feed(FeedId(self.feeds.len() - 1))
    }

    /// One input of a union, which puts `outputs` in `slots`.
    fn branch(
        &mut self,
        plan: &Plan,
        slots: &[Slot],
        outputs: &[Expr],
        needs: &Needs,
    ) -> Result<Node> {
        let exprs: Vec<_> = slots.iter().copied().zip(outputs.iter().cloned()).collect();
        // One that nothing needs is computed all the same if it may fail.
        let is_kept = |(slot, expr): &(Slot, Expr)| needs.0.contains_key(slot) || !expr.is_leaf();
        let exprs = self.fold_each(&Vec::from_iter(exprs.into_iter().filter(is_kept)))?;
        let input = self.node(plan, &Needs::default().add(exprs.iter().map(|(_, expr)| expr)))?;
        let step = bulk::Step::Compute(exprs);
        Ok(Node { step, inputs: vec![input], outputs: needs.slots(), counter: None })
    }

    fn distinct(&mut self, keys: &[Expr], needs: &Needs) -> Result<bulk::Step> {
        // A key that is not a column gets a slot beyond the statement's, which nothing reads.
        let spare = (self.ex.slots.len()..).map(Slot);
        let keys =
            keys.iter().zip(spare).map(|(key, it)| (key.as_slot().unwrap_or(it), key.clone()));
        let keys = self.fold_each(&Vec::from_iter(keys))?;
        let others = needs.0.iter().filter(|(slot, _)| keys.iter().all(|(key, _)| key != *slot));
        let calls = others.map(|(&slot, &(ty, typmod))| {
            let argument = Expr::slot(slot, ty, typmod);
            (slot, Call { function: Function::First, argument, is_distinct: false, result: ty })
        });
        Ok(bulk::Step::Aggregate { calls: calls.collect(), keys })
    }

    fn call(&mut self, call: &AggregateCall) -> Result<Call> {
        let function = call.bulk_function().ok_or_else(|| decline("an aggregate"))?;
        let mut argument =
            call.call.args.first().cloned().unwrap_or_else(|| Expr::constant(true, Type::BOOL));
        if let Some(filter) = &call.filter {
            let ty = argument.ty;
            argument = Expr::new(Op::Case, vec![filter.clone(), argument, Expr::null(ty)], ty);
        }
        let (argument, result) = (self.fold(&argument)?, call.call.ty);
        Ok(Call { function, argument, is_distinct: call.distinct, result })
    }

    fn fold_each(&mut self, exprs: &[(Slot, Expr)]) -> Result<Vec<(Slot, Expr)>> {
        exprs.iter().map(|(slot, expr)| Ok((*slot, self.fold(expr)?))).collect()
    }

    /// Replaces the parts that are the same for every row with their values.
    fn fold(&mut self, expr: &Expr) -> Result<Expr> {
        let (op, args) = if expr.is_constant() {
            (Op::Const(self.ex.eval(expr)?), Vec::new())
        } else {
            (expr.op.clone(), expr.args.iter().map(|arg| self.fold(arg)).collect::<Result<_>>()?)
        };
        Ok(Expr { op, args, ..*expr })
    }
}
