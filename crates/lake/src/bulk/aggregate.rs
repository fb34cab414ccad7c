//! Grouping: each call becomes one or two reductions, and a kernel that finishes it.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Decimal128Type, Int64Type};
use tarn_sql::lake::bulk::{Call, Expr, Function, Slot};
use tarn_types::{Numeric, Result, Type, Value, err};

use super::form::Form;
use super::kernel::Kernel;
use super::reduce::{Reduction, Way};
use super::stage::Stage;
use super::{Builder, Flow};

/// One round of grouping. Its result has the keys, and then the reductions.
#[derive(Default)]
struct Grouping {
    keys: Vec<Kernel>,
    reductions: Vec<(Reduction, Kernel)>,
}

impl Grouping {
    /// Returns the column of the result. All the keys must have been added.
    fn reduce(&mut self, way: Way, input: Kernel) -> Kernel {
        let reduction = Reduction::new(way, input.form);
        self.reductions.push((reduction, input));
        Kernel::column(self.keys.len() + self.reductions.len() - 1, reduction.form)
    }

    /// Returns the round that makes one result of several of this one.
    fn merger(&self) -> Grouping {
        let keys = self.keys.iter().enumerate().map(|(at, key)| Kernel::column(at, key.form));
        let reductions = self.reductions.iter().zip(self.keys.len()..);
        let reductions = reductions.map(|((it, _), at)| (it.merged(), Kernel::column(at, it.form)));
        Grouping { keys: keys.collect(), reductions: reductions.collect() }
    }

    fn apply(self, input: Stage) -> Stage {
        let (forms, mut columns) = (self.keys.iter().map(|key| key.form).collect(), self.keys);
        let (reductions, inputs): (_, Vec<_>) = self.reductions.into_iter().unzip();
        columns.extend(inputs);
        input.project(columns).group(forms, reductions)
    }

    /// Returns the value of a key in the result.
    fn value_of(&mut self, key: usize, value: Kernel) -> Kernel {
        if value.is_own_key() {
            Kernel::column(key, value.form)
        } else {
            self.reduce(Way::First, value)
        }
    }
}

/// The first round of grouping, and what is left to do.
pub(super) struct Grouped {
    pub stage: Stage,
    merger: Grouping,
    second: Option<Grouping>,
    columns: Vec<(Slot, Kernel)>,
}

impl Grouped {
    /// Takes the groups that several workers have each made of some of the rows.
    pub fn merge(mut self, parts: Stage) -> Grouped {
        self.stage = std::mem::take(&mut self.merger).apply(parts);
        self
    }

    pub fn finish(self) -> Flow {
        let stage = self.second.into_iter().fold(self.stage, |first, second| second.apply(first));
        Flow { stage, layout: Vec::new() }.project(self.columns)
    }
}

/// With DISTINCT there are two rounds, of which the first also groups by the distinct argument.
struct Rounds<'a> {
    first: Grouping,
    second: Option<(Grouping, Kernel)>,
    known: Vec<(Way, &'a Expr, bool, Kernel)>,
}

impl<'a> Rounds<'a> {
    fn reduce(
        &mut self,
        way: Way,
        call: &'a Call,
        input: Kernel,
        prepare: impl Fn(Kernel) -> Kernel,
    ) -> Kernel {
        // Equal expressions may yet differ in type, but not in their values.
        let same =
            |it: &&(_, _, _, _)| (it.0, it.1, it.2) == (way, &call.argument, call.is_distinct);
        if let Some((.., known)) = self.known.iter().find(same) {
            return known.clone();
        }
        let result = match &mut self.second {
            Some((second, distinct)) if call.is_distinct => {
                second.reduce(way, prepare(distinct.clone()))
            }
            Some((second, _)) => {
                second.reduce(way.merged(), self.first.reduce(way, prepare(input)))
            }
            None => self.first.reduce(way, prepare(input)),
        };
        self.known.push((way, &call.argument, call.is_distinct, result.clone()));
        result
    }
}

impl Builder<'_> {
    pub(super) fn begin_groups(
        &self,
        input: Flow,
        keys: &[(Slot, Expr)],
        calls: &[(Slot, Call)],
    ) -> Result<Grouped> {
        let compiler = self.compiler(&input.layout);
        let distinct = calls.iter().find(|(_, call)| call.is_distinct).map(|it| &it.1.argument);
        let values = keys.iter().map(|(_, key)| key).chain(distinct).map(|it| compiler.value(it));
        let values: Vec<_> = values.collect::<Result<_>>()?;
        let mut first = Grouping::default();
        first.keys.extend(values.iter().cloned().map(Kernel::key));
        let values = values.into_iter().enumerate().map(|(at, value)| first.value_of(at, value));
        let mut values: Vec<_> = values.collect();
        let second = distinct.and_then(|_| values.pop()).map(|distinct| {
            let mut second = Grouping::default();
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
        let (merger, second) = (rounds.first.merger(), rounds.second.map(|it| it.0));
        let stage = rounds.first.apply(input.stage);
        Ok(Grouped { stage, merger, second, columns })
    }

    fn call<'a>(&self, rounds: &mut Rounds<'a>, call: &'a Call, input: Kernel) -> Kernel {
        let mut reduce = |way| {
            let prepare = |it| if way == Way::Sum { self.summable(it) } else { it };
            rounds.reduce(way, call, input.clone(), prepare)
        };
        match call.function {
            Function::Count => reduce(Way::Count),
            Function::Min => reduce(Way::Min),
            Function::Max => reduce(Way::Max),
            Function::First => reduce(Way::First),
            Function::Sum if call.result == Type::INT8 => narrow(reduce(Way::Sum)),
            Function::Sum => reduce(Way::Sum),
            Function::Average => average(reduce(Way::Sum), reduce(Way::Count)),
        }
    }

    fn summable(&self, input: Kernel) -> Kernel {
        match input.form {
            Form::Decimal(it) if it.total().may_overflow() && !self.may_decline => {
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
