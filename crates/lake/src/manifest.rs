//! The files of a table, as one view sees them.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::executor::block_on;
use roaring::RoaringBitmap;
use tarn_sql::lake::{Host, LakeSpec, Oid, Origin, Table};
use tarn_types::{Error, Result, Type, err};

use crate::catalog::{Catalog, DataFile, DeleteFile, EndedFile, Key, SnapshotId, Stored};
use crate::error::damaged;
use crate::file::{File, Footers, Place, Read, Source, Wanted};
use crate::folders::Location;
use crate::lake::Lake;
use crate::lake_type::SqlType;
use crate::pending::Pending;

/// The column of a delete file that has the positions.
const POSITION_COLUMN: usize = 1;

/// The same view always gets the same files in the same order.
pub struct Manifest {
    pub files: Vec<Listed>,
}

#[derive(Clone)]
pub struct Listed {
    pub place: Place,
    /// `None` for a file outside the lake.
    pub record: Option<Arc<DataFile>>,
    pub is_committed: bool,
    /// The table's folder.
    folder: Place,
    /// The rows that the view's own transaction has deleted.
    pub pending_deletes: RoaringBitmap,
}

pub fn spec(table: &Table) -> Result<&LakeSpec> {
    table
        .lake
        .as_ref()
        .ok_or_else(|| err!(WRONG_OBJECT_TYPE, "\"{}\" is not a lake table", table.name))
}

pub fn folder(host: &Host, table: &Table) -> Result<Location> {
    // The view may be older than the table and its storage.
    let (catalog, storage) = (Catalog::of(&host.newest()?), Oid(spec(table)?.storage));
    Ok(Lake::of(host)?.folders.home(&catalog, host.database(), storage)?.of_table(table.oid))
}

impl Manifest {
    pub fn read(host: &Host, table: &Table) -> Result<Manifest> {
        let catalog = Catalog::of(host);
        let (committed, mut pending) = match &spec(table)?.origin {
            Origin::Current => {
                (catalog.under(Key::of(table.oid.0))?, Pending::read(&host.view, table)?)
            }
            &Origin::Snapshot(snapshot) => {
                (files_at(&catalog, table.oid, SnapshotId(snapshot))?, Pending::default())
            }
            Origin::Path(path) => return Manifest::of_path(&Place::existing(path)?),
        };
        let folder = Lake::of(host)?.folders.place(&folder(host, table)?)?;
        let committed = committed
            .into_iter()
            .filter(|it: &DataFile| !pending.removed.contains_key(&it.stored.path));
        let all = committed
            .map(|it| (it, true))
            .chain(pending.added.into_iter().map(|it| (it.file, false)));
        let listed = all.map(|(record, is_committed)| {
            Ok(Listed {
                place: folder.join(&record.stored.path)?,
                pending_deletes: pending.deleted.remove(&record.stored.path).unwrap_or_default(),
                record: Some(Arc::new(record)),
                is_committed,
                folder: folder.clone(),
            })
        });
        Ok(Manifest { files: listed.collect::<Result<_>>()? })
    }

    /// One file, or the Parquet files at any depth in a folder. There is at least one.
    pub fn of_path(place: &Place) -> Result<Manifest> {
        let mut places = vec![place.clone()];
        if place.is_folder() {
            places = place.list()?;
            // Spark and its kin leave their bookkeeping under such names.
            let is_hidden = |path: &str| path.split('/').any(|name| name.starts_with(['.', '_']));
            let is_data =
                |path: String| path.to_lowercase().ends_with(".parquet") && !is_hidden(&path);
            places.retain(|file| place.relative(file).is_some_and(is_data));
        }
        if places.is_empty() {
            return Err(err!(
                UNDEFINED_FILE,
                "folder \"{place}\" has no files that end in .parquet"
            ));
        }
        let listed = |file| Listed {
            place: file,
            record: None,
            is_committed: false,
            folder: place.clone(),
            pending_deletes: RoaringBitmap::new(),
        };
        Ok(Manifest { files: places.into_iter().map(listed).collect() })
    }
}

/// The files as of a lake snapshot, each with the deletes that it had then.
fn files_at(catalog: &Catalog, table: Oid, snapshot: SnapshotId) -> Result<Vec<DataFile>> {
    // It may have expired since the statement was bound.
    catalog.commit_of(snapshot)?;
    let (mut files, mut deletes) = (catalog.under::<DataFile>(Key::of(table.0))?, Vec::new());
    deletes.extend(files.iter_mut().filter_map(|file| file.deletes.take()));
    for ended in catalog.under(Key::of(table.0))? {
        match ended {
            EndedFile::Data(file) => files.push(file),
            EndedFile::Deletes(file) => deletes.push(file),
        }
    }
    files.retain(|file| file.stored.life.includes(snapshot));
    files.sort_by_key(|file| file.stored.id);
    for deletes in deletes.into_iter().filter(|it: &DeleteFile| it.stored.life.includes(snapshot)) {
        if let Ok(at) = files.binary_search_by_key(&deletes.data_file, |file| file.stored.id) {
            files[at].deletes = Some(deletes);
        }
    }
    Ok(files)
}

impl Listed {
    pub fn record(&self) -> Result<&DataFile> {
        self.record.as_deref().ok_or_else(|| Error::internal("the file is not the lake's"))
    }

    /// In the table's folder.
    pub fn path(&self) -> &str {
        self.record.as_ref().map_or("", |record| &record.stored.path)
    }

    pub async fn open(&self) -> Result<File> {
        File::open(self.place.clone(), self.record.as_ref().map(|it| it.stored.checksums.clone()))
            .await
    }

    /// The positions of all its deleted rows.
    pub async fn deleted(&self, footers: &Footers) -> Result<RoaringBitmap> {
        Ok(self.committed_deletes(footers).await? | &self.pending_deletes)
    }

    pub async fn committed_deletes(&self, footers: &Footers) -> Result<RoaringBitmap> {
        let mut deleted = RoaringBitmap::new();
        let Some(deletes) = self.record.as_ref().and_then(|record| record.deletes.as_ref()) else {
            return Ok(deleted);
        };
        let Stored { path, checksums, .. } = &deletes.stored;
        let file = File::open(self.folder.join(path)?, Some(checksums.clone())).await?;
        let wanted = vec![Wanted {
            source: Source::Column(POSITION_COLUMN),
            sql: SqlType::plain(Type::INT8),
        }];
        let read = Arc::new(Read {
            footer: footers.of(&file).await?,
            file,
            wanted,
            deleted: RoaringBitmap::new(),
        });
        for (group, rows) in read.footer.groups().enumerate() {
            let all = read.candidates(group, rows.clone(), &[]);
            let mut batches = read.clone().fetch(group, rows, &all).await?;
            while let Some((_, vectors)) = batches.advance()? {
                let positions =
                    vectors[0].as_primitive::<Int64Type>().values().iter().map(|&it| it as u32);
                deleted
                    .append(positions)
                    .map_err(|_| damaged(&read.file.place, "its positions are out of order"))?;
            }
        }
        Ok(deleted)
    }

    pub fn deleted_now(&self, lake: &Lake) -> Result<RoaringBitmap> {
        block_on(self.deleted(&lake.footers))
    }
}
