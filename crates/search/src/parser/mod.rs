//! The default parser, which cuts text into tokens.
//!
//! A URL and a hyphenated word each come whole, and then again in parts.

mod markup;
mod scan;

use self::scan::Scanner;
use crate::env::Env;

macro_rules! kinds {
    ($($kind:ident $alias:literal $description:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum TokenKind {
            $($kind,)*
        }

        impl TokenKind {
            pub const ALL: &[TokenKind] = &[$(TokenKind::$kind,)*];

            pub fn alias(self) -> &'static str {
                [$($alias,)*][self as usize]
            }

            pub fn description(self) -> &'static str {
                [$($description,)*][self as usize]
            }
        }
    };
}

kinds! {
    AsciiWord "asciiword" "Word, all ASCII",
    Word "word" "Word, all letters",
    NumWord "numword" "Word, letters and digits",
    Email "email" "Email address",
    Url "url" "URL",
    Host "host" "Host",
    Scientific "sfloat" "Scientific notation",
    Version "version" "Version number",
    NumPart "hword_numpart" "Hyphenated word part, letters and digits",
    Part "hword_part" "Hyphenated word part, all letters",
    AsciiPart "hword_asciipart" "Hyphenated word part, all ASCII",
    Blank "blank" "Space symbols",
    Tag "tag" "XML tag",
    Protocol "protocol" "Protocol head",
    NumCompound "numhword" "Hyphenated word, letters and digits",
    AsciiCompound "asciihword" "Hyphenated word, all ASCII",
    Compound "hword" "Hyphenated word, all letters",
    UrlPath "url_path" "URL path",
    File "file" "File or path name",
    Decimal "float" "Decimal notation",
    Signed "int" "Signed integer",
    Unsigned "uint" "Unsigned integer",
    Entity "entity" "XML entity",
}

impl TokenKind {
    /// Its number in `ts_token_type`.
    pub fn id(self) -> i32 {
        self as i32 + 1
    }

    fn is_compound(self) -> bool {
        matches!(self, Self::NumCompound | Self::AsciiCompound | Self::Compound)
    }

    /// Whether the next tokens repeat its text.
    pub(crate) fn has_parts(self) -> bool {
        self.is_compound() || self == Self::Url
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
}

/// What the parser looks for at its place.
#[derive(Clone, Copy)]
enum Expected {
    Anything,
    Parts,
    Host { end: usize, path_end: usize },
    UrlPath { end: usize },
}

pub fn tokens<'a>(text: &'a str, env: &'a dyn Env) -> impl Iterator<Item = Token<'a>> {
    let scanner = Scanner { text, env };
    let mut at = 0;
    let mut expected = Expected::Anything;
    let mut is_in_script = false;
    std::iter::from_fn(move || {
        if at == text.len() {
            return None;
        }
        let (kind, end) = match std::mem::replace(&mut expected, Expected::Anything) {
            Expected::Host { end, path_end } => {
                expected = Expected::UrlPath { end: path_end };
                (TokenKind::Host, end)
            }
            Expected::UrlPath { end } => (TokenKind::UrlPath, end),
            Expected::Parts if let Some(part) = scanner.part(at) => {
                expected = Expected::Parts;
                part
            }
            _ => match markup::tag(&text[at..], &mut is_in_script) {
                Some(length) => (TokenKind::Tag, at + length),
                None if is_in_script => {
                    (TokenKind::Blank, scanner.run(scanner.after(at), |c| c != '<'))
                }
                None => match scanner.token(at) {
                    (TokenKind::Host, end) if let Some(path_end) = scanner.url_path(end) => {
                        expected = Expected::Host { end, path_end };
                        (TokenKind::Url, path_end)
                    }
                    found => found,
                },
            },
        };
        let token = Token { kind, text: &text[at..end] };
        if kind.is_compound() {
            expected = Expected::Parts;
        }
        if !kind.has_parts() {
            at = end;
        }
        Some(token)
    })
}
