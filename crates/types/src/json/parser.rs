//! JSON's grammar. It is Tarn's own because `json` needs each part's original text, and `jsonb`
//! exact numbers.

use compact_str::CompactString;

use crate::err;
use crate::error::{Error, Result};
use crate::value::JsonKind;
use crate::value::jsonb::check_depth;

pub(super) struct Parser<'a> {
    text: &'a str,
    /// The next token, which is empty at the end of the text.
    token: &'a str,
    /// Where the next token starts, and where the previous token ended.
    start: usize,
    previous_end: usize,
    depth: usize,
}

fn invalid(detail: impl Into<String>) -> Error {
    err!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type json").with_detail(detail)
}

fn invalid_token(token: &str) -> Error {
    invalid(format!("Token \"{token}\" is invalid."))
}

impl<'a> Parser<'a> {
    /// Applies `read` to a text that must hold exactly one value.
    pub fn run<T>(text: &'a str, read: impl FnOnce(&mut Parser<'a>) -> Result<T>) -> Result<T> {
        let mut parser = Parser { text, token: "", start: 0, previous_end: 0, depth: 0 };
        parser.advance()?;
        let result = read(&mut parser)?;
        if parser.token.is_empty() { Ok(result) } else { Err(parser.expected("end of input")) }
    }

    /// Reads the item of a valid array or object that follows the bracket or the item that ends at
    /// `place`, and moves past it. Returns its key in quotes, and its value.
    pub fn item_at(text: &'a str, place: &mut usize) -> Result<Option<(Option<&'a str>, &'a str)>> {
        let mut parser = Parser { text, token: "", start: *place, previous_end: 0, depth: 1 };
        parser.advance()?;
        if matches!(parser.advance()?, "]" | "}") || matches!(parser.token, "]" | "}") {
            return Ok(None);
        }
        let key = text.starts_with('{').then(|| parser.key(false)).transpose()?;
        let value = parser.skip()?;
        *place = parser.previous_end;
        Ok(Some((key, value)))
    }

    /// The kind of the value that comes next.
    pub fn kind(&self) -> Result<JsonKind> {
        kind_of(self.token).ok_or_else(|| self.expected("JSON value"))
    }

    /// Takes the next token.
    pub fn advance(&mut self) -> Result<&'a str> {
        self.previous_end = self.start + self.token.len();
        let rest = self.text[self.previous_end..].trim_start_matches([' ', '\t', '\n', '\r']);
        self.start = self.text.len() - rest.len();
        Ok(std::mem::replace(&mut self.token, first_token(rest)?))
    }

    /// Passes over a value, and returns its text.
    pub fn skip(&mut self) -> Result<&'a str> {
        let start = self.start;
        if self.kind()?.is_scalar() {
            return self.advance();
        }
        self.items(|parser, _| parser.skip().map(drop))?;
        Ok(&self.text[start..self.previous_end])
    }

    /// Reads an array or an object. `read` must take one value, and is given its key in quotes.
    pub fn items(
        &mut self,
        mut read: impl FnMut(&mut Self, Option<&'a str>) -> Result<()>,
    ) -> Result<()> {
        self.depth += 1;
        check_depth(self.depth)?;
        let is_object = self.advance()? == "{";
        let end = if is_object { "}" } else { "]" };
        let mut is_first = true;
        while self.token != end {
            if !is_first {
                self.require(",", if is_object { r#""," or "}""# } else { r#""," or "]""# })?;
            }
            let key = is_object.then(|| self.key(is_first)).transpose()?;
            read(self, key)?;
            is_first = false;
        }
        self.depth -= 1;
        self.advance().map(drop)
    }

    fn key(&mut self, is_first: bool) -> Result<&'a str> {
        if !self.token.starts_with('"') {
            return Err(self.expected(if is_first { r#"string or "}""# } else { "string" }));
        }
        let key = self.advance()?;
        self.require(":", r#"":""#).map(|()| key)
    }

    fn require(&mut self, token: &str, what: &str) -> Result<()> {
        if self.token == token { self.advance().map(drop) } else { Err(self.expected(what)) }
    }

    fn expected(&self, what: &str) -> Error {
        match self.token {
            "" => invalid("The input string ended unexpectedly."),
            token => invalid(format!("Expected {what}, but found \"{token}\".")),
        }
    }
}

/// The kind of the value that starts with this valid token.
pub(super) fn kind_of(token: &str) -> Option<JsonKind> {
    Some(match token.as_bytes().first()? {
        b'n' => JsonKind::Null,
        b'"' => JsonKind::String,
        b'-' | b'0'..=b'9' => JsonKind::Number,
        b't' | b'f' => JsonKind::Boolean,
        b'[' => JsonKind::Array,
        b'{' => JsonKind::Object,
        _ => return None,
    })
}

fn first_token(text: &str) -> Result<&str> {
    let bytes = text.as_bytes();
    let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_' || !byte.is_ascii();
    let word_end = |from: usize| from + bytes[from..].iter().take_while(in_word).count();
    match bytes.first() {
        None => Ok(""),
        Some(b'{' | b'}' | b'[' | b']' | b',' | b':') => Ok(&text[..1]),
        Some(b'"') => string_token(text),
        Some(b'-' | b'0'..=b'9') => match number_length(bytes) {
            Ok(length) if word_end(length) == length => Ok(&text[..length]),
            Ok(length) | Err(length) => Err(invalid_token(&text[..word_end(length)])),
        },
        Some(_) => match &text[..word_end(0).max(1)] {
            word @ ("null" | "true" | "false") => Ok(word),
            word => Err(invalid_token(word)),
        },
    }
}

/// The length of the number that starts the bytes, or how far it got before going wrong.
fn number_length(bytes: &[u8]) -> Result<usize, usize> {
    let digits = |from: usize| match bytes[from..].iter().take_while(|b| b.is_ascii_digit()).count()
    {
        0 => Err(from),
        count => Ok(from + count),
    };
    let first = usize::from(bytes[0] == b'-');
    let mut end = if bytes.get(first) == Some(&b'0') { first + 1 } else { digits(first)? };
    if bytes.get(end) == Some(&b'.') {
        end = digits(end + 1)?;
    }
    match bytes[end..] {
        [b'e' | b'E', b'+' | b'-', ..] => digits(end + 2),
        [b'e' | b'E', ..] => digits(end + 1),
        _ => Ok(end),
    }
}

fn string_token(text: &str) -> Result<&str> {
    let mut end = 1;
    loop {
        end += match text.as_bytes()[end..] {
            [] | [b'\\'] => return Err(invalid_token(text)),
            [b'"', ..] => return Ok(&text[..=end]),
            [control @ ..b' ', ..] => {
                return Err(invalid(format!(
                    "Character with value {control:#04x} must be escaped."
                )));
            }
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', ..] if code_unit(&text[end..]).is_some() => 6,
            [b'\\', b'u', ..] => {
                return Err(invalid("\"\\u\" must be followed by four hexadecimal digits."));
            }
            [b'\\', ..] => {
                let escape: String = text[end..].chars().take(2).collect();
                return Err(invalid(format!("Escape sequence \"{escape}\" is invalid.")));
            }
            _ => 1,
        };
    }
}

/// Reads a leading `\uXXXX`.
fn code_unit(text: &str) -> Option<u16> {
    let digits = text.strip_prefix("\\u")?.get(..4).filter(|digits| !digits.starts_with('+'))?;
    u16::from_str_radix(digits, 16).ok()
}

/// The characters that a valid string token stands for.
pub(super) fn unquote(token: &str) -> Result<CompactString> {
    let mut rest = &token[1..token.len() - 1];
    let mut text = CompactString::default();
    while let Some(at) = rest.find('\\') {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        let (c, length) = match rest.as_bytes()[1] {
            b'b' => ('\u{8}', 2),
            b'f' => ('\u{c}', 2),
            b'n' => ('\n', 2),
            b'r' => ('\r', 2),
            b't' => ('\t', 2),
            b'u' => unicode_escape(rest).map(|c| (c, 6 * c.len_utf16()))?,
            other => (other.into(), 2),
        };
        text.push(c);
        rest = &rest[length..];
    }
    text.push_str(rest);
    Ok(text)
}

fn unicode_escape(text: &str) -> Result<char> {
    let units = code_unit(text).into_iter().chain(code_unit(&text[6..]));
    match char::decode_utf16(units).next() {
        Some(Ok('\0')) => {
            Err(err!(UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence")
                .with_detail("\\u0000 cannot be converted to text."))
        }
        Some(Ok(c)) => Ok(c),
        _ => Err(invalid("Unicode low surrogate must follow a high surrogate.")),
    }
}
