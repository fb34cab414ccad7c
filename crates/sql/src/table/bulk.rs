//! What only a row table can do: deleting many rows at once.

use tarn_catalog::IntoSql;
use tarn_mvcc::{Admission, Locked, RowLock, Wait};
use tarn_types::Result;

use super::evaluator::RowEvaluator;
use super::{RowId, wide};

impl RowEvaluator {
    /// Returns which of many rows surely have no holder for now. The ids must rise strictly.
    pub fn find_free(&self, rows: &[RowId]) -> Result<Vec<bool>> {
        with_keys(rows, |keys| self.transaction().find_free(self.table.space, keys).sql())
    }

    /// Locks a row if it is still there. Returns false if that would take a wait.
    pub fn try_lock(&self, row: RowId, lock: RowLock) -> Result<bool> {
        let space = self.table.space;
        let locked = self.transaction().lock_row(&self.view, space, &row.key(), lock, Wait::GiveUp);
        Ok(!matches!(locked.sql()?, Locked::Busy))
    }

    /// Deletes those of many rows that nobody has locked, or changed since the snapshot, and returns
    /// which they were. The ids must rise strictly. A row that keeps values apart is left.
    pub fn delete_untouched(&self, rows: &[RowId]) -> Result<Vec<bool>> {
        let RowEvaluator { view, table, .. } = self;
        let has_annex = view.untracked().scan_all(table.space.annex()).advance().sql()?.is_some();
        let admission = has_annex.then_some(wide::is_whole as Admission);
        with_keys(rows, |keys| {
            self.transaction().delete_untouched(view, table.space, keys, admission).sql()
        })
    }
}

fn with_keys<T>(rows: &[RowId], work: impl FnOnce(&[&[u8]]) -> T) -> T {
    let keys: Vec<_> = rows.iter().map(|row| row.key()).collect();
    work(&Vec::from_iter(keys.iter().map(|key| &key[..])))
}
