//! Records and composite types, written `(1,"a b",)`. A record cannot be read, because nothing
//! gives its fields' types.

use super::{Codec, Format, Input, NULL_LENGTH, send_int, send_sized};
use crate::ascii::is_space;
use crate::env::Env;
use crate::error::Result;
use crate::size::check_size;
use crate::ty::{Member, Type};
use crate::value::{Record, Value};
use crate::{bail, err};

pub(super) struct RecordCodec;

impl Codec for RecordCodec {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        let members = members(ty)?;
        let malformed = |detail: &str| {
            err!(INVALID_TEXT_REPRESENTATION, "malformed record literal: \"{text}\"")
                .with_detail(detail)
        };
        let mut rest = text
            .trim_start_matches(is_space)
            .strip_prefix('(')
            .ok_or_else(|| malformed("Missing left parenthesis."))?;
        let mut values = Vec::with_capacity(members.len());
        for member in members {
            if !values.is_empty() {
                rest = rest.strip_prefix(',').ok_or_else(|| malformed("Too few columns."))?;
            }
            let value = if rest.starts_with([',', ')']) {
                Value::Null
            } else {
                let field =
                    take_field(&mut rest).ok_or_else(|| malformed("Unexpected end of input."))?;
                member.ty.parse_for(&field, member.typmod, env)?
            };
            values.push(member.admit(value, env)?);
        }
        let after = rest.strip_prefix(')').ok_or_else(|| malformed("Too many columns."))?;
        if !after.chars().all(is_space) {
            return Err(malformed("Junk after right parenthesis."));
        }
        Ok(Record::composite(values)?.into())
    }

    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'(');
        for (index, (field, value)) in value.as_record()?.iter_as(ty)?.enumerate() {
            out.extend((index > 0).then_some(b','));
            if !value.is_null() {
                print_field(field.ty, value, env, out)?;
            }
        }
        out.push(b')');
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        let members = members(ty)?;
        let count = input.i32()?;
        if count as usize != members.len() {
            bail!(
                DATATYPE_MISMATCH,
                "wrong number of columns: {count}, expected {}",
                members.len()
            );
        }
        let mut values = Vec::with_capacity(members.len());
        for (number, member) in (1..).zip(members) {
            // The OIDs of users' types may be those of the database that wrote the value.
            if let Some(given) = Type::from_oid(input.i32()? as u32)
                && member.ty.is_built_in()
                && given != member.ty
            {
                bail!(
                    DATATYPE_MISMATCH,
                    "binary data has type {} ({given}) instead of expected {} ({}) in record column {number}",
                    given.oid(),
                    member.ty.oid(),
                    member.ty
                );
            }
            let value = match input.i32()? {
                NULL_LENGTH => Value::Null,
                length => {
                    let short = |_| {
                        err!(INVALID_BINARY_REPRESENTATION, "insufficient data left in message")
                    };
                    member.ty.read(
                        input.take(length as usize).map_err(short)?,
                        Format::Binary,
                        env,
                    )?
                }
            };
            values.push(member.admit(value, env)?);
        }
        Ok(Record::composite(values)?.into())
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let record = value.as_record()?;
        send_int(record.values().len() as i64, 4, out);
        for (index, (field, value)) in record.iter_as(ty)?.enumerate() {
            let domain = ty.as_composite().and_then(|composite| composite.members[index].domain);
            send_int(domain.unwrap_or(field.ty.oid()).into(), 4, out);
            send_sized(field.ty, value, env, out)?;
        }
        Ok(())
    }
}

impl Member {
    /// Fits a value of the member's type to its typmod, and tests it against its domain.
    pub fn admit(&self, value: Value, env: &dyn Env) -> Result<Value> {
        let value = self.ty.apply_typmod(value, self.typmod, false)?;
        self.domain.map_or(Ok(()), |domain| env.check_domain(domain, &value))?;
        Ok(value)
    }
}

fn members(ty: Type) -> Result<&'static [Member]> {
    match ty.as_composite() {
        Some(composite) => Ok(&composite.members),
        None => {
            bail!(FEATURE_NOT_SUPPORTED, "input of anonymous composite types is not implemented")
        }
    }
}

/// Takes the text before the comma or the parenthesis that ends a field, and undoes its quoting.
fn take_field(rest: &mut &str) -> Option<String> {
    let mut field = String::new();
    let mut is_quoted = false;
    let mut chars = rest.chars();
    loop {
        *rest = chars.as_str();
        match chars.next()? {
            ',' | ')' if !is_quoted => return Some(field),
            '\\' => field.push(chars.next()?),
            '"' if is_quoted && chars.as_str().starts_with('"') => field.push(chars.next()?),
            '"' => is_quoted = !is_quoted,
            other => field.push(other),
        }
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
