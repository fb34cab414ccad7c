//! Reductions: one value for each group, which is also its state, as DataFusion's aggregates.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Field, FieldRef, Int32Type, Int64Type,
};
use datafusion_common::{Result as DfResult, ScalarValue};
use datafusion_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use tarn_sql::lake::bulk::decline;
use tarn_types::{Result, Value};

use super::form::{Decimal, Form};
use super::stage::to_fusion;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Way {
    Count,
    /// Adds up counts.
    Tally,
    Sum,
    Min,
    Max,
    First,
}

impl Way {
    /// Returns the way to combine the results of this one.
    pub fn merged(self) -> Way {
        if self == Way::Count { Way::Tally } else { self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reduction {
    way: Way,
    /// Of the result.
    pub form: Form,
}

impl Reduction {
    pub fn new(way: Way, input: Form) -> Reduction {
        let form = match (way, input) {
            (Way::Count | Way::Tally, _) => Form::Int64,
            (Way::Sum, Form::Decimal(terms)) => Form::Decimal(terms.total()),
            (Way::Sum, Form::Int32 | Form::Int64) => {
                Form::Decimal(Decimal { scale: 0, bound: 1 << 63 }.total())
            }
            _ => input,
        };
        Reduction { way, form }
    }

    pub fn merged(self) -> Reduction {
        Reduction { way: self.way.merged(), ..self }
    }

    pub fn function(self) -> Arc<AggregateUDF> {
        Arc::new(Function(self, Signature::any(1, Volatility::Immutable)).into())
    }

    fn start(self) -> Reducer {
        let states: Box<dyn States> = match (self.way, self.form.data_type()) {
            (Way::Count | Way::Tally, _) => Box::<Counts>::default(),
            (Way::First, _) => Box::<Values>::default(),
            (_, DataType::Int32) => Box::new(Numbers::<Int32Type>::new()),
            (_, DataType::Int64) => Box::new(Numbers::<Int64Type>::new()),
            (_, DataType::Decimal128(..)) => Box::new(Numbers::<Decimal128Type>::new()),
            _ => Box::<Values>::default(),
        };
        Reducer { reduction: self, states }
    }
}

/// Some rows, and the group of each.
struct Input<'a> {
    values: &'a dyn Array,
    groups: Groups<'a>,
}

#[derive(Clone, Copy)]
enum Groups<'a> {
    Only,
    Each(&'a [usize]),
}

impl Input<'_> {
    /// Visits the group and the item of each row that is not null.
    #[inline]
    fn each<T>(&self, items: impl Iterator<Item = T>, mut visit: impl FnMut(usize, T)) {
        let group =
            |row: usize| if let Groups::Each(groups) = self.groups { groups[row] } else { 0 };
        match (self.values.nulls().filter(|it| it.null_count() > 0), self.groups) {
            (None, Groups::Only) => items.for_each(|item| visit(0, item)),
            (None, Groups::Each(groups)) => {
                groups.iter().zip(items).for_each(|(at, it)| visit(*at, it))
            }
            (Some(nulls), _) => {
                let rows = items.enumerate().zip(nulls).filter(|(_, is_valid)| *is_valid);
                rows.for_each(|((row, item), _)| visit(group(row), item));
            }
        }
    }
}

/// One for each group.
trait States: Send + Sync {
    fn grow(&mut self, groups: usize);

    fn add(&mut self, reduction: Reduction, input: &Input) -> Result<()>;

    fn take(&mut self, form: Form, which: EmitTo) -> Result<ArrayRef>;

    fn bytes(&self) -> usize;
}

#[derive(Default)]
struct Counts(Vec<i64>);

impl States for Counts {
    fn grow(&mut self, groups: usize) {
        self.0.resize(groups, 0);
    }

    fn add(&mut self, reduction: Reduction, input: &Input) -> Result<()> {
        let counts = &mut self.0[..];
        if reduction.way == Way::Tally {
            let parts = input.values.as_primitive::<Int64Type>().values();
            input.each(parts.iter(), |group, part| counts[group] += part);
        } else {
            input.each(0..input.values.len(), |group, _| counts[group] += 1);
        }
        Ok(())
    }

    fn take(&mut self, _: Form, which: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(which.take_needed(&mut self.0))))
    }

    fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<i64>()
    }
}

/// Sums or extremes of integers.
struct Numbers<T: ArrowPrimitiveType> {
    numbers: Vec<T::Native>,
    has_value: Vec<bool>,
}

impl<T: ArrowPrimitiveType<Native: Ord + Into<i128> + TryFrom<i128>>> Numbers<T> {
    fn new() -> Self {
        Numbers { numbers: Vec::new(), has_value: Vec::new() }
    }

    fn sum<Term: ArrowPrimitiveType<Native: Into<i128>>>(&mut self, input: &Input) -> Result<()> {
        let (sums, has_value, mut overflows) =
            (&mut self.numbers[..], &mut self.has_value[..], false);
        input.each(input.values.as_primitive::<Term>().values().iter(), |group, &term| {
            let (sum, wraps) = sums[group].into().overflowing_add(term.into());
            overflows |= wraps;
            (sums[group], has_value[group]) = (sum.try_into().unwrap_or_default(), true);
        });
        if overflows { Err(decline("a sum of this size")) } else { Ok(()) }
    }
}

impl<T: ArrowPrimitiveType<Native: Ord + Into<i128> + TryFrom<i128>>> States for Numbers<T> {
    fn grow(&mut self, groups: usize) {
        self.numbers.resize(groups, T::Native::default());
        self.has_value.resize(groups, false);
    }

