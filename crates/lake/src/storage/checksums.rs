//! A checksum for each block of a file, kept in the catalog.
//!
//! Parquet's own checksums are optional, and cover neither the footer nor the headers of pages. A
//! single checksum for the whole file could not be checked by a read of two columns.

use std::ops::Range;

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};

const BLOCK_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksums {
    /// The size of the file.
    pub bytes: u64,
    blocks: Vec<u32>,
}

impl Checksums {
    /// Returns the size, with no checksums, of a file that another program has written.
    pub fn unknown(bytes: u64) -> Checksums {
        Checksums { bytes, blocks: Vec::new() }
    }

    pub fn are_known(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub(super) fn add(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let used = self.bytes % BLOCK_BYTES;
            let (part, rest) = bytes.split_at(bytes.len().min((BLOCK_BYTES - used) as usize));
            let mut hasher =
                Hasher::new_with_initial(self.blocks.pop_if(|_| used > 0).unwrap_or(0));
            hasher.update(part);
            self.blocks.push(hasher.finalize());
            self.bytes += part.len() as u64;
            bytes = rest;
        }
    }

    /// Returns the CRC-32 of the whole file.
    pub fn whole(&self) -> u32 {
        let mut whole = Hasher::new();
        for (start, &block) in (0..).step_by(BLOCK_BYTES as usize).zip(&self.blocks) {
            whole
                .combine(&Hasher::new_with_initial_len(block, BLOCK_BYTES.min(self.bytes - start)));
        }
        whole.finalize()
    }

    /// Returns the least range of whole blocks that covers `range`.
    pub(super) fn covering(&self, range: &Range<u64>) -> Range<u64> {
        range.start - range.start % BLOCK_BYTES
            ..range.end.next_multiple_of(BLOCK_BYTES).min(self.bytes)
    }

    /// Checks whole blocks that begin at `start`, and returns the offset of the first that is
    /// wrong.
    pub(super) fn mismatch(&self, start: u64, bytes: &[u8]) -> Option<u64> {
        let mut blocks = (start / BLOCK_BYTES..).zip(bytes.chunks(BLOCK_BYTES as usize));
        let wrong = blocks
            .find(|(at, block)| self.blocks.get(*at as usize) != Some(&crc32fast::hash(block)));
        wrong.map(|(at, _)| at * BLOCK_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_do_not_depend_on_how_the_bytes_arrive() {
        let mut bytes: Vec<_> = (0..200_000_u32).map(|n| (n % 251) as u8).collect();
        let mut checksums = Checksums::default();
        bytes.chunks(50_001).for_each(|piece| checksums.add(piece));
        assert_eq!(checksums.whole(), crc32fast::hash(&bytes));
        assert_eq!(checksums.covering(&(70_000..199_000)), 65_536..200_000);
        assert_eq!(checksums.mismatch(65_536, &bytes[65_536..]), None);
        bytes[199_999] ^= 1;
        assert_eq!(checksums.mismatch(65_536, &bytes[65_536..]), Some(196_608));
    }
}
