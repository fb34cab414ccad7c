//! Lowering the steps of a plan to the batch engine's steps, for one run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tarn_plan::{
    Accelerate, AggregateCall, BatchAggregate, Expr, Op, Plan, Scan, Slot, SortKey, Step,
};
use tarn_types::{Error, Result, Type};

use super::Feed;
use super::partitioned_scan::PartitionedScan;
use super::shared_statement::SharedStatement;
use crate::exec::Execution;
use crate::lake::batch;
use crate::lake::batch::{Call, Column, FeedId, Node, Query, Source, Strategy, decline};

/// The largest limit that gets a top-N sort. Such a sort cannot spill.
const TOP_ROWS_MAX: u64 = 100_000;

/// The slots that the steps above need, each with its type and typmod if they compute with it.
#[derive(Clone, Default)]
struct RequiredSlots(BTreeMap<Slot, (Type, i32)>);

impl RequiredSlots {
    fn of(slots: &[Slot]) -> RequiredSlots {
        RequiredSlots(slots.iter().map(|&slot| (slot, (Type::UNKNOWN, -1))).collect())
    }

    fn add<'a>(mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> RequiredSlots {
        let parts = exprs.into_iter().flat_map(Expr::parts);
        self.0.extend(
            parts.filter_map(|part| Some((part.as_slot()?, (part.ty, part.declared_typmod())))),
        );
        self
    }

    fn from(&self, plan: &Plan) -> RequiredSlots {
        let fills = plan.fills();
        RequiredSlots(
            self.0.iter().filter(|(slot, _)| fills.contains(slot)).map(|(a, b)| (*a, *b)).collect(),
        )
    }

    fn slots(&self) -> Vec<Slot> {
        self.0.keys().copied().collect()
    }
}

pub(super) struct Lowering<'a> {
    ex: &'a mut Execution,
    statement: Arc<SharedStatement>,
    pub feeds: Vec<Feed>,
    pub counters: Vec<(usize, Arc<AtomicU64>)>,
}

