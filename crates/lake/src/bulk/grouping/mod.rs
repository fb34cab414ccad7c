//! Hash grouping whose time per row does not grow with the number of groups.
//!
//! Each thread groups its rows in a table that fits the processor's cache. Whenever that is full,
//! its groups are dealt into *piles* by their hashes, and it starts again. Equal keys land in the
//! same pile, so each pile is then merged on its own, by any thread.
//!
//! ```text
//! rows -> table -> pile 0 ---.----> table -> groups
//!              \-> pile 1 -.  \
//! rows -> table -> pile 0 --\--'
//!              \-> pile 1 ---'----> table -> groups
//! ```
//!
//! Piles go to a file when memory runs short. One that has too many groups for the memory is dealt
//! again, by other bits of the hashes.

mod piles;
mod table;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::future::FutureExt;
use futures::stream::{self, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tarn_sql::lake::bulk::decline;
use tarn_types::Result;
use tokio::task::JoinSet;

use self::piles::{Depth, Pile, Piles};
use self::table::{Shape, Table};
use super::form::Form;
use super::reduce::Reduction;
use super::stage::{Batches, Stage, paced};
use crate::error::internal;
use crate::file::BATCH_ROWS;

/// About as many as a core's cache holds.
const CACHED_GROUPS: usize = (1 << 16) - BATCH_ROWS;
/// A pile has no more groups than rows, but may have far fewer.
const RESERVED_BATCHES_MAX: usize = 32;
/// Dealing a smaller table would free no memory worth having.
const DEALT_BYTES_MIN: usize = 256 << 10;

/// The piles that are left to merge, each with its depth.
type Queue = Arc<Mutex<Vec<(Depth, Pile)>>>;

impl Stage {
    /// Takes the keys and then an input for each reduction. Yields the keys and the results.
    /// Without keys there is one group, even of no rows.
    pub fn group(self, keys: Vec<Form>, reductions: Vec<Reduction>) -> Stage {
        let shape = Arc::new(Shape::new(keys, reductions));
        let (schema, threads, merging) =
            (shape.schema.clone(), self.partitions(), Arc::new(shape.merged()));
        let deal = move |task| deal(self.clone(), shape.clone(), task).boxed();
        Stage::prepared(schema, threads, deal, move |queue, _, task| {
            merge_all(queue, merging.clone(), task)
        })
    }
}

/// Reads all the input, with a thread for each partition.
async fn deal(input: Stage, shape: Arc<Shape>, task: Arc<TaskContext>) -> Result<Queue> {
    let mut threads = JoinSet::new();
    for partition in 0..input.partitions() {
        let mut dealer = Dealer::new(shape.clone(), Depth::FIRST, task.clone());
        let mut batches = input.open(partition, task.clone());
        threads.spawn(async move {
            while let Some(batch) = batches.try_next().await? {
                dealer.add(&batch)?;
            }
            dealer.finish()
        });
    }
    let mut piles: Vec<_> = std::iter::repeat_with(Pile::default).take(piles::COUNT).collect();
    while let Some(dealt) = threads.join_next().await {
        piles.iter_mut().zip(dealt.map_err(internal)??).for_each(|(all, own)| all.append(own));
    }
    // Once the first pile's groups have been sent, it is too late to decline.
    if piles.iter().any(|pile| pile.magnitude > i128::MAX as u128) {
        return Err(decline("a sum of this size"));
    }
    piles.retain(|pile| !pile.is_empty());
    if piles.is_empty() && shape.keys.is_empty() {
        piles.push(Pile::default());
    }
    let depth = Depth::FIRST.next()?;
    Ok(Arc::new(Mutex::new(piles.into_iter().map(|pile| (depth, pile)).collect())))
}

fn merge_all(queue: Queue, shape: Arc<Shape>, task: Arc<TaskContext>) -> Batches {
    let merge_next = move || {
        let (depth, pile) = queue.lock().pop()?;
        Some(merge(pile, Dealer::new(shape.clone(), depth, task.clone()), queue.clone()))
    };
    stream::iter(std::iter::from_fn(merge_next)).then(|merging| merging).try_flatten().boxed()
}

/// Returns the groups of a pile, unless it has had to put smaller piles in the queue.
async fn merge(pile: Pile, mut dealer: Dealer, queue: Queue) -> Result<Batches> {
    // The size of a batch follows the memory.
    let rows_max = RESERVED_BATCHES_MAX * dealer.task.session_config().batch_size();
    dealer.table.reserve(pile.rows.min(rows_max));
    let mut batches = paced(stream::iter(pile.into_batches()));
    while let Some(batch) = batches.try_next().await? {
        dealer.add(&batch)?;
    }
    if dealer.piles.is_empty() {
        let Dealer { table, memory, task, .. } = dealer;
        let batches = table.into_batches(task.session_config().batch_size())?;
        return Ok(stream::iter(batches).inspect(move |_| _ = &memory).boxed());
    }
    let (depth, piles) = (dealer.depth.next()?, dealer.finish()?);
    queue.lock().extend(piles.into_iter().filter(|it| !it.is_empty()).map(|it| (depth, it)));
    Ok(stream::empty().boxed())
}

/// One thread's table, and the piles that it has dealt.
struct Dealer {
    table: Table,
    piles: Piles,
    depth: Depth,
    memory: MemoryReservation,
    task: Arc<TaskContext>,
}

impl Dealer {
    fn new(shape: Arc<Shape>, depth: Depth, task: Arc<TaskContext>) -> Dealer {
        let memory = MemoryConsumer::new("groups").with_can_spill(true);
        let memory = memory.register(task.memory_pool());
        Dealer { table: Table::new(shape), piles: Piles::default(), depth, memory, task }
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.table.add(batch)?;
        // Dealing a pile again costs more than a table that outgrows the cache.
        if self.depth == Depth::FIRST && self.table.len() >= CACHED_GROUPS {
            self.piles.deal(&mut self.table, self.depth)?;
        }
        if self.memory.try_resize(self.table.bytes() + self.piles.bytes()).is_err() {
            if self.table.len() > 1 && self.table.bytes() >= DEALT_BYTES_MIN {
                self.piles.deal(&mut self.table, self.depth)?;
            }
            self.piles.spill(&self.task)?;
            self.memory.resize(self.table.bytes());
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Pile>> {
        self.piles.deal(&mut self.table, self.depth)?;
        // Piles of piles would add up in memory, for as long as they wait.
        if self.depth != Depth::FIRST || self.memory.try_resize(self.piles.bytes()).is_err() {
            self.piles.spill(&self.task)?;
            self.memory.free();
        }
        Ok(self.piles.finish(&self.memory))
    }
}
