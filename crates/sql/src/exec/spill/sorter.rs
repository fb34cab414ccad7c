//! A stable external merge sort.
//!
//! Whenever the memory is full, its rows are sorted and written as a *run*. At the end the runs are
//! merged, in several passes if the memory cannot hold a block of each.

use std::cmp::Ordering;
use std::sync::Arc;

use smallvec::SmallVec;
use tarn_types::key::{self, Order};
use tarn_types::{Result, Value};

use super::buffer::RowBuffer;
use super::file::Reading;
use super::{Quota, RowFile};
use crate::cluster::Connection;

const MERGED_RUNS_MAX: usize = 512;

/// The first bytes of a row's keys, and the row's position.
type Entry = (u128, usize);

/// Sorts rows of one width by their first values.
pub(crate) struct RowSorter {
    orders: SmallVec<[Order; 8]>,
    rows: RowBuffer,
    runs: Vec<Run>,
}

struct Run {
    file: RowFile,
    /// The memory of the run's largest row.
    row_bytes_max: usize,
}

impl RowSorter {
    pub fn new(
        connection: &Arc<Connection>,
        what: &'static str,
        orders: impl IntoIterator<Item = Order>,
    ) -> RowSorter {
        let orders = orders.into_iter().collect();
        RowSorter { orders, rows: RowBuffer::new(connection, what), runs: Vec::new() }
    }

    /// Makes a sorter by the first `keys` values, all ascending.
    pub fn ascending(connection: &Arc<Connection>, what: &'static str, keys: usize) -> RowSorter {
        RowSorter::new(connection, what, std::iter::repeat_n(Order::ASCENDING, keys))
    }

    pub fn rows_in_memory(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub fn push(&mut self, row: impl IntoIterator<Item = Value>) -> Result<()> {
        self.rows.push(row)?;
        self.rows.quota.add(size_of::<Entry>())?;
        if self.rows.quota.is_full() { self.write_run() } else { Ok(()) }
    }

    /// Drops all but the first `count` of the rows in memory, and returns the keys of the last that
    /// stays. There must be that many.
    pub fn keep_first(&mut self, count: usize) -> Result<Vec<Value>> {
        let mut kept = RowBuffer::new(&self.rows.quota.connection, self.rows.quota.what);
        for (_, row) in self.sorted()?.into_iter().take(count) {
            kept.push(self.rows.take(row))?;
        }
        self.rows = kept;
        self.rows.quota.add(count * size_of::<Entry>())?;
        Ok(self.rows.row(count - 1)[..self.orders.len()].to_vec())
    }

    pub fn finish(mut self) -> Result<SortedRows> {
        if self.runs.is_empty() {
            let order = self.sorted()?.into_iter();
            return Ok(SortedRows(Source::Memory(self.rows, order)));
        }
        if self.rows.len() > 0 {
            self.write_run()?;
        }
        // Each merge takes neighbouring runs, which keeps equal rows in their order.
        let mut runs = std::mem::take(&mut self.runs).into_iter();
        let mut merged = Vec::new();
        loop {
            let mut merge = Merge::new(&mut runs, &self)?;
            if runs.len() == 0 && merged.is_empty() {
                return Ok(SortedRows(Source::Merge(Box::new(merge))));
            }
            let mut run = Run::new(&self.rows.quota)?;
            while let Some(row) = merge.peek()? {
                run.push(row)?;
                merge.is_taken = true;
            }
            run.file.flush()?;
            merged.push(run);
            if runs.len() <= 1 {
                merged.extend(runs);
                runs = std::mem::take(&mut merged).into_iter();
            }
        }
    }

    #[cold]
    fn write_run(&mut self) -> Result<()> {
        let mut run = Run::new(&self.rows.quota)?;
        self.sorted()?.into_iter().try_for_each(|(_, row)| run.push(self.rows.row(row)))?;
        run.file.flush()?;
        self.runs.push(run);
        self.rows.clear();
        Ok(())
    }

    /// Returns the rows in memory, in order.
    fn sorted(&self) -> Result<Vec<Entry>> {
        // Most comparisons are decided by the first bytes of the keys, which lie side by side.
        let connection = &self.rows.quota.connection;
        let mut bytes = Vec::new();
        let mut entries = Vec::with_capacity(self.rows.len());
        for row in 0..self.rows.len() {
            connection.check()?;
            entries.push((prefix(&self.orders, self.rows.row(row), &mut bytes), row));
        }
        entries.sort_unstable();
        for ties in entries.chunk_by_mut(|a, b| a.0 == b.0).filter(|ties| ties.len() > 1) {
            connection.check()?;
            let orders = || self.orders.iter().copied();
            ties.sort_by(|a, b| compare_rows(orders(), self.rows.row(a.1), self.rows.row(b.1)));
        }
        Ok(entries)
    }
}

/// Returns the first bytes of a row's keys. `bytes` is scratch space.
#[inline]
fn prefix(orders: &[Order], row: &[Value], bytes: &mut Vec<u8>) -> u128 {
    bytes.clear();
    for (order, value) in orders.iter().zip(row) {
        key::encode(value, *order, bytes);
        if bytes.len() >= size_of::<u128>() {
            break;
        }
    }
    bytes.resize(size_of::<u128>(), 0);
    bytes.first_chunk().map_or(0, |chunk| u128::from_be_bytes(*chunk))
}

impl Run {
    fn new(owner: &Quota) -> Result<Run> {
        Ok(Run { file: RowFile::new(owner, Reading::SEQUENTIAL)?, row_bytes_max: 0 })
    }

