//! COPY TO.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tarn_bind::{CopyFormat, CopyStatement};
use tarn_catalog::{Attribute, NULL_FOLDER};
use tarn_types::{Env, Format, Neutral, Result, Type, Value, bail, err, utf8};

use super::conversion::exported_columns;
use super::writer::LineWriter;
use super::{CHUNK_BYTES, binary, place};
use crate::client::Client;
use crate::cluster::CopyProgress;
use crate::exec::{Execution, RowSorter, Running};
use crate::lake::Encoder;
use crate::transaction::Context;

/// What DuckDB escapes in the name of a partition's folder.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) fn run(
    copy: &CopyStatement,
    execution: Execution,
    client: &mut dyn Client,
) -> Result<u64> {
    let context = execution.context.clone();
    let program = execution.program.clone();
    let stored = || (0..copy.columns.len()).filter(|at| !copy.options.partition_by.contains(at));
    let attributes = exported_columns(&program)?;
    let progress = super::progress(copy).show(&context.connection);
    let contents = Contents {
        copy,
        names: stored().map(|at| copy.columns[at].clone()).collect(),
        types: stored().map(|at| program.query.outputs[at].ty).collect(),
        attributes: stored().map(|at| attributes[at].clone()).collect(),
        context: &context,
        progress: &progress,
    };
    // The encoder is made first, so that a type which Parquet cannot hold leaves an existing file
    // alone.
    let encoder = contents.encoder()?;
    let mut running = Running::new(execution);
    match (&copy.file, copy.options.partition_by.is_empty()) {
        (None, false) => bail!(INVALID_PARAMETER_VALUE, "COPY PARTITION_BY needs a folder"),
        (Some(folder), false) => contents.write_partitions(folder, running)?,
        (None, true) => {
            client.copy_out(copy.columns.len(), copy.options.format())?;
            let next = &mut |row: &mut _| running.next(row);
            contents.rows(next).write(encoder, &mut |bytes| client.copy_write(bytes))?;
            client.copy_done()?;
        }
        (Some(path), true) => {
            let mut file = place::create(path, &running.execution)?;
            let next = &mut |row: &mut _| running.next(row);
            contents.rows(next).write(encoder, &mut |bytes| file.write(bytes))?;
            file.finish()?;
        }
    }
    Ok(progress.rows())
}

type ByteSink<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

/// Fills in the next row, or returns false.
type NextRow<'a> = dyn FnMut(&mut Vec<Value>) -> Result<bool> + 'a;

/// The columns that a statement's files have, and how they are written.
struct Contents<'a> {
    copy: &'a CopyStatement,
    names: Vec<String>,
    types: Vec<Type>,
    attributes: Vec<Attribute>,
    context: &'a Context,
    progress: &'a CopyProgress,
}

impl<'a> Contents<'a> {
    fn encoder(&self) -> Result<Option<Box<dyn Encoder>>> {
        let CopyFormat::Parquet(options) = &self.copy.options.layout else { return Ok(None) };
        self.context.lake()?.encoder(&self.attributes, options).map(Some)
    }

