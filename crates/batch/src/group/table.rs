//! The groups that one thread has in memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::{Decimal128Type, SchemaRef};
use tarn_types::Result;

use super::reduce::{Groups, Reducer, Reduction};
use crate::column::form::Form;
use crate::column::keys::KeyTable;
use crate::column::record_batch::{self, compact};
use crate::error::internal;

pub struct GroupShape {
    pub keys: Vec<Form>,
    reductions: Vec<Reduction>,
    /// The schema of the result.
    pub schema: SchemaRef,
}

impl GroupShape {
    pub fn new(keys: Vec<Form>, reductions: Vec<Reduction>) -> GroupShape {
        let forms = keys.iter().copied().chain(reductions.iter().map(|reduction| reduction.form));
        GroupShape { schema: record_batch::schema(forms), keys, reductions }
    }

    /// Returns the shape of the grouping that merges several results of this grouping.
    pub fn merged(&self) -> GroupShape {
        GroupShape::new(
            self.keys.clone(),
            self.reductions.iter().map(|reduction| reduction.merged()).collect(),
        )
    }
}

pub struct GroupTable {
    shape: Arc<GroupShape>,
    keys: KeyTable,
    /// For each key column, its values in the order of the groups.
    values: Vec<Vec<ArrayRef>>,
    value_bytes: usize,
    reducers: Vec<Reducer>,
    count: usize,
    /// The group of each row of a batch.
    numbers: Vec<u32>,
}

impl GroupTable {
    pub fn new(shape: Arc<GroupShape>) -> GroupTable {
        GroupTable {
            keys: KeyTable::new(shape.keys.iter().map(|key| key.data_type())),
            values: vec![Vec::new(); shape.keys.len()],
            value_bytes: 0,
            reducers: shape.reductions.iter().map(|reduction| reduction.start()).collect(),
            count: 0,
            numbers: Vec::new(),
            shape,
        }
    }

    pub fn reserve(&mut self, groups: usize) {
        self.keys.reserve(groups);
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.keys.bytes()
            + self.value_bytes
            + self.reducers.iter().map(Reducer::bytes).sum::<usize>()
    }

    /// Adds the rows of a batch, which must not be empty.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let (keys, inputs) = batch.columns().split_at(self.shape.keys.len());
        let groups = if keys.is_empty() {
            self.count = 1;
            Groups::Only
        } else {
            let new_rows = UInt32Array::from(self.keys.number(keys, &mut self.numbers));
            for (values, key) in self.values.iter_mut().zip(keys).filter(|_| !new_rows.is_empty()) {
                let new = pick(key, &new_rows)?;
                self.value_bytes += new.get_array_memory_size();
                values.push(new);
            }
            self.count = self.keys.len();
            Groups::Each(&self.numbers)
        };
        let mut reducers = self.reducers.iter_mut().zip(inputs);
        reducers.try_for_each(|(reducer, input)| reducer.add(input, groups, self.count))
    }

    /// Returns the hash of each group.
    pub fn hashes(&self) -> impl Iterator<Item = u64> {
        self.keys.hashes().chain(self.shape.keys.is_empty().then_some(0)).take(self.count)
    }

    /// Returns the magnitudes of the sums in `groups` that may still overflow.
    pub fn large_sums(&self, groups: &RecordBatch) -> impl Iterator<Item = u128> {
        let results = self.shape.reductions.iter().zip(&groups.columns()[self.shape.keys.len()..]);
        let sums = results.filter(|(reduction, _)| reduction.may_overflow()).map(|(_, sums)| sums);
        sums.flat_map(|column| column.as_primitive::<Decimal128Type>().values())
            .map(|sum| sum.unsigned_abs())
    }

    /// Returns the groups as one batch, and empties the table. There must be at least one group.
    pub fn take(&mut self) -> Result<RecordBatch> {
        let count = std::mem::take(&mut self.count);
        self.keys.clear();
        self.value_bytes = 0;
        let keys = self.values.iter_mut().map(std::mem::take).map(|parts| {
            concat(&Vec::from_iter(parts.iter().map(|part| &**part))).map_err(internal)
        });
        let results = self.reducers.iter_mut().map(|reducer| reducer.take(count));
        record_batch::new(&self.shape.schema, count, keys.chain(results).collect::<Result<_>>()?)
    }

    /// Yields the groups in batches of `rows`. Without keys, there is a group even if there were no
    /// rows.
    pub fn into_batches(
        mut self,
        rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        self.count = self.count.max(1);
        let all = self.take()?;
        let count = all.num_rows() as u32;
        let rows = rows as u32;
        // The rows are copied, because a slice would count as the whole batch wherever it is kept.
        let piece = move |start| pick_rows(&all, (start..count.min(start + rows)).collect());
        Ok((0..count).step_by(rows as usize).map(piece))
    }
}

/// Copies these rows, and their strings.
pub fn pick_rows(batch: &RecordBatch, rows: Vec<u32>) -> Result<RecordBatch> {
    let rows = UInt32Array::from(rows);
    let columns = batch.columns().iter().map(|column| pick(column, &rows));
    record_batch::new(batch.schema_ref(), rows.len(), columns.collect::<Result<_>>()?)
}

fn pick(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    Ok(compact(&take(column, rows, None).map_err(internal)?))
}
