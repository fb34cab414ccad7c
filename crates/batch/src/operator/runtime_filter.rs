//! Runtime filters: what a join's build side tells the scans of its probe side about the keys that
//! can match.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int32Type, Int64Type};
use tarn_plan::{Expr, Slot};

use crate::column::form::Form;
use crate::kernel::Kernel;

/// Keeps a filter within a core's cache, unless it has very many keys.
const BITS_MIN: u64 = 1 << 23;
const BITS_PER_KEY: u64 = 16;

/// A set of integers that may also pass some that it was not given. Until it is filled, it passes
/// all.
#[derive(Default)]
pub struct RuntimeFilter(OnceLock<Bitmap>);

/// A bit for each offset from the least key. The offsets wrap around if the keys are far apart.
struct Bitmap {
    min: i64,
    span: u64,
    words: Vec<u64>,
}

impl Bitmap {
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
    let mut min = i64::MAX;
    let mut max = i64::MIN;
    let mut count = 0;
    each_integer(columns, |key| (min, max, count) = (min.min(key), max.max(key), count + 1));
    (min, if count == 0 { 0 } else { max.abs_diff(min) }, count)
}

impl RuntimeFilter {
    pub fn takes(form: Form) -> bool {
        matches!(form, Form::Int32 | Form::Int64)
    }

    pub fn fill(&self, keys: &[ArrayRef]) {
        let (min, span, count) = extremes(keys);
        let words = (span.min(BITS_MIN.max(count * BITS_PER_KEY)) / 64 + 1).next_power_of_two();
        let mut bits = Bitmap { min, span, words: vec![0; words as usize] };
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
                BooleanArray::from_unary(narrow, |key| bits.has(key.into()))
            }
            (Some(bits), None) => {
                BooleanArray::from_unary(keys.as_primitive::<Int64Type>(), |key| bits.has(key))
            }
        }
    }
}

/// The filters on some slots. A row may be dropped as soon as one slot has a value that fails its
/// filter.
#[derive(Clone, Default)]
pub struct RuntimeFilters(Vec<(Slot, Arc<RuntimeFilter>)>);

impl RuntimeFilters {
    pub fn add(&mut self, slot: Slot, runtime_filter: Arc<RuntimeFilter>) {
        self.0.push((slot, runtime_filter));
    }

    pub fn extend(&mut self, others: RuntimeFilters) {
        self.0.extend(others.0);
    }

    /// Returns the filters for the input of a node that computes `copies`. A filter passes through
    /// an expression only if that is a plain slot.
    pub fn through(&self, copies: &[(Slot, Expr)]) -> RuntimeFilters {
        let source = |slot| copies.iter().find(|(copy, _)| *copy == slot)?.1.as_slot();
        RuntimeFilters(
            self.0
                .iter()
                .filter_map(|(slot, filter)| Some((source(*slot)?, filter.clone())))
                .collect(),
        )
    }

    pub fn tests(&self, layout: &[(Slot, Form)]) -> impl Iterator<Item = Kernel> {
        self.0.iter().filter_map(|(slot, runtime_filter)| {
            let at = layout
                .iter()
                .position(|(known, form)| known == slot && RuntimeFilter::takes(*form))?;
            let keys = Kernel::column(at, layout[at].1);
            let runtime_filter = runtime_filter.clone();
            Some(keys.map(Form::Bool, move |keys| Ok(Arc::new(runtime_filter.test(keys)))))
        })
    }
}
