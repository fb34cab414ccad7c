//! The catalog's records as flat lists, from which `ducklake` and `axe` make their rows.
//!
//! Statistics and partition values reveal data, so a role is shown only the tables that it can
//! read. What has ended is the past, which is a privilege of its own.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::rc::Rc;

use tarn_catalog::Oid;
use tarn_sql::lake::Host;
use tarn_types::{Result, Value};

use crate::catalog::changes;
use crate::catalog::key::{Entries, Key, Record};
use crate::catalog::records::{
    CatalogId, ColumnId, ColumnVersion, DataFile, DeleteFile, EndedFile, FileId, Lifespan,
    ScheduledFile, Schema, Snapshot, SnapshotId, TableHistory, TableName, TableStats,
};
use crate::catalog::store::Catalog;
use crate::json::decode;
use crate::lake::Lake;
use crate::parquet::bounds::ColumnStats;

/// The whole catalog as a role sees it, or only some records.
pub struct Listing<'a> {
    host: &'a Host,
    only: Option<&'a Entries>,
}

impl Deref for Listing<'_> {
    type Target = Host;

    fn deref(&self) -> &Host {
        self.host
    }
}

impl<'a> Listing<'a> {
    pub fn of(host: &'a Host) -> Listing<'a> {
        Listing { host, only: None }
    }

    pub fn of_entries(host: &'a Host, entries: &'a Entries) -> Listing<'a> {
        Listing { host, only: Some(entries) }
    }

    fn shows_all(&self) -> Result<bool> {
        Ok(self.only.is_some() || self.is_administrator()?)
    }

    pub fn all<R: Record>(&self) -> Result<Vec<R>> {
        let Some(only) = self.only else { return Catalog::of(self).all() };
        only.range(vec![R::KIND]..vec![R::KIND + 1])
            .filter_map(|(_, value)| value.as_deref())
            .map(decode)
            .collect()
    }

    fn history(&self, table: Oid) -> Result<Option<TableHistory>> {
        match self
            .only
            .and_then(|only| only.get(&Key::of(table.0).bytes::<TableHistory>())?.as_deref())
        {
            Some(value) => decode(value).map(Some),
            None => Catalog::of(self).get(Key::of(table.0)),
        }
    }
}

/// A table, with the absolute path of its folder.
pub struct ShownTable {
    pub history: TableHistory,
    pub id: CatalogId,
    pub path: String,
    /// Whether the role may see what has ended.
    shows_past: bool,
}

impl ShownTable {
    pub fn shows(&self, life: Lifespan) -> bool {
        self.shows_past || life.end.is_none()
    }

    fn shows_column(&self, id: ColumnId) -> bool {
        let is_shown =
            |(life, column): &(Lifespan, ColumnVersion)| column.id == id && self.shows(*life);
        self.shows_past || self.history.columns.iter().any(is_shown)
    }
}

pub type Of<T> = Vec<(Rc<ShownTable>, T)>;
pub type OfFile<T> = Of<(FileId, T)>;

pub fn number(number: impl TryInto<i64>) -> Value {
    number.try_into().ok().into()
}

pub fn uuid(uuid: uuid::Uuid) -> Value {
    Value::Uuid(uuid.into_bytes())
}

/// The source of a table that Tarn never fills.
pub fn nothing(_: &Listing) -> Result<[(); 0]> {
    Ok([])
}

/// Lists the snapshots. A client may read any listed snapshot, and would miss the rows of the files
/// that it is not shown. So a role gets the older snapshots only if it is shown the past of every
/// table that it is shown.
pub fn snapshots(host: &Listing) -> Result<Vec<Snapshot>> {
    if host.only.is_some() {
        return host.all();
    }
    let catalog = Catalog::of(host);
    if host.shows_all()? || tables(host)?.iter().all(|table| table.shows_past) {
        return catalog.snapshots();
    }
    Ok(vec![catalog.last_snapshot()?.unwrap_or_else(Snapshot::first)])
}

/// Lists the snapshots, without the names of the tables and schemas that the role is not shown.
pub fn snapshot_changes(host: &Listing) -> Result<Vec<Snapshot>> {
    let mut snapshots = snapshots(host)?;
    if host.shows_all()? || host.reads_all_history()? {
        return Ok(snapshots);
    }
    let schemas = schemas(host)?;
    let names = names(host)?;
    let mut shown = BTreeSet::new();
    for schema in &schemas {
        shown.insert(changes::created_schema(&schema.name));
        let tables = names.iter().filter(|(_, (_, name))| name.schema == schema.id);
        shown.extend(tables.map(|(_, (_, name))| changes::created_table(&schema.name, &name.name)));
    }
    for snapshot in &mut snapshots {
        let is_shown = |change: &&str| !changes::has_name(change) || shown.contains(*change);
        snapshot.changes =
            Vec::from_iter(changes::split(&snapshot.changes).filter(is_shown)).join(",");
    }
    Ok(snapshots)
}

