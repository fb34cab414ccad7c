//! `tsvector`: the lexemes of a document, each with its positions.
//!
//! The stored form is part of the data format. Its bytes sort as PostgreSQL sorts vectors, which is
//! first by the size that they have there:
//!
//! ```text
//! vector    that size and the number of entries, in 4 bytes each; the entries
//! entry     1, the lexeme, 0
//!           0, the lexeme, 0, 256 less the number of positions, the positions
//! position  4 times its number plus its weight, inverted, in 2 bytes
//! ```
//!
//! Numbers are big-endian.

use std::borrow::Cow;
use std::fmt;

use crate::error::{Result, bail, err};
use crate::syntax::{Bytes, Cursor, LEXEME_BYTES_MAX, TOTAL_BYTES_MAX, is_space, write_quoted};

pub(crate) const POSITION_MAX: u16 = 16383;
/// The most positions that one lexeme keeps.
pub(crate) const POSITIONS_MAX: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    D,
    C,
    B,
    A,
}

impl Weight {
    pub(crate) const ALL: [Weight; 4] = [Weight::D, Weight::C, Weight::B, Weight::A];

    pub fn of_letter(letter: char) -> Option<Weight> {
        Weight::ALL.into_iter().find(|weight| weight.letter() == letter.to_ascii_uppercase())
    }

    pub fn letter(self) -> char {
        ['D', 'C', 'B', 'A'][self as usize]
    }
}

/// A set of weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weights(pub(crate) u8);

impl Weights {
    pub fn insert(&mut self, weight: Weight) {
        self.0 |= 1 << weight as u8;
    }

