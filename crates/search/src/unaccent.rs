//! `unaccent`: Latin and Greek letters without their accents, and ASCII for ligatures and signs.
//!
//! Most characters are replaced by their Unicode decomposition, less its marks. The first line of
//! `unaccent.txt` has the ranges for which that holds. Each other line has a character and what
//! Unicode's Latin-ASCII transliteration makes of it. Together they give PostgreSQL 18's results.

use std::collections::HashMap;
use std::sync::LazyLock;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::canonical_combining_class;

static REPLACEMENTS: LazyLock<HashMap<char, String>> = LazyLock::new(|| {
    let mut lines = include_str!("unaccent.txt").lines();
    let code = |hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?);
    let ranges = lines.next().unwrap_or_default().split(' ').filter_map(|range| {
        let (first, last) = range.split_once('-')?;
        Some(code(first)?..=code(last)?)
    });
    let bare =
        |c: char| [c].into_iter().nfkd().filter(|&part| canonical_combining_class(part) == 0);
    let listed = lines.filter_map(|line| {
        let (hex, replacement) = line.split_once(' ').unwrap_or((line, ""));
        Some((code(hex)?, replacement.to_owned()))
    });
    ranges.flatten().map(|c| (c, bare(c).collect())).chain(listed).collect()
});

pub fn unaccent(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match (!c.is_ascii()).then(|| REPLACEMENTS.get(&c)).flatten() {
            Some(replacement) => out.push_str(replacement),
            None => out.push(c),
        }
    }
    out
}
