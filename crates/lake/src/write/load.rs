//! Writing rows as new files of a table, in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tarn_batch::BATCH_ROWS;
use tarn_catalog::{IntoSql, Relation};
use tarn_mvcc::Reservation;
use tarn_sql::CopyProgress;
use tarn_sql::lake::Host;
use tarn_types::{Neutral, Result, Value, row};

use super::background::BackgroundEncoder;
use super::new_file::{NewFile, StatsCollector};
use super::writer::Writer;
use crate::catalog::definition;
use crate::catalog::pending::AddedFile;
use crate::catalog::records::ColumnId;
use crate::parquet::schema::ParquetColumn;
use crate::parquet::write::{Encoder, WriteOptions};

/// A file ends with the row group that takes it past this size.
pub const FILE_BYTES: u64 = 256 << 20;
const FILE_ROWS_MAX: u32 = 1 << 30;
const MEMORY_BYTES_MAX: usize = 256 << 20;
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
/// A longer name or value is cut in a folder's name. The name only helps people, since the catalog
/// has the value.
const FOLDER_PART_BYTES_MAX: usize = 100;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Writes rows to new files. The rows of one partition keep their order, across its files too.
pub struct Load {
    sink: FileSink,
    /// The positions in the table of the columns that partition it.
    partitioning: Vec<usize>,
    /// The open partitions. A key has the values of the partition columns, and then a flag for each
    /// `omissible` column that the rows leave out.
    partitions: BTreeMap<Vec<Value>, Partition>,
    key: Vec<Value>,
    memory: usize,
    memory_max: usize,
    reservation: Reservation,
}

/// Encodes the rows of each partition into files.
struct FileSink {
    writer: Arc<Writer>,
    host: Host,
    table: Arc<Relation>,
    kind: &'static str,
    columns: Arc<[ParquetColumn]>,
    omissible: Vec<usize>,
    options: WriteOptions,
    progress: Option<Arc<CopyProgress>>,
    added: Vec<AddedFile>,
}

struct Partition {
    columns: Arc<[ParquetColumn]>,
    /// The rows that have not been encoded, by column.
    waiting: Vec<Vec<Value>>,
    /// The memory that the partition takes, as last counted.
    memory: usize,
    open: Option<OpenFile>,
}

struct OpenFile {
    columns: Arc<[ParquetColumn]>,
    file: NewFile,
    encoder: BackgroundEncoder,
    rows: u32,
    /// The part of the partition's memory that is not its waiting rows.
    memory: usize,
}

impl Load {
    pub fn new(
        writer: Arc<Writer>,
        host: Host,
        table: Arc<Relation>,
        kind: &'static str,
    ) -> Result<Load> {
        let spec = definition::spec(&table)?;
        let options = WriteOptions::default().with(&spec.write_options)?;
        Ok(Load {
            partitioning: spec.partition.clone(),
            partitions: BTreeMap::new(),
            key: Vec::new(),
            memory: 0,
            memory_max: (writer.memory / 8).min(MEMORY_BYTES_MAX),
            reservation: host.transaction().reserve("a load into the lake"),
            sink: FileSink {
                columns: definition::file_columns(&table)?.into(),
                omissible: definition::omissible_columns(&table)?,
                progress: host.show_load(&table),
                added: Vec::new(),
                writer,
                host,
                table,
                kind,
                options,
            },
        })
    }

    /// Takes a value for each of the table's columns, dropped ones too.
    pub fn push(&mut self, values: &[Value]) -> Result<()> {
        self.key.clear();
        self.key.extend(self.partitioning.iter().map(|&position| values[position].clone()));
        self.key.extend(self.sink.omissible.iter().map(|&position| {
            let mut stored = Vec::new();
            row::encode(&values[position..=position], &mut stored);
            Value::Bool(stored == self.sink.table.columns[position].missing)
        }));
        let partition = match self.partitions.get_mut(&self.key) {
            Some(partition) => partition,
            None => {
                let columns = self.sink.columns_for(&self.key[self.partitioning.len()..]);
                let waiting = vec![Vec::new(); columns.len()];
                self.partitions.entry(self.key.clone()).or_insert(Partition {
                    columns,
                    waiting,
                    memory: 0,
                    open: None,
                })
            }
        };
        let before = partition.memory;
        for (waiting, column) in partition.waiting.iter_mut().zip(&*partition.columns) {
            let value = &values[ColumnId::of(column).position()];
            // A `Vec` that grows is at least half full.
            partition.memory += 2 * size_of::<Value>() + value.heap_bytes();
            waiting.push(value.clone());
        }
        self.sink.progress.iter().for_each(|progress| progress.add(1, 0));
        if partition.waiting[0].len() >= BATCH_ROWS {
            self.sink.encode(&self.key, partition)?;
        }
        self.memory = self.memory + partition.memory - before;
        if self.memory > self.memory_max {
            self.make_room()?;
        }
        match self.memory.checked_sub(self.reservation.bytes()) {
            Some(unclaimed @ 65_536..) => self.reservation.grow(unclaimed).sql(),
            _ => Ok(()),
        }
    }

