//! One command's deletes in one table.
//!
//! A transaction that deletes holds the table's writer lock, so the newest deletes and files cannot
//! change under it. At Read Committed they are what its snapshot sees. At the higher levels, a row
//! that another transaction has deleted since the snapshot is a conflict. A row that upkeep has only
//! moved is deleted in both places: the transaction reads the old one, and commits the new one.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::{RoaringBitmap, RoaringTreemap};
use tarn_catalog::Relation;
use tarn_mvcc::CommandId;
use tarn_sql::lake::Host;
use tarn_types::{Error, Result};

use crate::catalog::lineage::ROW_ID_COLUMN;
use crate::catalog::pending::{self, PendingChange, PendingChanges};
use crate::catalog::store::Catalog;
use crate::catalog::touched::Touched;
use crate::error::concurrent_update;
use crate::network::wait;
use crate::parquet::footer::Footers;
use crate::read::inline;
use crate::read::manifest::{ListedFile, Manifest};
use crate::read::moved::MovedRows;
use crate::read::plan::split_row_id;
use crate::read::reader::Reader;

pub struct Deletions {
    host: Host,
    table: Arc<Relation>,
    footers: Arc<Footers>,
    /// The files of the command's view. Its inline rows come after them.
    seen: Vec<ListedFile>,
    /// The handles of those inline rows, once one is asked for.
    handles: Option<Vec<u64>>,
    newest: Catalog,
    newest_files: BTreeMap<String, ListedFile>,
    moved: MovedRows,
    /// What is known of each file that has been met, by its path.
    files: BTreeMap<String, FileRows>,
    inline: RoaringTreemap,
}

#[derive(Default)]
struct FileRows {
    /// The rows that committed transactions have deleted.
    gone: RoaringBitmap,
    /// The ids of the rows, if a merge has replaced the file and it has a lineage.
    ids: Option<Vec<u64>>,
    deleted: RoaringBitmap,
}

/// Where the command's view has a row.
enum Seen {
    File(usize, u32),
    Inline(u64),
}

impl Deletions {
    pub fn new(reader: &Reader, host: &Host, table: &Arc<Relation>) -> Result<Deletions> {
        let newest = host.newest()?;
        let files = Manifest::read(&reader.folders, &newest, table)?.files.into_iter();
        Ok(Deletions {
            host: host.clone(),
            table: table.clone(),
            footers: reader.footers.clone(),
            seen: Manifest::read(&reader.folders, host, table)?.files,
            handles: None,
            newest: Catalog::of(&newest),
            newest_files: files.map(|listed| (listed.path().to_owned(), listed)).collect(),
            moved: MovedRows::default(),
            files: BTreeMap::new(),
            inline: RoaringTreemap::new(),
        })
    }

    pub fn deleted_by(&mut self, row: u64) -> Result<Option<CommandId>> {
        let seen = self.seen(row)?;
        self.follow(&seen)?;
        let touched = Touched::of(&self.host)?;
        Ok(match seen {
            Seen::Inline(handle) => touched.deleted_inline.get(&(self.table.oid, handle)).copied(),
            Seen::File(file, position) => {
                let own = touched.deleted.get(self.seen[file].path());
                let mut commands = own
                    .filter(|own| own.all.contains(position))
                    .into_iter()
                    .flat_map(|own| &own.by_command);
                commands.rfind(|(_, rows)| rows.contains(position)).map(|(&command, _)| command)
            }
        })
    }

