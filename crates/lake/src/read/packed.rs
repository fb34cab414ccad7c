//! One batch of a column, as the cache keeps it: small, and yet many times quicker to unpack than
//! Parquet is to decode.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use bitpacking::{BitPacker, BitPacker4x};
use foldhash::HashMap;
use tarn_batch::record_batch::compact;
use tarn_types::Result;

use crate::error::internal;

const BLOCK: usize = BitPacker4x::BLOCK_LEN;
const DICTIONARY_VALUES_MAX: usize = 256;

pub enum Packed {
    /// Offsets from the least value.
    Int32(i32, Bits),
    Int64(i64, Bits),
    /// Positions among a few strings.
    Coded(ArrayRef, Bits),
    Plain(ArrayRef),
}

impl Packed {
    pub fn new(array: &ArrayRef) -> Packed {
        let nulls = array.nulls();
        let packed = match array.data_type() {
            DataType::Int32 => offsets(array.as_primitive::<Int32Type>().values(), nulls)
                .map(|(least, bits)| Packed::Int32(least, bits)),
            DataType::Int64 => offsets(array.as_primitive::<Int64Type>().values(), nulls)
                .map(|(least, bits)| Packed::Int64(least, bits)),
            DataType::Utf8View => codes(array, array.as_string_view().views()),
            DataType::BinaryView => codes(array, array.as_binary_view().views()),
            _ => None,
        };
        packed.unwrap_or_else(|| Packed::Plain(compact(array)))
    }

    pub fn unpack(&self) -> Result<ArrayRef> {
        Ok(match self {
            Packed::Int32(least, bits) => {
                let values = bits.map(|offset| least.wrapping_add_unsigned(offset));
                Arc::new(Int32Array::new(values.into(), bits.nulls.clone()))
            }
            Packed::Int64(least, bits) => {
                let values = bits.map(|offset| least + i64::from(offset));
                Arc::new(Int64Array::new(values.into(), bits.nulls.clone()))
            }
            Packed::Coded(values, bits) => {
                let codes = UInt32Array::new(bits.map(|code| code).into(), bits.nulls.clone());
                take(values, &codes, None).map_err(internal)?
            }
            Packed::Plain(array) => array.clone(),
        })
    }

    pub fn bytes(&self) -> usize {
        size_of::<Packed>()
            + match self {
                Packed::Int32(_, bits) | Packed::Int64(_, bits) => bits.bytes(),
                Packed::Coded(values, bits) => values.get_array_memory_size() + bits.bytes(),
                Packed::Plain(array) => array.get_array_memory_size(),
            }
    }
}

/// Packs integers as offsets from the least. The value under a null is packed like any other.
fn offsets<T: Copy + Ord + Into<i64>>(
    values: &[T],
    nulls: Option<&NullBuffer>,
) -> Option<(T, Bits)> {
    let least = values.iter().copied().min()?;
    let greatest = values.iter().copied().max()?;
    let offset = |value: T| value.into().wrapping_sub(least.into()) as u64;
    let span = u32::try_from(offset(greatest)).ok()?;
    Some((
        least,
        Bits::new(values.iter().map(|&value| offset(value) as u32).collect(), span, nulls),
    ))
}

/// Packs a column of few distinct strings, comparing only their views. Equal views are equal
/// strings, and equal strings from a file's dictionary have equal views.
fn codes(array: &ArrayRef, views: &[u128]) -> Option<Packed> {
    let mut known = HashMap::default();
    let mut first_rows = Vec::new();
    let mut codes = Vec::with_capacity(views.len());
    for (row, view) in views.iter().enumerate() {
        let mut add = || {
            first_rows.push(row as u32);
            first_rows.len() as u32 - 1
        };
        codes.push(if array.is_null(row) {
            0
        } else {
            *known.entry(view).or_insert_with(&mut add)
        });
        if first_rows.len() > DICTIONARY_VALUES_MAX {
            return None;
        }
    }
    let bits = Bits::new(codes, first_rows.len().checked_sub(1)? as u32, array.nulls());
    Some(Packed::Coded(compact(&take(array, &UInt32Array::from(first_rows), None).ok()?), bits))
}

/// Numbers that each take as many bits as the greatest needs.
pub struct Bits {
    blocks: Box<[u8]>,
    width: u8,
    count: usize,
    nulls: Option<NullBuffer>,
}

impl Bits {
    fn new(mut numbers: Vec<u32>, greatest: u32, nulls: Option<&NullBuffer>) -> Bits {
        let count = numbers.len();
        let width = greatest.max(1).ilog2() as u8 + 1;
        numbers.resize(count.next_multiple_of(BLOCK), 0);
        let packer = BitPacker4x::new();
        let block_bytes = BitPacker4x::compressed_block_size(width);
        let mut blocks = vec![0; numbers.len() / BLOCK * block_bytes].into_boxed_slice();
        for (numbers, block) in numbers.chunks(BLOCK).zip(blocks.chunks_mut(block_bytes)) {
            packer.compress(numbers, block, width);
        }
        Bits { blocks, width, count, nulls: nulls.filter(|nulls| nulls.null_count() > 0).cloned() }
    }

    fn map<T>(&self, map: impl Fn(u32) -> T) -> Vec<T> {
        let packer = BitPacker4x::new();
        let mut numbers = [0; BLOCK];
        let mut mapped = Vec::with_capacity(self.count.next_multiple_of(BLOCK));
        for block in self.blocks.chunks(BitPacker4x::compressed_block_size(self.width)) {
            packer.decompress(block, &mut numbers, self.width);
            mapped.extend(numbers.iter().map(|&number| map(number)));
        }
        mapped.truncate(self.count);
        mapped
    }

    fn bytes(&self) -> usize {
        self.blocks.len() + self.nulls.as_ref().map_or(0, |nulls| nulls.buffer().capacity())
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, StringViewArray};

    use super::*;

    /// Returns the packed size.
    fn round_trip(array: impl Array + 'static) -> usize {
        let array: ArrayRef = Arc::new(array);
        let packed = Packed::new(&array);
        assert_eq!(&packed.unpack().unwrap(), &array);
        packed.bytes()
    }

    #[test]
    fn integers_of_any_span_come_back() {
        for bits in 0..64 {
            for least in [i64::MIN, -5, i64::MAX - (1 << bits.min(62))] {
                let value = |row: i64| least.saturating_add((1 << bits.min(62)) / (row % 7 + 1));
                round_trip(Int64Array::from_iter_values((0..300).map(value).chain([least])));
            }
        }
        round_trip(Int64Array::from(vec![i64::MAX, i64::MIN]));
        round_trip(Int32Array::from(vec![Some(i32::MAX), None, Some(i32::MIN)]));
        round_trip(Int32Array::from(vec![None; 129]));
        round_trip(Int32Array::from(Vec::<i32>::new()));
        assert!(
            round_trip(Int64Array::from_iter_values((0..8192).map(|row| row % 16 - 99))) < 4300
        );
    }

    #[test]
    fn few_strings_are_coded_and_the_rest_stays() {
        let texts = |distinct: usize| {
            let text = |row: usize| (!row.is_multiple_of(5)).then(|| (row % distinct).to_string());
            (0..8192).map(text).collect::<StringViewArray>()
        };
        assert!(round_trip(texts(3)) < 4000);
        assert!(round_trip(texts(1000)) > 100_000);
        round_trip(StringViewArray::from(vec![None::<&str>; 3]));
        round_trip(StringViewArray::from(vec!["a text too long to lie in its view"; 3]));
        round_trip(Float64Array::from(vec![0.5, -0.0]));
    }
}
