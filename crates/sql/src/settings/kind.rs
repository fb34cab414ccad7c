//! The kinds of value that settings hold, and their text forms.

use std::time::Duration;

use tarn_types::{DateStyle, Error, Result, TimeZone, bail, err};

use super::{IsolationLevel, datetime, text};

pub enum SettingKind {
    Bool,
    /// A switch whose other position Tarn cannot honour.
    Always(bool),
    Integer {
        min: i32,
        max: i32,
        unit: Option<&'static Unit>,
    },
    Real {
        min: f64,
        max: f64,
    },
    /// One of some words, of which Tarn honours the first few.
    Choice {
        words: &'static [&'static str],
        honoured: usize,
    },
    Isolation,
    /// Text, and a function that gives its usual spelling, or `None` if Tarn cannot honour it.
    Text(fn(&str) -> Option<String>),
    /// A list of identifiers.
    Names,
    Zone,
    DateStyle,
}

/// A checked value of some [`SettingKind`].
#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Bool(bool),
    Integer(i32),
    Isolation(IsolationLevel),
    Text(String),
    Names { text: String, names: Vec<String> },
    Zone { name: String, zone: TimeZone },
    DateStyle(DateStyle),
}

/// What an integer counts, and the other units that it may be written in.
pub struct Unit {
    pub name: &'static str,
    size: i64,
    /// From the smallest to the largest.
    scale: &'static [(&'static str, i64)],
}

const TIME: &[(&str, i64)] = &[
    ("us", 1),
    ("ms", 1000),
    ("s", 1_000_000),
    ("min", 60_000_000),
    ("h", 3_600_000_000),
    ("d", 86_400_000_000),
];
const MEMORY: &[(&str, i64)] =
    &[("B", 1), ("kB", 1 << 10), ("MB", 1 << 20), ("GB", 1 << 30), ("TB", 1 << 40)];

pub const MILLISECONDS: Unit = Unit { name: "ms", size: 1000, scale: TIME };
pub const KILOBYTES: Unit = Unit { name: "kB", size: 1 << 10, scale: MEMORY };
pub const BLOCKS: Unit = Unit { name: "8kB", size: 8 << 10, scale: MEMORY };

const SECONDS: Unit = Unit { name: "s", size: 1_000_000, scale: TIME };
const MINUTES: Unit = Unit { name: "min", size: 60_000_000, scale: TIME };
const BYTES: Unit = Unit { name: "B", size: 1, scale: MEMORY };
const MEGABYTES: Unit = Unit { name: "MB", size: 1 << 20, scale: MEMORY };
pub const UNITS: [&Unit; 7] =
    [&MILLISECONDS, &SECONDS, &MINUTES, &BYTES, &KILOBYTES, &BLOCKS, &MEGABYTES];

impl Unit {
    /// Shows an amount of the scale's smallest unit in the largest that fits.
    pub fn show(&self, amount: i64) -> String {
        match self.scale.iter().rfind(|(_, size)| amount != 0 && amount % size == 0) {
            Some((name, size)) => format!("{}{name}", amount / size),
            None => "0".to_owned(),
        }
    }
}

impl SettingKind {
    /// Checks a value for the setting `name`.
    pub fn parse(&self, name: &str, value: &str) -> Result<Setting> {
        let unsupported = || Error::unsupported(format_args!("setting {name} to \"{value}\""));
        let not_among = |words: &[&str]| {
            invalid(name, value).with_hint(format!("Available values: {}.", words.join(", ")))
        };
        match *self {
            Self::Bool | Self::Always(_) => match (parse_bool(value), self) {
                (Some(on), Self::Always(always)) if on != *always => Err(unsupported()),
                (Some(on), _) => Ok(Setting::Bool(on)),
                (None, _) => {
                    bail!(INVALID_PARAMETER_VALUE, "parameter \"{name}\" requires a Boolean value")
                }
            },
            Self::Integer { min, max, unit } => {
                let number = parse_integer(name, value, unit)?;
                if !(min..=max).contains(&number) {
                    let unit = unit.map(|unit| format!(" {}", unit.name)).unwrap_or_default();
                    bail!(
                        INVALID_PARAMETER_VALUE,
                        "{number}{unit} is outside the valid range for parameter \"{name}\" ({min}{unit} .. {max}{unit})"
                    );
                }
                Ok(Setting::Integer(number))
            }
            Self::Real { min, max } => match value.trim().parse::<f64>() {
                Ok(number) if (min..=max).contains(&number) => {
                    Ok(Setting::Text(number.to_string()))
                }
                _ => Err(invalid(name, value)),
            },
            Self::Choice { words, honoured } => {
                let word = parse_bool(value).map_or(value, |on| on_or_off(on));
                match words.iter().position(|other| other.eq_ignore_ascii_case(word)) {
                    Some(index) if index < honoured => Ok(Setting::Text(words[index].to_owned())),
                    Some(_) => Err(unsupported()),
                    None => Err(not_among(words)),
                }
            }
            Self::Isolation => IsolationLevel::parse(value)
                .map(Setting::Isolation)
                .ok_or_else(|| not_among(&IsolationLevel::ALL.map(IsolationLevel::name))),
            Self::Text(spell) => spell(value).map(Setting::Text).ok_or_else(unsupported),
            Self::Zone => datetime::time_zone(value),
            Self::DateStyle => datetime::date_style(value, None),
            Self::Names => match text::split_names(value) {
                Some(names) => Ok(Setting::Names { text: value.to_owned(), names }),
                None => Err(invalid(name, value).with_detail("List syntax is invalid.")),
            },
        }
    }

