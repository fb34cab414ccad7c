//! The regular-expression match operators.
//!
//! A pattern is translated piece by piece for the `regex` crate. Only syntax that is known to mean
//! the same there is let through; the rest, such as back references and look-around, is refused.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::str::Chars;

use regex::{Regex, RegexBuilder};

use super::{Call, Registry};
use crate::{Error, Result, Type as T, err};

pub(super) fn register(r: &mut Registry) {
    for ty in [T::TEXT, T::BPCHAR, T::NAME] {
        r.scalar("~", &[ty, T::TEXT], T::BOOL, |c| Ok(is_match(c, Case::Exact)?.into()));
        r.scalar("!~", &[ty, T::TEXT], T::BOOL, |c| Ok((!is_match(c, Case::Exact)?).into()));
        r.scalar("~*", &[ty, T::TEXT], T::BOOL, |c| Ok(is_match(c, Case::Ignored)?.into()));
        r.scalar("!~*", &[ty, T::TEXT], T::BOOL, |c| Ok((!is_match(c, Case::Ignored)?).into()));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Exact,
    Ignored,
}

const CACHED_MAX: usize = 16;
const REPEAT_MAX: u32 = 255;

thread_local! {
    /// The patterns compiled last, newest first: a query uses the same few for every row.
    static CACHE: RefCell<VecDeque<(String, Case, Regex)>> = RefCell::default();
}

fn is_match(call: &Call, case: Case) -> Result<bool> {
    let (text, pattern) = (call.str(0)?, call.str(1)?);
    CACHE.with_borrow_mut(|cache| {
        if let Some((.., regex)) = cache.iter().find(|entry| entry.0 == pattern && entry.1 == case)
        {
            return Ok(regex.is_match(text));
        }
        let translated = Translator { input: pattern.chars(), case }.translate()?;
        let regex = RegexBuilder::new(&translated)
            .dot_matches_new_line(true)
            .build()
            .map_err(|_| invalid("regular expression is too complex"))?;
        let found = regex.is_match(text);
        cache.truncate(CACHED_MAX - 1);
        cache.push_front((pattern.into(), case, regex));
        Ok(found)
    })
}

fn invalid(reason: &str) -> Error {
    err!(INVALID_REGULAR_EXPRESSION, "invalid regular expression: {reason}")
}

fn unsupported(syntax: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("\"{syntax}\" in a regular expression"))
}

struct Translator<'a> {
    input: Chars<'a>,
    case: Case,
}

/// What an escape, or one item in brackets, matches.
enum Item {
    Char(char),
    /// One of the `regex` crate's ASCII classes, which are those of the C locale.
    Class(String),
}

