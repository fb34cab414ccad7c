//! Kernels for arithmetic and dates.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::kernels::numeric;
use arrow::compute::{DatePart, date_part, try_binary};
use arrow::datatypes::{Date32Type, Float64Type, Int32Type, Int64Type};
use arrow::error::ArrowError;
use tarn_sql::lake::batch::decline;
use tarn_types::{Numeric, Result, Type, Value};

use super::{Kernel, give_up};
use crate::column::form::{Decimal, Form};

/// The days from 0001-01-01 to 9999-12-31, on which PostgreSQL's calendar and Arrow's agree.
const PLAIN_DATES: std::ops::RangeInclusive<i32> = -730_119..=2_921_939;
const DAYS_FROM_1970_TO_2000: i32 = 10_957;
const MICROS_PER_DAY: i64 = 86_400_000_000;

pub fn arithmetic(operator: &str, types: [Type; 2], [left, right]: [Kernel; 2]) -> Option<Kernel> {
    let are_ints = types.iter().all(|ty| matches!(*ty, Type::INT2 | Type::INT4 | Type::INT8));
    match (left.form, right.form) {
        (Form::Decimal(a), Form::Decimal(b)) => decimal(operator, (left, a), (right, b)),
        (Form::Float, Form::Float) if types.contains(&Type::FLOAT8) => float(operator, left, right),
        _ if are_ints && types.contains(&Type::INT8) => checked(operator, left, right, Form::Int64),
        _ if are_ints && types.contains(&Type::INT4) => checked(operator, left, right, Form::Int32),
        _ => None,
    }
}

fn checked(operator: &str, left: Kernel, right: Kernel, form: Form) -> Option<Kernel> {
    let kernel = match operator {
        "+" => numeric::add,
        "-" => numeric::sub,
        "*" => numeric::mul,
        "/" => numeric::div,
        _ => numeric::rem,
    };
    let fits = left.form.with(form) == form && right.form.with(form) == form;
    fits.then(|| left.convert(form).zip(right.convert(form), form, kernel))
}

fn decimal(
    operator: &str,
    (left, a): (Kernel, Decimal),
    (right, b): (Kernel, Decimal),
) -> Option<Kernel> {
    if operator == "*" {
        let scale = Some(a.scale + b.scale).filter(|&scale| scale <= Decimal::SCALE_MAX)?;
        let bound = a.bound.max(1).saturating_mul(b.bound.max(1));
        return Some(multiply(left, right, Decimal { scale, bound }));
    }
    let scale = a.scale.max(b.scale);
    let sum =
        Decimal { scale, bound: a.rescaled(scale).bound.saturating_add(b.rescaled(scale).bound) };
    let kernel = match (operator, sum.is_wide()) {
        ("+", false) => numeric::add_wrapping,
        ("-", false) => numeric::sub_wrapping,
        ("+", true) => numeric::add,
        ("-", true) => numeric::sub,
        _ => return None,
    };
    Some(rescale(left, a, sum).zip(rescale(right, b, sum), Form::Decimal(sum), kernel))
}

/// Multiplies the integers of two decimals. Within the bound, 64 bits need no check.
fn multiply(left: Kernel, right: Kernel, product: Decimal) -> Kernel {
    let form = Form::Decimal(product);
    let kernel = if product.is_wide() { numeric::mul } else { numeric::mul_wrapping };
    left.cast(form).zip(right.cast(form), form, kernel)
}

pub fn rescale(number: Kernel, from: Decimal, to: Decimal) -> Kernel {
    match to.scale - from.scale {
        0 => number.cast(Form::Decimal(to)),
        // The values are all zero, and the factor may be too wide for their form.
        _ if from.bound == 0 => number.cast(Form::Decimal(to)),
        places => {
            let factor = Numeric::scaled(10i128.pow(places.into()), 0);
            multiply(number, Kernel::literal(&factor.into()), to)
        }
    }
}

fn float(operator: &str, left: Kernel, right: Kernel) -> Option<Kernel> {
    // Each function returns the result, and whether a result of zero is an underflow.
    let apply: fn(f64, f64) -> (f64, bool) = match operator {
        "+" => |x, y| (x + y, false),
        "-" => |x, y| (x - y, false),
        "*" => |x, y| (x * y, x != 0.0 && y != 0.0),
        "/" => |x, y| (x / y, x != 0.0),
        _ => return None,
    };
    let checked = move |x, y| match apply(x, y) {
        (result, underflows) if result.is_finite() && !(underflows && result == 0.0) => Ok(result),
        _ => Err(ArrowError::ArithmeticOverflow(String::new())),
    };
    Some(Kernel::new(Form::Float, move |batch| {
        let left = left.eval(batch)?;
        let right = right.eval(batch)?;
        let [left, right] = [&left, &right].map(|array| array.as_primitive::<Float64Type>());
        let result: Float64Array = try_binary(left, right, checked).map_err(give_up)?;
        Ok(Arc::new(result))
    }))
}

pub fn cast(value: Kernel, types: [Type; 2]) -> Option<Kernel> {
    let whole = |bits: u32| Form::Decimal(Decimal { scale: 0, bound: 1 << (bits - 1) });
    Some(match (value.form, types) {
        (Form::Int32, [Type::INT2 | Type::INT4 | Type::INT8, Type::NUMERIC]) => {
            value.cast(whole(32))
        }
        (Form::Int64, [Type::INT8, Type::NUMERIC]) => value.cast(whole(64)),
        (Form::Int32 | Form::Int64, [Type::INT2 | Type::INT4 | Type::INT8, Type::FLOAT8]) => {
            value.cast(Form::Float)
        }
        (Form::Int32, [Type::DATE, Type::TIMESTAMP]) => value.map(Form::Int64, |days| {
            let micros = |day| plain(day).map(|day| i64::from(day) * MICROS_PER_DAY);
            Ok(Arc::new(days.as_primitive::<Int32Type>().try_unary::<_, Int64Type, _>(micros)?))
        }),
        _ => return None,
    })
}

pub fn extract([field, date]: [Kernel; 2]) -> Option<Kernel> {
    let part = match field.value.as_ref().map(Value::as_str)?.ok()? {
        "year" => DatePart::Year,
        "quarter" => DatePart::Quarter,
        "month" => DatePart::Month,
        "day" => DatePart::Day,
        _ => return None,
    };
    let extract = move |days: &ArrayRef| {
        let since_1970 = |day| plain(day).map(|day| day + DAYS_FROM_1970_TO_2000);
        let dates = days.as_primitive::<Int32Type>().try_unary::<_, Date32Type, _>(since_1970)?;
        date_part(&dates, part).map_err(give_up)
    };
    let form = Form::Decimal(Decimal { scale: 0, bound: 9999 });
    (date.form == Form::Int32).then(|| date.map(Form::Int32, extract).cast(form))
}

fn plain(day: i32) -> Result<i32> {
    if PLAIN_DATES.contains(&day) { Ok(day) } else { Err(decline("this date")) }
}
