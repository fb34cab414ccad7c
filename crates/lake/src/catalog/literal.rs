//! Values as text in DuckLake's catalog, which DuckDB casts by its own rules.
//!
//! Tarn's records have PostgreSQL's text. The two differ in these:
//!
//! | Type | PostgreSQL | DuckDB |
//! |---|---|---|
//! | Bytes | `\xaa6263` | `\xAAbc` |
//! | Dates | `0044-03-15 12:00:00 BC` | `0044-03-15 (BC) 12:00:00` |
//! | Lists | `{a,"b, c"}` | `[a, 'b, c']` |
//! | Intervals | `-1 mons +2 days` | `-1 months 2 days` |

use tarn_batch::SqlType;
use tarn_types::{Interval, Neutral, Type, Value};

use crate::parquet::lake_type::LakeType;
use crate::parquet::schema::ParquetColumn;
use crate::parquet::write::require_writable;

const ERA: &str = " BC";
const DUCKDB_ERA: &str = " (BC)";

/// Returns the type that DuckLake's catalog gives a column.
///
/// The first release let in defaults that DuckDB's types lack, and such a default would keep DuckDB
/// from opening the lake. So that column is shown as text, which has every value.
pub fn shown_type(lake: LakeType, initial_default: Option<&str>) -> LakeType {
    let sql = lake.sql();
    let is_held = |text| match sql.ty.parse(text, &Neutral) {
        Ok(Value::Interval(Interval { micros, .. })) => !matches!(micros, i64::MIN | i64::MAX),
        Ok(value) => {
            require_writable(&ParquetColumn { name: String::new(), id: None, lake, sql }, &[value])
                .is_ok()
        }
        Err(_) => false,
    };
    if initial_default.is_none_or(is_held) { lake } else { LakeType::Varchar }
}

pub fn to_ducklake(text: String, ty: LakeType) -> String {
    let parse = |ty: Type| ty.parse(&text, &Neutral).ok();
    let converted = match ty {
        LakeType::Blob => {
            parse(Type::BYTEA).and_then(|bytes| Some(escaped(bytes.as_bytes().ok()?)))
        }
        // DuckDB cannot cast the text of a number that is too large for a double.
        LakeType::Numeric => text.parse::<f64>().ok().map(|double| format!("{double:?}")),
        LakeType::Interval => match parse(Type::INTERVAL) {
            Some(Value::Interval(Interval { months, days, micros })) => {
                Some(format!("{months} months {days} days {micros} microseconds"))
            }
            _ => None,
        },
        _ if ty.has_date() => text.strip_suffix(ERA).map(|moment| {
            let (date, time) = moment.split_at(moment.find(' ').unwrap_or(moment.len()));
            format!("{date}{DUCKDB_ERA}{time}")
        }),
        _ => None,
    };
    converted.unwrap_or(text)
}

/// Converts DuckDB's text to PostgreSQL's. Returns `None` if DuckDB would not take the text.
pub fn from_ducklake(text: &str, ty: LakeType) -> Option<String> {
    match ty {
        LakeType::Nested(sql) => {
            let element = SqlType { ty: sql.ty.element()?, ..sql };
            let lake = LakeType::of_sql(element, "").ok()?;
            let value = |item: Option<String>| match item {
                Some(text) => element.ty.parse(&from_ducklake(&text, lake)?, &Neutral).ok(),
                None => Some(Value::Null),
            };
            let elements = list_items(text)?.into_iter().map(value).collect::<Option<_>>()?;
            sql.ty.to_text(&Value::array(elements), &Neutral).ok()
        }
        LakeType::Blob => Type::BYTEA.to_text(&unescaped(text)?[..].into(), &Neutral).ok(),
        _ if ty.has_date() && text.contains(DUCKDB_ERA) => Some(text.replace(DUCKDB_ERA, "") + ERA),
        _ => Some(text.to_owned()),
    }
}

/// Splits DuckDB's text of a list. An item that could be misread is in quotes, with backslashes.
fn list_items(text: &str) -> Option<Vec<Option<String>>> {
    let mut rest = text.strip_prefix('[')?.strip_suffix(']')?;
    let mut items = Vec::new();
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix('\'') {
            let mut chars = quoted.chars();
            let mut item = String::new();
            while let Some(next) = Some(chars.next()?).filter(|&next| next != '\'') {
                item.push(if next == '\\' { chars.next()? } else { next });
            }
            items.push(Some(item));
            rest = chars.as_str();
        } else {
            let bare;
            (bare, rest) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
            items.push((bare != "NULL").then(|| bare.to_owned()));
        }
        if !rest.is_empty() {
            rest = rest.strip_prefix(", ")?;
        }
    }
    Some(items)
}

fn escaped(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if !b"\\'\"".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\x{byte:02X}"),
    };
    bytes.iter().map(escape).collect()
}

fn unescaped(text: &str) -> Option<Vec<u8>> {
    let mut pieces = text.split('\\');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.strip_prefix('x')?.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    Some(bytes)
}