impl Translator<'_> {
    fn translate(mut self) -> Result<String> {
        if self.input.as_str().starts_with("***") {
            return Err(unsupported("***"));
        }
        let unbalanced = || invalid("parentheses () not balanced");
        let mut out = String::new();
        let mut depth = 0_usize;
        let mut can_repeat = false;
        while let Some(c) = self.input.next() {
            let is_quantifier = matches!(c, '*' | '+' | '?')
                || (c == '{' && self.input.as_str().starts_with(|c: char| c.is_ascii_digit()));
            match c {
                _ if is_quantifier && !can_repeat => {
                    return Err(invalid("quantifier operand invalid"));
                }
                _ if is_quantifier => {
                    out += &if c == '{' { self.bounds()? } else { c.into() };
                    // Greed changes what matches, but not whether anything does.
                    self.eat("?");
                }
                '(' if self.eat("?") && !self.eat(":") => return Err(unsupported("(?")),
                '(' => {
                    depth += 1;
                    out += "(?:";
                }
                ')' => {
                    depth = depth.checked_sub(1).ok_or_else(unbalanced)?;
                    out.push(c);
                }
                '^' | '$' | '|' | '.' => out.push(c),
                '[' => out += &self.brackets()?,
                _ => {
                    let item = if c == '\\' { self.escape()? } else { Item::Char(c) };
                    out += &format!("[{}]", self.members(item));
                }
            }
            can_repeat = !is_quantifier && !matches!(c, '(' | '^' | '$' | '|');
        }
        if depth == 0 { Ok(out) } else { Err(unbalanced()) }
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.input.as_str().strip_prefix(prefix).map(|rest| self.input = rest.chars()).is_some()
    }

    fn take_until(&mut self, end: &str) -> Option<&str> {
        let (taken, rest) = self.input.as_str().split_once(end)?;
        self.input = rest.chars();
        Some(taken)
    }

    fn bounds(&mut self) -> Result<String> {
        let bounds = self.take_until("}").ok_or_else(|| invalid("braces {} not balanced"))?;
        let count = |text: &str| {
            text.parse::<u32>().ok().filter(|&n| n <= REPEAT_MAX && !text.starts_with('+'))
        };
        let (min, max) = bounds.split_once(',').unwrap_or((bounds, bounds));
        match (count(min), count(max)) {
            (Some(min), None) if max.is_empty() => Ok(format!("{{{min},}}")),
            (Some(min), Some(max)) if min <= max => Ok(format!("{{{min},{max}}}")),
            _ => Err(invalid("invalid repetition count(s)")),
        }
    }

    fn escape(&mut self) -> Result<Item> {
        let class = |name| Item::Class(format!("[:{name}:]"));
        Ok(match self.input.next().ok_or_else(|| invalid("invalid escape \\ sequence"))? {
            'd' => class("digit"),
            'D' => class("^digit"),
            's' => class("space"),
            'S' => class("^space"),
            'w' => class("word"),
            'W' => class("^word"),
            'n' => Item::Char('\n'),
            'r' => Item::Char('\r'),
            't' => Item::Char('\t'),
            c if c.is_alphanumeric() => return Err(unsupported(format!("\\{c}"))),
            c => Item::Char(c),
        })
    }

    fn brackets(&mut self) -> Result<String> {
        let negation = if self.eat("^") { "^" } else { "" };
        let mut members = String::new();
        // A bracket that comes first is a member.
        while members.is_empty() || !self.eat("]") {
            let is_dash = !members.is_empty() && self.input.as_str().starts_with('-');
            if is_dash && !self.input.as_str().starts_with("-]") {
                return Err(invalid("invalid character range"));
            }
            let first = self.bracket_item()?;
            members += &if !self.input.as_str().starts_with("-]") && self.eat("-") {
                match (first, self.bracket_item()?) {
                    (Item::Char(first), Item::Char(last)) if first <= last => {
                        self.range(first, last)
                    }
                    _ => return Err(invalid("invalid character range")),
                }
            } else {
                self.members(first)
            };
        }
        Ok(format!("[{negation}{members}]"))
    }

    fn bracket_item(&mut self) -> Result<Item> {
        let unbalanced = || invalid("brackets [] not balanced");
        match self.input.next().ok_or_else(unbalanced)? {
            '\\' => self.escape(),
            '[' if self.eat(".") || self.eat("=") => Err(unsupported("[.x.] or [=x=]")),
            '[' if self.eat(":") => {
                let case = self.case;
                match self.take_until(":]").ok_or_else(unbalanced)? {
                    "lower" | "upper" if case == Case::Ignored => {
                        Ok(Item::Class("[:alpha:]".into()))
                    }
                    name @ ("alnum" | "alpha" | "ascii" | "blank" | "digit" | "graph" | "lower"
                    | "print" | "punct" | "space" | "upper" | "word" | "xdigit") => {
                        Ok(Item::Class(format!("[:{name}:]")))
                    }
                    name @ ("<" | ">" | "cntrl") => Err(unsupported(format!("[:{name}:]"))),
                    _ => Err(invalid("invalid character class")),
                }
            }
            c => Ok(Item::Char(c)),
        }
    }

    /// An item as it is written inside brackets.
    fn members(&self, item: Item) -> String {
        match item {
            Item::Char(c) => self.range(c, c),
            Item::Class(class) => class,
        }
    }

    /// Case is folded here because the `regex` crate would also fold letters outside ASCII.
    fn range(&self, first: char, last: char) -> String {
        let mut members = format!("{}-{}", first.escape_unicode(), last.escape_unicode());
        if self.case == Case::Ignored {
            for letter in (first..=last.min('z')).filter(char::is_ascii_alphabetic) {
                members.extend([letter.to_ascii_lowercase(), letter.to_ascii_uppercase()]);
            }
        }
        members
    }
}
