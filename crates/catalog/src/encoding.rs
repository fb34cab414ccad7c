//! The names of character encodings.

/// Whether this is one of PostgreSQL's names for UTF-8.
pub fn is_utf8(encoding: &str) -> bool {
    matches!(encoding_key(encoding).as_str(), "utf8" | "unicode")
}

pub fn encoding_key(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
