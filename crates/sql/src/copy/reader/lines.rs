//! Finds the lines in COPY data that arrives in pieces cut anywhere.

use std::ops::Range;

use memchr::{memchr, memchr2, memchr3};
use tarn_bind::CopyOptions;
use tarn_types::{Error, Result, bail, err};

const LINE_BYTES_MAX: usize = 1 << 30;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Appends the next piece of input. Returns false after the last.
pub type Fill<'a> = dyn FnMut(&mut Vec<u8>) -> Result<bool> + 'a;

pub struct Lines {
    /// The quote and the escape, if the data is CSV.
    csv: Option<(u8, u8)>,
    buffer: Vec<u8>,
    is_exhausted: bool,
    /// The current line in `buffer`, without its ending.
    line: Range<usize>,
    /// How far `buffer` has been searched. Between calls, the next line starts here.
    scanned: usize,
    in_quotes: bool,
    /// The first line's ending, which all others must share.
    ending: Option<&'static [u8]>,
    number: u64,
}

enum ScanOutcome {
    Line,
    EndMarker,
    NeedsInput,
}

impl Lines {
    pub fn new(options: &CopyOptions) -> Self {
        Self {
            csv: options.csv.as_ref().map(|csv| (csv.quote, csv.escape)),
            buffer: Vec::new(),
            is_exhausted: false,
            line: 0..0,
            scanned: 0,
            in_quotes: false,
            ending: None,
            number: 0,
        }
    }

    pub fn line(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    /// Moves to the next line. Returns false when the input is used up.
    pub fn advance(&mut self, fill: &mut Fill) -> Result<bool> {
        self.number += 1;
        if self.number == 1 {
            while self.buffer.len() < BYTE_ORDER_MARK.len() && !self.is_exhausted {
                self.refill(fill)?;
            }
            if self.buffer.starts_with(BYTE_ORDER_MARK) {
                self.scanned = BYTE_ORDER_MARK.len();
            }
        }
        self.line = self.scanned..self.scanned;
        loop {
            let scan = self.scan()?;
            if self.scanned - self.line.start > LINE_BYTES_MAX {
                bail!(PROGRAM_LIMIT_EXCEEDED, "a line of COPY data is longer than 1 GB");
            }
            match scan {
                ScanOutcome::Line => return Ok(true),
                ScanOutcome::NeedsInput if self.is_exhausted => {
                    self.line.end = self.scanned;
                    return Ok(!self.line.is_empty());
                }
                ScanOutcome::NeedsInput => self.refill(fill)?,
                ScanOutcome::EndMarker => {
                    self.line = 0..0;
                    self.scanned = 0;
                    while !self.is_exhausted {
                        self.buffer.clear();
                        self.refill(fill)?;
                    }
                    self.buffer.clear();
                    return Ok(false);
                }
            }
        }
    }

    /// Drops the lines already read, so that no byte is moved twice, and asks for more.
    fn refill(&mut self, fill: &mut Fill) -> Result<()> {
        self.buffer.drain(..self.line.start);
        self.scanned -= self.line.start;
        self.line = 0..0;
        self.is_exhausted = !fill(&mut self.buffer)?;
        Ok(())
    }

    /// Searches on for the end of the line.
    ///
    /// The search stops in front of a byte whose meaning depends on a byte that has not arrived
    /// yet.
    fn scan(&mut self) -> Result<ScanOutcome> {
        loop {
            let rest = &self.buffer[self.scanned..];
            let found = match self.csv {
                None => memchr3(b'\n', b'\r', b'\\', rest),
                Some((quote, _)) if !self.in_quotes => memchr3(b'\n', b'\r', quote, rest),
                Some((quote, escape)) if quote == escape => memchr(quote, rest),
                Some((quote, escape)) => memchr2(quote, escape, rest),
            };
            let (passed, rest) = rest.split_at(found.unwrap_or(rest.len()));
            self.scanned += passed.len();
            if self.in_quotes {
                let newline = self.ending.map_or(b'\r', |ending| ending[0]);
                self.number += memchr::memchr_iter(newline, passed).count() as u64;
            }
            let lacks = |length| rest.len() < length && !self.is_exhausted;

            match (rest, self.csv) {
                ([], _) => return Ok(ScanOutcome::NeedsInput),
                ([byte, ..], Some((quote, _))) if *byte == quote => {
                    self.in_quotes = !self.in_quotes;
                    self.scanned += 1;
                }
                ([b'\n', ..], _) if !self.in_quotes => return self.end_line(b"\n"),
                _ if lacks(2) => return Ok(ScanOutcome::NeedsInput),
                ([_, next @ ..], Some((quote, escape))) if self.in_quotes => {
                    let escapes = next.first().is_some_and(|&next| next == quote || next == escape);
                    self.scanned += 1 + usize::from(escapes);
                }
                ([b'\r', b'\n', ..], _) if self.ending != Some(b"\r") => {
                    return self.end_line(b"\r\n");
                }
                ([b'\r', ..], _) => return self.end_line(b"\r"),
                ([b'\\', b'.', ..], _) if lacks(4) => return Ok(ScanOutcome::NeedsInput),
                ([b'\\', b'.', after @ ..], _) => return self.end_marker(after),
                _ => self.scanned += rest.len().min(2),
            }
        }
    }

    fn end_line(&mut self, ending: &'static [u8]) -> Result<ScanOutcome> {
        if *self.ending.get_or_insert(ending) != ending {
            return Err(self.stray_ending(ending[0]));
        }
        self.line.end = self.scanned;
        self.scanned += ending.len();
        Ok(ScanOutcome::Line)
    }

    fn stray_ending(&self, byte: u8) -> Error {
        let (name, escaped) =
            if byte == b'\n' { ("newline", "\"\\n\"") } else { ("carriage return", "\"\\r\"") };
        let (kind, remedy) = match self.csv {
            Some(_) => ("unquoted", "quoted CSV field"),
            None => ("literal", escaped),
        };
        err!(BAD_COPY_FILE_FORMAT, "{kind} {name} found in data")
            .with_hint(format!("Use {remedy} to represent {name}."))
    }

    /// Checks the caller_state of `\.`.
    fn end_marker(&self, after: &[u8]) -> Result<ScanOutcome> {
        if self.scanned > self.line.start || !matches!(after, [b'\n' | b'\r', ..]) {
            bail!(BAD_COPY_FILE_FORMAT, "end-of-copy marker is not alone on its line");
        }
        if self.ending.is_some_and(|ending| !after.starts_with(ending)) {
            bail!(BAD_COPY_FILE_FORMAT, "end-of-copy marker does not match previous newline style");
        }
        Ok(ScanOutcome::EndMarker)
    }
}
