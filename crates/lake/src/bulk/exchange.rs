//! Sending the rows that have the same keys to the same thread.
//!
//! DataFusion 55's own `RepartitionExec` can deadlock when it spills (its issue 24883). Grouping
//! reads all its input before it yields a row, so here the senders can simply wait.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use datafusion_execution::TaskContext;
use datafusion_physical_plan::repartition::BatchPartitioner;
use futures::future::{BoxFuture, FutureExt, Shared, ready};
use futures::stream::{self, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tarn_types::Result;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::stage::{Stage, from_fusion};
use crate::error::internal;

const BATCHES_AHEAD: usize = 4;

struct Exchange {
    receivers: Vec<Mutex<Option<mpsc::Receiver<RecordBatch>>>>,
    /// A closed channel may mean that a sender has failed, so every receiver waits for this.
    outcome: Shared<BoxFuture<'static, Result<()>>>,
}

impl Stage {
    /// The keys are the first columns.
    pub fn exchange(self, keys: usize) -> Stage {
        let exchange = OnceLock::new();
        Stage::new(self.0.schema(), self.partitions(), move |partition, task| {
            let Exchange { receivers, outcome } =
                exchange.get_or_init(|| start(&self, keys, &task));
            let batches = stream::iter(receivers[partition].lock().take())
                .flat_map(|mut it| stream::poll_fn(move |context| it.poll_recv(context)));
            let failure = stream::once(outcome.clone()).try_filter_map(|()| ready(Ok(None)));
            batches.map(Ok).chain(failure).boxed()
        })
    }
}

fn start(input: &Stage, keys: usize, task: &Arc<TaskContext>) -> Exchange {
    let channels = (0..input.partitions()).map(|_| mpsc::channel(BATCHES_AHEAD));
    let (senders, receivers): (Vec<_>, Vec<_>) = channels.unzip();
    let mut tasks = JoinSet::new();
    for partition in 0..input.partitions() {
        tasks.spawn(send(input.clone(), partition, task.clone(), keys, senders.clone()));
    }
    let outcome = async move {
        while let Some(sent) = tasks.join_next().await {
            sent.map_err(internal)??;
        }
        Ok(())
    };
    let receivers = receivers.into_iter().map(Some).map(Mutex::new).collect();
    Exchange { receivers, outcome: outcome.boxed().shared() }
}

async fn send(
    input: Stage,
    partition: usize,
    task: Arc<TaskContext>,
    keys: usize,
    senders: Vec<mpsc::Sender<RecordBatch>>,
) -> Result<()> {
    let keys = (0..keys).map(|at| input.column(at)).collect();
    let splitter = BatchPartitioner::new_hash_partitioner(keys, senders.len(), Default::default());
    let (mut splitter, mut batches) = (splitter.map_err(from_fusion)?, input.open(partition, task));
    while let Some(batch) = batches.try_next().await? {
        let pieces: Vec<_> = splitter.partition_iter(batch).map_err(from_fusion)?.collect();
        for piece in pieces {
            let (to, piece) = piece.map_err(from_fusion)?;
            // A receiver that has gone has its own error to report, or wants no more.
            let _ = senders[to].send(piece).await;
        }
    }
    Ok(())
}