pub fn schemas(host: &Listing) -> Result<Vec<Schema>> {
    let mut schemas =
        if host.only.is_some() { host.all()? } else { Catalog::of(host).schemas()? };
    if !host.shows_all()? && !host.reads_all_history()? {
        let names = names(host)?;
        let is_used = |schema: &Schema| names.iter().any(|(_, (_, name))| name.schema == schema.id);
        schemas.retain(|schema| schema.life.end.is_none() || is_used(schema));
    }
    Ok(schemas)
}

fn folder_of(host: &Listing, storage: Oid, table: Oid) -> Result<String> {
    let folders = &Lake::of(host)?.folders;
    Ok(format!(
        "{}/",
        folders
            .place(&folders.home(&Catalog::of(host), host.database(), storage)?.of_table(table))?
    ))
}

/// Returns `None` if the role may not see the table.
pub fn table(host: &Listing, history: TableHistory) -> Result<Option<Rc<ShownTable>>> {
    if !host.shows_all()? && !host.may_read(history.oid)? {
        return Ok(None);
    }
    let own_folder = || folder_of(host, history.storage, history.oid);
    let path = history.foreign_folder.clone().map_or_else(own_folder, Ok)?;
    let shows_past = host.shows_all()? || host.may_read_past_of(history.oid)?;
    Ok(Some(Rc::new(ShownTable { id: history.id, path, history, shows_past })))
}

fn tables(host: &Listing) -> Result<Vec<Rc<ShownTable>>> {
    host.all()?.into_iter().filter_map(|history| table(host, history).transpose()).collect()
}

/// Lists records that belong to no table, which only administrators are shown.
pub fn for_administrators<T>(
    host: &Listing,
    list: impl FnOnce() -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    if host.shows_all()? { list() } else { Ok(Vec::new()) }
}

pub fn of_each<T, I: IntoIterator<Item = T>>(
    host: &Listing,
    parts: impl Fn(&TableHistory) -> I,
) -> Result<Of<T>> {
    let each = |table: Rc<ShownTable>| {
        parts(&table.history).into_iter().map(move |part| (table.clone(), part))
    };
    Ok(tables(host)?.into_iter().flat_map(each).collect())
}

/// Pairs each record with its table.
fn joined<T>(
    host: &Listing,
    records: impl IntoIterator<Item = T>,
    owner: impl Fn(&T) -> Oid,
) -> Result<Of<T>> {
    let mut tables = BTreeMap::new();
    let mut pairs = Vec::new();
    for record in records {
        let known = match tables.entry(owner(&record)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let history = host.history(*unknown.key())?;
                unknown.insert(history.map_or(Ok(None), |history| table(host, history))?)
            }
        };
        pairs.extend(known.clone().map(|table| (table, record)));
    }
    Ok(pairs)
}

/// Leaves out what has ended, unless the role may read the past of its table.
fn shown<T>(mut records: Of<T>, life: impl Fn(&T) -> Lifespan) -> Of<T> {
    records.retain(|(table, record)| table.shows(life(record)));
    records
}

pub fn names(host: &Listing) -> Result<Of<(Lifespan, TableName)>> {
    Ok(shown(of_each(host, |table| table.names.clone())?, |name| name.0))
}

pub fn columns(host: &Listing) -> Result<Of<(Lifespan, ColumnVersion)>> {
    Ok(shown(of_each(host, |table| table.columns.clone())?, |column| column.0))
}

pub fn schema_versions(host: &Listing) -> Result<Of<(SnapshotId, u64)>> {
    of_each(host, |table| table.versions.clone())
}

pub fn partitionings(host: &Listing) -> Result<Of<CatalogId>> {
    of_each(host, |table| table.partition.as_ref().map(|partition| partition.0))
}

/// Lists the partition columns, each with the id of its partitioning and its position in the key.
pub fn partition_columns(host: &Listing) -> Result<Of<(CatalogId, usize, ColumnId)>> {
    of_each(host, |table| {
        let each = |(id, columns): &(CatalogId, Vec<ColumnId>)| {
            columns.iter().enumerate().map(|(at, &column)| (*id, at, column)).collect::<Vec<_>>()
        };
        table.partition.as_ref().map(each).unwrap_or_default()
    })
}

pub fn data_files(host: &Listing) -> Result<Of<DataFile>> {
    let mut files = host.all::<DataFile>()?;
    files.extend(
        host.all()?
            .into_iter()
            .filter_map(|ended| if let EndedFile::Data(file) = ended { Some(*file) } else { None }),
    );
    files.sort_by_key(|file| file.stored.id);
    Ok(shown(joined(host, files, |file| file.stored.table)?, |file| file.stored.life))
}

