//! Kernels for text.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, StringViewArray};
use memchr::memmem::Finder;
use tarn_types::Value;

use super::Kernel;
use crate::column::form::Form;

pub fn unpad(text: Kernel) -> Option<Kernel> {
    matches!(text.form, Form::Char(_)).then(|| text.cast(Form::Text))
}

/// Returns a kernel for LIKE, if the pattern is a constant whose only wildcard is `%`.
pub fn like([text, pattern]: [Kernel; 2]) -> Option<Kernel> {
    let pattern =
        pattern.value.as_ref()?.as_str().ok().filter(|pattern| !pattern.contains(['_', '\\']))?;
    let (prefix, rest) = pattern.split_once('%')?;
    let (middle, suffix) = rest.rsplit_once('%').unwrap_or(("", rest));
    let pieces = middle.split('%').filter(|part| !part.is_empty());
    let finders: Vec<_> = pieces.map(|piece| Finder::new(piece).into_owned()).collect();
    let prefix = prefix.to_owned();
    let suffix = suffix.to_owned();
    let matches = move |text: &str| {
        // Comparing no bytes at a dangling address is slow on some processors.
        let rest = if prefix.is_empty() { text } else { text.strip_prefix(&prefix)? };
        let middle = if suffix.is_empty() { rest } else { rest.strip_suffix(&suffix)? }.as_bytes();
        let skip =
            |at, finder: &Finder| Some(at + finder.find(&middle[at..])? + finder.needle().len());
        finders.iter().try_fold(0, skip)
    };
    (text.form == Form::Text).then(|| {
        text.map(Form::Bool, move |texts| {
            Ok(Arc::new(BooleanArray::from_unary(texts.as_string_view(), |text| {
                matches(text).is_some()
            })))
        })
    })
}

pub fn substring([text, start, count]: [Kernel; 3]) -> Option<Kernel> {
    let (Some(Value::Int(start @ 1..)), Some(Value::Int(count @ 0..))) = (start.value, count.value)
    else {
        return None;
    };
    let offset = |text: &str, at: i64| {
        text.char_indices().nth(at as usize).map_or(text.len(), |(offset, _)| offset)
    };
    (text.form == Form::Text).then(|| {
        text.map(Form::Text, move |texts| {
            let rests = texts
                .as_string_view()
                .iter()
                .map(|text| text.map(|text| &text[offset(text, start - 1)..]));
            let parts = rests.map(|rest| rest.map(|text| &text[..offset(text, count)]));
            Ok(Arc::new(parts.collect::<StringViewArray>()))
        })
    })
}
