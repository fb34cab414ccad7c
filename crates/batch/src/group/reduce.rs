//! Reductions. Each keeps one value for each group, which is both its state and its result.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Int32Type, Int64Type};
use tarn_sql::lake::batch::decline;
use tarn_types::{Result, Value};

use crate::column::form::{Decimal, Form};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReductionKind {
    Count,
    /// Adds up counts.
    SumOfCounts,
    Sum,
    Min,
    Max,
    First,
}

impl ReductionKind {
    /// Returns the kind of reduction that combines the results of this kind.
    pub fn merged(self) -> ReductionKind {
        if self == ReductionKind::Count { ReductionKind::SumOfCounts } else { self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reduction {
    kind: ReductionKind,
    /// The form of the result.
    pub form: Form,
}

impl Reduction {
    pub fn new(kind: ReductionKind, input: Form) -> Reduction {
        let form = match (kind, input) {
            (ReductionKind::Count | ReductionKind::SumOfCounts, _) => Form::Int64,
            (ReductionKind::Sum, Form::Decimal(terms)) => Form::Decimal(terms.total()),
            (ReductionKind::Sum, Form::Int32 | Form::Int64) => {
                Form::Decimal(Decimal { scale: 0, bound: 1 << 63 }.total())
            }
            _ => input,
        };
        Reduction { kind, form }
    }

    pub fn merged(self) -> Reduction {
        Reduction { kind: self.kind.merged(), ..self }
    }

    pub fn may_overflow(self) -> bool {
        self.kind == ReductionKind::Sum && self.form.may_overflow()
    }

    pub fn start(self) -> Reducer {
        let states: Box<dyn GroupStates> = match (self.kind, self.form.data_type()) {
            (ReductionKind::Count | ReductionKind::SumOfCounts, _) => Box::<Counts>::default(),
            (ReductionKind::First, _) => Box::<Values>::default(),
            (_, DataType::Int32) => Box::new(Numbers::<Int32Type>::new()),
            (_, DataType::Int64) => Box::new(Numbers::<Int64Type>::new()),
            (_, DataType::Decimal128(..)) => Box::new(Numbers::<Decimal128Type>::new()),
            _ => Box::<Values>::default(),
        };
        Reducer { reduction: self, states }
    }
}

/// Some rows, and the group of each.
struct GroupedRows<'a> {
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

impl GroupedRows<'_> {
    /// Visits the group and the item of each row that is not null.
    #[inline]
    fn each<T>(&self, items: impl Iterator<Item = T>, mut visit: impl FnMut(usize, T)) {
        match (self.values.nulls().filter(|nulls| nulls.null_count() > 0), self.groups) {
            (None, Groups::Only) => items.for_each(|item| visit(0, item)),
            (None, Groups::Each(groups)) => {
                groups.iter().zip(items).for_each(|(at, item)| visit(*at as usize, item))
            }
            (Some(nulls), _) => {
                let rows = items.enumerate().zip(nulls).filter(|(_, is_valid)| *is_valid);
                rows.for_each(|((row, item), _)| visit(self.groups.of(row), item));
            }
        }
    }
}

/// The state of one reduction, for each group.
trait GroupStates: Send + Sync {
    fn grow(&mut self, groups: usize);

    fn add(&mut self, reduction: Reduction, input: &GroupedRows) -> Result<()>;

    fn take(&mut self, form: Form) -> Result<ArrayRef>;

    fn bytes(&self) -> usize;
}

#[derive(Default)]
struct Counts(Vec<i64>);

impl GroupStates for Counts {
    fn grow(&mut self, groups: usize) {
        self.0.resize(groups, 0);
    }

    fn add(&mut self, reduction: Reduction, input: &GroupedRows) -> Result<()> {
        let counts = &mut self.0[..];
        if reduction.kind == ReductionKind::SumOfCounts {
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

    fn sum<Term: ArrowPrimitiveType<Native: Into<i128>>>(
        &mut self,
        input: &GroupedRows,
    ) -> Result<()> {
        let sums = &mut self.numbers[..];
        let has_value = &mut self.has_value[..];
        let mut overflows = false;
        input.each(input.values.as_primitive::<Term>().values().iter(), |group, &term| {
            let (sum, wraps) = sums[group].into().overflowing_add(term.into());
            overflows |= wraps;
            sums[group] = sum.try_into().unwrap_or_default();
            has_value[group] = true;
        });
        if overflows { Err(decline("a sum of this size")) } else { Ok(()) }
    }
}

impl<T: ArrowPrimitiveType<Native: Ord + Into<i128> + TryFrom<i128>>> GroupStates for Numbers<T> {
    fn grow(&mut self, groups: usize) {
        self.numbers.resize(groups, T::Native::default());
        self.has_value.resize(groups, false);
    }

    fn add(&mut self, reduction: Reduction, input: &GroupedRows) -> Result<()> {
        let wanted = match (reduction.kind, input.values.data_type()) {
            (ReductionKind::Sum, DataType::Int32) => return self.sum::<Int32Type>(input),
            (ReductionKind::Sum, DataType::Int64) => return self.sum::<Int64Type>(input),
            (ReductionKind::Sum, _) => return self.sum::<Decimal128Type>(input),
            (ReductionKind::Min, _) => Ordering::Less,
            _ => Ordering::Greater,
        };
        input.each(input.values.as_primitive::<T>().values().iter(), |group, number| {
            if !self.has_value[group] || number.cmp(&self.numbers[group]) == wanted {
                self.numbers[group] = *number;
                self.has_value[group] = true;
            }
        });
        Ok(())
    }

    fn take(&mut self, form: Form) -> Result<ArrayRef> {
        let nulls = NullBuffer::from(std::mem::take(&mut self.has_value));
        let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
        let numbers = PrimitiveArray::<T>::new(std::mem::take(&mut self.numbers).into(), nulls);
        Ok(Arc::new(numbers.with_data_type(form.data_type())))
    }

    fn bytes(&self) -> usize {
        self.numbers.capacity() * size_of::<T::Native>() + self.has_value.capacity()
    }
}

/// States that are [`Value`]s. They are slow, but serve any form.
#[derive(Default)]
struct Values {
    values: Vec<Option<Value>>,
    heap_bytes: usize,
}

impl GroupStates for Values {
    fn grow(&mut self, groups: usize) {
        self.values.resize(groups, None);
    }

    fn add(&mut self, Reduction { kind, form }: Reduction, input: &GroupedRows) -> Result<()> {
        for (row, value) in form.unpack(input.values)?.into_iter().enumerate() {
            let state = &mut self.values[input.groups.of(row)];
            let value = match (kind, &*state) {
                (ReductionKind::First, None) => value,
                _ if value.is_null() => continue,
                (_, None) => value,
                (ReductionKind::Sum, Some(sum)) => {
                    sum.as_numeric()?.add(value.as_numeric()?)?.into()
                }
                // Of equal values PostgreSQL keeps the last, except that it keeps the first
                // `character(n)`.
                (_, Some(old @ Value::Char(_))) if value == *old => continue,
                (ReductionKind::Min, Some(least)) if value <= *least => value,
                (ReductionKind::Max, Some(greatest)) if value >= *greatest => value,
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
    states: Box<dyn GroupStates>,
}

impl Reducer {
    /// Adds rows to their groups. `count` is the number of groups so far.
    pub fn add(&mut self, values: &dyn Array, groups: Groups, count: usize) -> Result<()> {
        self.states.grow(count);
        self.states.add(self.reduction, &GroupedRows { values, groups })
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
