//! Reads the rows of COPY data, in text or CSV format.

mod lines;
#[cfg(test)]
mod tests;

use std::ops::Range;

use memchr::memchr2;
use tarn_bind::{CopyOptions, Csv, Header};
use tarn_types::{Result, bail, err};

pub(super) use self::lines::Fill;
use self::lines::Lines;

/// A cursor over the rows of COPY data. Fields are bytes: their types check the encoding.
pub struct Reader {
    options: CopyOptions,
    columns: Vec<String>,
    lines: Lines,
    /// The current row, as ranges of `unescaped`. `None` is null.
    fields: Vec<Option<Range<usize>>>,
    unescaped: Vec<u8>,
    /// The fields of the current row that are written as the DEFAULT text.
    defaulted: Vec<usize>,
}

impl Reader {
    pub fn new(options: &CopyOptions, columns: &[String]) -> Self {
        Self {
            options: options.clone(),
            columns: columns.to_vec(),
            lines: Lines::new(options),
            fields: Vec::new(),
            unescaped: Vec::new(),
            defaulted: Vec::new(),
        }
    }

    /// Moves to the next row. Returns false, with all input consumed, if there is none.
    ///
    /// `fill` appends the next piece of input, cut anywhere, and returns false after the last.
    pub fn next(&mut self, fill: &mut Fill) -> Result<bool> {
        if self.lines.number() == 0 && self.options.header != Header::Absent {
            self.lines.advance(fill)?;
            if self.options.header == Header::Match {
                self.match_header()?;
            }
        }
        if !self.lines.advance(fill)? {
            return Ok(false);
        }
        let count = self.split_line()?;
        if count > self.columns.len() {
            bail!(BAD_COPY_FILE_FORMAT, "extra data after last expected column");
        }
        if let Some(column) = self.columns.get(count) {
            bail!(BAD_COPY_FILE_FORMAT, "missing data for column \"{column}\"");
        }
        Ok(true)
    }

    /// Returns a field of the current row, or `None` for null.
    pub fn field(&self, index: usize) -> Option<&[u8]> {
        let field = self.written_field(index);
        let null = self.options.null.as_slice();
        match (&self.options.csv, field) {
            (Some(csv), None) if csv.force_not_null[index] => Some(null),
            (Some(csv), Some(text)) if csv.force_null[index] && text == null => None,
            _ => field,
        }
    }

    /// Returns, in order, the fields of the current row that stand for their columns' defaults.
    pub fn defaulted(&self) -> &[usize] {
        &self.defaulted
    }

    /// The number of the current line, from 1.
    pub fn line_number(&self) -> u64 {
        self.lines.number()
    }

    /// The current line without its ending. Empty if reading it failed.
    pub fn line(&self) -> &[u8] {
        self.lines.line()
    }

    fn written_field(&self, index: usize) -> Option<&[u8]> {
        self.fields[index].clone().map(|range| &self.unescaped[range])
    }

    fn match_header(&mut self) -> Result<()> {
        let count = self.split_line()?;
        let expected = self.columns.len();
        if count != expected {
            bail!(
                BAD_COPY_FILE_FORMAT,
                "wrong number of fields in header line: got {count}, expected {expected}"
            );
        }
        for (index, column) in self.columns.iter().enumerate() {
            let text = String::from_utf8_lossy;
            let got = match self.written_field(index) {
                Some(name) if name == column.as_bytes() => continue,
                Some(name) => format!("\"{}\"", text(name)),
                None => format!("null value (\"{}\")", text(&self.options.null)),
            };
            let number = index + 1;
            bail!(
                BAD_COPY_FILE_FORMAT,
                "column name mismatch in header line field {number}: got {got}, expected \"{column}\""
            );
        }
        Ok(())
    }

    /// Cuts the current line into fields and counts them. Surplus fields are counted but not kept.
    fn split_line(&mut self) -> Result<usize> {
        self.fields.clear();
        self.unescaped.clear();
        self.defaulted.clear();
        let CopyOptions { delimiter, null, csv, default, .. } = &self.options;
        let mut rest = self.lines.line();
        if self.columns.is_empty() && rest.is_empty() {
            return Ok(0);
        }
        let mut count = 0;
        loop {
            let start = self.unescaped.len();
            let length = match csv {
                Some(csv) => csv_field(rest, *delimiter, csv, &mut self.unescaped)?,
                None => text_field(rest, *delimiter, &mut self.unescaped),
            };
            count += 1;
            if count <= self.columns.len() {
                // Null is recognised as written, so an escape or a quote makes it a value.
                self.fields.push((rest[..length] != **null).then_some(start..self.unescaped.len()));
                if default.as_deref() == Some(&rest[..length]) {
                    self.defaulted.push(count - 1);
                }
            }
            match rest.get(length + 1..) {
                Some(after) => rest = after,
                None => return Ok(count),
            }
        }
    }
}

/// Appends the field that starts `line` to `out`, and returns its length as written.
fn text_field(line: &[u8], delimiter: u8, out: &mut Vec<u8>) -> usize {
    let mut rest = line;
    while copy_until(&mut rest, delimiter, b'\\', out) == Some(b'\\') {
        let (byte, length) = match &rest[1..] {
            [] => return line.len(),
            digits @ [b'0'..=b'7', ..] => number(digits, 8, 3),
            [b'x', digits @ ..] if digits.first().is_some_and(u8::is_ascii_hexdigit) => {
                let (byte, length) = number(digits, 16, 2);
                (byte, length + 1)
            }
            [b'b', ..] => (0x08, 1),
            [b'f', ..] => (0x0c, 1),
            [b'n', ..] => (b'\n', 1),
            [b'r', ..] => (b'\r', 1),
            [b't', ..] => (b'\t', 1),
            [b'v', ..] => (0x0b, 1),
            [other, ..] => (*other, 1),
        };
        out.push(byte);
        rest = &rest[1 + length..];
    }
    line.len() - rest.len()
}

/// Returns the low byte of a number of at most `digits_max` digits, and how many it has.
fn number(text: &[u8], radix: u32, digits_max: usize) -> (u8, usize) {
    let digits = text.iter().take(digits_max).map_while(|&byte| char::from(byte).to_digit(radix));
    let (value, length) =
        digits.fold((0, 0), |(value, length), digit| (value * radix + digit, length + 1));
    (value as u8, length)
}

/// Like [`text_field`], for CSV. Quotes may open and close anywhere in a field.
fn csv_field(line: &[u8], delimiter: u8, csv: &Csv, out: &mut Vec<u8>) -> Result<usize> {
    let Csv { quote, escape, .. } = *csv;
    let mut rest = line;
    while copy_until(&mut rest, delimiter, quote, out) == Some(quote) {
        rest = &rest[1..];
        loop {
            let byte = copy_until(&mut rest, quote, escape, out)
                .ok_or_else(|| err!(BAD_COPY_FILE_FORMAT, "unterminated CSV quoted field"))?;
            rest = &rest[1..];
            match rest {
                [next, after @ ..] if byte == escape && [quote, escape].contains(next) => {
                    out.push(*next);
                    rest = after;
                }
                _ if byte == quote => break,
                _ => out.push(byte),
            }
        }
    }
    Ok(line.len() - rest.len())
}

/// Moves bytes from `rest` to `out` up to the first `a` or `b`, and returns which it met.
fn copy_until(rest: &mut &[u8], a: u8, b: u8, out: &mut Vec<u8>) -> Option<u8> {
    let (plain, after) = rest.split_at(memchr2(a, b, rest).unwrap_or(rest.len()));
    out.extend_from_slice(plain);
    *rest = after;
    after.first().copied()
}
