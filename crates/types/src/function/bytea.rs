//! Functions on binary strings: slicing, encodings and digests.

use crate::Format;
use crate::charset::Charset;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::text::{overlay_range, substring_range};
use super::{Call, Registry};
use crate::codec::bytea::{from_hex, hex_digits, unescape};
use crate::error::{Error, Result};
use crate::size::check_size;
use crate::ty::Type as T;
use crate::value::Value;
use crate::{bail, err};

const BASE64_LINE: usize = 76;

/// The functions that give a value's binary form. Schemas use them to make ids and to hash.
const SENDERS: [(&str, T); 11] = [
    ("boolsend", T::BOOL),
    ("int2send", T::INT2),
    ("int4send", T::INT4),
    ("int8send", T::INT8),
    ("float4send", T::FLOAT4),
    ("float8send", T::FLOAT8),
    ("numeric_send", T::NUMERIC),
    ("uuid_send", T::UUID),
    ("date_send", T::DATE),
    ("timestamp_send", T::TIMESTAMP),
    ("timestamptz_send", T::TIMESTAMPTZ),
];

pub(super) fn register(r: &mut Registry) {
    const B: T = T::BYTEA;
    const N: T = T::INT4;
    for (name, ty) in SENDERS {
        r.scalar(name, &[ty], B, |c| {
            let mut bytes = Vec::new();
            c.types[0].write(&c.args[0], Format::Binary, c.env, &mut bytes)?;
            Ok(Value::Bytes(bytes.into()))
        });
    }
    r.scalar("||", &[B, B], B, |c| concatenate(&[c.bytes(0)?, c.bytes(1)?]));
    for name in ["length", "octet_length"] {
        r.scalar(name, &[B], N, |c| Ok((c.bytes(0)?.len() as i64).into()));
    }
    r.scalar("length", &[B, T::NAME], N, |c| Ok((decoded(c)?.chars().count() as i64).into()))
        .stable();
    r.scalar("bit_count", &[B], T::INT8, |c| {
        Ok(c.bytes(0)?.iter().map(|byte| i64::from(byte.count_ones())).sum::<i64>().into())
    });
    for name in ["substring", "substr"] {
        r.scalar(name, &[B, N], B, substring);
        r.scalar(name, &[B, N, N], B, substring);
    }
    r.scalar("overlay", &[B, B, N], B, overlay);
    r.scalar("overlay", &[B, B, N, N], B, overlay);
    r.scalar("position", &[B, B], N, position);
    r.scalar("reverse", &[B], B, |c| Ok(Value::Bytes(c.bytes(0)?.iter().rev().copied().collect())));
    r.scalar("btrim", &[B, B], B, |c| trim(c, true, true));
    r.scalar("ltrim", &[B, B], B, |c| trim(c, true, false));
    r.scalar("rtrim", &[B, B], B, |c| trim(c, false, true));

    r.scalar("get_byte", &[B, N], N, |c| Ok(i64::from(c.bytes(0)?[index(c, 1)?]).into()));
    r.scalar("get_bit", &[B, T::INT8], N, |c| {
        let bit = index(c, 8)?;
        Ok(i64::from(c.bytes(0)?[bit / 8] >> (bit % 8) & 1).into())
    });
    r.scalar("set_byte", &[B, N, N], B, |c| set_bits(c, index(c, 1)?, u8::MAX, c.int(2)? as u8));
    r.scalar("set_bit", &[B, T::INT8, N], B, |c| match (index(c, 8)?, c.int(2)?) {
        (bit, new @ (0 | 1)) => set_bits(c, bit / 8, 1 << (bit % 8), (new as u8) << (bit % 8)),
        _ => bail!(INVALID_PARAMETER_VALUE, "new bit must be 0 or 1"),
    });

    r.scalar("encode", &[B, T::TEXT], T::TEXT, encode);
    r.scalar("decode", &[T::TEXT; 2], B, decode);
    r.scalar("convert_from", &[B, T::NAME], T::TEXT, |c| decoded(c).map(Value::from)).stable();
    r.scalar("convert_to", &[T::TEXT, T::NAME], B, |c| encoded(c.str(0)?, charset(c, 1)?)).stable();
    r.scalar("convert", &[B, T::NAME, T::NAME], B, |c| encoded(&decoded(c)?, charset(c, 2)?))
        .stable();
    r.scalar("pg_client_encoding", &[], T::NAME, |c| Ok(c.env.client_encoding().name().into()))
        .stable();
    r.scalar("getdatabaseencoding", &[], T::NAME, |_| Ok(Charset::UTF8.name().into())).stable();
    r.scalar("pg_char_to_encoding", &[T::NAME], T::INT4, |c| {
        Ok(Charset::named(c.str(0)?).map_or(-1, Charset::number).into())
    })
    .stable();
    r.scalar("pg_encoding_to_char", &[T::INT4], T::NAME, |c| {
        let number = c.int(0)? as i32;
        Ok(Charset::all().find(|known| known.number() == number).map_or("", Charset::name).into())
    })
    .stable();

    for ty in [B, T::TEXT] {
        r.scalar("md5", &[ty], T::TEXT, |c| Ok(format!("{:x}", md5::compute(c.octets(0)?)).into()));
    }
    r.scalar("sha224", &[B], B, digest::<Sha224>);
    r.scalar("sha256", &[B], B, digest::<Sha256>);
    r.scalar("sha384", &[B], B, digest::<Sha384>);
    r.scalar("sha512", &[B], B, digest::<Sha512>);
    r.scalar("crc32", &[B], T::INT8, |c| Ok(crc32fast::hash(c.bytes(0)?).into()));
}

