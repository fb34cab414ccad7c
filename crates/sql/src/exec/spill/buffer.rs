//! Rows in memory.

use std::sync::Arc;

use tarn_types::{Result, Value};

use super::Quota;
use crate::cluster::Connection;

/// Rows of one width, end to end. The room to grow is not counted, since the system gives it no
/// memory until it is written.
pub(super) struct RowBuffer {
    values: Vec<Value>,
    width: usize,
    len: usize,
    pub quota: Quota,
}

impl RowBuffer {
    pub fn new(connection: &Arc<Connection>, what: &'static str) -> RowBuffer {
        RowBuffer { values: Vec::new(), width: 0, len: 0, quota: Quota::new(connection, what) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[Value] {
        &self.values[row * self.width..][..self.width]
    }

    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [Value] {
        &mut self.values[row * self.width..][..self.width]
    }

    /// Moves a row's values out, and leaves nulls.
    pub fn take(&mut self, row: usize) -> impl Iterator<Item = Value> {
        self.row_mut(row).iter_mut().map(std::mem::take)
    }

    #[inline]
    pub fn push(&mut self, row: impl IntoIterator<Item = Value>) -> Result<()> {
        let start = self.values.len();
        self.values.extend(row);
        debug_assert!(self.len == 0 || self.width == self.values.len() - start);
        self.width = self.values.len() - start;
        self.len += 1;
        let heap: usize = self.values[start..].iter().map(Value::heap_bytes).sum();
        // The extra byte bounds an endless run of rows that have no columns.
        self.quota.add(1 + heap + self.width * size_of::<Value>())
    }

    pub fn clear(&mut self) {
        self.values = Vec::new();
        self.len = 0;
        self.quota.clear();
    }
}
