//! The records and the fields of CSV.
//!
//! `csv_core` reads any text as some CSV, so the records are found here, which refuses stray quotes.
//! That pass is also quick enough for one thread to feed the threads that read the fields.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use memchr::{memchr, memchr_iter, memchr2, memchr3};
use serde::{Deserialize, Serialize};
use tarn_types::{Result, err, utf8};

use super::field::{COLUMNS_MAX, Framed};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// What comes before a quote inside quotes, besides another quote.
    pub escape: Option<u8>,
}

impl Dialect {
    /// Finds the records, without their line ends. A blank line is an empty record.
    pub fn frame(self, text: &[u8], is_whole: bool) -> Framed {
        let mut framed = Framed::default();
        while framed.end < text.len() {
            let start = framed.end;
            let end = match self.record_end(text, start, is_whole) {
                Ok(Some(end)) => end,
                outcome => return Framed { fault: outcome.err(), ..framed },
            };
            framed.end += end - start
                + match text[end..] {
                    [] | [b'\r'] if !is_whole => break,
                    [] => 0,
                    [b'\r', b'\n', ..] => 2,
                    _ => 1,
                };
            framed.records.push(start..end);
        }
        framed
    }

    /// Returns `None` if the text ends inside quotes, and more is to come.
    fn record_end(self, text: &[u8], start: usize, is_whole: bool) -> Result<Option<usize>> {
        let stray = |message: &str| {
            err!(BAD_COPY_FILE_FORMAT, "{message}")
                .with_hint("If the file's quotes are plain text, pass quote => ''.")
        };
        let quote = self.quote.unwrap_or(b'\n');
        let mut at = start;
        while let Some(found) = memchr3(b'\n', b'\r', quote, &text[at..]).map(|found| at + found) {
            if matches!(text[found], b'\n' | b'\r') {
                return Ok(Some(found));
            }
            at = found + 1;
            // A quote in the middle of a field is plain text, as in `5" disk`.
            if found > start && text[found - 1] != self.delimiter {
                continue;
            }
            at = match self.closing_quote(text, at, quote) {
                Some(closing) => closing + 1,
                None if is_whole => return Err(stray("unterminated CSV quoted field")),
                None => return Ok(None),
            };
            if text.get(at).is_some_and(|next| ![self.delimiter, b'\n', b'\r'].contains(next)) {
                return Err(stray("a CSV field goes on after its closing quote"));
            }
        }
        Ok(Some(text.len()))
    }

    fn closing_quote(self, text: &[u8], mut at: usize, quote: u8) -> Option<usize> {
        loop {
            at += memchr2(quote, self.escape.unwrap_or(quote), text.get(at..)?)?;
            if text[at] == quote && text.get(at + 1) != Some(&quote) {
                return Some(at);
            }
            at += 2;
        }
    }
}

/// Divides the records that [`Dialect::frame`] has found.
pub struct Splitter {
    dialect: Dialect,
    /// Made for the first record that has a quote.
    reader: Option<Box<Reader>>,
    unquoted: Vec<u8>,
}

impl Splitter {
    pub fn new(dialect: Dialect) -> Splitter {
        Splitter { dialect, reader: None, unquoted: Vec::new() }
    }

    /// Calls `visit` with each field, and whether it was quoted.
    pub fn split(
        &mut self,
        record: &str,
        mut visit: impl FnMut(&str, bool) -> Result<()>,
    ) -> Result<()> {
        let Dialect { delimiter, quote, escape } = self.dialect;
        let bytes = record.as_bytes();
        let Some(quote) = quote.filter(|&quote| memchr(quote, bytes).is_some()) else {
            let mut start = 0;
            for end in memchr_iter(delimiter, bytes) {
                visit(&record[start..end], false)?;
                start = end + 1;
            }
            return visit(&record[start..], false);
        };
        let reader = self.reader.get_or_insert_with(|| {
            Box::new(ReaderBuilder::new().delimiter(delimiter).quote(quote).escape(escape).build())
        });
        self.unquoted.resize(self.unquoted.len().max(bytes.len()), 0);
        let mut at = 0;
        loop {
            let rest = &bytes[at..];
            let (taken, is_last) = if rest.first() == Some(&quote) {
                reader.reset();
                let (result, taken, written) = reader.read_field(rest, &mut self.unquoted);
                visit(utf8(&self.unquoted[..written])?, true)?;
                (taken, !matches!(result, ReadFieldResult::Field { .. }))
            } else {
                let length = memchr(delimiter, rest);
                visit(&record[at..at + length.unwrap_or(rest.len())], false)?;
                (length.unwrap_or_default() + 1, length.is_none())
            };
            if is_last {
                return Ok(());
            }
            at += taken;
        }
    }

    /// Returns a record's fields for a guess, which takes any bytes for text.
    pub fn fields(&mut self, record: &[u8]) -> Vec<String> {
        let mut fields = Vec::new();
        // A record that has a fault is met again, and named, when its values are read.
        _ = self.split(&String::from_utf8_lossy(record), |field, _| {
            // One field too many is enough to show that there are too many.
            fields.extend((fields.len() <= COLUMNS_MAX).then(|| field.trim().to_owned()));
            Ok(())
        });
        fields
    }
}
