//! The files that a lake keeps, live or ended.

use std::collections::BTreeMap;

use tarn_catalog::Database;
use tarn_types::{Error, Result};

use crate::catalog::records::{DataFile, EndedFile, StoredFile, TableHistory};
use crate::catalog::store::Catalog;
use crate::lake::Lake;
use crate::storage::place::Place;

impl Lake {
    /// Lists the files that any lake snapshot reads, each with where it is.
    pub fn listed_files(
        &self,
        catalog: &Catalog,
        database: &Database,
    ) -> Result<Vec<(Place, StoredFile)>> {
        let mut folders = BTreeMap::new();
        for TableHistory { oid, storage, .. } in catalog.all()? {
            folders.insert(oid, self.folders.home(catalog, database, storage)?.of_table(oid));
        }
        let live = catalog.all::<DataFile>()?.into_iter();
        let live = live
            .flat_map(|file| [Some(file.stored), file.deletes.map(|deletes| deletes.stored)])
            .flatten();
        let ended = catalog.all::<EndedFile>()?.into_iter().map(|file| file.stored().clone());
        let locate = |stored: StoredFile| {
            let folder =
                folders.get(&stored.table).ok_or_else(|| Error::internal("a file has no table"))?;
            Ok((self.folders.file(&self.folders.place(folder)?, &stored.path)?, stored))
        };
        live.chain(ended).map(locate).collect()
    }
}
