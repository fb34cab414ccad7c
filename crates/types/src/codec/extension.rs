//! The types of the extensions `citext`, `hstore` and `ltree`.

use super::{Codec, Format, Input, send_int, send_sized, send_text};
use crate::env::Env;
use crate::error::Result;
use crate::ltree::{self, Pattern, Query};
use crate::ty::Type;
use crate::value::{Caseless, Value};
use crate::{bail, hstore};

pub(super) struct CitextCodec;

impl Codec for CitextCodec {
    fn parse(&self, _: Type, text: &str, env: &dyn Env) -> Result<Value> {
        Ok(Caseless { text: text.into(), lower: env.locale().lower(text)?.into() }.into())
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.extend(value.as_str()?.as_bytes());
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        self.parse(ty, &input.text(env)?, env)
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        send_text(self, ty, value, env, out)
    }
}

pub(super) struct HstoreCodec;

impl Codec for HstoreCodec {
    fn parse(&self, _: Type, text: &str, _: &dyn Env) -> Result<Value> {
        hstore::parse(text)
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        hstore::print(value, out)
    }

    fn receive(&self, _: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        let Ok(count) = u32::try_from(input.i32()?) else {
            bail!(PROGRAM_LIMIT_EXCEEDED, "number of pairs exceeds the maximum allowed")
        };
        let mut text = || match usize::try_from(input.i32()?) {
            Ok(length) => Type::TEXT.read(input.take(length)?, Format::Binary, env),
            Err(_) => Ok(Value::Null),
        };
        hstore::collect((0..count).map(|_| hstore::pair(&text()?, &text()?)))
    }

    fn send(&self, _: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let pairs = hstore::pairs(value)?;
        send_int(pairs.len() as i64, 4, out);
        pairs
            .iter()
            .flat_map(hstore::texts)
            .try_for_each(|text| send_sized(Type::TEXT, &text, env, out))
    }
}

/// `ltree`, `lquery` and `ltxtquery`. The binary form is the text, after a version number.
pub(super) struct LtreeCodec;

const VERSION: u8 = 1;

impl Codec for LtreeCodec {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        match ty {
            Type::LTREE => ltree::parse(text, env.locale()),
            Type::LQUERY => Ok(Pattern::parse(text, env.locale())?.to_string().into()),
            _ => Ok(Query::parse(text, env.locale())?.text().into()),
        }
    }

    fn print(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        match ty {
            Type::LTREE => out.extend(ltree::labels(value)?.join(".").bytes()),
            _ => out.extend(value.as_str()?.bytes()),
        }
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        let version = input.int(1)?;
        if version != VERSION.into() {
            bail!(INVALID_BINARY_REPRESENTATION, "unsupported {ty} version number {version}");
        }
        self.parse(ty, &input.text(env)?, env)
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.push(VERSION);
        send_text(self, ty, value, env, out)
    }
}
