//! The files of a table, as one view sees them.

use crate::catalog::lineage::{ROW_ID_COLUMN, SNAPSHOT_COLUMN};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use tarn_batch::SqlType;
use tarn_catalog::{LakeSpec, Oid, Origin, Relation, SHARED_OIDS};
use tarn_sql::lake::Host;
use tarn_types::{Error, Result, SqlState, Type, Value, bail, err};

use super::foreign_rows;
use crate::catalog::definition;
use crate::catalog::folders::Folders;
use crate::catalog::key::Key;
use crate::catalog::pending::PendingChanges;
use crate::catalog::records::{
    ColumnId, DataFile, DeleteFile, EndedFile, SnapshotId, StoredFile, TableHistory,
};
use crate::catalog::store::Catalog;
use crate::error::{damaged, lost_race};
use crate::network::wait;
use crate::parquet::footer::Footers;
use crate::parquet::read::{FileRead, ValueSource, WantedColumn};
use crate::storage::file::File;
use crate::storage::location::is_absolute;
use crate::storage::place::Place;

pub const POSITION_COLUMN: &str = "pos";

/// A list of files. The same view always gets the same files in the same order.
pub struct Manifest {
    pub files: Vec<ListedFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ListedFile {
    pub place: Place,
    /// `None` for a file outside the lake.
    pub record: Option<Arc<DataFile>>,
    pub is_committed: bool,
    /// The place of the file's delete file.
    deletes: Option<Place>,
    /// The lake snapshot at which the file is read, if that is not the newest.
    snapshot: Option<SnapshotId>,
    /// The rows that the view's own transaction has deleted.
    pub pending_deletes: RoaringBitmap,
    /// The values that the path of a file outside the lake gives to columns which the file lacks.
    pub constants: Vec<(ColumnId, Value)>,
}

impl Manifest {
    pub fn read(folders: &Folders, host: &Host, table: &Relation) -> Result<Manifest> {
        let catalog = Catalog::of(host);
        let (committed, mut pending, snapshot) = match &definition::spec(table)?.origin {
            Origin::Current => (
                catalog.under(Key::of(table.oid.0))?,
                PendingChanges::read(&host.view, table)?,
                None,
            ),
            &Origin::Snapshot(id) => (
                files_at(&catalog, table.oid, SnapshotId(id))?,
                PendingChanges::default(),
                Some(SnapshotId(id)),
            ),
            Origin::Outside { .. } => {
                return Err(Error::internal("outside files have no manifest"));
            }
        };
        let mut inlined = Vec::new();
        if SHARED_OIDS.contains(&table.oid.0) {
            let newest = catalog.last_snapshot()?.map(|snapshot| snapshot.id).unwrap_or_default();
            require_readable(host, table, snapshot.unwrap_or(newest))?;
            inlined = foreign_rows::files(&catalog, table, snapshot.unwrap_or(newest))?;
        }
        let folder = folders.place(&folders.of_table(host, table)?)?;
        let committed = committed.into_iter().filter(|file: &DataFile| {
            !pending.is_truncated && !pending.removed.contains_key(&file.stored.path)
        });
        let all = committed
            .map(|file| (file, true))
            .chain(pending.added.into_iter().map(|added| (added.file, false)));
        let listed = all.map(|(record, is_committed)| {
            let pending_deletes = pending.deleted.remove(&record.stored.path).unwrap_or_default();
            Ok(ListedFile {
                pending_deletes,
                is_committed,
                snapshot,
                ..ListedFile::new(folders, &folder, record)?
            })
        });
        let inlined = inlined.into_iter().map(|file| Ok(ListedFile::in_memory(file)));
        Ok(Manifest { files: listed.chain(inlined).collect::<Result<_>>()? })
    }

