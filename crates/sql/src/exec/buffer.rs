//! Rows that an operator keeps: in a list, or in a hash table.

use tarn_types::{Result, Value};

use super::{Budget, Execution};
use crate::expr::Slot;

/// Rows of one width, end to end.
pub(super) struct RowBuffer {
    values: Vec<Value>,
    width: usize,
    len: usize,
    pub budget: Budget,
}

impl RowBuffer {
    pub fn new(ex: &Execution, what: &'static str) -> RowBuffer {
        RowBuffer { values: Vec::new(), width: 0, len: 0, budget: Budget::new(&ex.context, what) }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn row(&self, row: usize) -> &[Value] {
        &self.values[row * self.width..][..self.width]
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = Value>) -> Result<()> {
        let (start, capacity) = (self.values.len(), self.values.capacity());
        self.values.extend(row);
        (self.width, self.len) = (self.values.len() - start, self.len + 1);
        let heap: usize = self.values[start..].iter().map(Value::heap_bytes).sum();
        // The byte more bounds an endless run of rows that have no columns.
        self.budget.add(1 + heap + (self.values.capacity() - capacity) * size_of::<Value>())
    }

    pub fn clear(&mut self) {
        (self.values, self.len) = (Vec::new(), 0);
        self.budget.clear();
    }

    pub fn restore(&self, row: usize, slots: &[Slot], ex: &mut Execution) {
        ex.restore(slots, self.row(row).iter().cloned());
    }
}
