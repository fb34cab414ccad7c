//! The contents of a simulated file: what reads see, and what a power cut would leave.

use std::io;
use std::ops::Range;

use fastrand::Rng;

const SECTOR_BYTES: usize = 512;

#[derive(Clone, Debug, Default)]
pub struct Inode {
    pub cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
    /// Which sectors take up room. A file that was resized has holes.
    allocated: Vec<bool>,
}

#[derive(Clone, Debug)]
enum Change {
    Resize(usize),
    /// Whole sectors, as they stood after a write.
    Write {
        offset: usize,
        bytes: Vec<u8>,
    },
}

impl Inode {
    pub fn with_contents(bytes: &[u8]) -> Inode {
        Inode {
            cached: bytes.to_vec(),
            durable: bytes.to_vec(),
            unsynced: Vec::new(),
            allocated: vec![true; bytes.len().div_ceil(SECTOR_BYTES)],
        }
    }

    pub fn allocated_bytes(&self) -> usize {
        self.allocated.iter().filter(|&&allocated| allocated).count() * SECTOR_BYTES
    }

    pub fn resize(&mut self, size: usize) {
        resize(&mut self.cached, size);
        self.allocated.resize(size.div_ceil(SECTOR_BYTES), false);
        self.unsynced.push(Change::Resize(size));
    }

    /// Writes as much as `room` allows.
    pub fn write(&mut self, offset: usize, bytes: &[u8], mut room: usize) -> io::Result<()> {
        let first = offset / SECTOR_BYTES;
        let mut end = offset + bytes.len();
        for sector in first..end.div_ceil(SECTOR_BYTES) {
            if self.allocated.get(sector) != Some(&true) {
                if room < SECTOR_BYTES {
                    end = sector * SECTOR_BYTES;
                    break;
                }
                room -= SECTOR_BYTES;
            }
        }
        if end > offset {
            if end > self.cached.len() {
                self.resize(end);
            }
            self.cached[offset..end].copy_from_slice(&bytes[..end - offset]);
            self.allocated[first..end.div_ceil(SECTOR_BYTES)].fill(true);
            let sectors =
                first * SECTOR_BYTES..end.next_multiple_of(SECTOR_BYTES).min(self.cached.len());
            let offset = sectors.start;
            let bytes = self.cached[sectors].to_vec();
            self.unsynced.push(Change::Write { offset, bytes });
        }
        if end < offset + bytes.len() { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    /// The range is of whole sectors within the file.
    pub fn punch_hole(&mut self, range: Range<usize>) {
        let bytes = vec![0; range.len()];
        self.cached[range.clone()].copy_from_slice(&bytes);
        self.allocated[range.start / SECTOR_BYTES..range.end / SECTOR_BYTES].fill(false);
        self.unsynced.push(Change::Write { offset: range.start, bytes });
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            match change {
                Change::Resize(size) => resize(&mut self.durable, size),
                Change::Write { offset, bytes } => overwrite(&mut self.durable, offset, &bytes),
            }
        }
    }

    /// As Linux does, forgets that some writes are due, though reads go on seeing them.
    pub fn fail_sync(&mut self, rng: &mut Rng) {
        self.unsynced.retain(|change| matches!(change, Change::Resize(_)) || rng.bool());
    }

    /// Keeps the changes of size up to some point, and none, some or all of the written sectors.
    pub fn lose_power(&mut self, rng: &mut Rng) {
        let kept_percent = [0, 50, 90, 100][rng.usize(..4)];
        let resized_until = rng.usize(..=self.unsynced.len());
        for (index, change) in self.unsynced.drain(..).enumerate() {
            match change {
                Change::Resize(size) if index < resized_until => resize(&mut self.durable, size),
                Change::Resize(_) => {}
                Change::Write { offset, bytes } => {
                    for (index, sector) in bytes.chunks(SECTOR_BYTES).enumerate() {
                        if rng.u8(..100) < kept_percent {
                            overwrite(&mut self.durable, offset + index * SECTOR_BYTES, sector);
                        }
                    }
                }
            }
        }
        self.cached.clone_from(&self.durable);
        self.allocated.resize(self.cached.len().div_ceil(SECTOR_BYTES), true);
    }
}

/// `Vec::resize` goes byte by byte in a debug build.
fn resize(file: &mut Vec<u8>, size: usize) {
    file.truncate(size);
    file.extend_from_slice(&vec![0; size - file.len()]);
}

/// Copies the part of `bytes` that falls within the file.
fn overwrite(file: &mut [u8], offset: usize, bytes: &[u8]) {
    if let Some(rest) = file.get_mut(offset..) {
        let length = rest.len().min(bytes.len());
        rest[..length].copy_from_slice(&bytes[..length]);
    }
}
