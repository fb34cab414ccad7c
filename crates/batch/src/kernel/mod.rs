//! Expressions over whole batches.
//!
//! A kernel computes every part of its expression for every row, and gives up on anything unusual.
//! Then the row executor evaluates that batch, so it is the only source of errors and of unusual
//! answers.

pub mod compile;
mod logic;
mod number;
mod text;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, RecordBatch, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::Float64Type;
use arrow::error::ArrowError;
use tarn_sql::lake::batch::{check_batch_size, decline};
use tarn_types::{Error, Result, Value, key};

use crate::column::form::Form;
use crate::column::vector;
use crate::error::internal;

#[derive(Clone)]
pub struct Kernel {
    pub form: Form,
    /// The value of a constant.
    value: Option<Value>,
    run: Arc<Run>,
}

type Run = dyn Fn(&RecordBatch) -> Result<Operand> + Send + Sync;

/// A value for each row, or one value for all rows.
#[derive(Clone)]
struct Operand {
    array: ArrayRef,
    is_scalar: bool,
}

impl Datum for Operand {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.is_scalar)
    }
}

pub fn give_up(cause: ArrowError) -> Error {
    decline(&cause.to_string())
}

impl Kernel {
    pub fn new(
        form: Form,
        run: impl Fn(&RecordBatch) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Kernel {
        let run = move |batch: &_| Ok(Operand { array: run(batch)?, is_scalar: false });
        Kernel { form, value: None, run: Arc::new(run) }
    }

    pub fn column(position: usize, form: Form) -> Kernel {
        Kernel::new(form, move |batch| Ok(batch.column(position).clone()))
    }

    pub fn constant(value: Value, form: Form) -> Kernel {
        let array = form.pack(std::slice::from_ref(&value));
        let run = move |_: &_| Ok(Operand { array: array.clone()?, is_scalar: true });
        Kernel { form, value: Some(value), run: Arc::new(run) }
    }

    fn literal(value: &Value) -> Kernel {
        Kernel::constant(value.clone(), Form::of_value(value))
    }

    fn is_null(&self) -> bool {
        self.value.as_ref().is_some_and(Value::is_null)
    }

    pub fn eval(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        match (self.run)(batch)? {
            Operand { array, is_scalar: false } => Ok(array),
            Operand { array, .. } => {
                take(&array, &UInt32Array::from_value(0, batch.num_rows()), None).map_err(internal)
            }
        }
    }

    /// Evaluates several kernels. Fails as [`check_batch_size`] does if they add too many bytes of
    /// strings to the batch.
    pub fn eval_all(kernels: &[Kernel], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let mut bytes = 0;
        let eval = |kernel: &Kernel| {
            let column = kernel.eval(batch)?;
            if !batch.columns().iter().any(|input| Arc::ptr_eq(input, &column)) {
                bytes += vector::string_bytes(&column);
            }
            check_batch_size(batch.num_rows(), bytes).map(|()| column)
        };
        kernels.iter().map(eval).collect()
    }

    pub fn values(&self, batch: &RecordBatch) -> Result<Vec<Value>> {
        self.form.unpack(&self.eval(batch)?)
    }

    pub fn map(
        self,
        form: Form,
        map: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Kernel {
        let run = move |batch: &_| {
            let operand = (self.run)(batch)?;
            Ok(Operand { array: map(&operand.array)?, ..operand })
        };
        Kernel { form, value: None, run: Arc::new(run) }
    }

    fn zip(
        self,
        other: Kernel,
        form: Form,
        zip: fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>,
    ) -> Kernel {
        let run = move |batch: &_| {
            let left = (self.run)(batch)?;
            let right = (other.run)(batch)?;
            let array = zip(&left, &right).map_err(give_up)?;
            Ok(Operand { array, is_scalar: left.is_scalar && right.is_scalar })
        };
        Kernel { form, value: None, run: Arc::new(run) }
    }

    /// Converts the result to a form that [`Form::with`] or [`Form::compared_with`] has found.
    pub fn convert(self, to: Form) -> Kernel {
        match (self.form, to) {
            (from, _) if from == to => self,
            _ if self.is_null() => Kernel::constant(Value::Null, to),
            (from, Form::Opaque) => self.map(to, move |array| to.pack(&from.unpack(array)?)),
            (Form::Decimal(from), Form::Decimal(to)) => number::rescale(self, from, to),
            _ => self.cast(to),
        }
    }

    fn cast(self, to: Form) -> Kernel {
        match to.data_type() {
            same if same == self.form.data_type() => Kernel { form: to, value: None, ..self },
            wider => self.map(to, move |array| cast(array, &wider).map_err(give_up)),
        }
    }

    /// Returns whether equal values always have the same bits, so that a value is its own key.
    pub fn is_own_key(&self) -> bool {
        !matches!(self.form, Form::Float | Form::Opaque)
    }

    /// Returns keys that Arrow hashes and orders as SQL does the values.
    pub fn key(self) -> Kernel {
        match self.form {
            Form::Float => self.map(Form::Float, |array| {
                // All NaNs become one NaN, and adding zero drops the sign of a zero.
                let canonical = |x: f64| if x.is_nan() { f64::NAN } else { x + 0.0 };
                Ok(Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(canonical)))
            }),
            Form::Opaque => self.map(Form::Bytes, |array| {
                let encode =
                    |value: &_, out: &mut _| key::encode(value, key::Order::ASCENDING, out);
                Ok(Arc::new(vector::encode(&Form::Opaque.unpack(array)?, encode)))
            }),
            _ => self,
        }
    }

    /// Returns the keys of two kernels in one form.
    pub fn keys(self, other: Kernel) -> [Kernel; 2] {
        let form = Some(self.form.compared_with(other.form)).filter(|form| !form.may_overflow());
        [self, other].map(|kernel| kernel.convert(form.unwrap_or(Form::Opaque)).key())
    }
}
