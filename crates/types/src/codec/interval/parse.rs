//! Reading an interval, as quantities with units or as ISO 8601.

use super::FieldRange;
use crate::ascii::{is_space, trim};
use crate::bail;
use crate::datetime::{DAY, HOUR, Interval, IntervalStyle, MINUTE, SECOND, Unit};
use crate::error::{Error, Result};
use crate::value::Value;

pub(crate) fn parse(text: &str, typmod: i32, style: IntervalStyle) -> Result<Value> {
    let lower = trim(text).to_ascii_lowercase();
    let mut sum = Sum::default();
    let read = match lower.as_str() {
        "infinity" | "+infinity" => return Ok(Interval::INFINITY.into()),
        "-infinity" => return Ok(Interval::NEGATIVE_INFINITY.into()),
        _ if text.starts_with('P') => sum.read_iso(&text[1..]),
        // In the SQL standard, a leading minus applies to every field.
        _ if style == IntervalStyle::Standard && has_one_sign(&lower) => {
            sum.read_quantities(&lower[1..], FieldRange::of(typmod)).map(|()| sum.negate())
        }
        _ => sum.read_quantities(&lower, FieldRange::of(typmod)),
    };
    match read {
        Ok(()) => Ok(Interval::finite(sum.years * 12 + sum.months, sum.days, sum.micros)?.into()),
        Err(Fault::Syntax) => {
            bail!(INVALID_DATETIME_FORMAT, "invalid input syntax for type interval: \"{text}\"")
        }
        Err(Fault::Range) => {
            bail!(INTERVAL_FIELD_OVERFLOW, "interval field value out of range: \"{text}\"")
        }
        Err(Fault::Form) => Err(Error::unsupported(format!("the interval format of \"{text}\""))),
    }
}

fn has_one_sign(text: &str) -> bool {
    let is_signed = |word: &str| word.starts_with(['+', '-']);
    text.strip_prefix('-').is_some_and(|rest| !rest.split(is_space).any(is_signed))
}

enum Fault {
    Syntax,
    Range,
    /// A format that Tarn does not read, though PostgreSQL may.
    Form,
}

/// A whole number and a fraction of the same sign.
#[derive(Clone, Copy)]
struct Quantity(i128, f64);

enum Token<'a> {
    Quantity(Quantity),
    /// `1:02:03`, in microseconds.
    Time(i128),
    /// `1-2`, in months.
    YearMonth(i128),
    Word(&'a str),
}

#[derive(Default)]
struct Sum {
    years: i128,
    months: i128,
    days: i128,
    micros: i128,
    /// One bit for each unit that has been given.
    seen: u32,
}

impl Sum {
    /// Reads from right to left, since a unit follows its number.
    fn read_quantities(&mut self, text: &str, fields: FieldRange) -> Result<(), Fault> {
        let mut tokens = tokens(text, fields)?;
        let is_ago = tokens.pop_if(|token| matches!(token, Token::Word("ago"))).is_some();
        let mut unit = fields.last;
        let mut awaits_number = false;
        for token in tokens.iter().rev() {
            match *token {
                Token::Word(_) if awaits_number => return Err(Fault::Syntax),
                Token::Word(word) => unit = Unit::named(word).ok_or(Fault::Syntax)?,
                Token::Quantity(_) if is_ago && self.seen == 0 && !awaits_number => {
                    return Err(Fault::Syntax);
                }
                Token::Time(micros) => {
                    self.claim(Unit::Microsecond, Unit::Hour)?;
                    // As in PostgreSQL, this replaces what a fraction of a day on its right gave.
                    self.micros = micros;
                    unit = Unit::Day;
                }
                Token::YearMonth(months) => {
                    unit = Unit::Month;
                    self.claim(unit, unit)?;
                    self.add(Quantity(months, 0.0), unit)?;
                }
                Token::Quantity(quantity) => {
                    let has_micros = unit == Unit::Second && quantity.1 != 0.0;
                    self.add(quantity, unit)?;
                    self.claim(if has_micros { Unit::Microsecond } else { unit }, unit)?;
                    if unit == Unit::Hour {
                        unit = Unit::Day;
                    }
                }
            }
            awaits_number = matches!(token, Token::Word(_));
        }
        if awaits_number || self.seen == 0 {
            return Err(Fault::Syntax);
        }
        if is_ago {
            self.negate();
        }
        self.check_range()
    }

