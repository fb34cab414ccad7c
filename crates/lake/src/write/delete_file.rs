//! Writing delete files, and reading which snapshot deleted each row.

use roaring::RoaringBitmap;
use tarn_batch::BATCH_ROWS;
use tarn_catalog::Relation;
use tarn_sql::lake::Host;
use tarn_types::{Result, Value};

use super::new_file::{FinishedFile, NewFile};
use super::writer::Writer;
use crate::catalog::key::Key;
use crate::catalog::lineage::{SNAPSHOT_COLUMN, SNAPSHOT_FIELD};
use crate::catalog::records::{DeleteFile, EndedFile, SnapshotId};
use crate::catalog::store::Catalog;
use crate::network::wait;
use crate::parquet::lake_type::LakeType;
use crate::parquet::schema::ParquetColumn;
use crate::parquet::write::{Encoder, WriteOptions};
use crate::read::manifest::{self, ListedFile, POSITION_COLUMN};
use crate::read::reader::Reader;

/// DuckLake's columns, with their field ids.
const COLUMNS: [(&str, i32, LakeType); 3] = [
    ("file_path", i32::MAX - 1, LakeType::Varchar),
    (POSITION_COLUMN, i32::MAX - 2, LakeType::Int(64)),
    (SNAPSHOT_COLUMN, SNAPSHOT_FIELD.0 as i32, LakeType::Int(64)),
];

/// Writes positions in a data file, in order. Their snapshots are written too if `is_dated`.
pub fn write(
    writer: &Writer,
    host: &Host,
    table: &Relation,
    data_file: &ListedFile,
    rows: impl Iterator<Item = (u32, SnapshotId)>,
    is_dated: bool,
) -> Result<FinishedFile> {
    let column = |&(name, id, lake): &(&str, _, LakeType)| ParquetColumn {
        name: name.into(),
        id: Some(id),
        lake,
        sql: lake.sql(),
    };
    let columns = COLUMNS[..if is_dated { 3 } else { 2 }].iter().map(column);
    let mut encoder = Encoder::new(columns.collect(), &WriteOptions::default())?;
    let mut file = NewFile::begin(writer, host, table, "delete", ("", "-delete"))?;
    let path = Value::from(data_file.place.to_string());
    let mut rows =
        rows.map(|(position, snapshot)| (Value::from(position), Value::from(snapshot))).peekable();
    while rows.peek().is_some() {
        host.env().check()?;
        let (positions, snapshots): (Vec<_>, Vec<_>) = rows.by_ref().take(BATCH_ROWS).unzip();
        let batch = [vec![path.clone(); positions.len()], positions, snapshots];
        file.upload.write(host.env(), &encoder.write(&batch)?)?;
    }
    file.upload.write(host.env(), &encoder.finish()?)?;
    file.finish(&writer.reader, host)
}

/// Returns the delete files that DuckLake's tables list for a data file, oldest first.
pub fn predecessors(host: &Host, data_file: &ListedFile) -> Result<Vec<DeleteFile>> {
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
pub fn dated_rows(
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