    fn push(&mut self, row: &[Value]) -> Result<()> {
        self.row_bytes_max = self.row_bytes_max.max(row.iter().map(Value::heap_bytes).sum());
        self.file.push(row)
    }
}

/// The rows of a [`RowSorter`], in order. The caller may take their values.
pub(crate) struct SortedRows(Source);

enum Source {
    Memory(RowBuffer, std::vec::IntoIter<Entry>),
    Merge(Box<Merge>),
}

impl SortedRows {
    #[inline]
    pub fn next(&mut self) -> Result<Option<&mut [Value]>> {
        self.next_if(|_| true)
    }

    /// Returns the next row if it passes a test, and otherwise leaves it for the next call.
    #[inline]
    pub fn next_if(&mut self, test: impl FnOnce(&[Value]) -> bool) -> Result<Option<&mut [Value]>> {
        Ok(match &mut self.0 {
            Source::Memory(rows, order) => {
                rows.quota.connection.check()?;
                let passes = order.as_slice().first().is_some_and(|(_, row)| test(rows.row(*row)));
                passes.then(|| order.next()).flatten().map(|(_, row)| rows.row_mut(row))
            }
            Source::Merge(merge) => {
                merge.is_taken = merge.peek()?.is_some_and(test);
                merge.is_taken.then(|| &mut merge.heap[0].row[..])
            }
        })
    }
}

struct Merge {
    orders: SmallVec<[Order; 8]>,
    /// The runs that have rows left, as a binary heap with the least row first.
    heap: Vec<RunReader>,
    /// Whether the least row has been used.
    is_taken: bool,
    /// A run is dropped as soon as it has been read.
    files: Vec<Option<RowFile>>,
    quota: Quota,
}

struct RunReader {
    /// The position of the run among those of the merge.
    run: usize,
    number: usize,
    row: Vec<Value>,
}

impl Merge {
    /// Takes as many runs as the memory has room for, and at least two.
    fn new(runs: &mut impl Iterator<Item = Run>, sorter: &RowSorter) -> Result<Merge> {
        let owner = &sorter.rows.quota;
        let mut quota = Quota::new(&owner.connection, owner.what);
        let mut heap = Vec::new();
        let mut files = Vec::new();
        while (heap.len() < 2 || (heap.len() < MERGED_RUNS_MAX && !quota.is_full()))
            && let Some(Run { mut file, row_bytes_max }) = runs.next()
        {
            // A row is held both in its block and as values.
            quota.add(Reading::SEQUENTIAL.bytes() + 2 * row_bytes_max)?;
            let mut row = Vec::new();
            file.read(0, &mut row)?;
            heap.push(RunReader { run: files.len(), number: 0, row });
            files.push(Some(file));
        }
        let mut merge =
            Merge { orders: sorter.orders.clone(), heap, is_taken: false, files, quota };
        (0..merge.heap.len() / 2).rev().for_each(|at| merge.sift_down(at));
        Ok(merge)
    }

    fn peek(&mut self) -> Result<Option<&[Value]>> {
        self.quota.connection.check()?;
        if std::mem::take(&mut self.is_taken) {
            let least = &mut self.heap[0];
            least.number += 1;
            match &mut self.files[least.run] {
                Some(file) if least.number < file.len() => {
                    file.read(least.number, &mut least.row)?;
                }
                file => {
                    *file = None;
                    self.heap.swap_remove(0);
                }
            }
            self.sift_down(0);
        }
        Ok(self.heap.first().map(|least| &least.row[..]))
    }

    fn sift_down(&mut self, mut at: usize) {
        let precedes = |a: &RunReader, b: &RunReader| {
            compare_rows(self.orders.iter().copied(), &a.row, &b.row)
                .then(a.run.cmp(&b.run))
                .is_lt()
        };
        let heap = &mut self.heap;
        loop {
            let mut child = 2 * at + 1;
            if child + 1 < heap.len() && precedes(&heap[child + 1], &heap[child]) {
                child += 1;
            }
            if child >= heap.len() || !precedes(&heap[child], &heap[at]) {
                return;
            }
            heap.swap(at, child);
            at = child;
        }
    }
}

/// Compares two rows by their first values, which have these orders.
#[inline]
pub(in crate::exec) fn compare_rows(
    orders: impl Iterator<Item = Order>,
    a: &[Value],
    b: &[Value],
) -> Ordering {
    let mut orderings = orders.zip(a).zip(b).map(|((order, a), b)| compare_values(order, a, b));
    orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

#[inline]
pub(in crate::exec) fn compare_values(order: Order, a: &Value, b: &Value) -> Ordering {
    // Null is the greatest value.
    let reverse = if a.is_null() || b.is_null() { order.nulls_first } else { order.descending };
    if reverse { b.cmp(a) } else { a.cmp(b) }
}
