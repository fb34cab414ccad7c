//! `void`, and the types that only stand in for others in a signature.

use super::Format;
use super::{Codec, Input};
use crate::bail;
use crate::env::Env;
use crate::error::Result;
use crate::ty::Type;
use crate::value::Value;

pub(super) struct VoidCodec;

impl Codec for VoidCodec {
    fn parse(&self, _: Type, _: &str, _: &dyn Env) -> Result<Value> {
        Ok("".into())
    }

    fn print(&self, _: Type, _: &Value, _: &dyn Env, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn receive(&self, _: Type, _: &mut Input, _: &dyn Env) -> Result<Value> {
        Ok("".into())
    }

    fn send(&self, _: Type, _: &Value, _: &dyn Env, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}

pub(super) struct PlaceholderCodec;

impl Codec for PlaceholderCodec {
    fn parse(&self, ty: Type, _: &str, _: &dyn Env) -> Result<Value> {
        bail!(FEATURE_NOT_SUPPORTED, "cannot accept a value of type {}", ty.name())
    }

    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        // The catalogs' columns of this type hold the text of each element.
        if ty == Type::ANYARRAY {
            return Type::TEXT_ARRAY.write(value, Format::Text, env, out);
        }
        bail!(FEATURE_NOT_SUPPORTED, "cannot display a value of type {}", ty.name())
    }

    fn receive(&self, ty: Type, _: &mut Input, env: &dyn Env) -> Result<Value> {
        self.parse(ty, "", env)
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        if ty == Type::ANYARRAY {
            return Type::TEXT_ARRAY.write(value, Format::Binary, env, out);
        }
        self.print(ty, value, env, out)
    }
}
