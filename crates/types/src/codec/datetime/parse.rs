//! Reading dates and times, by the rules of "Date/Time Input Interpretation" in PostgreSQL's manual.

use super::token::{Keyword, Token, tokens};
use crate::datetime::{
    Civil, DAY, DateOrder, FIRST_DAY, HOUR, MINUTE, SECOND, TimeZone, UNIX_DAY, date_of, local_time,
};
use crate::env::Env;
use crate::err;
use crate::error::{Error, Result};
use crate::ty::Type;

/// PostgreSQL's buffer holds no more than this, apart from space.
const TEXT_BYTES_MAX: usize = 153;

pub(crate) enum DateTimeInput {
    Past,
    Future,
    /// A local date and time, and the zone that the text gave.
    At {
        date: i64,
        time: i64,
        zone: Option<TimeZone>,
    },
}

enum Fault {
    Syntax,
    Range,
    /// The month or the day is out of range, perhaps because the other was meant.
    Order,
    Offset,
    Zone(String),
}

/// Reads a `date`, a `timestamp` or a `timestamptz`.
pub(crate) fn date_time(ty: Type, text: &str, env: &dyn Env) -> Result<DateTimeInput> {
    if let Some(date) = plain_date(text) {
        return Ok(DateTimeInput::At { date, time: 0, zone: None });
    }
    let read = || {
        let fields = Fields::read(text, false, env)?;
        Ok(match fields.constant {
            Some(Keyword::Infinity { is_past: true }) => DateTimeInput::Past,
            Some(Keyword::Infinity { .. }) => DateTimeInput::Future,
            Some(_) => DateTimeInput::At { date: UNIX_DAY, time: 0, zone: Some(TimeZone::UTC) },
            None => {
                let date = fields.date()?.ok_or(Fault::Syntax)?;
                DateTimeInput::At { date, time: fields.time()?.unwrap_or(0), zone: fields.zone }
            }
        })
    };
    read().map_err(|fault: Fault| fault.report(ty, text))
}

/// Reads a `time` or a `timetz`, and returns the time and its offset.
pub(crate) fn time(ty: Type, text: &str, env: &dyn Env) -> Result<(i64, i64)> {
    let read = || {
        let fields = Fields::read(text, true, env)?;
        let date = fields.date()?;
        let time = fields.time()?.ok_or(Fault::Syntax)?;
        if date.is_none()
            && fields.is_zone_named
            && fields.zone.as_ref().is_some_and(|zone| !zone.is_fixed())
        {
            return Err(Fault::Syntax);
        }
        let date = date.unwrap_or_else(|| date_of(env.time_zone().local(env.transaction_time())));
        let zone = fields.zone.unwrap_or_else(|| env.time_zone());
        Ok((time, zone.offset_showing(local_time(date, time))))
    };
    read().map_err(|fault| fault.report(ty, text))
}

/// Reads an offset such as `+05:30`.
pub(crate) fn numeric_zone(text: &str) -> Option<TimeZone> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    offset(sign, text.strip_prefix(['+', '-'])?).ok()
}

/// The commonest form, `2024-01-31`, without the cost of tokens.
fn plain_date(text: &str) -> Option<i64> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = text.as_bytes() else { return None };
    let part = |digits: &str| integer(digits).ok();
    let civil = Civil::new(part(&text[..4])?, part(&text[5..7])?, part(&text[8..])?);
    (civil.year > 0 && civil.is_valid()).then(|| civil.date())
}

impl Fault {
    fn report(self, ty: Type, text: &str) -> Error {
        let range =
            || err!(DATETIME_FIELD_OVERFLOW, "date/time field value out of range: \"{text}\"");
        match self {
            Fault::Syntax => {
                let ty = ty.to_string().replace(" without time zone", "");
                err!(INVALID_DATETIME_FORMAT, "invalid input syntax for type {ty}: \"{text}\"")
            }
            Fault::Range => range(),
            Fault::Order => {
                range().with_hint("Perhaps you need a different \"DateStyle\" setting.")
            }
            Fault::Offset => err!(
                INVALID_TIME_ZONE_DISPLACEMENT_VALUE,
                "time zone displacement out of range: \"{text}\""
            ),
            Fault::Zone(name) => {
                err!(INVALID_PARAMETER_VALUE, "time zone \"{name}\" not recognized")
            }
        }
    }
}

