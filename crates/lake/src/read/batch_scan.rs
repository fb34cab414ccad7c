//! Scanning a table for the batch engine.

use std::sync::Arc;

use futures::stream::{self, StreamExt, TryStreamExt};
use tarn_batch::{Decimal, Form, LakeTables, Parts, ScanShape, ScanShare};
use tarn_catalog::Relation;
use tarn_sql::lake::batch::decline;
use tarn_sql::lake::{Host, Test};
use tarn_types::{Result, Value};

use super::plan::{Projected, ScanPlan};
use super::reader::Reader;
use super::row_group::BatchScan;
use crate::parquet::footer::Footers;

impl LakeTables for Reader {
    type Scan = ScanPlan;

    fn list(
        &self,
        host: &Host,
        table: &Relation,
        positions: &[usize],
        tests: &[(usize, Test)],
    ) -> Result<ScanPlan> {
        self.plan(host, table, positions, tests)
    }

    fn forms(&self, plan: &ScanPlan) -> Result<Vec<Form>> {
        if !plan.columns.iter().all(Projected::has_vector) {
            return Err(decline("a default that has no vector"));
        }
        Ok((0..plan.columns.len()).map(|column| form_in_files(plan, column)).collect())
    }

    fn read(&self, plan: Arc<ScanPlan>, shape: ScanShape, share: Option<ScanShare>) -> Parts {
        let scan = BatchScan { plan, shape, cache: self.columns.clone() };
        file_parts(Arc::new(scan), self.footers.clone(), share)
    }
}

/// Returns the narrowest form for a column. The statistics often show that a decimal's products fit
/// in 64 bits.
fn form_in_files(plan: &ScanPlan, column: usize) -> Form {
    match Form::of_type(plan.columns[column].sql) {
        Form::Decimal(Decimal { scale, bound }) => {
            let magnitude = |value: Value| {
                let unscaled = value.as_numeric().ok().and_then(|number| number.unscaled(scale));
                unscaled.map_or(bound, i128::unsigned_abs)
            };
            let known = plan.extremes(column).map(magnitude).max();
            Form::Decimal(Decimal { scale, bound: known.unwrap_or(0).min(bound) })
        }
        form => form,
    }
}

fn file_parts(scan: Arc<BatchScan>, footers: Arc<Footers>, share: Option<ScanShare>) -> Parts {
    let open = move |file: usize| {
        let scan = scan.clone();
        let footers = footers.clone();
        async move {
            let Some((_, listed)) = scan.plan.files.get(file) else { return Ok(None) };
            let read = scan.plan.open(listed, &footers).await?;
            let groups = read.footer.groups().enumerate();
            let groups: Vec<_> = groups
                .filter(|(group, _)| share.is_none_or(|share| share.has(file, *group)))
                .collect();
            let parts = groups.into_iter().map(move |(group, rows)| {
                Ok(stream::once(scan.clone().read(read.clone(), group, rows)).try_flatten().boxed())
            });
            Result::<_>::Ok(Some((stream::iter(parts), file + 1)))
        }
    };
    stream::try_unfold(0, open).try_flatten().boxed()
}
