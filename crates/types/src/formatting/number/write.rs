//! `to_char` of a number.

use bigdecimal::RoundingMode;

use super::{Key, NumberPattern};
use crate::bail;
use crate::codec::float::exact_digits;
use crate::error::Result;
use crate::formatting::{Piece, ordinal_suffix, roman};
use crate::numeric::Numeric;
use crate::ty::Type;
use crate::value::Value;

pub(crate) fn write(ty: Type, value: &Value, pattern: &str) -> Result<Value> {
    let mut pattern = NumberPattern::parse(pattern)?;
    if let Value::Int(n) = value {
        // `V` multiplies in the value's own type.
        let most = if ty == Type::INT8 { i64::MAX } else { i32::MAX.into() };
        let factor = 10_i64.checked_pow(pattern.shift as u32).filter(|&factor| factor <= most);
        if !factor
            .and_then(|factor| n.checked_mul(factor))
            .is_some_and(|product| (!most..=most).contains(&product))
        {
            bail!(NUMERIC_VALUE_OUT_OF_RANGE, "{} out of range", ty.name());
        }
    }
    let value = &if let Value::Int(n) = value { Numeric::from(*n).into() } else { value.clone() };
    if pattern.has(Key::Exponent) {
        return scientific(value, &pattern).map(Value::from);
    }
    let factor = format!("1e{}", pattern.shift);
    let text = match value {
        Value::Numeric(n) => {
            let shifted = n.multiply(&factor.parse()?)?;
            shifted.round(pattern.places as i64, RoundingMode::HalfUp)?.to_string()
        }
        _ => {
            let x = value.as_float()? * factor.parse().unwrap_or(f64::INFINITY);
            let x = if ty == Type::FLOAT4 { f64::from(x as f32) } else { x };
            let print = |x: f64, places| format!("{x:.places$}").replace("inf", "Infinity");
            // Digits that the type does not hold are left out.
            let whole = print(x.abs(), 0).len();
            pattern.places = pattern.places.min((exact_digits(ty) as usize).saturating_sub(whole));
            print(x, pattern.places)
        }
    };
    pattern.whole += pattern.shift;
    Writer::new(&pattern, &text).write().map(Value::from)
}

fn scientific(value: &Value, pattern: &NumberPattern) -> Result<String> {
    let places = pattern.places;
    let (mantissa, exponent) = match value {
        Value::Numeric(n @ Numeric::Finite(decimal)) => {
            let exponent = if n.signum() == 0 { 0 } else { decimal.whole_digits() - 1 };
            let mantissa = n.multiply(&format!("1e{}", -exponent).parse()?)?;
            (mantissa.round(places as i64, RoundingMode::HalfUp)?.to_string(), exponent)
        }
        Value::Float(x) if x.is_finite() => {
            let text = format!("{x:.places$e}");
            let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
            (mantissa.to_owned(), exponent.parse().unwrap_or(0))
        }
        _ => return Ok(format!(" {}.{}", "#".repeat(pattern.whole), "#".repeat(places + 4))),
    };
    Ok(format!("{}{mantissa}e{exponent:+03}", if mantissa.starts_with('-') { "" } else { " " }))
}

struct Writer<'a> {
    pattern: &'a NumberPattern,
    is_fill_mode: bool,
    is_negative: bool,
    /// The digits and the point, or a row of `#` if they do not fit.
    digits: String,
    /// How many of the pattern's digits lie before the number.
    padding: usize,
    /// With `FM`, the last of `digits` that is not a needless zero.
    last_needed: Option<usize>,
    /// How many of the pattern's digits and points have been written.
    position: usize,
    /// Whether a sign is yet to be put before the first digit.
    owes_sign: bool,
    follows_digit: bool,
    out: String,
}

