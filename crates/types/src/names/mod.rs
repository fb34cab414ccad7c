//! Names that PostgreSQL 18 knows, so that "not built yet" can be told from "does not exist".

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

type Words = LazyLock<HashSet<&'static str>>;

macro_rules! words {
    ($file:literal) => {
        LazyLock::new(|| include_str!($file).split_whitespace().collect())
    };
}

static FUNCTIONS: Words = words!("functions.txt");
static OPERATORS: Words = words!("operators.txt");
static TYPES: Words = words!("types.txt");
/// The keywords that are reserved in at least one position.
static KEYWORDS: Words = words!("keywords.txt");

/// Whether PostgreSQL has a built-in function of this name that is meant to be called from SQL.
pub fn is_postgres_function(name: &str) -> bool {
    FUNCTIONS.contains(name)
}

pub fn is_postgres_operator(symbol: &str) -> bool {
    OPERATORS.contains(symbol)
}

pub(crate) fn is_postgres_type(name: &str) -> bool {
    TYPES.contains(name.strip_prefix('_').unwrap_or(name))
}

/// Quotes a name only if it would not otherwise read back as itself.
pub fn quote_identifier(name: &str) -> Cow<'_, str> {
    let is_plain = name.starts_with(|c| matches!(c, 'a'..='z' | '_'))
        && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !KEYWORDS.contains(name);
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")).into() }
}

pub fn quote_literal(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\'', "''").replace('\\', r"\\"))
}
