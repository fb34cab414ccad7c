//! `boolean`.

use super::{Codec, Input};
use crate::ascii::trim;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::ty::Type;
use crate::value::Value;

/// Each spelling, the fewest of its letters that suffice, and its meaning.
const WORDS: [(&str, usize, bool); 8] = [
    ("true", 1, true),
    ("false", 1, false),
    ("yes", 1, true),
    ("no", 1, false),
    ("on", 2, true),
    ("off", 2, false),
    ("1", 1, true),
    ("0", 1, false),
];

pub(super) struct BoolCodec;

impl Codec for BoolCodec {
    fn parse(&self, ty: Type, text: &str, _: &dyn Env) -> Result<Value> {
        let given = trim(text);
        let matching = WORDS.iter().find(|(word, shortest, _)| {
            given.len() >= *shortest
                && word.get(..given.len()).is_some_and(|start| start.eq_ignore_ascii_case(given))
        });
        matching
            .map(|&(_, _, meaning)| meaning.into())
            .ok_or_else(|| Error::invalid_syntax(ty, text))
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.push(if value.as_bool()? { b't' } else { b'f' });
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        Ok((input.int(1)? != 0).into())
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.push(value.as_bool()?.into());
        Ok(())
    }
}
