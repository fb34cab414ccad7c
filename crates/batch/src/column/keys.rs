//! Numbering the distinct keys of some columns.
//!
//! A key becomes a few words, which are equal only if the keys are. The words are made a column at
//! a time, so the search for a row knows nothing of types.

use std::hash::{BuildHasher, Hash};

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray};
use arrow::datatypes::{ByteViewType, DataType, Decimal128Type, Float64Type, Int32Type, Int64Type};
use foldhash::fast::FixedState;
use hashbrown::HashTable;

/// An Arrow view holds a string of up to this length inline, padded with zeroes.
const INLINE_BYTES: usize = 12;

/// The number of a key that is not in the table.
pub const ABSENT: u32 = u32::MAX;

/// A hash table that gives each distinct key the next number.
pub struct KeyTable {
    /// The number of words in a key. The first word is the key's hash, which is the same in every
    /// table.
    width: usize,
    /// The words of all the keys, in the order of their numbers.
    words: Vec<u64>,
    /// Open addressing, at most half full. The bits of a hash that choose the slot are replaced by
    /// the key's number plus one.
    slots: Vec<u32>,
    strings: LongStrings,
}

/// Returns how many words a column takes. The words are all zero for a null, and for nothing else.
fn width_of(ty: &DataType) -> usize {
    match ty {
        DataType::Boolean | DataType::Int32 => 1,
        DataType::Int64 | DataType::Float64 | DataType::Utf8View | DataType::BinaryView => 2,
        _ => 3,
    }
}

impl KeyTable {
    pub fn new(types: impl Iterator<Item = DataType>) -> KeyTable {
        let width = 1 + types.map(|ty| width_of(&ty)).sum::<usize>();
        KeyTable { width, words: Vec::new(), slots: vec![0], strings: LongStrings::default() }
    }

    pub fn len(&self) -> usize {
        self.words.len() / self.width
    }

    pub fn hashes(&self) -> impl Iterator<Item = u64> {
        self.words.iter().step_by(self.width).copied()
    }

    pub fn bytes(&self) -> usize {
        let LongStrings { bytes, places } = &self.strings;
        size_of_val(&self.words[..])
            + size_of_val(&self.slots[..])
            + bytes.len()
            + places.allocation_size()
    }

    /// Makes room for `more` new keys.
    pub fn reserve(&mut self, more: usize) {
        self.words.reserve(more * self.width);
        let needed = 2 * (self.len() + more);
        if needed > self.slots.len() {
            let mut slots = vec![0; needed.next_power_of_two()];
            let mask = needed.next_power_of_two() - 1;
            for (hash, number) in self.hashes().zip(0..) {
                let mut at = hash as usize & mask;
                while slots[at] != 0 {
                    at = (at + 1) & mask;
                }
                slots[at] = slot(hash, mask, number);
            }
            self.slots = slots;
        }
    }

    /// Sets the number of each row's key, and returns the rows whose keys are new.
    pub fn number(&mut self, columns: &[ArrayRef], numbers: &mut Vec<u32>) -> Vec<u32> {
        let width = self.width;
        let mut new_rows = Vec::new();
        let rows = encode(columns, width, &mut |string, hash| self.strings.add(string, hash));
        self.reserve(columns[0].len());
        self.guess(&rows, numbers);
        let mut count = self.len() as u32;
        for ((key, number), row) in rows.chunks_exact(width).zip(numbers).zip(0..) {
            *number = self.search(key, *number).unwrap_or_else(|free| {
                self.slots[free] = slot(key[0], self.slots.len() - 1, count);
                self.words.extend(key.iter().copied());
                new_rows.push(row);
                count += 1;
                count - 1
            });
        }
        new_rows
    }

    /// Sets the number of each row's key, or [`ABSENT`].
    pub fn find(&self, columns: &[ArrayRef], numbers: &mut Vec<u32>) {
        let place_of = &mut |string: &_, hash| self.strings.find(string, hash).unwrap_or(u64::MAX);
        let rows = encode(columns, self.width, place_of);
        self.guess(&rows, numbers);
        for (key, number) in rows.chunks_exact(self.width).zip(numbers) {
            *number = self.search(key, *number).unwrap_or(ABSENT);
        }
    }

    /// Guesses each key's number from its first slot. The loop has no branch, so its cache misses
    /// overlap.
    fn guess(&self, rows: &[u64], numbers: &mut Vec<u32>) {
        let mask = self.slots.len() - 1;
        let guess = |key: &[u64]| number_in(self.slots[key[0] as usize & mask], key[0], mask);
        numbers.clear();
        numbers.extend(rows.chunks_exact(self.width).map(guess));
    }

    /// Returns a key's number, or else the slot that is free for it.
    #[inline(always)]
    fn search(&self, key: &[u64], mut guess: u32) -> Result<u32, usize> {
        let mask = self.slots.len() - 1;
        let mut at = key[0] as usize & mask;
        loop {
            // For a few words, this loop is quicker than a call to `memcmp`.
            let is_same = |known: &[u64]| key.iter().zip(known).all(|(a, b)| a == b);
            if guess != ABSENT && is_same(&self.words[guess as usize * self.width..][..key.len()]) {
                return Ok(guess);
            }
            if self.slots[at] == 0 {
                return Err(at);
            }
            guess = number_in(self.slots[at], key[0], mask);
            at = (at + 1) & mask;
        }
    }

