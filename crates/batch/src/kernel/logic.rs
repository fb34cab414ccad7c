//! Kernels that compare and choose.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::kernels::cmp;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{self, and_kleene, or_kleene};
use arrow::datatypes::Int64Type;
use foldhash::HashSet;
use tarn_types::{Comparison, Value};

use super::{Kernel, give_up};
use crate::column::form::Form;

/// A longer `IN` list goes into a hash table.
const COMPARISONS_MAX: usize = 4;

pub fn compare(comparison: Comparison, left: Kernel, right: Kernel) -> Option<Kernel> {
    if left.form.compared_with(right.form) == Form::Opaque {
        return None;
    }
    let [left, right] = left.keys(right);
    macro_rules! by {
        ($kernel:path) => {
            left.zip(right, Form::Bool, |a, b| Ok(Arc::new($kernel(a, b)?) as ArrayRef))
        };
    }
    Some(match comparison {
        Comparison::Lt => by!(cmp::lt),
        Comparison::Le => by!(cmp::lt_eq),
        Comparison::Eq => by!(cmp::eq),
        Comparison::Ne => by!(cmp::neq),
        Comparison::Ge => by!(cmp::gt_eq),
        Comparison::Gt => by!(cmp::gt),
    })
}

/// Returns the OR of the terms if `decisive` is true, and their AND if it is false.
pub fn decide(decisive: bool, mut terms: Vec<Kernel>) -> Option<Kernel> {
    let last = terms.iter().all(|term| term.form == Form::Bool).then(|| terms.pop())??;
    let join = if decisive { or_kleene } else { and_kleene };
    Some(Kernel::new(Form::Bool, move |batch| {
        terms.iter().try_fold(last.eval(batch)?, |so_far, term| {
            let joined = join(so_far.as_boolean(), term.eval(batch)?.as_boolean());
            Ok(Arc::new(joined.map_err(give_up)?) as ArrayRef)
        })
    }))
}

pub fn not(truth: Kernel) -> Option<Kernel> {
    (truth.form == Form::Bool).then(|| {
        truth.map(Form::Bool, |truths| {
            Ok(Arc::new(compute::not(truths.as_boolean()).map_err(give_up)?))
        })
    })
}

pub fn is_null(value: Kernel) -> Kernel {
    value.map(Form::Bool, |value| Ok(Arc::new(compute::is_null(value).map_err(give_up)?)))
}

pub fn contains(value: Kernel, list: &[Value]) -> Option<Kernel> {
    let known = list.iter().filter(|element| !element.is_null());
    let found = match value.form {
        _ if list.is_empty() => return Some(Kernel::literal(&false.into())),
        Form::Int32 | Form::Int64 if list.len() > COMPARISONS_MAX => {
            let set: HashSet<_> =
                known.map(|element| element.as_int().ok()).collect::<Option<_>>()?;
            value.convert(Form::Int64).map(Form::Bool, move |array| {
                let ints = array.as_primitive::<Int64Type>();
                Ok(Arc::new(BooleanArray::from_unary(ints, |int| set.contains(&int))))
            })
        }
        Form::Text | Form::Char(_) if list.len() > COMPARISONS_MAX => {
            let text = |value: &Value| match value {
                Value::Char(padded) => Some(padded.trim_end_matches(' ').into()),
                text => text.as_str().ok().map(Box::<str>::from),
            };
            let set: HashSet<_> = known.map(text).collect::<Option<_>>()?;
            value.map(Form::Bool, move |array| {
                Ok(Arc::new(BooleanArray::from_unary(array.as_string_view(), |text| {
                    set.contains(text)
                })))
            })
        }
        _ if list.len() > COMPARISONS_MAX => return None,
        _ => {
            let equals = known
                .map(|element| compare(Comparison::Eq, value.clone(), Kernel::literal(element)));
            decide(true, equals.collect::<Option<_>>()?)?
        }
    };
    let unknown =
        list.iter().any(Value::is_null).then(|| Kernel::constant(Value::Null, Form::Bool));
    decide(true, unknown.into_iter().chain([found]).collect())
}

/// Returns a CASE. The arguments are conditions and results in turn, and then the default.
pub fn case(mut args: Vec<Kernel>) -> Option<Kernel> {
    let default = args.pop()?;
    let results = args.iter().skip(1).step_by(2).chain([&default]);
    let form =
        results.filter(|result| !result.is_null()).map(|result| result.form).reduce(Form::with)?;
    if form == Form::Opaque || args.iter().step_by(2).any(|arg| arg.form != Form::Bool) {
        return None;
    }
    let branches = args.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone().convert(form)));
    let branches = Vec::from_iter(branches);
    let default = default.convert(form);
    Some(Kernel::new(form, move |batch| {
        branches.iter().try_rfold(default.eval(batch)?, |otherwise, (condition, result)| {
            zip(condition.eval(batch)?.as_boolean(), &(result.run)(batch)?, &otherwise)
                .map_err(give_up)
        })
    }))
}

pub fn coalesce(mut args: Vec<Kernel>) -> Option<Kernel> {
    let form = args.iter().filter(|arg| !arg.is_null()).map(|arg| arg.form).reduce(Form::with)?;
    let first = (form != Form::Opaque).then(|| args.remove(0).convert(form))?;
    let others: Vec<_> = args.into_iter().map(|arg| arg.convert(form)).collect();
    Some(Kernel::new(form, move |batch| {
        others.iter().try_fold(first.eval(batch)?, |so_far, other| {
            if so_far.null_count() == 0 {
                return Ok(so_far);
            }
            let is_null = compute::is_null(&so_far).map_err(give_up)?;
            zip(&is_null, &(other.run)(batch)?, &so_far).map_err(give_up)
        })
    }))
}
