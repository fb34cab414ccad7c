//! Building a grouping. Each aggregate call becomes one or two reductions, and a kernel that makes
//! the final value from them.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Decimal128Type, Int64Type};
use tarn_plan::{BatchAggregate, Expr, Slot};
use tarn_sql::lake::batch::Call;
use tarn_types::{Numeric, Result, Type, Value, err};

use super::Builder;
use crate::column::form::Form;
use crate::group::reduce::{Reduction, ReductionKind};
use crate::kernel::Kernel;
use crate::operator::Operator;
use crate::operator::batch_stream::BatchStream;
use crate::scan::lake::LakeTables;

/// One round of grouping. Its result has the keys, and then the reductions.
#[derive(Default)]
struct Round {
    keys: Vec<Kernel>,
    reductions: Vec<(Reduction, Kernel)>,
}

impl Round {
    /// Adds a reduction, and returns its column in the result. All the keys must have been added.
    fn reduce(&mut self, kind: ReductionKind, input: Kernel) -> Kernel {
        let reduction = Reduction::new(kind, input.form);
        self.reductions.push((reduction, input));
        Kernel::column(self.keys.len() + self.reductions.len() - 1, reduction.form)
    }

    /// Returns the round that merges several results of this round into one.
    fn merger(&self) -> Round {
        let keys = self.keys.iter().enumerate().map(|(at, key)| Kernel::column(at, key.form));
        let reductions = self.reductions.iter().zip(self.keys.len()..);
        let reductions = reductions
            .map(|((reduction, _), at)| (reduction.merged(), Kernel::column(at, reduction.form)));
        Round { keys: keys.collect(), reductions: reductions.collect() }
    }

    fn apply(self, input: Operator) -> Operator {
        let forms = self.keys.iter().map(|key| key.form).collect();
        let mut columns = self.keys;
        let (reductions, inputs): (_, Vec<_>) = self.reductions.into_iter().unzip();
        columns.extend(inputs);
        input.project(columns).group(forms, reductions)
    }

    /// Returns the value of a key in the result.
    fn value_of(&mut self, key: usize, value: Kernel) -> Kernel {
        if value.is_own_key() {
            Kernel::column(key, value.form)
        } else {
            self.reduce(ReductionKind::First, value)
        }
    }
}

/// The first round of grouping, and what is left to do.
pub struct Grouped {
    pub operator: Operator,
    merger: Round,
    second: Option<Round>,
    columns: Vec<(Slot, Kernel)>,
}

impl Grouped {
    /// Merges the groups that the workers have each made from their share of the rows.
    pub fn merge(mut self, parts: Operator) -> Grouped {
        self.operator = std::mem::take(&mut self.merger).apply(parts);
        self
    }

    pub fn finish(self) -> BatchStream {
        let operator =
            self.second.into_iter().fold(self.operator, |first, second| second.apply(first));
        BatchStream { operator, layout: Vec::new() }.project(self.columns)
    }
}

/// With DISTINCT there are two rounds, of which the first also groups by the distinct argument.
struct Rounds<'a> {
    first: Round,
    second: Option<(Round, Kernel)>,
    known: Vec<(ReductionKind, &'a Expr, bool, Kernel)>,
}

impl<'a> Rounds<'a> {
    fn reduce(
        &mut self,
        kind: ReductionKind,
        call: &'a Call,
        input: Kernel,
        prepare: impl Fn(Kernel) -> Kernel,
    ) -> Kernel {
        // Equal expressions may differ in type but not in value, so they can share a reduction.
        let same = |known: &&(_, _, _, _)| {
            (known.0, known.1, known.2) == (kind, &call.argument, call.is_distinct)
        };
        if let Some((.., known)) = self.known.iter().find(same) {
            return known.clone();
        }
        let result = match &mut self.second {
            Some((second, distinct)) if call.is_distinct => {
                second.reduce(kind, prepare(distinct.clone()))
            }
            Some((second, _)) => {
                second.reduce(kind.merged(), self.first.reduce(kind, prepare(input)))
            }
            None => self.first.reduce(kind, prepare(input)),
        };
        self.known.push((kind, &call.argument, call.is_distinct, result.clone()));
        result
    }
}

