//! Spill partitions: unfinished groups, divided by their hashes, in memory or in a file.

use std::io::{BufWriter, Cursor, Write};
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::MemoryReservation;
use tarn_types::{Error, Result};

use super::table::{GroupTable, pick_rows};
use crate::error::{from_fusion, out_of_memory};
use crate::temp::{SharedFile, SpillFactory};

const BITS: u32 = 6;
pub const PARTITIONS: usize = 1 << BITS;

/// The shift of the hash bits that choose the spill partition. It starts at the highest bits,
/// because a table uses the lowest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Depth(u32);

impl Depth {
    pub const FIRST: Depth = Depth(u64::BITS - BITS);

    pub fn next(self) -> Result<Depth> {
        self.0.checked_sub(BITS).map(Depth).ok_or_else(out_of_memory)
    }
}

#[derive(Default)]
pub struct SpillPartition {
    pub rows: usize,
    /// No sum that is merged from this partition is further from zero.
    pub magnitude: u128,
    spilled: Vec<(SharedFile, Range<u64>)>,
    batches: Vec<RecordBatch>,
    claims: Vec<MemoryReservation>,
}

impl SpillPartition {
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn append(&mut self, other: SpillPartition) {
        self.rows += other.rows;
        self.magnitude = self.magnitude.saturating_add(other.magnitude);
        self.spilled.extend(other.spilled);
        self.batches.extend(other.batches);
        self.claims.extend(other.claims);
    }

    /// Yields the batches and gives up their memory, which passes to the table that takes them.
    pub fn into_batches(self) -> impl Iterator<Item = Result<RecordBatch>> {
        let read = |(spill, range): (SharedFile, _)| match read(&spill, range) {
            Ok(batches) => batches.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        };
        self.spilled.into_iter().flat_map(read).chain(self.batches.into_iter().map(Ok))
    }

    fn bytes(&self) -> usize {
        self.batches.iter().map(RecordBatch::get_array_memory_size).sum()
    }
}

/// The spill partitions of one thread, which share a file.
#[derive(Default)]
pub struct Partitioner {
    partitions: Vec<SpillPartition>,
    bytes: usize,
    spill: Option<SharedFile>,
}

impl Partitioner {
    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Moves all the groups of a table to their partitions.
    pub fn flush(&mut self, table: &mut GroupTable, Depth(shift): Depth) -> Result<()> {
        if table.len() == 0 {
            return Ok(());
        }
        let mut members = vec![Vec::new(); PARTITIONS];
        for (hash, group) in table.hashes().zip(0..) {
            members[(hash >> shift) as usize % PARTITIONS].push(group);
        }
        let groups = table.take()?;
        self.partitions.resize_with(PARTITIONS, SpillPartition::default);
        for (partition, members) in
            self.partitions.iter_mut().zip(members).filter(|(_, members)| !members.is_empty())
        {
            let batch = pick_rows(&groups, members)?;
            self.bytes += batch.get_array_memory_size();
            partition.rows += batch.num_rows();
            partition.magnitude =
                table.large_sums(&batch).fold(partition.magnitude, u128::saturating_add);
            partition.batches.push(batch);
        }
        Ok(())
    }

    pub fn spill(&mut self, task: &TaskContext) -> Result<()> {
        for partition in
            self.partitions.iter_mut().filter(|partition| !partition.batches.is_empty())
        {
            let spill = match &self.spill {
                Some(spill) => spill,
                None => self.spill.insert(create_file(task)?),
            };
            let range =
                append(spill, &std::mem::take(&mut partition.batches)).map_err(spill_error)?;
            partition.spilled.push((spill.clone(), range));
        }
        self.bytes = 0;
        Ok(())
    }

    /// Returns the partitions. Each takes its part of `memory`, which covers them all.
    pub fn finish(mut self, memory: &MemoryReservation) -> Vec<SpillPartition> {
        self.partitions
            .iter_mut()
            .for_each(|partition| partition.claims.push(memory.split(partition.bytes())));
        self.partitions
    }
}

fn create_file(task: &TaskContext) -> Result<SharedFile> {
    let factory = task.session_config().get_extension::<SpillFactory>();
    factory.ok_or_else(|| Error::internal("a query has no temporary files"))?.create()
}

fn append(file: &SharedFile, batches: &[RecordBatch]) -> Result<Range<u64>, ArrowError> {
    let start = file.end();
    let mut writer = StreamWriter::try_new(BufWriter::new(file.clone()), batches[0].schema_ref())?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.into_inner()?.flush()?;
    Ok(start..file.end())
}

fn read(file: &SharedFile, range: Range<u64>) -> Result<Vec<RecordBatch>> {
    let bytes = Cursor::new(file.read(range.start, range.end)?);
    StreamReader::try_new(bytes, None).and_then(Iterator::collect).map_err(spill_error)
}

fn spill_error(cause: ArrowError) -> Error {
    from_fusion(cause.into())
}
