//! Writing the delete file of a data file.
//!
//! The delete file has all the rows that were ever deleted from the data file. DuckDB's change feed
//! reports every row of every delete file that the catalog lists. So a file that has predecessors
//! says which snapshot deleted each row, and is listed in their place.
//!
//! A commit learns its snapshot id only under the pre-commit lock. It writes the file before that,
//! with a guess, and again under the lock if another commit has taken that id.

use roaring::RoaringBitmap;
use tarn_catalog::Relation;
use tarn_sql::lake::Host;
use tarn_types::Result;

use crate::catalog::records::{FileId, SnapshotId};
use crate::read::manifest::ListedFile;
use crate::write::delete_file::{self, dated_rows, predecessors};
use crate::write::new_file::FinishedFile;
use crate::write::writer::Writer;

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
        // Unless the file dates its rows, DuckDB takes a lineage's snapshots for those of the deletes.
        let alone = data_file.record()?.lineage.as_ref().map(|_| guess);
        let since = predecessors.first().map(|first| first.life().begin).or(alone);
        let mut earlier =
            dated_rows(&writer.reader, host, table, &predecessors)?.into_iter().peekable();
        let dated = |position| {
            earlier.next_if(|&(known, _)| known == position).unwrap_or((position, guess))
        };
        let file = delete_file::write(
            writer,
            host,
            table,
            &data_file,
            deleted.iter().map(dated),
            since.is_some(),
        )?;
        let predecessors = predecessors.iter().map(|file| file.stored.id).collect();
        Ok(NewDeletes { file, since, predecessors, data_file, guess })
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
