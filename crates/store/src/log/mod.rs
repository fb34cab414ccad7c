//! The log: checksummed records in numbered segment files, appended in synced batches.
//!
//! Records only ever overwrite bytes that are already on the disk: zeroes written a step ahead, or
//! the stale contents of a reused segment. So a commit's sync has no metadata to write, and a full
//! disk shows while room is being made, when it is still certain that the batch is not in the log.

mod control;
mod discard;
mod record;
mod recovery;
mod segment;

use std::collections::VecDeque;
use std::io;

use self::control::{CONTROL_FILE, Control};
use self::record::{HEADER_BYTES, record_bytes};
pub use self::recovery::Recovery;
use self::segment::{PREFACE_BYTES, Preface, Segment, segment_name};
use crate::error::{Error, Result};
use crate::folder::{File, Folder};

/// A segment doubles as it grows, by steps within these bounds.
const GROWTH_BYTES_MIN: u64 = 64 << 10;
const GROWTH_BYTES_MAX: u64 = 1 << 20;
/// A segment that is no larger is not worth leaving for the sake of its room.
const SMALL_SEGMENT_BYTES: u64 = 256 << 10;
const SPARES_MAX: usize = 4;
const BUFFER_BYTES_KEPT: usize = 1 << 20;

#[derive(Debug)]
pub struct Log {
    folder: Folder,
    control_file: File,
    control: Control,
    /// The file may not hold `control` yet. No record is written until it does.
    control_is_stale: bool,
    /// The last sequence number in each segment before the current one, oldest first.
    filled: VecDeque<u64>,
    /// Released segments whose files wait to be reused.
    spares: VecDeque<u64>,
    segment: Segment,
    /// Where the next batch goes. Everything below is synced.
    end: u64,
    last_sequence: u64,
    segment_bytes: u64,
    buffer: Vec<u8>,
    failure: Option<Error>,
}

impl Log {
    pub const PAYLOAD_BYTES_MAX: usize = u32::MAX as usize;

    /// Writes the files of an empty log.
    pub(crate) fn create(folder: &Folder) -> Result<()> {
        let salt = folder.random();
        let number = 1;
        let end = PREFACE_BYTES;
        Segment { file: folder.create(&segment_name(number))?, salt, number }
            .begin(Preface::default())?;
        let first_segment = number;
        let last_segment = number;
        let synced_sequence = Some(0);
        Control { salt, first_segment, last_segment, synced: end, limit: end, synced_sequence }
            .write(&folder.create(CONTROL_FILE)?)
    }

