//! One command's inserts and deletes in one table. An update is a delete and an insert.
//!
//! A transaction that deletes holds the table's writer lock, so the newest deletes and files cannot
//! change under it. At Read Committed they are what its snapshot sees. At the higher levels, a row
//! that another transaction has deleted, replaced or moved since the snapshot is a conflict.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use roaring::RoaringBitmap;
use tarn_catalog::Relation;
use tarn_mvcc::CommandId;
use tarn_sql::lake as sql;
use tarn_sql::lake::Host;
use tarn_types::{Error, Result, Type, Value};

use super::load::Load;
use super::writer::Writer;
use crate::catalog::pending::{PendingChange, PendingChanges};
use crate::catalog::touched::Touched;
use crate::error::concurrent_update;
use crate::network::wait;
use crate::parquet::write::require_unicode;
use crate::read::manifest::{ListedFile, Manifest};
use crate::read::plan::split_row_id;
use crate::read::reader::Reader;

pub struct TableChanges {
    writer: Arc<Writer>,
    host: Host,
    table: Arc<Relation>,
    load: Option<Load>,
    /// The manifest of the command's view, and the newest files by path. Both are read at the first
    /// delete.
    manifests: Option<(Manifest, BTreeMap<String, ListedFile>)>,
    /// The files that the command deletes from, by their positions in the view's manifest.
    files: BTreeMap<usize, FileDeletes>,
}

struct FileDeletes {
    path: String,
    /// The rows that committed transactions have deleted.
    gone: RoaringBitmap,
    rows: RoaringBitmap,
}

impl TableChanges {
    pub fn new(writer: Arc<Writer>, host: Host, table: Arc<Relation>) -> TableChanges {
        TableChanges { writer, host, table, load: None, manifests: None, files: BTreeMap::new() }
    }

    fn deletes_in(&mut self, file: usize) -> Result<&mut FileDeletes> {
        let Reader { folders, footers, .. } = &self.writer.reader;
        let vacant = match self.files.entry(file) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let (seen, newest) = match &mut self.manifests {
            Some(manifests) => manifests,
            none => {
                let newest =
                    Manifest::read(folders, &self.host.newest()?, &self.table)?.files.into_iter();
                let newest = newest.map(|listed| (listed.path().to_owned(), listed)).collect();
                none.insert((Manifest::read(folders, &self.host, &self.table)?, newest))
            }
        };
        let path =
            seen.files.get(file).ok_or_else(|| Error::internal("a row is in no file"))?.path();
        let listed = newest.get(path).ok_or_else(|| concurrent_update(&self.table))?;
        let gone = wait(self.host.env(), listed.committed_deletes(footers))?;
        Ok(vacant.insert(FileDeletes { path: path.to_owned(), gone, rows: RoaringBitmap::new() }))
    }
}

impl sql::Changes for TableChanges {
    fn insert(&mut self, values: &[Value]) -> Result<()> {
        let mut documents = self.table.live_columns().filter(|(_, column)| column.ty == Type::JSON);
        documents.try_for_each(|(position, _)| require_unicode(&values[position]))?;
        match &mut self.load {
            Some(load) => load,
            none => none.insert(Load::new(
                self.writer.clone(),
                self.host.clone(),
                self.table.clone(),
                "insert",
            )?),
        }
        .push(values)
    }

    fn deleted_by(&mut self, row: u64) -> Result<Option<CommandId>> {
        let (file, position) = split_row_id(row);
        let host = self.host.clone();
        let table = self.table.clone();
        let deletes = self.deletes_in(file)?;
        if deletes.gone.contains(position) {
            return Err(concurrent_update(&table));
        }
        let touched = Touched::of(&host)?;
        let own = touched.deleted.get(&deletes.path).filter(|own| own.all.contains(position));
        Ok(own.and_then(|own| {
            own.by_command
                .iter()
                .rfind(|(_, rows)| rows.contains(position))
                .map(|(&command, _)| command)
        }))
    }

    fn delete(&mut self, row: u64) -> Result<()> {
        let (file, position) = split_row_id(row);
        let host = self.host.clone();
        let deletes = self.deletes_in(file)?;
        deletes.rows.insert(position);
        let deleted = &mut Touched::of(&host)?.deleted;
        let own = match deleted.get_mut(&deletes.path) {
            Some(own) => own,
            None => deleted.entry(deletes.path.clone()).or_default(),
        };
        own.all.insert(position);
        own.by_command.entry(host.view.command()).or_default().insert(position);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let TableChanges { writer, host, table, load, files, .. } = *self;
        let files: Vec<_> = files.into_values().filter(|file| !file.rows.is_empty()).collect();
        if !files.is_empty() {
            // A procedure that the statement called may have moved the rows meanwhile.
            let removed = PendingChanges::read(&host.newest()?.view, &table)?.removed;
            if files.iter().any(|file| removed.contains_key(&file.path)) {
                return Err(concurrent_update(&table));
            }
        }
        let added = load
            .map_or(Ok(Vec::new()), Load::finish)?
            .into_iter()
            .map(|added| PendingChange::Added(added.into()));
        let deleted = files
            .into_iter()
            .map(|FileDeletes { path, rows, .. }| PendingChange::Deleted { path, rows });
        writer.record(&host, &table, deleted.chain(added))
    }
}
