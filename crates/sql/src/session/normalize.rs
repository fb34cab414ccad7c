//! Normalizing a simple query: replacing its plainest literals with parameters.
//!
//! Queries that differ only in those literals get the same text, so they can share a plan.

use std::fmt::Write;

use tarn_types::Type;

const TEXT_BYTES_MAX: usize = 2000;
const VERBS: [&str; 8] =
    ["select", "insert", "update", "delete", "begin", "commit", "end", "rollback"];

/// A query's text with parameters for its literals, and those literals.
pub struct NormalizedQuery {
    pub text: String,
    /// The type and the text of each literal. A string's type is unknown.
    pub literals: Vec<(Type, String)>,
}

/// What comes before a token.
#[derive(Clone, Copy, PartialEq)]
enum After {
    /// `=`, `+` or `*` alone, or a parenthesis or a comma of VALUES.
    Opening,
    /// A minus: either a subtraction, or a sign that the grammar would fold into the number.
    Minus,
    Other,
}

impl NormalizedQuery {
    /// Returns `None` for a text with anything but words, operators, numbers and plain strings.
    pub fn of(sql: &str) -> Option<NormalizedQuery> {
        let verb = sql.trim_start().split(|c: char| !c.is_ascii_alphabetic()).next()?;
        if sql.len() > TEXT_BYTES_MAX || !VERBS.iter().any(|known| known.eq_ignore_ascii_case(verb))
        {
            return None;
        }
        let mut normalized =
            NormalizedQuery { text: String::with_capacity(sql.len() + 8), literals: Vec::new() };
        let mut rest = sql;
        let mut after = After::Other;
        let mut is_in_values = false;
        while let Some(&first) = rest.as_bytes().first() {
            let is_sign =
                after == After::Opening && matches!(rest.as_bytes(), [b'-', b'0'..=b'9', ..]);
            let length = match first {
                b'$' | b'\\' => return None,
                b'\'' if normalized.text.ends_with(|c: char| is_word(c) || c == '&') => {
                    return None;
                }
                b'\'' | b'"' => quoted_length(rest, first)?,
                b'0'..=b'9' => number_length(rest),
                _ if is_sign => 1 + number_length(&rest[1..]),
                _ if is_operator(first.into()) => span(rest, is_operator),
                _ => span(rest, is_word).max(1),
            };
            let token;
            (token, rest) = rest.split_at(length);
            match literal(token, after, rest) {
                Some(literal) => {
                    normalized.literals.push(literal);
                    let _ = write!(normalized.text, " ${} ", normalized.literals.len());
                }
                None if is_operator(first.into())
                    && (token.contains("--") || token.contains("/*")) =>
                {
                    return None;
                }
                None => normalized.text.push_str(token),
            }
            is_in_values |= token.eq_ignore_ascii_case("values");
            after = match token {
                _ if first.is_ascii_whitespace() => after,
                "=" | "+" | "*" => After::Opening,
                "(" | "," if is_in_values => After::Opening,
                "-" => After::Minus,
                _ => After::Other,
            };
        }
        Some(normalized)
    }
}

/// Returns the type and the text of a token that can become a parameter. A literal can only if it
/// is a whole operand, whatever the precedence around it.
fn literal(token: &str, after: After, rest: &str) -> Option<(Type, String)> {
    let is_whole = || {
        rest.trim_ascii_start()
            .chars()
            .next()
            .is_none_or(|c| c.is_ascii_alphabetic() || ",);".contains(c))
    };
    if after == After::Other || !is_whole() {
        return None;
    }
    if let Some(text) = token.strip_prefix('\'') {
        return (after == After::Opening)
            .then(|| (Type::UNKNOWN, text[..text.len() - 1].replace("''", "'")));
    }
    let digits = token.strip_prefix('-').unwrap_or(token);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    let ty = match token.parse::<i64>() {
        Ok(number) if i32::try_from(number).is_ok() => Type::INT4,
        Ok(_) => Type::INT8,
        Err(_) => Type::NUMERIC,
    };
    // With a sign folded in, a larger number might have another type.
    (after == After::Opening || ty == Type::INT4).then(|| (ty, token.to_owned()))
}

fn span(text: &str, belongs: fn(char) -> bool) -> usize {
    text.find(|character| !belongs(character)).unwrap_or(text.len())
}

/// Returns the length of a number, including an exponent's sign and any trailing junk.
fn number_length(text: &str) -> usize {
    let length = span(text, |character| is_word(character) || character == '.');
    match text[..length].ends_with(['e', 'E']) && text[length..].starts_with(['+', '-']) {
        true => length + 1 + span(&text[length + 1..], is_word),
        false => length,
    }
}

fn quoted_length(text: &str, quote: u8) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut end = 0;
    while bytes.get(end) == Some(&quote) {
        end += 2 + memchr::memchr(quote, &bytes[end + 1..])?;
    }
    Some(end)
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || !character.is_ascii()
}

fn is_operator(character: char) -> bool {
    "+-*/<>=~!@#%^&|`?".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_operands_become_parameters() {
        for (sql, text, literals) in [
            (
                "SELECT 1 FROM t1 WHERE a = 5 LIMIT 2",
                "SELECT 1 FROM t1 WHERE a =  $1  LIMIT 2",
                "integer 5",
            ),
            (
                "update t set a = a + -2147483648;",
                "update t set a = a +  $1 ;",
                "integer -2147483648",
            ),
            (
                "insert into t(a) values ('é''--',1.5)",
                "insert into t(a) values ( $1 , $2 )",
                "unknown é'--, numeric 1.5",
            ),
            ("SELECT a - 7, -2147483648", "SELECT a -  $1 , -2147483648", "integer 7"),
            (
                "SELECT a = '1'::int, b = 2 ^ 3, c = 1e-3",
                "SELECT a = '1'::int, b = 2 ^ 3, c = 1e-3",
                "",
            ),
            ("SELECT \"= 1\" = 'a'\n'b', a>=1", "SELECT \"= 1\" = 'a'\n'b', a>=1", ""),
        ] {
            let normalized = NormalizedQuery::of(sql).unwrap();
            let found: Vec<_> =
                normalized.literals.iter().map(|(ty, text)| format!("{ty} {text}")).collect();
            assert_eq!((&*normalized.text, &*found.join(", ")), (text, literals));
        }
        for sql in [
            "SELECT E'\\''",
            "SELECT $$",
            "SELECT 1 -- = 2",
            "SELECT /* */",
            "SELECT '",
            "DROP TABLE t",
        ] {
            assert!(NormalizedQuery::of(sql).is_none(), "{sql}");
        }
    }
}
