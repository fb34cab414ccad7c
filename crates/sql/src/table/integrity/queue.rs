//! The queue of writes that constraints have yet to check. All but its end is in a scratch file.

use tarn_catalog::{IntoSql, Oid};
use tarn_mvcc::{Scratch, Transaction};
use tarn_types::{Error, Result, Value, row};

use crate::table::RowId;

/// The events in memory go to the file as one block once they take this much. It is too little to
/// need a claim on the working memory.
const BLOCK_BYTES: usize = 64 << 10;

/// A write that a constraint has yet to check or act on.
#[derive(Clone)]
pub(super) struct ConstraintEvent {
    /// The table that has the constraint.
    pub table: Oid,
    pub constraint: Oid,
    pub change: KeyChange,
}

#[derive(Clone)]
pub(super) enum KeyChange {
    /// A row has a new key. The check uses whatever the row holds when its turn comes.
    Row(RowId),
    /// A parent's row has lost this key. After an update, the values of the new key follow those of
    /// the old.
    Key(Box<[Value]>),
}

impl ConstraintEvent {
    fn values(&self) -> &[Value] {
        match &self.change {
            KeyChange::Row(_) => &[],
            KeyChange::Key(values) => values,
        }
    }

    fn bytes(&self) -> usize {
        let heap: usize = self.values().iter().map(Value::heap_bytes).sum();
        size_of::<ConstraintEvent>() + size_of_val(self.values()) + heap
    }

    /// The header is the table, the constraint, the row and the number of the key's values. An event
    /// with no values is about the row.
    fn encode(&self, out: &mut Vec<u8>) {
        let row = if let KeyChange::Row(row) = self.change { row.0 } else { 0 };
        let header =
            [self.table.0.into(), self.constraint.0.into(), row, self.values().len() as u64];
        row::encode(&header.map(|number| Value::Int(number as i64)), out);
        row::encode(self.values(), out);
    }

    fn decode(reader: &mut row::Reader) -> Result<ConstraintEvent> {
        let mut next = || reader.next()?.ok_or_else(|| Error::internal("a key check is cut short"));
        let table = Oid(next()?.as_int()? as u32);
        let constraint = Oid(next()?.as_int()? as u32);
        let row = RowId(next()?.as_int()? as u64);
        let change = match next()?.as_int()? {
            0 => KeyChange::Row(row),
            count => KeyChange::Key((0..count).map(|_| next()).collect::<Result<_>>()?),
        };
        Ok(ConstraintEvent { table, constraint, change })
    }
}

/// Events in the order of their writes. An event's position is the number of those before it.
#[derive(Default)]
pub(super) struct EventQueue {
    file: Option<Scratch>,
    blocks: Vec<Block>,
    /// The number of events in the file.
    spilled: usize,
    tail: Vec<ConstraintEvent>,
    tail_bytes: usize,
}

struct Block {
    /// The position of the block's first event.
    first: usize,
    offset: u64,
}

impl EventQueue {
    pub fn len(&self) -> usize {
        self.spilled + self.tail.len()
    }

    pub fn push(&mut self, event: ConstraintEvent, transaction: &Transaction) -> Result<()> {
        self.tail_bytes += event.bytes();
        self.tail.push(event);
        if self.tail_bytes < BLOCK_BYTES {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(transaction.scratch().sql()?),
        };
        transaction.check_scratch(file).sql()?;
        let mut bytes = Vec::new();
        self.tail.iter().for_each(|event| event.encode(&mut bytes));
        let block = Block { first: self.spilled, offset: file.end() };
        file.append(&bytes).map_err(tarn_mvcc::Error::from).sql()?;
        self.blocks.push(block);
        self.spilled += self.tail.len();
        self.tail.clear();
        self.tail_bytes = 0;
        Ok(())
    }

    /// Keeps only the first `len` events.
    pub fn truncate(&mut self, len: usize) {
        self.tail.truncate(len.saturating_sub(self.spilled));
        self.tail_bytes = self.tail.iter().map(ConstraintEvent::bytes).sum();
        self.spilled = self.spilled.min(len);
        self.blocks.truncate(self.blocks.partition_point(|block| block.first < len));
        if self.blocks.is_empty() {
            self.file = None;
        }
    }

    /// Returns some of the events from a position on. It returns none only at the end.
    pub fn read(&self, position: usize) -> Result<Vec<ConstraintEvent>> {
        let Some(file) = self.file.as_ref().filter(|_| position < self.spilled) else {
            return Ok(self.tail.get(position - self.spilled..).unwrap_or_default().to_vec());
        };
        let next = self.blocks.partition_point(|block| block.first <= position);
        let Block { first, offset } = self.blocks[next - 1];
        // A block may go on with events that have been cut off.
        let end = self.blocks.get(next).map_or(self.spilled, |block| block.first);
        let mut bytes = Vec::new();
        file.read(offset, &mut bytes).map_err(tarn_mvcc::Error::from).sql()?;
        let mut reader = row::Reader::new(&bytes);
        let events: Result<Vec<_>> =
            (first..end).map(|_| ConstraintEvent::decode(&mut reader)).collect();
        Ok(events?.split_off(position - first))
    }
}
