//! The table of casts.

mod composite;
mod datetime;

pub use composite::check_field_count;

use crate::value::Network;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::bail;
use crate::codec::{float, integer, mac, text};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::hstore;
use crate::numeric::Numeric;
use crate::ty::Type;
use crate::value::{Bits, JsonKind, Jsonb, Range, Value, unpadded};
use crate::volatility::Volatility;

/// Where a cast may be applied. Each context allows the casts of the contexts before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coercion {
    Implicit,
    Assignment,
    Explicit,
}

/// A conversion between two types. It ignores typmods: see [`Type::apply_typmod`].
#[derive(Clone, Copy, Debug)]
pub struct Cast {
    /// For a cast by element, `from` and `to` are the types of the elements.
    from: Type,
    to: Type,
    method: Method,
    by_element: bool,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    /// The value stays as it is.
    Relabel,
    /// A function of the value, its type and the type wanted.
    Convert(fn(&Value, Type, Type) -> Result<Value>),
    /// A conversion that may also ask the session.
    Consult(fn(&Value, Type, Type, &dyn Env) -> Result<Value>),
    /// The value is printed as one type and parsed as the other.
    Reparse,
    /// The value is the name of an object in the catalog.
    LookUp,
}

macro_rules! group {
    ($name:ident = $($ty:ident)|+) => {
        macro_rules! $name { () => { $(Type::$ty)|+ }; }
    };
}

group!(integers = INT2 | INT4 | INT8);
group!(floats = FLOAT4 | FLOAT8);
group!(
    oids = OID
        | REGCLASS
        | REGTYPE
        | REGNAMESPACE
        | REGROLE
        | REGPROC
        | REGPROCEDURE
        | REGCOLLATION
        | REGCONFIG
        | REGDICTIONARY
        | REGOPER
        | REGOPERATOR
);
group!(texts = TEXT | VARCHAR);
group!(strings = TEXT | VARCHAR | BPCHAR | NAME);
group!(timestamps = TIMESTAMP | TIMESTAMPTZ);

