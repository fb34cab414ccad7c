//! Sieves: what a join's kept side tells the scans of its other side about the keys that can match.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int32Type, Int64Type};
use tarn_sql::lake::bulk::{Expr, Slot};

use super::form::Form;
use super::kernel::Kernel;

/// Keeps a sieve within a core's cache, unless it has very many keys.
const BITS_MIN: u64 = 1 << 23;
const BITS_PER_KEY: u64 = 16;

/// A set of integers that may hold more than it was given. It holds all until it is filled.
#[derive(Default)]
pub struct Sieve(OnceLock<Bits>);

/// A bit for each offset from the least key, which wraps around if the keys are far apart.
struct Bits {
    min: i64,
    span: u64,
    words: Vec<u64>,
}

impl Bits {
    #[inline]
    fn place(&self, key: i64) -> (usize, u64) {
        let offset = key.wrapping_sub(self.min) as u64;
        ((offset / 64) as usize & (self.words.len() - 1), 1 << (offset % 64))
    }

    #[inline]
    fn has(&self, key: i64) -> bool {
        let (word, bit) = self.place(key);
        (key.wrapping_sub(self.min) as u64 <= self.span) & (self.words[word] & bit != 0)
    }
}

pub fn each_integer(columns: &[ArrayRef], mut visit: impl FnMut(i64)) {
    for column in columns {
        match column.as_primitive_opt::<Int32Type>() {
            Some(narrow) => narrow.iter().flatten().map(i64::from).for_each(&mut visit),
            None => column.as_primitive::<Int64Type>().iter().flatten().for_each(&mut visit),
        }
    }
}

/// Returns the least integer, how far the greatest is from it, and how many there are.
pub fn extremes(columns: &[ArrayRef]) -> (i64, u64, u64) {
    let (mut min, mut max, mut count) = (i64::MAX, i64::MIN, 0);
    each_integer(columns, |key| (min, max, count) = (min.min(key), max.max(key), count + 1));
    (min, if count == 0 { 0 } else { max.abs_diff(min) }, count)
}

impl Sieve {
    pub fn takes(form: Form) -> bool {
        matches!(form, Form::Int32 | Form::Int64)
    }

    pub fn fill(&self, keys: &[ArrayRef]) {
        let (min, span, count) = extremes(keys);
        let words = (span.min(BITS_MIN.max(count * BITS_PER_KEY)) / 64 + 1).next_power_of_two();
        let mut bits = Bits { min, span, words: vec![0; words as usize] };
        each_integer(keys, |key| {
            let (word, bit) = bits.place(key);
            bits.words[word] |= bit;
        });
        self.0.get_or_init(|| bits);
    }

    fn test(&self, keys: &dyn Array) -> BooleanArray {
        match (self.0.get(), keys.as_primitive_opt::<Int32Type>()) {
            (None, _) => BooleanBuffer::new_set(keys.len()).into(),
            (Some(bits), Some(narrow)) => {
                BooleanArray::from_unary(narrow, |it| bits.has(it.into()))
            }
            (Some(bits), None) => {
                BooleanArray::from_unary(keys.as_primitive::<Int64Type>(), |it| bits.has(it))
            }
        }
    }
}

/// A row may be dropped as soon as one of these slots has a value that is not in its sieve.
#[derive(Clone, Default)]
pub struct Sieves(Vec<(Slot, Arc<Sieve>)>);

impl Sieves {
    pub fn add(&mut self, slot: Slot, sieve: Arc<Sieve>) {
        self.0.push((slot, sieve));
    }

    pub fn extend(&mut self, others: Sieves) {
        self.0.extend(others.0);
    }

    /// Returns those that apply to the slots of which these are plain copies.
    pub fn through(&self, copies: &[(Slot, Expr)]) -> Sieves {
        let source = |slot| copies.iter().find(|(copy, _)| *copy == slot)?.1.as_slot();
        Sieves(self.0.iter().filter_map(|(slot, it)| Some((source(*slot)?, it.clone()))).collect())
    }

    pub fn tests(&self, layout: &[(Slot, Form)]) -> impl Iterator<Item = Kernel> {
        self.0.iter().filter_map(|(slot, sieve)| {
            let at = layout.iter().position(|(it, form)| it == slot && Sieve::takes(*form))?;
            let (keys, sieve) = (Kernel::column(at, layout[at].1), sieve.clone());
            Some(keys.map(Form::Bool, move |keys| Ok(Arc::new(sieve.test(keys)))))
        })
    }
}
