//! Operators: the steps of a running query, each of which yields batches in several partitions.
//!
//! An operator is a DataFusion plan. Sorts and merge joins are DataFusion's own, and the others are
//! closures.

pub mod batch_stream;
mod closure;
pub mod filter;
pub mod runtime_filter;
mod sort;

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion_execution::TaskContext;
use datafusion_physical_expr::expressions::Column;
use datafusion_physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion_physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion_physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion_physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tarn_plan::Slot;
use tarn_sql::lake::batch::is_oversized;
use tarn_types::{Error, Result};

use self::closure::ClosureExec;
use crate::column::form::Form;
use crate::column::record_batch::{self, Batches, compact, divide, paced};
use crate::error::from_fusion;
use crate::kernel::Kernel;

/// A plan whose batches come in several partitions, each of which one thread can work on.
#[derive(Clone)]
pub struct Operator(pub Arc<dyn ExecutionPlan>);

impl Operator {
    /// Makes an operator of `open`, which is called when a partition's first batch is asked for.
    pub fn new(
        schema: SchemaRef,
        partitions: usize,
        open: impl Fn(usize, Arc<TaskContext>) -> Batches + Send + Sync + 'static,
    ) -> Operator {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Operator(Arc::new(ClosureExec { properties: Arc::new(properties), open: Arc::new(open) }))
    }

    /// Makes an operator with shared state. `prepare` makes the state once, when the first
    /// partition is opened. The state is dropped as soon as every partition has done with it.
    pub fn prepared<T: Clone + Send + Sync + 'static>(
        schema: SchemaRef,
        partitions: usize,
        prepare: impl Fn(Arc<TaskContext>) -> BoxFuture<'static, Result<T>> + Send + Sync + 'static,
        open: impl Fn(T, usize, Arc<TaskContext>) -> Batches + Clone + Send + Sync + 'static,
    ) -> Operator {
        let shares = OnceLock::new();
        Operator::new(schema, partitions, move |partition, task| {
            let start = || Mutex::new(vec![prepare(task.clone()).shared(); partitions]);
            let share = shares.get_or_init(start).lock().pop();
            let open = open.clone();
            let prepared = stream::once(async {
                share.ok_or_else(|| Error::internal("a partition is opened twice"))?.await
            });
            prepared
                .map_ok(move |prepared| open(prepared, partition, task.clone()))
                .try_flatten()
                .boxed()
        })
    }

    pub fn partitions(&self) -> usize {
        self.0.output_partitioning().partition_count()
    }

    pub fn open(&self, partition: usize, task: Arc<TaskContext>) -> Batches {
        stream::iter([self.0.execute(partition, task)]).try_flatten().map_err(from_fusion).boxed()
    }

    pub fn column(&self, position: usize) -> Arc<dyn PhysicalExpr> {
        Arc::new(Column::new(self.0.schema().field(position).name(), position))
    }

    pub fn map(
        self,
        layout: &[(Slot, Form)],
        map: impl Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static,
    ) -> Operator {
        self.map_to(record_batch::schema_of(layout), map)
    }

    pub fn map_to(
        self,
        schema: SchemaRef,
        map: impl Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static,
    ) -> Operator {
        let map = Arc::new(map);
        Operator::new(schema, self.partitions(), move |partition, task| {
            let map = map.clone();
            self.open(partition, task).map(move |batch| map(batch?)).boxed()
        })
    }

    pub fn project(self, kernels: Vec<Kernel>) -> Operator {
        let schema = record_batch::schema(kernels.iter().map(|kernel| kernel.form));
        let kernels: Arc<[_]> = kernels.into();
        Operator::new(schema.clone(), self.partitions(), move |partition, task| {
            let schema = schema.clone();
            let kernels = kernels.clone();
            let project = move |input| paced(stream::iter(project(input, &kernels, &schema)));
            self.open(partition, task)
                .map_ok(divide)
                .try_flatten()
                .map_ok(project)
                .try_flatten()
                .boxed()
        })
    }

    /// Divides the batches that would be too large if each row had its own strings.
    pub fn bounded(self) -> Operator {
        Operator::new(self.0.schema(), self.partitions(), move |partition, task| {
            self.open(partition, task).map_ok(divide).try_flatten().boxed()
        })
    }

    /// Yields the batches of each operator in turn.
    pub fn chain(layout: &[(Slot, Form)], operators: Vec<Operator>) -> Operator {
        let partitions = operators.iter().map(Operator::partitions).max().unwrap_or(1);
        Operator::new(record_batch::schema_of(layout), partitions, move |partition, task| {
            let operators = operators
                .clone()
                .into_iter()
                .filter(move |operator| partition < operator.partitions());
            stream::iter(operators)
                .flat_map(move |operator| operator.open(partition, task.clone()))
                .boxed()
        })
    }

    /// Prepares batches for an operator that may spill them. No batch is then too large to spill,
    /// or holds the strings of another.
    pub fn compact(self) -> Operator {
        let input = self.bounded();
        Operator::new(input.0.schema(), input.partitions(), move |partition, task| {
            let rows = task.session_config().batch_size();
            let pieces = move |whole: RecordBatch| {
                stream::iter((0..whole.num_rows()).step_by(rows)).map(move |start| {
                    let piece = whole.slice(start, rows.min(whole.num_rows() - start));
                    let columns = piece.columns().iter().map(compact).collect();
                    record_batch::new(piece.schema_ref(), piece.num_rows(), columns)
                })
            };
            input.open(partition, task).map_ok(pieces).try_flatten().boxed()
        })
    }

    /// Prepares batches for being kept in memory. No batch then holds the strings of another.
    pub fn compact_strings(self) -> Operator {
        let schema = self.0.schema();
        self.bounded().map_to(schema, |whole| {
            record_batch::new(
                whole.schema_ref(),
                whole.num_rows(),
                whole.columns().iter().map(compact).collect(),
            )
        })
    }

    /// Merges all the partitions into one.
    pub fn gather(self) -> Operator {
        Operator(Arc::new(CoalescePartitionsExec::new(self.0)))
    }
}

/// Evaluates kernels for a batch, in ever smaller steps until their results are not too large.
fn project(
    input: RecordBatch,
    kernels: &Arc<[Kernel]>,
    schema: &SchemaRef,
) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
    let kernels = kernels.clone();
    let schema = schema.clone();
    let mut start = 0;
    let mut step = input.num_rows();
    std::iter::from_fn(move || {
        while start < input.num_rows() {
            let rows = step.min(input.num_rows() - start);
            match Kernel::eval_all(&kernels, &record_batch::slice(&input, start..start + rows)) {
                Err(error) if is_oversized(&error) => step = rows / 2,
                columns => {
                    start += rows;
                    return Some(
                        columns.and_then(|columns| record_batch::new(&schema, rows, columns)),
                    );
                }
            }
        }
        None
    })
}
