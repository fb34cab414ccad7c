//! `to_date` and `to_timestamp`.

use super::{DateField, Keyword, parse};
use crate::ascii::is_space;
use crate::datetime::{
    Civil, DATES, FIRST_DAY, HOUR, MINUTE, MONTHS, SECOND, TimeZone, WEEKDAYS, local_time,
    round_micros, timestamp, timestamp_out_of_range, weekday,
};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::formatting::{Piece, roman, take_char};
use crate::ty::Type;
use crate::value::{TimeOfDay, Value};
use crate::{bail, err};

/// What the text has given. As in PostgreSQL, a zero is the same as nothing.
#[derive(Default)]
pub(super) struct ParsedFields {
    bc: i64,
    century: i64,
    year: i64,
    year_digits: usize,
    month: i64,
    week: i64,
    week_of_month: i64,
    day_of_year: i64,
    day: i64,
    /// From 1 for Monday.
    weekday: i64,
    julian: i64,
    /// Whether the fields are those of ISO weeks, once a field has shown which calendar is meant.
    is_iso: Option<bool>,
    pm: i64,
    has_12_hours: bool,
    hour: i64,
    minute: i64,
    second: i64,
    second_of_day: i64,
    milliseconds: i64,
    microseconds: i64,
    precision: Option<usize>,
    offset_sign: i64,
    offset_hour: i64,
    offset_minute: i64,
    zone: Option<TimeZone>,
}

/// A value of any type of date or time.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub ty: Type,
    pub value: i64,
    /// The offset that a `timestamptz` is shown at.
    pub offset: i64,
}

pub(super) struct Reader<'a> {
    pub rest: &'a str,
    /// What has been passed over since the last field, beyond what the pattern has there.
    spare: i64,
    follows_minus: bool,
}

/// Reads a `date` or a `timestamptz`.
pub(crate) fn read(ty: Type, text: &str, pattern: &str, env: &dyn Env) -> Result<Value> {
    let mut reader = Reader::new(text);
    let mut fields = ParsedFields::default();
    let mut is_exact = false;
    let mut is_first = true;
    let mut pieces = parse(pattern).peekable();
    while let Some(piece) = pieces.next().filter(|_| !reader.rest.is_empty()) {
        is_exact |= matches!(piece, Piece::Key(Keyword { field: DateField::Exact, .. }));
        if !is_exact && (std::mem::take(&mut is_first) || matches!(piece, Piece::Key(_))) {
            reader.skip_space();
        }
        match piece {
            Piece::Key(keyword) => {
                fields.read(&mut reader, keyword, pieces.peek(), env)?;
                if !is_exact {
                    (reader.spare, reader.follows_minus) = (0, false);
                    reader.skip_space();
                }
            }
            _ if is_exact => drop(take_char(&mut reader.rest)),
            Piece::Plain(c) if is_separator(c) && reader.rest.starts_with(is_separator) => {
                reader.follows_minus = take_char(&mut reader.rest) == Some('-');
            }
            Piece::Plain(c) if is_separator(c) => reader.spare -= 1,
            _ if reader.spare > 0 => reader.spare -= 1,
            _ => drop(take_char(&mut reader.rest)),
        }
    }
    fields.moment(ty, text, env).map(|moment| moment.value.into())
}

fn is_separator(c: char) -> bool {
    c.is_ascii_punctuation() || is_space(c)
}

fn is_numeric(piece: &Piece<Keyword>) -> bool {
    use DateField::{
        DayName, Era, Exact, Meridiem, MonthName, Offset, OffsetHour, RomanMonth, Zone,
    };
    match piece {
        Piece::Key(keyword) => !matches!(
            keyword.field,
            Era { .. }
                | Meridiem { .. }
                | MonthName { .. }
                | DayName { .. }
                | RomanMonth
                | Zone
                | Offset
                | OffsetHour
                | Exact
        ),
        Piece::Plain(c) | Piece::Quoted(c) => c.is_ascii_digit(),
    }
}

fn invalid(text: &str, keyword: Keyword) -> Error {
    err!(INVALID_DATETIME_FORMAT, "invalid value \"{text}\" for \"{}\"", keyword.name)
}