    fn negate(&mut self) {
        for part in [&mut self.years, &mut self.months, &mut self.days, &mut self.micros] {
            *part = -*part;
        }
    }

    /// Reads what follows the `P` of `P1Y2M3DT4H5M6S`.
    fn read_iso(&mut self, text: &str) -> Result<(), Fault> {
        if text.is_empty() {
            return Err(Fault::Syntax);
        }
        let (date, time) = text.split_once('T').unwrap_or((text, ""));
        if !text.contains(|c: char| c.is_alphabetic() && c != 'T') {
            self.read_positions(date, '-', [Unit::Year, Unit::Month, Unit::Day], 8)?;
            return self.read_positions(time, ':', [Unit::Hour, Unit::Minute, Unit::Second], 6);
        }
        let mut input = Scanner(text);
        let mut in_time = false;
        while !input.0.is_empty() {
            if input.eat('T') {
                in_time = true;
                continue;
            }
            let sign = if input.eat('-') { -1 } else { 1 };
            let quantity = quantity(sign, input.digits(), &mut input)?;
            let units: &[_] = match in_time {
                false => {
                    &[('Y', Unit::Year), ('M', Unit::Month), ('W', Unit::Week), ('D', Unit::Day)]
                }
                true => &[('H', Unit::Hour), ('M', Unit::Minute), ('S', Unit::Second)],
            };
            let &(_, unit) =
                units.iter().find(|(letter, _)| input.eat(*letter)).ok_or(Fault::Form)?;
            self.add(quantity, unit)?;
        }
        Ok(())
    }

    /// Reads the date or the time of `0001-02-03T04:05:06`. Without separators, that part has
    /// `digits` digits.
    fn read_positions(
        &mut self,
        text: &str,
        separator: char,
        units: [Unit; 3],
        digits: usize,
    ) -> Result<(), Fault> {
        let parts: Vec<_> = match text.len() == digits
            && text.bytes().all(|byte| byte.is_ascii_digit())
        {
            true => vec![&text[..digits - 4], &text[digits - 4..digits - 2], &text[digits - 2..]],
            false => text.split_terminator(separator).take(4).collect(),
        };
        for (index, part) in parts.into_iter().enumerate() {
            let mut input = Scanner(part);
            let quantity = quantity(1, input.digits(), &mut input)?;
            self.add(
                quantity,
                *units.get(index).filter(|_| input.0.is_empty()).ok_or(Fault::Syntax)?,
            )?;
        }
        Ok(())
    }

    /// Records that these units have been given. Each may be given once.
    fn claim(&mut self, first: Unit, last: Unit) -> Result<(), Fault> {
        let units = (2 << last as u32) - (1 << first as u32);
        if self.seen & units != 0 {
            return Err(Fault::Syntax);
        }
        self.seen |= units;
        Ok(())
    }

    fn add(&mut self, Quantity(whole, fraction): Quantity, unit: Unit) -> Result<(), Fault> {
        let mut add_fraction = |fraction: f64, unit_micros: i64| {
            let micros = fraction * unit_micros as f64;
            self.micros += micros as i128 + micros.fract().round_ties_even() as i128;
        };
        let mut spill_days = |days: f64| {
            add_fraction(days.fract(), DAY);
            days as i128
        };
        match (unit, unit.micros(), unit.months()) {
            (Unit::Day, ..) => self.days += whole + spill_days(fraction),
            (Unit::Week, ..) => self.days += 7 * whole + spill_days(7.0 * fraction),
            (Unit::Month, ..) => {
                self.months += whole;
                self.days += spill_days(30.0 * fraction);
            }
            (_, Some(micros), _) => {
                add_fraction(fraction, micros);
                self.micros += whole * i128::from(micros);
            }
            (_, _, Some(months @ 12..)) => {
                self.years += whole * i128::from(months / 12);
                self.months += (fraction * (months / 12) as f64 * 12.0).round_ties_even() as i128;
            }
            _ => return Err(Fault::Syntax),
        }
        self.check_range()
    }

