//! Making vectors and queries from plain text.

use std::collections::BTreeMap;

use crate::env::Env;
use crate::error::Result;
use crate::language::Config;
use crate::parser::{Token, tokens};
use crate::query::parse::{Builder, plain_operand};
use crate::query::{Node, Operand, Operator, Query};
use crate::syntax::LEXEME_BYTES_MAX;
use crate::vector::{Entry, POSITIONS_MAX, Position, Vector, Weight, check_total};

/// How the text of a query is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueryStyle {
    /// `to_tsquery`: with the operators of `tsquery`.
    Operators,
    /// `plainto_tsquery`: all its words.
    Plain,
    /// `phraseto_tsquery`: its words in their order.
    Phrase,
    /// `websearch_to_tsquery`.
    WebSearch,
}

impl Config {
    /// Calls `visit` with each token, the number of words up to and including it, and its lexeme
    /// if it is a word and no stop word.
    pub(crate) fn analyze<'a>(
        self,
        text: &'a str,
        env: &'a dyn Env,
        mut visit: impl FnMut(Token<'a>, usize, Option<String>) -> Result<()>,
    ) -> Result<()> {
        let mut words = 0;
        for token in tokens(text, env) {
            env.check()?;
            if token.text.len() <= LEXEME_BYTES_MAX {
                let dictionary = self.dictionary_for(token.kind);
                words += usize::from(dictionary.is_some());
                visit(token, words, dictionary.and_then(|found| found.lexeme(token.text, env)))?;
            }
        }
        Ok(())
    }

    pub fn query(self, text: &str, style: QueryStyle, env: &dyn Env) -> Result<Query<'static>> {
        let operator = if style == QueryStyle::Plain { Operator::And } else { Operator::Phrase(1) };
        let expand = |operand: Operand<'static>, builder: &mut Builder| {
            let mut last = None;
            self.analyze(&operand.lexeme, env, |_, position, lexeme| {
                let Some(lexeme) = lexeme else { return Ok(()) };
                let before = last.replace(position);
                for _ in before.map_or(0..0, |before| before + 1..position) {
                    builder.stop_word();
                    builder.push(Node::Binary(operator))?;
                }
                builder.push(Node::Operand(Operand { lexeme: lexeme.into(), ..operand }))?;
                before.map_or(Ok(()), |_| builder.push(Node::Binary(operator)))
            })?;
            if last.is_none() {
                builder.stop_word();
            }
            Ok(())
        };
        match style {
            QueryStyle::Operators => Query::parse_with(text, &expand),
            QueryStyle::WebSearch => Query::parse_web_search(text, &expand),
            QueryStyle::Plain | QueryStyle::Phrase => {
                let mut builder = Builder::default();
                expand(plain_operand(text), &mut builder)?;
                Ok(builder.finish())
            }
        }
    }
}

/// Collects the words of one text or several into a vector.
pub struct Document {
    config: Config,
    lexemes: BTreeMap<String, Vec<Position>>,
    lexeme_bytes: usize,
    /// The last position that is taken.
    position: usize,
}

impl Document {
    pub fn new(config: Config) -> Document {
        Document { config, lexemes: BTreeMap::new(), lexeme_bytes: 0, position: 0 }
    }

    /// Adds a text. A free position follows it, so that no phrase runs on into the next.
    pub fn add(&mut self, text: &str, env: &dyn Env) -> Result<()> {
        let has_lexemes = self.append(text, env)?;
        self.position += usize::from(has_lexemes);
        Ok(())
    }

    /// Adds a text that the next one follows at once. Returns whether it had any lexemes.
    pub fn append(&mut self, text: &str, env: &dyn Env) -> Result<bool> {
        let start = self.position;
        let mut has_lexemes = false;
        self.config.analyze(text, env, |_, words, lexeme| {
            self.position = start + words;
            let Some(lexeme) = lexeme else { return Ok(()) };
            has_lexemes = true;
            let length = lexeme.len();
            let positions = self.lexemes.entry(lexeme).or_default();
            self.lexeme_bytes += if positions.is_empty() { length } else { 0 };
            if positions.len() < POSITIONS_MAX - 1 {
                positions.push(Position::new(self.position, Weight::D));
            }
            check_total(self.lexeme_bytes)
        })?;
        Ok(has_lexemes)
    }

    pub fn finish(self) -> Vector<'static> {
        let entries = self.lexemes.into_iter();
        Vector::new(
            entries.map(|(lexeme, positions)| Entry { lexeme: lexeme.into(), positions }).collect(),
        )
    }
}
