//! Reading labels, and the words that match them in a query.

use std::borrow::Cow;
use std::fmt;

use crate::ascii::is_space;
use crate::error::{Error, Result};
use crate::locale::{Ctype, Locale};
use crate::{bail, err};

const LABEL_CHARS_MAX: usize = 1000;

pub(super) struct Scanner<'a> {
    type_name: &'static str,
    text: &'a str,
    rest: &'a str,
    locale: Locale,
}

impl<'a> Scanner<'a> {
    pub fn new(type_name: &'static str, text: &'a str, locale: Locale) -> Scanner<'a> {
        Scanner { type_name, text, rest: text, locale }
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn eat(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, symbol: char) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn take(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    pub fn skip_spaces(&mut self) {
        self.take(is_space);
    }

    pub fn unexpected(&self) -> Error {
        let name = self.type_name;
        if self.is_done() {
            return err!(SYNTAX_ERROR, "{name} syntax error")
                .with_detail("Unexpected end of input.");
        }
        let position = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        err!(SYNTAX_ERROR, "{name} syntax error at character {position}")
    }

    pub fn label(&mut self) -> Result<&'a str> {
        let knows_unicode = self.locale.ctype() != Ctype::Ascii;
        let label = self.take(|c| {
            c.is_ascii_alphanumeric()
                || matches!(c, '_' | '-')
                || (knows_unicode && c.is_alphanumeric())
        });
        match label.chars().count() {
            0 => Err(self.unexpected()),
            1..=LABEL_CHARS_MAX => Ok(label),
            _ => bail!(NAME_TOO_LONG, "label string is too long"),
        }
    }

    pub fn word(&mut self) -> Result<Word<'a>> {
        let text = self.label()?;
        let flags = self.take(|c| matches!(c, '%' | '@' | '*'));
        Ok(Word {
            text,
            is_split: flags.contains('%'),
            ignores_case: flags.contains('@'),
            is_prefix: flags.contains('*'),
        })
    }
}

pub(super) struct Word<'a> {
    text: &'a str,
    /// Whether each of its parts between underscores may match any such part of a label.
    is_split: bool,
    ignores_case: bool,
    is_prefix: bool,
}

impl<'a> Word<'a> {
    /// Returns the label that the word matches, if it matches only one.
    pub fn as_label(&self) -> Option<&'a str> {
        (!self.is_split && !self.ignores_case && !self.is_prefix).then_some(self.text)
    }

    /// The room that the word takes in PostgreSQL.
    pub fn stored_bytes(&self) -> usize {
        8 + self.text.len().next_multiple_of(8)
    }

    pub fn matches(&self, label: &str, locale: Locale) -> Result<bool> {
        let (word, label): (Cow<str>, Cow<str>) = match self.ignores_case {
            true => (locale.lower(self.text)?.into(), locale.lower(label)?.into()),
            false => (self.text.into(), label.into()),
        };
        let fits = |word: &str, label: &str| {
            if self.is_prefix { label.starts_with(word) } else { label == word }
        };
        if !self.is_split {
            return Ok(fits(&word, &label));
        }
        let mut parts = word.split('_').filter(|part| !part.is_empty());
        Ok(parts.all(|part| label.split('_').any(|other| fits(part, other))))
    }
}

impl fmt::Display for Word<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let flag = |is_set, flag| if is_set { flag } else { "" };
        write!(
            f,
            "{}{}{}{}",
            self.text,
            flag(self.is_split, "%"),
            flag(self.ignores_case, "@"),
            flag(self.is_prefix, "*")
        )
    }
}