/// The casts between types that are not arrays. The first row that matches counts.
fn scalar_cast(from: Type, to: Type) -> Option<(Coercion, Method)> {
    use Coercion::{Assignment, Explicit, Implicit};
    use Method::{Consult, Convert, LookUp, Relabel, Reparse};

    Some(match (from, to) {
        _ if from == to => (Implicit, Relabel),
        _ if from.is_version_of(to) && to.is_composite() => {
            (Implicit, Consult(composite::to_version))
        }
        _ if from.is_version_of(to) => (Implicit, Relabel),
        (Type::RECORD, _) if to.is_composite() => (Implicit, Consult(composite::from_record)),
        _ if from.is_composite() && from.is_anonymous() && to.is_composite() => {
            (Implicit, Consult(composite::from_record))
        }
        (_, Type::RECORD) if from.is_composite() => (Implicit, Convert(composite::to_record)),
        (Type::UNKNOWN, texts!()) => (Implicit, Relabel),
        (Type::UNKNOWN, _) => (Implicit, Reparse),

        (Type::INT2, Type::INT4 | Type::INT8) | (Type::INT4, Type::INT8) => (Implicit, Relabel),
        (integers!(), integers!()) => {
            (Assignment, Convert(|v, _, to| integer::fit(v.as_int()?, to)))
        }
        (integers!(), Type::FLOAT4) => {
            (Implicit, Convert(|v, _, _| Ok(f64::from(v.as_int()? as f32).into())))
        }
        (integers!(), Type::FLOAT8) => {
            (Implicit, Convert(|v, _, _| Ok((v.as_int()? as f64).into())))
        }
        (integers!(), Type::NUMERIC) => {
            (Implicit, Convert(|v, _, _| Ok(Numeric::from(v.as_int()?).into())))
        }
        (Type::FLOAT4, Type::FLOAT8) => (Implicit, Relabel),
        (Type::FLOAT8, Type::FLOAT4) => {
            (Assignment, Convert(|v, _, _| float::narrow(v.as_float()?)))
        }
        (floats!(), integers!()) => (Assignment, Convert(float_to_integer)),
        (floats!(), Type::NUMERIC) => (Assignment, Convert(float_to_numeric)),
        (Type::NUMERIC, integers!()) => (Assignment, Convert(numeric_to_integer)),
        (Type::NUMERIC, Type::FLOAT8) => (Implicit, Consult(numeric_to_double)),
        (Type::NUMERIC, Type::FLOAT4) => (Implicit, Reparse),

        (Type::INT4, Type::BOOL) => (Explicit, Convert(|v, _, _| Ok((v.as_int()? != 0).into()))),
        (Type::BOOL, Type::INT4) => {
            (Explicit, Convert(|v, _, _| Ok(Value::Int(v.as_bool()?.into()))))
        }
        (Type::INT4, Type::CHAR) => (Explicit, Convert(integer_to_char)),
        (Type::CHAR, Type::INT4) => {
            (Explicit, Convert(|v, _, _| Ok(Value::Int((v.as_int()? as i8).into()))))
        }
        (integers!(), Type::BYTEA) => (Explicit, Convert(integer_to_bytes)),
        (Type::BYTEA, integers!()) => (Explicit, Convert(bytes_to_integer)),

        (Type::INT8, oids!()) => (Implicit, Convert(bigint_to_oid)),
        (Type::INT2 | Type::INT4, oids!()) => (Implicit, Convert(low_32_bits)),
        (oids!(), oids!()) if from == Type::OID || to == Type::OID => (Implicit, Relabel),
        (Type::REGPROC, Type::REGPROCEDURE)
        | (Type::REGPROCEDURE, Type::REGPROC)
        | (Type::REGOPER, Type::REGOPERATOR)
        | (Type::REGOPERATOR, Type::REGOPER) => (Implicit, Relabel),
        (oids!(), Type::INT4) => (Assignment, Convert(|v, _, _| Ok((v.as_int()? as i32).into()))),
        (oids!(), Type::INT8) => (Assignment, Relabel),
        (texts!(), Type::REGCLASS) => (Implicit, LookUp),
        (Type::CIDR, Type::INET) | (Type::PG_NODE_TREE, Type::TEXT) => (Implicit, Relabel),
        (Type::INET, Type::CIDR) => {
            (Assignment, Convert(|v, _, _| Ok(Network::of(v)?.without_host().into())))
        }
        (Type::INET, texts!() | Type::BPCHAR) => {
            (Assignment, Convert(|v, _, to| Ok(text::string(to, &Network::of(v)?.with_prefix()))))
        }
        (Type::XID8, Type::XID) => (Explicit, Convert(low_32_bits)),
        (Type::MACADDR, Type::MACADDR8) => {
            (Implicit, Convert(|v, _, _| v.as_bytes().map(mac::widen)))
        }
        (Type::MACADDR8, Type::MACADDR) => {
            (Implicit, Convert(|v, _, _| mac::narrow(v.as_bytes()?)))
        }

        (Type::BIT, Type::VARBIT) | (Type::VARBIT, Type::BIT) => (Implicit, Relabel),
        (Type::INT4 | Type::INT8, Type::BIT) => {
            (Explicit, Convert(|v, _, _| Ok(Bits::of_integer(v.as_int()?, 1).into())))
        }
        (Type::BIT, Type::INT4 | Type::INT8) => (Explicit, Convert(bits_to_integer)),
        (Type::INT4 | Type::INT8 | Type::NUMERIC, Type::MONEY) => {
            (Assignment, Convert(number_to_money))
        }
        (Type::MONEY, Type::NUMERIC) => {
            (Assignment, Convert(|v, _, _| Ok(Numeric::scaled(v.as_int()?.into(), 2).into())))
        }
        _ if from.is_range() && from.range_family()?.multirange.oid() == to.oid() => {
            (Explicit, Convert(|v, _, _| Range::multirange(v.ranges().cloned().collect())))
        }

        (Type::DATE, timestamps!())
        | (Type::TIMESTAMP, Type::TIMESTAMPTZ)
        | (Type::TIME, Type::TIMETZ | Type::INTERVAL) => (Implicit, Consult(datetime::cast)),
        (timestamps!(), Type::DATE | Type::TIME)
        | (Type::TIMESTAMPTZ, Type::TIMESTAMP | Type::TIMETZ)
        | (Type::TIMETZ | Type::INTERVAL, Type::TIME) => (Assignment, Consult(datetime::cast)),

        (Type::JSON, Type::JSONB) | (Type::JSONB, Type::JSON) => (Assignment, Reparse),
        (Type::JSONB, Type::BOOL | Type::NUMERIC | integers!() | floats!()) => {
            (Explicit, Consult(jsonb_to_scalar))
        }

        (Type::CITEXT, texts!()) => (Implicit, Convert(|v, _, _| v.as_str().map(Value::text))),
        (Type::BPCHAR | Type::BOOL | Type::INET, Type::CITEXT) => {
            (Assignment, Consult(through_text))
        }
        (_, Type::CITEXT) | (Type::CITEXT, Type::BPCHAR | Type::NAME) => (Assignment, Reparse),
        (Type::CITEXT, _) => (Explicit, Reparse),
        (Type::TEXT_ARRAY, Type::HSTORE) => (Explicit, Convert(|v, _, _| hstore::from_array(v))),
        (Type::HSTORE, Type::JSON) => {
            (Explicit, Convert(|v, _, _| v.as_jsonb()?.printed().map(Value::from)))
        }
        (Type::HSTORE, Type::JSONB) => (Explicit, Convert(|v, _, _| Ok(v.clone()))),

        (texts!(), texts!()) | (Type::NAME, Type::TEXT) => (Implicit, Relabel),
        (Type::NAME, Type::VARCHAR) => (Assignment, Relabel),
        (texts!(), Type::BPCHAR | Type::NAME) | (Type::CHAR, Type::TEXT) => (Implicit, Reparse),
        (Type::BPCHAR, strings!()) => (Implicit, Convert(unpad)),
        (texts!() | Type::BPCHAR, Type::CHAR) => (Assignment, Reparse),
        (Type::BOOL, texts!() | Type::BPCHAR) => (Assignment, Convert(spell_bool)),
        (_, strings!()) => (Assignment, Reparse),
        (strings!(), _) => (Explicit, Reparse),
        _ => return None,
    })
}

