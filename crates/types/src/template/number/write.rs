//! `to_char` of a number.

use bigdecimal::RoundingMode;

use super::{Key, Template};
use crate::codec::float::exact_digits;
use crate::template::{Piece, ordinal_suffix, roman};
use crate::{Numeric, Result, Type, Value, bail};

pub(crate) fn write(ty: Type, value: &Value, template: &str) -> Result<Value> {
    let mut template = Template::parse(template)?;
    if let Value::Int(n) = value {
        // `V` multiplies in the value's own type.
        let most = if ty == Type::INT8 { i64::MAX } else { i32::MAX.into() };
        let factor = 10_i64.checked_pow(template.shift as u32).filter(|&it| it <= most);
        if !factor.and_then(|it| n.checked_mul(it)).is_some_and(|it| (!most..=most).contains(&it)) {
            bail!(NUMERIC_VALUE_OUT_OF_RANGE, "{} out of range", ty.name());
        }
    }
    let value = &if let Value::Int(n) = value { Numeric::from(*n).into() } else { value.clone() };
    if template.has(Key::Exponent) {
        return scientific(value, &template).map(Value::from);
    }
    let factor = format!("1e{}", template.shift);
    let text = match value {
        Value::Numeric(n) => {
            let shifted = n.multiply(&factor.parse()?)?;
            shifted.round(template.places as i64, RoundingMode::HalfUp)?.to_string()
        }
        _ => {
            let x = value.as_float()? * factor.parse().unwrap_or(f64::INFINITY);
            let x = if ty == Type::FLOAT4 { f64::from(x as f32) } else { x };
            let print = |x: f64, places| format!("{x:.places$}").replace("inf", "Infinity");
            // Digits that the type does not hold are left out.
            let whole = print(x.abs(), 0).len();
            template.places =
                template.places.min((exact_digits(ty) as usize).saturating_sub(whole));
            print(x, template.places)
        }
    };
    template.whole += template.shift;
    Writer::new(&template, &text).write().map(Value::from)
}

fn scientific(value: &Value, template: &Template) -> Result<String> {
    let places = template.places;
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
        _ => return Ok(format!(" {}.{}", "#".repeat(template.whole), "#".repeat(places + 4))),
    };
    Ok(format!("{}{mantissa}e{exponent:+03}", if mantissa.starts_with('-') { "" } else { " " }))
}

struct Writer<'a> {
    template: &'a Template,
    is_tight: bool,
    is_negative: bool,
    /// The digits and the point, or a row of `#` if they do not fit.
    digits: String,
    /// How many of the template's digits lie before the number.
    padding: usize,
    /// With `FM`, the last of `digits` that is not a needless zero.
    last_needed: Option<usize>,
    /// How many of the template's digits and points have been written.
    position: usize,
    /// Whether a sign is yet to be put before the first digit.
    owes_sign: bool,
    follows_digit: bool,
    out: String,
}

impl<'a> Writer<'a> {
    fn new(template: &'a Template, text: &str) -> Writer<'a> {
        let (is_tight, is_negative) = (template.has(Key::Tight), text.starts_with('-'));
        let mut digits = text.trim_start_matches('-').to_owned();
        let whole = digits.find('.').unwrap_or(digits.len());
        if whole > template.whole && !template.is_roman() {
            digits = format!("{}.{}", "#".repeat(template.whole), "#".repeat(template.places));
        }
        let padding = template.whole.saturating_sub(whole);
        let last_needed =
            (is_tight && template.has(Key::Point) && digits.contains('.')).then(|| {
                let by_template =
                    template.through_last_zero.saturating_sub(padding).min(digits.len() - 1);
                by_template.max(digits.trim_end_matches('0').len() - 1)
            });
        let owes_sign = match template.has_fixed_sign() {
            true => !template.has_fixed_minus(),
            false => is_negative || !is_tight || template.has(Key::Sign),
        };
        let (position, follows_digit, out) = (0, false, String::new());
        Writer {
            template,
            is_tight,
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
            self.template.whole + self.template.places + usize::from(self.template.has(Key::Point));
        // PostgreSQL counts one short for a number that fills the template and has no sign.
        let end = end.saturating_sub(usize::from(!self.owes_sign && self.padding == 0));
        for &piece in &self.template.pieces {
            match piece {
                Piece::Plain(c) | Piece::Quoted(c) => self.out.push(c),
                Piece::Key(key @ (Key::Digit | Key::Zero | Key::Point))
                    if !self.template.is_roman() =>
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
        self.out.extend((!self.is_tight).then_some(' '));
    }

    /// Whether this is the zero of `0.5`, which is not shown.
    fn at_bare_zero(&self) -> bool {
        let template = self.template;
        template.first_zero.is_none()
            && self.position <= self.padding
            && self.digits.starts_with('0')
            && template.places > 0
    }

    fn ends_at_point(&self) -> bool {
        self.last_needed.is_some() && self.last_needed == self.digits.find('.')
    }

    fn sign_leads(&self) -> bool {
        self.template.before_sign.is_some_and(|digits| digits != self.template.whole)
    }

    fn leading_sign(&mut self, sign: char) {
        let has_begun =
            self.position >= self.padding || self.template.first_zero == Some(self.position);
        if !self.owes_sign || !has_begun || (self.at_bare_zero() && !self.ends_at_point()) {
            return;
        }
        match (self.template.has(Key::Sign), self.is_negative) {
            (true, _) if !self.sign_leads() => return,
            (false, true) if self.template.has(Key::Brackets) => self.out.push('<'),
            (false, false) => self.blank(),
            _ => self.out.push(sign),
        }
        self.owes_sign = false;
    }

    fn trailing_sign(&mut self, sign: char) {
        match (self.template.has(Key::Brackets) && !self.owes_sign, self.is_negative) {
            (true, true) => self.out.push('>'),
            (true, false) => self.blank(),
            _ => self
                .out
                .extend((self.template.has(Key::Sign) && !self.sign_leads()).then_some(sign)),
        }
    }

    fn digit(&mut self, key: Key) {
        let index = self.position.checked_sub(self.padding);
        let c = index.map(|index| self.digits.as_bytes().get(index).map_or('\0', |&it| it.into()));
        let digit = match c {
            None if self.template.first_zero.is_some_and(|first| first <= self.position) => {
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
        self.out += &format!("{text:>0$}", if self.is_tight { 0 } else { 15 });
    }

    fn ordinal(&mut self, is_lower: bool) -> Result<()> {
        if self.is_negative
            || self.digits.starts_with('#')
            || self.template.has(Key::Point)
            || self.template.is_roman()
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
