//! Finding the token that starts at a place. Places are offsets in bytes.
//!
//! A word may turn out to be the start of a host, an address or a path. Each such reading is tried
//! in turn, and the first that fits wins.

use super::TokenKind::{self, *};
use super::markup;
use crate::env::Env;
use crate::syntax::is_space;

/// A kind of token, and where it ends.
type Found = (TokenKind, usize);

/// Whether `a@b.cd` is an address depends on whether `b.cd` starts another. This ends the regress.
const ADDRESSES_MAX: u8 = 3;

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    pub text: &'a str,
    pub env: &'a dyn Env,
}

/// What a word consists of. Each class includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Ascii,
    Letters,
    Digits,
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

fn starts_file_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl Scanner<'_> {
    /// Text has no zero character, so that stands for its end.
    fn peek(self, at: usize) -> char {
        self.text[at..].chars().next().unwrap_or('\0')
    }

    pub fn after(self, at: usize) -> usize {
        at + self.peek(at).len_utf8()
    }

    pub fn run(self, at: usize, test: impl Fn(char) -> bool) -> usize {
        self.text[at..].find(|c| !test(c)).map_or(self.text.len(), |length| at + length)
    }

    fn is_letter(self, c: char) -> bool {
        if c.is_ascii() { c.is_ascii_alphabetic() } else { self.env.is_letter(c) != Some(false) }
    }

    /// Whether a character is a letter, or a mark that may follow one.
    fn is_in_word(self, c: char) -> bool {
        self.is_letter(c) || !c.is_ascii() && self.env.is_mark(c)
    }

    /// Finds any token but a tag. A URL is found as its host.
    pub fn token(self, at: usize) -> Found {
        let found = match self.peek(at) {
            c if is_digit(c) || self.is_letter(c) => Some(self.alphanumeric(at, 0)),
            '-' | '+' => self.signed(at),
            '&' => markup::entity(&self.text[at..]).map(|length| (Entity, at + length)),
            '~' | '/' | '.' => self.file(at),
            _ => None,
        };
        let is_blank = |c| !"<-+&/".contains(c) && !is_digit(c) && !self.is_letter(c);
        found.unwrap_or_else(|| (Blank, self.run(self.after(at), is_blank)))
    }

    /// `depth` counts the addresses that this token would be the host of.
    fn alphanumeric(self, start: usize, depth: u8) -> Found {
        let is_number = is_digit(self.peek(start));
        let at = self.run(start, |c| if is_number { is_digit(c) } else { c.is_ascii_alphabetic() });
        let next = self.peek(at);
        let exponent = || self.exponent(at).filter(|_| is_number);
        if let Some(found) = exponent().or_else(|| self.host(start, depth)) {
            return found;
        }
        if is_digit(next) || self.is_in_word(next) {
            return self.word(start, depth);
        }
        let longer = match next {
            '.' if is_number => self.fraction(at),
            '.' => self.extension(at),
            '-' if !is_number => self.compound(at, Class::Ascii),
            ':' if !is_number && self.text[at..].starts_with("://") => Some((Protocol, at + 3)),
            '/' => self.file(at),
            _ => None,
        };
        longer.unwrap_or((if is_number { Unsigned } else { AsciiWord }, at))
    }

    /// Takes letters and digits.
    fn letters(self, start: usize) -> (Class, usize) {
        let end = self.run(start, |c| is_digit(c) || self.is_in_word(c));
        let class = match &self.text[start..end] {
            word if word.contains(is_digit) => Class::Digits,
            word if word.is_ascii() => Class::Ascii,
            _ => Class::Letters,
        };
        (class, end)
    }

    /// Finds a word that has more than ASCII letters.
    fn word(self, start: usize, depth: u8) -> Found {
        let (class, at) = self.letters(start);
        let longer = match (self.peek(at), class) {
            ('-', _) => self.compound(at, class),
            ('@', Class::Digits) => self.email(at, depth),
            ('/', Class::Digits) => self.file(at),
            ('.', Class::Digits) => self.extension(at),
            _ => None,
        };
        longer.unwrap_or((if class == Class::Digits { NumWord } else { Word }, at))
    }

    /// Takes one part of a hyphenated word. A number alone is none.
    fn part_letters(self, at: usize) -> Option<(Class, usize)> {
        let digits_end = self.run(at, is_digit);
        let next = self.peek(digits_end);
        (self.is_letter(next) || digits_end > at && self.is_in_word(next)).then(|| self.letters(at))
    }

    /// Goes on from the first hyphen of a word.
    fn compound(self, hyphen: usize, mut class: Class) -> Option<Found> {
        let mut at = hyphen;
        while self.peek(at) == '-'
            && let Some((own, end)) = self.part_letters(at + 1)
        {
            class = class.max(own);
            at = end;
        }
        (at > hyphen).then_some(([AsciiCompound, Compound, NumCompound][class as usize], at))
    }

    /// Finds the next part of a hyphenated word, or the hyphen before it.
    pub fn part(self, at: usize) -> Option<Found> {
        if self.peek(at) == '-' {
            let next = self.peek(at + 1);
            return (is_digit(next) || self.is_in_word(next)).then_some((Blank, at + 1));
        }
        let (class, end) = self.part_letters(at)?;
        Some(([AsciiPart, Part, NumPart][class as usize], end))
    }

    /// Takes a sign, which is ASCII, and at least one digit after it.
    fn digits_after(self, at: usize, sign: char) -> Option<usize> {
        (self.peek(at) == sign && is_digit(self.peek(at + 1))).then(|| self.run(at + 1, is_digit))
    }

    fn signed(self, sign: usize) -> Option<Found> {
        let at = self.digits_after(sign, self.peek(sign))?;
        Some(match self.fraction(at).or_else(|| self.exponent(at)) {
            Some((Version, _)) => (Blank, sign + 1),
            longer => longer.unwrap_or((Signed, at)),
        })
    }

    fn fraction(self, point: usize) -> Option<Found> {
        let at = self.digits_after(point, '.')?;
        match std::iter::successors(self.digits_after(at, '.'), |&at| self.digits_after(at, '.'))
            .last()
        {
            Some(end) => Some((Version, end)),
            None => self.exponent(at).or(Some((Decimal, at))),
        }
    }

    fn exponent(self, at: usize) -> Option<Found> {
        let letter = Some(self.peek(at)).filter(|c| matches!(c, 'e' | 'E'))?;
        let signed = || self.digits_after(at + 1, '+').or(self.digits_after(at + 1, '-'));
        Some((Scientific, self.digits_after(at, letter).or_else(signed)?))
    }

    /// Finds an address, or else the longest host. Its last label is two letters or more.
    fn host(self, start: usize, depth: u8) -> Option<Found> {
        let mut longest = None;
        let mut label = start;
        loop {
            let at = self.run(label, |c| c.is_ascii_alphanumeric());
            if at == label {
                return longest;
            }
            if label > start
                && self.peek(label - 1) == '.'
                && at - label >= 2
                && !self.text[label..at].contains(is_digit)
            {
                longest = Some((Host, self.digits_after(at, ':').unwrap_or(at)));
            }
            match self.peek(at) {
                '.' | '-' | '_' => label = at + 1,
                '@' => return self.email(at, depth).or(longest),
                _ => return longest,
            }
        }
    }

    fn email(self, sign: usize, depth: u8) -> Option<Found> {
        if depth == ADDRESSES_MAX || !self.peek(sign + 1).is_ascii_alphanumeric() {
            return None;
        }
        let (kind, end) = self.alphanumeric(sign + 1, depth + 1);
        (kind == Host).then_some((Email, end))
    }

    /// Returns the end of the path that follows a host.
    pub fn url_path(self, at: usize) -> Option<usize> {
        let is_in_url = |c: char| c.is_ascii_graphic() && !"\"<>\\^`{|}".contains(c);
        (self.peek(at) == '/' && is_in_url(self.peek(at + 1))).then(|| self.run(at, is_in_url))
    }

    /// Goes on from a dot after a word, as in a file's name.
    fn extension(self, dot: usize) -> Option<Found> {
        self.longest_path(dot + 1, PathState::Extension)
    }

    /// Goes on from a slash, or starts at a tilde or a dot.
    fn file(self, at: usize) -> Option<Found> {
        let state = match self.peek(at) {
            '/' => PathState::Slash,
            '~' => PathState::Tilde,
            _ => PathState::FirstDot,
        };
        self.longest_path(at + 1, state)
    }

    fn longest_path(self, start: usize, mut state: PathState) -> Option<Found> {
        use PathState::*;
        let mut longest = None;
        for at in start.. {
            let c = self.peek(at);
            if state == Name || state == TwoDots && (c == '/' || c == '\0' || is_space(c)) {
                longest = Some((File, at));
            }
            state = match (state, c) {
                (Name | Slash | Tilde | Dot | Extension, _) if starts_file_name(c) => Name,
                (Name, '-') => Name,
                (Name, '.') => Extension,
                (Name | Tilde | Dot | FirstDot | TwoDots, '/') => Slash,
                (Slash, '.') => Dot,
                (Slash, '~') => Tilde,
                (Dot | FirstDot, '.') => TwoDots,
                _ => break,
            };
        }
        longest
    }
}

/// What a path has last had.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PathState {
    Name,
    /// A dot after a name.
    Extension,
    Slash,
    Tilde,
    /// A dot after a slash.
    Dot,
    FirstDot,
    TwoDots,
}