impl<'a> Writer<'a> {
    fn new(pattern: &'a NumberPattern, text: &str) -> Writer<'a> {
        let is_fill_mode = pattern.has(Key::FillMode);
        let is_negative = text.starts_with('-');
        let mut digits = text.trim_start_matches('-').to_owned();
        let whole = digits.find('.').unwrap_or(digits.len());
        if whole > pattern.whole && !pattern.is_roman() {
            digits = format!("{}.{}", "#".repeat(pattern.whole), "#".repeat(pattern.places));
        }
        let padding = pattern.whole.saturating_sub(whole);
        let last_needed =
            (is_fill_mode && pattern.has(Key::Point) && digits.contains('.')).then(|| {
                let by_pattern =
                    pattern.through_last_zero.saturating_sub(padding).min(digits.len() - 1);
                by_pattern.max(digits.trim_end_matches('0').len() - 1)
            });
        let owes_sign = match pattern.has_fixed_sign() {
            true => !pattern.has_fixed_minus(),
            false => is_negative || !is_fill_mode || pattern.has(Key::Sign),
        };
        let position = 0;
        let follows_digit = false;
        let out = String::new();
        Writer {
            pattern,
            is_fill_mode,
            is_negative,
            digits,
            padding,
            last_needed,
            position,
            owes_sign,
            follows_digit,
            out,
        }
    }

    fn write(mut self) -> Result<String> {
        let sign = if self.is_negative { '-' } else { '+' };
        let end =
            self.pattern.whole + self.pattern.places + usize::from(self.pattern.has(Key::Point));
        // PostgreSQL counts one short for a number that fills the pattern and has no sign.
        let end = end.saturating_sub(usize::from(!self.owes_sign && self.padding == 0));
        for &piece in &self.pattern.pieces {
            match piece {
                Piece::Plain(c) | Piece::Quoted(c) => self.out.push(c),
                Piece::Key(key @ (Key::Digit | Key::Zero | Key::Point))
                    if !self.pattern.is_roman() =>
                {
                    self.leading_sign(sign);
                    self.digit(key);
                    self.position += 1;
                    if self.position == end {
                        self.trailing_sign(sign);
                    }
                }
                Piece::Key(Key::Comma) if self.follows_digit => self.out.push(','),
                Piece::Key(Key::Currency) => self.out.push(' '),
                Piece::Key(Key::Minus) if self.is_negative => self.out.push(sign),
                Piece::Key(Key::Plus) if !self.is_negative => self.out.push(sign),
                Piece::Key(Key::PlusOrMinus) => self.out.push(sign),
                Piece::Key(Key::Comma | Key::Minus | Key::Plus) => self.blank(),
                Piece::Key(Key::Roman { is_lower }) => self.roman(is_lower),
                Piece::Key(Key::Ordinal { is_lower }) => self.ordinal(is_lower)?,
                Piece::Key(_) => {}
            }
        }
        // PostgreSQL's output ends where the number runs out of digits.
        self.out.truncate(self.out.find('\0').unwrap_or(self.out.len()));
        Ok(self.out)
    }

    fn blank(&mut self) {
        self.out.extend((!self.is_fill_mode).then_some(' '));
    }

    /// Whether this is the zero of `0.5`, which is not shown.
    fn at_bare_zero(&self) -> bool {
        let pattern = self.pattern;
        pattern.first_zero.is_none()
            && self.position <= self.padding
            && self.digits.starts_with('0')
            && pattern.places > 0
    }

    fn ends_at_point(&self) -> bool {
        self.last_needed.is_some() && self.last_needed == self.digits.find('.')
    }

    fn sign_leads(&self) -> bool {
        self.pattern.before_sign.is_some_and(|digits| digits != self.pattern.whole)
    }

    fn leading_sign(&mut self, sign: char) {
        let has_begun =
            self.position >= self.padding || self.pattern.first_zero == Some(self.position);
        if !self.owes_sign || !has_begun || (self.at_bare_zero() && !self.ends_at_point()) {
            return;
        }
        match (self.pattern.has(Key::Sign), self.is_negative) {
            (true, _) if !self.sign_leads() => return,
            (false, true) if self.pattern.has(Key::Brackets) => self.out.push('<'),
            (false, false) => self.blank(),
            _ => self.out.push(sign),
        }
        self.owes_sign = false;
    }

    fn trailing_sign(&mut self, sign: char) {
        match (self.pattern.has(Key::Brackets) && !self.owes_sign, self.is_negative) {
            (true, true) => self.out.push('>'),
            (true, false) => self.blank(),
            _ => {
                self.out.extend((self.pattern.has(Key::Sign) && !self.sign_leads()).then_some(sign))
            }
        }
    }

    fn digit(&mut self, key: Key) {
        let index = self.position.checked_sub(self.padding);
        let c =
            index.map(|index| self.digits.as_bytes().get(index).map_or('\0', |&byte| byte.into()));
        let digit = match c {
            None if self.pattern.first_zero.is_some_and(|first| first <= self.position) => {
                Some('0')
            }
            Some('.') => {
                self.out.push('.');
                None
            }
            Some(_)
                if self.last_needed.is_some() && index > self.last_needed && key != Key::Zero =>
            {
                None
            }
            Some(c) if !self.at_bare_zero() => Some(c),
            _ => {
                self.blank();
                self.out.extend((c.is_some() && self.ends_at_point()).then_some('0'));
                None
            }
        };
        self.out.extend(digit);
        self.follows_digit = digit.is_some();
    }

    fn roman(&mut self, is_lower: bool) {
        let text = match self.digits.parse() {
            Ok(n @ 1..4000) if !self.is_negative => roman(n),
            _ => "#".repeat(15),
        };
        let text = if is_lower { text.to_ascii_lowercase() } else { text };
        self.out += &format!("{text:>0$}", if self.is_fill_mode { 0 } else { 15 });
    }

    fn ordinal(&mut self, is_lower: bool) -> Result<()> {
        if self.is_negative
            || self.digits.starts_with('#')
            || self.pattern.has(Key::Point)
            || self.pattern.is_roman()
        {
            return Ok(());
        }
        if !self.digits.ends_with(|c: char| c.is_ascii_digit()) {
            bail!(INVALID_TEXT_REPRESENTATION, "\"{}\" is not a number", self.digits);
        }
        self.out += &ordinal_suffix(&self.digits, is_lower);
        Ok(())
    }
}
