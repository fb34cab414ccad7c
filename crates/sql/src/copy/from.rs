//! COPY FROM.

use super::row_lines::RowLines;
use crate::table::PartitionWriters;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tarn_types::Charset;

use tarn_bind::{CopyFormat, CopyStatement, Skipping, Verbosity};
use tarn_catalog::{FileFormat, FileRequest, Storage, Transient, Trigger, TriggerEvent};
use tarn_plan::{Callee, Expr, Op, TableUse};
use tarn_types::{Error, Format, Result, SqlState, Value, bail, err};

use super::reader::{Fill, Reader};
use super::{ColumnMapping, binary, file_error, place};
use crate::client::Client;
use crate::cluster::CopyProgress;
use crate::exec::{Execution, SessionBody};
use crate::lake::{FileColumns, rows_of};
use crate::table;
use crate::table::trigger::{Images, Triggers};
use crate::table::{Writer, clip, integrity, statement_start};

/// How much of a line or a field an error quotes.
const QUOTED_BYTES_MAX: usize = 100;

pub(super) fn run(
    copy: &CopyStatement,
    target: &TableUse,
    positions: &[usize],
    execution: Execution,
    client: &mut dyn Client,
) -> Result<u64> {
    let context = execution.context.clone();
    table::check_storage(
        &target.table,
        &Storage::seen_by(&execution.view, &target.table, context.catalog())?,
    )?;
    // The lake finds Parquet files by itself on S3, where a folder cannot be opened.
    let is_parquet = matches!(copy.options.layout, CopyFormat::Parquet(_));
    let path = copy.file.as_ref().filter(|path| !(is_parquet && place::is_on_s3(path)));
    let mut file = path.map(|path| place::open(path, &execution)).transpose()?;
    let bytes_total = file.as_ref().map_or(0, |file| file.bytes());
    let progress = CopyProgress { bytes_total, ..super::progress(copy) }.show(&context.connection);
    let mut load = Load::new(copy, target, positions, execution, progress.clone())?;
    if copy.file.is_none() {
        client.copy_in(copy.columns.len(), copy.options.format())?;
    }
    // The buffer holds a whole line, and its fields take as much again.
    let mut memory = Transient::default();
    let mut longest = 0;
    let mut decoder = super::foreign_encoding(copy, &context).map(Charset::decoder).transpose()?;
    let mut fill = |buffer: &mut Vec<u8>| {
        context.check()?;
        let before = buffer.len();
        let has_more = match &mut file {
            None => client.copy_read(buffer)?,
            Some(file) => file.read(buffer)?,
        };
        progress.add(0, buffer.len() - before);
        if let Some(decoder) = &mut decoder {
            let encoded = buffer.split_off(before);
            decoder.push(&encoded, !has_more, buffer)?;
        }
        let growth = buffer.len().saturating_sub(longest);
        longest += growth;
        memory.add(2 * growth, "a line of COPY data", &context.connection.memory)?;
        Ok(has_more)
    };
    match (&copy.options.layout, &copy.file) {
        (CopyFormat::Lines, _) => load.lines(Reader::new(&copy.options, &copy.columns), &mut fill),
        (CopyFormat::Binary, _) => load.binary(&mut fill),
        (CopyFormat::Parquet(_), Some(path)) => load.parquet(path),
        (CopyFormat::Parquet(_), None) => load.parquet(&spool(&mut fill)?.to_string_lossy()),
    }?;
    load.finish()
}

/// Writes the client's data to a temporary file. A Parquet file is read from its end, so all of it
/// must have arrived.
fn spool(fill: &mut Fill) -> Result<tempfile::TempPath> {
    let failed = |cause| file_error("could not write a temporary file", &cause);
    let mut file = tempfile::NamedTempFile::new().map_err(failed)?;
    let mut buffer = Vec::new();
    while fill(&mut buffer)? {
        file.write_all(&std::mem::take(&mut buffer)).map_err(failed)?;
    }
    Ok(file.into_temp_path())
}

