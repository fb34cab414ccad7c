//! `tid` and `pg_lsn`.

use super::{Codec, Input, send_int};
use crate::ascii::trim;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::ty::Type;
use crate::value::{Tid, Value, lsn, lsn_position};

pub(super) struct AddressCodec;

impl Codec for AddressCodec {
    fn parse(&self, ty: Type, text: &str, _: &dyn Env) -> Result<Value> {
        let value = if ty == Type::TID { read_tid(text) } else { read_lsn(text) };
        value.ok_or_else(|| Error::invalid_syntax(ty, text))
    }

    fn print(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let text = match ty {
            Type::TID => Tid::of(value).map(|tid| format!("({},{})", tid.block, tid.offset)),
            _ => lsn_position(value).map(|at| format!("{:X}/{:X}", at >> 32, at as u32)),
        };
        text.map(|text| out.extend(text.bytes()))
    }

    fn receive(&self, ty: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        let bits = input.int(ty.size())?;
        Ok(if ty == Type::TID { Tid::of(&bits.into())?.into() } else { lsn(bits as u64) })
    }

    fn send(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let bits = if ty == Type::TID { value.as_int()? } else { lsn_position(value)? as i64 };
        send_int(bits, ty.size(), out);
        Ok(())
    }
}

fn read_tid(text: &str) -> Option<Value> {
    // As in PostgreSQL, what surrounds the parentheses does not count. DuckDB sends quotes there.
    let (block, offset) = text.split_once('(')?.1.split_once(')')?.0.split_once(',')?;
    Some(Tid { block: trim(block).parse().ok()?, offset: trim(offset).parse().ok()? }.into())
}

fn read_lsn(text: &str) -> Option<Value> {
    let half = |digits: &str| {
        let is_plain = digits.len() <= 8 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        u64::from_str_radix(digits, 16).ok().filter(|_| is_plain)
    };
    let (high, low) = text.split_once('/')?;
    Some(lsn(half(high)? << 32 | half(low)?))
}
