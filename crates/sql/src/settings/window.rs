//! The settings of a database's history window and of its lake's history. They
//! belong to no session, and apply at once.

use crate::lake::Retention;
use std::time::Duration;

use tarn_catalog::Database;
use tarn_mvcc::Window;
use tarn_types::{Env, Result, Type, err};

use super::kind::{KILOBYTES, Setting, SettingKind};

pub const RETENTION: &str = "tarn.history_retention";
pub const SIZE: &str = "tarn.history_size";
pub const DROPPED_SIZE: &str = "tarn.dropped_size";
pub const LAKE_RETENTION: &str = "tarn.lake_retention";
const FOREVER: &str = "forever";
/// Lets the dropped tables take a share of the free disk.
const AUTO: &str = "auto";

const DEFAULT: Window = Database::DEFAULT_WINDOW;

const SIZE_KIND: SettingKind =
    SettingKind::Integer { min: 0, max: i32::MAX, unit: Some(&KILOBYTES) };

pub fn is_setting(name: &str) -> bool {
    [RETENTION, SIZE, DROPPED_SIZE, LAKE_RETENTION]
        .iter()
        .any(|setting| setting.eq_ignore_ascii_case(name))
}

/// Changes one of the window's settings. `None` resets the setting.
pub fn set(window: Window, name: &str, value: Option<&str>, env: &dyn Env) -> Result<Window> {
    if name.eq_ignore_ascii_case(DROPPED_SIZE) {
        let size = value.filter(|value| !value.eq_ignore_ascii_case(AUTO));
        let dropped_bytes = size.map(|size| parse_size(DROPPED_SIZE, size)).transpose()?;
        return Ok(Window { dropped_bytes, ..window });
    }
    Ok(match (name.eq_ignore_ascii_case(SIZE), value) {
        (true, None) => Window { bytes: DEFAULT.bytes, ..window },
        (false, None) => Window { duration: DEFAULT.duration, ..window },
        (true, Some(size)) => Window { bytes: parse_size(SIZE, size)?, ..window },
        (false, Some(retention)) => {
            Window { duration: parse_retention(RETENTION, retention, env)?, ..window }
        }
    })
}

fn parse_size(name: &str, text: &str) -> Result<u64> {
    Ok(u64::from(SIZE_KIND.parse(name, text)?.integer().unsigned_abs()) << 10)
}

fn show_size(bytes: u64) -> String {
    SIZE_KIND.show(&Setting::Integer((bytes >> 10) as i32))
}

/// The retention is an interval, since a setting in milliseconds could not reach a month.
fn parse_retention(name: &str, text: &str, env: &dyn Env) -> Result<Duration> {
    let interval = Type::INTERVAL.parse(text, env).and_then(|value| value.as_interval());
    let micros = interval
        .ok()
        .filter(|interval| interval.is_finite())
        .and_then(|interval| interval.length().try_into().ok());
    micros.map(Duration::from_micros).ok_or_else(|| {
        err!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": \"{text}\"")
            .with_hint("Give a length of time, such as '15min', '2h' or '7d', or 0 for none.")
    })
}

/// Returns `None` for any other setting.
pub fn show(window: Window, name: &str) -> Option<String> {
    match name {
        RETENTION => Some(show_retention(window)),
        SIZE => Some(show_size(window.bytes)),
        DROPPED_SIZE => Some(window.dropped_bytes.map_or(AUTO.to_owned(), show_size)),
        _ => None,
    }
}

pub fn show_retention(window: Window) -> String {
    super::kind::MILLISECONDS.show(window.duration.as_micros() as i64)
}

pub fn parse_lake_retention(text: &str, env: &dyn Env) -> Result<Retention> {
    if text.eq_ignore_ascii_case(FOREVER) {
        return Ok(Retention::Forever);
    }
    parse_retention(LAKE_RETENTION, text, env).map(Retention::For)
}

pub fn show_lake_retention(retention: Retention) -> String {
    match retention {
        Retention::For(duration) => super::kind::MILLISECONDS.show(duration.as_micros() as i64),
        Retention::Forever => FOREVER.to_owned(),
    }
}
