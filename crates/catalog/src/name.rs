//! Names as statements and settings write them.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const NAME_BYTES_MAX: usize = 63;

/// The name of a relation or a function, as a statement wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    pub schema: Option<String>,
    pub name: String,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// Splits a list of identifiers, and folds the unquoted ones to lower case. Returns `None` if the
/// list is malformed or too long.
pub fn split_identifiers(list: &str, separator: char) -> Option<Vec<String>> {
    const NAMES_MAX: usize = 100_000;
    let mut names = Vec::new();
    let mut rest = list.trim_ascii();
    if rest.is_empty() {
        return Some(names);
    }
    loop {
        let mut name = String::new();
        if rest.starts_with('"') {
            while let Some(quoted) = rest.strip_prefix('"') {
                let (part, after) = quoted.split_once('"')?;
                name.push_str(part);
                name.extend(after.starts_with('"').then_some('"'));
                rest = after;
            }
        } else {
            let end = rest.find(|c: char| c == separator || c.is_ascii_whitespace());
            let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
            if word.is_empty() {
                return None;
            }
            (name, rest) = (word.to_ascii_lowercase(), after);
        }
        name.truncate(name.floor_char_boundary(NAME_BYTES_MAX));
        names.push(name);
        if names.len() > NAMES_MAX {
            return None;
        }
        if rest.is_empty() {
            return Some(names);
        }
        rest = rest.trim_ascii_start().strip_prefix(separator)?.trim_ascii_start();
    }
}