impl Reader<'_> {
    pub fn new(text: &str) -> Reader<'_> {
        Reader { rest: text, spare: 0, follows_minus: false }
    }

    fn skip_space(&mut self) {
        let rest = self.rest.trim_start_matches(is_space);
        self.spare += (self.rest.len() - rest.len()) as i64;
        self.follows_minus &= rest.len() == self.rest.len();
        self.rest = rest;
    }

    /// Takes a number of exactly `width` bytes, or of any width if `is_free`. Also returns its
    /// width.
    fn number(&mut self, keyword: Keyword, width: usize, is_free: bool) -> Result<(i64, usize)> {
        let text = self.rest.trim_start_matches(is_space);
        let field = &text[..text.floor_char_boundary(width)];
        if !is_free && text.len() < width {
            let name = keyword.name;
            bail!(
                INVALID_DATETIME_FORMAT,
                "source string too short for \"{name}\" formatting field"
            );
        }
        let within = if is_free { text } else { field };
        let sign = usize::from(within.starts_with(['+', '-']));
        let length = sign + within.bytes().skip(sign).take_while(u8::is_ascii_digit).count();
        if length == sign || (!is_free && length < width) {
            return Err(invalid(field, keyword));
        }
        let Ok(n) = text[..length].parse::<i32>() else {
            let name = keyword.name;
            bail!(
                DATETIME_VALUE_OUT_OF_RANGE,
                "value for \"{name}\" in source string is out of range"
            );
        };
        self.rest = &text[length..];
        Ok((n.into(), length))
    }

    /// Takes the longest of these words, and returns its position among them.
    fn word(
        &mut self,
        keyword: Keyword,
        words: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<i64> {
        let found = (0..).zip(words).filter_map(|(index, word)| {
            let start = self.rest.get(..word.as_ref().len())?;
            start.eq_ignore_ascii_case(word.as_ref()).then_some((start.len(), index))
        });
        let first_word = self.rest.split(is_space).next().unwrap_or_default();
        let (length, index) = found.max().ok_or_else(|| invalid(first_word, keyword))?;
        self.rest = &self.rest[length..];
        Ok(index)
    }

    /// Takes the sign of an offset. A minus sign may already have been taken for a separator.
    fn sign(&mut self) -> i64 {
        let is_negative = match self.rest.starts_with(['+', '-', ' ']) {
            true => take_char(&mut self.rest) == Some('-'),
            false => self.spare > 0 && self.follows_minus,
        };
        if is_negative { -1 } else { 1 }
    }

    fn zone(&mut self, env: &dyn Env) -> Option<TimeZone> {
        let letters = self.rest.bytes().take(10).take_while(u8::is_ascii_alphabetic).count();
        (1..=letters).rev().find_map(|length| {
            let zone = env.time_zone().abbreviated(&self.rest[..length], env.transaction_time())?;
            self.rest = &self.rest[length..];
            Some(zone)
        })
    }
}