/// A cast is serialized as its types, and looked up again when it is read.
impl Serialize for Cast {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.from, self.to, self.by_element, matches!(self.method, Method::Reparse))
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Cast {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Cast, D::Error> {
        let (from, to, by_element, is_reparse) = Deserialize::deserialize(deserializer)?;
        if is_reparse {
            return Ok(Cast { by_element, ..Cast::by_text_form(from, to) });
        }
        let found = scalar_cast(from, to).map(|(_, method)| Cast { from, to, method, by_element });
        found.ok_or_else(|| serde::de::Error::custom(format!("no cast from {from} to {to}")))
    }
}

impl Cast {
    pub fn find(from: Type, to: Type, context: Coercion) -> Option<Cast> {
        let (from, to, by_element) = match (from.element(), to.element()) {
            // Nothing casts by element to the vector types, which have a shape of their own.
            (Some(source), Some(target)) if target.array() == Some(to) => (source, target, true),
            _ => (from, to, false),
        };
        let (needed, method) = scalar_cast(from, to)?;
        (needed <= context).then_some(Cast { from, to, method, by_element })
    }

    /// Returns the cast that prints a value as one type, and reads that as the other.
    pub fn by_text_form(from: Type, to: Type) -> Cast {
        Cast { from, to, method: Method::Reparse, by_element: false }
    }

    /// Returns whether two types have a cast of their own. Those that every array and every text
    /// form have do not count, and a user may replace them.
    pub fn is_predefined(from: Type, to: Type) -> bool {
        Cast::find(from, to, Coercion::Explicit).is_some_and(|cast| {
            let has_one_string = (from.category() == 'S') != (to.category() == 'S');
            !(cast.by_element || has_one_string && matches!(cast.method, Method::Reparse))
        })
    }

    pub fn apply(&self, value: Value, env: &dyn Env) -> Result<Value> {
        match (self.method, &value) {
            (Method::Relabel, _) | (_, Value::Null) => Ok(value),
            _ if self.by_element => {
                let cast = Cast { by_element: false, ..*self };
                value.as_array()?.map(|element| env.check().and_then(|()| cast.apply(element, env)))
            }
            (Method::Convert(convert), _) => convert(&value, self.from, self.to),
            (Method::Consult(convert), _) => convert(&value, self.from, self.to, env),
            (Method::LookUp, _) => Ok(env.object_oid(self.to, value.as_str()?)?.into()),
            (Method::Reparse, Value::Text(text)) => self.to.parse(text, env),
            (Method::Reparse, _) => self.to.parse(&self.from.to_text(&value, env)?, env),
        }
    }

    /// Whether every value stays as it is, and so keeps its order.
    pub fn is_noop(&self) -> bool {
        matches!(self.method, Method::Relabel)
    }

    pub fn volatility(&self) -> Volatility {
        let either = |test: fn(Type) -> bool| test(self.from) || test(self.to);
        let is_stable = match self.method {
            // In PostgreSQL, `lc_monetary` says how many cents make a unit.
            _ if either(|ty| ty == Type::MONEY) => !self.is_noop(),
            // No style bears on how a time of day is written.
            Method::Reparse if matches!(self.from, Type::TIME | Type::TIMETZ) => false,
            Method::Reparse | Method::LookUp => either(|ty| {
                matches!(ty.category(), 'A' | 'C' | 'D' | 'E' | 'R' | 'T')
                    || matches!(ty, Type::RECORD | Type::RECORD_ARRAY)
                    || (matches!(ty, oids!()) && ty != Type::OID)
            }),
            Method::Consult(_) => either(|ty| ty == Type::TIMESTAMPTZ) || self.to == Type::TIMETZ,
            _ => false,
        };
        if is_stable { Volatility::Stable } else { Volatility::Immutable }
    }
}