/// What the tokens have given so far. Each field may be given once.
#[derive(Default)]
struct Fields {
    order: DateOrder,
    /// Whether a time is wanted, so that a number is not taken for part of a date.
    is_for_time: bool,
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    is_year_short: bool,
    is_month_named: bool,
    /// The date was given whole, so its year is not counted in an era.
    is_absolute: bool,
    time: Option<i64>,
    zone: Option<TimeZone>,
    is_zone_named: bool,
    is_pm: Option<bool>,
    is_bc: Option<bool>,
    weekday: Option<()>,
    constant: Option<Keyword>,
}

fn give<T>(field: &mut Option<T>, value: T) -> Result<(), Fault> {
    if field.replace(value).is_some() { Err(Fault::Syntax) } else { Ok(()) }
}

fn integer(digits: &str) -> Result<i64, Fault> {
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Fault::Syntax);
    }
    digits.parse::<i32>().map(i64::from).map_err(|_| Fault::Range)
}

fn integer_or_zero(digits: &str) -> Result<i64, Fault> {
    if digits.is_empty() { Ok(0) } else { integer(digits) }
}

/// Splits off a fraction, as so much of `unit`.
fn split_fraction(text: &str, unit: i64) -> Result<(&str, Option<i64>), Fault> {
    let Some(point) = text.find('.') else { return Ok((text, None)) };
    let fraction = match &text[point..] {
        "." => 0.0,
        fraction => fraction.parse::<f64>().map_err(|_| Fault::Syntax)?,
    };
    Ok((&text[..point], Some((fraction * unit as f64).round_ties_even() as i64)))
}

fn offset(sign: i64, text: &str) -> Result<TimeZone, Fault> {
    let part = |digits| match integer_or_zero(digits) {
        Err(Fault::Range) => Err(Fault::Offset),
        other => other,
    };
    let (hours, minutes, seconds) =
        match text.split(':').map(part).collect::<Result<Vec<_>, _>>()?[..] {
            [both] if text.len() > 2 => (both / 100, both % 100, 0),
            [hours] => (hours, 0, 0),
            [hours, minutes] => (hours, minutes, 0),
            [hours, minutes, seconds] => (hours, minutes, seconds),
            _ => return Err(Fault::Syntax),
        };
    if hours > 15 || minutes > 59 || seconds > 59 {
        return Err(Fault::Offset);
    }
    Ok(TimeZone::fixed(sign * (hours * HOUR + minutes * MINUTE + seconds * SECOND)))
}

/// A leap second and 24:00:00 are both allowed.
fn time_of_day(hours: i64, minutes: i64, seconds: i64, fraction: i64) -> Result<i64, Fault> {
    let time = hours.min(25) * HOUR + minutes * MINUTE + seconds * SECOND + fraction;
    if minutes > 59 || seconds > 60 || time > DAY { Err(Fault::Range) } else { Ok(time) }
}

impl Fields {
    fn read(text: &str, is_for_time: bool, env: &dyn Env) -> Result<Fields, Fault> {
        if text.bytes().filter(|byte| !byte.is_ascii_whitespace()).count() >= TEXT_BYTES_MAX {
            return Err(Fault::Syntax);
        }
        let text = text.to_ascii_lowercase();
        let tokens = tokens(&text).ok_or(Fault::Syntax)?;
        let mut fields = Fields { is_for_time, order: env.date_style().order, ..Fields::default() };
        let time_has_date =
            matches!(tokens[..], [_, Token::Time(_), ..] | [_, .., Token::Joined(_)]);
        let mut mark = None;
        for (index, &token) in tokens.iter().enumerate() {
            let may_be_date = match is_for_time {
                true => index == 0 && time_has_date,
                false => fields.month.is_none() || fields.day.is_none(),
            };
            match (token, mark.take()) {
                (Token::Number(text), Some(Keyword::JulianMark)) => fields.julian(text)?,
                (Token::Number(text), Some(_)) => fields.compact_time(text)?,
                (Token::Number(text), None) => fields.lone_number(text)?,
                (Token::Time(text), None | Some(Keyword::TimeMark)) => fields.clock_time(text)?,
                (Token::Joined(text), None) if may_be_date => fields.joined_date(text)?,
                (Token::Joined(name), None) if name.starts_with(char::is_alphabetic) => {
                    fields.named_zone(name).unwrap_or_else(|| Err(Fault::Zone(name.into())))?;
                }
                (Token::Joined(text), None | Some(Keyword::TimeMark)) => {
                    let (time, behind) = text.split_once('-').ok_or(Fault::Syntax)?;
                    fields.compact_time(time)?;
                    give(&mut fields.zone, offset(-1, behind)?)?;
                }
                (Token::Offset(sign, text), None) => give(&mut fields.zone, offset(sign, text)?)?,
                (Token::Word(word), None) => mark = fields.word(word, env)?,
                _ => return Err(Fault::Syntax),
            }
        }
        let has_more = fields.year.or(fields.month).or(fields.day).or(fields.time).is_some()
            || fields.zone.is_some();
        if mark.is_some() || (fields.constant.is_some() && has_more) {
            return Err(Fault::Syntax);
        }
        Ok(fields)
    }

