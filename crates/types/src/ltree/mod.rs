//! `ltree`, a path of labels, and its two languages: a [`Pattern`] is an `lquery`, and a [`Query`]
//! an `ltxtquery`. A value of those two is the usual spelling of its text.
//!
//! A path is held as bytes: each label, and a space after it. They sort as PostgreSQL's paths do,
//! and begin with the bytes of each ancestor. That is part of the on-disk format.

mod pattern;
mod query;
mod word;

pub(crate) use pattern::Pattern;
pub(crate) use query::Query;
use word::Scanner;

use crate::bail;
use crate::charset::utf8;
use crate::error::Result;
use crate::locale::Locale;
use crate::size::check_size;
use crate::value::Value;

const LEVELS_MAX: usize = 65_535;

/// Follows each label, and sorts before any character of one.
const END: char = ' ';

pub(crate) fn labels(path: &Value) -> Result<Vec<&str>> {
    Ok(utf8(path.as_bytes()?)?.split_terminator(END).collect())
}

pub(crate) fn path(labels: &[&str]) -> Result<Value> {
    check_levels("ltree labels", labels.len())?;
    check_size(labels.iter().map(|label| label.len() + 1).sum())?;
    Ok(Value::Bytes(labels.iter().flat_map(|label| label.bytes().chain([END as u8])).collect()))
}

pub(crate) fn parse(text: &str, locale: Locale) -> Result<Value> {
    let mut scanner = Scanner::new("ltree", text, locale);
    let mut labels = Vec::new();
    while !scanner.is_done() {
        if !labels.is_empty() {
            scanner.expect('.')?;
        }
        labels.push(scanner.label()?);
        check_levels("ltree labels", labels.len())?;
    }
    path(&labels)
}

fn check_levels(what: &str, count: usize) -> Result<()> {
    if count > LEVELS_MAX {
        bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "number of {what} ({count}) exceeds the maximum allowed ({LEVELS_MAX})"
        );
    }
    Ok(())
}
