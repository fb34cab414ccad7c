//! Identifiers: `oid`, `xid`, `xid8` and `cid`, and the `reg` types, which show an OID as a name.

use super::integer::text_out_of_range;
use super::{Codec, Input, is_space, print_int, send_int, split_sign, trim};
use crate::{Env, Error, Result, Type, Value, bail, err};

pub(crate) struct Id;

/// The bits of an id that its type shows. An `xid` may carry a whole 64-bit id.
fn shown(ty: Type, value: &Value) -> Result<i64> {
    Ok(if ty == Type::XID8 { value.as_int()? } else { value.as_int()? & 0xFFFF_FFFF })
}

/// Ids are held as signed integers, whose order is right only for the lower half of the range.
pub(super) fn xid8(id: u64) -> Result<i64> {
    id.try_into().map_err(|_| Error::unsupported("a transaction id of 2^63 or more"))
}

impl Codec for Id {
    fn parse(&self, ty: Type, text: &str, _: &dyn Env) -> Result<Value> {
        // C's `strtoul`: a leading 0 means octal, and a negative number wraps.
        let (is_negative, unsigned) = split_sign(trim(text));
        let (radix, digits) = match unsigned.as_bytes() {
            [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
            [b'0', ..] => (8, unsigned),
            _ => (10, unsigned),
        };
        if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
            return Err(Error::invalid_syntax(ty, text));
        }
        let id = u64::from_str_radix(digits, radix).map_err(|_| text_out_of_range(ty, text))?;
        let id = if is_negative { id.wrapping_neg() } else { id };
        match ty {
            Type::XID8 => Ok(xid8(id)?.into()),
            _ if (i32::MIN.into()..=u32::MAX.into()).contains(&(id as i64)) => {
                Ok((id as u32).into())
            }
            _ => Err(text_out_of_range(ty, text)),
        }
    }

    fn print(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        print_int(shown(ty, value)?, out);
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        let id = input.int(ty.size())?;
        Ok(if ty == Type::XID8 { xid8(id as u64)?.into() } else { (id as u32).into() })
    }

    fn send(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        send_int(value.as_int()?, ty.size(), out);
        Ok(())
    }
}

pub(crate) struct Named;

impl Codec for Named {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        if text == "-" {
            Ok(Value::Int(0))
        } else if !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit()) {
            Type::OID.parse(text, env)
        } else if ty == Type::REGTYPE {
            Ok(type_named(text)?.oid().into())
        } else {
            Ok(env.object_oid(ty, text)?.into())
        }
    }

    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let oid = value.as_int()? as u32;
        let name = match ty {
            _ if oid == 0 => Some("-".into()),
            Type::REGTYPE => Type::from_oid(oid).map(|named| named.to_string()),
            _ => env.object_name(ty, oid)?,
        };
        out.extend(name.unwrap_or_else(|| oid.to_string()).bytes());
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        Id.receive(ty, input, env)
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        Id.send(ty, value, env, out)
    }
}

/// Reads a type as SQL writes it, such as `pg_catalog.int4` or `character varying(10)[]`.
pub(crate) fn type_named(text: &str) -> Result<Type> {
    type_with_arguments(text).map(|(ty, _)| ty)
}

/// Also returns the numbers that make its typmod.
pub(crate) fn type_with_arguments(text: &str) -> Result<(Type, Vec<i32>)> {
    let invalid = || err!(SYNTAX_ERROR, "invalid type name \"{text}\"");
    let (name, bounds) = text.split_at(text.find('[').unwrap_or(text.len()));
    let is_bound = |bound: &str| {
        let inside = trim(bound).strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        inside.is_some_and(|inside| trim(inside).bytes().all(|b| b.is_ascii_digit()))
    };
    let (name, arguments) = match name.split_once('(') {
        None => (name.to_owned(), Vec::new()),
        Some((before, rest)) => {
            let (list, after) = rest.split_once(')').ok_or_else(invalid)?;
            let arguments = list.split(',').map(|n| trim(n).parse().map_err(|_| invalid()));
            (format!("{before} {after}"), arguments.collect::<Result<Vec<i32>>>()?)
        }
    };
    let name = name.split(is_space).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if name.is_empty() || !trim(bounds).split_inclusive(']').all(is_bound) {
        return Err(invalid());
    }

    let identifier = |word: &str| match word.strip_prefix('"').and_then(|w| w.strip_suffix('"')) {
        Some(quoted) => quoted.to_owned(),
        None => word.to_ascii_lowercase(),
    };
    let ty = match name.split_once('.') {
        Some((schema, name)) if identifier(schema) == "pg_catalog" => {
            Type::from_name(&identifier(name))?
        }
        Some(_) => bail!(UNDEFINED_OBJECT, "type \"{name}\" does not exist"),
        None => match name.to_ascii_lowercase().as_str() {
            "boolean" => Type::BOOL,
            "smallint" => Type::INT2,
            "int" | "integer" => Type::INT4,
            "bigint" => Type::INT8,
            "real" => Type::FLOAT4,
            "float" if matches!(arguments[..], [..=24]) => Type::FLOAT4,
            "float" | "double precision" => Type::FLOAT8,
            "dec" | "decimal" => Type::NUMERIC,
            "char" | "character" | "nchar" => Type::BPCHAR,
            "char varying" | "character varying" => Type::VARCHAR,
            "time without time zone" => Type::TIME,
            "time with time zone" => Type::TIMETZ,
            "timestamp without time zone" => Type::TIMESTAMP,
            "timestamp with time zone" => Type::TIMESTAMPTZ,
            words if words.starts_with("interval ") => Type::INTERVAL,
            words if words.contains(' ') && !words.starts_with('"') => {
                return Err(Error::unsupported(format!("the type name \"{text}\"")));
            }
            _ => Type::from_name(&identifier(&name))?,
        },
    };
    let arguments = match ty {
        Type::FLOAT4 | Type::FLOAT8 => Vec::new(),
        Type::BPCHAR if arguments.is_empty() && name != "bpchar" => vec![1],
        _ => arguments,
    };
    let ty = if bounds.is_empty() { Some(ty) } else { ty.array() };
    Ok((ty.ok_or_else(|| err!(UNDEFINED_OBJECT, "type \"{name}[]\" does not exist"))?, arguments))
}
