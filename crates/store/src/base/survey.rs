//! Finding the base file's free pages, so that their room can go back to the file system.
//!
//! redb does not list them, and its own compaction shuts out all readers and needs room itself.
//! But it copies on write, so any page that it writes before a commit is free. A survey opens the
//! file once more, with a backend that never writes to it, and inserts zeroes until the file would
//! have to grow. It then has a list of pages that redb was ready to overwrite.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, Database, StorageBackend, TableDefinition};

use super::pages::{ChecksummedPages, PAGE_BYTES};

const FILLER: TableDefinition<u64, &[u8]> = TableDefinition::new("filler");
/// redb allocates blocks of a power of two pages. A survey starts with this power.
const ORDER_MAX: u32 = 6;
/// What a leaf with one entry needs besides the value, with some to spare.
const LEAF_OVERHEAD_BYTES: usize = 64;
static ZEROES: [u8; PAGE_BYTES << ORDER_MAX] = [0; _];

/// Returns ranges of free pages, in redb's offsets. Nothing may write to the file meanwhile.
pub fn free_ranges(
    pages: &Arc<ChecksummedPages>,
    size: u64,
) -> Result<Vec<Range<u64>>, redb::Error> {
    let state = Arc::new(Mutex::new(DryRun { size, ..DryRun::default() }));
    let backend = DryRunBackend { pages: pages.clone(), real_size: size, state: state.clone() };
    let database = Database::builder().set_cache_size(0).create_with_backend(backend)?;
    // After a repair, redb's idea of what is free is no longer the file's.
    if state.lock().written.keys().any(|&offset| offset > 0) {
        return Ok(Vec::new());
    }
    let transaction = database.begin_write()?;
    let mut table = transaction.open_table(FILLER)?;
    let mut key = 0;
    // redb takes the lowest of the smallest blocks that fit, so the large blocks must be filled
    // first.
    for block_bytes in (0..=ORDER_MAX).rev().map(|order| PAGE_BYTES << order) {
        for _ in 0..=size / block_bytes as u64 + 1 {
            if state.lock().overflowed.contains(&block_bytes) {
                break;
            }
            table.insert(key, &ZEROES[..block_bytes - LEAF_OVERHEAD_BYTES])?;
            key += 1;
        }
    }

    let mut ranges: Vec<Range<u64>> = Vec::new();
    for (&start, page) in state.lock().written.range(1..size) {
        let end = size.min(start + page.length as u64);
        match ranges.last_mut().filter(|last| start <= last.end) {
            Some(last) => last.end = last.end.max(end),
            None => ranges.push(start..end),
        }
    }
    Ok(ranges)
}

#[derive(Debug)]
struct DryRunBackend {
    pages: Arc<ChecksummedPages>,
    real_size: u64,
    state: Arc<Mutex<DryRun>>,
}

#[derive(Debug, Default)]
struct DryRun {
    size: u64,
    written: BTreeMap<u64, WrittenBlock>,
    /// The sizes of block that have found no place within the real file.
    overflowed: BTreeSet<usize>,
}

#[derive(Debug)]
struct WrittenBlock {
    length: usize,
    /// The start of the block. The rest is zeroes.
    head: Vec<u8>,
}

impl StorageBackend for DryRunBackend {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.state.lock().size)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let state = self.state.lock();
        let Some(WrittenBlock { head, .. }) = state.written.get(&offset) else {
            return self.pages.read(offset, out).map_err(|error| BackendError::Other(error.into()));
        };
        let (front, rest) = out.split_at_mut(head.len().min(out.len()));
        front.copy_from_slice(&head[..front.len()]);
        rest.fill(0);
        Ok(())
    }

    fn set_len(&self, size: u64) -> Result<(), BackendError> {
        self.state.lock().size = size;
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        // A filler's leaf has a short head. redb never reads the slack at the end of its block.
        let body = data.get(LEAF_OVERHEAD_BYTES..data.len().saturating_sub(LEAF_OVERHEAD_BYTES));
        let is_filler = body.is_some_and(|body| Some(body) == ZEROES.get(..body.len()))
            && data.len() >= PAGE_BYTES;
        let head = if is_filler { &data[..LEAF_OVERHEAD_BYTES] } else { data };
        let mut state = self.state.lock();
        state.written.insert(offset, WrittenBlock { length: data.len(), head: head.to_vec() });
        if is_filler && offset + data.len() as u64 > self.real_size {
            state.overflowed.insert(data.len());
        }
        Ok(())
    }
}
