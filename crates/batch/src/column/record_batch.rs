//! Making batches, and dividing them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::stream::{self, BoxStream, Stream, StreamExt};
use tarn_plan::Slot;
use tarn_types::Result;

use super::form::Form;
use super::vector;
use crate::error::internal;

/// A batch has at most this many rows.
pub const BATCH_ROWS: usize = 8192;

/// The batches of one partition.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Returns the schema for columns of these forms, which are named by their positions.
pub fn schema(forms: impl IntoIterator<Item = Form>) -> SchemaRef {
    let field = |(at, form): (usize, Form)| Field::new(at.to_string(), form.data_type(), true);
    Arc::new(Schema::new(Vec::from_iter(forms.into_iter().enumerate().map(field))))
}

pub fn schema_of(layout: &[(Slot, Form)]) -> SchemaRef {
    schema(layout.iter().map(|(_, form)| *form))
}

/// Makes a batch, which may have rows but no columns.
pub fn new(schema: &SchemaRef, rows: usize, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options).map_err(internal)
}

pub fn slice(whole: &RecordBatch, rows: Range<usize>) -> RecordBatch {
    if rows.len() == whole.num_rows() { whole.clone() } else { whole.slice(rows.start, rows.len()) }
}

/// Divides a batch into the [runs](vector::runs) of its rows.
pub fn divide(whole: RecordBatch) -> impl Stream<Item = Result<RecordBatch>> {
    let runs = vector::runs(whole.columns(), 0..whole.num_rows());
    stream::iter(runs).map(move |run| Ok(slice(&whole, run)))
}

/// Copies a column's strings, so that it no longer holds the buffers of other rows.
pub fn compact(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Utf8View => Arc::new(column.as_string_view().gc()),
        DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
        _ => column.clone(),
    }
}

/// Yields to the runtime between batches, so that other queries can run and this query can be
/// stopped.
pub fn paced(batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Batches {
    let pause = |batch| async {
        tokio::task::yield_now().await;
        batch
    };
    batches.then(pause).boxed()
}
