//! Backslashes in the strings and names of a path.

use crate::error::{Error, Result};
use crate::{bail, err};

/// Takes what follows a backslash, and returns the character that it stands for.
pub(super) fn take(text: &mut &str) -> Result<char> {
    let mut chars = text.chars();
    let first = chars.next().ok_or_else(|| syntax("unexpected end after backslash"))?;
    *text = chars.as_str();
    let code = match first {
        'b' => 8,
        't' => 9,
        'n' => 10,
        'v' => 11,
        'f' => 12,
        'r' => 13,
        'x' => {
            hexadecimal(text, 2).ok_or_else(|| syntax("invalid hexadecimal character sequence"))?
        }
        'u' => code_point(text)?,
        other => other.into(),
    };
    match char::from_u32(code) {
        Some('\0') => bail!(UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence"),
        Some(c) => Ok(c),
        None => Err(syntax("invalid Unicode code point")),
    }
}

fn syntax(fault: &str) -> Error {
    err!(SYNTAX_ERROR, "{fault} in jsonpath input")
}

fn hexadecimal(text: &mut &str, length: usize) -> Option<u32> {
    let (digits, rest) = text.split_at_checked(length)?;
    *text = rest;
    u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// Reads what follows `\u`, and the second half of a surrogate pair.
fn code_point(text: &mut &str) -> Result<u32> {
    let unpaired = || {
        err!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type jsonpath")
            .with_detail("Unicode surrogates must come in pairs.")
    };
    match code_unit(text)? {
        high @ 0xD800..0xDC00 => {
            *text = text.strip_prefix("\\u").ok_or_else(unpaired)?;
            let low @ 0xDC00..0xE000 = code_unit(text)? else { return Err(unpaired()) };
            Ok(0x10000 + ((high & 0x3FF) << 10 | low & 0x3FF))
        }
        0xDC00..0xE000 => Err(unpaired()),
        code => Ok(code),
    }
}

fn code_unit(text: &mut &str) -> Result<u32> {
    let code = match text.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
        Some((mut digits, rest)) if digits.len() <= 6 => {
            *text = rest;
            let length = digits.len();
            hexadecimal(&mut digits, length)
        }
        _ => hexadecimal(text, 4),
    };
    code.ok_or_else(|| syntax("invalid Unicode escape sequence"))
}