    pub fn show(&self, setting: &Setting) -> String {
        match (setting, self) {
            (Setting::Bool(on), _) => on_or_off(*on).to_owned(),
            (&Setting::Integer(number @ 1..), Self::Integer { unit: Some(unit), .. }) => {
                unit.show(i64::from(number) * unit.size)
            }
            (Setting::Integer(number), _) => number.to_string(),
            (Setting::Isolation(level), _) => level.name().to_owned(),
            (Setting::Zone { name, .. }, _) => name.clone(),
            (Setting::DateStyle(style), _) => datetime::show_date_style(*style),
            (Setting::Text(text) | Setting::Names { text, .. }, _) => text.clone(),
        }
    }
}

/// The table fixes each setting's kind, so reading one as another kind is a bug.
impl Setting {
    pub fn is_on(&self) -> bool {
        let Self::Bool(on) = self else { unreachable!("{self:?} is not a switch") };
        *on
    }

    pub fn integer(&self) -> i32 {
        let Self::Integer(number) = self else { unreachable!("{self:?} is not an integer") };
        *number
    }

    pub fn duration(&self) -> Duration {
        Duration::from_millis(self.integer().unsigned_abs().into())
    }

    /// Zero turns a time-out off.
    pub fn timeout(&self) -> Option<Duration> {
        (self.integer() > 0).then(|| self.duration())
    }

    pub fn isolation(&self) -> IsolationLevel {
        let Self::Isolation(level) = self else { unreachable!("{self:?} is not a level") };
        *level
    }

    pub fn text(&self) -> &str {
        let Self::Text(text) = self else { unreachable!("{self:?} is not text") };
        text
    }

    pub fn zone(&self) -> TimeZone {
        let Self::Zone { zone, .. } = self else { unreachable!("{self:?} is not a time zone") };
        zone.clone()
    }

    pub fn date_style(&self) -> DateStyle {
        let Self::DateStyle(style) = self else { unreachable!("{self:?} is not a date style") };
        *style
    }

    pub fn names(&self) -> &[String] {
        let Self::Names { names, .. } = self else { unreachable!("{self:?} is not a list") };
        names
    }
}

pub fn invalid(name: &str, value: &str) -> Error {
    err!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": \"{value}\"")
}

fn on_or_off(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

fn parse_bool(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "" => None,
        "on" | "1" => Some(true),
        "off" | "of" | "0" => Some(false),
        start if "true".starts_with(start) || "yes".starts_with(start) => Some(true),
        start if "false".starts_with(start) || "no".starts_with(start) => Some(false),
        _ => None,
    }
}

/// Reads a number, which may have a fraction and a unit, and rounds it to whole `unit`s.
fn parse_integer(name: &str, value: &str, unit: Option<&Unit>) -> Result<i32> {
    let text = value.trim();
    let (digits, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let mut number: f64 = digits.trim_end().parse().map_err(|_| invalid(name, value))?;
    if !suffix.is_empty() {
        let unit = unit.ok_or_else(|| invalid(name, value))?;
        let Some((_, size)) = unit.scale.iter().find(|(name, _)| *name == suffix) else {
            let mut names: Vec<_> =
                unit.scale.iter().map(|step| format!("\"{}\"", step.0)).collect();
            let last = names.pop().unwrap_or_default();
            let names = names.join(", ");
            let hint = format!("Valid units for this parameter are {names}, and {last}.");
            return Err(invalid(name, value).with_hint(hint));
        };
        number = number * *size as f64 / unit.size as f64;
    }
    i32::try_from(number.round_ties_even() as i64)
        .map_err(|_| invalid(name, value).with_hint("Value exceeds integer range."))
}
