//! Functions and operators on bit strings.

use super::aggregate::fold;
use super::text::{overlay_range, substring_range};
use super::{Call, Registry};
use crate::bail;
use crate::error::Result;
use crate::size::check_size;
use crate::ty::Type as T;
use crate::value::{Bits, Value};

pub(super) fn register(r: &mut Registry) {
    const B: T = T::BIT;
    const N: T = T::INT4;
    r.scalar("&", &[B, B], B, |c| and(&c.args[0], &c.args[1]));
    r.scalar("|", &[B, B], B, |c| or(&c.args[0], &c.args[1]));
    r.scalar("#", &[B, B], B, |c| xor(&c.args[0], &c.args[1]));
    r.aggregate("bit_and", &[B], B, || fold(and));
    r.aggregate("bit_or", &[B], B, || fold(or));
    r.aggregate("bit_xor", &[B], B, || fold(xor));
    r.scalar("~", &[B], B, |c| Ok(Bits(at(c, 0)?.iter().map(|bit| bit ^ 1).collect()).into()));
    r.scalar("<<", &[B, N], B, |c| shift_left(c, c.int(1)?));
    r.scalar(">>", &[B, N], B, |c| shift_left(c, -c.int(1)?));
    r.scalar("||", &[T::VARBIT; 2], T::VARBIT, |c| concatenate(&[&at(c, 0)?, &at(c, 1)?]));

    for name in ["length", "bit_length"] {
        r.scalar(name, &[B], N, |c| Ok((at(c, 0)?.len() as i64).into()));
    }
    r.scalar("octet_length", &[B], N, |c| Ok((at(c, 0)?.len().div_ceil(8) as i64).into()));
    r.scalar("bit_count", &[B], T::INT8, |c| {
        Ok(at(c, 0)?.into_iter().map(i64::from).sum::<i64>().into())
    });
    r.scalar("get_bit", &[B, N], N, |c| {
        let bits = at(c, 0)?;
        Ok(i64::from(bits[index(c, &bits)?]).into())
    });
    r.scalar("set_bit", &[B, N, N], B, set_bit);
    r.scalar("position", &[B, B], N, position);
    r.scalar("substring", &[B, N], B, substring);
    r.scalar("substring", &[B, N, N], B, substring);
    r.scalar("overlay", &[B, B, N], B, overlay);
    r.scalar("overlay", &[B, B, N, N], B, overlay);

    // The cast of an integer to `bit(n)`, which needs the length.
    for ty in [N, T::INT8] {
        r.scalar("bit", &[ty, N], B, |c| {
            let length = c.int(1)?.max(1) as usize;
            check_size(length)?;
            Ok(Bits::of_integer(c.int(0)?, length).into())
        });
    }
}

fn at(call: &Call, position: usize) -> Result<Vec<u8>> {
    Ok(Bits::of(&call.args[position])?.0)
}

fn and(left: &Value, right: &Value) -> Result<Value> {
    combine(left, right, "AND", |a, b| a & b)
}

fn or(left: &Value, right: &Value) -> Result<Value> {
    combine(left, right, "OR", |a, b| a | b)
}

fn xor(left: &Value, right: &Value) -> Result<Value> {
    combine(left, right, "XOR", |a, b| a ^ b)
}

fn combine(left: &Value, right: &Value, verb: &str, bit: fn(u8, u8) -> u8) -> Result<Value> {
    let Bits(left) = Bits::of(left)?;
    let Bits(right) = Bits::of(right)?;
    if left.len() != right.len() {
        bail!(STRING_DATA_LENGTH_MISMATCH, "cannot {verb} bit strings of different sizes");
    }
    Ok(Bits(left.into_iter().zip(right).map(|(a, b)| bit(a, b)).collect()).into())
}

fn shift_left(call: &Call, places: i64) -> Result<Value> {
    let bits = at(call, 0)?;
    let source = |to: usize| bits.get(to.checked_add_signed(places as isize)?).copied();
    Ok(Bits((0..bits.len()).map(|to| source(to).unwrap_or(0)).collect()).into())
}

fn concatenate(parts: &[&[u8]]) -> Result<Value> {
    check_size(parts.iter().map(|part| part.len()).sum())?;
    Ok(Bits(parts.concat()).into())
}

fn index(call: &Call, bits: &[u8]) -> Result<usize> {
    let index = call.int(1)?;
    let last = bits.len() as i64 - 1;
    if !(0..=last).contains(&index) {
        bail!(ARRAY_SUBSCRIPT_ERROR, "bit index {index} out of valid range (0..{last})");
    }
    Ok(index as usize)
}

fn set_bit(call: &Call) -> Result<Value> {
    let mut bits = at(call, 0)?;
    let index = index(call, &bits)?;
    let bit @ (0 | 1) = call.int(2)? else {
        bail!(INVALID_PARAMETER_VALUE, "new bit must be 0 or 1")
    };
    bits[index] = bit as u8;
    Ok(Bits(bits).into())
}

fn position(call: &Call) -> Result<Value> {
    let bits = at(call, 0)?;
    let found = memchr::memmem::find(&bits, &at(call, 1)?).filter(|_| !bits.is_empty());
    Ok(found.map_or(0, |start| start as i64 + 1).into())
}

fn substring(call: &Call) -> Result<Value> {
    let bits = at(call, 0)?;
    let range = substring_range(call)?;
    concatenate(&[&bits[range.start.min(bits.len())..range.end.min(bits.len())]])
}

fn overlay(call: &Call) -> Result<Value> {
    let bits = at(call, 0)?;
    let new = at(call, 1)?;
    let (start, end) = overlay_range(call, new.len() as i64)?;
    concatenate(&[&bits[..start.min(bits.len())], &new, &bits[end.min(bits.len())..]])
}
