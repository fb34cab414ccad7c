//! Enums. Both the text form and the binary form are the label.

use super::{Codec, Input};
use crate::bail;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::ty::{Labels, Type, TypeKind};
use crate::value::Value;

pub(crate) fn labels(ty: Type) -> Result<&'static Labels> {
    match ty.kind() {
        TypeKind::Enum(labels) => Ok(labels),
        _ => Err(Error::internal(format!("{ty} is not an enum"))),
    }
}

pub(super) struct EnumCodec;

impl Codec for EnumCodec {
    fn parse(&self, ty: Type, text: &str, _: &dyn Env) -> Result<Value> {
        let Some(label) = labels(ty)?.named(text) else {
            bail!(INVALID_TEXT_REPRESENTATION, "invalid input value for enum {ty}: \"{text}\"");
        };
        Ok(label.sort_key.into())
    }

    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let sort_key = value.as_int()?;
        // A statement may meet a row whose label is newer than its plan.
        let label = match labels(ty)?.with_sort_key(sort_key) {
            None => labels(env.newest_type(ty)?)?.with_sort_key(sort_key),
            known => known,
        };
        let Some(label) = label else {
            bail!(INVALID_BINARY_REPRESENTATION, "invalid internal value for enum: {sort_key}");
        };
        out.extend_from_slice(label.name.as_bytes());
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        self.parse(ty, &input.text(env)?, env)
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        super::send_text(self, ty, value, env, out)
    }
}
