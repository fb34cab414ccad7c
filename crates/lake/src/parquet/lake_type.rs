//! DuckLake's types, and what each is in SQL.

use std::fmt;

use serde::{Deserialize, Serialize};
use tarn_batch::{DECIMAL_DIGITS_MAX, SqlType};
use tarn_types::{Error, Result, Type, TypeKind, err};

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
    /// A `numeric` that no decimal holds. It is a `float64` to other engines.
    Numeric,
    /// A list, a struct or a map, whose parts follow from this SQL type.
    Nested(SqlType),
    /// The type of a column that Tarn cannot read, in another program's file or lake.
    Unreadable,
}

use LakeType::*;

/// The name of [`LakeType::Unreadable`], which no user can give.
pub const UNREADABLE: &str = "unreadable";

/// The plain types, each with its name and its SQL type. A SQL type is stored as the first type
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
            Type::NUMERIC => Some(
                sql.as_decimal().map_or(Numeric, |(precision, scale)| Decimal { precision, scale }),
            ),
            Type::VARCHAR | Type::BPCHAR | Type::NAME => Some(Varchar),
            Type::JSONB => Some(Json),
            ty if ty.is_enum() => Some(Varchar),
            _ if let parts @ [_, ..] = &parts(sql)[..] => {
                parts.iter().try_for_each(|&(_, part)| LakeType::of_sql(part, column).map(drop))?;
                Some(Nested(sql))
            }
            ty => TYPES.iter().find(|row| row.2 == ty).map(|row| row.0),
        };
        found.ok_or_else(|| {
            err!(
                FEATURE_NOT_SUPPORTED,
                "column \"{column}\" has type {sql}, which the lake cannot hold"
            )
            .with_hint("Cast it to another type, such as text.")
        })
    }

    pub fn sql(self) -> SqlType {
        match self {
            Decimal { precision, scale } => SqlType::decimal(precision, scale),
            UInt(64) => SqlType::decimal(20, 0),
            Numeric => SqlType::plain(Type::NUMERIC),
            Nested(sql) => sql,
            Unreadable => SqlType::plain(Type::TEXT),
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
            (Numeric, Int(_) | UInt(_) | Decimal { .. }) => true,
            (Nested(ours), Nested(theirs)) if ours != theirs => {
                let own_parts = parts(ours);
                let is_held = |&(name, part): &(&str, SqlType)| {
                    let own = own_parts.iter().find(|own| own.0 == name);
                    let lake = |sql| LakeType::of_sql(sql, "").ok();
                    own.and_then(|own| lake(own.1).zip(lake(part)))
                        .is_some_and(|(own, part)| own.holds(part))
                };
                !own_parts.is_empty()
                    && kind(ours) == kind(theirs)
                    && parts(theirs).iter().all(is_held)
            }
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

    pub fn is_nested(self) -> bool {
        matches!(self, Nested(_))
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
            Numeric => Float(64).fmt(f),
            Nested(sql) => f.write_str(match kind(*sql) {
                Nesting::List => "list",
                Nesting::Struct => "struct",
                Nesting::Map => "map",
            }),
            Unreadable => f.write_str(UNREADABLE),
            _ => f.write_str(self.row().1),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nesting {
    List,
    Struct,
    Map,
}

/// Returns how the SQL type of a nested type holds its parts.
pub(super) fn kind(sql: SqlType) -> Nesting {
    match sql.ty {
        ty if ty.element().is_some() => Nesting::List,
        ty if ty.is_row() => Nesting::Struct,
        _ => Nesting::Map,
    }
}

/// Lists the names and the types of the parts of an array, a composite type or an `hstore`. Any
/// other type has none.
pub(super) fn parts(sql: SqlType) -> Vec<(&'static str, SqlType)> {
    let text = SqlType::plain(Type::TEXT);
    match (sql.ty.kind(), sql.ty.element()) {
        (TypeKind::Array, Some(ty)) => vec![("element", SqlType { ty, ..sql })],
        (TypeKind::Composite(composite), _) => {
            let members = composite.members.iter();
            members
                .map(|member| (&*member.name, SqlType { ty: member.ty, typmod: member.typmod }))
                .collect()
        }
        _ if sql.ty == Type::HSTORE => vec![("key", text), ("value", text)],
        _ => Vec::new(),
    }
}

/// Returns whether a type is, or holds, one whose values other engines see only roughly: a `numeric`
/// that is no decimal, or an enum, whose labels have lost their order.
pub(super) fn is_approximated(sql: SqlType) -> bool {
    sql.ty.is_enum()
        || (sql.ty == Type::NUMERIC && sql.as_decimal().is_none())
        || parts(sql).into_iter().any(|(_, part)| is_approximated(part))
}
