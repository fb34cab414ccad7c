//! The rows of a large DELETE, which are read ahead and deleted many at a time.

use tarn_mvcc::Reservation;
use tarn_plan::Modify;
use tarn_types::{Result, Value};

use super::scan::row_id;
use super::{Execution, Input};
use crate::table::{RowId, Writer};

/// Each batch costs a sync, and keeps checkpoints waiting while it is written.
const BATCH_ROWS_MAX: usize = 1 << 17;
const BATCH_BYTES_MAX: usize = 32 << 20;
/// What a row takes besides its values, here and in the engine.
const ROW_BYTES: usize = 128;
const CLAIM_BYTES: usize = 64 << 10;

pub(super) struct DeleteBatch {
    /// The carried slots of each row, end to end.
    values: Vec<Value>,
    /// How many of them have gone back to the slots.
    restored: usize,
    rows: std::vec::IntoIter<Row>,
    memory: Reservation,
    is_last: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub id: RowId,
    /// If not, the row is still to be locked and deleted as any other.
    pub is_deleted: bool,
}

impl DeleteBatch {
    pub fn new(ex: &Execution) -> DeleteBatch {
        DeleteBatch {
            values: Vec::new(),
            restored: 0,
            rows: Default::default(),
            memory: ex.context.transaction.reserve("the rows of a DELETE"),
            is_last: false,
        }
    }

    /// Puts the next row of the input in the slots. A batch ends with the row that the input gave
    /// last, so the input finds the slots as it left them.
    pub fn next(
        &mut self,
        modify: &Modify,
        input: &mut Input,
        writer: &mut Writer,
        ex: &mut Execution,
    ) -> Result<Option<Row>> {
        if self.rows.len() == 0 && !self.is_last {
            let ids = self.read_ahead(modify, input, ex)?;
            self.rows = delete(&ids, writer)?.into_iter();
        }
        for (slot, value) in modify.carried.iter().zip(&mut self.values[self.restored..]) {
            ex.slots[slot.0] = std::mem::take(value);
            self.restored += 1;
        }
        Ok(self.rows.next())
    }

    fn read_ahead(
        &mut self,
        modify: &Modify,
        input: &mut Input,
        ex: &mut Execution,
    ) -> Result<Vec<RowId>> {
        self.values.clear();
        self.restored = 0;
        self.memory.clear();
        let mut ids = Vec::new();
        let mut bytes = 0;
        while ids.len() < BATCH_ROWS_MAX && bytes < BATCH_BYTES_MAX {
            if !input.next(ex)? {
                self.is_last = true;
                break;
            }
            ids.push(row_id(&modify.target, &ex.slots)?);
            bytes += ROW_BYTES;
            for value in modify.carried.iter().map(|slot| &ex.slots[slot.0]) {
                bytes += size_of::<Value>() + value.heap_bytes();
                self.values.push(value.clone());
            }
            let unclaimed = bytes.saturating_sub(self.memory.bytes());
            if unclaimed > 0 && !self.claim(unclaimed + CLAIM_BYTES) {
                break;
            }
        }

        Ok(ids)
    }

    /// Claims memory, but leaves most of what is spare to the deletes themselves.
    fn claim(&mut self, bytes: usize) -> bool {
        self.memory.grow(bytes).is_ok() && self.memory.is_modest()
    }
}

/// Deletes what it can of the rows. If a join has found a row twice, the first counts.
fn delete(ids: &[RowId], writer: &mut Writer) -> Result<Vec<Row>> {
    let mut positions: Vec<_> = (0..ids.len()).collect();
    positions.sort_by_key(|&position| ids[position].0);
    positions.dedup_by_key(|position| ids[*position]);
    let sorted: Vec<_> = positions.iter().map(|&position| ids[position]).collect();
    let mut rows: Vec<_> = ids.iter().map(|&id| Row { id, is_deleted: false }).collect();
    for (position, is_deleted) in positions.into_iter().zip(writer.delete_untouched(&sorted)?) {
        rows[position].is_deleted = is_deleted;
    }
    Ok(rows)
}
