//! The keywords of a format pattern for numbers.

mod read;
mod write;

pub(crate) use read::read;
pub(crate) use write::write;

use super::{Piece, pieces, take_word};
use crate::bail;
use crate::error::Result;

const PATTERN_BYTES_MAX: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Digit,
    Zero,
    Point,
    Comma,
    Currency,
    Exponent,
    /// `FM`: nothing is padded.
    FillMode,
    /// `S`: a sign next to the digits.
    Sign,
    /// `MI`, `PL` and `SG`: a sign in a fixed place.
    Minus,
    Plus,
    PlusOrMinus,
    Brackets,
    Roman {
        is_lower: bool,
    },
    Ordinal {
        is_lower: bool,
    },
    /// `V`: the digits that follow multiply the number.
    Shift,
    Ignored,
}

fn take_key(rest: &mut &str) -> Option<Key> {
    const KEYWORDS: [(&str, Key); 20] = [
        ("9", Key::Digit),
        ("0", Key::Zero),
        (".", Key::Point),
        ("D", Key::Point),
        (",", Key::Comma),
        ("G", Key::Comma),
        ("L", Key::Currency),
        ("EEEE", Key::Exponent),
        ("FM", Key::FillMode),
        ("MI", Key::Minus),
        ("PL", Key::Plus),
        ("PR", Key::Brackets),
        ("SG", Key::PlusOrMinus),
        ("SP", Key::Ignored),
        ("S", Key::Sign),
        ("RN", Key::Roman { is_lower: false }),
        ("TH", Key::Ordinal { is_lower: false }),
        ("V", Key::Shift),
        ("B", Key::Ignored),
        ("C", Key::Ignored),
    ];
    KEYWORDS.into_iter().find_map(|(name, key)| {
        take_word(rest, name).map(|is_lower| match key {
            Key::Roman { .. } => Key::Roman { is_lower },
            Key::Ordinal { .. } => Key::Ordinal { is_lower },
            _ => key,
        })
    })
}

#[derive(Default)]
struct NumberPattern {
    pieces: Vec<Piece<Key>>,
    /// The keywords that the pattern has, each once.
    keys: Vec<Key>,
    /// The digits before the point, after it, and after `V`.
    whole: usize,
    places: usize,
    shift: usize,
    /// The first digit of the whole part that is shown even if it is a leading zero.
    first_zero: Option<usize>,
    /// How many digits there are up to the last `0`.
    through_last_zero: usize,
    /// How many digits come before an `S` in the whole part.
    before_sign: Option<usize>,
}

impl NumberPattern {
    fn parse(text: &str) -> Result<NumberPattern> {
        if text.len() > PATTERN_BYTES_MAX {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "a template for numbers can have at most {PATTERN_BYTES_MAX} bytes"
            );
        }
        let mut pattern = NumberPattern::default();
        for piece in pieces(text, take_key) {
            pattern.pieces.push(piece);
            if let Piece::Key(key) = piece {
                if let Some(conflict) = pattern.conflict(key) {
                    bail!(SYNTAX_ERROR, "{conflict}");
                }
                pattern.add(key);
            }
        }
        let is_plain = |key: &Key| {
            matches!(
                key,
                Key::Roman { .. }
                    | Key::FillMode
                    | Key::Digit
                    | Key::Comma
                    | Key::Currency
                    | Key::Ordinal { .. }
                    | Key::Ignored
            )
        };
        if pattern.is_roman() && !pattern.keys.iter().all(is_plain) {
            bail!(SYNTAX_ERROR, "\"RN\" is incompatible with other formats");
        }
        Ok(pattern)
    }

    fn has(&self, key: Key) -> bool {
        self.keys.contains(&key)
    }

    fn is_roman(&self) -> bool {
        self.keys.iter().any(|key| matches!(key, Key::Roman { .. }))
    }

    fn has_fixed_minus(&self) -> bool {
        self.has(Key::Minus) || self.has(Key::PlusOrMinus)
    }

    fn has_fixed_sign(&self) -> bool {
        self.has_fixed_minus() || self.has(Key::Plus)
    }

    fn conflict(&self, key: Key) -> Option<&'static str> {
        let has_sign = self.has(Key::Sign) || self.has_fixed_sign() || self.has(Key::Brackets);
        Some(match key {
            _ if self.has(Key::Exponent) => "\"EEEE\" must be the last pattern used",
            Key::Digit | Key::Zero if self.has(Key::Brackets) => "digits must be ahead of \"PR\"",
            Key::Point if self.has(Key::Point) => "multiple decimal points",
            Key::Point | Key::Shift
                if self.has(if key == Key::Point { Key::Shift } else { Key::Point }) =>
            {
                "cannot use \"V\" and decimal point together"
            }
            Key::Sign if self.has(Key::Sign) => "cannot use \"S\" twice",
            Key::Sign if has_sign => "cannot use \"S\" and \"PL\"/\"MI\"/\"SG\"/\"PR\" together",
            Key::Minus | Key::Plus | Key::PlusOrMinus if self.has(Key::Sign) => {
                "cannot use \"S\" and \"PL\"/\"MI\"/\"SG\"/\"PR\" together"
            }
            Key::Brackets if self.has(Key::Sign) || self.has_fixed_sign() => {
                "cannot use \"PR\" and \"S\"/\"PL\"/\"MI\"/\"SG\" together"
            }
            Key::Roman { .. } if self.is_roman() => "cannot use \"RN\" twice",
            Key::Exponent
                if has_sign
                    || self.is_roman()
                    || self.has(Key::FillMode)
                    || self.has(Key::Shift) =>
            {
                "\"EEEE\" is incompatible with other formats"
            }
            _ => return None,
        })
    }

    fn add(&mut self, key: Key) {
        let in_fraction = self.has(Key::Point);
        match key {
            Key::Digit if self.has(Key::Shift) => self.shift += 1,
            Key::Digit | Key::Zero if in_fraction => self.places += 1,
            Key::Digit | Key::Zero => self.whole += 1,
            Key::Sign if !in_fraction => self.before_sign = Some(self.whole),
            _ => {}
        }
        if key == Key::Zero {
            self.first_zero = self.first_zero.or((!in_fraction).then(|| self.whole - 1));
            self.through_last_zero = self.whole + self.places;
        }
        if !self.has(key) {
            self.keys.push(key);
        }
    }
}
