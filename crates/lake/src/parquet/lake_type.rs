//! DuckLake's types, and what each is in SQL.

use std::fmt;

use serde::{Deserialize, Serialize};
use tarn_batch::{DECIMAL_DIGITS_MAX, SqlType};
use tarn_types::{Error, Result, Type, err};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LakeType {
    Boolean,
    /// An integer of this many bits.
    Int(u8),
    UInt(u8),
    Float(u8),
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Time,
    /// A timestamp with this many digits after the second.
    Timestamp(u8),
    TimestampTz,
    Interval,
    Varchar,
    Blob,
    Json,
    Uuid,
}

use LakeType::*;

/// Every type but `decimal`, with its name and its SQL type. A SQL type is stored as the first type
/// that is listed for it.
const TYPES: &[(LakeType, &str, Type)] = &[
    (Boolean, "boolean", Type::BOOL),
    (Int(16), "int16", Type::INT2),
    (Int(32), "int32", Type::INT4),
    (Int(64), "int64", Type::INT8),
    (Int(8), "int8", Type::INT2),
    (UInt(8), "uint8", Type::INT2),
    (UInt(16), "uint16", Type::INT4),
    (UInt(32), "uint32", Type::INT8),
    (UInt(64), "uint64", Type::NUMERIC),
    (Float(32), "float32", Type::FLOAT4),
    (Float(64), "float64", Type::FLOAT8),
    (Date, "date", Type::DATE),
    (Time, "time", Type::TIME),
    (Timestamp(6), "timestamp", Type::TIMESTAMP),
    (Timestamp(0), "timestamp_s", Type::TIMESTAMP),
    (Timestamp(3), "timestamp_ms", Type::TIMESTAMP),
    (Timestamp(9), "timestamp_ns", Type::TIMESTAMP),
    (TimestampTz, "timestamptz", Type::TIMESTAMPTZ),
    (Interval, "interval", Type::INTERVAL),
    (Varchar, "varchar", Type::TEXT),
    (Blob, "blob", Type::BYTEA),
    (Json, "json", Type::JSON),
    (Uuid, "uuid", Type::UUID),
];

impl LakeType {
    pub fn parse(name: &str) -> Result<LakeType> {
        let lower = name.trim().to_lowercase();
        let decimal = || {
            let (precision, scale) =
                lower.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let sql = SqlType::decimal(precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            let (precision, scale) = sql.as_decimal().filter(|&(precision, _)| precision > 0)?;
            Some(Decimal { precision, scale })
        };
        TYPES.iter().find(|row| row.1 == lower).map(|row| row.0).or_else(decimal).ok_or_else(|| {
            let names: Vec<_> = TYPES.iter().map(|row| row.1).collect();
            let hint = format!("The lake's types are {} and decimal(p,s).", names.join(", "));
            let error = match lower.as_str() {
                "timetz" | "int128" | "uint128" | "list" | "struct" | "map" | "variant"
                | "geometry" => Error::unsupported(format_args!("the lake type {lower}")),
                _ => err!(UNDEFINED_OBJECT, "lake type \"{name}\" does not exist"),
            };
            error.with_hint(hint)
        })
    }

    /// Returns the type that holds a column's values exactly, or says why there is none.
    pub fn of_sql(sql: SqlType, column: &str) -> Result<LakeType> {
        let found = match sql.ty {
            Type::NUMERIC => {
                sql.as_decimal().map(|(precision, scale)| Decimal { precision, scale })
            }
            Type::VARCHAR | Type::BPCHAR | Type::NAME => Some(Varchar),
            Type::JSONB => Some(Json),
            ty => TYPES.iter().find(|row| row.2 == ty).map(|row| row.0),
        };
        found.ok_or_else(|| {
            let error = err!(FEATURE_NOT_SUPPORTED, "column \"{column}\" has type {sql}, which the lake cannot hold");
            match sql.ty {
                Type::NUMERIC => error.with_hint(format!(
                    "Give it a precision of up to {DECIMAL_DIGITS_MAX} and a scale, as in numeric(18, 2)."
                )),
                _ => error,
            }
        })
    }

    pub fn sql(self) -> SqlType {
        match self {
            Decimal { precision, scale } => SqlType::decimal(precision, scale),
            UInt(64) => SqlType::decimal(20, 0),
            Timestamp(digits @ ..6) => SqlType { ty: Type::TIMESTAMP, typmod: digits.into() },
            _ => SqlType::plain(self.row().2),
        }
    }

    /// Returns whether `wider` has every value of this type, so that it can read this type's files.
    pub fn widens_to(self, wider: LakeType) -> bool {
        matches!((self, wider), (Int(a), Int(b)) | (UInt(a), UInt(b)) | (Float(a), Float(b)) if a < b)
    }

    /// Returns whether this type's SQL type has every value of `other`, so that a file may have
    /// `other` instead.
    pub fn holds(self, other: LakeType) -> bool {
        match (self, other) {
            (Int(ours), UInt(theirs)) => ours > theirs,
            (Timestamp(ours), Timestamp(theirs)) => ours >= theirs.min(6),
            (Decimal { precision, scale }, Decimal { precision: digits, scale: fraction }) => {
                scale >= fraction && precision + fraction >= digits + scale
            }
            (Decimal { precision, scale }, Int(bits) | UInt(bits)) => {
                u32::from(precision) > (1_u128 << bits).ilog10() + u32::from(scale)
            }
            (Float(64), Int(bits) | UInt(bits)) => bits <= 32,
            _ => self == other || other.widens_to(self),
        }
    }

    /// Returns the narrowest type that holds the values of both types.
    pub fn common(self, other: LakeType) -> Option<LakeType> {
        let scale = |ty| if let Decimal { scale, .. } = ty { scale } else { 0 };
        let scale = scale(self).max(scale(other));
        let decimals = (scale..=DECIMAL_DIGITS_MAX).map(|precision| Decimal { precision, scale });
        let mut types =
            [self, other, Int(16), Int(32), Int(64), Float(64)].into_iter().chain(decimals);
        types.find(|ty| ty.holds(self) && ty.holds(other))
    }

    pub fn has_date(self) -> bool {
        matches!(self, Date | Timestamp(_) | TimestampTz)
    }

    fn row(self) -> &'static (LakeType, &'static str, Type) {
        TYPES.iter().find(|row| row.0 == self).expect("only listed widths are ever made")
    }
}

impl fmt::Display for LakeType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            _ => f.write_str(self.row().1),
        }
    }
}
