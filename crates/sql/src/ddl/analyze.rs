//! Counting a table's rows and describing the values of its columns, from a sample whose size is bounded.

use crate::table::wide::Annex;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Bound;
use std::sync::Arc;
use tarn_catalog::ColumnDetails;
use tarn_catalog::ColumnMap;
use tarn_mvcc::LockMode;
use tarn_types::Type;

use foldhash::quality::FixedState;
use tarn_catalog::{IntoSql, Relation};
use tarn_mvcc::{Direction, Entry, View};
use tarn_types::{Result, Value, row};

use super::{DdlExecutor, wanted};
use crate::table::{RowId, decode};
use crate::transaction::Context;

/// The size of a sample, as in PostgreSQL.
const SAMPLE_ROWS_MAX: usize = 30_000;
/// Bounds the memory that the sample of a wide table takes.
const SAMPLE_VALUES_MAX: usize = 1 << 20;
const QUANTILES: usize = 101;
const COMMON_VALUES_MAX: usize = 100;
/// Quantiles are taken from at most this many values, of at most this size.
const KEPT_VALUES_MAX: usize = 4096;
const KEPT_VALUE_BYTES_MAX: usize = 256;

/// Analyzes all the columns of a table, which must be locked.
pub(crate) fn analyze_table(context: &Arc<Context>, table: &Relation) -> Result<()> {
    let positions = Vec::from_iter(table.live_columns().map(|(position, _)| position));
    DdlExecutor::new(context, &[]).analyze(table, &positions)
}

impl DdlExecutor<'_> {
    pub(super) fn analyze(self, table: &Relation, positions: &[usize]) -> Result<()> {
        let view = self.context.transaction.newest_view();
        let limit = SAMPLE_ROWS_MAX.min(SAMPLE_VALUES_MAX / positions.len().max(1));
        let (sample, rows) = match table.is_partitioned() {
            true => self.sample_partitions(&view, table, positions, limit)?,
            false => self.sample(&view, table, positions, limit)?,
        };

        let mut statistics = self.catalog.newest().statistics(table.oid)?.unwrap_or_default();
        statistics.rows = rows;
        statistics.distinct.resize(table.columns.len(), 0.0);
        statistics.nulls.resize(table.columns.len(), 0.0);
        statistics.quantiles.resize(table.columns.len(), Vec::new());
        statistics.details.resize(table.columns.len(), None);
        let fraction = sample.rows as f64 / rows;
        for column in sample.columns {
            statistics.details[column.position] =
                Some(column.details(sample.rows, table.columns[column.position].ty));
            let ColumnSample { position, hashes, kept, .. } = column;
            let nulls = sample.rows - hashes.len();
            statistics.nulls[position] = nulls as f64 / sample.rows.max(1) as f64;
            statistics.distinct[position] = estimate_distinct(hashes, fraction);
            statistics.quantiles[position] = quantiles(kept);
        }
        self.catalog.put_statistics(table.oid, Some(&statistics))
    }

    /// Returns a sample of at most about `limit` rows, and the number of all the rows.
    fn sample<'t>(
        self,
        view: &View,
        table: &'t Relation,
        positions: &[usize],
        limit: usize,
    ) -> Result<(Sample<'t>, f64)> {
        let mut sample = Sample::new(table, positions);
        let mut scan = view.scan_all(table.space);
        while sample.rows <= limit
            && let Some(entry) = scan.advance().sql()?
        {
            sample.add(view, entry)?;
        }
        let mut rows = sample.rows as f64;
        if sample.rows > limit {
            // A version chain in memory may belong to a new row or to a changed one, so the count
            // is exact only after a checkpoint.
            let size = self.context.engine().size(table.space).sql()?;
            rows = rows.max(size.current.max(size.chains) as f64);
            sample = Sample::new(table, positions);
            self.spread(&mut sample, view, limit as u64)?;
        }
        Ok((sample, rows))
    }

    /// Samples each partition in proportion to its size.
    fn sample_partitions<'t>(
        self,
        view: &View,
        table: &'t Relation,
        positions: &[usize],
        limit: usize,
    ) -> Result<(Sample<'t>, f64)> {
        let mut partitions = Vec::new();
        for partition in self.catalog.lock_descendants(table, LockMode::AccessShare)? {
            let size = self.context.engine().size(partition.space).sql()?;
            partitions.push((partition, size.current.max(size.chains).max(size.pending) as f64));
        }
        let total: f64 = partitions.iter().map(|(_, size)| size).sum();
        let mut all = Sample::new(table, positions);
        let mut rows = 0.0;
        for (partition, size) in partitions {
            let share = if total <= limit as f64 {
                limit
            } else {
                (limit as f64 * size / total).ceil() as usize
            };
            let own = ColumnMap::new(table, &partition)?.positions(positions);
            let (sample, own_rows) = self.sample(view, &partition, &own, share)?;
            all.rows += sample.rows;
            rows += own_rows;
            all.columns
                .iter_mut()
                .zip(sample.columns)
                .for_each(|(column, part)| column.merge(part));
        }
        Ok((all, rows))
    }

    /// Samples the rows that are at, or next after, pseudo-random row ids. Evenly spaced ids would
    /// never meet two neighbours, and so would miss the values that come in runs.
    fn spread(self, sample: &mut Sample, view: &View, count: u64) -> Result<()> {
        let space = sample.table.space;
        let end = |direction| {
            let mut scan = view.scan(space, (Bound::Unbounded, Bound::Unbounded), direction);
            scan.advance().sql()?.map_or(Ok(0), |entry| RowId::from_end(entry.key).map(|row| row.0))
        };
        let first = end(Direction::Forward)?;
        let last = end(Direction::Backward)?;
        let mut unseen = first;
        let offset = |step| FixedState::default().hash_one(step) % (last - first + 1);
        for offset in (0..count).map(offset).collect::<BTreeSet<_>>() {
            self.context.check()?;
            let start = RowId(unseen.max(first + offset)).key().to_vec();
            let mut scan =
                view.scan(space, (Bound::Included(start), Bound::Unbounded), Direction::Forward);
            let Some(entry) = scan.advance().sql()? else { break };
            unseen = RowId::from_end(entry.key)?.0 + 1;
            sample.add(view, entry)?;
        }
        Ok(())
    }
}

