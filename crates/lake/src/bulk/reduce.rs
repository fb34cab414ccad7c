//! Reductions: one value for each group, which is also its state.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Int32Type, Int64Type};
use tarn_sql::lake::bulk::decline;
use tarn_types::{Result, Value};

use super::form::{Decimal, Form};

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

    pub fn may_overflow(self) -> bool {
        self.way == Way::Sum && self.form.may_overflow()
    }

    pub fn start(self) -> Reducer {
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
pub enum Groups<'a> {
    Only,
    Each(&'a [u32]),
}

impl Groups<'_> {
    fn of(self, row: usize) -> usize {
        if let Groups::Each(groups) = self { groups[row] as usize } else { 0 }
    }
}

impl Input<'_> {
    /// Visits the group and the item of each row that is not null.
    #[inline]
    fn each<T>(&self, items: impl Iterator<Item = T>, mut visit: impl FnMut(usize, T)) {
        match (self.values.nulls().filter(|it| it.null_count() > 0), self.groups) {
            (None, Groups::Only) => items.for_each(|item| visit(0, item)),
            (None, Groups::Each(groups)) => {
                groups.iter().zip(items).for_each(|(at, it)| visit(*at as usize, it))
            }
            (Some(nulls), _) => {
                let rows = items.enumerate().zip(nulls).filter(|(_, is_valid)| *is_valid);
                rows.for_each(|((row, item), _)| visit(self.groups.of(row), item));
            }
        }
    }
}

/// One for each group.
trait States: Send + Sync {
    fn grow(&mut self, groups: usize);

    fn add(&mut self, reduction: Reduction, input: &Input) -> Result<()>;

    fn take(&mut self, form: Form) -> Result<ArrayRef>;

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

    fn take(&mut self, _: Form) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(std::mem::take(&mut self.0))))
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

    fn take(&mut self, form: Form) -> Result<ArrayRef> {
        let nulls = NullBuffer::from(std::mem::take(&mut self.has_value));
        let nulls = Some(nulls).filter(|it| it.null_count() > 0);
        let numbers = PrimitiveArray::<T>::new(std::mem::take(&mut self.numbers).into(), nulls);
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
            let state = &mut self.values[input.groups.of(row)];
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

    fn take(&mut self, form: Form) -> Result<ArrayRef> {
        let values = std::mem::take(&mut self.values).into_iter().map(Option::unwrap_or_default);
        let values: Vec<_> = values.collect();
        self.heap_bytes = 0;
        form.pack(&values)
    }

    fn bytes(&self) -> usize {
        self.values.capacity() * size_of::<Option<Value>>() + self.heap_bytes
    }
}

pub struct Reducer {
    reduction: Reduction,
    states: Box<dyn States>,
}

impl Reducer {
    /// `count` is the number of groups so far.
    pub fn add(&mut self, values: &dyn Array, groups: Groups, count: usize) -> Result<()> {
        self.states.grow(count);
        self.states.add(self.reduction, &Input { values, groups })
    }

    /// Returns the value of each group, and starts again with none.
    pub fn take(&mut self, count: usize) -> Result<ArrayRef> {
        self.states.grow(count);
        self.states.take(self.reduction.form)
    }

    pub fn bytes(&self) -> usize {
        self.states.bytes()
    }
}
