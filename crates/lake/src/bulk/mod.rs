//! Bulk execution: part of Tarn's own plan, run a batch at a time on all cores.
//!
//! DataFusion sorts, and joins what does not fit in memory. It sees only integers and bytes: every
//! expression and every aggregate is Tarn's, so no answer depends on DataFusion's idea of SQL.

mod aggregate;
mod columns;
mod filter;
mod form;
mod group;
mod grouping;
mod join;
mod kernel;
mod keys;
mod packed;
mod reduce;
mod run;
mod scan;
mod sieve;
mod sort;
mod spread;
mod stage;
mod workspace;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tarn_sql::lake::Host;
use tarn_sql::lake::bulk::{Evaluator, Expr, Manner, Node, Slot, Step};
use tarn_types::{Error, Result};

pub use self::columns::Columns;
use self::filter::Filter;
use self::form::Form;
use self::kernel::{Compiler, Kernel};
use self::run::Mailbox;
pub use self::run::start;
use self::sieve::Sieves;
use self::spread::{Share, Tallies};
pub use self::spread::{Workers, serve_as_worker};
use self::stage::Stage;
pub use self::workspace::Workspace;
use crate::lake::Lake;
use crate::scan::Plan;

/// Turns the nodes of a query into DataFusion's.
struct Builder<'a> {
    lake: &'a Lake,
    evaluator: Evaluator,
    /// A worker has no statement to ask for rows.
    mailbox: Option<Mailbox>,
    threads: usize,
    /// Whether no row has been sent by the time that this part of the plan ends.
    may_decline: bool,
    /// Whether that holds below the topmost grouping.
    is_blocking: bool,
    manner: Manner,
    /// Their views keep the files from being erased.
    hosts: Vec<Host>,
    workers: Option<&'a Workers>,
    tallies: Tallies,
    /// Those of the fragment that is being built.
    plans: Vec<Arc<Plan>>,
    /// Counts the rows that are decoded from files.
    rows_read: Arc<AtomicU64>,
}

/// What the steps above ask of a node.
#[derive(Clone, Default)]
struct Wishes {
    is_in_order: bool,
    sieves: Sieves,
    /// The part of the streaming scan to read, if not all.
    share: Option<Share>,
}

/// The batches of a stage, and the slot and the form of each column.
struct Flow {
    stage: Stage,
    layout: Vec<(Slot, Form)>,
}

impl Flow {
    fn project(self, columns: Vec<(Slot, Kernel)>) -> Flow {
        let layout = columns.iter().map(|(slot, kernel)| (*slot, kernel.form)).collect();
        let kernels = columns.into_iter().map(|(_, kernel)| kernel).collect();
        Flow { stage: self.stage.project(kernels), layout }
    }
}

impl<'a> Builder<'a> {
    fn new(lake: &'a Lake, evaluator: Evaluator, may_decline: bool) -> Result<Builder<'a>> {
        let threads = lake.workspace.parallelism()?;
        let (mailbox, manner, hosts, workers, tallies, plans, rows_read) = Default::default();
        Ok(Builder {
            lake,
            evaluator,
            mailbox,
            threads,
            may_decline,
            is_blocking: may_decline,
            manner,
            hosts,
            workers,
            tallies,
            plans,
            rows_read,
        })
    }
}

impl Builder<'_> {
    fn compiler<'a>(&'a self, layout: &'a [(Slot, Form)]) -> Compiler<'a> {
        Compiler { layout, evaluator: &self.evaluator, may_decline: self.may_decline }
    }

