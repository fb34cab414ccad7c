//! Counting the scans of one execution, for the statistics of tables and indexes.

use std::sync::Arc;

use smallvec::SmallVec;
use tarn_catalog::Oid;

use crate::transaction::Context;

/// The counts go to the session when the tally is dropped.
#[derive(Default)]
pub(super) struct Tally {
    context: Option<Arc<Context>>,
    entries: SmallVec<[Entry; 2]>,
}

struct Entry {
    relation: Oid,
    is_index: bool,
    scans: u64,
    rows: u64,
}

impl Tally {
    /// Counts a scan of a table or an index, and returns the place for its rows.
    pub fn start(&mut self, context: &Arc<Context>, relation: Oid, is_index: bool) -> usize {
        self.context.get_or_insert_with(|| context.clone());
        let place =
            self.entries.iter().position(|entry| entry.relation == relation).unwrap_or_else(|| {
                self.entries.push(Entry { relation, is_index, scans: 0, rows: 0 });
                self.entries.len() - 1
            });
        self.entries[place].scans += 1;
        place
    }

    #[inline]
    pub fn add_rows(&mut self, place: usize, rows: u64) {
        self.entries[place].rows += rows;
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let Some(context) = &self.context else { return };
        context.connection.count(|usage| {
            for entry in &self.entries {
                let relation = usage.relations.entry(entry.relation).or_default();
                relation.scans += entry.scans;
                relation.rows_read += entry.rows;
                relation.last_scan = Some(context.started);
                usage.database.returned += entry.rows;
                usage.database.fetched += if entry.is_index { entry.rows } else { 0 };
            }
        });
    }
}
