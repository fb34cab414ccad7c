//! Time zones. An offset is how many microseconds a zone's clocks are ahead of UTC.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use jiff::tz::{self, AmbiguousOffset, Offset};

use super::{
    Civil, DAY, ERA_DAYS, FUTURE, HOUR, Interval, MINUTE, PAST, SECOND, UNIX_DAY, add, timestamp,
    timestamp_out_of_range,
};
use crate::err;
use crate::error::Result;

/// The abbreviations that PostgreSQL knows by default, each with an offset in seconds or a zone.
static ABBREVIATIONS: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    include_str!("abbreviations.txt").lines().filter_map(|line| line.split_once(' ')).collect()
});

#[derive(Clone, Debug, PartialEq)]
pub struct TimeZone(Rules);

#[derive(Clone, Debug, PartialEq)]
enum Rules {
    /// The commonest zone, which costs nothing to copy.
    Utc,
    Fixed {
        offset: i64,
        abbreviation: Arc<str>,
    },
    Changing(tz::TimeZone),
    /// An abbreviation. Its offset is the one that it last had in the zone, or else the first that
    /// it will have.
    Abbreviated {
        zone: tz::TimeZone,
        abbreviation: Arc<str>,
    },
}

/// A zone at one instant.
pub struct ZoneState {
    pub name: String,
    pub abbreviation: String,
    pub offset: i64,
    pub is_daylight: bool,
}

impl TimeZone {
    pub const UTC: TimeZone = TimeZone(Rules::Utc);

    pub(crate) fn fixed(offset: i64) -> TimeZone {
        TimeZone(Rules::Fixed { offset, abbreviation: "".into() })
    }

    /// Finds a zone by its name or its POSIX rule, and also returns the usual spelling of that.
    pub fn find(name: &str) -> Option<(TimeZone, String)> {
        if name.eq_ignore_ascii_case("UTC") {
            return Some((TimeZone::UTC, "UTC".into()));
        }
        if let Ok(zone) = tz::TimeZone::get(name)
            && let Some(spelling) = zone.iana_name().map(str::to_owned)
        {
            return Some((TimeZone(Rules::Changing(zone)), spelling));
        }
        let rule = name.to_ascii_uppercase();
        Some((TimeZone::posix(&rule)?, rule))
    }

    /// Lists each zone of the IANA database as it is at an instant.
    pub fn all_at(instant: i64) -> impl Iterator<Item = ZoneState> {
        tz::db().available().filter_map(move |name| {
            let zone = tz::TimeZone::get(name.as_str()).ok()?;
            let info = zone.to_offset_info(library_instant(instant));
            Some(ZoneState {
                name: name.as_str().into(),
                abbreviation: info.abbreviation().into(),
                offset: micros(info.offset()),
                is_daylight: info.dst().is_dst(),
            })
        })
    }

    /// Lists the abbreviations. One counts as daylight saving time if some zone uses it for that.
    pub fn abbreviations_at(instant: i64) -> impl Iterator<Item = ZoneState> {
        let seasons = TimeZone::all_at(instant).chain(TimeZone::all_at(instant + 183 * DAY));
        let daylight: Vec<_> = seasons
            .filter(|state| state.is_daylight)
            .map(|state| (state.abbreviation, state.offset))
            .collect();
        ABBREVIATIONS.keys().filter_map(move |&word| {
            let offset = TimeZone::UTC.abbreviated(word, instant)?.offset_at(instant);
            Some(ZoneState {
                name: word.into(),
                abbreviation: word.into(),
                offset,
                is_daylight: daylight.contains(&(word.into(), offset)),
            })
        })
    }

    /// PostgreSQL is more lenient than POSIX: a name can be short, and daylight saving time
    /// without dates follows the United States.
    fn posix(rule: &str) -> Option<TimeZone> {
        let (abbreviation, rest) = match rule.strip_prefix('<') {
            Some(quoted) => quoted.split_once('>')?,
            None => rule.split_at(rule.find(|c: char| c.is_ascii_digit() || "+-,".contains(c))?),
        };
        let digits = rest.strip_prefix(['+', '-']).unwrap_or(rest);
        if digits.contains(|c: char| !c.is_ascii_digit() && c != ':') {
            let dates = if rule.contains(',') { "" } else { ",M3.2.0,M11.1.0" };
            let zone = tz::TimeZone::posix(&format!("{rule}{dates}")).ok()?;
            return Some(TimeZone(Rules::Changing(zone)));
        }
        let mut behind = 0;
        let mut units = [(HOUR, 167), (MINUTE, 59), (SECOND, 60)].into_iter();
        for part in digits.split(':') {
            let (unit, most) = units.next()?;
            behind += unit * part.parse().ok().filter(|&n: &i64| n <= most)?;
        }
        let offset = if rest.starts_with('-') { behind } else { -behind };
        Some(TimeZone(Rules::Fixed { offset, abbreviation: abbreviation.into() }))
    }

    /// Finds the zone that an argument names. An abbreviation comes before a name.
    pub(crate) fn argument(name: &str, session: &TimeZone, near: i64) -> Result<TimeZone> {
        let found = session.abbreviated(name, near).or_else(|| Some(TimeZone::find(name)?.0));
        found.ok_or_else(|| err!(INVALID_PARAMETER_VALUE, "time zone \"{name}\" not recognized"))
    }

