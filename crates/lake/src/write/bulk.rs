//! Loading a table from other people's files as vectors, on all cores.
//!
//! ```text
//! the statement's thread   fetches the source's parts, in order
//! a task for each part     decodes it
//! the statement's thread   gathers the batches into row groups
//! a task for each group    encodes it, and finds its statistics
//! the statement's thread   appends the groups to the new files, in order
//! ```

use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::stream::{self, BoxStream, FuturesOrdered, StreamExt, TryStreamExt};
use tarn_batch::{threads, vector};
use tarn_catalog::{IntoSql, Relation};
use tarn_sql::lake::{FileColumns, Host};
use tarn_types::{Result, Type, err};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::task::yield_now;

use super::background::Task;
use super::load::FILE_BYTES;
use super::new_file::{NewFile, StatsCollector};
use super::writer::Writer;
use crate::catalog::definition::{self, sql_type};
use crate::catalog::pending::{AddedFile, PendingChange};
use crate::error::internal;
use crate::files::listing::Listing;
use crate::files::tables::{Part, Vectors};
use crate::network::wait;
use crate::parquet::schema::ParquetColumn;
use crate::parquet::write::{EncodedGroup, Encoder, GroupEncoder, WriteOptions};

const FILE_ROWS_MAX: usize = 1 << 30;
/// A row group ends early if its vectors take more than this.
const GROUP_BYTES_MAX: usize = 48 << 20;
/// How many batches of a part may be decoded before its turn.
const BATCHES_AHEAD: usize = 4;
/// The most that a value takes in a vector, besides its string.
const CELL_BYTES: usize = 16;

/// Loads all the rows of some files, and returns their number. Returns `None`, having done nothing,
/// if the table needs its rows as values.
pub fn load(
    writer: &Writer,
    host: &Host,
    table: &Relation,
    source: &FileColumns,
) -> Result<Option<u64>> {
    let Some(listing) = Listing::of(&source.table) else { return Ok(None) };
    if !suits(table, source)? {
        return Ok(None);
    }
    let runtime = threads()?;
    let group_bytes = (writer.memory / 32).min(GROUP_BYTES_MAX);
    // A lane has a row group that is being encoded, and a part that is being decoded.
    let lanes = runtime.metrics().num_workers().min(writer.memory / 8 / group_bytes.max(1));
    let parts = listing.scan(&source.table, &source.positions, &[])?.parts(&writer.reader);
    let decoding = parts.map_ok(|part| decode(runtime, part)).map(std::future::ready);
    let mut batches = decoding.buffered(lanes).try_flatten();

    let columns: Arc<[_]> = definition::file_columns(table)?.into();
    let options = WriteOptions::default().with(&definition::spec(table)?.write_options)?;
    let template = Encoder::new(columns.clone(), &options)?;
    let group_rows = template.row_group_rows();
    let mut sink = Sink { writer, host, table, columns, options, open: None, added: Vec::new() };
    let progress = host.show_load(table);
    let mut reservation = host.transaction().reserve("a load into the lake");
    let mut encoding = FuturesOrdered::new();
    let mut group = Group::default();
    let mut total = 0;
    loop {
        host.env().check()?;
        let batch = match group.rest.take() {
            None => wait(host.env(), batches.try_next())?,
            rest => rest,
        };
        let is_end = batch.is_none();
        if let Some(batch) = batch {
            require_values(table, &batch.1)?;
            group.add(batch, group_rows);
        }
        let claim = group.bytes * (encoding.len() + 1);
        reservation.grow(claim.saturating_sub(reservation.bytes())).sql()?;
        if group.rows > 0 && (is_end || group.rows == group_rows || group.bytes >= group_bytes) {
            let Group { batches, rows, rest, .. } = std::mem::take(&mut group);
            group.rest = rest;
            total += rows as u64;
            let encoder = template.group_encoder(sink.columns.clone())?;
            encoding.push_back(Task(runtime.spawn(encode(encoder, batches))));
        }
        while encoding.len() > if is_end { 0 } else { lanes }
            && let Some((encoded, collector)) = wait(host.env(), encoding.try_next())?
        {
            let rows = encoded.rows as u64;
            let bytes = sink.append(encoded, collector)?;
            progress.iter().for_each(|progress| progress.add(rows, bytes));
        }
        if is_end {
            sink.close()?;
            let added = sink.added.into_iter().map(|added| PendingChange::Added(added.into()));
            return writer.record(host, table, added).map(|()| Some(total));
        }
    }
}

