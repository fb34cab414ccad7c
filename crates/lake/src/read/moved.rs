//! Finding a row by its DuckLake id, after a flush or a merge has moved it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use tarn_sql::lake::Host;
use tarn_types::Result;

use super::manifest::ListedFile;
use crate::catalog::lineage::ROW_ID_COLUMN;
use crate::parquet::footer::Footers;

/// The ids and the positions of the rows of each file that has been searched, in the order of the ids.
#[derive(Default)]
pub struct MovedRows(BTreeMap<String, Vec<(u64, u32)>>);

impl MovedRows {
    /// Returns which of the files has a row, and at which position.
    pub fn find<'a>(
        &mut self,
        host: &Host,
        footers: &Footers,
        files: impl IntoIterator<Item = &'a ListedFile>,
        id: u64,
    ) -> Result<Option<(&'a ListedFile, u32)>> {
        for file in files {
            if !file.record()?.lineage.as_ref().is_some_and(|lineage| lineage.row_ids.contains(&id))
            {
                continue;
            }
            let rows = match self.0.entry(file.path().to_owned()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let ids = file.lineage(host, footers, ROW_ID_COLUMN)?.unwrap_or_default();
                    let mut rows: Vec<_> = ids.into_iter().zip(0..).collect();
                    rows.sort_unstable();
                    unknown.insert(rows)
                }
            };
            if let Ok(at) = rows.binary_search_by_key(&id, |row| row.0) {
                return Ok(Some((file, rows[at].1)));
            }
        }
        Ok(None)
    }
}
