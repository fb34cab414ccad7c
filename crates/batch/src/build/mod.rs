//! Turning the nodes of a plan into operators.
//!
//! Requirements pass down from each node to its inputs, and batch streams come back up.

mod aggregate;
mod fragment;
mod join;
mod memory;
mod scan;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tarn_plan::{Expr, Slot};
use tarn_sql::lake::Host;
use tarn_sql::lake::batch::{Evaluator, Node, Step, Strategy};
use tarn_types::{Error, Result};

use self::join::JoinStep;
use crate::column::form::Form;
use crate::distributed::client::{WorkerPool, WorkerRows};
use crate::distributed::fragment::is_fragment;
use crate::engine::BatchEngine;
use crate::kernel::Kernel;
use crate::kernel::compile::Compiler;
use crate::operator::Operator;
use crate::operator::batch_stream::BatchStream;
use crate::operator::filter::Filter;
use crate::operator::runtime_filter::RuntimeFilters;
use crate::scan::feed::Mailbox;
use crate::scan::lake::{LakeTables, ScanShare};

/// Builds the operators of one query, or of one fragment.
pub struct Builder<'a, T: LakeTables> {
    pub engine: &'a BatchEngine<T>,
    pub evaluator: Evaluator,
    /// `None` on a worker, which has no statement to ask for rows.
    pub mailbox: Option<Mailbox>,
    pub threads: usize,
    /// Whether the node that is being built ends before any row is sent.
    pub may_decline: bool,
    /// Whether the nodes below the topmost grouping end before any row is sent.
    pub is_blocking: bool,
    pub strategy: Strategy,
    /// The hosts of the lake scans, whose views keep the files from being erased.
    pub hosts: Vec<Host>,
    pub workers: Option<&'a WorkerPool>,
    pub worker_rows: WorkerRows,
    /// The lake scans of the fragment that is being built.
    pub listed_scans: Vec<Arc<T::Scan>>,
    /// Counts the rows that are decoded from files.
    pub rows_read: Arc<AtomicU64>,
}

/// What the nodes above require of a node.
#[derive(Clone, Default)]
pub struct Requirements {
    pub is_in_order: bool,
    pub runtime_filters: RuntimeFilters,
    /// The share of the streaming scan that a worker reads. `None` reads all of it.
    pub share: Option<ScanShare>,
}

impl<'a, T: LakeTables> Builder<'a, T> {
    pub fn new(
        engine: &'a BatchEngine<T>,
        evaluator: Evaluator,
        may_decline: bool,
    ) -> Result<Self> {
        Ok(Builder {
            engine,
            evaluator,
            mailbox: None,
            threads: engine.workspace.parallelism()?,
            may_decline,
            is_blocking: may_decline,
            strategy: Strategy::Local,
            hosts: Vec::new(),
            workers: None,
            worker_rows: WorkerRows::default(),
            listed_scans: Vec::new(),
            rows_read: Arc::default(),
        })
    }

    pub fn compiler<'b>(&'b self, layout: &'b [(Slot, Form)]) -> Compiler<'b> {
        Compiler { layout, evaluator: &self.evaluator, may_decline: self.may_decline }
    }

    /// Builds a node and its inputs. The stream has the node's outputs, in their order.
    pub fn build(&mut self, node: Node, requirements: Requirements) -> Result<BatchStream> {
        if self.is_blocking && !self.may_decline && matches!(node.step, Step::Aggregate { .. }) {
            self.may_decline = true;
            return self.build(node, requirements).inspect(|_| self.may_decline = false);
        }
        if let Some(workers) =
            self.workers.filter(|_| !requirements.is_in_order && is_fragment(&node))
        {
            return self.distribute(workers, node);
        }
        let Node { step, mut inputs, outputs, counter } = node;
        let mut input = || inputs.pop().ok_or_else(|| Error::internal("a step lacks an input"));
        let stream = match step {
            Step::Scan(scan) => self.scan(scan, &outputs, &requirements)?,
            Step::Filter(condition) => {
                let BatchStream { operator, layout } = self.build(input()?, requirements)?;
                let filter = Filter::new(self.compiler(&layout), [], Some(&condition), &outputs)?;
                let layout = filter.layout.clone();
                BatchStream {
                    operator: operator.map(&layout, move |batch| filter.apply(batch)),
                    layout,
                }
            }
            Step::Compute(exprs) => self.compute(input()?, &exprs, &outputs, requirements)?,
            Step::Join { kind, keys, condition } => {
                let build = input()?;
                let probe = input()?;
                let join = JoinStep { kind, keys, condition, outputs: &outputs };
                self.join(&join, probe, build, requirements)?
            }
            Step::Aggregate { keys, calls } => {
                let runtime_filters = requirements.runtime_filters.through(&keys);
                let input = self
                    .build(input()?, Requirements { runtime_filters, ..Requirements::default() })?;
                self.begin_groups(input, &keys, &calls)?.finish()
            }
            Step::Union => self.union(inputs, &requirements)?,
        };
        self.finish(stream, &outputs, counter)
    }

    fn finish(
        &self,
        stream: BatchStream,
        outputs: &[Slot],
        counter: Option<Arc<AtomicU64>>,
    ) -> Result<BatchStream> {
        let mut stream = self.select(stream, outputs)?;
        if let Some(counter) = counter {
            stream.operator = stream.operator.map(&stream.layout, move |batch| {
                counter.fetch_add(batch.num_rows() as u64, Relaxed);
                Ok(batch)
            });
        }
        Ok(stream)
    }

    fn select(&self, stream: BatchStream, slots: &[Slot]) -> Result<BatchStream> {
        if stream.layout.iter().map(|(slot, _)| slot).eq(slots) {
            return Ok(stream);
        }
        let columns =
            slots.iter().map(|&slot| Ok((slot, self.compiler(&stream.layout).slot(slot)?)));
        let columns = columns.collect::<Result<_>>()?;
        Ok(stream.project(columns))
    }

    fn compute(
        &mut self,
        input: Node,
        exprs: &[(Slot, Expr)],
        outputs: &[Slot],
        mut requirements: Requirements,
    ) -> Result<BatchStream> {
        requirements.runtime_filters.extend(requirements.runtime_filters.through(exprs));
        let input = self.build(input, requirements)?;
        let compiler = self.compiler(&input.layout);
        let mut columns = Vec::new();
        for (slot, expr) in exprs {
            columns.push((*slot, compiler.value(expr)?));
        }
        for &slot in outputs.iter().filter(|&output| exprs.iter().all(|(slot, _)| slot != output)) {
            columns.push((slot, compiler.slot(slot)?));
        }
        Ok(input.project(columns))
    }

    fn union(&mut self, inputs: Vec<Node>, requirements: &Requirements) -> Result<BatchStream> {
        let inputs = inputs.into_iter().map(|input| self.build(input, requirements.clone()));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let layouts = inputs.iter().map(|input| input.layout.clone());
        let widen = |a: Vec<(Slot, Form)>, b: Vec<(Slot, Form)>| {
            a.into_iter().zip(b).map(|((slot, a), (_, b))| (slot, a.with(b))).collect()
        };
        let layout = layouts.reduce(widen).unwrap_or_default();
        let operators = inputs.into_iter().map(|input| {
            let forms = input.layout.iter().zip(&layout).enumerate();
            let columns = forms.map(|(at, (from, to))| Kernel::column(at, from.1).convert(to.1));
            input.operator.project(columns.collect())
        });
        Ok(BatchStream { operator: Operator::chain(&layout, operators.collect()), layout })
    }
}