    fn check_range(&self) -> Result<(), Fault> {
        let fits = [self.years, self.months, self.days].iter().all(|&n| i32::try_from(n).is_ok())
            && i64::try_from(self.micros).is_ok();
        if fits { Ok(()) } else { Err(Fault::Range) }
    }
}

fn tokens(text: &str, fields: FieldRange) -> Result<Vec<Token<'_>>, Fault> {
    // Each unit may be given once, so longer input is wrong however it goes on.
    const TOKENS_MAX: usize = 25;
    let mut input = Scanner(text);
    let mut tokens = Vec::new();
    loop {
        input.take_while(|c| is_space(c) || (c.is_ascii_punctuation() && !"+-.:".contains(c)));
        if input.0.is_empty() {
            return Ok(tokens);
        }
        if tokens.len() == TOKENS_MAX {
            return Err(Fault::Syntax);
        }
        let word = input.take_while(|c| c.is_ascii_alphabetic());
        let token = if word.is_empty() { number(&mut input, fields)? } else { Token::Word(word) };
        // PostgreSQL splits `1d2h` into four tokens, but takes `1days2h` for a time zone.
        let may_touch_digit = matches!(word, "y" | "mon" | "d" | "h" | "m" | "s" | "dec");
        match input.0.chars().next() {
            Some('0'..='9') if !may_touch_digit => return Err(Fault::Syntax),
            Some('-' | '.' | '/') if !word.is_empty() => return Err(Fault::Syntax),
            Some('+' | '-' | '.' | ':' | '/') => return Err(Fault::Form),
            _ => tokens.push(token),
        }
    }
}

fn number(input: &mut Scanner, fields: FieldRange) -> Result<Token<'static>, Fault> {
    let sign = input.sign();
    input.take_while(is_space);
    let first = input.digits();
    if sign.is_some() && first.is_empty() {
        return Err(Fault::Syntax);
    }
    let sign = i128::from(sign.unwrap_or(1));
    if input.eat('-') {
        let (years, months @ ..12) = (whole(first)?, whole(input.digits())?) else {
            return Err(Fault::Range);
        };
        return Ok(Token::YearMonth(sign * (years * 12 + months)));
    }
    if !input.eat(':') {
        return quantity(sign, first, input).map(Token::Quantity);
    }
    let first = whole(first)?;
    let second = whole(input.digits())?;
    let [hours, minutes, seconds] = if input.eat(':') {
        [first, second, whole(input.digits())?]
    } else if input.0.starts_with('.')
        || (fields.first, fields.last) == (Unit::Minute, Unit::Second)
    {
        [0, first, second]
    } else {
        [first, second, 0]
    };
    if minutes > 59 || seconds > 60 {
        return Err(Fault::Range);
    }
    let fraction = (input.fraction().unwrap_or(0.0) * 1e6).round_ties_even() as i128;
    let micros =
        hours * i128::from(HOUR) + minutes * i128::from(MINUTE) + seconds * i128::from(SECOND);
    Ok(Token::Time(sign * (micros + fraction)))
}

/// Completes a number whose sign and first digits have been read.
fn quantity(sign: i128, digits: &str, input: &mut Scanner) -> Result<Quantity, Fault> {
    let (whole, fraction) = match (digits, input.fraction()) {
        ("", None) => return Err(Fault::Syntax),
        ("", Some(fraction)) => (0, fraction),
        (_, fraction) => (whole(digits)?, fraction.unwrap_or(0.0)),
    };
    Ok(Quantity(sign * whole, sign as f64 * fraction))
}

fn whole(digits: &str) -> Result<i128, Fault> {
    let fault = if digits.is_empty() { Fault::Form } else { Fault::Range };
    digits.parse::<u64>().map(i128::from).map_err(|_| fault)
}

/// What is left of the text of an interval.
struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    fn eat(&mut self, expected: char) -> bool {
        self.0.strip_prefix(expected).map(|rest| self.0 = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !wanted(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn sign(&mut self) -> Option<i64> {
        if self.eat('-') { Some(-1) } else { self.eat('+').then_some(1) }
    }

    fn digits(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_digit())
    }

    /// A decimal point and the digits after it, if they come next.
    fn fraction(&mut self) -> Option<f64> {
        let start = self.0;
        self.eat('.').then(|| start[..=self.digits().len()].parse().unwrap_or(0.0))
    }
}