    /// Lists one file, or the Parquet files at any depth in a folder. Fails if there are none.
    pub fn of_path(host: &Host, place: &Place) -> Result<Manifest> {
        let mut places = vec![place.clone()];
        if wait(host.env(), place.is_folder())? {
            places = wait(host.env(), place.list())?;
            // Spark and similar programs leave their bookkeeping under such names.
            let is_hidden = |path: &str| path.split('/').any(|name| name.starts_with(['.', '_']));
            let is_data =
                |path: String| path.to_lowercase().ends_with(".parquet") && !is_hidden(&path);
            places.retain(|file| place.relative(file).is_some_and(is_data));
        }
        if places.is_empty() {
            // On S3 the path may be a file after all, which the keys are not allowed to read.
            let denial = wait(host.env(), place.head()).err();
            denial.filter(|error| error.code != SqlState::UNDEFINED_FILE).map_or(Ok(()), Err)?;
            return Err(err!(
                UNDEFINED_FILE,
                "folder \"{place}\" has no files that end in .parquet"
            ));
        }
        Ok(Manifest { files: places.into_iter().map(ListedFile::outside).collect() })
    }
}

/// Fails if a shared lake's table cannot be read. The SQL catalog can lag behind the lake's, and
/// another program may have written what Tarn cannot read.
fn require_readable(host: &Host, table: &Relation, snapshot: SnapshotId) -> Result<()> {
    let history = Catalog::of(host).get::<TableHistory>(Key::of(table.oid.0))?;
    let name = &table.name;
    let (LakeSpec { origin, revision, .. }, Some(history)) = (definition::spec(table)?, history)
    else {
        // Unless the table is newer than this view, it has been dropped and expired.
        let newest = Catalog::of(&host.newest()?).get::<TableHistory>(Key::of(table.oid.0))?;
        return if definition::spec(table)?.revision == 0 || newest.is_some() {
            Ok(())
        } else {
            Err(dropped(name))
        };
    };
    if let Some((_, what)) = history.refusals.iter().find(|(life, _)| life.includes(snapshot)) {
        bail!(FEATURE_NOT_SUPPORTED, "lake table \"{name}\" has {what}, which Tarn cannot read");
    }
    match origin {
        Origin::Current if history.life.end.is_some() => Err(dropped(name)),
        Origin::Current if history.revision > *revision => {
            Err(lost_race(format_args!("Lake table \"{name}\"")))
        }
        _ => Ok(()),
    }
}

fn dropped(name: &str) -> Error {
    err!(UNDEFINED_TABLE, "lake table \"{name}\" has been dropped by another node")
}

/// Returns the files as of a lake snapshot, each with the deletes that it had then.
fn files_at(catalog: &Catalog, table: Oid, snapshot: SnapshotId) -> Result<Vec<DataFile>> {
    // The snapshot may have expired since the statement was bound.
    catalog.commit_of(snapshot)?;
    let mut files = catalog.under::<DataFile>(Key::of(table.0))?;
    let mut deletes = Vec::new();
    deletes.extend(files.iter_mut().filter_map(|file| file.deletes.take()));
    for ended in catalog.under(Key::of(table.0))? {
        match ended {
            EndedFile::Data(file) => files.push(*file),
            EndedFile::Deletes(file) => deletes.push(file),
        }
    }
    files.retain(|file| file.stored.life.includes(snapshot));
    files.sort_by_key(|file| file.stored.id);
    let is_read = |file: &DeleteFile| !file.is_superseded && file.life().includes(snapshot);
    for deletes in deletes.into_iter().filter(is_read) {
        if let Ok(at) = files.binary_search_by_key(&deletes.data_file, |file| file.stored.id) {
            files[at].deletes = Some(deletes);
        }
    }
    Ok(files)
}

impl ListedFile {
    /// Lists a committed file of a table's folder, as it is in the newest snapshot.
    pub fn new(folders: &Folders, folder: &Place, record: DataFile) -> Result<ListedFile> {
        let place = |stored: &StoredFile| folders.file(folder, &stored.path);
        let file = ListedFile::outside(place(&record.stored)?);
        Ok(ListedFile {
            deletes: record.deletes.as_ref().map(|deletes| place(&deletes.stored)).transpose()?,
            record: Some(Arc::new(record)),
            is_committed: true,
            ..file
        })
    }

    pub(super) fn in_memory((place, record): (Place, DataFile)) -> ListedFile {
        ListedFile { record: Some(record.into()), ..ListedFile::outside(place) }
    }

    /// Returns the same file with its deleted rows too.
    pub fn whole(&self) -> ListedFile {
        ListedFile { deletes: None, pending_deletes: RoaringBitmap::new(), ..self.clone() }
    }

    /// Returns the DuckLake ids of the rows at some positions.
    pub fn row_ids(
        &self,
        host: &Host,
        footers: &Footers,
        positions: impl Iterator<Item = u32>,
    ) -> Result<Vec<u64>> {
        let start = self.record()?.row_id_start;
        Ok(match self.lineage(host, footers, ROW_ID_COLUMN)? {
            Some(ids) => positions.map(|position| ids[position as usize]).collect(),
            None => positions.map(|position| start + u64::from(position)).collect(),
        })
    }

    /// Reads one of the two columns of a file that has a lineage.
    pub fn lineage(
        &self,
        host: &Host,
        footers: &Footers,
        column: &str,
    ) -> Result<Option<Vec<u64>>> {
        let DataFile { stored, lineage: Some(_), .. } = self.record()? else { return Ok(None) };
        let values = wait(host.env(), integers(&self.place, stored, column, footers))?;
        let values = values.filter(|values| values.len() == stored.rows as usize);
        values
            .map(Some)
            .ok_or_else(|| damaged(&self.place, "it lacks the ids or the snapshots of its rows"))
    }