/// Returns whether the source's vectors can go into the table's files as they are.
fn suits(table: &Relation, source: &FileColumns) -> Result<bool> {
    let is_same = |(column, &position): (_, &usize)| {
        let sql = sql_type(column);
        let theirs = sql_type(&source.table.columns[position]);
        let is_same =
            sql == theirs || (theirs.ty == Type::TEXT && sql.ty == Type::VARCHAR && sql.typmod < 0);
        // JSON is checked, and put in its usual form, as it becomes a value.
        is_same && vector::data_type(sql).is_some() && !matches!(sql.ty, Type::JSON | Type::JSONB)
    };
    let positions = &source.positions;
    let has_repeats = (1..positions.len()).any(|at| positions[..at].contains(&positions[at]));
    Ok(definition::spec(table)?.partition.is_empty()
        && definition::omissible_columns(table)?.is_empty()
        && table.live_columns().count() == table.columns.len()
        && table.columns.len() == positions.len()
        && !has_repeats
        && table.columns.iter().zip(positions).all(is_same))
}

fn require_values(table: &Relation, vectors: &[ArrayRef]) -> Result<()> {
    let mut columns = table.columns.iter().zip(vectors);
    let Some((column, _)) =
        columns.find(|(column, vector)| column.not_null && vector.null_count() > 0)
    else {
        return Ok(());
    };
    let mut error = err!(
        NOT_NULL_VIOLATION,
        "null value in column \"{}\" of relation \"{}\" violates not-null constraint",
        column.name,
        table.name
    );
    error.column = Some(column.name.clone());
    Err(error)
}

/// Starts to decode a part. The batches end well only if the task has.
fn decode(runtime: &Runtime, part: Part) -> BoxStream<'static, Result<Vectors>> {
    let (sender, receiver) = mpsc::channel(BATCHES_AHEAD);
    let task = Task(runtime.spawn(async move {
        for batch in part {
            sender.send(batch?).await.map_err(internal)?;
            yield_now().await;
        }
        Ok(())
    }));
    let next = |(mut receiver, task): (mpsc::Receiver<Vectors>, Task<()>)| async move {
        match receiver.recv().await {
            Some(batch) => Ok(Some((batch, (receiver, task)))),
            None => task.await.map(|()| None),
        }
    };
    stream::try_unfold((receiver, task), next).boxed()
}

async fn encode(
    mut encoder: GroupEncoder,
    batches: Vec<Vec<ArrayRef>>,
) -> Result<(EncodedGroup, StatsCollector)> {
    let mut collector = StatsCollector::new(&encoder.columns);
    for vectors in batches {
        encoder.write(&vectors)?;
        collector.add_vectors(&encoder.columns, &vectors)?;
        yield_now().await;
    }
    Ok((encoder.finish()?, collector))
}

/// A row group that is being gathered.
#[derive(Default)]
struct Group {
    batches: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
    /// The rows of the last batch for which there was no room.
    rest: Option<Vectors>,
}

impl Group {
    fn add(&mut self, (rows, vectors): Vectors, rows_max: usize) {
        let slice =
            |start, count| Vec::from_iter(vectors.iter().map(|vector| vector.slice(start, count)));
        let count = rows.min(rows_max - self.rows);
        let taken = slice(0, count);
        self.rest = (count < rows).then(|| (rows - count, slice(count, rows - count)));
        self.rows += count;
        self.bytes += taken
            .iter()
            .map(|vector| count * CELL_BYTES + vector::string_bytes(vector))
            .sum::<usize>();
        self.batches.extend((count > 0).then_some(taken));
    }
}

/// Appends row groups to new files.
struct Sink<'a> {
    writer: &'a Writer,
    host: &'a Host,
    table: &'a Relation,
    columns: Arc<[ParquetColumn]>,
    options: WriteOptions,
    open: Option<OpenFile>,
    added: Vec<AddedFile>,
}

struct OpenFile {
    file: NewFile,
    encoder: Encoder,
    collector: StatsCollector,
    rows: usize,
}

impl Sink<'_> {
    /// Returns how many bytes it has written.
    fn append(&mut self, group: EncodedGroup, collector: StatsCollector) -> Result<usize> {
        let open = match &mut self.open {
            Some(open) => open,
            none => none.insert(OpenFile {
                file: NewFile::begin(self.writer, self.host, self.table, "insert", ("", ""))?,
                encoder: Encoder::new(self.columns.clone(), &self.options)?,
                collector: StatsCollector::new(&self.columns),
                rows: 0,
            }),
        };
        open.rows += group.rows;
        open.collector.include(collector);
        let bytes = open.encoder.append_group(group)?;
        open.file.upload.write(self.host.env(), &bytes)?;
        if open.file.upload.bytes() >= FILE_BYTES
            || open.rows >= FILE_ROWS_MAX
            || open.encoder.is_full()
        {
            self.close()?;
        }
        Ok(bytes.len())
    }

    fn close(&mut self) -> Result<()> {
        let Some(OpenFile { mut file, encoder, collector, .. }) = self.open.take() else {
            return Ok(());
        };
        file.upload.write(self.host.env(), &encoder.finish()?)?;
        let finished = file.finish(&self.writer.reader, self.host)?;
        self.added.push(collector.finish(&self.columns, finished)?);
        Ok(())
    }
}
