//! `json`, `jsonb` and `jsonpath`. The binary form is the text, after a version number for the last two.

use super::{Codec, Input};
use crate::bail;
use crate::env::Env;
use crate::error::Result;
use crate::json::JsonText;
use crate::jsonpath::Path;
use crate::ty::Type;
use crate::value::{Jsonb, Value};

const VERSION: u8 = 1;

pub(super) struct JsonCodec;

impl Codec for JsonCodec {
    fn parse(&self, ty: Type, text: &str, _: &dyn Env) -> Result<Value> {
        match ty {
            Type::JSONB => Ok(Jsonb::parse(text)?.into()),
            Type::JSONPATH => Ok(Path::parse(text)?.to_string().into()),
            _ => JsonText::check(text).map(|_| text.into()),
        }
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        match value {
            Value::Jsonb(jsonb) => out.extend_from_slice(jsonb.printed()?.as_bytes()),
            _ => out.extend_from_slice(value.as_str()?.as_bytes()),
        }
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        if ty != Type::JSON
            && let &[version] = input.take(1)?
            && version != VERSION
        {
            bail!(INVALID_BINARY_REPRESENTATION, "unsupported {ty} version number {version}");
        }
        self.parse(ty, &input.text(env)?, env)
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.extend((ty != Type::JSON).then_some(VERSION));
        super::send_text(self, ty, value, env, out)
    }
}