    fn rows(&'a self, next: &'a mut NextRow<'a>) -> RowSource<'a> {
        RowSource { contents: self, next, row: Vec::new() }
    }

    /// Writes a file for each partition. The rows are sorted by their folders, so that only one
    /// file is open, however many partitions there are.
    fn write_partitions(&self, root: &str, mut running: Running) -> Result<()> {
        if !place::is_empty_folder(root, &running.execution)? {
            return Err(err!(DUPLICATE_FILE, "folder \"{root}\" is not empty")
                .with_detail("Its files would be read together with the new ones."));
        }
        let options = &self.copy.options;
        let mut sorter = RowSorter::ascending(&self.context.connection, "a partitioned COPY", 1);
        let mut row = Vec::new();
        while running.next(&mut row)? {
            let mut folders = String::new();
            for &at in &options.partition_by {
                let ty = running.execution.program.query.outputs[at].ty;
                folders += &self.folder_name(&self.copy.columns[at], ty, &row[at])?;
            }
            let stored =
                row.drain(..).enumerate().filter(|(at, _)| !options.partition_by.contains(at));
            sorter
                .push([Value::text(&folders)].into_iter().chain(stored.map(|(_, value)| value)))?;
        }
        let extension = match options.layout {
            CopyFormat::Parquet(_) => "parquet",
            CopyFormat::Binary => "bin",
            CopyFormat::Lines if options.csv.is_some() => "csv",
            CopyFormat::Lines => "txt",
        };
        place::create_folder(root)?;
        let mut sorted = sorter.finish()?;
        while let Some(first) = sorted.next()? {
            let key = first[0].clone();
            let mut first = Some(first[1..].to_vec());
            let folder = format!("{}{}", root.trim_end_matches('/'), key.as_str()?);
            place::create_folder(&folder)?;
            let mut file =
                place::create(&format!("{folder}/data_0.{extension}"), &running.execution)?;
            let next = &mut |row: &mut Vec<Value>| {
                let found = match first.take() {
                    None => sorted.next_if(|row| row[0] == key)?.map(|row| row[1..].to_vec()),
                    first => first,
                };
                Ok(found.map(|found| *row = found).is_some())
            };
            self.rows(next).write(self.encoder()?, &mut |bytes| file.write(bytes))?;
            file.finish()?;
        }
        Ok(())
    }

    /// Returns `/column=value`. No value can lead to another folder.
    fn folder_name(&self, column: &str, ty: Type, value: &Value) -> Result<String> {
        let column = utf8_percent_encode(column, ESCAPED);
        if value.is_null() {
            return Ok(format!("/{column}={NULL_FOLDER}"));
        }
        let text = match (value, ty.category()) {
            (Value::Bool(value), _) => value.to_string(),
            (_, 'D') => ty.to_text(value, &Neutral)?,
            _ => ty.to_text(value, self.context as &dyn Env)?,
        };
        // Readers take these two words for null, unless a letter is escaped.
        if text == NULL_FOLDER || text.eq_ignore_ascii_case("null") {
            return Ok(format!("/{column}=%{:02X}{}", text.as_bytes()[0], &text[1..]));
        }
        Ok(format!("/{column}={}", utf8_percent_encode(&text, ESCAPED)))
    }
}

/// The rows of one file.
struct RowSource<'a> {
    contents: &'a Contents<'a>,
    next: &'a mut NextRow<'a>,
    row: Vec<Value>,
}

impl RowSource<'_> {
    fn write(self, encoder: Option<Box<dyn Encoder>>, send: &mut ByteSink) -> Result<()> {
        let Contents { copy, context, progress, .. } = *self.contents;
        let charset = super::foreign_encoding(copy, context);
        let mut send = |bytes: &[u8]| {
            let bytes = charset.map_or(Ok(bytes.into()), |charset| charset.encode(utf8(bytes)?))?;
            send(&bytes).map(|()| progress.add(0, bytes.len()))
        };
        match (encoder, &copy.options.layout) {
            (Some(encoder), _) => self.parquet(encoder, &mut send),
            (None, CopyFormat::Binary) => self.binary(&mut send),
            (None, _) => self.lines(copy, &mut send),
        }
    }

    fn advance(&mut self) -> Result<bool> {
        (self.next)(&mut self.row).inspect(|&found| self.contents.progress.add(found.into(), 0))
    }

    /// Yields, for each field of the current row, a closure that appends it, or `None` for null.
    fn fields(
        &self,
        format: Format,
    ) -> impl Iterator<Item = Option<impl FnOnce(&mut Vec<u8>) -> Result<()>>> {
        let context = self.contents.context;
        self.row.iter().zip(&self.contents.types).map(move |(value, ty)| {
            (!value.is_null()).then_some(move |out: &mut _| ty.write(value, format, context, out))
        })
    }

    fn lines(mut self, copy: &CopyStatement, send: &mut ByteSink) -> Result<()> {
        let mut writer = LineWriter::new(&copy.options);
        let mut text = Vec::new();
        if let Some(header) = writer.header(&self.contents.names) {
            send(header)?;
        }
        while self.advance()? {
            for write in self.fields(Format::Text) {
                text.clear();
                let written = write.map(|write| write(&mut text)).transpose()?;
                writer.field(written.map(|()| &text[..]));
            }
            send(writer.end_line())?;
        }
        Ok(())
    }

    /// Sends the binary format. The header goes with the first row, as clients expect of
    /// PostgreSQL.
    fn binary(mut self, send: &mut ByteSink) -> Result<()> {
        let mut out = binary::header();
        while self.advance()? {
            out.extend((self.row.len() as u16).to_be_bytes());
            self.fields(Format::Binary)
                .try_for_each(|write| binary::write_field(&mut out, write))?;
            send(&out)?;
            out.clear();
        }
        send(&[&out, binary::TRAILER].concat())
    }

    fn parquet(mut self, mut encoder: Box<dyn Encoder>, send: &mut ByteSink) -> Result<()> {
        while self.advance()? {
            encoder.write(&self.row)?.chunks(CHUNK_BYTES).try_for_each(&mut *send)?;
        }
        encoder.finish()?.chunks(CHUNK_BYTES).try_for_each(send)
    }
}
