//! Finding the rows of a join's build side that have a key.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{Int32Type, Int64Type};

use crate::column::keys::{ABSENT, KeyTable};
use crate::operator::runtime_filter::{each_integer, extremes};

/// A bitmap up to this size takes no more memory than a hash table would, and is far quicker.
const BITS_PER_KEY_MAX: u64 = 256;
const BITS_MIN: u64 = 1 << 20;

pub struct JoinIndex {
    numbering: Numbering,
    /// The rows of each key lie together, in the order of the keys' numbers.
    rows: Vec<u32>,
    /// Where each key's rows start in `rows`. This is empty if each key has one row.
    starts: Vec<u32>,
}

enum Numbering {
    Ranks(Ranks),
    Hashes(KeyTable),
}

impl JoinIndex {
    /// Indexes the build side, given as the key columns of each batch.
    pub fn new(batches: &[Vec<ArrayRef>]) -> JoinIndex {
        let mut numbers = Vec::new();
        let mut of_batch = Vec::new();
        let mut numbering = Ranks::new(batches).map_or_else(
            || {
                Numbering::Hashes(KeyTable::new(
                    batches[0].iter().map(|key| key.data_type().clone()),
                ))
            },
            Numbering::Ranks,
        );
        for keys in batches {
            match &mut numbering {
                Numbering::Ranks(ranks) => ranks.find(&keys[0], &mut of_batch),
                Numbering::Hashes(table) => drop(table.number(keys, &mut of_batch)),
            }
            // A key that has a null equals no other key.
            rule_out_nulls(keys, &mut of_batch);
            numbers.extend_from_slice(&of_batch);
        }
        let count = match &numbering {
            Numbering::Ranks(ranks) => ranks.count,
            Numbering::Hashes(table) => table.len(),
        };
        let (rows, starts) = sort(&numbers, count);
        JoinIndex { numbering, rows, starts }
    }

    pub fn bytes(&self) -> usize {
        let numbering = match &self.numbering {
            Numbering::Ranks(ranks) => size_of_val(&ranks.words[..]),
            Numbering::Hashes(table) => table.bytes(),
        };
        numbering + size_of_val(&self.rows[..]) + size_of_val(&self.starts[..])
    }

    /// Returns, for each row, the places of its partners among [`rows`](Self::rows).
    pub fn find(&self, keys: &[ArrayRef]) -> Vec<Range<u32>> {
        let mut numbers = Vec::new();
        match &self.numbering {
            Numbering::Ranks(ranks) => ranks.find(&keys[0], &mut numbers),
            Numbering::Hashes(table) => table.find(keys, &mut numbers),
        }
        rule_out_nulls(keys, &mut numbers);
        let places = |number: u32| match number {
            ABSENT => 0..0,
            _ if self.starts.is_empty() => number..number + 1,
            _ => self.starts[number as usize]..self.starts[number as usize + 1],
        };
        numbers.into_iter().map(places).collect()
    }

    pub fn rows(&self) -> &[u32] {
        &self.rows
    }
}

fn rule_out_nulls(keys: &[ArrayRef], numbers: &mut [u32]) {
    for nulls in keys.iter().filter_map(|key| key.nulls()).filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| numbers[row] = ABSENT);
    }
}

/// Sorts rows by their key numbers, by counting. Returns the rows, and where each number's rows
/// start.
fn sort(numbers: &[u32], count: usize) -> (Vec<u32>, Vec<u32>) {
    let present = || numbers.iter().enumerate().filter(|&(_, &number)| number != ABSENT);
    if numbers.len() == count && !numbers.contains(&ABSENT) {
        let mut rows = vec![0; count];
        present().for_each(|(row, &number)| rows[number as usize] = row as u32);
        return (rows, Vec::new());
    }
    let mut starts = vec![0; count + 1];
    let mut total = 0;
    present().for_each(|(_, &number)| starts[number as usize] += 1);
    for start in &mut starts {
        total += *start;
        *start = total;
    }
    let mut rows = vec![0; total as usize];
    for (row, &number) in present().rev() {
        starts[number as usize] -= 1;
        rows[starts[number as usize] as usize] = row as u32;
    }
    (rows, starts)
}

/// Numbers integer keys by their rank, with a bit for each possible key. Keys that are close stay
/// close in memory, so a table that is read in the order of its key hardly misses the cache.
struct Ranks {
    min: i64,
    /// Each word of the bitmap, with the number of bits that are set before it.
    words: Vec<(u32, u32)>,
    count: usize,
}

impl Ranks {
    /// Returns `None` unless the key is one integer column, with enough rows for the span of its
    /// values.
    fn new(batches: &[Vec<ArrayRef>]) -> Option<Ranks> {
        let is_integer = |keys: &[ArrayRef]| keys.len() == 1 && keys[0].data_type().is_integer();
        let columns = batches.iter().map(|keys| is_integer(keys).then(|| keys[0].clone()));
        let columns: Vec<_> = columns.collect::<Option<_>>()?;
        let (min, span, count) = extremes(&columns);
        if span > BITS_MIN.max(count * BITS_PER_KEY_MAX) {
            return None;
        }
        let mut words = vec![(0_u32, 0); span as usize / 32 + 1];
        let mut count = 0;
        each_integer(&columns, |key| {
            let offset = key.abs_diff(min) as usize;
            words[offset / 32].0 |= 1 << (offset % 32);
        });
        for (bits, before) in &mut words {
            *before = count;
            count += bits.count_ones();
        }
        Some(Ranks { min, words, count: count as usize })
    }

    fn find(&self, keys: &ArrayRef, numbers: &mut Vec<u32>) {
        let rank = |key: i64| {
            // A key below the least wraps around to beyond the greatest, where no bit is set.
            let offset = key.wrapping_sub(self.min) as u64;
            let (bits, before) =
                self.words.get((offset / 32) as usize).copied().unwrap_or_default();
            let bit = 1 << (offset % 32);
            if bits & bit == 0 { ABSENT } else { before + (bits & (bit - 1)).count_ones() }
        };
        numbers.clear();
        match keys.as_primitive_opt::<Int32Type>() {
            Some(narrow) => numbers.extend(narrow.values().iter().map(|&key| rank(key.into()))),
            None => {
                numbers
                    .extend(keys.as_primitive::<Int64Type>().values().iter().map(|&key| rank(key)));
            }
        }
    }
}