struct Sample<'a> {
    table: &'a Relation,
    wanted: Vec<bool>,
    values: Vec<Value>,
    rows: usize,
    columns: Vec<ColumnSample>,
}

#[derive(Default)]
struct ColumnSample {
    position: usize,
    /// The hashes of the values that are not null.
    hashes: Vec<u64>,
    kept: Vec<Value>,
    /// How many times `kept` has been halved by dropping every second value.
    halvings: u32,
    /// The bytes that the values keep outside themselves.
    bytes: usize,
}

impl<'a> Sample<'a> {
    fn new(table: &'a Relation, positions: &[usize]) -> Sample<'a> {
        let wanted = wanted(positions.iter().copied());
        let columns = positions
            .iter()
            .map(|&position| ColumnSample { position, ..Default::default() })
            .collect();
        Sample { table, values: vec![Value::Null; wanted.len()], wanted, rows: 0, columns }
    }

    fn add(&mut self, view: &View, entry: Entry) -> Result<()> {
        let annex = Annex { view, rows: self.table.space };
        decode(self.table, entry.value, &self.wanted, &mut self.values, annex)?;
        self.columns.iter_mut().for_each(|column| column.add(&self.values[column.position]));
        self.rows += 1;
        Ok(())
    }
}

impl ColumnSample {
    fn add(&mut self, value: &Value) {
        if value.is_null() {
            return;
        }
        if self.hashes.len().trailing_zeros() >= self.halvings
            && value.heap_bytes() <= KEPT_VALUE_BYTES_MAX
        {
            self.kept.push(value.clone());
        }
        if self.kept.len() == KEPT_VALUES_MAX {
            self.kept = self.kept.drain(..).step_by(2).collect();
            self.halvings += 1;
        }
        self.bytes += value
            .as_bytes()
            .map_or_else(|_| value.as_str().map_or(value.heap_bytes(), str::len), <[u8]>::len);
        self.hashes.push(FixedState::default().hash_one(value));
    }

