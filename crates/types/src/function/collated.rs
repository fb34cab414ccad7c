//! Which functions depend on a collation, and the functions by which the binder applies one.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::Sensitivity::{self, Ctype, Equality, Order};
use super::{Accumulator, Body, Call, Registry};
use crate::error::Result;
use crate::ty::Type as T;
use crate::value::Value;

/// The functions and operators whose overloads on text, arrays or records depend on a collation.
const SENSITIVE: [(Sensitivity, &str); 3] = [
    (
        Ctype,
        "lower upper initcap casefold ~~* !~~* ~ !~ ~* !~* regexp_count regexp_instr regexp_like \
         regexp_match regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table \
         regexp_substr",
    ),
    (
        Equality,
        "= <> ~~ !~~ ^@ starts_with position strpos replace split_part string_to_array \
         string_to_table @> <@ && array_position array_positions array_remove array_replace",
    ),
    (Order, "< <= > >= min max array_sort width_bucket"),
];

/// Must come after the other topics, whose rows it marks.
pub(super) fn register(r: &mut Registry) {
    let may_have_text = |ty: &T| ty.category() == 'S' || ty.is_pseudo();
    let is_range = |ty: &T| matches!(*ty, T::ANYRANGE | T::ANYMULTIRANGE);
    for (sensitivity, names) in SENSITIVE {
        for name in names.split_whitespace() {
            let overloads = r.functions.get_mut(name).or(r.operators.get_mut(name));
            for function in overloads.into_iter().flatten() {
                let arguments = function.signature.arguments;
                if arguments.first().is_some_and(may_have_text) && !arguments.iter().any(is_range) {
                    function.collated(sensitivity);
                }
            }
        }
    }
    for function in r.functions.get_mut("substring").into_iter().flatten() {
        if function.signature.arguments.iter().all(|&ty| ty == T::TEXT) {
            function.collated(Ctype);
        }
    }
    for (name, start) in [("min", least as fn() -> _), ("max", greatest)] {
        let overloads = r.functions.get_mut(name).into_iter().flatten();
        for function in overloads.filter(|function| function.sensitivity.is_some()) {
            function.body = Body::Aggregate(start);
        }
    }

    r.scalar("SORT key", &[T::ANY], T::ANY, |c| c.locale.sort_key(&c.args[0]).map(Cow::into_owned))
        .collated(Order);
    r.scalar("LEAST collated", &[T::ANY], T::ANY, |c| first_extreme(c, Ordering::Less))
        .variadic()
        .takes_nulls()
        .collated(Order);
    r.scalar("GREATEST collated", &[T::ANY], T::ANY, |c| first_extreme(c, Ordering::Greater))
        .variadic()
        .takes_nulls()
        .collated(Order);
}

fn first_extreme(call: &Call, wanted: Ordering) -> Result<Value> {
    let mut best: Option<(Cow<Value>, &Value)> = None;
    for value in call.args.iter().filter(|value| !value.is_null()) {
        let key = call.locale.sort_key(value)?;
        if best.as_ref().is_none_or(|(other, _)| key.cmp(other) == wanted) {
            best = Some((key, value));
        }
    }
    Ok(best.map(|(_, value)| value.clone()).into())
}

/// `min` or `max` of values that may hold text.
struct Extreme {
    wanted: Ordering,
    best: Value,
    /// The sort key of `best`, if that is another value.
    key: Option<Value>,
}

fn least() -> Box<dyn Accumulator> {
    Box::new(Extreme { wanted: Ordering::Less, best: Value::Null, key: None })
}

fn greatest() -> Box<dyn Accumulator> {
    Box::new(Extreme { wanted: Ordering::Greater, best: Value::Null, key: None })
}

impl Accumulator for Extreme {
    fn add(&mut self, call: &Call) -> Result<()> {
        let value = &call.args[0];
        let key = call.locale.sort_key(value)?;
        // Equal values can look different, so ties go as they do in PostgreSQL.
        let keeps_best = match self.key.as_ref().unwrap_or(&self.best).cmp(&key) {
            _ if self.best.is_null() => false,
            Ordering::Equal => matches!(value, Value::Char(_)),
            ordering => ordering == self.wanted,
        };
        if !keeps_best {
            self.best = value.clone();
            self.key = if let Cow::Owned(key) = key { Some(key) } else { None };
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Value> {
        Ok(self.best.clone())
    }

    fn heap_bytes(&self) -> usize {
        self.best.heap_bytes() + self.key.as_ref().map_or(0, Value::heap_bytes)
    }
}
