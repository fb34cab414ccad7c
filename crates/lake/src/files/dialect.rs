//! Guessing how a CSV file is laid out, from its first lines: its delimiter and quotes, a title
//! above the table, and a header.

use std::collections::BTreeMap;

use memchr::{memchr2, memmem};
use tarn_types::Result;

use super::csv::{Dialect, Splitter};
use super::field::Field;
use super::guess::Guess;
use super::options::Options;
use super::records::{RECORD_BYTES_MAX, text_of, too_long};
use super::text::Text;

const HEAD_BYTES: usize = 32 << 10;
const HEAD_RECORDS: usize = 200;
/// A guess reads on until it has this many records.
const HEAD_RECORDS_MIN: usize = 3;
/// If two delimiters do equally well, the first wins. Text and numbers often have commas.
const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];

/// The start of a file, as one dialect reads it.
pub struct Head {
    pub dialect: Dialect,
    rows: Vec<Row>,
    /// Where the table begins.
    start: usize,
    /// How many records there are, with the blank ones.
    records: usize,
    is_faulty: bool,
}

/// A record that is not blank.
struct Row {
    fields: Vec<String>,
    start: usize,
    /// Where the next record begins.
    next: usize,
}

/// A file's columns, and where its rows begin.
pub struct Columns {
    pub names: Vec<String>,
    pub has_header: bool,
    pub start: usize,
}

impl Head {
    pub async fn read(text: &mut Text, options: &Options) -> Result<Head> {
        let mut wanted = HEAD_BYTES;
        loop {
            text.fill(wanted).await?;
            let bytes = &text.bytes[..text.bytes.len().min(wanted)];
            let is_whole = text.is_whole && bytes.len() == text.bytes.len();
            let mut head = Head::best(bytes, is_whole, options);
            let is_full = wanted > RECORD_BYTES_MAX;
            if is_whole || head.is_faulty || head.rows.len() >= HEAD_RECORDS_MIN || is_full {
                if is_full && !is_whole && head.records == 0 {
                    return Err(text.blame(too_long()));
                }
                if options.skip.is_none() {
                    head.drop_titles(bytes);
                }
                return Ok(head);
            }
            wanted = (4 * wanted).min(RECORD_BYTES_MAX + 1);
        }
    }

    fn best(text: &[u8], is_whole: bool, options: &Options) -> Head {
        let mut start = after_lines(text, options.skip.unwrap_or(0));
        let mut given = options.delimiter;
        // Excel reads and writes such a first line.
        if let ([b's', b'e', b'p', b'=', delimiter @ ..128, b'\r' | b'\n', ..], None) =
            (text, options.skip)
        {
            given = given.or(Some(*delimiter));
            start = after_lines(text, 1);
        }
        let body = &text[start..];
        let delimiters = given.map_or(DELIMITERS.to_vec(), |given| vec![given]);
        let dialects = delimiters.iter().flat_map(|&delimiter| dialects(body, delimiter, options));
        let heads = dialects.map(|dialect| Head::new(text, start, is_whole, dialect));
        let score = |head: &Head| match head.usual_width() {
            (2.., rows) => (2, rows),
            _ if head.rows.first().is_some_and(|row| row.fields.len() > 1) => (1, 0),
            // One column, which most programs would write with the comma in mind.
            _ if head.dialect.delimiter == b',' || given.is_some() => (0, 1 + head.rows.len()),
            _ => (0, 0),
        };
        let best = heads.reduce(|best, head| if score(&head) > score(&best) { head } else { best });
        best.expect("each delimiter has a dialect")
    }

    fn new(text: &[u8], start: usize, is_whole: bool, dialect: Dialect) -> Head {
        let body = &text[start..];
        let framed = dialect.frame(body, is_whole);
        let mut splitter = Splitter::new(dialect);
        let nexts = framed.records.iter().skip(1).map(|record| record.start).chain([framed.end]);
        let rows = (framed.records.iter().zip(nexts))
            .filter(|(record, _)| body[record.start..record.end].iter().any(|&byte| byte != b' '))
            .map(|(record, next)| Row {
                fields: splitter.fields(&body[record.clone()]),
                start: start + record.start,
                next: start + next,
            });
        let rows = rows.take(HEAD_RECORDS).collect();
        Head {
            dialect,
            rows,
            start,
            records: framed.records.len(),
            is_faulty: framed.fault.is_some(),
        }
    }

