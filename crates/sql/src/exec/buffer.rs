//! Rows that an operator keeps: in a list, or in a hash table.

use foldhash::HashMap;
use smallvec::SmallVec;
use tarn_catalog::Budget;
use tarn_plan::Slot;
use tarn_types::{Result, Value};

use super::Execution;

/// Rows of one width, end to end.
pub(super) struct RowBuffer {
    values: Vec<Value>,
    width: usize,
    len: usize,
    pub budget: Budget,
}

impl RowBuffer {
    pub fn new(ex: &Execution, what: &'static str) -> RowBuffer {
        RowBuffer {
            values: Vec::new(),
            width: 0,
            len: 0,
            budget: Budget::new(&ex.context.connection.memory, what),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn row(&self, row: usize) -> &[Value] {
        &self.values[row * self.width..][..self.width]
    }

    /// Moves a row's values out, and leaves nulls.
    pub fn take(&mut self, row: usize) -> impl Iterator<Item = Value> {
        self.values[row * self.width..][..self.width].iter_mut().map(std::mem::take)
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = Value>) -> Result<()> {
        let start = self.values.len();
        let capacity = self.values.capacity();
        self.values.extend(row);
        self.width = self.values.len() - start;
        self.len += 1;
        let heap: usize = self.values[start..].iter().map(Value::heap_bytes).sum();
        // The extra byte bounds an endless run of rows that have no columns.
        self.budget.add(1 + heap + (self.values.capacity() - capacity) * size_of::<Value>())
    }

    pub fn clear(&mut self) {
        self.values = Vec::new();
        self.len = 0;
        self.budget.clear();
    }

    pub fn restore(&self, row: usize, slots: &[Slot], ex: &mut Execution) {
        ex.restore(slots, self.row(row).iter().cloned());
    }
}

/// Finds rows by a key. The rows with one key keep their order.
pub(super) struct HashTable {
    pub rows: RowBuffer,
    /// The first and the last row with each key.
    buckets: HashMap<SmallVec<[Value; 1]>, (usize, usize)>,
    next_with_key: Vec<Option<usize>>,
}

impl HashTable {
    pub fn new(ex: &Execution, what: &'static str) -> HashTable {
        let rows = RowBuffer::new(ex, what);
        HashTable { rows, buckets: HashMap::default(), next_with_key: Vec::new() }
    }

    /// Adds a row with the values in `slots`. A row whose key has a null is stored, but never
    /// found.
    pub fn insert(&mut self, key: &[Value], slots: &[Slot], ex: &Execution) -> Result<()> {
        let row = self.rows.len();
        self.rows.push(ex.save(slots))?;
        self.rows.budget.add(2 * size_of::<Option<usize>>())?;
        self.next_with_key.push(None);
        if key.iter().any(Value::is_null) {
            return Ok(());
        }
        if let Some((_, last)) = self.buckets.get_mut(key) {
            self.next_with_key[std::mem::replace(last, row)] = Some(row);
        } else {
            self.rows.budget.add_row(key)?;
            self.buckets.insert(key.into(), (row, row));
        }
        Ok(())
    }

    pub fn first(&self, key: &[Value]) -> Option<usize> {
        self.buckets.get(key).map(|(first, _)| *first)
    }

    pub fn after(&self, row: usize) -> Option<usize> {
        self.next_with_key[row]
    }
}
