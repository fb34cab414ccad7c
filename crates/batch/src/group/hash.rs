//! Hash grouping whose time per row does not grow with the number of groups.
//!
//! Each thread groups its rows in a table that fits the processor's cache. Whenever the table is
//! full, its groups are flushed to *spill partitions* by their hashes, and it starts again. Equal
//! keys land in the same spill partition, so each is then merged on its own, by any thread.
//!
//! ```text
//! rows -> table -> partition 0 ---.----> table -> groups
//!              \-> partition 1 -.  \
//! rows -> table -> partition 0 --\--'
//!              \-> partition 1 ---'----> table -> groups
//! ```
//!
//! Spill partitions stay in memory, and go to a file only when memory runs short. A partition that
//! has too many groups for the memory is partitioned again, by other bits of the hashes.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::future::FutureExt;
use futures::stream::{self, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tarn_sql::lake::batch::decline;
use tarn_types::Result;
use tokio::task::JoinSet;

use super::reduce::Reduction;
use super::spill::{self, Depth, Partitioner, SpillPartition};
use super::table::{GroupShape, GroupTable};
use crate::column::form::Form;
use crate::column::record_batch::{BATCH_ROWS, Batches, paced};
use crate::error::internal;
use crate::operator::Operator;

/// About as many groups as a core's cache holds.
const CACHED_GROUPS: usize = (1 << 16) - BATCH_ROWS;
/// Limits the room that is reserved for a merge. A spill partition has no more groups than rows,
/// but may have far fewer.
const RESERVED_BATCHES_MAX: usize = 32;
/// Flushing a smaller table would free no memory worth having.
const FLUSHED_BYTES_MIN: usize = 256 << 10;

/// The spill partitions that are left to merge, each with its depth.
type Queue = Arc<Mutex<Vec<(Depth, SpillPartition)>>>;

impl Operator {
    /// Groups batches that have the keys and then an input for each reduction. Yields the keys and
    /// the results. Without keys there is one group, even of no rows.
    pub fn group(self, keys: Vec<Form>, reductions: Vec<Reduction>) -> Operator {
        let shape = Arc::new(GroupShape::new(keys, reductions));
        let schema = shape.schema.clone();
        let threads = self.partitions();
        let merging = Arc::new(shape.merged());
        let prepare = move |task| partition_input(self.clone(), shape.clone(), task).boxed();
        Operator::prepared(schema, threads, prepare, move |queue, _, task| {
            merge_all(queue, merging.clone(), task)
        })
    }
}

/// Groups all the input into spill partitions, with a thread for each partition of the input.
async fn partition_input(
    input: Operator,
    shape: Arc<GroupShape>,
    task: Arc<TaskContext>,
) -> Result<Queue> {
    let mut threads = JoinSet::new();
    for partition in 0..input.partitions() {
        let mut grouper = Grouper::new(shape.clone(), Depth::FIRST, task.clone());
        let mut batches = input.open(partition, task.clone());
        threads.spawn(async move {
            while let Some(batch) = batches.try_next().await? {
                grouper.add(&batch)?;
            }
            grouper.finish()
        });
    }
    let mut spill_partitions: Vec<_> =
        std::iter::repeat_with(SpillPartition::default).take(spill::PARTITIONS).collect();
    while let Some(own_partitions) = threads.join_next().await {
        spill_partitions
            .iter_mut()
            .zip(own_partitions.map_err(internal)??)
            .for_each(|(all, own)| all.append(own));
    }
    // Once the first groups have been sent, it is too late to decline for an overflow.
    if spill_partitions.iter().any(|partition| partition.magnitude > i128::MAX as u128) {
        return Err(decline("a sum of this size"));
    }
    spill_partitions.retain(|partition| !partition.is_empty());
    if spill_partitions.is_empty() && shape.keys.is_empty() {
        spill_partitions.push(SpillPartition::default());
    }
    let depth = Depth::FIRST.next()?;
    Ok(Arc::new(Mutex::new(
        spill_partitions.into_iter().map(|partition| (depth, partition)).collect(),
    )))
}

fn merge_all(queue: Queue, shape: Arc<GroupShape>, task: Arc<TaskContext>) -> Batches {
    let merge_next = move || {
        let (depth, spill_partition) = queue.lock().pop()?;
        let grouper = Grouper::new(shape.clone(), depth, task.clone());
        Some(merge(spill_partition, grouper, queue.clone()))
    };
    stream::iter(std::iter::from_fn(merge_next)).then(|merging| merging).try_flatten().boxed()
}

/// Returns the groups of a spill partition. If they do not fit in memory, it queues smaller spill
/// partitions instead, and returns none.
async fn merge(
    spill_partition: SpillPartition,
    mut grouper: Grouper,
    queue: Queue,
) -> Result<Batches> {
    // The batch size follows the query's memory, and so does this limit.
    let rows_max = RESERVED_BATCHES_MAX * grouper.task.session_config().batch_size();
    grouper.table.reserve(spill_partition.rows.min(rows_max));
    let mut batches = paced(stream::iter(spill_partition.into_batches()));
    while let Some(batch) = batches.try_next().await? {
        grouper.add(&batch)?;
    }
    if grouper.partitioner.is_empty() {
        let Grouper { table, memory, task, .. } = grouper;
        let batches = table.into_batches(task.session_config().batch_size())?;
        return Ok(stream::iter(batches).inspect(move |_| _ = &memory).boxed());
    }
    let depth = grouper.depth.next()?;
    let spill_partitions = grouper.finish()?;
    queue.lock().extend(
        spill_partitions
            .into_iter()
            .filter(|partition| !partition.is_empty())
            .map(|partition| (depth, partition)),
    );
    Ok(stream::empty().boxed())
}

/// One thread's table, and the spill partitions that it has been flushed to.
struct Grouper {
    table: GroupTable,
    partitioner: Partitioner,
    depth: Depth,
    memory: MemoryReservation,
    task: Arc<TaskContext>,
}

impl Grouper {
    fn new(shape: Arc<GroupShape>, depth: Depth, task: Arc<TaskContext>) -> Grouper {
        let memory = MemoryConsumer::new("groups").with_can_spill(true);
        let memory = memory.register(task.memory_pool());
        Grouper {
            table: GroupTable::new(shape),
            partitioner: Partitioner::default(),
            depth,
            memory,
            task,
        }
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.table.add(batch)?;
        // Only the first pass keeps to the cache. Partitioning again costs more than a table that
        // outgrows the cache.
        if self.depth == Depth::FIRST && self.table.len() >= CACHED_GROUPS {
            self.partitioner.flush(&mut self.table, self.depth)?;
        }
        if self.memory.try_resize(self.table.bytes() + self.partitioner.bytes()).is_err() {
            if self.table.len() > 1 && self.table.bytes() >= FLUSHED_BYTES_MIN {
                self.partitioner.flush(&mut self.table, self.depth)?;
            }
            self.partitioner.spill(&self.task)?;
            self.memory.resize(self.table.bytes());
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<SpillPartition>> {
        self.partitioner.flush(&mut self.table, self.depth)?;
        // Spill partitions of a later pass always go to the file. In memory they would add up for
        // as long as they wait in the queue.
        if self.depth != Depth::FIRST || self.memory.try_resize(self.partitioner.bytes()).is_err() {
            self.partitioner.spill(&self.task)?;
            self.memory.free();
        }
        Ok(self.partitioner.finish(&self.memory))
    }
}
