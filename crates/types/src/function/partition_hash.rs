//! The hash that places a row in a hash partition.
//!
//! It has the values of PostgreSQL's, so a dump of either server restores into the same partitions
//! on the other. Stored rows depend on it, and it must never change.

use super::hash::hash;
use crate::codec::Format;
use crate::env::Neutral;
use crate::error::{Error, Result};
use crate::numeric::Numeric;
use crate::ty::Type;
use crate::value::{Cut, Range, Side, TimeOfDay, Value, unpadded};

const SEED: u64 = 0x7A5B_2236_7996_DCFD;

/// Returns whether the type can be the key of hash partitions.
pub fn has_partition_hash(ty: Type) -> bool {
    const SCALARS: [Type; 25] = [
        Type::BOOL,
        Type::CHAR,
        Type::INT2,
        Type::INT4,
        Type::INT8,
        Type::OID,
        Type::FLOAT4,
        Type::FLOAT8,
        Type::NUMERIC,
        Type::TEXT,
        Type::VARCHAR,
        Type::BPCHAR,
        Type::NAME,
        Type::BYTEA,
        Type::UUID,
        Type::DATE,
        Type::TIME,
        Type::TIMETZ,
        Type::TIMESTAMP,
        Type::TIMESTAMPTZ,
        Type::INTERVAL,
        Type::INET,
        Type::CIDR,
        Type::MACADDR,
        Type::MACADDR8,
    ];
    match (ty.range_family(), ty.element()) {
        (Some(family), _) => ty.is_range() && has_partition_hash(family.subtype),
        (None, Some(element)) => has_partition_hash(element),
        (None, None) => SCALARS.contains(&ty) || ty == Type::CITEXT || ty.category() == 'E',
    }
}

/// Hashes the columns of a partition key. A null adds nothing.
pub fn partition_hash<'a>(key: impl IntoIterator<Item = (Type, &'a Value)>) -> Result<u64> {
    key.into_iter().filter(|(_, value)| !value.is_null()).try_fold(0_u64, |row, (ty, value)| {
        let terms = [hash_value(ty, value)?, 0x49A0_F4DD_15E5_A8E3, row << 54, row >> 7];
        Ok(row ^ terms.into_iter().fold(0, u64::wrapping_add))
    })
}

fn hash_value(ty: Type, value: &Value) -> Result<u64> {
    let binary = || {
        let mut bytes = Vec::new();
        ty.write(value, Format::Binary, &Neutral, &mut bytes).map(|()| bytes)
    };
    Ok(match value {
        Value::Bool(truth) => hash_word((*truth).into()),
        &Value::Int(number) if ty == Type::OID => hash_word(number as u32),
        &Value::Int(number) if ty == Type::CHAR => hash_word(number as i8 as u32),
        Value::Int(_) if ty == Type::TIMETZ => {
            let TimeOfDay { time, offset } = TimeOfDay::of(ty, value)?;
            hash_integer(time) ^ hash_word((-offset / 1_000_000) as u32)
        }
        _ if ty == Type::MACADDR || ty == Type::MACADDR8 => hash(&binary()?, SEED),
        // The family and the prefix, and then the address.
        _ if ty == Type::INET || ty == Type::CIDR => {
            let bytes = binary()?;
            hash(&[&bytes[..2], &bytes[4..]].concat(), SEED)
        }
        &Value::Int(number) => hash_integer(number),
        Value::Float(0.0) => SEED,
        Value::Float(number) if number.is_nan() => hash(&(0x7FF8_u64 << 48).to_le_bytes(), SEED),
        Value::Float(number) => hash(&number.to_le_bytes(), SEED),
        Value::Numeric(Numeric::Finite(_)) => hash_decimal(&binary()?),
        Value::Numeric(_) => SEED,
        Value::Text(text) => hash(text.as_bytes(), SEED),
        Value::Char(text) => hash(unpadded(text).as_bytes(), SEED),
        Value::Caseless(text) => hash(text.lower.as_bytes(), SEED),
        Value::Bytes(bytes) => hash(bytes, SEED),
        Value::Uuid(bytes) => hash(bytes, SEED),
        Value::Interval(interval) => hash_integer(interval.length() as i64),
        Value::Array(array) if let Some(ty) = ty.element() => {
            array.elements().iter().try_fold(1_u64, |all, element| {
                let own = if element.is_null() { 0 } else { hash_value(ty, element)? };
                Ok::<_, Error>(all.wrapping_mul(31).wrapping_add(own))
            })?
        }
        Value::Range(range) if let Some(family) = ty.range_family() => {
            hash_range(family.subtype, range)?
        }
        _ => return Err(Error::unsupported(format_args!("hashing a value of type {ty}"))),
    })
}

fn hash_word(word: u32) -> u64 {
    hash(&word.to_le_bytes(), SEED)
}

/// Folds the halves so that a number has one hash in all the widths that hold it.
fn hash_integer(number: i64) -> u64 {
    let high = (number >> 32) as u32;
    hash_word(number as u32 ^ if number >= 0 { high } else { !high })
}

/// Takes the binary form: a count, a weight, a sign and a scale, then digits to the base 10,000.
fn hash_decimal(binary: &[u8]) -> u64 {
    let words: Vec<_> = binary.as_chunks().0.iter().map(|&word| i16::from_be_bytes(word)).collect();
    let digits = &words[4..];
    let is_significant = |digit: &i16| *digit != 0;
    let Some((first, last)) =
        digits.iter().position(is_significant).zip(digits.iter().rposition(is_significant))
    else {
        return SEED - 1;
    };
    let bytes: Vec<_> = digits[first..=last].iter().flat_map(|digit| digit.to_le_bytes()).collect();
    hash(&bytes, SEED) ^ (i64::from(words[1]) - first as i64) as u64
}

fn hash_range(subtype: Type, range: &Range) -> Result<u64> {
    const EMPTY: u32 = 1;
    let end = |cut: &Cut, inside: Side, [included, infinite]: [u32; 2]| match cut {
        _ if range.is_empty() => Ok((EMPTY, 0)),
        Cut::At(value, side) => {
            hash_value(subtype, value).map(|own| (if *side == inside { included } else { 0 }, own))
        }
        Cut::Bottom | Cut::Top => Ok((infinite, 0)),
    };
    let (lower_flags, lower) = end(range.lower(), Side::Before, [2, 8])?;
    let (upper_flags, upper) = end(range.upper(), Side::After, [4, 16])?;
    let start = hash_word(lower_flags | upper_flags) ^ lower;
    let rotated = |half: u64| u64::from((half as u32).rotate_left(1));
    Ok((rotated(start >> 32) << 32 | rotated(start)) ^ upper)
}