struct Load<'a> {
    target: &'a TableUse,
    positions: &'a [usize],
    condition: Option<&'a Expr>,
    skipping: Option<Skipping>,
    writer: Writer,
    triggers: Option<Box<Triggers>>,
    partitions: Option<Box<PartitionWriters>>,
    /// Whether a function or a trigger may look for the rows before the load has ended.
    is_watched: bool,
    execution: Execution,
    /// Those of the columns that have no field.
    defaults: Vec<(usize, Expr)>,
    values: Vec<Value>,
    row_lines: RowLines,
    checks_from: usize,
    progress: Arc<CopyProgress>,
}

/// Where in the data an error is, as in `COPY t, line 3, column a: "x"`.
#[derive(Clone, Copy)]
struct ErrorLocation<'a> {
    line: u64,
    column: Option<&'a str>,
    text: Option<&'a [u8]>,
}

impl<'a> Load<'a> {
    fn new(
        copy: &'a CopyStatement,
        target: &'a TableUse,
        positions: &'a [usize],
        mut execution: Execution,
        progress: Arc<CopyProgress>,
    ) -> Result<Self> {
        let writer =
            Writer::new(execution.context.clone(), execution.view.clone(), target.table.clone())?;
        let mut defaults: Vec<_> =
            execution.program.query.outputs.iter().cloned().enumerate().collect();
        defaults.retain(|(position, _)| !positions.contains(position));
        // A function may read the table, and must then find the rows loaded so far. Even a function
        // that is not volatile can call another that is.
        let all_defaults = execution.program.query.outputs.iter();
        let exprs = all_defaults.chain(&copy.condition).chain(writer.table_exprs.exprs());
        let is_watched = exprs.flat_map(Expr::parts).any(|part| match &part.op {
            Op::Call(Callee::Session(function), _) => {
                matches!(SessionBody::of(function), Ok(SessionBody::Procedure(_)))
            }
            op => matches!(op, Op::Call(Callee::Sql(_), _)),
        });
        let table = &target.table;
        let is_watched = is_watched || table.triggers.iter().any(Trigger::interrupts_writes);
        let checks_from = statement_start(&writer.context);
        let Execution { context, view, triggers: statement, .. } = &mut execution;
        let begin =
            || Triggers::begin(context, view, table, (&[TriggerEvent::Insert], &[]), statement);
        let triggers = (!table.triggers.is_empty()).then(begin).transpose()?;
        let values = vec![Value::Null; target.table.columns.len()];
        Ok(Load {
            target,
            positions,
            condition: copy.condition.as_ref(),
            skipping: copy.options.skipping,
            partitions: PartitionWriters::of(&writer, Vec::new)?,
            writer,
            triggers,
            is_watched,
            execution,
            defaults,
            values,
            row_lines: RowLines::default(),
            checks_from,
            progress,
        })
    }

