//! The values of `bit` and `bit varying`.
//!
//! A bit string is held as bytes that sort as it does, which is part of the on-disk format. Each
//! byte stands for seven bits, and the last one for one to seven. It is the place of those bits
//! among the 255 strings of at most seven bits, in their order: the empty one, 0, 00, and so on.

use super::Value;
use crate::error::Result;

const BITS_PER_BYTE: usize = 7;

/// A bit string, unpacked to a byte for each bit, which is 0 or 1.
#[derive(Default)]
pub(crate) struct Bits(pub Vec<u8>);

/// How many places lie between a string with 0 at a position and the same string with 1 there.
fn weight(position: usize) -> u8 {
    (1 << (BITS_PER_BYTE - position)) - 1
}

impl Bits {
    pub fn of(value: &Value) -> Result<Bits> {
        let mut bits = Vec::new();
        for &byte in value.as_bytes()? {
            let mut place = byte;
            for position in 0..BITS_PER_BYTE {
                let Some(rest) = place.checked_sub(1) else { break };
                let bit = u8::from(rest >= weight(position));
                place = rest - bit * weight(position);
                bits.push(bit);
            }
        }
        Ok(Bits(bits))
    }

    /// The low bits of an integer, whose sign repeats to the left.
    pub fn of_integer(n: i64, length: usize) -> Bits {
        Bits((0..length).rev().map(|shift| (n >> shift.min(63)) as u8 & 1).collect())
    }
}

impl From<Bits> for Value {
    fn from(Bits(bits): Bits) -> Value {
        let place = |chunk: &[u8]| {
            chunk.iter().enumerate().map(|(position, bit)| 1 + bit * weight(position)).sum::<u8>()
        };
        Value::Bytes(bits.chunks(BITS_PER_BYTE).map(place).collect())
    }
}
