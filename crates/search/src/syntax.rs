//! What the text and binary forms of vectors and queries have in common.

use std::fmt::{self, Write};

use crate::error::{Error, Result, bail, err};

/// The most bytes in a lexeme.
pub(crate) const LEXEME_BYTES_MAX: usize = 2046;
/// The most bytes of lexemes and positions in a vector, and of lexemes in a query.
pub(crate) const TOTAL_BYTES_MAX: usize = (1 << 20) - 1;

pub(crate) fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

/// A place in the text form of a vector or a query.
pub(crate) struct Cursor<'a> {
    type_name: &'static str,
    pub text: &'a str,
    pub rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(type_name: &'static str, text: &'a str) -> Cursor<'a> {
        Cursor { type_name, text, rest: text }
    }

    pub fn error(&self) -> Error {
        err!(Syntax, "syntax error in {}: \"{}\"", self.type_name, self.text)
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn take_if(&mut self, test: impl Fn(char) -> bool) -> Option<char> {
        let c = self.peek().filter(|&c| test(c))?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    pub fn eat(&mut self, wanted: char) -> bool {
        self.take_if(|c| c == wanted).is_some()
    }

    pub fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !test(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Skips white space, and returns whether anything follows.
    pub fn has_more(&mut self) -> bool {
        self.take_while(is_space);
        !self.rest.is_empty()
    }

    /// Reads a lexeme. Without quotes it runs up to a space, a colon or a character that `ends` it.
    pub fn lexeme(&mut self, ends: fn(char) -> bool) -> Result<String> {
        let is_quoted = self.eat('\'');
        let mut lexeme = String::new();
        loop {
            let goes_on =
                |c| is_quoted || !(is_space(c) || ends(c) || c == ':' && !lexeme.is_empty());
            match self.take_if(goes_on) {
                Some('\\') => match self.take_if(|_| true) {
                    Some(c) => lexeme.push(c),
                    None => bail!(Syntax, "there is no escaped character: \"{}\"", self.text),
                },
                Some('\'') if is_quoted && !self.eat('\'') => break,
                Some(c) => lexeme.push(c),
                None if is_quoted => return Err(self.error()),
                None => break,
            }
        }
        if lexeme.is_empty() { Err(self.error()) } else { Ok(lexeme) }
    }
}

pub(crate) fn write_quoted(lexeme: &str, out: &mut fmt::Formatter) -> fmt::Result {
    out.write_char('\'')?;
    for c in lexeme.chars() {
        if matches!(c, '\'' | '\\') {
            out.write_char(c)?;
        }
        out.write_char(c)?;
    }
    out.write_char('\'')
}

/// What is left of a stored or a binary form.
pub(crate) struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.take().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_be_bytes)
    }

    /// Takes bytes up to a zero, and the zero.
    pub fn terminated(&mut self) -> Option<&'a [u8]> {
        let length = self.0.iter().position(|&byte| byte == 0)?;
        self.0.split_off(..=length).map(|taken| &taken[..length])
    }
}
