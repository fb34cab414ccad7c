//! The text forms that depend on no session.

use crate::{DateStyle, Env, Error, IntervalStyle, Result, TimeZone, Type};

/// For text that is stored: it reads back as the same value, whatever anybody's settings are.
pub struct Neutral;

impl Env for Neutral {
    fn transaction_time(&self) -> i64 {
        0
    }

    fn extra_float_digits(&self) -> i32 {
        1
    }

    fn time_zone(&self) -> TimeZone {
        TimeZone::UTC
    }

    fn date_style(&self) -> DateStyle {
        DateStyle::default()
    }

    fn escapes_bytes(&self) -> bool {
        false
    }

    fn interval_style(&self) -> IntervalStyle {
        IntervalStyle::Postgres
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn object_name(&self, _: Type, _: u32) -> Result<Option<String>> {
        Ok(None)
    }

    fn object_oid(&self, ty: Type, _: &str) -> Result<u32> {
        Err(Error::internal(format!("a {ty} needs a session")))
    }
}