pub fn delete_files(host: &Listing) -> Result<Of<DeleteFile>> {
    let mut files: Vec<_> =
        host.all::<DataFile>()?.into_iter().filter_map(|file| file.deletes).collect();
    files.extend(
        host.all()?.into_iter().filter_map(|ended| {
            if let EndedFile::Deletes(file) = ended { Some(file) } else { None }
        }),
    );
    files.sort_by_key(|file| file.stored.id);
    Ok(shown(joined(host, files, |file| file.stored.table)?, |file| file.stored.life))
}

/// Lists the parts of each data file, with that file's id.
fn of_each_file<T, I: IntoIterator<Item = T>>(
    host: &Listing,
    parts: impl Fn(DataFile) -> I,
) -> Result<OfFile<T>> {
    let each = |(table, file): (Rc<ShownTable>, DataFile)| {
        let id = file.stored.id;
        parts(file).into_iter().map(move |part| (table.clone(), (id, part)))
    };
    Ok(data_files(host)?.into_iter().flat_map(each).collect())
}

pub fn file_stats(host: &Listing) -> Result<OfFile<(ColumnId, ColumnStats)>> {
    let mut all = Vec::new();
    for (table, file) in data_files(host)? {
        // A bound may be the value of a deleted row. The entry stays, since clients prune by it.
        let hides_bounds = !table.shows_past && file.deletes.is_some();
        for (column, mut stats) in file.stats.into_iter().filter(|&(id, _)| table.shows_column(id))
        {
            if hides_bounds {
                (stats.min, stats.max) = (None, None);
            }
            all.push((table.clone(), (file.stored.id, (column, stats))));
        }
    }
    Ok(all)
}

pub fn partition_values(host: &Listing) -> Result<OfFile<(usize, Option<String>)>> {
    of_each_file(host, |file| file.partition_values.into_iter().enumerate())
}

pub fn mappings(host: &Listing) -> Result<OfFile<()>> {
    of_each_file(host, |file| file.mapping.map(drop))
}

pub fn mapped_columns(host: &Listing) -> Result<OfFile<(usize, (String, ColumnId))>> {
    let mut all = of_each_file(host, |file| file.mapping.into_iter().flatten().enumerate())?;
    all.retain(|(table, (_, (_, (_, column))))| table.shows_column(*column));
    Ok(all)
}

pub fn table_stats(host: &Listing) -> Result<Of<TableStats>> {
    let catalog = Catalog::of(host);
    let mut all = joined(host, host.all::<TableStats>()?, |stats| stats.table)?;
    for (_, stats) in all.iter_mut().filter(|_| host.only.is_none()) {
        let inline = catalog.inline_rows(stats.table).count() as u64;
        // Nothing is known of the values of inline rows.
        stats.columns.retain(|_, _| inline == 0);
        stats.rows += inline;
        stats.next_row_id = catalog.next_row_id(stats)?;
    }
    Ok(all)
}

/// Lists the statistics of the columns. A table that has no files has none.
pub fn column_stats(host: &Listing) -> Result<Of<(ColumnId, ColumnStats)>> {
    let each = |(table, stats): (Rc<ShownTable>, TableStats)| {
        stats.columns.into_iter().map(move |(id, (stats, _))| (table.clone(), (id, stats)))
    };
    let filled = table_stats(host)?.into_iter().filter(|(_, stats)| stats.rows > 0);
    let mut all: Of<_> = filled.flat_map(each).collect();
    all.retain(|(table, (column, _))| table.shows_column(*column));
    if all.iter().any(|(table, _)| !table.shows_past) {
        hide_ended_bounds(&mut all, &file_stats(host)?);
    }
    Ok(all)
}

/// Hides a table's bounds unless a shown file has them too, since they also cover files that have
/// ended.
fn hide_ended_bounds(
    all: &mut Of<(ColumnId, ColumnStats)>,
    files: &OfFile<(ColumnId, ColumnStats)>,
) {
    let mut known = BTreeSet::new();
    for (table, (_, (column, stats))) in files {
        known.extend([&stats.min, &stats.max].map(|bound| (table.id, *column, bound.clone())));
    }
    for (table, (column, stats)) in all.iter_mut().filter(|(table, _)| !table.shows_past) {
        let is_known = |bound: &Option<String>| known.contains(&(table.id, *column, bound.clone()));
        if !is_known(&stats.min) || !is_known(&stats.max) {
            (stats.min, stats.max) = (None, None);
        }
    }
}

/// Lists the files that are scheduled for deletion, each with its absolute path.
pub fn scheduled(host: &Listing) -> Result<Vec<(ScheduledFile, String)>> {
    let locate =
        |file: ScheduledFile| Ok((folder_of(host, file.storage, file.table)? + &file.path, file));
    for_administrators(host, || host.all())?
        .into_iter()
        .map(|file| locate(file).map(|(path, file)| (file, path)))
        .collect()
}
