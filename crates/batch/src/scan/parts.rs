//! Sharing the parts of a scan among threads.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion_physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tarn_sql::lake::batch::Columns;
use tarn_types::Result;

use crate::column::form::Form;
use crate::column::record_batch::{self, Batches};
use crate::error::{from_fusion, to_fusion};
use crate::operator::Operator;

/// How many batches of a part may be read before its turn.
const BATCHES_AHEAD: usize = 16;

/// The parts of a scan, in order. Each part is read by one thread.
pub type Parts = BoxStream<'static, Result<Batches>>;

/// The columns that a scan yields before its filter.
#[derive(Clone)]
pub struct ScanShape {
    pub forms: Arc<[Form]>,
    pub schema: SchemaRef,
}

impl ScanShape {
    pub fn new(forms: impl Iterator<Item = Form>) -> ScanShape {
        let forms: Arc<[_]> = forms.collect();
        ScanShape { schema: record_batch::schema(forms.iter().copied()), forms }
    }

    pub fn pack(&self, Columns { rows, values }: Columns) -> Result<RecordBatch> {
        let columns = self.forms.iter().zip(values).map(|(form, values)| form.pack(&values));
        record_batch::new(&self.schema, rows, columns.collect::<Result<_>>()?)
    }
}

/// Returns an operator that gives the next part to whichever partition asks first.
pub fn share(schema: SchemaRef, parts: Parts, partitions: usize) -> Operator {
    let parts = Arc::new(tokio::sync::Mutex::new(parts.fuse()));
    Operator::new(schema, partitions, move |_, _| {
        let next = |parts: Arc<tokio::sync::Mutex<stream::Fuse<Parts>>>| async {
            let part = parts.lock().await.next().await;
            Some((part?, parts))
        };
        stream::unfold(parts.clone(), next).try_flatten().boxed()
    })
}

/// Keeps the parts in order, while other threads start on the next ones.
pub fn read_ahead(parts: Parts, schema: SchemaRef, threads: usize) -> Parts {
    let start = move |mut batches: Batches| {
        let mut builder = RecordBatchReceiverStreamBuilder::new(schema.clone(), BATCHES_AHEAD);
        let sender = builder.tx();
        builder.spawn(async move {
            while let Some(batch) = batches.next().await
                && sender.send(batch.map_err(to_fusion)).await.is_ok()
            {}
            Ok(())
        });
        builder.build().map_err(from_fusion).boxed()
    };
    parts.map_ok(start).map(std::future::ready).buffered(threads).boxed()
}
