//! Dropping the rows of a batch that fail a condition.

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use tarn_plan::{Expr, Slot};
use tarn_sql::lake::batch::is_about_value;
use tarn_types::Result;

use crate::column::form::Form;
use crate::column::record_batch;
use crate::error::internal;
use crate::kernel::Kernel;
use crate::kernel::compile::Compiler;

/// Copying the rows that are left pays once fewer than one in this many are left.
const SPARSE: usize = 4;

pub struct Filter {
    tests: Vec<Kernel>,
    outputs: Vec<Kernel>,
    pub layout: Vec<(Slot, Form)>,
    schema: SchemaRef,
}

impl Filter {
    pub fn new(
        compiler: Compiler,
        runtime_filters: impl IntoIterator<Item = Kernel>,
        condition: Option<&Expr>,
        slots: &[Slot],
    ) -> Result<Filter> {
        let terms =
            condition.into_iter().flat_map(Expr::terms).map(|term| compiler.condition(term));
        let tests = runtime_filters.into_iter().map(Ok).chain(terms).collect::<Result<_>>()?;
        let outputs: Vec<_> =
            slots.iter().map(|&slot| compiler.slot(slot)).collect::<Result<_>>()?;
        let layout: Vec<_> =
            slots.iter().zip(&outputs).map(|(slot, output)| (*slot, output.form)).collect();
        Ok(Filter { tests, outputs, schema: record_batch::schema_of(&layout), layout })
    }

    pub fn apply(&self, mut batch: RecordBatch) -> Result<RecordBatch> {
        let mut passed = BooleanBuffer::new_set(batch.num_rows());
        for test in &self.tests {
            if passed.count_set_bits() * SPARSE < passed.len() {
                batch = keep(&batch, &mut passed)?;
            }
            let result = match test.eval(&batch) {
                // The row at fault may be one that an earlier test has ruled out.
                Err(error) if is_about_value(&error) => {
                    batch = keep(&batch, &mut passed)?;
                    test.eval(&batch)?
                }
                result => result?,
            };
            passed &= result.as_boolean().values();
            if let Some(nulls) = result.nulls() {
                passed &= nulls.inner();
            }
        }
        let columns =
            self.outputs.iter().map(|output| output.eval(&batch)).collect::<Result<_>>()?;
        keep(&record_batch::new(&self.schema, batch.num_rows(), columns)?, &mut passed)
    }
}

fn keep(batch: &RecordBatch, passed: &mut BooleanBuffer) -> Result<RecordBatch> {
    let all = BooleanBuffer::new_set(passed.count_set_bits());
    let passed = BooleanArray::new(std::mem::replace(passed, all), None);
    filter_record_batch(batch, &passed).map_err(internal)
}
