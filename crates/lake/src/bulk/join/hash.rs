//! The hash join: all of the kept side in memory, and a thread for each partition of the other.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::future::FutureExt;
use futures::stream::{self, StreamExt, TryStreamExt};
use tarn_types::Result;

use super::index::Index;
use super::probe::Probe;
use super::{Columns, Pairing, Side};
use crate::bulk::sieve::Sieve;
use crate::bulk::stage::{self, Batches, Stage, from_fusion, out_of_memory, paced};
use crate::bulk::workspace::UNSPILLABLE;
use crate::error::internal;
use crate::file::BATCH_ROWS;

/// Stands for the row of nulls in an outer join.
pub const NO_ROW: u32 = u32::MAX;
/// Rows, and the slots of a table of their keys, are numbered in 32 bits.
const ROWS_MAX: usize = 1 << 30;
/// What an index takes for a row at most, while it is made, apart from its strings.
const INDEX_BYTES_PER_KEY: usize = 40;

/// Each sieve is filled from a key of the kept side, before the other side is opened.
pub fn join(
    pairing: Pairing,
    [probe, kept]: [Stage; 2],
    sieves: Vec<(usize, Arc<Sieve>)>,
) -> Stage {
    let (schema, threads) = (pairing.outputs.schema.clone(), probe.partitions());
    let (pairing, kept) = (Arc::new(pairing), kept.compact_strings().gather());
    let build = move |task| {
        Table::build(pairing.clone(), kept.clone(), sieves.clone(), threads, task).boxed()
    };
    Stage::prepared(schema, threads, build, move |table, partition, task| {
        table.join(&probe, partition, task)
    })
}

pub struct Table {
    pub pairing: Arc<Pairing>,
    pub index: Index,
    /// Those that are read, by their places in the input.
    columns: Vec<Option<ArrayRef>>,
    rows: usize,
    /// For each row, if the kind of join asks.
    pub is_matched: Vec<AtomicBool>,
    threads_left: AtomicUsize,
    _memory: MemoryReservation,
}

impl Table {
    async fn build(
        pairing: Arc<Pairing>,
        kept: Stage,
        sieves: Vec<(usize, Arc<Sieve>)>,
        threads: usize,
        task: Arc<TaskContext>,
    ) -> Result<Arc<Table>> {
        let memory = MemoryConsumer::new(UNSPILLABLE).register(task.memory_pool());
        let empty = RecordBatch::new_empty(kept.0.schema());
        let (mut batches, mut rows) = (vec![empty.columns().to_vec()], 0);
        let mut input = kept.open(0, task);
        while let Some(batch) = input.try_next().await? {
            let index_bytes = batch.num_rows() * pairing.key_count * INDEX_BYTES_PER_KEY;
            memory.try_grow(batch.get_array_memory_size() + index_bytes).map_err(from_fusion)?;
            rows += batch.num_rows();
            batches.push(batch.into_parts().1);
        }
        if rows > ROWS_MAX {
            return Err(out_of_memory());
        }
        for (at, sieve) in sieves {
            sieve.fill(&Vec::from_iter(batches.iter().map(|columns| columns[at].clone())));
        }
        // Last first, so that the parts of each column are freed before the next is copied.
        let mut columns = vec![None; empty.num_columns()];
        for at in (pairing.key_count..columns.len()).rev() {
            let parts: Vec<_> = batches.iter_mut().filter_map(Vec::pop).collect();
            if pairing.reads(Side::Kept, at) {
                let parts: Vec<_> = parts.iter().map(|it| &**it).collect();
                columns[at] = Some(concat(&parts).map_err(internal)?);
            }
        }
        let index = Index::new(&batches);
        let marks = if pairing.tail().is_some() { rows } else { 0 };
        let bytes: usize = columns.iter().flatten().map(|it| it.get_array_memory_size()).sum();
        memory.try_resize(bytes + index.bytes() + marks).map_err(from_fusion)?;
        let is_matched = std::iter::repeat_with(AtomicBool::default).take(marks).collect();
        let threads_left = AtomicUsize::new(threads);
        Ok(Arc::new(Table {
            pairing,
            index,
            columns,
            rows,
            is_matched,
            threads_left,
            _memory: memory,
        }))
    }

    fn join(self: Arc<Self>, probe: &Stage, partition: usize, task: Arc<TaskContext>) -> Batches {
        if self.rows == 0 && !self.pairing.kind.keeps_unmatched_left() {
            return stream::empty().boxed();
        }
        let table = self.clone();
        let pairs = probe.open(partition, task).map_ok(move |batch| {
            let mut probe = Probe::new(table.clone(), batch);
            paced(stream::iter(std::iter::from_fn(move || probe.advance().transpose())))
        });
        // The last thread to end has seen all the others' marks.
        let tail = stream::once(async move { stream::iter(self.tail()) }).flatten();
        pairs.try_flatten().chain(tail).boxed()
    }

    /// Yields the kept rows that are wanted for having a partner, or for having none.
    fn tail(self: Arc<Self>) -> impl Iterator<Item = Result<RecordBatch>> {
        let is_last = self.threads_left.fetch_sub(1, AcqRel) == 1;
        let (wanted, rows) = (self.pairing.tail(), if is_last { self.is_matched.len() } else { 0 });
        (0..rows).step_by(BATCH_ROWS).map(move |start| {
            let is_wanted = |&row: &usize| Some(self.is_matched[row].load(Relaxed)) == wanted;
            let kept = (start..rows.min(start + BATCH_ROWS)).filter(is_wanted);
            let kept: Vec<_> = kept.map(|row| row as u32).collect();
            self.gather(&self.pairing.outputs, None, &kept)
        })
    }

    /// Makes a batch of pairs of rows. Without a probing batch, its columns are null.
    pub fn gather(
        &self,
        columns: &Columns,
        probe: Option<(&RecordBatch, &[u32])>,
        kept: &[u32],
    ) -> Result<RecordBatch> {
        let count = probe.map_or(kept.len(), |(_, rows)| rows.len());
        let probe = probe.map(|(batch, rows)| {
            let is_all = rows.len() == batch.num_rows() && rows.is_sorted_by(|a, b| a < b);
            (batch, (!is_all).then(|| UInt32Array::from(rows.to_vec())))
        });
        let nulls = kept.contains(&NO_ROW).then(|| kept.iter().map(|&it| it != NO_ROW).collect());
        let kept = UInt32Array::new(
            kept.iter().map(|&it| if it == NO_ROW { 0 } else { it }).collect(),
            nulls,
        );
        let arrays = columns.sources.iter().zip(columns.schema.fields()).map(|(source, field)| {
            match (*source, &probe) {
                ((Side::Probe, at), Some((batch, None))) => Ok(batch.column(at).clone()),
                ((Side::Probe, at), Some((batch, Some(rows)))) => {
                    take(batch.column(at), rows, None)
                }
                ((Side::Kept, at), _)
                    if let Some(column) = &self.columns[at]
                        && self.rows > 0 =>
                {
                    take(column, &kept, None)
                }
                _ => Ok(new_null_array(field.data_type(), count)),
            }
        });
        stage::batch(&columns.schema, count, arrays.collect::<Result<_, _>>().map_err(internal)?)
    }
}
