//! The session, as casts and functions see it.

use tarn_search::Config;
use tarn_search::trigram::Similarity;

use crate::charset::Charset;
use crate::datetime::{DateStyle, IntervalStyle, TimeZone};
use crate::error::{Error, Result};
use crate::locale::Locale;
use crate::ty::Type;
use crate::value::Value;

/// What a function may ask of its session.
pub trait Env {
    /// When the transaction began, as a `timestamptz`.
    fn transaction_time(&self) -> i64;

    fn client_encoding(&self) -> Charset {
        Charset::UTF8
    }

    /// The database's own locale.
    fn locale(&self) -> Locale {
        Locale::C
    }

    fn extra_float_digits(&self) -> i32;

    fn time_zone(&self) -> TimeZone;

    fn date_style(&self) -> DateStyle;

    /// Whether `bytea` is written in the escape format, as opposed to hex.
    fn escapes_bytes(&self) -> bool;

    fn interval_style(&self) -> IntervalStyle;

    /// `default_text_search_config`.
    fn text_search_config(&self) -> Config {
        Config::ENGLISH
    }

    /// The least similarity at which an operator of `pg_trgm` holds.
    fn threshold(&self, _: Similarity) -> Result<f64> {
        Err(Error::internal("a threshold needs a session"))
    }

    fn set_similarity_threshold(&self, _: f32) -> Result<()> {
        Err(Error::internal("a threshold needs a session"))
    }

    /// Fails if the statement has been cancelled. Work that can be long calls it now and then.
    fn check(&self) -> Result<()>;

    /// The text form of a `regclass` or another `reg` type, if the object exists.
    fn object_name(&self, ty: Type, oid: u32) -> Result<Option<String>>;

    /// Returns a user's type as it is defined now.
    fn newest_type(&self, ty: Type) -> Result<Type> {
        Ok(ty)
    }

    /// Reads text as a value of the user's type that has an OID.
    fn parse_as(&self, ty: u32, _text: &str) -> Result<Value> {
        Err(Error::internal(format!("type {ty} needs a session")))
    }

    /// Fails unless a domain, or the array type of one, allows a value of its base type.
    fn check_domain(&self, _domain: u32, _value: &Value) -> Result<()> {
        Ok(())
    }

    /// The object that the text form of a `regclass` or another `reg` type names.
    fn object_oid(&self, ty: Type, name: &str) -> Result<u32>;
}

/// The settings for text that is stored, so that it reads back as the same value in any session.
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