    /// Frees memory by ending the files of the largest partitions. A lone partition only ends its
    /// row group.
    fn make_room(&mut self) -> Result<()> {
        if self.partitions.len() == 1
            && let Some((key, partition)) = self.partitions.iter_mut().next()
        {
            self.sink.encode(key, partition)?;
            if let Some(OpenFile { file, encoder, memory, .. }) = &mut partition.open {
                let env = self.sink.host.env();
                file.upload.write(env, &encoder.end_row_group(env)?)?;
                *memory = 0;
            }
            // The bytes that wait to be uploaded have a bound of their own.
            partition.memory = 0;
            self.memory = 0;
            return Ok(());
        }
        let mut sizes: Vec<_> = self
            .partitions
            .iter()
            .map(|(key, partition)| (partition.memory, key.clone()))
            .collect();
        sizes.sort_unstable();
        while self.memory > self.memory_max / 2
            && let Some((key, partition)) =
                sizes.pop().and_then(|(_, key)| self.partitions.remove_entry(&key))
        {
            self.memory -= partition.memory;
            self.sink.end(&key, partition)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<AddedFile>> {
        for (key, partition) in self.partitions {
            self.sink.end(&key, partition)?;
        }
        Ok(self.sink.added)
    }
}

impl FileSink {
    /// Returns the columns of a file, given a flag for each omissible column. A file needs at least
    /// one column, so they are never all left out.
    fn columns_for(&self, flags: &[Value]) -> Arc<[ParquetColumn]> {
        let omitted =
            self.omissible.iter().zip(flags).filter(|(_, flag)| **flag == Value::Bool(true));
        let omitted = Vec::from_iter(omitted.map(|(&position, _)| ColumnId::at(position)));
        if omitted.is_empty() || omitted.len() == self.columns.len() {
            return self.columns.clone();
        }
        self.columns
            .iter()
            .filter(|column| !omitted.contains(&ColumnId::of(column)))
            .cloned()
            .collect()
    }

    fn encode(&mut self, key: &[Value], partition: &mut Partition) -> Result<()> {
        self.host.env().check()?;
        if partition.waiting[0].is_empty() {
            return Ok(());
        }
        let mut open =
            partition.open.take().map_or_else(|| self.open(key, &partition.columns), Ok)?;
        open.rows += partition.waiting[0].len() as u32;
        let values = Vec::from_iter(partition.waiting.iter_mut().map(std::mem::take));
        let value_bytes = partition.memory.saturating_sub(open.memory);
        let bytes = open.encoder.write(self.host.env(), values)?;
        self.progress.iter().for_each(|progress| progress.add(0, bytes.len()));
        open.file.upload.write(self.host.env(), &bytes)?;
        partition.memory = 0;
        if open.file.upload.bytes() >= FILE_BYTES
            || open.rows >= FILE_ROWS_MAX
            || open.encoder.is_full
        {
            return self.close(key, open);
        }
        let waiting_bytes = if key.is_empty() { 0 } else { open.file.upload.memory() };
        let busy_bytes = if open.encoder.is_busy() { value_bytes } else { 0 };
        open.memory = open.encoder.memory + busy_bytes + waiting_bytes;
        partition.memory = open.memory;
        partition.open = Some(open);
        Ok(())
    }

    fn end(&mut self, key: &[Value], mut partition: Partition) -> Result<()> {
        self.encode(key, &mut partition)?;
        partition.open.map_or(Ok(()), |open| self.close(key, open))
    }

    fn open(&self, key: &[Value], columns: &Arc<[ParquetColumn]>) -> Result<OpenFile> {
        let escape = |text: &str| {
            let escaped = utf8_percent_encode(text, ESCAPED).to_string();
            escaped[..escaped.len().min(FOLDER_PART_BYTES_MAX)].to_owned()
        };
        let mut folders = String::new();
        for (&position, value) in
            definition::spec(&self.table)?.partition.iter().zip(self.partition_values(key)?)
        {
            let value = value.map_or(NULL_FOLDER.into(), |text| escape(&text));
            folders += &format!("{}={value}/", escape(&self.table.columns[position].name));
        }
        Ok(OpenFile {
            columns: columns.clone(),
            encoder: BackgroundEncoder::new(
                Encoder::new(columns.clone(), &self.options)?,
                StatsCollector::new(columns),
            ),
            file: NewFile::begin(&self.writer, &self.host, &self.table, self.kind, (&folders, ""))?,
            rows: 0,
            memory: 0,
        })
    }

    fn close(&mut self, key: &[Value], open: OpenFile) -> Result<()> {
        let OpenFile { columns, mut file, encoder, .. } = open;
        let (bytes, collector) = encoder.finish(self.host.env())?;
        file.upload.write(self.host.env(), &bytes)?;
        let mut added =
            collector.finish(&columns, file.finish(&self.writer.reader, &self.host)?)?;
        added.file.partition_values = self.partition_values(key)?;
        self.added.push(added);
        Ok(())
    }

    fn partition_values(&self, key: &[Value]) -> Result<Vec<Option<String>>> {
        let text = |(&position, value): (&usize, &Value)| {
            (!value.is_null())
                .then(|| self.table.columns[position].ty.to_text(value, &Neutral))
                .transpose()
        };
        definition::spec(&self.table)?.partition.iter().zip(key).map(text).collect()
    }
}
