//! The SQLSTATE and the position of an error of the grammar. The parser library reports only the
//! message, so both are worked out from that.

use std::ops::Range;

use pg_query::protobuf::{ScanToken, Token};
use tarn_types::{Error, SqlState};

use super::stack::with_stack_for;

/// Finding a position may parse the text some twenty times, so a longer text gets none.
const SEARCHED_BYTES_MAX: usize = 256 << 10;

/// The messages of the grammar that are not syntax errors, each by a part of its fixed text.
const CODES: &[(SqlState, &[&str])] = &[
    (SqlState::CHARACTER_NOT_IN_REPERTOIRE, &["invalid byte sequence"]),
    (SqlState::DUPLICATE_OBJECT, &["for hash partition provided more than once"]),
    (SqlState::RESERVED_NAME, &["cannot be used as a role name here", "\" is reserved"]),
    (
        SqlState::WINDOWING_ERROR,
        &["frame start cannot be", "frame end cannot be", "frame starting from"],
    ),
    (
        SqlState::INVALID_PARAMETER_VALUE,
        &[
            "column number must be in range",
            "precision for type float",
            "unrecognized JSON encoding",
            "unrecognized partitioning strategy",
        ],
    ),
    (
        SqlState::FEATURE_NOT_SUPPORTED,
        &[
            "aggregates cannot have output arguments",
            "cannot include schema elements",
            "constraints cannot be altered",
            "constraints cannot be marked",
            "current database cannot be changed",
            "is no longer supported",
            "is not implemented",
            "is only supported for ON DELETE",
            "must have one VARIADIC aggregated argument",
            "not supported on recursive views",
            "not yet implemented",
            "only string constants are supported",
            "TRIGGER is not supported",
        ],
    ),
];

pub(super) fn parse_error_code(message: &str) -> SqlState {
    if message == "invalid Unicode escape" {
        return SqlState::INVALID_ESCAPE_SEQUENCE;
    }
    // Such a message quotes the statement, which could hold any of the phrases.
    if quoted_token(message).is_some() {
        return SqlState::SYNTAX_ERROR;
    }
    let found = CODES.iter().find(|(_, phrases)| phrases.iter().any(|part| message.contains(part)));
    found.map_or(SqlState::SYNTAX_ERROR, |(code, _)| *code)
}

/// Points an error of parsing `text` at its token, if its message names one.
pub(super) fn with_position(mut error: Error, text: &str) -> Error {
    let offset = match quoted_token(&error.message) {
        Some(token) => find_token(text, token, &error.message),
        None => error.message.ends_with(" at end of input").then_some(text.len()),
    };
    error.position = offset.map(|offset| text[..offset].chars().count() + 1);
    error
}

fn quoted_token(message: &str) -> Option<&str> {
    message.split_once(" at or near \"")?.1.strip_suffix('"')
}

/// The parser stops at the first token that no statement could go on with. So a start of the text
/// fails with the same message exactly if it includes that token.
fn find_token(text: &str, token: &str, message: &str) -> Option<usize> {
    if message.starts_with("unterminated ") {
        return text.strip_suffix(token).map(str::len);
    }
    if text.len() > SEARCHED_BYTES_MAX || token.is_empty() {
        return None;
    }
    let fails_up_to = |end: usize| {
        let outcome = with_stack_for(text, || pg_query::parse(&text[..end], 0).map(drop));
        matches!(outcome, Err(pg_query::Error::Parse(again)) if again == message)
    };
    let candidates = candidates(text, token);
    // The last one needs no test.
    let (_, earlier) = candidates.split_last()?;
    Some(candidates[earlier.partition_point(|&(_, end)| !fails_up_to(end))].0)
}

/// Returns where each use of a token starts, and how much of the text decides whether it fits there.
fn candidates(text: &str, token: &str) -> Vec<(usize, usize)> {
    let Ok(tokens) = pg_query::scan_tokens(text) else {
        return text.match_indices(token).map(|(start, _)| (start, start + token.len())).collect();
    };
    let is_comment =
        |scanned: &&ScanToken| matches!(scanned.token(), Token::SqlComment | Token::CComment);
    let spans: Vec<_> = (tokens.iter().filter(|scanned| !is_comment(scanned)))
        .map(|scanned| scanned.start as usize..scanned.end as usize)
        .collect();
    let is_wanted = |span: &Range<usize>| text.get(span.clone()) == Some(token);
    let candidate = |(index, span): (usize, &Range<usize>)| {
        // The next token decides what NOT, WITH and a few others mean.
        let next = spans.get(index + 1).filter(|next| !is_wanted(next));
        (span.start, next.unwrap_or(span).end)
    };
    spans.iter().enumerate().filter(|(_, span)| is_wanted(span)).map(candidate).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::parse;

    /// In each text a `^` stands where PostgreSQL 18 points.
    #[test]
    fn an_error_points_at_its_token() {
        for marked in [
            "^selec 1",
            "SELECT 1 +^",
            "SELECT 'é', 1, ^, 2, 3",
            "SELECT (1), (2)^), (3)",
            "SELECT 'from' /* from */ FROM t WHERE ^FROM FROM",
            "SELECT 1 WHERE 'a' NOT /* c */ LIKE 'b' AND 1 ^NOT 2 AND NOT true",
            "SELECT 1; SELECT 2, ^; SELECT 4;",
            "SELECT 'a', ^'",
            "SELECT '1x', ^1x, 1x",
            "SELECT 1 ^/* open",
            "SELECT 1 ^'is no longer supported'",
        ] {
            let text = marked.replace('^', "");
            let error = with_position(parse(&text).err().expect(marked), &text);
            let expected = marked.chars().position(|letter| letter == '^').map(|index| index + 1);
            assert_eq!(
                (error.code, error.position),
                (SqlState::SYNTAX_ERROR, expected),
                "{marked}"
            );
        }
    }

    #[test]
    fn an_error_has_postgres_code() {
        for (text, code) in [
            ("CREATE TABLE t (n int, CHECK (n > 0) DEFERRABLE)", "0A000"),
            ("CREATE ROLE none", "42939"),
            ("CREATE ROLE current_user", "42939"),
            ("SELECT 1::float(99)", "22023"),
            ("SELECT rank() OVER (ROWS UNBOUNDED FOLLOWING)", "42P20"),
            ("SET CATALOG 'other'", "0A000"),
            ("SELECT 1 LIMIT 1, 2", "42601"),
        ] {
            assert_eq!(parse(text).err().expect(text).code.code(), code, "{text}");
        }
    }
}
