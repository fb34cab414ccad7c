//! Runs: entries on their way to one space, and the merging of runs that outgrow memory.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use tarn_store::Scratch;

use crate::backend::Backend;
use crate::base::layout::{Begin, encode};
use crate::error::{Error, Result};
use crate::ids::{CommandId, Xid};
use crate::memory::Reservation;

/// The most runs that one pass merges.
const FAN_IN_MAX: usize = 128;
/// In a block, an entry is the lengths of its key and of its stored form, and then the two.
const LENGTHS_BYTES: usize = 8;

/// Entries in memory, in their stored form.
#[derive(Default)]
pub(super) struct Run {
    bytes: Vec<u8>,
    slots: Vec<Slot>,
}

/// Where an entry lies in a buffer.
#[derive(Clone, Copy, Default)]
struct Slot {
    /// The first bytes of the key. They decide most comparisons without a visit to the buffer.
    prefix: u64,
    start: usize,
    key_bytes: u32,
    stored_bytes: u32,
}

impl Slot {
    fn new(start: usize, key: &[u8], stored_bytes: usize) -> Slot {
        let mut prefix = [0; 8];
        let length = key.len().min(prefix.len());
        prefix[..length].copy_from_slice(&key[..length]);
        let prefix = u64::from_be_bytes(prefix);
        Slot { prefix, start, key_bytes: key.len() as u32, stored_bytes: stored_bytes as u32 }
    }

    fn key(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.start..][..self.key_bytes as usize]
    }

    fn entry(self, buffer: &[u8]) -> (&[u8], &[u8]) {
        buffer[self.start..self.end()].split_at(self.key_bytes as usize)
    }

    fn end(self) -> usize {
        self.start + self.key_bytes as usize + self.stored_bytes as usize
    }
}

fn compare((a, in_a): (&Slot, &[u8]), (b, in_b): (&Slot, &[u8])) -> Ordering {
    a.prefix.cmp(&b.prefix).then_with(|| a.key(in_a).cmp(b.key(in_b)))
}

impl Run {
    pub fn push(&mut self, key: &[u8], xid: Xid, command: CommandId, value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        encode(&Begin { xid, command, commit: None }, &mut self.bytes);
        self.bytes.extend_from_slice(value);
        self.slots.push(Slot::new(start, key, self.bytes.len() - start - key.len()));
    }

    pub fn push_stored(&mut self, key: &[u8], stored: &[u8]) {
        self.slots.push(Slot::new(self.bytes.len(), key, stored.len()));
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(stored);
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.slots.clear();
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.slots[..])
    }

    pub fn is_sorted(&self) -> bool {
        self.slots.is_sorted_by(|a, b| compare((a, &self.bytes), (b, &self.bytes)).is_le())
    }

    pub fn sort(&mut self) {
        self.slots.sort_unstable_by(|a, b| compare((a, &self.bytes), (b, &self.bytes)));
    }

    /// Sorts the entries, and fails if two have the same key.
    pub fn sort_distinct(&mut self) -> Result<()> {
        self.sort();
        let order = |a: &Slot, b: &Slot| compare((a, &self.bytes), (b, &self.bytes));
        match self.slots.array_windows().find(|[a, b]| order(a, b).is_eq()) {
            Some([slot, _]) => Err(Error::DuplicateKey(slot.key(&self.bytes).to_vec())),
            None => Ok(()),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
        self.slots.iter().map(|slot| slot.entry(&self.bytes))
    }

    pub fn ends(&self) -> Option<(&[u8], &[u8])> {
        Some((self.iter().next()?.0, self.iter().next_back()?.0))
    }
}

/// Sorted runs in a scratch file.
pub(super) struct SortedRuns {
    file: Scratch,
    /// Where each run's blocks lie, oldest first.
    runs: Vec<Range<u64>>,
    block: Vec<u8>,
    block_bytes: usize,
}