    /// Removes the keys, but keeps the room that the table has grown to.
    pub fn clear(&mut self) {
        self.words.clear();
        self.slots.fill(0);
        self.strings = LongStrings::default();
    }
}

fn slot(hash: u64, mask: usize, number: u32) -> u32 {
    hash as u32 & !(mask as u32) | (number + 1)
}

/// Returns the key number in a slot. It is [`ABSENT`] for an empty slot, and for most slots whose
/// key has another hash.
#[inline]
fn number_in(slot: u32, hash: u64, mask: usize) -> u32 {
    let number = (slot & mask as u32).wrapping_sub(1);
    std::hint::select_unpredictable((slot ^ hash as u32) & !(mask as u32) == 0, number, ABSENT)
}

/// Takes a long string and its hash, and gives the word that stands for the string.
type PlaceOf<'a> = dyn FnMut(&[u8], u64) -> u64 + 'a;

/// Returns the words of each row.
fn encode(columns: &[ArrayRef], width: usize, place_of: &mut PlaceOf) -> Vec<u64> {
    let mut words = vec![0; columns[0].len() * width];
    let mut at = 1;
    for column in columns {
        KeyEncoder { column, words: &mut words, width, at }.encode(place_of);
        at += width_of(column.data_type());
    }
    words
}

/// Fills in one column of the rows' words.
struct KeyEncoder<'a> {
    column: &'a ArrayRef,
    words: &'a mut [u64],
    width: usize,
    at: usize,
}

impl KeyEncoder<'_> {
    fn encode(self, place_of: &mut PlaceOf) {
        let column = self.column;
        let wide = |bits: u128| [bits as u64, (bits >> 64) as u64, 1];
        match column.data_type() {
            DataType::Boolean => {
                self.fill_plain(column.as_boolean().values().iter(), |truth| {
                    [1 + u64::from(truth)]
                });
            }
            DataType::Int32 => {
                let ints = column.as_primitive::<Int32Type>().values().iter();
                self.fill_plain(ints, |&int| [1 << 32 | u64::from(int as u32)]);
            }
            DataType::Int64 => {
                let ints = column.as_primitive::<Int64Type>().values().iter();
                self.fill_plain(ints, |&int| [int as u64, 1]);
            }
            DataType::Float64 => {
                let floats = column.as_primitive::<Float64Type>().values().iter();
                self.fill_plain(floats, |float| [float.to_bits(), 1]);
            }
            DataType::Utf8View => self.fill_strings(column.as_string_view(), place_of),
            DataType::BinaryView => self.fill_strings(column.as_binary_view(), place_of),
            DataType::Decimal128(..) => {
                let ints = column.as_primitive::<Decimal128Type>().values().iter();
                self.fill_plain(ints, |&int| wide(int as u128));
            }
            _ => {
                let uuids = column.as_fixed_size_binary().value_data().as_chunks().0.iter();
                self.fill_plain(uuids, |&uuid| wide(u128::from_ne_bytes(uuid)));
            }
        }
    }

    fn fill_plain<T, const N: usize>(
        self,
        values: impl Iterator<Item = T>,
        words_of: impl Fn(T) -> [u64; N],
    ) {
        self.fill(values, |value| {
            let words = words_of(value);
            (words, if N == 3 { hash((words[0], words[1])) } else { words[0] })
        });
    }

    fn fill_strings<T: ByteViewType<Native: AsRef<[u8]>>>(
        self,
        column: &GenericByteViewArray<T>,
        place_of: &mut PlaceOf,
    ) {
        self.fill(column.views().iter().enumerate(), |(row, &view)| {
            // A view starts with the length. Adding 1 tells the empty string from a null.
            let head = view as u64 + 1;
            let tail = (view >> 64) as u64;
            if view as u32 as usize <= INLINE_BYTES {
                return ([head, tail], hash((head, tail)));
            }
            let string: &[u8] = column.value(row).as_ref();
            let hash = hash(string);
            ([head, place_of(string, hash)], hash)
        });
    }

    /// `encode` gives a value's words, and its part of the hash.
    #[inline]
    fn fill<T, const N: usize>(
        self,
        values: impl Iterator<Item = T>,
        mut encode: impl FnMut(T) -> ([u64; N], u64),
    ) {
        let nulls = self.column.nulls().filter(|nulls| nulls.null_count() > 0);
        for (row, (key, value)) in self.words.chunks_exact_mut(self.width).zip(values).enumerate() {
            let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
            let (words, part) = if is_null { ([0; N], u64::MAX) } else { encode(value) };
            key[self.at..][..N].copy_from_slice(&words);
            key[0] = hash((key[0], part));
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// Stores each long string once, so that its offset can stand for it in a key.
#[derive(Default)]
struct LongStrings {
    bytes: Vec<u8>,
    /// The hash, the start and the length of each string.
    places: HashTable<(u64, usize, usize)>,
}

impl LongStrings {
    fn find(&self, string: &[u8], hash: u64) -> Option<u64> {
        let is_same =
            |&(known, start, length): &_| known == hash && self.bytes[start..][..length] == *string;
        self.places.find(hash, is_same).map(|&(_, start, _)| start as u64)
    }

    fn add(&mut self, string: &[u8], hash: u64) -> u64 {
        self.find(string, hash).unwrap_or_else(|| {
            let start = self.bytes.len();
            self.places.insert_unique(hash, (hash, start, string.len()), |&(hash, ..)| hash);
            self.bytes.extend_from_slice(string);
            start as u64
        })
    }
}
