//! `pg_trgm`: comparing texts by the runs of three characters in their words.
//!
//! A word is letters and digits, in lower case, with two spaces before it and one after.

use std::collections::HashMap;
use std::fmt;

use crate::checksum::checksum;
use crate::env::Env;
use crate::error::{Result, bail};

/// The longest text in which a word is sought.
const SEARCHED_BYTES_MAX: usize = 16 << 20;

/// Three characters, or a checksum of them if they take more than three bytes. Indexes store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Trigram([i8; 3]);

impl Trigram {
    fn of(chars: [char; 3]) -> Trigram {
        let [a, b, c, _] = match chars {
            [a, b, c] if chars.iter().all(char::is_ascii) => [a as u8, b as u8, c as u8, 0],
            _ => checksum(String::from_iter(chars).as_bytes()).to_le_bytes(),
        };
        Trigram([a, b, c].map(u8::cast_signed))
    }

    pub fn bytes(self) -> [u8; 3] {
        self.0.map(i8::cast_unsigned)
    }
}

impl fmt::Display for Trigram {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [a, b, c] = self.bytes();
        match [a, b, c].iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b' ') {
            true => write!(f, "{}{}{}", a as char, b as char, c as char),
            false => write!(f, "0x{a:02x}{b:02x}{c:02x}"),
        }
    }
}

/// What a character of a text or a pattern is to the words around it.
#[derive(Clone, Copy, PartialEq)]
enum Symbol {
    Letter(char),
    Separator,
    /// It may stand for either, so the words beside it may go on.
    Wildcard,
}

impl Symbol {
    fn of(c: char, env: &dyn Env) -> Symbol {
        let c = if c.is_ascii() { c.to_ascii_lowercase() } else { env.lower_char(c) };
        let is_letter =
            if c.is_ascii() { c.is_ascii_alphanumeric() } else { env.is_letter(c) == Some(true) };
        if is_letter { Symbol::Letter(c) } else { Symbol::Separator }
    }
}

/// Calls `visit` with each run of three in the words, and in the padding that they are known to have.
fn runs(symbols: impl Iterator<Item = Symbol>, mut visit: impl FnMut([char; 3])) {
    let mut before = [Some(' '); 2];
    for symbol in symbols.chain([Symbol::Separator]) {
        let (next, after) = match symbol {
            Symbol::Letter(c) => (Some(c), [before[1], Some(c)]),
            Symbol::Separator => {
                (before[1].filter(|&last| last != ' ').and(Some(' ')), [Some(' '); 2])
            }
            Symbol::Wildcard => (None, [None; 2]),
        };
        if let ([Some(a), Some(b)], Some(c)) = (before, next) {
            visit([a, b, c]);
        }
        before = after;
    }
}

fn distinct(symbols: impl Iterator<Item = Symbol>) -> Vec<Trigram> {
    const LONG: usize = 1 << 16;
    let mut all = Vec::new();
    let mut limit = LONG;
    runs(symbols, |run| {
        all.push(Trigram::of(run));
        // A long text has few distinct trigrams, so this keeps the list short.
        if all.len() == limit {
            all.sort_unstable();
            all.dedup();
            limit = LONG + 2 * all.len();
        }
    });
    all.sort_unstable();
    all.dedup();
    all
}

/// Returns the distinct trigrams of a text, in order.
pub fn of_text(text: &str, env: &dyn Env) -> Vec<Trigram> {
    distinct(text.chars().map(|c| Symbol::of(c, env)))
}

/// Returns trigrams that every text has which is LIKE a pattern. A character that `is_vague` counts
/// as a wildcard.
pub fn of_pattern(pattern: &str, is_vague: impl Fn(char) -> bool, env: &dyn Env) -> Vec<Trigram> {
    let mut chars = pattern.chars();
    distinct(std::iter::from_fn(|| {
        let literal = match chars.next()? {
            '%' | '_' => None,
            '\\' => chars.next(),
            c => Some(c),
        };
        Some(literal.filter(|&c| !is_vague(c)).map_or(Symbol::Wildcard, |c| Symbol::of(c, env)))
    }))
}

/// The share that two sets have in common.
fn share(common: usize, left: usize, right: usize) -> f32 {
    if common == 0 { 0.0 } else { common as f32 / (left + right - common) as f32 }
}

/// The three ways to compare texts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Similarity {
    Whole,
    /// The first text with the best stretch of the second.
    Word,
    /// The same, where a stretch is whole words.
    StrictWord,
}

impl Similarity {
    pub fn between(self, left: &str, right: &str, env: &dyn Env) -> Result<f32> {
        match self {
            Similarity::Whole => Ok(similarity(left, right, env)),
            _ => word_similarity(left, right, self == Similarity::StrictWord, env),
        }
    }
}

fn similarity(left: &str, right: &str, env: &dyn Env) -> f32 {
    let left = of_text(left, env);
    let right = of_text(right, env);
    let common = left.iter().filter(|own| right.binary_search(own).is_ok()).count();
    share(common, left.len(), right.len())
}

/// Returns the greatest similarity between `wanted` and a stretch of `text`. A strict stretch is
/// whole words. As in PostgreSQL the search is greedy: the stretch's start never moves back.
fn word_similarity(wanted: &str, text: &str, is_strict: bool, env: &dyn Env) -> Result<f32> {
    struct Place {
        trigram: Trigram,
        is_wanted: bool,
        may_start: bool,
        may_end: bool,
    }
    let wanted = of_text(wanted, env);
    let mut places = Vec::new();
    if text.len() > SEARCHED_BYTES_MAX {
        bail!(TooLarge, "word similarity takes a text of at most {SEARCHED_BYTES_MAX} bytes");
    }
    runs(text.chars().map(|c| Symbol::of(c, env)), |run| {
        let trigram = Trigram::of(run);
        let is_wanted = wanted.binary_search(&trigram).is_ok();
        let may_end = if is_strict { run[2] == ' ' } else { is_wanted };
        places.push(Place { trigram, is_wanted, may_start: !is_strict || run[1] == ' ', may_end });
    });
    let first = places.iter().position(|place| is_strict || place.is_wanted);
    let mut start = first.unwrap_or(places.len());
    // The last place of each trigram in the stretch, and how many of those are wanted.
    let mut last = HashMap::new();
    let mut common = 0;
    let mut best = 0.0_f32;
    for (end, place) in places.iter().enumerate().skip(start) {
        common += usize::from(last.insert(place.trigram, end).is_none() && place.is_wanted);
        if !place.may_end {
            continue;
        }
        env.check()?;
        let mut counts = (common, last.len());
        let mut own = (share(common, wanted.len(), last.len()), start, common);
        for (at, place) in places.iter().enumerate().take(end + 1).skip(start) {
            let similarity = share(counts.0, wanted.len(), counts.1);
            if place.may_start && similarity > own.0 {
                own = (similarity, at, counts.0);
            }
            if last.get(&place.trigram) == Some(&at) {
                counts = (counts.0 - usize::from(place.is_wanted), counts.1 - 1);
            }
        }
        best = best.max(own.0);
        (_, start, common) = own;
        last.retain(|_, at| *at >= start);
    }
    Ok(best)
}