    pub fn delete(&mut self, row: u64) -> Result<()> {
        let seen = self.seen(row)?;
        if let Some((path, position)) = self.follow(&seen)? {
            self.files.entry(path).or_default().deleted.insert(position);
        }
        let command = self.host.view.command();
        let mut touched = Touched::of(&self.host)?;
        match seen {
            Seen::Inline(handle) => {
                self.inline.insert(handle);
                touched.deleted_inline.insert((self.table.oid, handle), command);
            }
            Seen::File(file, position) => {
                let path = self.seen[file].path();
                self.files.get_mut(path).map(|rows| rows.deleted.insert(position));
                let own = match touched.deleted.get_mut(path) {
                    Some(own) => own,
                    None => touched.deleted.entry(path.to_owned()).or_default(),
                };
                own.all.insert(position);
                own.by_command.entry(command).or_default().insert(position);
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<PendingChange>> {
        self.files.retain(|_, rows| !rows.deleted.is_empty());
        if !self.files.is_empty() {
            // A procedure that the statement called may have rewritten the rows meanwhile.
            let removed = PendingChanges::read(&self.host.newest()?.view, &self.table)?.removed;
            if self.files.keys().any(|path| removed.contains_key(path)) {
                return Err(concurrent_update(&self.table));
            }
        }
        let files = self
            .files
            .into_iter()
            .map(|(path, rows)| PendingChange::Deleted { path, rows: rows.deleted });
        let inline = (!self.inline.is_empty()).then_some(PendingChange::DeletedInline(self.inline));
        Ok(files.chain(inline).collect())
    }

    fn seen(&mut self, row: u64) -> Result<Seen> {
        let (file, position) = split_row_id(row);
        if file < self.seen.len() {
            return Ok(Seen::File(file, position));
        }
        let handles = match &mut self.handles {
            Some(handles) => handles,
            none => {
                let mut handles = Vec::new();
                inline::visit(&self.host, &self.table, |handle, _| {
                    handles.push(handle);
                    Ok(())
                })?;
                none.insert(handles)
            }
        };
        let handle =
            handles.get(position as usize).ok_or_else(|| Error::internal("a row is in no file"))?;
        Ok(Seen::Inline(*handle))
    }

    /// Returns a row's file and position now, if it has moved. Fails if another transaction has
    /// deleted it.
    fn follow(&mut self, seen: &Seen) -> Result<Option<(String, u32)>> {
        let Deletions { host, table, footers, newest_files, files, .. } = self;
        let id = match *seen {
            Seen::Inline(handle) if pending::is_own(handle) => return Ok(None),
            Seen::Inline(id) => match self.newest.inline_row(table.oid, id)? {
                Some(row) if row.life.end.is_none() => return Ok(None),
                Some(_) => return Err(concurrent_update(table)),
                None => id,
            },
            Seen::File(file, position) => {
                let file = &self.seen[file];
                let newest = newest_files.get(file.path());
                let rows =
                    FileRows::of(files, host, footers, newest.unwrap_or(file), newest.is_none())?;
                match (newest, &rows.ids) {
                    (Some(_), _) if rows.gone.contains(position) => {
                        return Err(concurrent_update(table));
                    }
                    (Some(_), _) => return Ok(None),
                    (None, _) if !file.is_committed => return Err(concurrent_update(table)),
                    (None, Some(ids)) => ids[position as usize],
                    (None, None) => file.record()?.row_id_start + u64::from(position),
                }
            }
        };
        match self.moved.find(host, footers, newest_files.values(), id)? {
            Some((file, position))
                if !FileRows::of(files, host, footers, file, false)?.gone.contains(position) =>
            {
                Ok(Some((file.path().to_owned(), position)))
            }
            _ => Err(concurrent_update(table)),
        }
    }
}

impl FileRows {
    fn of<'a>(
        known: &'a mut BTreeMap<String, FileRows>,
        host: &Host,
        footers: &Footers,
        file: &ListedFile,
        is_replaced: bool,
    ) -> Result<&'a FileRows> {
        if !known.contains_key(file.path()) {
            let mut rows = FileRows::default();
            match is_replaced {
                true => rows.ids = file.lineage(host, footers, ROW_ID_COLUMN)?,
                false => rows.gone = wait(host.env(), file.committed_deletes(footers))?,
            }
            known.insert(file.path().to_owned(), rows);
        }
        Ok(&known[file.path()])
    }
}
