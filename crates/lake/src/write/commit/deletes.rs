//! Writing the delete file of a data file.
//!
//! The delete file has all the rows that were ever deleted from the data file. DuckDB's change feed
//! reports every row of every delete file that the catalog lists. So a file that has predecessors
//! says which snapshot deleted each row, and is listed in their place.
//!
//! A commit learns its snapshot id only under the pre-commit lock. It writes the file before that,
//! with a guess, and again under the lock if another commit has taken that id.

use roaring::RoaringBitmap;
use tarn_batch::BATCH_ROWS;
use tarn_catalog::Relation;
use tarn_sql::lake::Host;
use tarn_types::{Result, Value};

use crate::catalog::key::Key;
use crate::catalog::records::{DeleteFile, EndedFile, FileId, SnapshotId};
use crate::catalog::store::Catalog;
use crate::network::wait;
use crate::parquet::lake_type::LakeType;
use crate::parquet::schema::ParquetColumn;
use crate::parquet::write::{Encoder, WriteOptions};
use crate::read::manifest::{self, ListedFile, POSITION_COLUMN, SNAPSHOT_COLUMN};
use crate::read::reader::Reader;
use crate::write::new_file::{FinishedFile, NewFile};
use crate::write::writer::Writer;

/// DuckLake's columns, with their field ids.
const COLUMNS: [(&str, i32, LakeType); 3] = [
    ("file_path", i32::MAX - 1, LakeType::Varchar),
    (POSITION_COLUMN, i32::MAX - 2, LakeType::Int(64)),
    (SNAPSHOT_COLUMN, i32::MAX - 108, LakeType::Int(64)),
];

#[derive(Clone)]
pub struct NewDeletes {
    pub file: FinishedFile,
    /// The first snapshot that the file names, if it names any.
    pub since: Option<SnapshotId>,
    pub predecessors: Vec<FileId>,
    data_file: ListedFile,
    guess: SnapshotId,
}

impl NewDeletes {
    pub fn write(
        writer: &Writer,
        host: &Host,
        table: &Relation,
        data_file: ListedFile,
        deleted: &RoaringBitmap,
        guess: SnapshotId,
    ) -> Result<NewDeletes> {
        let predecessors = predecessors(host, &data_file)?;
        let since = predecessors.first().map(|first| first.life().begin);
        let mut earlier =
            earlier_rows(&writer.reader, host, table, &predecessors)?.into_iter().peekable();
        let column = |&(name, id, lake): &(&str, _, LakeType)| ParquetColumn {
            name: name.into(),
            id: Some(id),
            lake,
            sql: lake.sql(),
        };
        let columns = COLUMNS[..if since.is_some() { 3 } else { 2 }].iter().map(column);
        let mut encoder = Encoder::new(columns.collect(), &WriteOptions::default())?;
        let mut file = NewFile::begin(writer, host, table, "delete", ("", "-delete"))?;
        let path = Value::from(data_file.place.to_string());
        let mut left = deleted.iter();
        while left.len() > 0 {
            host.env().check()?;
            let positions: Vec<_> = left.by_ref().take(BATCH_ROWS).collect();
            let snapshots = positions.iter().map(|&position| {
                let known = earlier.next_if(|&(known, _)| known == position);
                known.map_or(guess, |(_, snapshot)| snapshot).into()
            });
            let batch = [
                vec![path.clone(); positions.len()],
                positions.iter().copied().map(Value::from).collect(),
                snapshots.collect(),
            ];
            file.upload.write(host.env(), &encoder.write(&batch)?)?;
        }
        file.upload.write(host.env(), &encoder.finish()?)?;
        let predecessors = predecessors.iter().map(|file| file.stored.id).collect();
        Ok(NewDeletes {
            file: file.finish(&writer.reader, host)?,
            since,
            predecessors,
            data_file,
            guess,
        })
    }

    /// Writes the file again if it names the wrong snapshot. The first file keeps its intent open,
    /// and so is removed.
    pub fn numbered(
        self,
        writer: &Writer,
        host: &Host,
        table: &Relation,
        snapshot: SnapshotId,
    ) -> Result<NewDeletes> {
        if self.since.is_none() || self.guess == snapshot {
            return Ok(self);
        }
        let deleted = self.data_file.deleted_now(host, &writer.reader.footers)?;
        NewDeletes::write(writer, host, table, self.data_file, &deleted, snapshot)
    }
}

/// Returns the delete files that DuckLake's tables list for a data file, oldest first.
fn predecessors(host: &Host, data_file: &ListedFile) -> Result<Vec<DeleteFile>> {
    let Some(last) = data_file.record()?.deletes.clone() else { return Ok(Vec::new()) };
    let mut all = Vec::new();
    if last.since.is_none() {
        for ended in Catalog::of(host).under(Key::of(last.stored.table.0))? {
            if let EndedFile::Deletes(file) = ended
                && file.data_file == last.data_file
                && !file.is_superseded
            {
                all.push(file);
            }
        }
    }
    all.push(last);
    Ok(all)
}

/// Returns the positions in these delete files, in order, each with the snapshot that deleted it.
fn earlier_rows(
    reader: &Reader,
    host: &Host,
    table: &Relation,
    files: &[DeleteFile],
) -> Result<Vec<(u32, SnapshotId)>> {
    let mut seen = RoaringBitmap::new();
    let mut rows = Vec::new();
    for DeleteFile { stored, .. } in files {
        let place =
            reader.folders.place(&reader.folders.of_table(host, table)?.join(&stored.path))?;
        let read =
            |name| wait(host.env(), manifest::integers(&place, stored, name, &reader.footers));
        let snapshots = read(SNAPSHOT_COLUMN)?.into_iter().flatten().map(SnapshotId);
        let snapshots = snapshots.chain(std::iter::repeat(stored.life.begin));
        let positions =
            read(POSITION_COLUMN)?.into_iter().flatten().map(|position| position as u32);
        rows.extend(positions.zip(snapshots).filter(|&(position, _)| seen.insert(position)));
    }
    rows.sort_unstable();
    Ok(rows)
}
