//! Reading a date or a time by the SQL standard's rules, for `jsonpath`.

use super::read::{Moment, ParsedFields, Reader};
use super::{DateField, parse};
use crate::ascii::is_space;
use crate::bail;
use crate::env::Env;
use crate::error::Result;
use crate::formatting::{Piece, take_char};
use crate::ty::Type;

/// Fails if a pattern has a character between its fields that the SQL standard does not allow.
pub(crate) fn check_standard(pattern: &str) -> Result<()> {
    parse(pattern).try_for_each(|piece| match piece {
        Piece::Plain(c) if !"-./,':; ".contains(c) => {
            bail!(INVALID_DATETIME_FORMAT, "invalid datetime format separator: \"{c}\"")
        }
        _ => Ok(()),
    })
}

/// Reads text by the SQL standard's rules: it must match the pattern exactly, and the fields of the
/// pattern decide the type.
pub(crate) fn read_standard(text: &str, pattern: &str, env: &dyn Env) -> Result<Moment> {
    let mut reader = Reader::new(text);
    let mut fields = ParsedFields::default();
    let mut pieces = parse(pattern).peekable();
    while let Some(piece) = pieces.next() {
        match piece {
            _ if reader.rest.is_empty() => {
                bail!(INVALID_DATETIME_FORMAT, "input string is too short for datetime format")
            }
            Piece::Key(keyword) => fields.read(&mut reader, keyword, pieces.peek(), env)?,
            Piece::Plain(c) | Piece::Quoted(c) if take_char(&mut reader.rest) == Some(c) => {}
            Piece::Plain(c) => bail!(INVALID_DATETIME_FORMAT, "unmatched format separator \"{c}\""),
            Piece::Quoted(c) => {
                bail!(INVALID_DATETIME_FORMAT, "unmatched format character \"{c}\"")
            }
        }
    }
    if !reader.rest.chars().all(is_space) {
        bail!(
            INVALID_DATETIME_FORMAT,
            "trailing characters remain in input string after datetime format"
        );
    }
    fields.moment(standard_type(pattern)?, text, env)
}

fn standard_type(pattern: &str) -> Result<Type> {
    use DateField::*;
    let (mut has_date, mut has_time, mut has_zone) = (false, false, false);
    for piece in parse(pattern) {
        let Piece::Key(keyword) = piece else { continue };
        match keyword.field {
            Exact => {}
            Zone | Offset | OffsetHour | OffsetMinute => has_zone = true,
            Meridiem { .. }
            | Hour12
            | Hour24
            | Minute
            | Second
            | SecondOfDay
            | Millisecond
            | Microsecond
            | Fraction(_) => has_time = true,
            _ => has_date = true,
        }
    }
    Ok(match (has_date, has_time, has_zone) {
        (true, true, true) => Type::TIMESTAMPTZ,
        (true, true, false) => Type::TIMESTAMP,
        (true, false, false) => Type::DATE,
        (false, true, true) => Type::TIMETZ,
        (false, true, false) => Type::TIME,
        (true, false, true) => {
            bail!(INVALID_DATETIME_FORMAT, "datetime format is zoned but not timed")
        }
        (false, false, _) => {
            bail!(INVALID_DATETIME_FORMAT, "datetime format is not dated and not timed")
        }
    })
}
