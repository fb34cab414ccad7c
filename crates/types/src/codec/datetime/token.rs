//! Splitting the text of a date or time into tokens, where PostgreSQL splits it.

use crate::ascii::is_space;
use crate::datetime::{MONTHS, WEEKDAYS};

const TOKENS_MAX: usize = 25;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token<'a> {
    /// Digits, with at most one point.
    Number(&'a str),
    /// Digits and colons.
    Time(&'a str),
    /// Parts joined by punctuation: a date, a zone's name, or a compact time and its offset.
    Joined(&'a str),
    /// The sign, and the digits that follow it.
    Offset(i64, &'a str),
    Word(&'a str),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keyword {
    Month(i64),
    Weekday,
    Noise,
    Meridiem {
        is_pm: bool,
    },
    Era {
        is_bc: bool,
    },
    /// So many days from today.
    Relative(i64),
    Now,
    Midnight,
    Epoch,
    Infinity {
        is_past: bool,
    },
    Daylight,
    /// The `T` of ISO 8601.
    TimeMark,
    JulianMark,
}

impl Keyword {
    /// Looks up a word, which must be in lower case.
    pub fn find(word: &str) -> Option<Keyword> {
        let abbreviates =
            |name: &&str| name.eq_ignore_ascii_case(word) || name[..3].eq_ignore_ascii_case(word);
        Some(match word {
            "sept" => Keyword::Month(9),
            "tues" | "weds" | "thur" | "thurs" => Keyword::Weekday,
            "at" | "on" => Keyword::Noise,
            "am" | "pm" => Keyword::Meridiem { is_pm: word == "pm" },
            "ad" | "bc" => Keyword::Era { is_bc: word == "bc" },
            "yesterday" => Keyword::Relative(-1),
            "today" => Keyword::Relative(0),
            "tomorrow" => Keyword::Relative(1),
            "now" => Keyword::Now,
            "allballs" => Keyword::Midnight,
            "epoch" => Keyword::Epoch,
            "infinity" | "+infinity" => Keyword::Infinity { is_past: false },
            "-infinity" => Keyword::Infinity { is_past: true },
            "dst" => Keyword::Daylight,
            "t" => Keyword::TimeMark,
            "j" | "jd" | "julian" => Keyword::JulianMark,
            _ if WEEKDAYS.iter().any(abbreviates) => Keyword::Weekday,
            _ => Keyword::Month(MONTHS.iter().position(abbreviates)? as i64 + 1),
        })
    }
}

/// Splits a text, which must be in lower case.
pub(super) fn tokens(mut text: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start_matches(|c| {
            is_space(c) || (c.is_ascii_punctuation() && !"+-.".contains(c))
        });
        if text.is_empty() {
            return Some(tokens);
        }
        let (token, length) = first_token(text).filter(|_| tokens.len() < TOKENS_MAX)?;
        tokens.push(token);
        text = &text[length..];
    }
}

/// A word that PostgreSQL knows does not start the name of a zone, even if the word only names a
/// unit.
fn is_reserved(word: &str) -> bool {
    const UNITS: [&str; 10] = ["d", "dow", "doy", "h", "isodow", "isoyear", "m", "mm", "s", "y"];
    UNITS.contains(&word) || Keyword::find(word).is_some()
}

fn first_token(text: &str) -> Option<(Token<'_>, usize)> {
    let bytes = text.as_bytes();
    let run = |from: usize, class: fn(&u8) -> bool, others: &[u8]| {
        from + bytes[from..].iter().take_while(|byte| class(byte) || others.contains(byte)).count()
    };
    let digits = |from, others: &[u8]| run(from, u8::is_ascii_digit, others);
    let letters = |from| run(from, u8::is_ascii_alphabetic, b"");
    let number = |end| (Token::Number(&text[..end]), end);
    let joined = |end| (Token::Joined(&text[..end]), end);
    let word = |end| (Token::Word(&text[..end]), end);
    Some(match bytes[0] {
        b'0'..=b'9' => {
            let first = digits(0, b"");
            match bytes[first..] {
                [b':', ..] => (Token::Time(&text[..digits(0, b":.")]), digits(0, b":.")),
                [mark @ (b'-' | b'/' | b'.'), b'0'..=b'9', ..] => match digits(first + 1, b"") {
                    second if mark == b'.' && bytes.get(second) != Some(&mark) => number(second),
                    second => joined(digits(second, &[mark])),
                },
                [mark @ (b'-' | b'/' | b'.'), ..] => {
                    joined(run(first, u8::is_ascii_alphanumeric, &[mark]))
                }
                _ => number(first),
            }
        }
        b'.' => number(digits(1, b"")),
        b'a'..=b'z' => {
            let end = letters(0);
            match bytes.get(end) {
                Some(b'+' | b'0'..=b'9') if is_reserved(&text[..end]) => word(end),
                Some(b'+' | b'0'..=b'9' | b'-' | b'/' | b'.') => {
                    joined(run(end, u8::is_ascii_alphanumeric, b"+-/_.:"))
                }
                _ => word(end),
            }
        }
        sign @ (b'+' | b'-') => {
            let start = run(1, u8::is_ascii_whitespace, b"");
            match bytes.get(start)? {
                b'0'..=b'9' => {
                    let end = digits(start, b":.-");
                    (Token::Offset(if sign == b'-' { -1 } else { 1 }, &text[start..end]), end)
                }
                b'a'..=b'z' => word(letters(start)),
                _ => return None,
            }
        }
        _ => return None,
    })
}
