//! The settings that govern dates and times.

use tarn_types::{DateOrder, DateOutput, DateStyle, Interval, Result, TimeZone};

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
    let magnitude = seconds.abs();
    let (east, west) = if seconds < 0 { ('-', '+') } else { ('+', '-') };
    let full = format!("{:02}:{:02}:{:02}", magnitude / 3600, magnitude / 60 % 60, magnitude % 60);
    let offset = full.trim_end_matches(":00");
    format!("<{east}{offset}>{west}{offset}")
}

const OUTPUTS: [(&str, DateOutput); 4] = [
    ("ISO", DateOutput::Iso),
    ("SQL", DateOutput::Sql),
    ("Postgres", DateOutput::Postgres),
    ("German", DateOutput::German),
];

/// The usual names come first.
const ORDERS: [(&str, DateOrder); 8] = [
    ("MDY", DateOrder::MonthDayYear),
    ("DMY", DateOrder::DayMonthYear),
    ("YMD", DateOrder::YearMonthDay),
    ("US", DateOrder::MonthDayYear),
    ("NonEuro", DateOrder::MonthDayYear),
    ("NonEuropean", DateOrder::MonthDayYear),
    ("Euro", DateOrder::DayMonthYear),
    ("European", DateOrder::DayMonthYear),
];

/// What a value does not name stays as it is in the `current` one.
pub fn date_style(value: &str, current: Option<&Setting>) -> Result<Setting> {
    fn named<T: Copy>(table: &[(&str, T)], word: &str) -> Option<T> {
        table.iter().find(|entry| entry.0.eq_ignore_ascii_case(word)).map(|entry| entry.1)
    }
    let invalid = || invalid("DateStyle", value);
    let mut output = None;
    let mut order = None;
    let mut rest = current.map(Setting::date_style).unwrap_or_default();
    for word in split_names(value).ok_or_else(invalid)? {
        let agrees = match (named(&OUTPUTS, &word), named(&ORDERS, &word)) {
            (Some(new), _) => *output.get_or_insert(new) == new,
            (_, Some(new)) => *order.get_or_insert(new) == new,
            _ if word == "default" => {
                rest = DateStyle::default();
                true
            }
            _ => return Err(invalid().with_detail(format!("Unrecognized key word: \"{word}\"."))),
        };
        if !agrees {
            return Err(invalid().with_detail("Conflicting \"DateStyle\" specifications."));
        }
    }
    let order = order.or((output == Some(DateOutput::German)).then_some(DateOrder::DayMonthYear));
    Ok(Setting::DateStyle(DateStyle {
        output: output.unwrap_or(rest.output),
        order: order.unwrap_or(rest.order),
    }))
}

pub fn show_date_style(style: DateStyle) -> String {
    format!("{}, {}", OUTPUTS[style.output as usize].0, ORDERS[style.order as usize].0)
}
