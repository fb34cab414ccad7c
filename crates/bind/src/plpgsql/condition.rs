//! The names that PL/pgSQL has for error codes.

use tarn_types::{Result, SqlState, err};

/// Each line has a code and its name. A few names have two codes.
const CONDITIONS: &str = include_str!("conditions.txt");

pub(super) fn codes_named(name: &str) -> Result<Vec<SqlState>> {
    let all = CONDITIONS.lines().filter_map(|line| line.split_once(' '));
    let named = all.filter(|(_, known)| *known == name);
    let codes: Vec<_> = named.map(|(code, _)| SqlState::reported(code)).collect();
    match codes.is_empty() {
        true => Err(err!(UNDEFINED_OBJECT, "unrecognized exception condition \"{name}\"")),
        false => Ok(codes),
    }
}

/// Returns `None` unless the text has the form of a code.
pub(super) fn as_code(text: &str) -> Option<Result<SqlState>> {
    let is_code =
        text.len() == 5 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'Z'));
    let too_many = || err!(PROGRAM_LIMIT_EXCEEDED, "too many different error codes have been used");
    is_code.then(|| SqlState::invented(text).ok_or_else(too_many))
}

/// Reads an error code or the name of one.
pub fn error_code(text: &str) -> Result<SqlState> {
    as_code(text).unwrap_or_else(|| Ok(codes_named(text)?[0]))
}
