//! The catalog's records as flat lists, from which `ducklake` and `axe` make their rows.
//!
//! Statistics and partition values reveal data, so a role is shown only the tables that it can read.

use std::collections::BTreeMap;
use std::rc::Rc;

use tarn_sql::lake::{Host, Oid};
use tarn_types::{Result, Value};

use crate::catalog::{
    Catalog, CatalogId, Column, ColumnId, DataFile, DeleteFile, EndedFile, FileId, Life, Scheduled,
    Schema, Snapshot, SnapshotId, TableHistory, TableName, TableStats,
};
use crate::file::ColumnStats;
use crate::lake::Lake;

/// A table, with the absolute path of its folder.
pub struct Table {
    pub history: TableHistory,
    pub id: CatalogId,
    pub path: String,
}

pub type Of<T> = Vec<(Rc<Table>, T)>;
pub type OfFile<T> = Of<(FileId, T)>;

pub fn number(number: impl TryInto<i64>) -> Value {
    number.try_into().ok().into()
}

pub fn uuid(uuid: uuid::Uuid) -> Value {
    Value::Uuid(uuid.into_bytes())
}

/// For a table that Tarn never fills.
pub fn nothing(_: &Host) -> Result<[(); 0]> {
    Ok([])
}

pub fn snapshots(host: &Host) -> Result<Vec<Snapshot>> {
    Catalog::of(host).snapshots()
}

pub fn schemas(host: &Host) -> Result<Vec<Schema>> {
    Catalog::of(host).schemas()
}

pub fn folder_of(host: &Host, storage: Oid, table: Oid) -> Result<String> {
    let folders = &Lake::of(host)?.folders;
    Ok(format!(
        "{}/",
        folders
            .place(&folders.home(&Catalog::of(host), host.database(), storage)?.of_table(table))?
    ))
}

pub fn tables(host: &Host) -> Result<Vec<Rc<Table>>> {
    let table = |history: TableHistory| {
        Ok(Rc::new(Table {
            id: history.id,
            path: folder_of(host, history.storage, history.oid)?,
            history,
        }))
    };
    let (is_administrator, mut shown) = (host.is_administrator()?, Vec::new());
    for history in Catalog::of(host).all::<TableHistory>()? {
        if is_administrator || host.may_read(history.oid)? {
            shown.push(table(history)?);
        }
    }
    Ok(shown)
}

/// For what belongs to no table.
pub fn for_administrators<T>(host: &Host, list: impl FnOnce() -> Result<Vec<T>>) -> Result<Vec<T>> {
    if host.is_administrator()? { list() } else { Ok(Vec::new()) }
}

fn of_each<T, I: IntoIterator<Item = T>>(
    host: &Host,
    parts: impl Fn(&TableHistory) -> I,
) -> Result<Of<T>> {
    let each =
        |table: Rc<Table>| parts(&table.history).into_iter().map(move |part| (table.clone(), part));
    Ok(tables(host)?.into_iter().flat_map(each).collect())
}

/// Pairs each record with its table.
fn joined<T>(
    host: &Host,
    records: impl IntoIterator<Item = T>,
    table: impl Fn(&T) -> Oid,
) -> Result<Of<T>> {
    let tables: BTreeMap<_, _> = tables(host)?.into_iter().map(|it| (it.history.oid, it)).collect();
    Ok(records
        .into_iter()
        .filter_map(|record| Some((tables.get(&table(&record))?.clone(), record)))
        .collect())
}

pub fn names(host: &Host) -> Result<Of<(Life, TableName)>> {
    of_each(host, |table| table.names.clone())
}

pub fn columns(host: &Host) -> Result<Of<(Life, Column)>> {
    of_each(host, |table| table.columns.clone())
}

pub fn schema_versions(host: &Host) -> Result<Of<(SnapshotId, u64)>> {
    of_each(host, |table| table.versions.clone())
}

pub fn partitionings(host: &Host) -> Result<Of<CatalogId>> {
    of_each(host, |table| table.partition.as_ref().map(|it| it.0))
}

/// Each with its partitioning, and its place in the key.
pub fn partition_columns(host: &Host) -> Result<Of<(CatalogId, usize, ColumnId)>> {
    of_each(host, |table| {
        let each = |(id, columns): &(CatalogId, Vec<ColumnId>)| {
            columns.iter().enumerate().map(|(at, &column)| (*id, at, column)).collect::<Vec<_>>()
        };
        table.partition.as_ref().map(each).unwrap_or_default()
    })
}

pub fn data_files(host: &Host) -> Result<Of<DataFile>> {
    let catalog = Catalog::of(host);
    let mut files = catalog.all::<DataFile>()?;
    files.extend(
        catalog
            .all()?
            .into_iter()
            .filter_map(|it| if let EndedFile::Data(file) = it { Some(file) } else { None }),
    );
    files.sort_by_key(|file| file.stored.id);
    joined(host, files, |file| file.stored.table)
}

pub fn delete_files(host: &Host) -> Result<Of<DeleteFile>> {
    let catalog = Catalog::of(host);
    let mut files: Vec<_> =
        catalog.all::<DataFile>()?.into_iter().filter_map(|file| file.deletes).collect();
    files.extend(
        catalog
            .all()?
            .into_iter()
            .filter_map(|it| if let EndedFile::Deletes(file) = it { Some(file) } else { None }),
    );
    files.sort_by_key(|file| file.stored.id);
    joined(host, files, |file| file.stored.table)
}

/// The parts of each data file, with that file's id.
fn of_each_file<T, I: IntoIterator<Item = T>>(
    host: &Host,
    parts: impl Fn(DataFile) -> I,
) -> Result<OfFile<T>> {
    let each = |(table, file): (Rc<Table>, DataFile)| {
        let id = file.stored.id;
        parts(file).into_iter().map(move |part| (table.clone(), (id, part)))
    };
    Ok(data_files(host)?.into_iter().flat_map(each).collect())
}

pub fn file_stats(host: &Host) -> Result<OfFile<(ColumnId, ColumnStats)>> {
    of_each_file(host, |file| file.stats)
}

pub fn partition_values(host: &Host) -> Result<OfFile<(usize, Option<String>)>> {
    of_each_file(host, |file| file.partition_values.into_iter().enumerate())
}

pub fn mappings(host: &Host) -> Result<OfFile<()>> {
    of_each_file(host, |file| file.mapping.map(drop))
}

pub fn mapped_columns(host: &Host) -> Result<OfFile<(usize, (String, ColumnId))>> {
    of_each_file(host, |file| file.mapping.into_iter().flatten().enumerate())
}

pub fn table_stats(host: &Host) -> Result<Of<TableStats>> {
    joined(host, Catalog::of(host).all::<TableStats>()?, |stats| stats.table)
}

/// Those of a table that has no files are not known.
pub fn column_stats(host: &Host) -> Result<Of<(ColumnId, ColumnStats)>> {
    let each = |(table, stats): (Rc<Table>, TableStats)| {
        stats.columns.into_iter().map(move |(id, it)| (table.clone(), (id, it.0)))
    };
    Ok(table_stats(host)?.into_iter().filter(|(_, stats)| stats.rows > 0).flat_map(each).collect())
}

/// Each with its absolute path.
pub fn scheduled(host: &Host) -> Result<Vec<(Scheduled, String)>> {
    let locate =
        |file: Scheduled| Ok((folder_of(host, file.storage, file.table)? + &file.path, file));
    for_administrators(host, || Catalog::of(host).all())?
        .into_iter()
        .map(|file| locate(file).map(|(path, file)| (file, path)))
        .collect()
}
