//! The control file: which segments make up the log, and how much of the last one counts.
//!
//! It is what lets recovery notice a segment that is missing or cut short. It fits in one sector
//! and is overwritten in place, so an update is atomic and needs no room on the disk.

use crate::Result;
use crate::folder::File;

pub const CONTROL_FILE: &str = "log-control";
const FIELD_BYTES: usize = 5 * 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control {
    /// The secret in every record's seal.
    pub salt: u64,
    pub first_segment: u64,
    pub last_segment: u64,
    /// The last segment is known to be synced below this offset.
    pub synced: u64,
    /// The last segment has no record beyond this offset, and the file is at least this long.
    pub limit: u64,
}

impl Control {
    pub fn read(file: &File) -> Result<Control> {
        let mut bytes = [0; FIELD_BYTES + 4];
        file.read(0, &mut bytes)?;
        let (fields, checksum) = bytes.split_at(FIELD_BYTES);
        if crc32fast::hash(fields).to_le_bytes() != checksum {
            return Err(file.damaged("its checksum is wrong"));
        }
        let [salt, first_segment, last_segment, synced, limit] = super::words(fields);
        Ok(Control { salt, first_segment, last_segment, synced, limit })
    }

    /// Writes and syncs. After a failure the file holds either this state or the one before.
    pub fn write(&self, file: &File) -> Result<()> {
        let fields = [self.salt, self.first_segment, self.last_segment, self.synced, self.limit];
        let mut bytes = fields.map(u64::to_le_bytes).concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        file.write(0, &bytes)?;
        file.sync()
    }
}
