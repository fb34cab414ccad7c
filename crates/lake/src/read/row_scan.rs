//! Scanning a table for the row executor.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use roaring::bitmap::IntoIter;
use tarn_batch::vector;
use tarn_sql::lake as sql;
use tarn_sql::lake::{Batch, Host};
use tarn_types::Result;

use super::plan::{Projected, ScanPlan, row_id};
use crate::network::wait;
use crate::parquet::footer::Footers;
use crate::parquet::read::{FileRead, RowGroupDecoder, ValueSource};

/// Runs a plan on the caller's thread, for the row executor.
pub struct RowScan {
    /// The host's view keeps the files from being erased.
    host: Host,
    plan: ScanPlan,
    footers: Arc<Footers>,
    next_file: usize,
    /// The file that is being read, with its position in the manifest.
    file: Option<(usize, Arc<FileRead>)>,
    /// The file's row groups that are left, last first.
    groups: Vec<(usize, Range<u32>)>,
    group: Option<(RowGroupDecoder, IntoIter)>,
    /// The vectors that were decoded last, and the runs of their rows that are left.
    vectors: Vec<Option<ArrayRef>>,
    runs: std::vec::IntoIter<Range<usize>>,
}

impl RowScan {
    pub fn new(host: Host, plan: ScanPlan, footers: Arc<Footers>) -> RowScan {
        RowScan {
            host,
            plan,
            footers,
            next_file: 0,
            file: None,
            groups: Vec::new(),
            group: None,
            vectors: Vec::new(),
            runs: Default::default(),
        }
    }

    /// Fetches the next row group that may match. Returns false when there are no more.
    async fn next_group(&mut self) -> Result<bool> {
        loop {
            self.host.env().check()?;
            if let Some((_, read)) = &self.file
                && let Some((group, rows)) = self.groups.pop()
            {
                let chosen = read.candidates(group, rows.clone(), &self.plan.tests)?;
                if !chosen.is_empty() {
                    self.group =
                        Some((read.clone().fetch(group, rows, &chosen).await?, chosen.into_iter()));
                    return Ok(true);
                }
            } else if let Some((index, listed)) = self.plan.files.get(self.next_file) {
                let read = self.plan.open(listed, &self.footers).await?;
                self.groups = read.footer.groups().enumerate().collect();
                self.groups.reverse();
                self.file = Some((*index, read));
                self.next_file += 1;
            } else {
                return Ok(false);
            }
        }
    }
}

impl sql::Scan for RowScan {
    fn advance(&mut self) -> Result<Option<Batch>> {
        loop {
            if let (Some((file, read)), Some((batches, positions))) = (&self.file, &mut self.group)
            {
                if let Some(run) = self.runs.next() {
                    let rows = positions.take(run.len()).map(|position| row_id(*file, position));
                    let values = |(at, column): (usize, &Projected)| match (
                        &self.vectors[at],
                        &read.wanted[at].source,
                    ) {
                        (Some(vector), _) => {
                            vector::to_values(column.sql, &vector.slice(run.start, run.len()))
                                .map_err(|error| column.blame(error, read))
                        }
                        (None, ValueSource::Constant(value)) => Ok(vec![value.clone(); run.len()]),
                        (None, _) => Ok(vec![column.missing.clone(); run.len()]),
                    };
                    let columns = self.plan.columns.iter().enumerate().map(values);
                    return Ok(Some(Batch {
                        rows: rows.collect(),
                        columns: columns.collect::<Result<_>>()?,
                    }));
                }
                if let Some((count, vectors)) = batches.advance_stored()? {
                    self.runs = self.plan.runs(count, &vectors).into_iter();
                    self.vectors = vectors;
                    continue;
                }
            }
            self.group = None;
            let host = self.host.clone();
            if !wait(host.env(), self.next_group())? {
                return Ok(None);
            }
        }
    }
}
