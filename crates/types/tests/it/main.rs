//! Tests of the crate through its public API.

mod cases;
mod defined;
mod encodings;
mod eval;
mod interface;

use tarn_types::{DateStyle, Env, IntervalStyle, Result, TimeZone, Type, bail};

/// A session whose catalog holds one table.
struct Session {
    extra_float_digits: i32,
}

const SESSION: Session = Session { extra_float_digits: 1 };
const PG_CLASS: u32 = 1259;

impl Env for Session {
    /// 2000-01-02 01:00:00.
    fn transaction_time(&self) -> i64 {
        25 * 3600 * 1_000_000
    }

    fn extra_float_digits(&self) -> i32 {
        self.extra_float_digits
    }

    fn time_zone(&self) -> TimeZone {
        TimeZone::UTC
    }

    fn escapes_bytes(&self) -> bool {
        false
    }

    fn date_style(&self) -> DateStyle {
        DateStyle::default()
    }

    fn interval_style(&self) -> IntervalStyle {
        IntervalStyle::Postgres
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn object_name(&self, _: Type, oid: u32) -> Result<Option<String>> {
        Ok((oid == PG_CLASS).then(|| "pg_class".into()))
    }

    fn object_oid(&self, _: Type, name: &str) -> Result<u32> {
        match name {
            "pg_class" => Ok(PG_CLASS),
            _ => bail!(UNDEFINED_TABLE, "relation \"{name}\" does not exist"),
        }
    }
}
