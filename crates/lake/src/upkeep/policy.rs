//! Which files are worth merging, and which may be.

use crate::parquet::lake_type::LakeType;
use std::collections::BTreeMap;

use crate::catalog::records::{ColumnVersion, DataFile, Lifespan, SnapshotId, TableHistory};
use crate::write::load::FILE_BYTES;

/// Fewer files than this are left as they are.
const FILES_MIN: usize = 4;
const FILES_MAX: usize = 1000;
/// A file this small costs more to open than to write again.
const TINY_BYTES: u64 = 256 << 10;
/// A file is rewritten once one row in so many has been deleted, and at least `DELETED_MIN`.
const DELETED_ONE_IN: u32 = 4;
const DELETED_MIN: u32 = 1000;

/// Returns whether a file can be written again with the table's present columns, and still give
/// every lake snapshot from the `oldest` on what it gave before.
pub fn is_mergeable(history: &TableHistory, file: &DataFile, oldest: SnapshotId) -> bool {
    let is_kept = |old: &ColumnVersion| {
        let is_same = |new: &ColumnVersion| {
            ColumnVersion { name: old.name.clone(), is_nullable: old.is_nullable, ..new.clone() }
                == *old
        };
        history.columns.iter().any(|(life, new)| life.end.is_none() && is_same(new))
    };
    let is_needed = |life: &Lifespan| life.end.is_some_and(|end| end > file.stored.life.begin);
    let shows_deleted_rows =
        file.deletes.as_ref().is_some_and(|deletes| deletes.stored.life.begin > oldest);
    let would_change = |column: &ColumnVersion| match column.lake {
        LakeType::Unreadable => true,
        // Another program's file may have digits, or a layout, that Tarn's values lack.
        LakeType::Timestamp(9) | LakeType::Nested(_) if file.mapping.is_some() => true,
        // Renaming a label deletes the rows that have the old one, which Tarn then no longer knows.
        _ => shows_deleted_rows && has_enum(column),
    };
    // A rewritten file's rows are older than its lifespan says, and a merge would forget that.
    file.origins.is_empty()
        && history
            .columns
            .iter()
            .all(|(life, old)| !would_change(old) && (!is_needed(life) || is_kept(old)))
}

fn has_enum(column: &ColumnVersion) -> bool {
    column.enumeration.is_some() || column.parts.iter().any(has_enum)
}

/// Returns the groups of a table's files that are due for a merge.
pub fn due(files: Vec<DataFile>) -> Vec<Vec<DataFile>> {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    files
        .into_iter()
        .for_each(|file| partitions.entry(file.partition_values.clone()).or_default().push(file));
    let mut groups = Vec::new();
    for mut files in partitions.into_values() {
        files.sort_by_key(|file| file.stored.checksums.bytes);
        let sizes = Vec::from_iter(files.iter().map(|file| file.stored.checksums.bytes));
        let larger = files.split_off(smallest_due(&sizes));
        files.sort_by_key(|file| file.row_id_start);
        groups.extend(Some(files).filter(|files| !files.is_empty()));
        groups.extend(larger.into_iter().filter(is_sparse).map(|file| vec![file]));
    }
    groups
}

/// Returns how many of the smallest files to merge, given the sizes in order. A file is taken only
/// if the others are together as large, so a row is rewritten a logarithmic number of times.
fn smallest_due(sizes: &[u64]) -> usize {
    let (mut total, mut count) = (0, 0);
    for (index, &size) in sizes.iter().enumerate().take(FILES_MAX) {
        if size >= FILE_BYTES / 2 || total >= FILE_BYTES {
            break;
        }
        if size <= total.max(TINY_BYTES) && index + 1 >= FILES_MIN {
            count = index + 1;
        }
        total += size;
    }
    count
}

fn is_sparse(file: &DataFile) -> bool {
    let deleted = file.deletes.as_ref().map_or(0, |deletes| deletes.stored.rows);
    deleted >= DELETED_MIN.max(file.stored.rows / DELETED_ONE_IN)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;

    #[test]
    fn a_large_file_is_not_rewritten_for_small_ones() {
        assert_eq!(smallest_due(&[900, 900, 900]), 0);
        assert_eq!(smallest_due(&[900, 900, 900, 50 * MB]), 0);
        assert_eq!(smallest_due(&[900, 900, 900, 9000, 50 * MB]), 4);
        assert_eq!(smallest_due(&[900, 20 * MB, 30 * MB, 50 * MB, 200 * MB]), 4);
    }

    #[test]
    fn a_steady_trickle_leaves_few_files_and_few_rewrites() {
        let (mut sizes, mut written) = (Vec::new(), 0);
        for _ in 0..10_000 {
            sizes.push(MB / 10);
            sizes.sort_unstable();
            let merged: u64 = sizes.drain(..smallest_due(&sizes)).sum();
            sizes.extend(Some(merged).filter(|&size| size > 0));
            written += merged;
            assert!(sizes.len() <= 24, "{sizes:?}");
        }
        assert!(written <= 10 * 1000 * MB);
    }
}