    pub fn outside(place: Place) -> ListedFile {
        let pending_deletes = RoaringBitmap::new();
        ListedFile {
            place,
            record: None,
            is_committed: false,
            deletes: None,
            snapshot: None,
            pending_deletes,
            constants: Vec::new(),
        }
    }

    pub fn record(&self) -> Result<&DataFile> {
        self.record.as_deref().ok_or_else(|| Error::internal("the file is not the lake's"))
    }

    /// Returns the file's path in the table's folder.
    pub fn path(&self) -> &str {
        self.record.as_ref().map_or("", |record| &record.stored.path)
    }

    pub async fn open(&self) -> Result<File> {
        File::open(
            self.place.clone(),
            self.record.as_ref().map(|record| record.stored.checksums.clone()),
        )
        .await
    }

    /// Returns the positions of all the file's deleted rows.
    pub async fn deleted(&self, footers: &Footers) -> Result<RoaringBitmap> {
        Ok(self.committed_deletes(footers).await? | &self.pending_deletes)
    }

    pub async fn committed_deletes(&self, footers: &Footers) -> Result<RoaringBitmap> {
        let Some(record) = &self.record else { return Ok(RoaringBitmap::new()) };
        let is_seen = |snapshot| self.snapshot.is_none_or(|newest| snapshot <= newest);
        let inlined = record.inlined_deletes.iter().filter(|(snapshot, _)| is_seen(*snapshot));
        let mut deleted: RoaringBitmap = inlined.map(|(_, position)| *position).collect();
        let last = record.lineage.as_ref().map_or(record.stored.life.begin, |lineage| lineage.last);
        let later = self.later_rows(&self.place, &record.stored, last, footers).await?;
        if let Some((DeleteFile { stored, .. }, place)) =
            record.deletes.as_ref().zip(self.deletes.as_ref())
        {
            let positions = integers(place, stored, POSITION_COLUMN, footers).await?;
            let positions = positions.ok_or_else(|| damaged(place, "it has no positions"))?;
            let later = self.later_rows(place, stored, stored.life.begin, footers).await?;
            deleted.extend(
                (0..)
                    .zip(positions)
                    .filter(|&(row, _)| !later.contains(row))
                    .map(|(_, position)| position as u32),
            );
        }
        Ok(deleted | later)
    }

    /// Returns the rows of a file that are newer than the snapshot, given the `last` snapshot that
    /// the catalog knows it to have. The catalog of a foreign lake need not know.
    async fn later_rows(
        &self,
        place: &Place,
        stored: &StoredFile,
        last: SnapshotId,
        footers: &Footers,
    ) -> Result<RoaringBitmap> {
        let Some(snapshot) = self.snapshot.filter(|&read| read < last || is_absolute(&stored.path))
        else {
            return Ok(RoaringBitmap::new());
        };
        let snapshots =
            integers(place, stored, SNAPSHOT_COLUMN, footers).await?.unwrap_or_default();
        Ok((0..)
            .zip(snapshots)
            .filter(|&(_, added)| added > snapshot.0)
            .map(|(row, _)| row)
            .collect())
    }

    pub fn deleted_now(&self, host: &Host, footers: &Footers) -> Result<RoaringBitmap> {
        wait(host.env(), self.deleted(footers))
    }
}

/// Reads one of DuckLake's own columns, if the file has it.
pub async fn integers(
    place: &Place,
    stored: &StoredFile,
    name: &str,
    footers: &Footers,
) -> Result<Option<Vec<u64>>> {
    let file = File::open(place.clone(), Some(stored.checksums.clone())).await?;
    let footer = footers.of(&file).await?;
    let Some(column) = footer.columns.iter().position(|column| column.name == name) else {
        return Ok(None);
    };
    let wanted =
        vec![WantedColumn { source: ValueSource::Column(column), sql: SqlType::plain(Type::INT8) }];
    let read = Arc::new(FileRead { footer, file, wanted, deleted: RoaringBitmap::new() });
    let mut all = Vec::new();
    for (group, rows) in read.footer.groups().enumerate().filter(|(_, rows)| !rows.is_empty()) {
        let chosen = read.candidates(group, rows.clone(), &[])?;
        let mut batches = read.clone().fetch(group, rows, &chosen).await?;
        while let Some((_, vectors)) = batches.advance()? {
            all.extend(
                vectors[0]
                    .as_primitive::<Int64Type>()
                    .values()
                    .iter()
                    .map(|&integer| integer as u64),
            );
        }
    }
    Ok(Some(all))
}