impl<'a> Lowering<'a> {
    pub fn new(ex: &'a mut Execution, statement: Arc<SharedStatement>) -> Lowering<'a> {
        Lowering { ex, statement, feeds: Vec::new(), counters: Vec::new() }
    }

    pub fn query(&mut self, plan: &Plan, step: &Accelerate, strategy: Strategy) -> Result<Query> {
        let mut input = plan;
        let mut order = Vec::new();
        let mut limit = None;
        if let Step::Sort(sort) = &plan.step {
            input = &plan.inputs[0];
            for key in &sort.keys {
                order.push(SortKey { expr: self.fold(&key.expr)?, ..*key });
            }
            if let Some(bounds) = sort.limit.as_ref().filter(|limit| limit.ties.is_empty()) {
                let (skip, take) = self.ex.limits(bounds)?;
                let fits = |&rows: &u64| rows <= TOP_ROWS_MAX && !strategy.is_spilling();
                limit = Some(skip.saturating_add(take).max(1)).filter(fits);
            }
        }
        let needs = RequiredSlots::of(&step.carried).add(order.iter().map(|key| &key.expr));
        let root = self.node(input, &needs)?;
        Ok(Query {
            root,
            order,
            outputs: step.carried.clone(),
            limit: limit.map(|rows| rows as usize),
            is_in_order: step.is_in_order,
            is_blocking: step.is_blocking,
            strategy,
            evaluator: self.statement.clone(),
        })
    }

    fn node(&mut self, plan: &Plan, needs: &RequiredSlots) -> Result<Node> {
        let mut below = needs.clone().add(plan.step.exprs());
        let step = match &plan.step {
            Step::Scan(scan) => batch::Step::Scan(self.scan(scan, needs)?),
            Step::Feed => batch::Step::Scan(self.feed(&plan.inputs[0], needs)?),
            Step::Append(_) => batch::Step::Union,
            Step::Filter(condition) => batch::Step::Filter(self.fold(condition)?),
            Step::Compute(exprs) => batch::Step::Compute(self.fold_each(exprs)?),
            Step::Join(join) => {
                let keys = join.keys.iter().flatten();
                let keys = keys.map(|(probe, build)| Ok((self.fold(probe)?, self.fold(build)?)));
                let keys = keys.collect::<Result<_>>()?;
                let condition =
                    join.condition.as_ref().map(|condition| self.fold(condition)).transpose()?;
                batch::Step::Join { kind: join.kind, keys, condition }
            }
            Step::Aggregate(aggregate) => {
                below = RequiredSlots::default().add(plan.step.exprs());
                let calls = aggregate
                    .calls
                    .iter()
                    .map(|(slot, aggregate_call)| Ok((*slot, self.call(aggregate_call)?)));
                let calls = calls.collect::<Result<_>>()?;
                batch::Step::Aggregate { keys: self.fold_each(&aggregate.keys)?, calls }
            }
            Step::Distinct(distinct) => self.distinct(&distinct.keys, needs)?,
            Step::SetOperation(_) => batch::Step::Union,
            _ => return Err(Error::internal("a step cannot run in batches")),
        };
        let chosen = match &plan.step {
            Step::Append(append) => self.ex.chosen_inputs(append, plan)?,
            _ => plan.inputs.iter().collect(),
        };
        if chosen.is_empty() && matches!(plan.step, Step::Append(_)) {
            return Err(decline("a table without partitions"));
        }
        let inputs = chosen.into_iter().enumerate().map(|(at, input)| match &plan.step {
            Step::Append(_) => self.node(input, needs),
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

    fn scan(&mut self, scan: &Scan, needs: &RequiredSlots) -> Result<batch::Scan> {
        let table = &scan.source;
        let is_open = self.ex.passes(&scan.gate)?;
        let mut filter = scan.filter.as_ref().map(|filter| self.fold(filter)).transpose()?;
        let in_lake = table.table.is_lake();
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
            Source::Table(Box::new(PartitionedScan::new(self.statement.clone(), scan, slots)?))
        };
        Ok(batch::Scan { source, columns, filter })
    }

    fn feed(&mut self, plan: &Plan, needs: &RequiredSlots) -> Result<batch::Scan> {
        let input = Some(self.ex.open(plan)?);
        let fills = Vec::from_iter(plan.fills());
        let saved = self.ex.save(&fills).collect();
        let source = self.add_feed(Feed { input, outputs: needs.slots(), fills, saved });
        let columns = needs.0.iter().map(|(&slot, &(ty, typmod))| Column { slot, ty, typmod });
        Ok(batch::Scan { source, columns: columns.collect(), filter: None })
    }

    fn add_feed(&mut self, feed: Feed) -> Source {
        self.feeds.push(feed);
        Source::Feed(FeedId(self.feeds.len() - 1))
    }

    /// Lowers one input of a union. The input computes `outputs` into `slots`.
    fn branch(
        &mut self,
        plan: &Plan,
        slots: &[Slot],
        outputs: &[Expr],
        needs: &RequiredSlots,
    ) -> Result<Node> {
        let exprs: Vec<_> = slots.iter().copied().zip(outputs.iter().cloned()).collect();
        // An output that nothing needs is still computed if it may fail.
        let is_kept = |(slot, expr): &(Slot, Expr)| needs.0.contains_key(slot) || !expr.is_leaf();
        let exprs = self.fold_each(&Vec::from_iter(exprs.into_iter().filter(is_kept)))?;
        let input =
            self.node(plan, &RequiredSlots::default().add(exprs.iter().map(|(_, expr)| expr)))?;
        let step = batch::Step::Compute(exprs);
        Ok(Node { step, inputs: vec![input], outputs: needs.slots(), counter: None })
    }

    fn distinct(&mut self, keys: &[Expr], needs: &RequiredSlots) -> Result<batch::Step> {
        // A key that is not a column gets a slot beyond the statement's, which nothing reads.
        let spare = (self.ex.slots.len()..).map(Slot);
        let keys = keys
            .iter()
            .zip(spare)
            .map(|(key, spare_slot)| (key.as_slot().unwrap_or(spare_slot), key.clone()));
        let keys = self.fold_each(&Vec::from_iter(keys))?;
        let others = needs.0.iter().filter(|(slot, _)| keys.iter().all(|(key, _)| key != *slot));
        let calls = others.map(|(&slot, &(ty, typmod))| {
            let argument = Expr::slot(slot, ty, typmod);
            (
                slot,
                Call { function: BatchAggregate::First, argument, is_distinct: false, result: ty },
            )
        });
        Ok(batch::Step::Aggregate { calls: calls.collect(), keys })
    }

    fn call(&mut self, call: &AggregateCall) -> Result<Call> {
        let function = call.batch_function().ok_or_else(|| decline("an aggregate"))?;
        let mut argument =
            call.call.args.first().cloned().unwrap_or_else(|| Expr::constant(true, Type::BOOL));
        if let Some(filter) = &call.filter {
            let ty = argument.ty;
            argument = Expr::new(Op::Case, vec![filter.clone(), argument, Expr::null(ty)], ty);
        }
        let argument = self.fold(&argument)?;
        let result = call.call.ty;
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