    fn has_date(&self) -> bool {
        self.year.and(self.month).and(self.day).is_some()
    }

    /// Reads a word. Returns its keyword if that is a mark, which says what the next token is.
    fn word(&mut self, word: &str, env: &dyn Env) -> Result<Option<Keyword>, Fault> {
        let now = || env.time_zone().local(env.transaction_time());
        let Some(keyword) = Keyword::find(word) else {
            let near = self.date().ok().flatten().map_or_else(now, |date| local_time(date, 0));
            return match env.time_zone().abbreviated(word, near) {
                Some(zone) => give(&mut self.zone, zone),
                None => self.named_zone(word).unwrap_or(Err(Fault::Syntax)),
            }
            .map(|()| None);
        };
        match keyword {
            Keyword::TimeMark if !self.is_for_time && !self.has_date() => {
                return Err(Fault::Syntax);
            }
            Keyword::TimeMark | Keyword::JulianMark => return Ok(Some(keyword)),
            Keyword::Noise => {}
            Keyword::Meridiem { is_pm } => give(&mut self.is_pm, is_pm)?,
            Keyword::Era { is_bc } => give(&mut self.is_bc, is_bc)?,
            Keyword::Daylight => {
                let standard = self.zone.as_ref().filter(|zone| zone.is_fixed());
                self.zone =
                    Some(TimeZone::fixed(standard.ok_or(Fault::Syntax)?.offset_at(0) + HOUR));
            }
            Keyword::Midnight => {
                give(&mut self.time, 0)?;
                give(&mut self.zone, TimeZone::UTC)?;
            }
            Keyword::Now => {
                self.whole_date(date_of(now()))?;
                give(&mut self.time, now().rem_euclid(DAY))?;
                give(&mut self.zone, TimeZone::fixed(now() - env.transaction_time()))?;
            }
            _ if self.is_for_time => return Err(Fault::Syntax),
            Keyword::Relative(days) => self.whole_date(date_of(now()) + days)?,
            Keyword::Epoch | Keyword::Infinity { .. } => give(&mut self.constant, keyword)?,
            Keyword::Weekday => give(&mut self.weekday, ())?,
            Keyword::Month(month) => {
                // In `8 Jan`, the number was first taken for the month.
                if !self.is_month_named && self.day.is_none() {
                    self.day = self.month.take_if(|number| (1..=31).contains(number));
                }
                self.is_month_named = true;
                give(&mut self.month, month)?;
            }
        }
        Ok(None)
    }

    fn named_zone(&mut self, name: &str) -> Option<Result<(), Fault>> {
        self.is_zone_named = true;
        TimeZone::find(name).map(|(zone, _)| give(&mut self.zone, zone))
    }

    fn whole_date(&mut self, date: i64) -> Result<(), Fault> {
        self.is_absolute = true;
        self.civil(Civil::of(date))
    }

    fn civil(&mut self, Civil { year, month, day }: Civil) -> Result<(), Fault> {
        give(&mut self.year, year).and(give(&mut self.month, month)).and(give(&mut self.day, day))
    }

    fn julian(&mut self, text: &str) -> Result<(), Fault> {
        let (day, time) = split_fraction(text, DAY)?;
        self.whole_date(FIRST_DAY + integer(day)?)?;
        time.map_or(Ok(()), |time| give(&mut self.time, time))
    }

    fn clock_time(&mut self, text: &str) -> Result<(), Fault> {
        let (whole, fraction) = split_fraction(text, SECOND)?;
        let parts = whole.split(':').map(integer_or_zero).collect::<Result<Vec<_>, _>>()?;
        let time = match (&parts[..], fraction) {
            (&[hours, minutes], None) => time_of_day(hours, minutes, 0, 0),
            (&[minutes, seconds], Some(fraction)) => time_of_day(0, minutes, seconds, fraction),
            (&[hours, minutes, seconds], _) => {
                time_of_day(hours, minutes, seconds, fraction.unwrap_or(0))
            }
            _ => Err(Fault::Syntax),
        };
        give(&mut self.time, time?)
    }

