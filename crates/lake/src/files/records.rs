//! Cutting a file's text into blocks of whole records, which any thread can then read.

use std::ops::Range;

use memchr::memchr_iter;
use serde::{Deserialize, Serialize};
use tarn_types::{Error, Result, err, json_members, utf8};

use super::csv::{Dialect, Splitter};
use super::field::{Field, Framed};
use super::json::{self, Nesting};
use super::text::Text;
use crate::storage::place::Place;

pub const RECORD_BYTES_MAX: usize = 32 << 20;

/// How a file's records are written.
#[derive(Clone, Serialize, Deserialize)]
pub enum Layout {
    Csv {
        dialect: Dialect,
        /// The length of the text before the first row.
        start: usize,
        width: usize,
        null: String,
    },
    Json,
}

pub struct Blocks {
    pub text: Text,
    layout: Layout,
    nesting: Nesting,
    /// How much text is still to be passed over.
    skip: usize,
    line: u64,
    fault: Option<Error>,
}

pub struct Block {
    place: Place,
    bytes: Vec<u8>,
    first_line: u64,
    pub records: Vec<Range<usize>>,
}

impl Blocks {
    pub fn new(text: Text, layout: Layout) -> Blocks {
        let skip = if let Layout::Csv { start, .. } = layout { start } else { 0 };
        Blocks { text, layout, nesting: Nesting::default(), skip, line: 1, fault: None }
    }

    /// Returns a block of about `wanted` bytes. It may have no records.
    pub async fn next(&mut self, mut wanted: usize) -> Result<Option<Block>> {
        if self.skip > 0 {
            self.text.fill(self.skip).await?;
            let end = std::mem::take(&mut self.skip).min(self.text.bytes.len());
            self.cut(Framed { end, ..Framed::default() });
        }
        loop {
            if let Some(fault) = self.fault.take() {
                return Err(at_line(fault, &self.text.file.place, self.line, None));
            }
            self.text.fill(wanted).await?;
            let Text { bytes, is_whole, .. } = &self.text;
            let framed = match self.layout {
                Layout::Csv { dialect, .. } => dialect.frame(bytes, *is_whole),
                Layout::Json => self.nesting.frame(bytes, *is_whole),
            };
            if framed.end > 0 || framed.fault.is_some() {
                return Ok(Some(self.cut(framed)));
            } else if *is_whole {
                return Ok(None);
            } else if bytes.len() > RECORD_BYTES_MAX {
                self.fault = Some(too_long());
            }
            wanted = (2 * bytes.len()).min(RECORD_BYTES_MAX + 1);
        }
    }

    fn cut(&mut self, Framed { records, end, fault }: Framed) -> Block {
        let rest = self.text.bytes.split_off(end);
        let bytes = std::mem::replace(&mut self.text.bytes, rest);
        let first_line = self.line;
        self.line += line_ends(&bytes);
        self.fault = fault;
        Block { place: self.text.file.place.clone(), bytes, first_line, records }
    }
}

pub fn too_long() -> Error {
    err!(PROGRAM_LIMIT_EXCEEDED, "a record is longer than {} MB", RECORD_BYTES_MAX >> 20)
        .with_hint("A quote or a bracket may not be closed.")
}

fn line_ends(text: &[u8]) -> u64 {
    match memchr_iter(b'\n', text).count() {
        0 => memchr_iter(b'\r', text).count() as u64,
        count => count as u64,
    }
}

fn at_line(error: Error, file: &Place, line: u64, column: Option<&str>) -> Error {
    let column = column.map(|name| format!(", column {name}")).unwrap_or_default();
    error.with_context(format!("file \"{file}\", line {line}{column}"))
}

impl Block {
    /// Names the line on which a record begins.
    pub fn blame(&self, error: Error, record: usize, column: Option<&str>) -> Error {
        let line = self.first_line + line_ends(&self.bytes[..self.records[record].start]);
        at_line(error, &self.place, line, column)
    }
}

/// What tells a field's column.
#[derive(Clone, Copy)]
pub enum Key<'a> {
    Position(usize),
    Name(&'a str),
}

/// Reads the fields of one file's records.
pub enum RecordReader {
    Csv { splitter: Splitter, width: usize, null: String },
    Json,
}

impl RecordReader {
    pub fn new(layout: &Layout) -> RecordReader {
        let Layout::Csv { dialect, width, null, .. } = layout else { return RecordReader::Json };
        RecordReader::Csv { splitter: Splitter::new(*dialect), width: *width, null: null.clone() }
    }

    /// Calls `visit` with each field of a record. Returns false for a blank line.
    pub fn read(
        &mut self,
        block: &Block,
        record: usize,
        mut visit: impl FnMut(Key, Field) -> Result<()>,
    ) -> Result<bool> {
        let text = text_of(&block.bytes[block.records[record].clone()])?;
        let RecordReader::Csv { splitter, width, null } = self else {
            json_members(text, |member| visit(Key::Name(member.key), json::field(&member)))?;
            return Ok(true);
        };
        // With one column, a blank line is how a null is written.
        if *width != 1 && text.bytes().all(|byte| byte == b' ') {
            return Ok(false);
        }
        let mut count = 0;
        splitter.split(text, |text, is_quoted| {
            count += 1;
            let field = if !is_quoted && text == null { Field::Null } else { Field::Untyped(text) };
            if count <= *width { visit(Key::Position(count - 1), field) } else { Ok(()) }
        })?;
        if count != *width {
            return Err(err!(
                BAD_COPY_FILE_FORMAT,
                "the row has {count} fields, but the first has {width}"
            )
            .with_hint("If the file is laid out otherwise, pass delim, quote or skip."));
        }
        Ok(true)
    }
}

pub fn text_of(bytes: &[u8]) -> Result<&str> {
    let hint = "Name the file's encoding, as in encoding => 'win1252'.";
    utf8(bytes).map_err(|error| error.with_hint(hint))
}
