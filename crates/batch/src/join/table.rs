//! The build side of a hash join, in memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::stream::TryStreamExt;
use tarn_types::Result;

use super::index::JoinIndex;
use super::pairing::{PairColumns, Pairing, Side};
use crate::column::record_batch::{self, BATCH_ROWS};
use crate::error::{from_fusion, internal, out_of_memory};
use crate::operator::Operator;
use crate::operator::runtime_filter::RuntimeFilter;
use crate::workspace::UNSPILLABLE;

/// Stands for the row of nulls in an outer join.
pub const NO_ROW: u32 = u32::MAX;
/// Rows, and the slots of a table of their keys, are numbered in 32 bits.
const ROWS_MAX: usize = 1 << 30;
/// The most that an index takes for one key column of one row while it is made, apart from long
/// strings.
const INDEX_BYTES_PER_KEY: usize = 40;

pub struct JoinTable {
    pub pairing: Arc<Pairing>,
    pub index: JoinIndex,
    /// The columns by their positions in the input. A column that nothing reads is `None`.
    columns: Vec<Option<ArrayRef>>,
    pub rows: usize,
    /// Whether each row has found a partner. This is empty unless the join has a tail.
    pub is_matched: Vec<AtomicBool>,
    threads_left: AtomicUsize,
    _memory: MemoryReservation,
}

impl JoinTable {
    pub async fn build(
        pairing: Arc<Pairing>,
        build: Operator,
        runtime_filters: Vec<(usize, Arc<RuntimeFilter>)>,
        threads: usize,
        task: Arc<TaskContext>,
    ) -> Result<Arc<JoinTable>> {
        let memory = MemoryConsumer::new(UNSPILLABLE).register(task.memory_pool());
        let empty = RecordBatch::new_empty(build.0.schema());
        let mut batches = vec![empty.columns().to_vec()];
        let mut rows = 0;
        let mut input = build.open(0, task);
        while let Some(batch) = input.try_next().await? {
            let index_bytes = batch.num_rows() * pairing.key_count * INDEX_BYTES_PER_KEY;
            memory.try_grow(batch.get_array_memory_size() + index_bytes).map_err(from_fusion)?;
            rows += batch.num_rows();
            batches.push(batch.into_parts().1);
        }
        if rows > ROWS_MAX {
            return Err(out_of_memory());
        }
        for (at, runtime_filter) in runtime_filters {
            runtime_filter.fill(&Vec::from_iter(batches.iter().map(|columns| columns[at].clone())));
        }
        // The last column comes first, so that the parts of each column are freed before the next
        // is copied.
        let mut columns = vec![None; empty.num_columns()];
        for at in (pairing.key_count..columns.len()).rev() {
            let parts: Vec<_> = batches.iter_mut().filter_map(Vec::pop).collect();
            if pairing.reads(Side::Build, at) {
                let parts: Vec<_> = parts.iter().map(|part| &**part).collect();
                columns[at] = Some(concat(&parts).map_err(internal)?);
            }
        }
        let index = JoinIndex::new(&batches);
        let marks = if pairing.tail().is_some() { rows } else { 0 };
        let bytes: usize =
            columns.iter().flatten().map(|column| column.get_array_memory_size()).sum();
        memory.try_resize(bytes + index.bytes() + marks).map_err(from_fusion)?;
        let is_matched = std::iter::repeat_with(AtomicBool::default).take(marks).collect();
        let threads_left = AtomicUsize::new(threads);
        Ok(Arc::new(JoinTable {
            pairing,
            index,
            columns,
            rows,
            is_matched,
            threads_left,
            _memory: memory,
        }))
    }

    /// Yields the *tail*: the build rows that are wanted for having a partner, or for having none.
    pub fn tail(self: Arc<Self>) -> impl Iterator<Item = Result<RecordBatch>> {
        let is_last = self.threads_left.fetch_sub(1, AcqRel) == 1;
        let wanted = self.pairing.tail();
        let rows = if is_last { self.is_matched.len() } else { 0 };
        (0..rows).step_by(BATCH_ROWS).map(move |start| {
            let is_wanted = |&row: &usize| Some(self.is_matched[row].load(Relaxed)) == wanted;
            let build = (start..rows.min(start + BATCH_ROWS)).filter(is_wanted);
            let build: Vec<_> = build.map(|row| row as u32).collect();
            self.gather(&self.pairing.outputs, None, &build)
        })
    }

    /// Makes a batch of pairs of rows. Without a probe batch, the probe side's columns are null.
    pub fn gather(
        &self,
        columns: &PairColumns,
        probe: Option<(&RecordBatch, &[u32])>,
        build: &[u32],
    ) -> Result<RecordBatch> {
        let count = probe.map_or(build.len(), |(_, rows)| rows.len());
        let probe = probe.map(|(batch, rows)| {
            let is_all = rows.len() == batch.num_rows() && rows.is_sorted_by(|a, b| a < b);
            (batch, (!is_all).then(|| UInt32Array::from(rows.to_vec())))
        });
        let nulls =
            build.contains(&NO_ROW).then(|| build.iter().map(|&row| row != NO_ROW).collect());
        let build = UInt32Array::new(
            build.iter().map(|&row| if row == NO_ROW { 0 } else { row }).collect(),
            nulls,
        );
        let arrays = columns.sources.iter().zip(columns.schema.fields()).map(|(source, field)| {
            match (*source, &probe) {
                ((Side::Probe, at), Some((batch, None))) => Ok(batch.column(at).clone()),
                ((Side::Probe, at), Some((batch, Some(rows)))) => {
                    take(batch.column(at), rows, None)
                }
                ((Side::Build, at), _)
                    if let Some(column) = &self.columns[at]
                        && self.rows > 0 =>
                {
                    take(column, &build, None)
                }
                _ => Ok(new_null_array(field.data_type(), count)),
            }
        });
        record_batch::new(
            &columns.schema,
            count,
            arrays.collect::<Result<_, _>>().map_err(internal)?,
        )
    }
}
