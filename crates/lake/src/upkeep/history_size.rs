//! How much of the data folder's disk the lake's history takes.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use tarn_catalog::Database;
use tarn_mvcc::View;
use tarn_types::Result;

use crate::catalog::records::{EndedFile, ScheduledFile, TableHistory};
use crate::catalog::store::Catalog;
use crate::lake::Lake;
use crate::storage::location::Location;

/// Adds up the files that are no longer part of any table. A shared lake's history is also other
/// nodes', so it does not count.
pub fn history_bytes(lake: &Lake, view: &View, database: &Database) -> Result<u64> {
    if lake.links.of(database.oid).is_some() {
        return Ok(0);
    }
    let catalog = Catalog::new(view, database);
    let tables = catalog.all::<TableHistory>()?;
    let storages: BTreeMap<_, _> = tables.iter().map(|table| (table.oid, table.storage)).collect();
    let mut files = BTreeMap::new();
    for ended in catalog.all::<EndedFile>()? {
        let stored = ended.stored();
        files.extend(
            storages
                .get(&stored.table)
                .map(|&storage| ((stored.table, stored.path.clone()), storage)),
        );
    }
    for ScheduledFile { table, storage, path, .. } in catalog.all()? {
        files.insert((table, path), storage);
    }

    let data_folder = lake.folders.root(&Location::inside(database))?;
    let device = fs::metadata(data_folder.to_string()).ok().map(|folder| folder.dev());
    let mut bytes = 0;
    for ((table, path), storage) in files {
        let location = lake.folders.home(&catalog, database, storage)?.of_table(table).join(&path);
        let place = lake.folders.place(&location).ok().filter(|place| place.is_on_disk());
        let file = place.and_then(|place| fs::metadata(place.to_string()).ok());
        bytes += file.filter(|file| Some(file.dev()) == device).map_or(0, |file| file.len());
    }
    Ok(bytes)
}
