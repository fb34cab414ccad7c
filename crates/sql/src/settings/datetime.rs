//! The settings that govern dates and times.

use tarn_types::{DateOrder, Error, Interval, Result, TimeZone};

use super::kind::{Setting, invalid};
use super::text::split_names;

const SECOND: i64 = 1_000_000;
const OFFSET_SECONDS_MAX: u64 = 168 * 3600 - 1;

/// Reads the name of a zone, or its offset east of UTC in hours or as an interval.
pub fn time_zone(value: &str) -> Result<Setting> {
    let invalid = || invalid("TimeZone", value);
    let interval = value.to_ascii_lowercase().strip_prefix("interval").map(|quoted| {
        match Interval::parse(quoted.trim().trim_matches('\'')) {
            Ok(Interval { months: 0, days: 0, micros }) => Ok(micros / SECOND),
            _ => Err(invalid()),
        }
    });
    let hours = value.trim().parse::<f64>().ok().filter(|hours| hours.is_finite());
    let name = match interval.transpose()?.or(hours.map(|hours| (hours * 3600.0) as i64)) {
        Some(seconds) if seconds.unsigned_abs() > OFFSET_SECONDS_MAX => return Err(invalid()),
        Some(seconds) => posix_rule(seconds),
        None => value.to_owned(),
    };
    let (zone, name) = TimeZone::find(&name).ok_or_else(invalid)?;
    Ok(Setting::Zone { name, zone })
}

/// POSIX counts offsets westward, so `<+02>-02` is two hours east.
fn posix_rule(seconds: i64) -> String {
    let (magnitude, (east, west)) =
        (seconds.abs(), if seconds < 0 { ('-', '+') } else { ('+', '-') });
    let full = format!("{:02}:{:02}:{:02}", magnitude / 3600, magnitude / 60 % 60, magnitude % 60);
    let offset = full.trim_end_matches(":00");
    format!("<{east}{offset}>{west}{offset}")
}

/// A value that names no order keeps the `current` one.
pub fn date_style(value: &str, current: Option<&Setting>) -> Result<Setting> {
    let invalid = || invalid("DateStyle", value);
    let (mut order, mut fallback) = (None, current.map(Setting::date_order));
    for word in split_names(value).ok_or_else(invalid)? {
        let named = match word.to_ascii_lowercase().as_str() {
            "iso" => continue,
            "default" => {
                fallback = None;
                continue;
            }
            "mdy" | "us" | "noneuro" | "noneuropean" => DateOrder::MonthDayYear,
            "dmy" | "euro" | "european" => DateOrder::DayMonthYear,
            "ymd" => DateOrder::YearMonthDay,
            "sql" | "postgres" | "german" => {
                return Err(Error::unsupported(format_args!("setting DateStyle to \"{value}\"")));
            }
            _ => return Err(invalid().with_detail(format!("Unrecognized key word: \"{word}\"."))),
        };
        if *order.get_or_insert(named) != named {
            return Err(invalid().with_detail("Conflicting \"DateStyle\" specifications."));
        }
    }
    Ok(Setting::DateOrder(order.or(fallback).unwrap_or_default()))
}

pub fn show_date_style(order: DateOrder) -> &'static str {
    match order {
        DateOrder::MonthDayYear => "ISO, MDY",
        DateOrder::DayMonthYear => "ISO, DMY",
        DateOrder::YearMonthDay => "ISO, YMD",
    }
}
