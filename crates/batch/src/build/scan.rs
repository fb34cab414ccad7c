//! Building a scan, with its filter.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use futures::stream::{StreamExt, TryStreamExt};
use tarn_plan::Slot;
use tarn_sql::lake::batch::{Scan, Source};
use tarn_types::{Error, Result};

use super::{Builder, Requirements};
use crate::column::record_batch::{self, paced};
use crate::operator::batch_stream::BatchStream;
use crate::operator::filter::Filter;
use crate::scan::feed::feed_parts;
use crate::scan::lake::LakeTables;
use crate::scan::parts::{Parts, ScanShape, read_ahead, share};
use crate::scan::rows::table_parts;

impl<T: LakeTables> Builder<'_, T> {
    pub fn scan(
        &mut self,
        scan: Scan,
        outputs: &[Slot],
        requirements: &Requirements,
    ) -> Result<BatchStream> {
        let forms =
            scan.columns.iter().map(|column| self.compiler(&[]).form_of(column.ty, column.typmod));
        let mut shape = ScanShape::new(forms);
        let parts = match scan.source {
            Source::Table(table) => table_parts(table, shape.clone()),
            Source::Feed(feed) => {
                let mailbox =
                    self.mailbox.clone().ok_or_else(|| Error::internal("a fragment has a feed"))?;
                feed_parts(feed, mailbox, shape.clone())
            }
            Source::Listed(at) => {
                self.files(self.listed_scans[at].clone(), &mut shape, requirements)?
            }
            Source::Files { host, table, positions, tests } => {
                let listed = self.engine.tables.list(&host, &table, &positions, &tests)?;
                self.hosts.push(host);
                self.files(Arc::new(listed), &mut shape, requirements)?
            }
        };
        let slots = scan.columns.iter().map(|column| column.slot);
        let layout: Vec<_> = slots.zip(shape.forms.iter().copied()).collect();
        let runtime_filters = requirements.runtime_filters.tests(&layout);
        let filter =
            Filter::new(self.compiler(&layout), runtime_filters, scan.filter.as_ref(), outputs)?;
        let layout = filter.layout.clone();
        let filter = Arc::new(filter);
        let parts = parts.map_ok(move |batches| {
            let filter = filter.clone();
            paced(batches.map(move |batch| filter.apply(batch?)))
        });
        let schema = record_batch::schema_of(&layout);
        let operator = match requirements.is_in_order {
            true => share(schema.clone(), read_ahead(parts.boxed(), schema, self.threads), 1),
            false => share(schema, parts.boxed(), self.threads),
        };
        Ok(BatchStream { operator, layout })
    }

    /// Returns the parts of a lake scan, and narrows the shape to what the files hold.
    fn files(
        &self,
        scan: Arc<T::Scan>,
        shape: &mut ScanShape,
        requirements: &Requirements,
    ) -> Result<Parts> {
        *shape = ScanShape::new(self.engine.tables.forms(&scan)?.into_iter());
        let rows_read = self.rows_read.clone();
        let count =
            move |batch: &RecordBatch| _ = rows_read.fetch_add(batch.num_rows() as u64, Relaxed);
        let parts = self.engine.tables.read(scan, shape.clone(), requirements.share);
        Ok(parts.map_ok(move |batches| batches.inspect_ok(count.clone()).boxed()).boxed())
    }
}
