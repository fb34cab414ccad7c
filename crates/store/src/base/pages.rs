//! Checksums for redb's pages, kept beneath it.
//!
//! redb checks nothing on an ordinary read. Given a damaged page it may miss keys without a word,
//! panic, or abort the process by panicking twice. So no page reaches it unchecked:
//!
//! ```text
//! redb's view              page 0 .. page 1023               page 1024 ..
//! the file     checksums | page 0 .. page 1023 | checksums | page 1024 ..
//! ```
//!
//! A crash may part a page from its checksum, but redb copies on write, so no commit refers to such
//! a page. Only its header, at the start of page 0, is overwritten in place. The header shares a
//! sector with its checksum.

use std::ops::Range;

use rustix::io::Errno;

use crate::error::{Error, Result};
use crate::folder::File;

pub const PAGE_BYTES: usize = 4096;
const CHECKSUM_BYTES: usize = 4;
const GROUP_PAGES: u64 = (PAGE_BYTES / CHECKSUM_BYTES) as u64;
/// A sector, less the checksum.
const HEADER_BYTES: usize = 512 - CHECKSUM_BYTES;

/// A file in redb's terms. Every access is to the header or to whole pages.
#[derive(Debug)]
pub struct ChecksummedPages {
    pub file: File,
}

impl ChecksummedPages {
    pub fn size(&self) -> Result<u64> {
        let pages = self.file.size()? / PAGE_BYTES as u64;
        Ok((pages - pages.div_ceil(GROUP_PAGES + 1)) * PAGE_BYTES as u64)
    }

    pub fn resize(&self, size: u64) -> Result<()> {
        let pages = size / PAGE_BYTES as u64;
        self.file.resize((pages + pages.div_ceil(GROUP_PAGES)) * PAGE_BYTES as u64)
    }

    pub fn read(&self, offset: u64, mut bytes: &mut [u8]) -> Result<()> {
        if offset == 0 {
            return self.read_header(bytes);
        }
        for (first, length) in runs(offset, bytes.len()) {
            let run;
            (run, bytes) = bytes.split_at_mut(length);
            self.read_sectors(page_offset(first), run)?;
            let mut stored = vec![0; length / PAGE_BYTES * CHECKSUM_BYTES];
            self.read_sectors(checksum_offset(first), &mut stored)?;
            let mut pairs = checksums(first, run).zip(stored.as_chunks().0);
            if let Some(index) = pairs.position(|(computed, stored)| computed != *stored) {
                let at = page_offset(first + index as u64);
                return Err(self.file.damaged(format!("the page at byte {at} fails its checksum")));
            }
        }
        Ok(())
    }

    pub fn write(&self, offset: u64, mut bytes: &[u8]) -> Result<()> {
        if offset == 0 {
            return self.write_header(bytes);
        }
        for (first, length) in runs(offset, bytes.len()) {
            let run;
            (run, bytes) = bytes.split_at(length);
            self.file.write(page_offset(first), run)?;
            let checksums: Vec<_> = checksums(first, run).collect();
            self.file.write(checksum_offset(first), checksums.as_flattened())?;
        }
        Ok(())
    }

    /// Frees the room of some pages, but not of their checksums.
    pub fn punch_hole(&self, range: Range<u64>) -> Result<()> {
        runs(range.start, (range.end - range.start) as usize).try_for_each(|(first, length)| {
            self.file.punch_hole(page_offset(first)..page_offset(first) + length as u64)
        })
    }

    /// Reads bytes, and reports a bad sector as damage.
    fn read_sectors(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read(offset, bytes).map_err(|error| match &error {
            Error::Io { cause, .. } if Errno::from_io_error(cause) == Some(Errno::IO) => {
                self.file.damaged(format!("the page at byte {offset} cannot be read: {cause}"))
            }
            _ => error,
        })
    }

    fn read_header(&self, bytes: &mut [u8]) -> Result<()> {
        let mut sector = [0; HEADER_BYTES + CHECKSUM_BYTES];
        self.file.read(page_offset(0), &mut sector)?;
        let (header, stored) = sector.split_at(HEADER_BYTES);
        if checksum(0, header) != stored {
            return Err(self.file.damaged("its header fails its checksum"));
        }
        bytes.copy_from_slice(&header[..bytes.len()]);
        Ok(())
    }

    fn write_header(&self, bytes: &[u8]) -> Result<()> {
        let mut sector = [0; HEADER_BYTES + CHECKSUM_BYTES];
        let (header, stored) = sector.split_at_mut(HEADER_BYTES);
        header[..bytes.len()].copy_from_slice(bytes);
        stored.copy_from_slice(&checksum(0, header));
        self.file.write(page_offset(0), &sector)
    }
}

/// Splits an access where checksums interrupt it, giving each run's first page and its bytes.
fn runs(offset: u64, length: usize) -> impl Iterator<Item = (u64, usize)> {
    assert!(offset.is_multiple_of(PAGE_BYTES as u64) && length.is_multiple_of(PAGE_BYTES));
    let mut next = offset / PAGE_BYTES as u64;
    let end = next + (length / PAGE_BYTES) as u64;
    std::iter::from_fn(move || {
        let first = next;
        next = (first + 1).next_multiple_of(GROUP_PAGES).min(end);
        (first < end).then(|| (first, (next - first) as usize * PAGE_BYTES))
    })
}

fn page_offset(page: u64) -> u64 {
    (page + page / GROUP_PAGES + 1) * PAGE_BYTES as u64
}

fn checksum_offset(page: u64) -> u64 {
    let group_start = page / GROUP_PAGES * (GROUP_PAGES + 1) * PAGE_BYTES as u64;
    group_start + page % GROUP_PAGES * CHECKSUM_BYTES as u64
}

fn checksums(first: u64, run: &[u8]) -> impl Iterator<Item = [u8; CHECKSUM_BYTES]> {
    (first..).zip(run.chunks(PAGE_BYTES)).map(|(page, bytes)| checksum(page, bytes))
}

/// The checksum is seeded with the page's number, so that a page is valid only in its own place.
fn checksum(page: u64, bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = crc32fast::Hasher::new_with_initial(page as u32);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}
