//! One file of the log: a preface, then records, then zeroes or stale bytes.

use std::ops::Range;

use super::record::{self, ALIGNMENT, HEADER_BYTES, Header, RecordPosition, record_bytes};
use crate::error::{Error, Result};
use crate::folder::{File, Folder};

/// Where the first record after the preface starts.
pub const PREFACE_BYTES: u64 = record_bytes(8);
const READ_AHEAD_BYTES: u64 = 256 << 10;
/// Small, because the kernel caches a large write in large pages, which are slower to sync.
static ZEROES: [u8; 16 << 10] = [0; _];

pub fn segment_name(number: u64) -> String {
    format!("log-{number:010}")
}

pub fn segment_number(name: &str) -> Option<u64> {
    name.strip_prefix("log-")?.parse().ok().filter(|&number| segment_name(number) == name)
}

/// A segment's first record, which tells how the segment before it ends.
#[derive(Clone, Copy, Debug, Default)]
pub struct Preface {
    pub previous_sequence: u64,
    pub previous_end: u64,
}

#[derive(Debug)]
pub struct Segment {
    pub file: File,
    pub salt: u64,
    pub number: u64,
}

impl Segment {
    pub fn open(folder: &Folder, salt: u64, number: u64) -> Result<Segment> {
        Ok(Segment { file: folder.open(&segment_name(number))?, salt, number })
    }

    pub fn position(&self, offset: u64) -> RecordPosition {
        RecordPosition { salt: self.salt, segment: self.number, offset }
    }

    /// Writes the preface and syncs.
    pub fn begin(&self, preface: Preface) -> Result<()> {
        let mut bytes = Vec::new();
        let payload = preface.previous_end.to_le_bytes();
        record::encode(&mut bytes, self.position(0), preface.previous_sequence, &payload);
        self.file.write(0, &bytes)?;
        self.file.sync()
    }

    /// Writes zeroes and syncs.
    pub fn zero(&self, range: Range<u64>) -> Result<()> {
        for offset in range.clone().step_by(ZEROES.len()) {
            self.file.write(offset, &ZEROES[..ZEROES.len().min((range.end - offset) as usize)])?;
        }
        self.file.sync()
    }
}

/// Reads a segment's records in order.
#[derive(Debug)]
pub struct Cursor {
    pub segment: Segment,
    /// Where the next record starts.
    pub offset: u64,
    limit: u64,
    window: Vec<u8>,
    window_start: u64,
}

impl Cursor {
    pub fn new(segment: Segment, range: Range<u64>) -> Result<Cursor> {
        let size = segment.file.size()?;
        if size < range.end {
            let reason = format!("it has {size} bytes, and should have at least {}", range.end);
            return Err(segment.file.damaged(reason));
        }
        let offset = range.start;
        let limit = range.end;
        Ok(Cursor { segment, offset, limit, window: Vec::new(), window_start: 0 })
    }

    pub fn read_preface(segment: Segment) -> Result<Preface> {
        let mut cursor = Cursor::new(segment, 0..PREFACE_BYTES)?;
        match cursor.next_whole()? {
            Some((header, payload)) if payload.len() == 8 => {
                let [previous_end] = super::words(&payload);
                Ok(Preface { previous_sequence: header.sequence, previous_end })
            }
            _ => Err(cursor.damaged()),
        }
    }

    pub fn is_done(&self) -> bool {
        self.offset >= self.limit
    }

    /// Returns the next record and moves past it, or returns `None` if no whole record starts here.
    pub fn next_whole(&mut self) -> Result<Option<(Header, Vec<u8>)>> {
        let Some(header) = self.header_at(self.offset)? else { return Ok(None) };
        let body = self.offset + HEADER_BYTES as u64;
        let end = self.offset + record_bytes(header.length as usize);
        if end > self.limit {
            return Ok(None);
        }
        let mut payload = vec![0; (end - body) as usize];
        if end - body > READ_AHEAD_BYTES {
            self.segment.file.read(body, &mut payload)?;
        } else {
            payload.copy_from_slice(self.bytes(body..end)?);
        }
        if crc32fast::hash(&payload) != header.checksum {
            return Ok(None);
        }
        payload.truncate(header.length as usize);
        self.offset = end;
        Ok(Some((header, payload)))
    }

    /// Returns whether any later header says that the record here had been synced.
    pub fn is_marked_synced(&mut self) -> Result<bool> {
        for offset in (self.offset..self.limit).step_by(ALIGNMENT) {
            if self.header_at(offset)?.is_some_and(|header| header.synced > self.offset) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether a write has begun here: the header is not empty, or a later header exists.
    pub fn is_at_torn_tail(&mut self) -> Result<bool> {
        let header = self.offset..self.offset + HEADER_BYTES as u64;
        Ok(header.end <= self.limit
            && (self.bytes(header)? != [0; HEADER_BYTES] || self.find_later_header()?.is_some()))
    }

    /// Moves on to the next header and returns it, or else moves to the end.
    pub fn skip_broken(&mut self) -> Result<Option<Header>> {
        let next = self.find_later_header()?;
        self.offset = next.map_or(self.limit, |(offset, _)| offset);
        Ok(next.map(|(_, header)| header))
    }

    fn find_later_header(&mut self) -> Result<Option<(u64, Header)>> {
        for offset in (self.offset..self.limit).step_by(ALIGNMENT).skip(1) {
            if let Some(header) = self.header_at(offset)? {
                return Ok(Some((offset, header)));
            }
        }
        Ok(None)
    }

    /// Writes the bytes from `start` to here over themselves, and syncs.
    pub fn rewrite_from(&self, start: u64) -> Result<()> {
        let mut bytes = Vec::new();
        for offset in (start..self.offset).step_by(READ_AHEAD_BYTES as usize) {
            bytes.resize(READ_AHEAD_BYTES.min(self.offset - offset) as usize, 0);
            self.segment.file.read(offset, &mut bytes)?;
            self.segment.file.write(offset, &bytes)?;
        }
        self.segment.file.sync()
    }

    pub fn damaged(&self) -> Error {
        let reason = format!("the record at byte {} was synced, but is not whole", self.offset);
        self.segment.file.damaged(reason)
    }

    fn header_at(&mut self, offset: u64) -> Result<Option<Header>> {
        let end = offset + HEADER_BYTES as u64;
        let position = self.segment.position(offset);
        if end > self.limit {
            return Ok(None);
        }
        let bytes = self.bytes(offset..end)?;
        Ok(if bytes == [0; HEADER_BYTES] { None } else { Header::decode(bytes, position) })
    }

    /// Reads a range that lies below the limit, and is no longer than the read-ahead.
    fn bytes(&mut self, range: Range<u64>) -> Result<&[u8]> {
        let window_end = self.window_start + self.window.len() as u64;
        if range.start < self.window_start || range.end > window_end {
            let mut window = vec![0; READ_AHEAD_BYTES.min(self.limit - range.start) as usize];
            self.segment.file.read(range.start, &mut window)?;
            (self.window, self.window_start) = (window, range.start);
        }
        let start = (range.start - self.window_start) as usize;
        Ok(&self.window[start..][..(range.end - range.start) as usize])
    }
}