    /// Adds the sample of another table, and thins the values of both to the same degree.
    fn merge(&mut self, other: ColumnSample) {
        let mut halvings = self.halvings.max(other.halvings);
        let thinned =
            |kept: Vec<Value>, done: u32| kept.into_iter().step_by(1 << (halvings - done));
        self.kept = thinned(std::mem::take(&mut self.kept), self.halvings)
            .chain(thinned(other.kept, other.halvings))
            .collect();
        if self.kept.len() >= KEPT_VALUES_MAX {
            self.kept = self.kept.drain(..).step_by(2).collect();
            halvings += 1;
        }
        self.halvings = halvings;
        self.bytes += other.bytes;
        self.hashes.extend(other.hashes);
    }

    fn details(&self, rows: usize, ty: Type) -> ColumnDetails {
        let mut order: Vec<_> = (0..self.kept.len()).collect();
        order.sort_by_key(|&at| &self.kept[at]);
        let mut groups: Vec<_> = order.chunk_by(|&a, &b| self.kept[a] == self.kept[b]).collect();
        groups.retain(|group| group.len() > 1);
        groups.sort_by_key(|group| Reverse(group.len()));
        groups.truncate(COMMON_VALUES_MAX);
        let mut common = Vec::new();
        groups.iter().for_each(|group| row::encode(&self.kept[group[0]..=group[0]], &mut common));
        let present = self.hashes.len() as f64;
        let count = self.kept.len() as f64;
        // Spearman's coefficient, between each value's place and its rank.
        let gaps: f64 =
            order.iter().enumerate().map(|(rank, &at)| (rank.abs_diff(at) as f64).powi(2)).sum();
        ColumnDetails {
            width: if ty.size() > 0 {
                ty.size().into()
            } else {
                1.0 + self.bytes as f64 / present.max(1.0)
            },
            common,
            frequencies: groups
                .iter()
                .map(|group| group.len() as f64 / count * present / rows as f64)
                .collect(),
            correlation: (count > 1.0).then(|| 1.0 - 6.0 * gaps / (count * (count * count - 1.0))),
        }
    }
}

/// Returns evenly spaced values from the least to the greatest, as a stored row.
fn quantiles(mut values: Vec<Value>) -> Vec<u8> {
    values.sort_unstable();
    let count = values.len().min(QUANTILES);
    let mut stored = Vec::new();
    for step in 0..count {
        let position = step * (values.len() - 1) / (count - 1).max(1);
        row::encode(&values[position..=position], &mut stored);
    }
    stored
}

/// Haas and Stokes' estimator, which PostgreSQL uses too: the more values were seen only once, the
/// more there are that were not seen. It is exact if the sampled `fraction` is one.
fn estimate_distinct(mut hashes: Vec<u64>, fraction: f64) -> f64 {
    if hashes.is_empty() {
        return 0.0;
    }
    hashes.sort_unstable();
    let groups = || hashes.chunk_by(u64::eq);
    let sampled = hashes.len() as f64;
    let seen = groups().count() as f64;
    let seen_once = groups().filter(|group| group.len() == 1).count() as f64;
    (sampled * seen / (sampled - seen_once + seen_once * fraction)).round()
}

#[cfg(test)]
mod tests {
    use super::estimate_distinct;

    #[test]
    fn distinct_values_are_scaled_only_if_some_may_be_unseen() {
        assert_eq!(estimate_distinct(vec![1, 2, 2, 3], 1.0), 3.0);
        assert_eq!(estimate_distinct((0..100).collect(), 0.01), 10_000.0);
        assert_eq!(estimate_distinct((0..100).map(|hash| hash % 5).collect(), 0.01), 5.0);
    }
}
