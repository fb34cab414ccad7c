//! The keywords of a format pattern for dates and times.

mod read;
mod standard;
mod write;

pub(crate) use read::{Moment, read};
pub(crate) use standard::{check_standard, read_standard};
pub(crate) use write::write;

use super::{Piece, pieces, take_word};

#[derive(Clone, Copy, PartialEq)]
enum DateField {
    Era {
        has_dots: bool,
    },
    Meridiem {
        has_dots: bool,
    },
    Century,
    /// So many of the year's last digits.
    Year(usize),
    IsoYear(usize),
    YearWithComma,
    Quarter,
    Month,
    MonthName {
        is_short: bool,
    },
    RomanMonth,
    Week,
    IsoWeek,
    WeekOfMonth,
    DayOfYear,
    IsoDayOfYear,
    Day,
    Weekday,
    IsoWeekday,
    DayName {
        is_short: bool,
    },
    Julian,
    Hour12,
    Hour24,
    Minute,
    Second,
    SecondOfDay,
    Millisecond,
    Microsecond,
    /// So many digits of a second.
    Fraction(usize),
    Zone,
    Offset,
    OffsetHour,
    OffsetMinute,
    /// Input must have the pattern's spacing.
    Exact,
}

/// A keyword comes before the keywords that are prefixes of it.
const KEYWORDS: &[(&str, DateField)] = &[
    ("A.D.", DateField::Era { has_dots: true }),
    ("B.C.", DateField::Era { has_dots: true }),
    ("AD", DateField::Era { has_dots: false }),
    ("BC", DateField::Era { has_dots: false }),
    ("A.M.", DateField::Meridiem { has_dots: true }),
    ("P.M.", DateField::Meridiem { has_dots: true }),
    ("AM", DateField::Meridiem { has_dots: false }),
    ("PM", DateField::Meridiem { has_dots: false }),
    ("CC", DateField::Century),
    ("DAY", DateField::DayName { is_short: false }),
    ("Day", DateField::DayName { is_short: false }),
    ("DY", DateField::DayName { is_short: true }),
    ("Dy", DateField::DayName { is_short: true }),
    ("DDD", DateField::DayOfYear),
    ("DD", DateField::Day),
    ("D", DateField::Weekday),
    ("FF1", DateField::Fraction(1)),
    ("FF2", DateField::Fraction(2)),
    ("FF3", DateField::Fraction(3)),
    ("FF4", DateField::Fraction(4)),
    ("FF5", DateField::Fraction(5)),
    ("FF6", DateField::Fraction(6)),
    ("FX", DateField::Exact),
    ("HH24", DateField::Hour24),
    ("HH12", DateField::Hour12),
    ("HH", DateField::Hour12),
    ("IDDD", DateField::IsoDayOfYear),
    ("ID", DateField::IsoWeekday),
    ("IW", DateField::IsoWeek),
    ("IYYY", DateField::IsoYear(4)),
    ("IYY", DateField::IsoYear(3)),
    ("IY", DateField::IsoYear(2)),
    ("I", DateField::IsoYear(1)),
    ("J", DateField::Julian),
    ("MI", DateField::Minute),
    ("MM", DateField::Month),
    ("MONTH", DateField::MonthName { is_short: false }),
    ("Month", DateField::MonthName { is_short: false }),
    ("MON", DateField::MonthName { is_short: true }),
    ("Mon", DateField::MonthName { is_short: true }),
    ("MS", DateField::Millisecond),
    ("OF", DateField::Offset),
    ("Q", DateField::Quarter),
    ("RM", DateField::RomanMonth),
    ("SSSSS", DateField::SecondOfDay),
    ("SSSS", DateField::SecondOfDay),
    ("SS", DateField::Second),
    ("TZH", DateField::OffsetHour),
    ("TZM", DateField::OffsetMinute),
    ("TZ", DateField::Zone),
    ("US", DateField::Microsecond),
    ("WW", DateField::Week),
    ("W", DateField::WeekOfMonth),
    ("Y,YYY", DateField::YearWithComma),
    ("YYYY", DateField::Year(4)),
    ("YYY", DateField::Year(3)),
    ("YY", DateField::Year(2)),
    ("Y", DateField::Year(1)),
];

#[derive(Clone, Copy, PartialEq)]
enum Key {
    DateField(Keyword),
    /// A prefix with no keyword after it.
    Stray,
}

#[derive(Clone, Copy, PartialEq)]
struct Keyword {
    field: DateField,
    name: &'static str,
    is_lower: bool,
    /// Whether `FM` comes first, so that nothing is padded.
    is_fill_mode: bool,
    /// Whether `TM` comes first, so that a name is not padded.
    is_translated: bool,
    /// If `TH` follows, whether it is in lower case.
    ordinal: Option<bool>,
}

fn parse(pattern: &str) -> impl Iterator<Item = Piece<Keyword>> {
    let take_key = |rest: &mut &str| {
        let prefix = ["FM", "TM"].into_iter().find(|prefix| take_word(rest, prefix).is_some());
        let found =
            KEYWORDS.iter().find_map(|&(name, field)| Some((name, field, take_word(rest, name)?)));
        let Some((name, field, is_lower)) = found else { return prefix.map(|_| Key::Stray) };
        let ordinal = take_word(rest, "TH");
        if ordinal.is_none() {
            *rest = rest.strip_prefix("SP").unwrap_or(rest);
        }
        let (is_fill_mode, is_translated) = (prefix == Some("FM"), prefix == Some("TM"));
        Some(Key::DateField(Keyword {
            field,
            name,
            is_lower,
            is_fill_mode,
            is_translated,
            ordinal,
        }))
    };
    pieces(pattern, take_key).filter_map(|piece| match piece {
        Piece::Key(Key::Stray) => None,
        Piece::Key(Key::DateField(keyword)) => Some(Piece::Key(keyword)),
        Piece::Plain(c) => Some(Piece::Plain(c)),
        Piece::Quoted(c) => Some(Piece::Quoted(c)),
    })
}
