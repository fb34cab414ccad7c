//! The rows of a large DELETE, which are read ahead and deleted many at a time.

use tarn_mvcc::{Reservation, RowLock};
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
    rows: Vec<Row>,
    /// How many rows have been handed out, and how many have had their chance to go in bulk.
    handed: usize,
    tried: usize,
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
            rows: Vec::new(),
            handed: 0,
            tried: 0,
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
        if self.handed == self.rows.len() && !self.is_last {
            self.read_ahead(modify, input, ex)?;
        }
        if self.handed == self.rows.len() {
            return Ok(None);
        }
        if self.handed == self.tried {
            self.tried += delete_first(&mut self.rows[self.tried..], writer)?;
        }
        let values = &mut self.values[self.handed * modify.carried.len()..];
        ex.restore_from(&modify.carried, values);
        self.handed += 1;
        Ok(Some(self.rows[self.handed - 1]))
    }

    fn read_ahead(&mut self, modify: &Modify, input: &mut Input, ex: &mut Execution) -> Result<()> {
        self.values.clear();
        self.rows.clear();
        self.handed = 0;
        self.tried = 0;
        self.memory.clear();
        let mut bytes = 0;
        while self.rows.len() < BATCH_ROWS_MAX && bytes < BATCH_BYTES_MAX {
            if !input.next(ex)? {
                self.is_last = true;
                break;
            }
            self.rows.push(Row { id: row_id(&modify.target, &ex.slots)?, is_deleted: false });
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
        Ok(())
    }

    /// Claims memory, but leaves most of what is spare to the deletes themselves.
    fn claim(&mut self, bytes: usize) -> bool {
        self.memory.grow(bytes).is_ok() && self.memory.is_modest()
    }
}

/// Deletes what it can of the first rows, and returns how far it has got. That is up to the first
/// row that must be waited for, so that rows are taken in their order, as deadlock-free programs
/// expect. If a join has found a row twice, the first counts.
fn delete_first(rows: &mut [Row], writer: &mut Writer) -> Result<usize> {
    let mut positions: Vec<_> = (0..rows.len()).collect();
    positions.sort_by_key(|&position| rows[position].id.0);
    positions.dedup_by_key(|position| rows[*position].id);
    let ids = |positions: &[usize]| Vec::from_iter(positions.iter().map(|&at| rows[at].id));

    let is_free = writer.find_free(&ids(&positions))?;
    let others = positions.iter().zip(is_free).filter(|(_, is_free)| !is_free);
    let mut others: Vec<_> = others.map(|(&position, _)| position).collect();
    if positions.len() - others.len() <= writer.transaction().few_keys() {
        return Ok(rows.len());
    }
    others.sort_unstable();
    let mut end = rows.len();
    for position in others {
        if !writer.try_lock(rows[position].id, RowLock::Update)? {
            end = position + 1;
            break;
        }
    }
    positions.retain(|&position| position < end);
    let is_deleted = writer.delete_untouched(&ids(&positions))?;
    for (position, is_deleted) in positions.into_iter().zip(is_deleted) {
        rows[position].is_deleted = is_deleted;
    }
    Ok(end)
}
