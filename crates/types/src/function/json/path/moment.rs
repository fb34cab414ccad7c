//! Dates and times in a path: reading them from strings, converting them and comparing them.

use std::cmp::Ordering;

use super::item::{Zones, is_suppressible};
use crate::cast::{Cast, Coercion};
use crate::codec::datetime::print::{self, Style};
use crate::datetime::{DAY, midnight};
use crate::env::{Env, Neutral};
use crate::error::{Error, Result};
use crate::formatting::datetime::{Moment, read_standard};
use crate::ty::Type;
use crate::value::{TimeOfDay, Value};
use crate::{bail, err};

/// The patterns that are tried when a path gives none.
const ISO_PATTERNS: [&str; 13] = [
    "YYYY-MM-DD",
    "HH24:MI:SS.USTZ",
    "HH24:MI:SSTZ",
    "HH24:MI:SS.US",
    "HH24:MI:SS",
    "YYYY-MM-DD HH24:MI:SS.USTZ",
    "YYYY-MM-DD HH24:MI:SSTZ",
    "YYYY-MM-DD HH24:MI:SS.US",
    "YYYY-MM-DD HH24:MI:SS",
    "YYYY-MM-DD\"T\"HH24:MI:SS.USTZ",
    "YYYY-MM-DD\"T\"HH24:MI:SSTZ",
    "YYYY-MM-DD\"T\"HH24:MI:SS.US",
    "YYYY-MM-DD\"T\"HH24:MI:SS",
];

pub(super) fn unrecognized(method: &str, text: &str) -> Error {
    err!(
        INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME_FUNCTION,
        "{method} format is not recognized: \"{text}\""
    )
}

fn has_zone(ty: Type) -> bool {
    matches!(ty, Type::TIMETZ | Type::TIMESTAMPTZ)
}

fn has_date(ty: Type) -> bool {
    !matches!(ty, Type::TIME | Type::TIMETZ)
}

impl Zones {
    /// Fails if going from one type to another takes the session's time zone, and may not.
    fn allow(self, from: Type, to: Type) -> Result<()> {
        if self == Zones::Refused && has_zone(from) != has_zone(to) {
            let (from, to) = (from.name(), to.name());
            let error = err!(
                FEATURE_NOT_SUPPORTED,
                "cannot convert value from {from} to {to} without time zone usage"
            );
            return Err(error.with_hint("Use *_tz() function for time zone support."));
        }
        Ok(())
    }
}

impl Moment {
    fn new(ty: Type, value: i64, env: &dyn Env) -> Moment {
        let offset = if ty == Type::TIMESTAMPTZ { env.time_zone().local(value) - value } else { 0 };
        Moment { ty, value, offset }
    }

    pub(super) fn read_iso(text: &str, env: &dyn Env) -> Result<Option<Moment>> {
        let mut attempts = ISO_PATTERNS.iter().map(|pattern| read_standard(text, pattern, env));
        attempts.find(|attempt| !attempt.as_ref().is_err_and(is_suppressible)).transpose()
    }

    /// The form that it has in JSON.
    pub(super) fn text(self) -> Result<String> {
        let mut out = Vec::new();
        let mut offset = self.offset;
        match self.ty {
            Type::TIME | Type::TIMETZ => {
                let clock = TimeOfDay::of(self.ty, &self.value.into())?;
                print::time(clock.time as u64, &mut out);
                offset = clock.offset;
            }
            Type::DATE => return Ok(print::for_json(self.ty, self.value, &Neutral)),
            _ => out = print::for_json(Type::TIMESTAMP, self.value + offset, &Neutral).into(),
        }
        if has_zone(self.ty) && !out.ends_with(b"infinity") {
            let era = out.split_off(out.len() - if out.ends_with(b" BC") { 3 } else { 0 });
            print::offset(offset, Style::Json, &mut out);
            out.extend(era);
        }
        Ok(String::from_utf8_lossy(&out).into())
    }

    /// Returns `None` if the two types have too little in common.
    pub(super) fn convert(self, to: Type, zones: Zones, env: &dyn Env) -> Result<Option<Moment>> {
        let Some(cast) = Cast::find(self.ty, to, Coercion::Explicit) else { return Ok(None) };
        if self.ty == to {
            return Ok(Some(self));
        }
        zones.allow(self.ty, to)?;
        Ok(Some(Moment::new(to, cast.apply(self.value.into(), env)?.as_int()?, env)))
    }

    /// Keeps at most so many digits of the second.
    pub(super) fn round(self, method: &str, digits: Option<i64>) -> Result<Moment> {
        let Some(digits) = digits.and_then(|digits| i32::try_from(digits).ok()) else {
            bail!(
                INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME_FUNCTION,
                "time precision of jsonpath item method .{method}() is out of range for type integer"
            );
        };
        let rounded = self.ty.apply_typmod(Value::Int(self.value), digits.min(6), true)?;
        Ok(Moment { value: rounded.as_int()?, ..self })
    }

    /// Returns `None` for a date and a time of day, which do not compare.
    pub(super) fn compare(
        self,
        other: Moment,
        zones: Zones,
        env: &dyn Env,
    ) -> Result<Option<Ordering>> {
        if has_date(self.ty) != has_date(other.ty) {
            return Ok(None);
        }
        let (plain, zoned) = if has_zone(self.ty) { (other, self) } else { (self, other) };
        zones.allow(plain.ty, zoned.ty)?;
        let place = |moment: Moment| -> Result<i128> {
            // A date beyond the timestamps still has its place among them.
            if moment.ty == Type::DATE && midnight(moment.value).is_err() {
                return Ok(
                    (i128::from(moment.value) * i128::from(DAY)).min(i128::from(i64::MAX - 1))
                );
            }
            let common = if zoned.ty == Type::DATE { Type::TIMESTAMP } else { zoned.ty };
            Ok(moment.convert(common, Zones::Allowed, env)?.unwrap_or(moment).value.into())
        };
        match self.ty == other.ty {
            true => Ok(Some(self.value.cmp(&other.value))),
            false => Ok(Some(place(self)?.cmp(&place(other)?))),
        }
    }
}