    /// Returns the most common number of fields, and how many rows have it.
    fn usual_width(&self) -> (usize, usize) {
        let mut counts = BTreeMap::new();
        self.rows.iter().for_each(|row| *counts.entry(row.fields.len()).or_insert(0) += 1);
        counts.into_iter().max_by_key(|&(_, rows)| rows).unwrap_or_default()
    }

    /// Leaves out the lines above the header that fill only their first cell. Such a line could be
    /// data, so either the header must be evident or an empty line must come before it.
    fn drop_titles(&mut self, text: &[u8]) {
        let is_empty = |fields: &[String]| fields.iter().all(String::is_empty);
        let is_title = |row: &&Row| {
            is_empty(&row.fields[1..])
                || (row.fields[0].starts_with('#') && row.fields.len() != self.usual_width().0)
        };
        let titles = self.rows.iter().take_while(is_title).count();
        let (Some(last), table @ [header, ..]) = (self.rows[..titles].last(), &self.rows[titles..])
        else {
            return;
        };
        let is_set_off =
            last.next < header.start || is_empty(&last.fields) || text[last.start] == b'#';
        // A first row that names the first column alone is a header too.
        let has_words = header.fields.iter().filter(|field| !field.is_empty()).count() > 1
            && !header.fields.iter().any(|field| is_value(field));
        if header.fields.len() == self.usual_width().0
            && has_words
            && (is_set_off || has_evident_header(table))
        {
            self.start = header.start;
            self.rows.drain(..titles);
        }
    }

    /// Returns `None` if the file has no rows. `text` is the file's.
    pub fn columns(&self, text: &Text, options: &Options) -> Result<Option<Columns>> {
        let Some(first) = self.rows.first() else {
            // Reading the file will name the fault.
            let unread = Columns { names: Vec::new(), has_header: false, start: self.start };
            return Ok(self.is_faulty.then_some(unread));
        };
        let has_header = options.header.unwrap_or_else(|| {
            has_evident_header(&self.rows) || !first.fields.iter().any(|field| is_value(field))
        });
        if !has_header {
            let names = (1..=first.fields.len()).map(|number| format!("column{number}")).collect();
            return Ok(Some(Columns { names, has_header, start: self.start }));
        }
        text_of(&text.bytes[first.start..first.next]).map_err(|error| text.blame(error))?;
        Ok(Some(Columns { names: first.fields.clone(), has_header, start: first.next }))
    }
}

/// Returns the ways of quoting that are worth a try, the likeliest first.
fn dialects(text: &[u8], delimiter: u8, options: &Options) -> Vec<Dialect> {
    let has = |bytes: &[u8]| memmem::find(text, bytes).is_some();
    let opens =
        |quote| text.first() == Some(&quote) || has(&[delimiter, quote]) || has(&[b'\n', quote]);
    let quotes = match options.quote {
        Some(quote) => vec![quote],
        None if delimiter == b'"' => vec![None],
        None if opens(b'\'') && !opens(b'"') && delimiter != b'\'' => vec![Some(b'\''), Some(b'"')],
        None => vec![Some(b'"')],
    };
    let mut dialects = Vec::new();
    for quote in quotes {
        let escape = options.escape.filter(|&escape| Some(escape) != quote);
        dialects.push(Dialect { delimiter, quote, escape });
        if options.escape.is_none() && quote.is_some_and(|quote| has(&[b'\\', quote])) {
            dialects.push(Dialect { delimiter, quote, escape: Some(b'\\') });
        }
    }
    dialects
}

fn after_lines(text: &[u8], lines: usize) -> usize {
    let mut at = 0;
    for _ in 0..lines {
        let Some(end) = memchr2(b'\n', b'\r', &text[at..]) else { return text.len() };
        at += end + if text[at + end..].starts_with(b"\r\n") { 2 } else { 1 };
    }
    at
}

/// Returns whether a field looks more like data than like a column's name.
fn is_value(field: &str) -> bool {
    let mut guess = Guess::default();
    guess.add(Field::Untyped(field));
    let has_digits = field.contains(|c: char| c.is_ascii_digit());
    (guess.is_typed() && super::literal::non_finite(field).is_none())
        || (has_digits && !field.contains(char::is_alphabetic))
}

/// Returns whether the first row has a word above a column that has only values.
fn has_evident_header(rows: &[Row]) -> bool {
    let [first, rest @ ..] = rows else { return false };
    first.fields.iter().enumerate().any(|(at, name)| {
        let below =
            rest.iter().filter_map(|row| row.fields.get(at)).filter(|field| !field.is_empty());
        let mut below = below.peekable();
        !name.is_empty()
            && !is_value(name)
            && below.peek().is_some()
            && below.all(|field| is_value(field))
    })
}