fn float_to_integer(value: &Value, _: Type, to: Type) -> Result<Value> {
    let rounded = value.as_float()?.round_ties_even();
    let limit = -(i64::MIN as f64);
    integer::fit_checked((-limit..limit).contains(&rounded).then_some(rounded as i64), to)
}

/// Keeps only the digits that the float's type always represents faithfully.
fn float_to_numeric(value: &Value, from: Type, _: Type) -> Result<Value> {
    let text = float::with_precision(value.as_float()?, float::exact_digits(from));
    Ok(text.parse::<Numeric>()?.into())
}

fn numeric_to_double(value: &Value, _: Type, to: Type, env: &dyn Env) -> Result<Value> {
    let number = value.as_numeric()?;
    number.to_f64_quickly().map_or_else(|| to.parse(&number.to_string(), env), |x| Ok(x.into()))
}

fn numeric_to_integer(value: &Value, _: Type, to: Type) -> Result<Value> {
    match value.as_numeric()? {
        finite @ Numeric::Finite(_) => integer::fit_checked(finite.to_i64(), to),
        Numeric::NaN => bail!(FEATURE_NOT_SUPPORTED, "cannot convert NaN to {to}"),
        _ => bail!(FEATURE_NOT_SUPPORTED, "cannot convert infinity to {to}"),
    }
}

fn integer_to_char(value: &Value, _: Type, to: Type) -> Result<Value> {
    let byte = i8::try_from(value.as_int()?).map_err(|_| integer::out_of_range(to))?;
    Ok(Value::Int((byte as u8).into()))
}

fn integer_to_bytes(value: &Value, from: Type, _: Type) -> Result<Value> {
    Ok(value.as_int()?.to_be_bytes()[8 - from.size() as usize..].into())
}

fn bytes_to_integer(value: &Value, _: Type, to: Type) -> Result<Value> {
    let bytes = value.as_bytes()?;
    if bytes.len() > to.size() as usize {
        return Err(integer::out_of_range(to));
    }
    Ok(integer::wrap(bytes.iter().fold(0, |n, &byte| n << 8 | i64::from(byte)), to).into())
}

fn bits_to_integer(value: &Value, _: Type, to: Type) -> Result<Value> {
    let Bits(bits) = Bits::of(value)?;
    if bits.len() > 8 * to.size() as usize {
        return Err(integer::out_of_range(to));
    }
    Ok(integer::wrap(bits.iter().fold(0, |n, &bit| n << 1 | i64::from(bit)), to).into())
}

fn number_to_money(value: &Value, from: Type, _: Type) -> Result<Value> {
    let cents = match value {
        Value::Int(units) => return integer::fit_checked(units.checked_mul(100), Type::INT8),
        _ => value.as_numeric()?.multiply(&Numeric::from(100))?,
    };
    numeric_to_integer(&cents.into(), from, Type::INT8)
}

fn bigint_to_oid(value: &Value, _: Type, _: Type) -> Result<Value> {
    match u32::try_from(value.as_int()?) {
        Ok(oid) => Ok(oid.into()),
        Err(_) => bail!(NUMERIC_VALUE_OUT_OF_RANGE, "OID out of range"),
    }
}

fn low_32_bits(value: &Value, _: Type, _: Type) -> Result<Value> {
    Ok((value.as_int()? as u32).into())
}

fn unpad(value: &Value, _: Type, to: Type) -> Result<Value> {
    Ok(text::string(to, unpadded(value.as_str()?)))
}

fn through_text(value: &Value, from: Type, to: Type, env: &dyn Env) -> Result<Value> {
    let cast = Cast::find(from, Type::TEXT, Coercion::Explicit)
        .ok_or_else(|| Error::internal("every type casts to text"))?;
    to.parse(cast.apply(value.clone(), env)?.as_str()?, env)
}

fn spell_bool(value: &Value, _: Type, to: Type) -> Result<Value> {
    Ok(text::string(to, if value.as_bool()? { "true" } else { "false" }))
}

/// The cast of a `jsonb` to a number or a boolean.
fn jsonb_to_scalar(value: &Value, _: Type, to: Type, env: &dyn Env) -> Result<Value> {
    match value.as_jsonb()? {
        Jsonb::Null => Ok(Value::Null),
        Jsonb::Boolean(b) if to == Type::BOOL => Ok((*b).into()),
        Jsonb::Number(number) if to != Type::BOOL => {
            let cast = Cast::find(Type::NUMERIC, to, Coercion::Explicit);
            let cast = cast.ok_or_else(|| Error::internal("numeric casts to every number"))?;
            cast.apply(number.clone().into(), env)
        }
        other => {
            let kind =
                if other.kind() == JsonKind::Number { "numeric" } else { other.kind().name() };
            bail!(INVALID_PARAMETER_VALUE, "cannot cast jsonb {kind} to type {to}")
        }
    }
}