impl ParsedFields {
    pub fn read(
        &mut self,
        reader: &mut Reader,
        keyword: Keyword,
        next: Option<&Piece<Keyword>>,
        env: &dyn Env,
    ) -> Result<()> {
        let is_free =
            keyword.is_fill_mode || keyword.ordinal.is_some() || !next.is_some_and(is_numeric);
        self.check_calendar(keyword.field)?;
        let mut number = |width| reader.number(keyword, width, is_free);
        let scaled = |(n, length): (i64, usize), digits: usize| {
            n * 10_i64.pow(digits.saturating_sub(length) as u32)
        };
        let shorten = |is_short| move |name: &'static str| if is_short { &name[..3] } else { name };
        let (field, value) = match keyword.field {
            DateField::Exact => return Ok(()),
            DateField::Quarter => (&mut 0, number(1)?.0),
            DateField::Era { has_dots } => (
                &mut self.bc,
                reader.word(keyword, if has_dots { ["A.D.", "B.C."] } else { ["AD", "BC"] })?,
            ),
            DateField::Meridiem { has_dots } => {
                self.has_12_hours = true;
                (
                    &mut self.pm,
                    reader.word(keyword, if has_dots { ["A.M.", "P.M."] } else { ["AM", "PM"] })?,
                )
            }
            DateField::Century => (&mut self.century, number(2)?.0),
            DateField::Year(digits) | DateField::IsoYear(digits) => {
                self.year_digits = digits;
                let (year, length) = number(digits)?;
                (&mut self.year, if digits < 4 && length < 4 { near_2020(year) } else { year })
            }
            DateField::YearWithComma => {
                self.year_digits = 4;
                let thousands = reader.number(keyword, 1, true)?.0;
                reader.word(keyword, [","])?;
                (&mut self.year, 1000 * thousands + reader.number(keyword, 3, false)?.0)
            }
            DateField::Month => (&mut self.month, number(2)?.0),
            DateField::MonthName { is_short } => {
                (&mut self.month, reader.word(keyword, MONTHS.map(shorten(is_short)))? + 1)
            }
            DateField::RomanMonth => {
                (&mut self.month, reader.word(keyword, (1..=12).map(roman))? + 1)
            }
            DateField::Week | DateField::IsoWeek => (&mut self.week, number(2)?.0),
            DateField::WeekOfMonth => (&mut self.week_of_month, number(1)?.0),
            DateField::DayOfYear | DateField::IsoDayOfYear => (&mut self.day_of_year, number(3)?.0),
            DateField::Day => (&mut self.day, number(2)?.0),
            DateField::Weekday => (&mut 0, number(1)?.0),
            DateField::IsoWeekday => {
                (&mut self.weekday, Some(number(1)?.0).filter(|n| (1..7).contains(n)).unwrap_or(7))
            }
            DateField::DayName { is_short } => {
                (&mut self.weekday, reader.word(keyword, WEEKDAYS.map(shorten(is_short)))? + 1)
            }
            DateField::Julian => (&mut self.julian, number(1)?.0),
            DateField::Hour12 | DateField::Hour24 => {
                self.has_12_hours |= keyword.field == DateField::Hour12;
                (&mut self.hour, number(2)?.0)
            }
            DateField::Minute => (&mut self.minute, number(2)?.0),
            DateField::Second => (&mut self.second, number(2)?.0),
            DateField::SecondOfDay => (&mut self.second_of_day, number(keyword.name.len())?.0),
            DateField::Millisecond => (&mut self.milliseconds, scaled(number(3)?, 3)),
            DateField::Microsecond => (&mut self.microseconds, scaled(number(6)?, 6)),
            DateField::Fraction(digits) => {
                self.precision = Some(digits);
                (&mut self.microseconds, scaled(number(digits)?, 6))
            }
            DateField::Zone | DateField::Offset | DateField::OffsetHour => {
                if keyword.field == DateField::Zone
                    && let Some(zone) = reader.zone(env)
                {
                    (self.zone, self.offset_sign) = (Some(zone), 0);
                    return Ok(());
                }
                self.offset_sign = reader.sign();
                let hour = reader.number(keyword, 2, is_free)?.0;
                if keyword.field != DateField::OffsetHour && reader.word(keyword, [":"]).is_ok() {
                    self.offset_minute = reader.number(keyword, 2, is_free)?.0;
                }
                (&mut self.offset_hour, hour)
            }
            DateField::OffsetMinute => {
                self.offset_sign = if self.offset_sign < 0 { -1 } else { 1 };
                (&mut self.offset_minute, number(2)?.0)
            }
        };
        if ![0, value].contains(&std::mem::replace(field, value)) {
            let name = keyword.name;
            bail!(
                INVALID_DATETIME_FORMAT,
                "conflicting values for \"{name}\" field in formatting string"
            );
        }
        if keyword.ordinal.is_some() && is_numeric(&Piece::Key(keyword)) {
            (0..2).for_each(|_| _ = take_char(&mut reader.rest));
        }
        Ok(())
    }

    fn check_calendar(&mut self, field: DateField) -> Result<()> {
        use DateField::*;
        let is_iso = match field {
            IsoYear(_) | IsoWeek | IsoDayOfYear | IsoWeekday => true,
            Year(_)
            | YearWithComma
            | Month
            | MonthName { .. }
            | RomanMonth
            | Week
            | WeekOfMonth
            | DayOfYear
            | Day
            | Weekday => false,
            _ => return Ok(()),
        };
        if *self.is_iso.get_or_insert(is_iso) != is_iso {
            bail!(INVALID_DATETIME_FORMAT, "invalid combination of date conventions");
        }
        Ok(())
    }

