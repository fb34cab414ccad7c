//! What all the scans of a data folder share.

use super::inline;
use std::sync::Arc;

use tarn_catalog::Relation;
use tarn_mvcc::Engine;
use tarn_sql::lake::{Host, Test};
use tarn_types::Result;

use super::column_cache::ColumnCache;
use super::manifest::{ListedFile, Manifest};
use super::plan::ScanPlan;
use super::row_scan::RowScan;
use crate::catalog::folders::Folders;
use crate::catalog::records::DataFile;
use crate::parquet::footer::Footers;

#[derive(Clone)]
pub struct Reader {
    pub folders: Arc<Folders>,
    pub footers: Arc<Footers>,
    pub columns: Arc<ColumnCache>,
}

impl Reader {
    /// `memory` is the whole memory budget.
    pub fn new(engine: &Engine, folders: Arc<Folders>, memory: usize) -> Reader {
        let footers = Arc::new(Footers::new(memory / 32));
        Reader { folders, footers, columns: Arc::new(ColumnCache::new(engine)) }
    }

    /// Plans a scan of the files that the host's view sees.
    pub fn plan(
        &self,
        host: &Host,
        table: &Relation,
        positions: &[usize],
        tests: &[(usize, Test)],
    ) -> Result<ScanPlan> {
        let mut manifest = Manifest::read(&self.folders, host, table)?;
        manifest.files.extend(inline::file(host, table, positions)?);
        let plan = ScanPlan::new(manifest, table, positions, tests)?;
        let files = plan.files.iter().filter_map(|(_, file)| file.record.as_ref());
        host.count_scan(table.oid, files.map(|file| u64::from(file.stored.rows)).sum());
        Ok(plan)
    }

    pub fn bytes(&self, host: &Host, table: &Relation) -> Result<u64> {
        let files = Manifest::read(&self.folders, host, table)?.files;
        Ok(files
            .iter()
            .filter_map(|file| file.record.as_ref())
            .map(|file| file.stored.checksums.bytes)
            .sum::<u64>()
            + inline::size(host, table)?.1)
    }

    /// Lists one file of a table, as it is in the newest snapshot.
    pub fn listed(&self, host: &Host, table: &Relation, record: DataFile) -> Result<ListedFile> {
        let folder = self.folders.place(&self.folders.of_table(host, table)?)?;
        ListedFile::new(&self.folders, &folder, record)
    }

    pub fn rows(&self, host: Host, plan: ScanPlan) -> RowScan {
        RowScan::new(host, plan, self.footers.clone())
    }
}