impl<T: LakeTables> Builder<'_, T> {
    pub fn begin_groups(
        &self,
        input: BatchStream,
        keys: &[(Slot, Expr)],
        calls: &[(Slot, Call)],
    ) -> Result<Grouped> {
        let compiler = self.compiler(&input.layout);
        let distinct =
            calls.iter().find(|(_, call)| call.is_distinct).map(|(_, call)| &call.argument);
        let values =
            keys.iter().map(|(_, key)| key).chain(distinct).map(|expr| compiler.value(expr));
        let values: Vec<_> = values.collect::<Result<_>>()?;
        let mut first = Round::default();
        first.keys.extend(values.iter().cloned().map(Kernel::key));
        let values = values.into_iter().enumerate().map(|(at, value)| first.value_of(at, value));
        let mut values: Vec<_> = values.collect();
        let second = distinct.and_then(|_| values.pop()).map(|distinct| {
            let mut second = Round::default();
            let keys = first.keys[..keys.len()].iter().enumerate();
            second.keys.extend(keys.map(|(at, key)| Kernel::column(at, key.form)));
            for (at, value) in values.iter_mut().enumerate() {
                *value = second.value_of(at, value.clone());
            }
            (second, distinct)
        });
        let mut columns: Vec<_> = keys.iter().map(|(slot, _)| *slot).zip(values).collect();
        let mut rounds = Rounds { first, second, known: Vec::new() };
        for (slot, call) in calls {
            columns.push((*slot, self.call(&mut rounds, call, compiler.value(&call.argument)?)));
        }
        let merger = rounds.first.merger();
        let second = rounds.second.map(|(second, _)| second);
        let operator = rounds.first.apply(input.operator);
        Ok(Grouped { operator, merger, second, columns })
    }

    fn call<'a>(&self, rounds: &mut Rounds<'a>, call: &'a Call, input: Kernel) -> Kernel {
        let mut reduce = |kind| {
            let prepare = |argument| {
                if kind == ReductionKind::Sum { self.summable(argument) } else { argument }
            };
            rounds.reduce(kind, call, input.clone(), prepare)
        };
        match call.function {
            BatchAggregate::Count => reduce(ReductionKind::Count),
            BatchAggregate::Min => reduce(ReductionKind::Min),
            BatchAggregate::Max => reduce(ReductionKind::Max),
            BatchAggregate::First => reduce(ReductionKind::First),
            BatchAggregate::Sum if call.result == Type::INT8 => narrow(reduce(ReductionKind::Sum)),
            BatchAggregate::Sum => reduce(ReductionKind::Sum),
            BatchAggregate::Average => {
                average(reduce(ReductionKind::Sum), reduce(ReductionKind::Count))
            }
        }
    }

    fn summable(&self, input: Kernel) -> Kernel {
        match input.form {
            Form::Decimal(decimal) if decimal.total().may_overflow() && !self.may_decline => {
                input.convert(Form::Opaque)
            }
            _ => input,
        }
    }
}

fn narrow(sum: Kernel) -> Kernel {
    sum.map(Form::Int64, |sums| {
        let fit = |sum: i128| {
            i64::try_from(sum).map_err(|_| err!(NUMERIC_VALUE_OUT_OF_RANGE, "bigint out of range"))
        };
        Ok(Arc::new(sums.as_primitive::<Decimal128Type>().try_unary::<_, Int64Type, _>(fit)?))
    })
}

fn average(sum: Kernel, count: Kernel) -> Kernel {
    Kernel::new(Form::Opaque, move |batch| {
        let divide = |(sum, count): (Value, Value)| match sum {
            Value::Numeric(sum) => sum.divide(&Numeric::from(count.as_int()?)).map(Value::from),
            _ => Ok(Value::Null),
        };
        let averages = sum.values(batch)?.into_iter().zip(count.values(batch)?).map(divide);
        Form::Opaque.pack(&averages.collect::<Result<Vec<_>>>()?)
    })
}