    /// The result has the node's outputs, in their order.
    fn build(&mut self, node: Node, wishes: Wishes) -> Result<Flow> {
        if self.is_blocking && !self.may_decline && matches!(node.step, Step::Aggregate { .. }) {
            self.may_decline = true;
            return self.build(node, wishes).inspect(|_| self.may_decline = false);
        }
        if let Some(workers) =
            self.workers.filter(|_| !wishes.is_in_order && spread::is_fragment(&node))
        {
            return self.spread(workers, node);
        }
        let Node { step, mut inputs, outputs, counter } = node;
        let mut input = || inputs.pop().ok_or_else(|| Error::internal("a step lacks an input"));
        let flow = match step {
            Step::Scan(scan) => self.scan(scan, &outputs, &wishes)?,
            Step::Filter(condition) => {
                let Flow { stage, layout } = self.build(input()?, wishes)?;
                let filter = Filter::new(self.compiler(&layout), [], Some(&condition), &outputs)?;
                let layout = filter.layout.clone();
                Flow { stage: stage.map(&layout, move |batch| filter.apply(batch)), layout }
            }
            Step::Compute(exprs) => self.compute(input()?, &exprs, &outputs, wishes)?,
            Step::Join { kind, keys, condition } => {
                let (kept, probe) = (input()?, input()?);
                let join = join::Join { kind, keys, condition, outputs: &outputs };
                self.join(&join, probe, kept, wishes)?
            }
            Step::Aggregate { keys, calls } => {
                let sieves = wishes.sieves.through(&keys);
                let input = self.build(input()?, Wishes { sieves, ..Wishes::default() })?;
                self.begin_groups(input, &keys, &calls)?.finish()
            }
            Step::Union => self.union(inputs, &wishes)?,
        };
        self.finish(flow, &outputs, counter)
    }

    fn finish(
        &self,
        flow: Flow,
        outputs: &[Slot],
        counter: Option<Arc<AtomicU64>>,
    ) -> Result<Flow> {
        let mut flow = self.select(flow, outputs)?;
        if let Some(counter) = counter {
            flow.stage = flow.stage.map(&flow.layout, move |batch| {
                counter.fetch_add(batch.num_rows() as u64, Relaxed);
                Ok(batch)
            });
        }
        Ok(flow)
    }

    fn select(&self, flow: Flow, slots: &[Slot]) -> Result<Flow> {
        if flow.layout.iter().map(|(slot, _)| slot).eq(slots) {
            return Ok(flow);
        }
        let columns = slots.iter().map(|&it| Ok((it, self.compiler(&flow.layout).slot(it)?)));
        let columns = columns.collect::<Result<_>>()?;
        Ok(flow.project(columns))
    }

    fn compute(
        &mut self,
        input: Node,
        exprs: &[(Slot, Expr)],
        outputs: &[Slot],
        mut wishes: Wishes,
    ) -> Result<Flow> {
        wishes.sieves.extend(wishes.sieves.through(exprs));
        let input = self.build(input, wishes)?;
        let (compiler, mut columns) = (self.compiler(&input.layout), Vec::new());
        for (slot, expr) in exprs {
            columns.push((*slot, compiler.value(expr)?));
        }
        for &slot in outputs.iter().filter(|&it| exprs.iter().all(|(slot, _)| slot != it)) {
            columns.push((slot, compiler.slot(slot)?));
        }
        Ok(input.project(columns))
    }

    fn union(&mut self, inputs: Vec<Node>, wishes: &Wishes) -> Result<Flow> {
        let inputs = inputs.into_iter().map(|input| self.build(input, wishes.clone()));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let layouts = inputs.iter().map(|input| input.layout.clone());
        let widen = |a: Vec<(Slot, Form)>, b: Vec<(Slot, Form)>| {
            a.into_iter().zip(b).map(|((slot, a), (_, b))| (slot, a.with(b))).collect()
        };
        let layout = layouts.reduce(widen).unwrap_or_default();
        let stages = inputs.into_iter().map(|input| {
            let forms = input.layout.iter().zip(&layout).enumerate();
            let columns = forms.map(|(at, (from, to))| Kernel::column(at, from.1).convert(to.1));
            input.stage.project(columns.collect())
        });
        Ok(Flow { stage: Stage::chain(&layout, stages.collect()), layout })
    }
}
