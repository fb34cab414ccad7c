//! The groups that one thread has in memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::{Decimal128Type, SchemaRef};
use tarn_types::Result;

use crate::bulk::form::Form;
use crate::bulk::keys::Keys;
use crate::bulk::reduce::{Groups, Reducer, Reduction};
use crate::bulk::stage::{self, compact};
use crate::error::internal;

pub struct Shape {
    pub keys: Vec<Form>,
    reductions: Vec<Reduction>,
    /// Of the result.
    pub schema: SchemaRef,
}

impl Shape {
    pub fn new(keys: Vec<Form>, reductions: Vec<Reduction>) -> Shape {
        let forms = keys.iter().copied().chain(reductions.iter().map(|it| it.form));
        Shape { schema: stage::schema(forms), keys, reductions }
    }

    /// Returns the shape that makes one result of several of this one.
    pub fn merged(&self) -> Shape {
        Shape::new(self.keys.clone(), self.reductions.iter().map(|it| it.merged()).collect())
    }
}

pub struct Table {
    shape: Arc<Shape>,
    keys: Keys,
    /// For each key column, its values in the order of the groups.
    values: Vec<Vec<ArrayRef>>,
    value_bytes: usize,
    reducers: Vec<Reducer>,
    count: usize,
    /// The group of each row of a batch.
    numbers: Vec<u32>,
}

impl Table {
    pub fn new(shape: Arc<Shape>) -> Table {
        Table {
            keys: Keys::new(shape.keys.iter().map(|it| it.data_type())),
            values: vec![Vec::new(); shape.keys.len()],
            value_bytes: 0,
            reducers: shape.reductions.iter().map(|it| it.start()).collect(),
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

    /// The batch has rows.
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

    /// Returns the magnitudes of those sums, among some of its results, that may yet overflow.
    pub fn large_sums(&self, groups: &RecordBatch) -> impl Iterator<Item = u128> {
        let results = self.shape.reductions.iter().zip(&groups.columns()[self.shape.keys.len()..]);
        let sums = results.filter(|(reduction, _)| reduction.may_overflow()).map(|it| it.1);
        sums.flat_map(|it| it.as_primitive::<Decimal128Type>().values()).map(|it| it.unsigned_abs())
    }

    /// Empties the table, which has groups.
    pub fn take(&mut self) -> Result<RecordBatch> {
        let count = std::mem::take(&mut self.count);
        self.keys.clear();
        self.value_bytes = 0;
        let keys =
            self.values.iter_mut().map(std::mem::take).map(|parts| {
                concat(&Vec::from_iter(parts.iter().map(|it| &**it))).map_err(internal)
            });
        let results = self.reducers.iter_mut().map(|reducer| reducer.take(count));
        stage::batch(&self.shape.schema, count, keys.chain(results).collect::<Result<_>>()?)
    }

    /// Without keys, there is a group even if there were no rows.
    pub fn into_batches(
        mut self,
        rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        self.count = self.count.max(1);
        let all = self.take()?;
        let (count, rows) = (all.num_rows() as u32, rows as u32);
        // A slice would count, wherever it is kept, as the whole.
        let piece = move |start| pick_rows(&all, (start..count.min(start + rows)).collect());
        Ok((0..count).step_by(rows as usize).map(piece))
    }
}

/// Copies these rows, and their strings.
pub fn pick_rows(batch: &RecordBatch, rows: Vec<u32>) -> Result<RecordBatch> {
    let rows = UInt32Array::from(rows);
    let columns = batch.columns().iter().map(|column| pick(column, &rows));
    stage::batch(batch.schema_ref(), rows.len(), columns.collect::<Result<_>>()?)
}

fn pick(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    Ok(compact(&take(column, rows, None).map_err(internal)?))
}
