//! Grouping: each call becomes one or two reductions, and a kernel that finishes it.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Decimal128Type, Int64Type};
use datafusion_common::Result as DfResult;
use datafusion_physical_expr::aggregate::AggregateExprBuilder;
use datafusion_physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use tarn_sql::lake::bulk::{Call, Expr, Function, Slot};
use tarn_types::{Numeric, Result, Type, Value, err};

use super::form::Form;
use super::kernel::Kernel;
use super::reduce::{Reduction, Way};
use super::stage::{Stage, from_fusion};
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
        let stage = self.group(input.stage, rounds.first).map_err(from_fusion)?;
        Ok(Grouped { stage, merger, second, columns })
    }

    /// Takes the groups that several workers have each made of some of the rows.
    pub(super) fn merge_groups(&self, mut grouped: Grouped, parts: Stage) -> Result<Grouped> {
        grouped.stage =
            self.group(parts, std::mem::take(&mut grouped.merger)).map_err(from_fusion)?;
        Ok(grouped)
    }

    pub(super) fn finish_groups(
        &self,
        Grouped { mut stage, second, columns, .. }: Grouped,
    ) -> Result<Flow> {
        if let Some(second) = second {
            stage = self.group(stage, second).map_err(from_fusion)?;
        }
        Ok(Flow { stage, layout: Vec::new() }.project(columns))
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

    fn group(&self, input: Stage, Grouping { keys, reductions }: Grouping) -> DfResult<Stage> {
        let (key_count, mut columns) = (keys.len(), keys);
        let (mut reductions, inputs): (Vec<_>, Vec<_>) = reductions.into_iter().unzip();
        columns.extend(inputs);
        if columns.is_empty() {
            columns.push(Kernel::constant(true.into(), Form::Bool));
            reductions.push(Reduction::new(Way::Count, Form::Bool));
        }
        let input = input.project(columns);
        let schema = input.0.schema();
        let keys = (0..key_count).map(|at| (input.column(at), at.to_string()));
        let keys = PhysicalGroupBy::new_single(keys.collect());
        let calls = reductions.into_iter().zip(key_count..).map(|(reduction, at)| {
            let call = AggregateExprBuilder::new(reduction.function(), vec![input.column(at)]);
            call.schema(schema.clone()).alias(at.to_string()).build().map(Arc::new)
        });
        let calls: Vec<_> = calls.collect::<DfResult<_>>()?;
        let round = |mode, keys, input: Stage| {
            let filters = vec![None; calls.len()];
            AggregateExec::try_new(mode, keys, calls.clone(), filters, input.0, schema.clone())
                .map(|it| Stage(Arc::new(it)))
        };
        if input.partitions() == 1 {
            return round(AggregateMode::Single, keys, input);
        }
        let partial = round(AggregateMode::Partial, keys.clone(), input)?;
        if key_count == 0 {
            return round(AggregateMode::Final, keys.as_final(), partial.gather());
        }
        round(AggregateMode::FinalPartitioned, keys.as_final(), partial.exchange(key_count))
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