    /// `0405` or `040506.7`.
    fn compact_time(&mut self, text: &str) -> Result<(), Fault> {
        let (digits, fraction) = split_fraction(text, SECOND)?;
        let n = match digits.len() {
            4 => 100 * integer(digits)?,
            6 => integer(digits)?,
            _ => return Err(Fault::Syntax),
        };
        // In a timestamp, PostgreSQL does not check these fields.
        if self.is_for_time {
            time_of_day(n / 10_000, n / 100 % 100, n % 100, 0)?;
        }
        let time = n / 10_000 * HOUR + n / 100 % 100 * MINUTE + n % 100 * SECOND;
        give(&mut self.time, time + fraction.unwrap_or(0))
    }

    fn lone_number(&mut self, text: &str) -> Result<(), Fault> {
        let is_started = self.year.or(self.month).or(self.day).is_some();
        match text.contains('.') {
            _ if self.is_for_time || self.has_date() => self.compact_time(text),
            true if is_started => self.compact_time(text),
            true => self.joined_date(text),
            false if text.len() >= 6 && !(is_started && self.time.is_some()) => {
                let (year, rest) = text.split_at(text.len() - 4);
                self.is_year_short = year.len() == 2;
                self.civil(Civil::new(integer(year)?, integer(&rest[..2])?, integer(&rest[2..])?))
            }
            false => self.date_number(text),
        }
    }

    fn joined_date(&mut self, text: &str) -> Result<(), Fault> {
        let parts =
            text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
        let is_word = |part: &&str| part.starts_with(char::is_alphabetic);
        for word in parts.clone().filter(is_word) {
            let Some(Keyword::Month(month)) = Keyword::find(word) else {
                return Err(Fault::Syntax);
            };
            self.is_month_named = true;
            give(&mut self.month, month)?;
        }
        parts.filter(|part| !is_word(part)).try_for_each(|digits| self.date_number(digits))?;
        if self.has_date() && self.time.is_none() { Ok(()) } else { Err(Fault::Syntax) }
    }

    /// Decides which field a number is, from its length and from what came before it.
    fn date_number(&mut self, digits: &str) -> Result<(), Fault> {
        let n = integer(digits)?;
        let is_long = digits.len() >= 3;
        let may_be_year = is_long || self.order == DateOrder::YearMonthDay;
        let had_year = self.year.is_some();
        match (self.year, self.month, self.day) {
            (Some(_), None, None) if digits.len() == 3 && (1..=366).contains(&n) => {
                (self.month, self.day, self.day_of_year) = (Some(1), Some(1), Some(n));
            }
            (None, None, None) if may_be_year => self.year = Some(n),
            (None, None, None) if self.order == DateOrder::DayMonthYear => self.day = Some(n),
            (_, None, None) | (None, None, _) => self.month = Some(n),
            (None, Some(_), None) if self.is_month_named && may_be_year => self.year = Some(n),
            (Some(_), Some(_), None) if self.is_month_named && is_long && self.is_year_short => {
                (self.day, self.year, self.is_year_short) = (self.year, Some(n), false);
            }
            (_, Some(_), None) => self.day = Some(n),
            (None, Some(_), Some(_)) => self.year = Some(n),
            _ => return Err(Fault::Syntax),
        }
        self.is_year_short |= !had_year && self.year.is_some() && !is_long;
        Ok(())
    }

    /// The date, or `None` if a part of it is missing.
    fn date(&self) -> Result<Option<i64>, Fault> {
        let is_bc = self.is_bc == Some(true);
        let year = match self.year {
            _ if self.is_absolute => self.year,
            Some(year) if self.is_year_short && !is_bc => {
                Some(year + if year < 70 { 2000 } else { 1900 })
            }
            Some(0) => return Err(Fault::Range),
            year => year.map(|year| if is_bc { 1 - year } else { year }),
        };
        if self.month.is_some_and(|month| !(1..=12).contains(&month))
            || self.day.is_some_and(|day| !(1..=31).contains(&day))
        {
            return Err(Fault::Order);
        }
        let (Some(year), Some(month), Some(day)) = (year, self.month, self.day) else {
            return Ok(None);
        };
        let civil = Civil::new(year, month, day);
        if !civil.is_valid() {
            return Err(Fault::Range);
        }
        Ok(Some(civil.date() + self.day_of_year.unwrap_or(1) - 1))
    }

    fn time(&self) -> Result<Option<i64>, Fault> {
        let time = match (self.time.unwrap_or(0), self.is_pm) {
            (time, Some(_)) if time >= 13 * HOUR => return Err(Fault::Range),
            (time, Some(is_pm)) => time % (12 * HOUR) + if is_pm { 12 * HOUR } else { 0 },
            (time, None) if self.is_for_time && time > DAY => return Err(Fault::Range),
            (time, None) => time,
        };
        Ok((self.time.is_some() || !self.is_for_time).then_some(time))
    }
}
