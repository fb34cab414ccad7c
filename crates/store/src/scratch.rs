//! Scratch files: room on the disk for work that outgrows memory.
//!
//! A scratch file loses its name as soon as it is made, so its room comes back when it is dropped
//! or the process dies. It is never synced. It holds blocks, each after its length and checksum.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::base::Base;
use crate::error::Result;
use crate::folder::{File, Folder};

const PREFIX: &str = "scratch-";
const HEADER_BYTES: usize = 12;

static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);

#[derive(Debug)]
pub struct Scratch {
    file: File,
    end: u64,
}

impl Scratch {
    pub fn beside(base: &Base) -> Result<Scratch> {
        let name = format!("{PREFIX}{}", NEXT_NUMBER.fetch_add(1, Ordering::Relaxed));
        let file = base.folder().create(&name)?;
        base.folder().remove(&name)?;
        Ok(Scratch { file, end: 0 })
    }

    /// Removes the files that a crash caught while they still had names.
    pub(crate) fn remove_leftovers(folder: &Folder, names: &[String]) -> Result<()> {
        let mut leftovers = names.iter().filter(|name| name.starts_with(PREFIX));
        leftovers.try_for_each(|name| folder.remove(name))
    }

    /// The offset that the next block will have.
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn append(&mut self, block: &[u8]) -> Result<()> {
        let mut header = [0; HEADER_BYTES];
        header[..8].copy_from_slice(&(block.len() as u64).to_le_bytes());
        header[8..].copy_from_slice(&crc32fast::hash(block).to_le_bytes());
        self.file.write(self.end, &header)?;
        self.file.write(self.end + HEADER_BYTES as u64, block)?;
        self.end += (HEADER_BYTES + block.len()) as u64;
        Ok(())
    }

    /// Replaces the contents of `block` with the block at `offset`. Returns the next offset.
    pub fn read(&self, offset: u64, block: &mut Vec<u8>) -> Result<u64> {
        let damaged =
            || self.file.damaged(format!("the block at byte {offset} fails its checksum"));
        let mut header = [0; HEADER_BYTES];
        self.file.read(offset, &mut header)?;
        let [length @ .., a, b, c, d] = header;
        let start = offset + HEADER_BYTES as u64;
        let end = start.saturating_add(u64::from_le_bytes(length));
        if end > self.end {
            return Err(damaged());
        }
        block.resize((end - start) as usize, 0);
        self.file.read(start, block)?;
        if crc32fast::hash(block).to_le_bytes() == [a, b, c, d] { Ok(end) } else { Err(damaged()) }
    }
}
