//! The control file: which segments make up the log, and how much of the last segment counts.
//!
//! The file lets recovery notice a segment that is missing or cut short. It fits in one sector and
//! is overwritten in place, so an update is atomic and needs no room on the disk.

use crate::error::Result;
use crate::folder::File;

pub const CONTROL_FILE: &str = "log-control";
const FIELD_BYTES: usize = 5 * 8;
/// The first release wrote the file up to here, and reads no further.
const SHORT_BYTES: usize = FIELD_BYTES + 4;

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
    /// The sequence number of the last record below `synced`. It is stored after the other fields,
    /// with a checksum of its own.
    pub synced_sequence: Option<u64>,
}

impl Control {
    pub fn read(file: &File) -> Result<Control> {
        let mut bytes = [0; SHORT_BYTES];
        file.read(0, &mut bytes)?;
        let (fields, checksum) = bytes.split_at(FIELD_BYTES);
        if crc32fast::hash(fields).to_le_bytes() != checksum {
            return Err(file.damaged("its checksum is wrong"));
        }
        let [salt, first_segment, last_segment, synced, limit] = super::words(fields);
        let mut long = [0; SHORT_BYTES + 8 + 4];
        if file.size()? >= long.len() as u64 {
            file.read(0, &mut long)?;
        }
        let (contents, checksum) = long.split_at(SHORT_BYTES + 8);
        let [sequence] = super::words(&contents[SHORT_BYTES..]);
        let is_current = long_checksum(contents) == checksum;
        let synced_sequence = is_current.then_some(sequence);
        Ok(Control { salt, first_segment, last_segment, synced, limit, synced_sequence })
    }

    /// Writes and syncs. After a failure the file holds either this state or the previous state.
    pub fn write(&self, file: &File) -> Result<()> {
        let fields = [self.salt, self.first_segment, self.last_segment, self.synced, self.limit];
        let mut bytes = fields.map(u64::to_le_bytes).concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        if let Some(sequence) = self.synced_sequence {
            bytes.extend(sequence.to_le_bytes());
            bytes.extend(long_checksum(&bytes));
        }
        file.write(0, &bytes)?;
        file.sync()
    }
}

/// Leaves out the first checksum: bytes that are followed by their own CRC all have the same CRC.
fn long_checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(&[&bytes[..FIELD_BYTES], &bytes[SHORT_BYTES..]].concat()).to_le_bytes()
}
