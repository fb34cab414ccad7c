//! The records of a JSON file: objects one after another, or in an array.

use memchr::memchr3;
use tarn_types::{JsonMember, err};

use super::field::{Field, Framed};

/// Where a file's text has got to, outside its records.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Nesting {
    #[default]
    Outside,
    AfterBracket,
    AfterRecord,
    AfterComma,
}

impl Nesting {
    /// Finds the records by their brackets. Their parser tests what is between those.
    pub fn frame(&mut self, text: &[u8], is_whole: bool) -> Framed {
        use Nesting::*;
        let fault = |message: &str| Some(err!(INVALID_TEXT_REPRESENTATION, "{message}"));
        let mut framed = Framed::default();
        while let Some(&byte) = text.get(framed.end) {
            let start = framed.end;
            (*self, framed.end) = match (*self, byte) {
                (_, b' ' | b'\t' | b'\r' | b'\n') => (*self, start + 1),
                (Outside, b'[') => (AfterBracket, start + 1),
                (AfterBracket | AfterRecord, b']') => (Outside, start + 1),
                (AfterRecord, b',') => (AfterComma, start + 1),
                (AfterRecord, _) => {
                    return Framed {
                        fault: fault("expected \",\" or \"]\" after a record"),
                        ..framed
                    };
                }
                (_, b'{') => {
                    let whole = is_whole.then_some(text.len());
                    let Some(end) = object_end(text, start).or(whole) else { return framed };
                    framed.records.push(start..end);
                    (if *self == Outside { Outside } else { AfterRecord }, end)
                }
                _ => return Framed { fault: fault("a record must be a JSON object"), ..framed },
            };
        }
        if is_whole && *self != Outside {
            framed.fault = fault("the file ends inside its array");
        }
        framed
    }
}

fn object_end(text: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0_usize;
    loop {
        match *text.get(at)? {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(at + 1),
            b'}' => depth -= 1,
            b'"' => loop {
                at += 1 + memchr3(b'"', b'\\', b'\n', text.get(at + 1..)?)?;
                match text[at] {
                    b'"' => break,
                    b'\\' => at += 1,
                    // No string has a line end, so the record is bad and can end here.
                    _ => return Some(at),
                }
            },
            _ => {}
        }
        at += 1;
    }
}

pub fn field<'a>(&JsonMember { json, string, .. }: &JsonMember<'a>) -> Field<'a> {
    match string {
        Some(text) => Field::String { text, json },
        None if json == "null" => Field::Null,
        None if json.starts_with(['{', '[']) => Field::Nested(json),
        None => Field::Scalar(json),
    }
}
