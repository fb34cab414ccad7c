//! The hash join: all of the build side in memory, and a thread for each partition of the probe
//! side.

use std::sync::Arc;

use datafusion_execution::TaskContext;
use futures::future::FutureExt;
use futures::stream::{self, StreamExt, TryStreamExt};

use super::pairing::Pairing;
use super::probe::Probe;
use super::table::JoinTable;
use crate::column::record_batch::{Batches, paced};
use crate::operator::Operator;
use crate::operator::runtime_filter::RuntimeFilter;

/// Returns the joined rows. Each runtime filter is filled from a key of the build side, before the
/// probe side is opened.
pub fn join(
    pairing: Pairing,
    [probe, build]: [Operator; 2],
    runtime_filters: Vec<(usize, Arc<RuntimeFilter>)>,
) -> Operator {
    let schema = pairing.outputs.schema.clone();
    let threads = probe.partitions();
    let pairing = Arc::new(pairing);
    let build = build.compact_strings().gather();
    let prepare = move |task| {
        JoinTable::build(pairing.clone(), build.clone(), runtime_filters.clone(), threads, task)
            .boxed()
    };
    Operator::prepared(schema, threads, prepare, move |table, partition, task| {
        probe_partition(table, &probe, partition, task)
    })
}

/// Joins one partition of the probe side.
fn probe_partition(
    table: Arc<JoinTable>,
    probe: &Operator,
    partition: usize,
    task: Arc<TaskContext>,
) -> Batches {
    if table.rows == 0 && !table.pairing.kind.keeps_unmatched_left() {
        return stream::empty().boxed();
    }
    let probed = table.clone();
    let pairs = probe.open(partition, task).map_ok(move |batch| {
        let mut probe = Probe::new(probed.clone(), batch);
        paced(stream::iter(std::iter::from_fn(move || probe.advance().transpose())))
    });
    // The last thread to end yields the tail, since it has seen the matches of all the others.
    let tail = stream::once(async move { stream::iter(table.tail()) }).flatten();
    pairs.try_flatten().chain(tail).boxed()
}