    fn add(&mut self, reduction: Reduction, input: &Input) -> Result<()> {
        let wanted = match (reduction.way, input.values.data_type()) {
            (Way::Sum, DataType::Int32) => return self.sum::<Int32Type>(input),
            (Way::Sum, DataType::Int64) => return self.sum::<Int64Type>(input),
            (Way::Sum, _) => return self.sum::<Decimal128Type>(input),
            (Way::Min, _) => Ordering::Less,
            _ => Ordering::Greater,
        };
        input.each(input.values.as_primitive::<T>().values().iter(), |group, number| {
            if !self.has_value[group] || number.cmp(&self.numbers[group]) == wanted {
                (self.numbers[group], self.has_value[group]) = (*number, true);
            }
        });
        Ok(())
    }

    fn take(&mut self, form: Form, which: EmitTo) -> Result<ArrayRef> {
        let nulls = NullBuffer::from(which.take_needed(&mut self.has_value));
        let nulls = Some(nulls).filter(|it| it.null_count() > 0);
        let numbers = PrimitiveArray::<T>::new(which.take_needed(&mut self.numbers).into(), nulls);
        Ok(Arc::new(numbers.with_data_type(form.data_type())))
    }

    fn bytes(&self) -> usize {
        self.numbers.capacity() * size_of::<T::Native>() + self.has_value.capacity()
    }
}

/// The slow way, for any form.
#[derive(Default)]
struct Values {
    values: Vec<Option<Value>>,
    heap_bytes: usize,
}

impl States for Values {
    fn grow(&mut self, groups: usize) {
        self.values.resize(groups, None);
    }

    fn add(&mut self, Reduction { way, form }: Reduction, input: &Input) -> Result<()> {
        for (row, value) in form.unpack(input.values)?.into_iter().enumerate() {
            let group = if let Groups::Each(groups) = input.groups { groups[row] } else { 0 };
            let state = &mut self.values[group];
            let value = match (way, &*state) {
                (Way::First, None) => value,
                _ if value.is_null() => continue,
                (_, None) => value,
                (Way::Sum, Some(sum)) => sum.as_numeric()?.add(value.as_numeric()?)?.into(),
                // Of equal values, PostgreSQL keeps the last, but the first `character(n)`.
                (_, Some(old @ Value::Char(_))) if value == *old => continue,
                (Way::Min, Some(least)) if value <= *least => value,
                (Way::Max, Some(greatest)) if value >= *greatest => value,
                _ => continue,
            };
            self.heap_bytes += value.heap_bytes();
            self.heap_bytes -= state.replace(value).map_or(0, |old| old.heap_bytes());
        }
        Ok(())
    }

    fn take(&mut self, form: Form, which: EmitTo) -> Result<ArrayRef> {
        let values = which.take_needed(&mut self.values).into_iter().map(Option::unwrap_or_default);
        let values: Vec<_> = values.collect();
        self.heap_bytes -= values.iter().map(Value::heap_bytes).sum::<usize>();
        form.pack(&values)
    }

    fn bytes(&self) -> usize {
        self.values.capacity() * size_of::<Option<Value>>() + self.heap_bytes
    }
}

struct Reducer {
    reduction: Reduction,
    states: Box<dyn States>,
}

impl Reducer {
    fn add(&mut self, way: Way, values: &[ArrayRef], groups: Groups, count: usize) -> DfResult<()> {
        self.states.grow(count);
        let input = Input { values: &values[0], groups };
        self.states.add(Reduction { way, ..self.reduction }, &input).map_err(to_fusion)
    }
}

impl std::fmt::Debug for Reducer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.reduction.fmt(formatter)
    }
}

/// Tarn gives DataFusion no filters for its aggregates.
impl GroupsAccumulator for Reducer {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        count: usize,
    ) -> DfResult<()> {
        self.add(self.reduction.way, values, Groups::Each(groups), count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> DfResult<()> {
        self.add(self.reduction.way.merged(), states, Groups::Each(groups), count)
    }

    fn evaluate(&mut self, which: EmitTo) -> DfResult<ArrayRef> {
        self.states.take(self.reduction.form, which).map_err(to_fusion)
    }

    fn state(&mut self, which: EmitTo) -> DfResult<Vec<ArrayRef>> {
        Ok(vec![GroupsAccumulator::evaluate(self, which)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        _: Option<&BooleanArray>,
    ) -> DfResult<Vec<ArrayRef>> {
        let (mut apart, groups) = (self.reduction.start(), Vec::from_iter(0..values[0].len()));
        apart.add(self.reduction.way, values, Groups::Each(&groups), groups.len())?;
        GroupsAccumulator::state(&mut apart, EmitTo::All)
    }

    fn size(&self) -> usize {
        self.states.bytes()
    }
}

impl Accumulator for Reducer {
    fn update_batch(&mut self, values: &[ArrayRef]) -> DfResult<()> {
        self.add(self.reduction.way, values, Groups::Only, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DfResult<()> {
        self.add(self.reduction.way.merged(), states, Groups::Only, 1)
    }

    fn evaluate(&mut self) -> DfResult<ScalarValue> {
        self.states.grow(1);
        ScalarValue::try_from_array(&GroupsAccumulator::evaluate(self, EmitTo::All)?, 0)
    }

    fn state(&mut self) -> DfResult<Vec<ScalarValue>> {
        Ok(vec![Accumulator::evaluate(self)?])
    }

    fn size(&self) -> usize {
        self.states.bytes()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function(Reduction, Signature);

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        "reduce"
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> DfResult<DataType> {
        Ok(self.0.form.data_type())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> DfResult<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(args.name, self.0.form.data_type(), true))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> DfResult<Box<dyn Accumulator>> {
        Ok(Box::new(self.0.start()))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        _: AccumulatorArgs,
    ) -> DfResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.0.start()))
    }
}
