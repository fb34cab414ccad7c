//! The keywords of a template for dates and times.

mod read;
mod write;

pub(crate) use read::read;
pub(crate) use write::write;

use super::{Piece, pieces, take_word};

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Era {
        has_dots: bool,
    },
    Meridiem {
        has_dots: bool,
    },
    Century,
    /// So many of its last digits.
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
    /// Input must have the template's spacing.
    Exact,
}

/// A keyword comes before those that are prefixes of it.
const KEYWORDS: &[(&str, Field)] = &[
    ("A.D.", Field::Era { has_dots: true }),
    ("B.C.", Field::Era { has_dots: true }),
    ("AD", Field::Era { has_dots: false }),
    ("BC", Field::Era { has_dots: false }),
    ("A.M.", Field::Meridiem { has_dots: true }),
    ("P.M.", Field::Meridiem { has_dots: true }),
    ("AM", Field::Meridiem { has_dots: false }),
    ("PM", Field::Meridiem { has_dots: false }),
    ("CC", Field::Century),
    ("DAY", Field::DayName { is_short: false }),
    ("Day", Field::DayName { is_short: false }),
    ("DY", Field::DayName { is_short: true }),
    ("Dy", Field::DayName { is_short: true }),
    ("DDD", Field::DayOfYear),
    ("DD", Field::Day),
    ("D", Field::Weekday),
    ("FF1", Field::Fraction(1)),
    ("FF2", Field::Fraction(2)),
    ("FF3", Field::Fraction(3)),
    ("FF4", Field::Fraction(4)),
    ("FF5", Field::Fraction(5)),
    ("FF6", Field::Fraction(6)),
    ("FX", Field::Exact),
    ("HH24", Field::Hour24),
    ("HH12", Field::Hour12),
    ("HH", Field::Hour12),
    ("IDDD", Field::IsoDayOfYear),
    ("ID", Field::IsoWeekday),
    ("IW", Field::IsoWeek),
    ("IYYY", Field::IsoYear(4)),
    ("IYY", Field::IsoYear(3)),
    ("IY", Field::IsoYear(2)),
    ("I", Field::IsoYear(1)),
    ("J", Field::Julian),
    ("MI", Field::Minute),
    ("MM", Field::Month),
    ("MONTH", Field::MonthName { is_short: false }),
    ("Month", Field::MonthName { is_short: false }),
    ("MON", Field::MonthName { is_short: true }),
    ("Mon", Field::MonthName { is_short: true }),
    ("MS", Field::Millisecond),
    ("OF", Field::Offset),
    ("Q", Field::Quarter),
    ("RM", Field::RomanMonth),
    ("SSSSS", Field::SecondOfDay),
    ("SSSS", Field::SecondOfDay),
    ("SS", Field::Second),
    ("TZH", Field::OffsetHour),
    ("TZM", Field::OffsetMinute),
    ("TZ", Field::Zone),
    ("US", Field::Microsecond),
    ("WW", Field::Week),
    ("W", Field::WeekOfMonth),
    ("Y,YYY", Field::YearWithComma),
    ("YYYY", Field::Year(4)),
    ("YYY", Field::Year(3)),
    ("YY", Field::Year(2)),
    ("Y", Field::Year(1)),
];

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Field(Keyword),
    /// A prefix with no keyword after it.
    Stray,
}

#[derive(Clone, Copy, PartialEq)]
struct Keyword {
    field: Field,
    name: &'static str,
    is_lower: bool,
    /// After `FM`: nothing is padded.
    is_tight: bool,
    /// After `TM`: a name is not padded.
    is_translated: bool,
    /// Before `TH`, and whether that is in lower case.
    ordinal: Option<bool>,
}

fn parse(template: &str) -> impl Iterator<Item = Piece<Keyword>> {
    let take_key = |rest: &mut &str| {
        let prefix = ["FM", "TM"].into_iter().find(|prefix| take_word(rest, prefix).is_some());
        let found =
            KEYWORDS.iter().find_map(|&(name, field)| Some((name, field, take_word(rest, name)?)));
        let Some((name, field, is_lower)) = found else { return prefix.map(|_| Key::Stray) };
        let ordinal = take_word(rest, "TH");
        if ordinal.is_none() {
            *rest = rest.strip_prefix("SP").unwrap_or(rest);
        }
        let (is_tight, is_translated) = (prefix == Some("FM"), prefix == Some("TM"));
        Some(Key::Field(Keyword { field, name, is_lower, is_tight, is_translated, ordinal }))
    };
    pieces(template, take_key).filter_map(|piece| match piece {
        Piece::Key(Key::Stray) => None,
        Piece::Key(Key::Field(keyword)) => Some(Piece::Key(keyword)),
        Piece::Plain(c) => Some(Piece::Plain(c)),
        Piece::Quoted(c) => Some(Piece::Quoted(c)),
    })
}