    /// Makes records durable, with one write and one sync. Their sequence numbers rise strictly.
    ///
    /// After an error, [`Log::failure`] tells whether the batch may be in the log.
    pub fn append<'a>(&mut self, batch: impl IntoIterator<Item = (u64, &'a [u8])>) -> Result<()> {
        self.check()?;
        let batch: Vec<_> = batch.into_iter().collect();
        let Some(&(last_sequence, _)) = batch.last() else { return Ok(()) };
        debug_assert!(self.last_sequence < batch[0].0 && batch.is_sorted_by(|a, b| a.0 < b.0));
        if batch.iter().any(|(_, payload)| payload.len() > Log::PAYLOAD_BYTES_MAX) {
            let cause = io::Error::other("a record must be smaller than 4 GiB");
            return Err(Error::io("write to", self.segment.file.path(), cause));
        }
        let bytes = batch.iter().map(|(_, payload)| record_bytes(payload.len())).sum();
        self.make_room(bytes)?;

        self.buffer.reserve(bytes as usize + HEADER_BYTES);
        for (sequence, payload) in batch {
            record::encode(&mut self.buffer, self.segment.position(self.end), sequence, payload);
        }
        // An empty header ends the log, so that recovery can tell a torn tail from stale bytes.
        let ended = (bytes + HEADER_BYTES as u64).min(self.control.limit - self.end);
        self.buffer.resize(ended as usize, 0);
        let file = &self.segment.file;
        self.failure = file.write(self.end, &self.buffer).and_then(|()| file.sync()).err();
        self.buffer.clear();
        self.buffer.shrink_to(BUFFER_BYTES_KEPT);
        self.check()?;
        self.end += bytes;
        self.last_sequence = last_sequence;
        Ok(())
    }

    /// The error of a failed write or sync of records. Only recovery can tell whether that batch
    /// is in the log, so nothing more is appended. A failure to make room does not count.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// Gives up the filled segments whose records are all at or below `checkpoint`.
    pub fn release(&mut self, checkpoint: u64) -> Result<()> {
        while self.filled.pop_front_if(|last| *last <= checkpoint).is_some() {
            self.spares.push_back(self.control.first_segment);
            self.control.first_segment += 1;
            self.control_is_stale = true;
        }
        self.mark_synced()?;
        self.trim_spares(SPARES_MAX)
    }

    /// Releases as [`Log::release`] does, and gives the file system all the room that the log can
    /// do without.
    pub fn shrink(&mut self, checkpoint: u64) -> Result<()> {
        self.release(checkpoint)?;
        self.trim_spares(0)?;
        if self.failure.is_none() && self.segment.file.size()? > SMALL_SEGMENT_BYTES {
            self.start_segment()?;
            self.release(checkpoint)?;
        }
        self.trim_spares(0)
    }

    /// Records that the last batch is synced, so that it cannot be taken for a torn tail.
    pub fn mark_synced(&mut self) -> Result<()> {
        self.control_is_stale |= self.control.synced < self.end;
        self.save_control()
    }

    /// The most room that a batch with this much payload in so many records may ask the disk for.
    pub fn room_for(records: usize, payload_bytes: usize) -> u64 {
        record_bytes(payload_bytes)
            + records as u64 * record_bytes(1)
            + GROWTH_BYTES_MAX
            + GROWTH_BYTES_MIN
    }

    /// Makes room for one batch with payloads of these sizes, and no more: no room ahead, and no
    /// new segment. The file often has that much already, from a growth that did not finish.
    pub fn squeeze_in(&mut self, payload_bytes: impl Iterator<Item = usize>) -> Result<()> {
        self.check()?;
        self.grow_to(self.end + payload_bytes.map(record_bytes).sum::<u64>())
    }

    /// Marks every record as synced, so that none can be taken for a torn tail. Closing needs no
    /// room on the disk.
    pub fn close(&mut self) -> Result<()> {
        self.check()?;
        self.control.limit = self.end;
        self.control_is_stale = true;
        self.save_control()?;
        self.trim_spares(0)
    }

    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn make_room(&mut self, bytes: u64) -> Result<()> {
        // A spare must not be touched while the control file may still name it.
        self.save_control()?;
        if self.end > PREFACE_BYTES && self.end + bytes > self.segment_bytes.max(self.control.limit)
        {
            self.start_segment()?;
        }
        let needed = self.end + bytes;
        let limit = self.control.limit;
        if needed > limit {
            let step = limit.clamp(GROWTH_BYTES_MIN, GROWTH_BYTES_MAX);
            self.grow_to((needed + step).min(self.segment_bytes).max(needed))?;
        }
        self.save_control()
    }

    fn grow_to(&mut self, limit: u64) -> Result<()> {
        if limit > self.control.limit {
            self.segment.zero(self.control.limit..limit)?;
            self.control.limit = limit;
            self.control_is_stale = true;
        }
        self.save_control()
    }

    fn start_segment(&mut self) -> Result<()> {
        let number = self.segment.number + 1;
        let name = segment_name(number);
        let file = match self.spares.pop_front() {
            Some(spare) => {
                self.folder.rename(&segment_name(spare), &name)?;
                self.folder.open(&name)?
            }
            None => self.folder.create(&name)?,
        };
        // One huge batch should not leave a huge file for ever.
        let size = file.size()?;
        let limit = size.min(self.segment_bytes).max(PREFACE_BYTES);
        if size > limit {
            file.resize(limit)?;
        }
        let segment = Segment { file, salt: self.control.salt, number };
        if limit > PREFACE_BYTES {
            segment.file.write(PREFACE_BYTES, &[0; HEADER_BYTES])?;
        }
        segment.begin(Preface { previous_sequence: self.last_sequence, previous_end: self.end })?;
        self.folder.sync()?;

        self.filled.push_back(self.last_sequence);
        self.segment = segment;
        self.end = PREFACE_BYTES;
        self.control.last_segment = number;
        self.control.limit = limit;
        self.control_is_stale = true;
        Ok(())
    }

    fn save_control(&mut self) -> Result<()> {
        if self.control_is_stale {
            self.control.synced = self.end;
            self.control.synced_sequence = Some(self.last_sequence);
            self.control.write(&self.control_file)?;
            self.control_is_stale = false;
        }
        Ok(())
    }

    fn trim_spares(&mut self, kept: usize) -> Result<()> {
        let mut surplus = self.spares.drain(kept.min(self.spares.len())..);
        surplus.try_for_each(|spare| self.folder.remove(&segment_name(spare)))
    }
}

/// The little-endian numbers with which `bytes` start.
fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    let (words, _) = bytes.as_chunks();
    std::array::from_fn(|index| u64::from_le_bytes(words[index]))
}
