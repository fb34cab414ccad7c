//! PostgreSQL's values, casts and functions.
//!
//! A [`Value`] is only a physical form; the [`Type`] that the binder knows gives it a meaning.
//! Everything else is a table:
//!
//! - a type is a row in `ty.rs`, with a file in `codec/` for its text and binary forms;
//! - a cast is a row in `cast.rs`;
//! - a function, operator or aggregate is a row in the file for its topic in `function/`.
//!
//! [`row`] and [`key`] are the two forms in which values reach the disk.
//!
//! Text is UTF-8 in the C locale.

mod array;
mod cast;
mod codec;
mod datetime;
mod error;
mod function;
mod json;
pub mod key;
mod names;
mod neutral;
mod numeric;
mod record;
mod regex;
mod resolve;
pub mod row;
mod sqlstate;
mod template;
mod ty;
mod value;

pub use array::{Array, Dimension};
pub use cast::{Cast, Coercion};
pub use codec::snapshot::PgSnapshot;
pub use codec::{Format, utf8};
pub use datetime::{
    DATES, DateOrder, DateOutput, DateStyle, Interval, IntervalStyle, TIMESTAMPS, TimeZone,
};
pub use error::{Error, Report, Result, Severity};
pub use function::{
    Accumulator, Body, Call, Comparison, Function, Rows, Volatility, all_functions, all_operators,
    functions, operators,
};
pub use json::Jsonb;
pub use names::{is_postgres_function, is_postgres_operator, quote_identifier, quote_literal};
pub use neutral::Neutral;
pub use numeric::{Numeric, Wide};
pub use record::{Field, Record};
pub use resolve::{
    Resolved, Signature, Unresolved, common_type, resolve_function, resolve_operator,
};
pub use sqlstate::SqlState;
pub use ty::Type;
pub use value::{VALUE_BYTES_MAX, Value};

/// What a function may ask of its session.
pub trait Env {
    /// When the transaction began, as a `timestamptz`.
    fn transaction_time(&self) -> i64;

    fn extra_float_digits(&self) -> i32;

    fn time_zone(&self) -> TimeZone;

    fn date_style(&self) -> DateStyle;

    /// Whether `bytea` is written in the escape format, as opposed to hex.
    fn escapes_bytes(&self) -> bool;

    fn interval_style(&self) -> IntervalStyle;

    /// Fails if the statement has been cancelled. Work that can be long calls it now and then.
    fn check(&self) -> Result<()>;

    /// The text form of a `regclass` or its kin, if the object exists.
    fn object_name(&self, ty: Type, oid: u32) -> Result<Option<String>>;

    /// The object that the text form of a `regclass` or its kin names.
    fn object_oid(&self, ty: Type, name: &str) -> Result<u32>;
}
