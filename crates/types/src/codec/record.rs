//! Records, written `(1,"a b",)`. They cannot be read, because nothing gives their fields' types.

use super::{Codec, Format, Input, send_int, send_sized};
use crate::ascii::is_space;
use crate::bail;
use crate::env::Env;
use crate::error::Result;
use crate::size::check_size;
use crate::ty::Type;
use crate::value::Value;

pub(super) struct RecordCodec;

impl Codec for RecordCodec {
    fn parse(&self, _: Type, _: &str, _: &dyn Env) -> Result<Value> {
        bail!(FEATURE_NOT_SUPPORTED, "input of anonymous composite types is not implemented")
    }

    fn print(&self, _: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'(');
        for (index, (field, value)) in value.as_record()?.iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            if !value.is_null() {
                print_field(field.ty, value, env, out)?;
            }
        }
        out.push(b')');
        Ok(())
    }

    fn receive(&self, ty: Type, _: &mut Input, env: &dyn Env) -> Result<Value> {
        self.parse(ty, "", env)
    }

    fn send(&self, _: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let record = value.as_record()?;
        send_int(record.values().len() as i64, 4, out);
        for (field, value) in record.iter() {
            send_int(field.ty.oid().into(), 4, out);
            send_sized(field.ty, value, env, out)?;
        }
        Ok(())
    }
}

fn print_field(ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    ty.write(value, Format::Text, env, out)?;
    let is_special = |&byte: &u8| b"(),\"\\".contains(&byte) || is_space(byte.into());
    if out.len() == start || out[start..].iter().any(is_special) {
        let text = out.split_off(start);
        // Each level of nesting doubles the quotes.
        check_size(text.len())?;
        out.push(b'"');
        for byte in text {
            out.extend(matches!(byte, b'"' | b'\\').then_some(byte));
            out.push(byte);
        }
        out.push(b'"');
    }
    Ok(())
}
