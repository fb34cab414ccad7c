//! The reserve: a file that only takes up room, so that there is some when the disk is full.

use parking_lot::Mutex;

use crate::base::Base;
use crate::disk::Capacity;
use crate::error::Result;
use crate::folder::{File, Folder};

const RESERVE_FILE: &str = "reserve";
/// The reserve grows by steps, so that it gets what room there is.
const STEP_BYTES: u64 = 64 << 10;

#[derive(Debug)]
pub struct Reserve {
    folder: Folder,
    held: Mutex<Allocation>,
}

#[derive(Debug, Default)]
struct Allocation {
    file: Option<File>,
    /// How much is allocated. This starts at zero whatever the file's size, since a copy of the
    /// file may have holes.
    bytes: u64,
}

impl Reserve {
    pub fn beside(base: &Base) -> Reserve {
        Reserve { folder: base.folder().clone(), held: Mutex::default() }
    }

    /// Returns the size of the disk, if that can be known.
    pub fn capacity(&self) -> Option<Capacity> {
        self.folder.capacity()
    }

    pub fn bytes(&self) -> u64 {
        self.held.lock().bytes
    }

    /// Grows or shrinks to this size. After an error the reserve holds as much as it could get.
    pub fn hold(&self, bytes: u64) -> Result<()> {
        self.resize(&mut self.held.lock(), bytes)
    }

    /// Gives up this many bytes, or all that it has.
    pub fn release(&self, bytes: u64) -> Result<()> {
        let mut held = self.held.lock();
        let left = held.bytes.saturating_sub(bytes);
        self.resize(&mut held, left)
    }

    fn resize(&self, held: &mut Allocation, bytes: u64) -> Result<()> {
        if held.bytes == bytes {
            return Ok(());
        }
        let file = match &held.file {
            Some(file) => file,
            None if self.folder.list()?.iter().any(|name| name == RESERVE_FILE) => {
                held.file.insert(self.folder.open(RESERVE_FILE)?)
            }
            None => held.file.insert(self.folder.create(RESERVE_FILE)?),
        };
        let mut grown = Ok(());
        held.bytes = held.bytes.min(bytes);
        while held.bytes < bytes && grown.is_ok() {
            let end = bytes.min(held.bytes + STEP_BYTES);
            grown = file.allocate(held.bytes..end).map(|()| held.bytes = end);
        }
        file.resize(held.bytes).and(grown)
    }
}
