//! Reading the log back, and telling a torn tail from damage.
//!
//! A crash can keep any sectors of the batch that was being written, so a broken record followed
//! by whole ones proves nothing. It is damage only if it is known to have been synced: because a
//! later record, a later segment or the control file says so. Otherwise the log ends there.
//!
//! Damage stops recovery, unless the checkpoint covers every record that it may have hit.

use std::collections::VecDeque;

use super::control::{CONTROL_FILE, Control};
use super::segment::{Cursor, PREFACE_BYTES, Preface, Segment, segment_number};
use super::{Log, discard};
use crate::error::Result;
use crate::folder::{File, Folder};

/// The log before it has been read to its end.
#[derive(Debug)]
pub struct Recovery {
    folder: Folder,
    control_file: File,
    /// Its `synced` and `limit` are both at the end of the last whole record.
    control: Control,
    /// The preface of each segment.
    prefaces: Vec<Preface>,
    cursor: Cursor,
    checkpoint: u64,
    last_sequence: u64,
    segment_bytes: u64,
}

impl Recovery {
    pub(crate) fn open(folder: Folder, checkpoint: u64, segment_bytes: u64) -> Result<Recovery> {
        let control_file = folder.open(CONTROL_FILE)?;
        let mut control = Control::read(&control_file)?;
        let prefaces = (control.first_segment..=control.last_segment)
            .map(|number| Cursor::read_preface(Segment::open(&folder, control.salt, number)?))
            .collect::<Result<Vec<_>>>()?;
        let Some(first) = prefaces.first() else {
            return Err(control_file.damaged("it names no segment"));
        };
        let last_sequence = first.previous_sequence;

        settle_tail(&folder, &mut control)?;
        // The lower limit puts what is left of a torn tail out of bounds. The log zeroes those
        // bytes before it raises the limit again, so they can never join up with new records.
        control.limit = control.synced;
        control.write(&control_file)?;

        let cursor = open_cursor(&folder, &control, &prefaces, control.first_segment)?;
        Ok(Recovery {
            folder,
            control_file,
            control,
            prefaces,
            cursor,
            checkpoint,
            last_sequence,
            segment_bytes,
        })
    }

    /// The sequence number of the last record that is no longer in the log.
    pub(crate) fn released(&self) -> u64 {
        self.prefaces[0].previous_sequence
    }

    /// Returns the next record above the base's checkpoint. The record is already durable.
    pub fn next_record(&mut self) -> Result<Option<(u64, Vec<u8>)>> {
        loop {
            if !self.cursor.is_done() {
                let Some((header, payload)) = self.cursor.next_whole()? else {
                    self.skip_damage()?;
                    continue;
                };
                self.last_sequence = header.sequence;
                if header.sequence > self.checkpoint {
                    return Ok(Some((header.sequence, payload)));
                }
            } else if self.cursor.segment.number < self.control.last_segment {
                let next = self.cursor.segment.number + 1;
                self.cursor = open_cursor(&self.folder, &self.control, &self.prefaces, next)?;
            } else {
                return Ok(None);
            }
        }
    }

    fn skip_damage(&mut self) -> Result<()> {
        let error = self.cursor.damaged();
        let position = (self.cursor.segment.number - self.control.first_segment) as usize;
        let last_hit = match (self.cursor.skip_broken()?, self.prefaces.get(position + 1)) {
            (Some(next), _) => Some(next.sequence - 1),
            (None, Some(next_segment)) => Some(next_segment.previous_sequence),
            (None, None) => self.control.synced_sequence,
        };
        let Some(last_hit) = last_hit.filter(|&last| last <= self.checkpoint) else {
            return Err(error);
        };
        tracing::warn!("{error}. Nothing is lost, since the base file has its commit");
        self.last_sequence = last_hit;
        Ok(())
    }

    /// Opens the log for appending, after checking any records that have not been read.
    pub fn finish(mut self) -> Result<Log> {
        while self.next_record()?.is_some() {}

        let segments = self.control.first_segment..=self.control.last_segment;
        for name in self.folder.list()? {
            if segment_number(&name).is_some_and(|number| !segments.contains(&number)) {
                self.folder.remove(&name)?;
            }
        }
        Ok(Log {
            folder: self.folder,
            control_file: self.control_file,
            control: self.control,
            control_is_stale: false,
            filled: self.prefaces[1..].iter().map(|next| next.previous_sequence).collect(),
            spares: VecDeque::new(),
            segment: self.cursor.segment,
            end: self.control.synced,
            last_sequence: self.last_sequence,
            segment_bytes: self.segment_bytes,
            buffer: Vec::new(),
            failure: None,
        })
    }
}

/// Moves `synced` to where the last segment's whole records end, and makes them durable.
fn settle_tail(folder: &Folder, control: &mut Control) -> Result<()> {
    let segment = Segment::open(folder, control.salt, control.last_segment)?;
    let mut cursor = Cursor::new(segment, control.synced..control.limit)?;
    let mut last_batch = control.synced;
    while let Some((header, _)) = cursor.next_whole()? {
        last_batch = header.synced;
        control.synced_sequence = Some(header.sequence);
    }
    if cursor.is_at_torn_tail()? {
        if cursor.is_marked_synced()? {
            return Err(cursor.damaged());
        }
        discard::keep(folder, &cursor.segment, cursor.offset..control.limit)?;
    }
    // A sync alone would not do: after a failed one, the kernel may keep the last batch in its
    // cache and consider it written.
    cursor.rewrite_from(last_batch)?;
    control.synced = cursor.offset;
    Ok(())
}

fn open_cursor(
    folder: &Folder,
    control: &Control,
    prefaces: &[Preface],
    number: u64,
) -> Result<Cursor> {
    let next = prefaces.get((number - control.first_segment) as usize + 1);
    let end = next.map_or(control.synced, |next| next.previous_end);
    Cursor::new(Segment::open(folder, control.salt, number)?, PREFACE_BYTES..end)
}
