//! The settings that hold text: which values Tarn honours, and how it spells them.

use tarn_catalog::{NAME_BYTES_MAX, split_identifiers};
use tarn_types::Charset;

pub fn any(value: &str) -> Option<String> {
    Some(value.to_owned())
}

pub fn empty(value: &str) -> Option<String> {
    value.is_empty().then(String::new)
}

pub fn c_locale(value: &str) -> Option<String> {
    matches!(value.split('.').next(), Some("" | "C" | "POSIX")).then(|| value.to_owned())
}

/// Other sessions see this name, so it is kept short and printable.
pub fn application_name(value: &str) -> Option<String> {
    let mut name = String::new();
    for byte in value[..value.floor_char_boundary(NAME_BYTES_MAX)].bytes() {
        match byte {
            b' '..=b'~' => name.push(byte.into()),
            _ => name.push_str(&format!("\\x{byte:02x}")),
        }
    }
    Some(name)
}

pub fn encoding(value: &str) -> Option<String> {
    Some(Charset::named(value)?.supported().ok()?.name().to_owned())
}

pub fn is_simple_identifier(name: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphabetic() || c == '_' || !c.is_ascii();
    name.starts_with(is_letter)
        && name.chars().all(|c| is_letter(c) || c.is_ascii_digit() || c == '$')
}

/// Reads a list such as `"$user", Public`. Names outside quotes are folded to lower case.
pub fn split_names(list: &str) -> Option<Vec<String>> {
    split_identifiers(list, ',')
}

/// Tarn's messages are in English.
pub fn english(value: &str) -> Option<String> {
    c_locale(value).or_else(|| value.starts_with("en_").then(|| value.to_owned()))
}

pub fn search_config(value: &str) -> Option<String> {
    Some(format!("pg_catalog.{}", tarn_types::config_named(value).ok()?.name()))
}