    pub fn moment(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Moment> {
        let (Some(time), Some(date)) = (self.time()?, self.date()?) else {
            bail!(DATETIME_FIELD_OVERFLOW, "date/time field value out of range: \"{text}\"");
        };
        if !(0..16).contains(&self.offset_hour) || !(0..60).contains(&self.offset_minute) {
            bail!(
                INVALID_TIME_ZONE_DISPLACEMENT_VALUE,
                "time zone displacement out of range: \"{text}\""
            );
        }
        if ty == Type::DATE {
            let out_of_range =
                || err!(DATETIME_VALUE_OUT_OF_RANGE, "date out of range: \"{text}\"");
            return DATES
                .contains(&date)
                .then_some(Moment { ty, value: date, offset: 0 })
                .ok_or_else(out_of_range);
        }
        let offset = match self.offset_sign {
            _ if matches!(ty, Type::TIME | Type::TIMESTAMP) => 0,
            0 => self
                .zone
                .clone()
                .unwrap_or_else(|| env.time_zone())
                .offset_showing(local_time(date, time)),
            sign => sign * (self.offset_hour * HOUR + self.offset_minute * MINUTE),
        };
        let round = |micros| round_micros(micros, self.precision.unwrap_or(6) as i32);
        let value = match ty {
            Type::TIME | Type::TIMETZ => {
                TimeOfDay { time: round(time).unwrap_or(time), offset }.to_value(ty).as_int()?
            }
            _ => {
                timestamp(date, time - offset).and_then(round).ok_or_else(timestamp_out_of_range)?
            }
        };
        Ok(Moment { ty, value, offset })
    }

    /// `None` if a field is out of range.
    fn time(&self) -> Result<Option<i64>> {
        let or = |own, other| if own == 0 { other } else { own };
        let mut hour = or(self.hour, self.second_of_day / 3600);
        let minute = or(self.minute, self.second_of_day / 60 % 60);
        let second = or(self.second, self.second_of_day % 60);
        if self.has_12_hours {
            if !(1..=12).contains(&hour) {
                bail!(INVALID_DATETIME_FORMAT, "hour \"{hour}\" is invalid for the 12-hour clock");
            }
            hour = hour % 12 + 12 * self.pm;
        }
        let micros = 1000 * self.milliseconds + self.microseconds;
        let is_valid = matches!((hour, minute, second, micros), (0..24, 0..60, 0..60, 0..SECOND));
        Ok(is_valid.then(|| hour * HOUR + minute * MINUTE + second * SECOND + micros))
    }

    fn full_year(&self) -> i64 {
        let sign = 1 - 2 * self.bc;
        match (sign * self.century, self.year) {
            (century, year) if century == 0 || (year != 0 && self.year_digits > 2) => {
                sign * year + i64::from(sign * year < 0)
            }
            (century, 0) => 100 * (century - i64::from(century > 0)) + 1,
            (century, year) if year % 100 == 0 => 100 * century + i64::from(century < 0),
            (century @ 0.., year) => 100 * (century - 1) + year % 100,
            (century, year) => 100 * (century + 1) - year % 100 + 1,
        }
    }

    /// `None` if a field is out of range.
    fn date(&self) -> Result<Option<i64>> {
        let is_iso = self.is_iso == Some(true);
        let first_monday =
            |year| Civil::new(year, 1, 4).date() - weekday(Civil::new(year, 1, 4).date());
        let mut civil = match self.julian {
            0 => Civil::new(self.full_year(), 1, 1),
            julian => Civil::of(FIRST_DAY + julian),
        };
        let mut day_of_year = self.day_of_year;
        match self.week {
            0 => {}
            week if is_iso => {
                civil =
                    Civil::of(first_monday(civil.year) + 7 * (week - 1) + self.weekday.max(1) - 1);
            }
            week => day_of_year = 7 * week - 6,
        }
        let first_of_week = if self.week_of_month == 0 { 0 } else { 7 * self.week_of_month - 6 };
        civil.day =
            [self.day, first_of_week].into_iter().find(|&day| day != 0).unwrap_or(civil.day);
        civil.month = if self.month == 0 { civil.month } else { self.month };
        if day_of_year != 0 && (civil.month <= 1 || civil.day <= 1) {
            if civil.year == 0 && self.bc == 0 {
                bail!(
                    INVALID_DATETIME_FORMAT,
                    "cannot calculate day of year without year information"
                );
            }
            if is_iso {
                return Ok(Some(first_monday(civil.year) + day_of_year - 1));
            }
            let counted = Civil::of(Civil::new(civil.year, 1, 1).date() + day_of_year - 1);
            if counted.year != civil.year {
                return Ok(None);
            }
            civil.month = if civil.month <= 1 { counted.month } else { civil.month };
            civil.day = if civil.day <= 1 { counted.day } else { civil.day };
        }
        Ok(civil.is_valid().then(|| civil.date()))
    }
}

/// Completes a year of under four digits.
fn near_2020(year: i64) -> i64 {
    match year {
        ..70 | 100..520 => year + 2000,
        70..100 => year + 1900,
        _ => year + 1000,
    }
}