    fn lines(&mut self, mut reader: Reader, fill: &mut Fill) -> Result<()> {
        fn location(reader: &Reader) -> ErrorLocation<'_> {
            ErrorLocation {
                line: reader.line_number(),
                column: None,
                text: Some(reader.line()).filter(|line| !line.is_empty()),
            }
        }
        while reader.next(fill).map_err(|error| self.locate(error, location(&reader)))? {
            let line = reader.line_number();
            let field = |index| {
                reader.field(index).filter(|_| reader.defaulted().binary_search(&index).is_err())
            };
            if self.read_fields(Format::Text, line, field)? {
                let stored = self.fill_defaulted(&reader).and_then(|()| self.store(line));
                stored.map_err(|error| self.locate(error, location(&reader)))?;
            }
        }
        Ok(())
    }

    fn binary(&mut self, fill: &mut Fill) -> Result<()> {
        let mut reader = binary::Reader::default();
        let location = |line| ErrorLocation { line, column: None, text: None };
        while reader
            .next(self.positions.len(), fill)
            .map_err(|error| self.locate(error, location(reader.number)))?
        {
            self.read_fields(Format::Binary, reader.number, |index| reader.field(index))?;
            self.store(reader.number)
                .map_err(|error| self.locate(error, location(reader.number)))?;
        }
        Ok(())
    }

    fn parquet(&mut self, path: &str) -> Result<()> {
        let context = self.execution.context.clone();
        let lake = context.lake()?;
        let host = context.host(&self.execution.view)?;
        let mut request = FileRequest::new(FileFormat::Parquet, vec![path.to_owned()]);
        let mut file = lake.table_of_files(&host, &request)?;
        // Folders' names give columns only if the table needs them.
        if file.columns.len() > self.positions.len() {
            request.options.insert("hive_partitioning".into(), "false".into());
            file = lake.table_of_files(&host, &request)?;
        }
        let mapping = ColumnMapping::of_file(&self.writer.table, self.positions, &file)?;
        let file = Arc::new(file);
        if let Some(positions) =
            mapping.sources(&self.writer.table).filter(|_| self.condition.is_none())
            && let Some(rows) =
                self.writer.load_files(&FileColumns { table: file.clone(), positions })?
        {
            self.progress.add(rows, 0);
            return Ok(());
        }
        for (line, row) in (1..).zip(rows_of(lake, host, &file)?) {
            let stored =
                mapping.apply(row?, &mut self.values, &*context).and_then(|()| self.store(line));
            stored.map_err(|error| {
                self.locate(error, ErrorLocation { line, column: None, text: None })
            })?;
        }
        Ok(())
    }

    /// Returns false if the row is to be skipped.
    fn read_fields<'f>(
        &mut self,
        format: Format,
        line: u64,
        field: impl Fn(usize) -> Option<&'f [u8]>,
    ) -> Result<bool> {
        for (index, &position) in self.positions.iter().enumerate() {
            let Some(bytes) = field(index) else {
                self.values[position] = Value::Null;
                continue;
            };
            let column = &self.target.table.columns[position];
            let value = column.ty.read(bytes, format, &*self.writer.context);
            match value.and_then(|value| column.ty.apply_typmod(value, column.typmod, false)) {
                Ok(value) => self.values[position] = value,
                Err(error) => {
                    let text = (format == Format::Text).then_some(bytes);
                    let location = ErrorLocation { line, column: Some(&column.name), text };
                    return self
                        .skip(error, location)
                        .map(|()| false)
                        .map_err(|error| self.locate(error, location));
                }
            }
        }
        Ok(true)
    }

    /// Fails with the error of a value, unless ON_ERROR lets its row be left out.
    #[cold]
    fn skip(&self, error: Error, location: ErrorLocation) -> Result<()> {
        let Some(Skipping { limit, verbosity }) = self.skipping.filter(|_| rejects_value(&error))
        else {
            return Err(error);
        };
        if verbosity == Verbosity::EachRow {
            let ErrorLocation { line, column, text } = location;
            let column = column.unwrap_or_default();
            let text = clip(&String::from_utf8_lossy(text.unwrap_or_default()), QUOTED_BYTES_MAX);
            self.writer.context.connection.notice(err!(SUCCESSFUL_COMPLETION, "skipping row due to data type incompatibility at line {line} for column \"{column}\": \"{text}\""));
        }
        let skipped = self.progress.skipped.fetch_add(1, Relaxed) + 1;
        match limit.filter(|&limit| skipped > limit) {
            Some(limit) => bail!(
                INVALID_TEXT_REPRESENTATION,
                "skipped more than REJECT_LIMIT ({limit}) rows due to data type incompatibility"
            ),
            None => Ok(()),
        }
    }

    fn fill_defaulted(&mut self, reader: &Reader) -> Result<()> {
        for &index in reader.defaulted() {
            let position = self.positions[index];
            let column = &self.target.table.columns[position];
            if column.default.is_none() && column.generation.is_none() {
                let detail = format!("Column \"{}\" has no default value.", column.name);
                return Err(err!(BAD_COPY_FILE_FORMAT, "unexpected default marker in COPY data")
                    .with_detail(detail));
            }
            let program = self.execution.program.clone();
            self.values[position] = self.execution.eval(&program.query.outputs[position])?;
        }
        Ok(())
    }

    fn store(&mut self, line: u64) -> Result<()> {
        let Load { writer, values, .. } = self;
        writer.context.check()?;
        for (position, default) in &self.defaults {
            values[*position] = self.execution.eval(default)?;
        }
        if let Some(condition) = self.condition {
            self.execution.fill_columns(self.target, values);
            if self.execution.eval(condition)? != Value::Bool(true) {
                self.progress.excluded.fetch_add(1, Relaxed);
                return Ok(());
            }
        }
        let mut reordered = None;
        if let Some(partitions) = &mut self.partitions {
            reordered = partitions.route(values, writer, &mut self.triggers)?;
            self.is_watched |= partitions.is_watched;
        }
        let values = reordered.as_mut().unwrap_or(values);
        if let Some(triggers) = &mut self.triggers {
            // A row counts once an INSTEAD OF trigger has seen it, whatever that returns.
            if !triggers.before_row(TriggerEvent::Insert, None, Some(values))?
                && writer.table.has_rows()
            {
                return Ok(());
            }
            if self.partitions.is_some() {
                writer.check_stays(values)?;
            }
        }
        writer.generate(values)?;
        writer.check(values)?;
        self.progress.add(1, 0);
        let mut write = || match self.is_watched {
            // A view's INSTEAD OF triggers have taken the row.
            true if !writer.table.has_rows() => Ok(()),
            true => writer.insert(writer.new_row_id()?, values, &[]),
            false => writer.load(values).map(|row| self.row_lines.push(row, line)),
        };
        let images = Images { old: None, new: Some(values) };
        match &mut self.triggers {
            Some(triggers) => triggers.around_write(TriggerEvent::Insert, images, write),
            None => write(),
        }
    }

    fn finish(mut self) -> Result<u64> {
        if let Some(partitions) = &mut self.partitions {
            partitions.finish(&mut self.writer, &mut self.triggers)?;
        }

        self.writer.finish().map_err(|error| {
            let lines =
                self.writer.clashing_rows.iter().filter_map(|&row| self.row_lines.line_of(row));
            match lines.max() {
                Some(line) => self.locate(error, ErrorLocation { line, column: None, text: None }),
                None => error,
            }
        })?;
        let skipped = self.progress.skipped.load(Relaxed);
        if skipped > 0
            && self.skipping.is_some_and(|skipping| skipping.verbosity != Verbosity::Silent)
        {
            let rows = if skipped == 1 { "row was" } else { "rows were" };
            self.writer.context.connection.notice(err!(
                SUCCESSFUL_COMPLETION,
                "{skipped} {rows} skipped due to data type incompatibility"
            ));
        }
        let statement = &mut self.execution.triggers;
        self.triggers.iter_mut().try_for_each(|triggers| triggers.end(statement))?;
        integrity::finish_statement(&self.writer.context, self.checks_from, statement)
            .map(|()| self.progress.rows())
    }

    #[cold]
    fn locate(
        &self,
        mut error: Error,
        ErrorLocation { line, column, text }: ErrorLocation,
    ) -> Error {
        let mut context = error.context.take().map(|inner| inner + "\n").unwrap_or_default();
        context += &format!("COPY {}, line {line}", self.target.table.name);
        if let Some(column) = column {
            context += &format!(", column {column}");
        }
        if let Some(text) = text {
            context += &format!(": \"{}\"", clip(&String::from_utf8_lossy(text), QUOTED_BYTES_MAX));
        }
        error.with_context(context)
    }
}

/// Returns whether an error says that a value does not suit its type. Bytes that are not UTF-8 say
/// that the whole file is in another encoding, and a cancel says nothing of the value.
fn rejects_value(error: &Error) -> bool {
    let is_of_data = ["22", "3F", "42"].iter().any(|class| error.code.code().starts_with(class));
    is_of_data
        && ![SqlState::CHARACTER_NOT_IN_REPERTOIRE, SqlState::INSUFFICIENT_PRIVILEGE]
            .contains(&error.code)
}
