//! The format patterns of `to_char`, `to_date`, `to_timestamp` and `to_number`, in the C locale.

pub(crate) mod datetime;
pub(crate) mod number;

use std::iter::from_fn;

/// A piece of a format pattern.
#[derive(Clone, Copy, PartialEq)]
enum Piece<K> {
    Key(K),
    Plain(char),
    /// A character between double quotes.
    Quoted(char),
}

/// Splits a pattern. `key` takes a keyword from the start of a text, if there is one.
fn pieces<K>(
    mut rest: &str,
    key: impl Fn(&mut &str) -> Option<K>,
) -> impl Iterator<Item = Piece<K>> {
    let mut is_quoted = false;
    from_fn(move || {
        loop {
            if !is_quoted && let Some(key) = key(&mut rest) {
                return Some(Piece::Key(key));
            }
            let c = match take_char(&mut rest)? {
                '"' => {
                    is_quoted = !is_quoted;
                    continue;
                }
                '\\' if is_quoted || rest.starts_with('"') => take_char(&mut rest).unwrap_or('\\'),
                c => c,
            };
            return Some(if is_quoted { Piece::Quoted(c) } else { Piece::Plain(c) });
        }
    })
}

fn take_char(text: &mut &str) -> Option<char> {
    let c = text.chars().next()?;
    *text = &text[c.len_utf8()..];
    Some(c)
}

/// Takes a word that is all in upper case, as given, or all in lower case. Returns whether it was
/// in lower case.
fn take_word(text: &mut &str, word: &str) -> Option<bool> {
    let (start, rest) = text.split_at_checked(word.len())?;
    let is_lower = start.bytes().eq(word.bytes().map(|byte| byte.to_ascii_lowercase()));
    (is_lower || start == word).then(|| *text = rest).map(|()| is_lower)
}

/// The letters that make a number an ordinal.
fn ordinal_suffix(digits: &str, is_lower: bool) -> String {
    let suffix = match digits.as_bytes() {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    };
    if is_lower { suffix.into() } else { suffix.to_ascii_uppercase() }
}

/// The Roman numeral for a number from 1 to 3999.
fn roman(n: i64) -> String {
    const DIGITS: [&str; 10] = ["", "a", "aa", "aaa", "ab", "b", "ba", "baa", "baaa", "ac"];
    let places = [(1000, b"M  "), (100, b"CDM"), (10, b"XLC"), (1, b"IVX")];
    let place = |(unit, letters): (i64, &'static [u8; 3])| {
        let shape = DIGITS[(n / unit % 10) as usize].bytes();
        shape.map(|letter| char::from(letters[usize::from(letter - b'a')]))
    };
    places.into_iter().flat_map(place).collect()
}