impl SortedRuns {
    /// A merge will take about `memory_bytes`.
    pub fn new(file: Scratch, memory_bytes: usize) -> SortedRuns {
        let block_bytes = memory_bytes / FAN_IN_MAX;
        SortedRuns { file, runs: Vec::new(), block: Vec::new(), block_bytes }
    }

    pub fn bytes(&self) -> u64 {
        self.file.end()
    }

    pub fn add(&mut self, run: &mut Run) -> Result<()> {
        run.sort();
        let start = self.file.end();
        run.iter().try_for_each(|(key, stored)| self.write(key, stored))?;
        self.end_run(start)
    }

    fn write(&mut self, key: &[u8], stored: &[u8]) -> Result<()> {
        self.block.extend((key.len() as u32).to_le_bytes());
        self.block.extend((stored.len() as u32).to_le_bytes());
        self.block.extend_from_slice(key);
        self.block.extend_from_slice(stored);
        if self.block.len() >= self.block_bytes { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> Result<()> {
        if !self.block.is_empty() {
            self.file.append(&self.block)?;
            self.block.clear();
        }
        Ok(())
    }

    fn end_run(&mut self, start: u64) -> Result<()> {
        self.end_block()?;
        self.runs.push(start..self.file.end());
        Ok(())
    }

    /// Shows `visit` every entry in order. If there is not memory for a block of each run, the first
    /// runs are merged into longer ones beforehand.
    pub fn merge(
        &mut self,
        backend: &Backend,
        mut memory: Reservation,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut fan_in = 2;
        while fan_in < FAN_IN_MAX.min(self.runs.len()) && memory.grow(self.block_bytes).is_ok() {
            fan_in += 1;
        }
        while self.runs.len() > fan_in {
            let start = self.file.end();
            let count = fan_in.min(self.runs.len() - fan_in + 1);
            self.merge_first(count, |runs, key, stored| {
                if runs.block.is_empty() {
                    backend.check()?;
                }
                runs.write(key, stored)
            })?;
            self.end_run(start)?;
        }
        self.merge_first(self.runs.len(), |_, key, stored| visit(key, stored))
    }

    fn merge_first(
        &mut self,
        count: usize,
        mut visit: impl FnMut(&mut SortedRuns, &[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut cursors = BinaryHeap::with_capacity(count);
        for blocks in self.runs.drain(..count) {
            let mut cursor = Cursor { blocks, block: Vec::new(), slot: Slot::default() };
            if cursor.advance(&self.file)? {
                cursors.push(cursor);
            }
        }
        while let Some(mut least) = cursors.peek_mut() {
            let (key, stored) = least.slot.entry(&least.block);
            visit(self, key, stored)?;
            if !least.advance(&self.file)? {
                PeekMut::pop(least);
            }
        }
        Ok(())
    }
}

/// A place in a run. The cursor with the least key is the greatest, and so tops a heap.
struct Cursor {
    /// The blocks that are still to be read.
    blocks: Range<u64>,
    block: Vec<u8>,
    slot: Slot,
}

impl Cursor {
    /// Moves to the next entry, and returns whether there is one.
    fn advance(&mut self, file: &Scratch) -> Result<bool> {
        let mut at = self.slot.end();
        if at == self.block.len() {
            if self.blocks.is_empty() {
                return Ok(false);
            }
            self.blocks.start = file.read(self.blocks.start, &mut self.block)?;
            at = 0;
        }
        let (lengths, _) = self.block[at..at + LENGTHS_BYTES].as_chunks();
        let length = |index: usize| u32::from_le_bytes(lengths[index]) as usize;
        let start = at + LENGTHS_BYTES;
        self.slot = Slot::new(start, &self.block[start..][..length(0)], length(1));
        Ok(true)
    }
}

impl Ord for Cursor {
    fn cmp(&self, other: &Cursor) -> Ordering {
        compare((&other.slot, &other.block), (&self.slot, &self.block))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Cursor) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Cursor) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}
