//! Sorting, which is DataFusion's.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::row::{RowConverter, SortField};
use datafusion_physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion_physical_plan::sorts::sort::SortExec;
use datafusion_physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use tarn_types::Result;

use super::Operator;
use crate::column::record_batch;
use crate::error::{internal, out_of_memory};

/// The position of a column, and its direction.
pub type SortColumn = (usize, SortOptions);

impl Operator {
    /// Yields the first `limit` rows of the order, in one partition. This cannot spill.
    pub fn top(self, keys: &[SortColumn], limit: usize) -> Operator {
        self.sort_by_columns(keys, Some(limit))
    }

    /// Sorts all the rows into one partition, and yields their first `width` columns.
    pub fn sort(self, keys: &[SortColumn], width: usize) -> Result<Operator> {
        let schema = self.0.schema();
        let input = self.compact();
        let sorted = match keys {
            [(at, _)] if is_merged_as_it_is(schema.field(*at).data_type()) => {
                input.sort_by_columns(keys, None)
            }
            _ => input
                .encode_keys(keys, width)?
                .sort_by_columns(&[(width, SortOptions::default())], None),
        };
        let schema = Arc::new(Schema::new(&schema.fields()[..width]));
        Ok(sorted.map_to(schema.clone(), move |all| {
            record_batch::new(&schema, all.num_rows(), all.columns()[..width].into())
        }))
    }

    /// Keeps the first `width` columns, and adds the keys as one column of bytes. Left alone,
    /// DataFusion would encode the keys only once its memory is full and must be spilled, and would
    /// fail for lack of room.
    fn encode_keys(self, keys: &[SortColumn], width: usize) -> Result<Operator> {
        let input = self.0.schema();
        let field = |&(at, options): &SortColumn| {
            SortField::new_with_options(input.field(at).data_type().clone(), options)
        };
        let encoder = RowConverter::new(keys.iter().map(field).collect()).map_err(internal)?;
        let key = Arc::new(Field::new(width.to_string(), DataType::Binary, false));
        let schema = Arc::new(Schema::new([&input.fields()[..width], &[key]].concat()));
        let positions: Vec<_> = keys.iter().map(|key| key.0).collect();
        Ok(self.map_to(schema.clone(), move |rows: RecordBatch| {
            let keys: Vec<_> = positions.iter().map(|&at| rows.column(at).clone()).collect();
            let keys = encoder.convert_columns(&keys).map_err(internal)?;
            let keys: ArrayRef = Arc::new(keys.try_into_binary().map_err(|_| out_of_memory())?);
            record_batch::new(
                &schema,
                rows.num_rows(),
                [&rows.columns()[..width], &[keys]].concat(),
            )
        }))
    }

    fn sort_by_columns(self, keys: &[SortColumn], limit: Option<usize>) -> Operator {
        let keys =
            keys.iter().map(|&(at, options)| PhysicalSortExpr::new(self.column(at), options));
        let Some(order) = LexOrdering::new(keys) else { return self.gather() };
        let sort = SortExec::new(order.clone(), self.0).with_preserve_partitioning(true);
        let sorted = Operator(Arc::new(sort.with_fetch(limit))).compact();
        let merge = SortPreservingMergeExec::new(order, sorted.0);
        Operator(Arc::new(merge.with_fetch(limit)))
    }
}

/// Returns whether DataFusion merges by a lone key of this type without encoding it as bytes.
fn is_merged_as_it_is(ty: &DataType) -> bool {
    ty.is_primitive() || *ty == DataType::Utf8View
}
