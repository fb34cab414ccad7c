//! `to_number`.

use super::{Key, NumberPattern};
use crate::error::{Error, Result};
use crate::formatting::{Piece, take_char};
use crate::numeric::Numeric;
use crate::ty::Type;
use crate::value::Value;

struct Reader<'a> {
    pattern: &'a NumberPattern,
    rest: &'a str,
    sign: Option<char>,
    digits: String,
    /// How many digits have followed the point, once there is one.
    places: Option<usize>,
}

pub(crate) fn read(text: &str, pattern: &str) -> Result<Value> {
    if pattern.is_empty() {
        return Ok(Value::Null);
    }
    let pattern = &NumberPattern::parse(pattern)?;
    if pattern.has(Key::Exponent) || pattern.is_roman() {
        return Err(Error::unsupported("\"EEEE\" or \"RN\" in to_number"));
    }
    let mut reader =
        Reader { pattern, rest: text, sign: None, digits: String::new(), places: None };
    for piece in &pattern.pieces {
        match piece {
            Piece::Key(key @ (Key::Digit | Key::Zero | Key::Point)) => reader.digit(*key),
            Piece::Key(Key::Comma) if !pattern.has(Key::FillMode) => _ = reader.eat(&[',']),
            Piece::Key(Key::Currency) => reader.skip_symbol(),
            Piece::Key(Key::Ordinal { .. }) if !pattern.has(Key::Point) => {
                (0..2).for_each(|_| reader.skip_symbol());
            }
            Piece::Key(Key::Minus) => reader.fixed_sign(&['-']),
            Piece::Key(Key::Plus) => reader.fixed_sign(&['+']),
            Piece::Key(Key::PlusOrMinus) => reader.fixed_sign(&['+', '-']),
            Piece::Key(_) => {}
            Piece::Plain(_) | Piece::Quoted(_) => _ = take_char(&mut reader.rest),
        }
    }
    let number: Numeric = format!("{}{}", reader.sign.unwrap_or(' '), reader.digits).parse()?;
    let places = reader.places.unwrap_or(0);
    let precision = (pattern.whole + pattern.shift + places).clamp(1, 1000);
    let typmod = Type::NUMERIC.typmod(&[precision as i32, places as i32])?;
    let number = Type::NUMERIC.apply_typmod(number.into(), typmod, true)?;
    if !pattern.has(Key::Shift) {
        return Ok(number);
    }
    let factor = Numeric::from(10).power(&(-(pattern.shift as i64)).into())?;
    Ok(number.as_numeric()?.multiply(&factor)?.into())
}

impl Reader<'_> {
    fn eat(&mut self, wanted: &[char]) -> Option<char> {
        self.rest.starts_with(wanted).then(|| take_char(&mut self.rest))?
    }

    /// Passes over a character that cannot be part of a number.
    fn skip_symbol(&mut self) {
        if !self.rest.starts_with(|c| matches!(c, '0'..='9' | '.' | ',' | '+' | '-')) {
            take_char(&mut self.rest);
        }
    }

    fn fixed_sign(&mut self, signs: &[char]) {
        match self.eat(signs) {
            None => self.skip_symbol(),
            sign => self.sign = sign,
        }
    }

    /// Each digit of the pattern takes one character, whatever it is, and the signs next to it.
    fn digit(&mut self, key: Key) {
        let pattern = self.pattern;
        let has_digits = |digits: &str| !matches!(digits, "" | ".");
        self.eat(&[' ']);
        if self.sign.is_none() && key != Key::Point && !has_digits(&self.digits) {
            let signs = &['+', '-', '<'][..if pattern.has(Key::Brackets) { 3 } else { 2 }];
            self.sign = self.eat(signs).map(|sign| if sign == '+' { '+' } else { '-' });
        }
        let Some(c) = take_char(&mut self.rest) else { return };
        let is_taken = match c {
            '0'..='9' if self.places == Some(pattern.places) => return,
            '0'..='9' => true,
            _ => c == '.' && pattern.has(Key::Point) && self.places.is_none(),
        };
        if is_taken {
            self.digits.push(c);
            self.places = self.places.map(|places| places + 1).or((c == '.').then_some(0));
        }
        if self.sign.is_none() && has_digits(&self.digits) {
            self.sign = match is_taken {
                true if pattern.has(Key::Sign) => self.eat(&['+', '-']),
                false if pattern.has_fixed_sign() => Some(c).filter(|c| matches!(c, '+' | '-')),
                _ => None,
            };
        }
    }
}
