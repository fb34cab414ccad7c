//! Code points, escapes and normal forms.

use unicode_normalization::UnicodeNormalization;

use crate::error::Result;
use crate::function::{Call, Registry};
use crate::size::check_size;
use crate::ty::Type as T;
use crate::value::Value;
use crate::{bail, err};

pub(super) fn register(r: &mut Registry) {
    r.scalar("ascii", &[T::TEXT], T::INT4, |c| {
        Ok(c.str(0)?.chars().next().map_or(0, u32::from).into())
    });
    r.scalar("chr", &[T::INT4], T::TEXT, chr);
    r.scalar("unistr", &[T::TEXT], T::TEXT, unescape);
    r.scalar("normalize", &[T::TEXT; 2], T::TEXT, |c| normalize(c).map(Value::from))
        .defaults(&["NFC"]);
    r.scalar("is_normalized", &[T::TEXT; 2], T::BOOL, |c| Ok((normalize(c)? == c.str(0)?).into()))
        .defaults(&["NFC"]);
}

fn normalize(call: &Call) -> Result<String> {
    let text = call.str(0)?;
    let chars: &mut dyn Iterator<Item = char> = match call.str(1)?.to_ascii_uppercase().as_str() {
        "NFC" => &mut text.nfc(),
        "NFD" => &mut text.nfd(),
        "NFKC" => &mut text.nfkc(),
        "NFKD" => &mut text.nfkd(),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid normalization form: {}", call.str(1)?),
    };
    let mut out = String::new();
    for c in chars {
        out.push(c);
        check_size(out.len())?;
    }
    Ok(out)
}

fn unescape(call: &Call) -> Result<Value> {
    let mut rest = call.str(0)?;
    let mut units = Vec::new();
    while let Some((before, after)) = rest.split_once('\\') {
        units.extend(before.encode_utf16());
        let digits = match after.as_bytes().first() {
            Some(b'\\') => {
                units.push(b'\\'.into());
                rest = &after[1..];
                continue;
            }
            Some(b'u') => 1..5,
            Some(b'+') => 1..7,
            Some(b'U') => 1..9,
            _ => 0..4,
        };
        let code = after.get(digits.clone()).filter(|code| !code.starts_with('+'));
        match code.and_then(|code| u32::from_str_radix(code, 16).ok()) {
            None => bail!(SYNTAX_ERROR, "invalid Unicode escape"),
            Some(unit @ 1..0x1_0000) => units.push(unit as u16),
            Some(code) => match char::from_u32(code).filter(|_| code != 0) {
                Some(c) => units.extend_from_slice(c.encode_utf16(&mut [0; 2])),
                None => bail!(INVALID_PARAMETER_VALUE, "invalid Unicode code point: {code:04X}"),
            },
        }
        rest = &after[digits.end..];
    }
    let text = String::from_utf16(&units)
        .map_err(|_| err!(SYNTAX_ERROR, "invalid Unicode surrogate pair"))?;
    Ok((text + rest).into())
}

fn chr(call: &Call) -> Result<Value> {
    let code = call.int(0)?;
    match (code, char::from_u32(code as u32)) {
        (..0, _) => bail!(INVALID_PARAMETER_VALUE, "character number must be positive"),
        (0, _) => bail!(PROGRAM_LIMIT_EXCEEDED, "null character not permitted"),
        (_, Some(c)) => Ok(c.to_string().into()),
        (0x11_0000.., _) => {
            bail!(PROGRAM_LIMIT_EXCEEDED, "requested character too large for encoding: {code}")
        }
        _ => bail!(PROGRAM_LIMIT_EXCEEDED, "requested character not valid for encoding: {code}"),
    }
}
