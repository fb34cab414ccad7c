//! What CSV and JSON have in common: records, and their fields.

use std::ops::Range;

use tarn_types::Error;

pub const COLUMNS_MAX: usize = 1600;

/// One value of a record.
#[derive(Clone, Copy)]
pub enum Field<'a> {
    Null,
    /// A field of CSV or the value in a folder's name, which may stand for any type.
    Untyped(&'a str),
    /// A string of JSON, and how it is written.
    String {
        text: &'a str,
        json: &'a str,
    },
    /// A number or a Boolean of JSON.
    Scalar(&'a str),
    /// An object or an array.
    Nested(&'a str),
}

impl<'a> Field<'a> {
    pub fn text(self) -> Option<&'a str> {
        match self {
            Field::Null => None,
            Field::Untyped(text) | Field::Scalar(text) | Field::Nested(text) => Some(text),
            Field::String { text, .. } => Some(text),
        }
    }
}

/// The whole records at the start of some text.
#[derive(Default)]
pub struct Framed {
    pub records: Vec<Range<usize>>,
    /// Where the text that is left begins.
    pub end: usize,
    /// What is wrong with the text at that place, if it is not merely unfinished.
    pub fault: Option<Error>,
}
