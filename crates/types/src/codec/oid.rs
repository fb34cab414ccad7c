//! Identifiers: `oid`, `xid`, `xid8` and `cid`, and the `reg` types, which show an OID as a name.

use super::integer::text_out_of_range;
use super::{Codec, Input, print_int, send_int};
use crate::SqlState;
use crate::ascii::{split_sign, trim};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::search::{config_named, config_with};
use crate::ty::Type;
use crate::value::Value;

pub(super) struct IdCodec;

/// The bits of an id that its type shows. An `xid` may carry a whole 64-bit id.
fn shown(ty: Type, value: &Value) -> Result<i64> {
    Ok(if ty == Type::XID8 { value.as_int()? } else { value.as_int()? & 0xFFFF_FFFF })
}

/// Ids are held as signed integers, whose order is right only for the lower half of the range.
pub(super) fn xid8(id: u64) -> Result<i64> {
    id.try_into().map_err(|_| Error::unsupported("a transaction id of 2^63 or more"))
}

impl Codec for IdCodec {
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

pub(super) struct NamedOidCodec;

impl Codec for NamedOidCodec {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        if text == "-" {
            Ok(Value::Int(0))
        } else if !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit()) {
            Type::OID.parse(text, env)
        } else if ty == Type::REGCONFIG {
            Ok(config_named(text)?.oid().into())
        } else if ty == Type::REGTYPE {
            type_oid(text, env).map(Value::from)
        } else {
            Ok(env.object_oid(ty, text)?.into())
        }
    }

    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let oid = value.as_int()? as u32;
        let name = match ty {
            // A dash would be the name of an operator.
            Type::REGOPER | Type::REGOPERATOR if oid == 0 => None,
            _ if oid == 0 => Some("-".into()),
            Type::REGTYPE if let Some(built_in) = Type::from_oid(oid) => Some(built_in.to_string()),
            Type::REGCONFIG => config_with(oid).ok().map(|config| config.name().into()),
            _ => env.object_name(ty, oid)?,
        };
        out.extend(name.unwrap_or_else(|| oid.to_string()).bytes());
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        IdCodec.receive(ty, input, env)
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        IdCodec.send(ty, value, env, out)
    }
}

/// Finds a built-in type, or else a user's.
fn type_oid(text: &str, env: &dyn Env) -> Result<u32> {
    match Type::from_sql(text) {
        Ok(ty) => Ok(ty.oid()),
        Err(error) if error.code == SqlState::SYNTAX_ERROR => Err(error),
        Err(error) => env.object_oid(Type::REGTYPE, text).map_err(|_| error),
    }
}