    /// What an abbreviation means in a session with this zone. The zone's own use of the
    /// abbreviation comes first.
    pub(crate) fn abbreviated(&self, word: &str, near: i64) -> Option<TimeZone> {
        let word = word.to_ascii_uppercase();
        if let Rules::Changing(zone) = &self.0
            && word.starts_with(char::is_alphabetic)
            && offset_named(zone, &word, near).is_some()
        {
            return Some(TimeZone(Rules::Abbreviated {
                zone: zone.clone(),
                abbreviation: word.into(),
            }));
        }
        let meaning = ABBREVIATIONS.get(word.as_str())?;
        match meaning.parse::<i64>() {
            Ok(seconds) => Some(TimeZone::fixed(seconds * SECOND)),
            Err(_) => Some(match TimeZone::find(meaning)?.0 {
                TimeZone(Rules::Changing(zone)) => {
                    TimeZone(Rules::Abbreviated { zone, abbreviation: word.into() })
                }
                fixed => fixed,
            }),
        }
    }

    pub(crate) fn is_fixed(&self) -> bool {
        !matches!(&self.0, Rules::Changing(zone) if zone.following(Timestamp::MIN).next().is_some())
    }

    pub(crate) fn offset_at(&self, instant: i64) -> i64 {
        match &self.0 {
            Rules::Utc => 0,
            Rules::Fixed { offset, .. } => *offset,
            Rules::Changing(zone) => micros(zone.to_offset(library_instant(instant))),
            Rules::Abbreviated { zone, abbreviation } => {
                let of_zone = || zone.to_offset(library_instant(instant));
                micros(offset_named(zone, abbreviation, instant).unwrap_or_else(of_zone))
            }
        }
    }

    pub(crate) fn abbreviation_at(&self, instant: i64) -> String {
        match &self.0 {
            Rules::Utc => "UTC".into(),
            Rules::Fixed { abbreviation, .. } | Rules::Abbreviated { abbreviation, .. } => {
                abbreviation.to_string()
            }
            Rules::Changing(zone) => {
                zone.to_offset_info(library_instant(instant)).abbreviation().into()
            }
        }
    }

    /// The offset when the clocks show a local time. Where a change of clocks skips or repeats that
    /// time, PostgreSQL picks the later instant.
    pub(crate) fn offset_showing(&self, local: i64) -> i64 {
        let (Rules::Changing(zone) | Rules::Abbreviated { zone, .. }) = &self.0 else {
            return self.offset_at(local);
        };
        let shown = Offset::UTC.to_datetime(library_instant(local));
        let offset = micros(match zone.to_ambiguous_timestamp(shown).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } => before,
            AmbiguousOffset::Fold { after, .. } => after,
        });
        match self.0 {
            Rules::Abbreviated { .. } => self.offset_at(local.saturating_sub(offset)),
            _ => offset,
        }
    }

    /// What the clocks show at an instant. Near the ends of the range, that may lie outside it.
    pub(crate) fn local(&self, instant: i64) -> i64 {
        if matches!(instant, PAST | FUTURE) { instant } else { instant + self.offset_at(instant) }
    }

    /// The `timestamptz` at which the clocks show a `timestamp`.
    pub(crate) fn instant(&self, local: i64) -> Result<i64> {
        if matches!(local, PAST | FUTURE) {
            return Ok(local);
        }
        let instant = local.checked_sub(self.offset_showing(local));
        instant.and_then(|instant| timestamp(0, instant)).ok_or_else(timestamp_out_of_range)
    }

    /// Adds months and days by the zone's calendar, in which a day need not have 24 hours.
    pub(crate) fn add(&self, mut instant: i64, interval: Interval) -> Result<i64> {
        if self.0 == Rules::Utc || !interval.is_finite() {
            return add(instant, interval);
        }
        let none = Interval::default();
        let Interval { months, days, micros } = interval;
        for part in [Interval { months, ..none }, Interval { days, ..none }] {
            if part != none {
                instant = self.instant(add(self.local(instant), part)?)?;
            }
        }
        add(instant, Interval { micros, ..none })
    }
}

fn offset_named(zone: &tz::TimeZone, abbreviation: &str, instant: i64) -> Option<Offset> {
    let at = library_instant(instant);
    let now = zone.to_offset_info(at);
    let mut changes = zone.preceding(at).take(400).chain(zone.following(at).take(400));
    let of_change = || {
        changes.find(|change| change.abbreviation() == abbreviation).map(|change| change.offset())
    };
    (now.abbreviation() == abbreviation).then(|| now.offset()).or_else(of_change)
}

fn micros(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * SECOND
}

/// The library stops at the year 9999, but the calendar repeats every 400 years.
fn library_instant(instant: i64) -> Timestamp {
    const DAY_SECONDS: i64 = DAY / SECOND;
    const LAST: i64 = Civil::new(9000, 1, 1).date() * DAY_SECONDS;
    let seconds = instant.div_euclid(SECOND).max(-LAST);
    let repeats = (seconds - LAST).max(0) / (ERA_DAYS * DAY_SECONDS);
    Timestamp::from_second(seconds - (repeats * ERA_DAYS + UNIX_DAY) * DAY_SECONDS)
        .unwrap_or_default()
}