    pub fn contains(self, weight: Weight) -> bool {
        self.0 & (1 << weight as u8) != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// As a restriction, an empty set admits every weight.
    pub fn admits(self, weight: Weight) -> bool {
        self.is_empty() || self.contains(weight)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub number: u16,
    pub weight: Weight,
}

impl Position {
    /// All words beyond the last position share it.
    pub(crate) fn new(number: usize, weight: Weight) -> Position {
        Position { number: number.min(POSITION_MAX.into()) as u16, weight }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub lexeme: Cow<'a, str>,
    /// In rising order. A stripped entry has none.
    pub positions: Vec<Position>,
}

/// The entries are sorted by their lexemes, which are distinct.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vector<'a> {
    entries: Vec<Entry<'a>>,
}

impl<'a> Vector<'a> {
    /// Sorts and merges entries. A position that is given twice keeps its greater weight.
    pub fn new(mut entries: Vec<Entry<'a>>) -> Vector<'a> {
        entries.sort_by(|a, b| a.lexeme.cmp(&b.lexeme));
        entries.dedup_by(|later, earlier| {
            let is_same = later.lexeme == earlier.lexeme;
            if is_same {
                earlier.positions.append(&mut later.positions);
            }
            is_same
        });
        for Entry { positions, .. } in &mut entries {
            positions.sort_unstable_by_key(|at| (at.number, std::cmp::Reverse(at.weight)));
            positions.dedup_by_key(|at| at.number);
            positions.truncate(POSITIONS_MAX);
        }
        Vector { entries }
    }

    pub fn entries(&self) -> &[Entry<'a>] {
        &self.entries
    }

    /// Keeps the entries for which `edit` returns true. It may change their weights, and drop
    /// positions.
    pub fn retain(mut self, mut edit: impl FnMut(&str, &mut Vec<Position>) -> bool) -> Vector<'a> {
        self.entries.retain_mut(|entry| edit(&entry.lexeme, &mut entry.positions));
        self
    }

    /// Returns the entry of a lexeme, or the entries of all that start with it.
    pub(crate) fn find(&self, lexeme: &str, is_prefix: bool) -> &[Entry<'a>] {
        let rest = &self.entries[self.entries.partition_point(|entry| *entry.lexeme < *lexeme)..];
        &rest[..rest.partition_point(|entry| match is_prefix {
            true => entry.lexeme.starts_with(lexeme),
            false => entry.lexeme == lexeme,
        })]
    }

    /// Appends a vector, whose positions go on from the last of this one.
    pub fn concat(mut self, other: Vector<'a>) -> Vector<'a> {
        let ends = self.entries.iter().filter_map(|entry| entry.positions.last());
        let shift = ends.map(|at| usize::from(at.number)).max().unwrap_or(0);
        for mut entry in other.entries {
            for at in &mut entry.positions {
                *at = Position::new(usize::from(at.number) + shift, at.weight);
            }
            self.entries.push(entry);
        }
        Vector::new(self.entries)
    }

    pub fn parse(text: &str) -> Result<Vector<'static>> {
        let mut cursor = Cursor::new("tsvector", text);
        let mut entries = Vec::new();
        let mut bytes = 0;
        while cursor.has_more() {
            let lexeme = cursor.lexeme(|_| false)?;
            bytes += lexeme.len();
            check_total(bytes)?;
            let positions =
                if cursor.eat(':') { parse_positions(&mut cursor)? } else { Vec::new() };
            entries.push(Entry { lexeme: lexeme.into(), positions });
        }
        Ok(Vector::new(entries))
    }

    /// Returns the stored form, unless the vector is too large.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut out = vec![0; 8];
        let mut bytes = 0;
        for Entry { lexeme, positions } in &self.entries {
            let length = lexeme.len();
            if length > LEXEME_BYTES_MAX {
                bail!(TooLarge, "word is too long ({length} bytes, max {LEXEME_BYTES_MAX} bytes)");
            }
            bytes += length;
            out.push(u8::from(positions.is_empty()));
            out.extend(lexeme.bytes().chain([0]));
            if !positions.is_empty() {
                bytes = bytes.next_multiple_of(2) + 2 + 2 * positions.len();
                out.push((POSITIONS_MAX - positions.len()) as u8);
                let packed = positions.iter().map(|at| !(at.number << 2 | at.weight as u16));
                out.extend(packed.flat_map(u16::to_be_bytes));
            }
        }
        check_total(bytes)?;
        let count = self.entries.len() as u32;
        out[..4].copy_from_slice(&(bytes as u32 + 4 * count).to_be_bytes());
        out[4..8].copy_from_slice(&count.to_be_bytes());
        Ok(out)
    }

    pub fn decode(stored: &'a [u8]) -> Result<Vector<'a>> {
        Vector::decode_where(stored, |_| true)
    }

    /// Decodes only the entries whose lexemes are `wanted`.
    pub(crate) fn decode_where(
        stored: &'a [u8],
        wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Vector<'a>> {
        let read = || {
            let mut input = Bytes(stored.get(8..)?);
            let mut entries = Vec::new();
            while let Some(is_stripped) = input.u8() {
                let lexeme = input.terminated()?;
                let count = if is_stripped == 1 { 0 } else { POSITIONS_MAX - input.u8()? as usize };
                let packed = input.0.split_off(..2 * count)?.as_chunks().0;
                if wanted(lexeme) {
                    let numbers = packed.iter().map(|&pair| !u16::from_be_bytes(pair));
                    let positions = numbers
                        .map(|n| Position { number: n >> 2, weight: Weight::ALL[n as usize & 3] });
                    let lexeme = str::from_utf8(lexeme).ok()?.into();
                    entries.push(Entry { lexeme, positions: positions.collect() });
                }
            }
            Some(Vector { entries })
        };
        read().ok_or_else(|| err!(Damaged, "stored tsvector is damaged"))
    }

    /// Appends PostgreSQL's binary form. `text` appends a lexeme in the client's encoding.
    pub fn send<E>(
        &self,
        out: &mut Vec<u8>,
        text: impl Fn(&str, &mut Vec<u8>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        out.extend((self.entries.len() as u32).to_be_bytes());
        for Entry { lexeme, positions } in &self.entries {
            text(lexeme, out)?;
            out.push(0);
            out.extend((positions.len() as u16).to_be_bytes());
            let packed = positions.iter().map(|at| (at.weight as u16) << 14 | at.number);
            out.extend(packed.flat_map(u16::to_be_bytes));
        }
        Ok(())
    }

    /// Reads PostgreSQL's binary form. `text` decodes a lexeme from the client's encoding.
    pub fn receive(
        bytes: &[u8],
        text: impl Fn(&[u8]) -> Option<String>,
    ) -> Result<Vector<'static>> {
        let mut input = Bytes(bytes);
        let mut read = || {
            let mut entries = Vec::new();
            for _ in 0..input.u32().filter(|&count| count as usize <= TOTAL_BYTES_MAX)? {
                let lexeme = text(input.terminated()?).filter(|lexeme| !lexeme.is_empty())?;
                let mut positions = Vec::new();
                for _ in 0..input.u16().filter(|&count| usize::from(count) <= POSITIONS_MAX)? {
                    let packed = input.u16().filter(|packed| packed & POSITION_MAX != 0)?;
                    let weight = Weight::ALL[usize::from(packed >> 14)];
                    positions.push(Position { number: packed & POSITION_MAX, weight });
                }
                entries.push(Entry { lexeme: lexeme.into(), positions });
            }
            input.0.is_empty().then(|| Vector::new(entries))
        };
        read().ok_or_else(|| err!(InvalidBinary, "invalid external tsvector"))
    }
}

pub(crate) fn check_total(bytes: usize) -> Result<()> {
    if bytes > TOTAL_BYTES_MAX {
        bail!(
            TooLarge,
            "string is too long for tsvector ({bytes} bytes, max {TOTAL_BYTES_MAX} bytes)"
        );
    }
    Ok(())
}

fn parse_positions(cursor: &mut Cursor) -> Result<Vec<Position>> {
    let mut positions = Vec::new();
    loop {
        let number = match cursor.take_while(|c| c.is_ascii_digit()) {
            "" => return Err(cursor.error()),
            digits => digits.parse().unwrap_or(usize::MAX),
        };
        if number == 0 {
            bail!(Syntax, "wrong position info in tsvector: \"{}\"", cursor.text);
        }
        let mut weight = Weight::D;
        for c in cursor.take_while(|c| c != ',' && !is_space(c)).chars() {
            match Weight::of_letter(if c == '*' { 'A' } else { c }) {
                Some(given) if weight == Weight::D => weight = given,
                None if c.is_ascii_digit() => {}
                _ => return Err(cursor.error()),
            }
        }
        positions.push(Position::new(number, weight));
        if !cursor.eat(',') {
            return Ok(positions);
        }
    }
}

impl fmt::Display for Vector<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, entry) in self.entries.iter().enumerate() {
            f.write_str(if index > 0 { " " } else { "" })?;
            write_quoted(&entry.lexeme, f)?;
            for (index, at) in entry.positions.iter().enumerate() {
                write!(f, "{}{}", if index > 0 { ',' } else { ':' }, at.number)?;
                if at.weight != Weight::D {
                    write!(f, "{}", at.weight.letter())?;
                }
            }
        }
        Ok(())
    }
}