fn concatenate(parts: &[&[u8]]) -> Result<Value> {
    check_size(parts.iter().map(|part| part.len()).sum())?;
    Ok(parts.concat().into())
}

fn substring(call: &Call) -> Result<Value> {
    let bytes = call.bytes(0)?;
    let range = substring_range(call)?;
    Ok(bytes[range.start.min(bytes.len())..range.end.min(bytes.len())].into())
}

fn overlay(call: &Call) -> Result<Value> {
    let (bytes, new) = (call.bytes(0)?, call.bytes(1)?);
    let (start, end) = overlay_range(call, new.len() as i64)?;
    concatenate(&[&bytes[..start.min(bytes.len())], new, &bytes[end.min(bytes.len())..]])
}

fn position(call: &Call) -> Result<Value> {
    Ok(memchr::memmem::find(call.bytes(0)?, call.bytes(1)?).map_or(0, |at| at as i64 + 1).into())
}

fn trim(call: &Call, at_start: bool, at_end: bool) -> Result<Value> {
    let bytes = call.bytes(0)?;
    let mut is_trimmed = [false; 256];
    call.bytes(1)?.iter().for_each(|&byte| is_trimmed[usize::from(byte)] = true);
    let is_trimmed = |byte: &&u8| is_trimmed[usize::from(**byte)];
    let bytes = &bytes[if at_start { bytes.iter().take_while(is_trimmed).count() } else { 0 }..];
    let dropped = if at_end { bytes.iter().rev().take_while(is_trimmed).count() } else { 0 };
    Ok(bytes[..bytes.len() - dropped].into())
}

/// Checks the second argument, an index of which there are `per_byte` to a byte.
fn index(call: &Call, per_byte: i64) -> Result<usize> {
    let index = call.int(1)?;
    let last = call.bytes(0)?.len() as i64 * per_byte - 1;
    if !(0..=last).contains(&index) {
        bail!(ARRAY_SUBSCRIPT_ERROR, "index {index} out of valid range, 0..{last}");
    }
    Ok(index as usize)
}

fn set_bits(call: &Call, at: usize, mask: u8, bits: u8) -> Result<Value> {
    let mut bytes = call.bytes(0)?.to_vec();
    bytes[at] = bytes[at] & !mask | bits;
    Ok(bytes.into())
}

fn digest<D: Digest>(call: &Call) -> Result<Value> {
    Ok(D::digest(call.bytes(0)?)[..].into())
}

fn unrecognized(name: &str) -> Error {
    err!(INVALID_PARAMETER_VALUE, "unrecognized encoding: \"{name}\"")
}

fn encode(call: &Call) -> Result<Value> {
    let bytes = call.bytes(0)?;
    let mut text = String::new();
    let encode_line: fn(&[u8], &mut String) = match call.str(1)?.to_ascii_lowercase().as_str() {
        "hex" => {
            |line, text| text.extend(line.iter().flat_map(|&byte| hex_digits(byte).map(char::from)))
        }
        "base64" => |line, text| {
            BASE64.encode_string(line, text);
            text.extend((line.len() == BASE64_LINE / 4 * 3).then_some('\n'));
        },
        "escape" => |line, text| {
            line.iter().for_each(|&byte| match byte {
                0 | 0x80.. => text.push_str(&format!("\\{byte:03o}")),
                b'\\' => text.push_str(r"\\"),
                _ => text.push(byte.into()),
            });
        },
        _ => return Err(unrecognized(call.str(1)?)),
    };
    for line in bytes.chunks(BASE64_LINE / 4 * 3) {
        encode_line(line, &mut text);
        check_size(text.len())?;
    }
    Ok(text.into())
}

fn decode(call: &Call) -> Result<Value> {
    let text = call.str(0)?;
    match call.str(1)?.to_ascii_lowercase().as_str() {
        "hex" => from_hex(text),
        "escape" => unescape(text.as_bytes()),
        "base64" => from_base64(text),
        _ => Err(unrecognized(call.str(1)?)),
    }
    .map(Value::from)
}

/// As in PostgreSQL, space is skipped, and the spare bits of the last digit can be anything.
fn from_base64(text: &str) -> Result<Vec<u8>> {
    use base64::engine::general_purpose::{GeneralPurpose, PAD};
    const LENIENT: GeneralPurpose =
        GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
    let digits = text.replace([' ', '\t', '\n', '\r'], "");
    LENIENT.decode(digits).map_err(|error| {
        err!(INVALID_PARAMETER_VALUE, "invalid base64 sequence").with_detail(error.to_string())
    })
}

fn charset(call: &Call, position: usize) -> Result<Charset> {
    let name = call.str(position)?;
    Charset::named(name)
        .ok_or_else(|| err!(INVALID_PARAMETER_VALUE, "invalid encoding name \"{name}\""))
}

fn decoded(call: &Call) -> Result<String> {
    charset(call, 1)?.decode(call.bytes(0)?).map(String::from)
}

fn encoded(text: &str, charset: Charset) -> Result<Value> {
    let bytes = charset.encode(text)?;
    check_size(bytes.len()).map(|()| Value::from(&*bytes))
}
