//! The tokens of a body, and a position among them.

use std::ops::Range;

use pg_query::NodeEnum;
use pg_query::protobuf::{KeywordKind, Token as Scanned};
use tarn_types::{Error, Result};

use super::syntax_error;
use crate::parse::{child, contents, literal, malformed, parse, scan_tokens};

const NAME_BYTES_MAX: usize = 63;

/// The keywords that no variable can be named by without quotes.
const RESERVED: [&str; 24] = [
    "all", "begin", "by", "case", "declare", "else", "end", "execute", "for", "foreach", "from",
    "if", "in", "into", "loop", "not", "null", "or", "strict", "then", "to", "using", "when",
    "while",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Word,
    String,
    Other,
}

struct Token {
    kind: Kind,
    span: Range<usize>,
    line: u32,
}

pub(super) struct Tokens<'a> {
    source: &'a str,
    tokens: Vec<Token>,
    /// The position of the next token.
    pub next: usize,
}

impl<'a> Tokens<'a> {
    pub fn scan(source: &'a str) -> Result<Tokens<'a>> {
        let scanned = scan_tokens(source).map_err(|error| match error {
            pg_query::Error::Scan(message) => syntax_error(message),
            other => syntax_error(other),
        })?;
        let mut tokens = Vec::new();
        let mut line = 1;
        let mut counted = 0;
        for token in scanned {
            let kind = match token.token() {
                Scanned::SqlComment | Scanned::CComment => continue,
                Scanned::Ident | Scanned::Param => Kind::Word,
                Scanned::Sconst | Scanned::Usconst => Kind::String,
                _ if token.keyword_kind() != KeywordKind::NoKeyword => Kind::Word,
                _ => Kind::Other,
            };
            let span = token.start as usize..token.end as usize;
            let passed = source.get(counted..span.start).ok_or_else(malformed)?;
            source.get(span.clone()).ok_or_else(malformed)?;
            line += passed.matches('\n').count() as u32;
            counted = span.start;
            tokens.push(Token { kind, span, line });
        }
        Ok(Tokens { source, tokens, next: 0 })
    }

    pub fn is_at_end(&self) -> bool {
        self.next >= self.tokens.len()
    }

    pub fn line(&self) -> u32 {
        self.tokens.get(self.next).or(self.tokens.last()).map_or(1, |token| token.line)
    }

    /// Returns the text of the tokens in a range of positions.
    pub fn text(&self, range: Range<usize>) -> &'a str {
        match self.tokens.get(range) {
            Some(tokens @ [first, ..]) => {
                &self.source[first.span.start..tokens[tokens.len() - 1].span.end]
            }
            _ => "",
        }
    }

    /// Returns whether the token at a position is this keyword or symbol.
    pub fn is_at(&self, position: usize, wanted: &str) -> bool {
        self.text(position..position + 1).eq_ignore_ascii_case(wanted)
    }

    pub fn is(&self, wanted: &str) -> bool {
        self.is_at(self.next, wanted)
    }

    pub fn is_any(&self, wanted: &[&str]) -> bool {
        wanted.iter().any(|wanted| self.is(wanted))
    }

    pub fn accept(&mut self, wanted: &str) -> bool {
        let is_there = self.is(wanted);
        self.next += usize::from(is_there);
        is_there
    }

    pub fn accept_any<'w>(&mut self, wanted: &[&'w str]) -> Option<&'w str> {
        wanted.iter().copied().find(|wanted| self.accept(wanted))
    }

    pub fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.accept(wanted) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn unexpected(&self) -> Error {
        self.error("syntax error")
    }

    pub fn error(&self, message: &str) -> Error {
        match self.text(self.next..self.next + 1) {
            "" => syntax_error(format_args!("{message} at end of input")),
            token => syntax_error(format_args!("{message} at or near \"{token}\"")),
        }
    }

    /// Returns the name that the token at a position spells, if it is a word or a parameter.
    fn name_at(&self, position: usize) -> Option<String> {
        self.tokens.get(position).filter(|token| token.kind == Kind::Word)?;
        let text = self.text(position..position + 1);
        let mut name = match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(quoted) => quoted.replace("\"\"", "\""),
            None => text.to_ascii_lowercase(),
        };
        name.truncate(name.floor_char_boundary(NAME_BYTES_MAX));
        Some(name)
    }

    pub fn mentions(&self, name: &str) -> bool {
        (0..self.tokens.len()).any(|position| self.name_at(position).is_some_and(|own| own == name))
    }

    pub fn is_word(&self) -> bool {
        self.name_at(self.next).is_some() && !self.is_any(&RESERVED)
    }

    /// Reads a word that is not reserved.
    pub fn word(&mut self) -> Result<String> {
        let name = self.name_at(self.next).filter(|_| self.is_word());
        let name = name.ok_or_else(|| self.unexpected())?;
        self.next += 1;
        Ok(name)
    }

    /// Returns the parts of the dotted name that comes next, and does not pass it.
    pub fn peek_path(&self) -> Vec<String> {
        let mut path = Vec::from_iter(self.name_at(self.next).filter(|_| self.is_word()));
        while let (false, dot) = (path.is_empty(), self.next + 2 * path.len())
            && self.is_at(dot - 1, ".")
            && let Some(name) = self.name_at(dot)
        {
            path.push(name);
        }
        path
    }

    /// Passes the first parts of a dotted name.
    pub fn skip_path(&mut self, parts: usize) {
        self.next += (2 * parts).saturating_sub(1);
    }

    /// Reads a string constant, if one comes next.
    pub fn string(&mut self) -> Result<Option<String>> {
        if self.tokens.get(self.next).is_none_or(|token| token.kind != Kind::String) {
            return Ok(None);
        }
        let statements = parse(&format!("SELECT {}", self.text(self.next..self.next + 1)))?;
        self.next += 1;
        let Some(NodeEnum::SelectStmt(select)) = statements.first().map(|first| &first.tree) else {
            return Err(malformed());
        };
        let target = contents!(select.target_list.first().ok_or_else(malformed)?, ResTarget)?;
        literal(child(&target.val)?).map(Some)
    }

    /// Reads up to one of `ends` outside parentheses, and returns the text before it.
    pub fn text_until(&mut self, ends: &[&str], noun: &str) -> Result<&'a str> {
        let start = self.next;
        let mut depth = 0_usize;
        while depth > 0 || !self.is_any(ends) {
            match self.text(self.next..self.next + 1) {
                "(" | "[" => depth += 1,
                ")" | "]" if depth > 0 => depth -= 1,
                ")" | "]" => return Err(self.error("mismatched parentheses")),
                ";" | "" if depth > 0 => return Err(self.error("mismatched parentheses")),
                ";" | "" => {
                    let end = ends.first().unwrap_or(&";").to_uppercase();
                    return Err(syntax_error(format_args!(
                        "missing \"{end}\" at end of SQL {noun}"
                    )));
                }
                _ => {}
            }
            self.next += 1;
        }
        match self.text(start..self.next) {
            "" => Err(self.error(&format!("missing {noun}"))),
            text => Ok(text),
        }
    }
}
