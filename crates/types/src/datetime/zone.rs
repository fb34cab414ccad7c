//! Named time zones.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::{Civil, DAY, HOUR, MINUTE, SECOND};
use crate::{Error, Result, bail};

/// How far ahead of UTC, in microseconds, the zone's clocks are when they show this date and time.
///
/// Where a change of clocks skips or repeats the time, PostgreSQL picks the later instant.
pub(crate) fn offset(name: &str, date: i64, micros: i64) -> Result<i64> {
    let Ok(zone) = TimeZone::get(name) else {
        if name.contains(|c: char| c.is_ascii_digit()) {
            return Err(Error::unsupported(format!("the POSIX-style time zone \"{name}\"")));
        }
        bail!(
            INVALID_PARAMETER_VALUE,
            "time zone \"{}\" not recognized",
            name.to_ascii_lowercase()
        );
    };
    let (Civil { year, month, day }, time) = (Civil::of(date + micros / DAY), micros % DAY);
    // The library stops at the year 9999, but the calendar repeats every 400 years.
    let year = if year > 9000 { 8000 + year % 400 } else { year.max(-8000 + year % 400) };
    let [hour, minute, second] =
        [time / HOUR, time / MINUTE % 60, time / SECOND % 60].map(|n| n as i8);
    let local = DateTime::new(year as i16, month as i8, day as i8, hour, minute, second, 0)
        .map_err(|error| Error::internal(error.to_string()))?;
    let offset = match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } => before,
        AmbiguousOffset::Fold { after, .. } => after,
    };
    Ok(i64::from(offset.seconds()) * SECOND)
}
