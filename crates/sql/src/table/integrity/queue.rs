//! The queue of writes that constraints and triggers have yet to hear of.
//!
//! All but its end is in a scratch file.

use tarn_catalog::{IntoSql, Oid, TriggerEvent};
use tarn_mvcc::{Scratch, Transaction};
use tarn_types::{Error, Result, Value, row};

use crate::table::RowId;
use crate::table::trigger::{GroupId, QueuedCall};

/// The events in memory go to the file as one block once they take this much. It is too little to
/// need a claim on the working memory.
const BLOCK_BYTES: usize = 64 << 10;

/// A write that a constraint has yet to check or act on, or that is yet to fire a trigger.
#[derive(Clone)]
pub(super) struct Event {
    /// The table that has the constraint or the trigger.
    pub table: Oid,
    /// The constraint, or the trigger if that has none.
    pub constraint: Oid,
    pub change: Change,
}

#[derive(Clone)]
pub(super) enum Change {
    /// A row has a new key. The check uses whatever the row holds when its turn comes.
    Row(RowId),
    /// A parent's row has lost this key. After an update, the values of the new key follow those of
    /// the old.
    Key(Box<[Value]>),
    Trigger(QueuedCall),
}

/// The tags of the kinds of change in the file.
const ROW: u64 = 0;
const KEY: u64 = 1;
const TRIGGER: u64 = 2;

impl Event {
    fn values(&self) -> &[Value] {
        match &self.change {
            Change::Row(_) => &[],
            Change::Key(values) => values,
            Change::Trigger(call) => &call.rows,
        }
    }

    fn bytes(&self) -> usize {
        let heap: usize = self.values().iter().map(Value::heap_bytes).sum();
        size_of::<Event>() + size_of_val(self.values()) + heap
    }

    /// The table, the constraint and the number of values come first. Then follow the values, the
    /// tag, and the numbers that this kind of change has.
    fn encode(&self, out: &mut Vec<u8>) {
        fn numbers<const N: usize>(numbers: [u64; N], out: &mut Vec<u8>) {
            row::encode(&numbers.map(|number| Value::Int(number as i64)), out);
        }
        numbers([self.table.0.into(), self.constraint.0.into(), self.values().len() as u64], out);
        row::encode(self.values(), out);
        match &self.change {
            Change::Row(row) => numbers([ROW, row.0], out),
            Change::Key(_) => numbers([KEY], out),
            Change::Trigger(QueuedCall { event, role, group, round, .. }) => {
                numbers([TRIGGER, *event as u64, role.0.into(), group.0 as u64, *round as u64], out)
            }
        }
    }

    fn decode(reader: &mut row::Reader) -> Result<Event> {
        fn value(reader: &mut row::Reader) -> Result<Value> {
            reader.next()?.ok_or_else(malformed)
        }
        let number = |reader: &mut row::Reader| Ok::<_, Error>(value(reader)?.as_int()? as u64);
        let table = Oid(number(reader)? as u32);
        let constraint = Oid(number(reader)? as u32);
        let values: Vec<_> = (0..number(reader)?).map(|_| value(reader)).collect::<Result<_>>()?;
        let change = match number(reader)? {
            ROW => Change::Row(RowId(number(reader)?)),
            KEY => Change::Key(values.into()),
            _ => Change::Trigger(QueuedCall {
                event: *TriggerEvent::ALL.get(number(reader)? as usize).ok_or_else(malformed)?,
                role: Oid(number(reader)? as u32),
                group: GroupId(number(reader)? as usize),
                round: number(reader)? as usize,
                rows: values.into(),
            }),
        };
        Ok(Event { table, constraint, change })
    }
}

fn malformed() -> Error {
    Error::internal("a queued event cannot be read")
}

/// Events in the order of their writes. An event's position is the number of those before it.
#[derive(Default)]
pub(super) struct EventQueue {
    file: Option<Scratch>,
    blocks: Vec<Block>,
    /// The number of events in the file.
    spilled: usize,
    tail: Vec<Event>,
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

    pub fn push(&mut self, event: Event, transaction: &Transaction) -> Result<()> {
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
        let kept = len.saturating_sub(self.spilled).min(self.tail.len());
        self.tail_bytes -= self.tail.drain(kept..).map(|event| event.bytes()).sum::<usize>();
        self.spilled = self.spilled.min(len);
        self.blocks.truncate(self.blocks.partition_point(|block| block.first < len));
        if self.blocks.is_empty() {
            self.file = None;
        }
    }

    /// Returns some of the events from a position on. It returns none only at the end.
    pub fn read(&self, position: usize) -> Result<Vec<Event>> {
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
        let events: Result<Vec<_>> = (first..end).map(|_| Event::decode(&mut reader)).collect();
        Ok(events?.split_off(position - first))
    }
}
