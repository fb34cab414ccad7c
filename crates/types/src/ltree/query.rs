//! `ltxtquery`: a condition on which labels a path has, in any order, such as `a & !(b* | c)`.

use super::word::{Scanner, Word};
use crate::bail;
use crate::env::Env;
use crate::error::Result;
use crate::locale::Locale;

const PARTS_MAX: usize = 10_000;

/// The parts are in postfix order, so that nothing recurses.
pub(crate) struct Query<'a>(Vec<Part<'a>>);

enum Part<'a> {
    Word(Word<'a>),
    Operator(Operator),
}

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Operator {
    Or,
    And,
    Not,
}

impl<'a> Query<'a> {
    pub fn parse(text: &'a str, locale: Locale) -> Result<Query<'a>> {
        let mut scanner = Scanner::new("ltxtquery", text, locale);
        let mut parts = Vec::new();
        // The operators that lack an operand. `None` is an open parenthesis.
        let mut waiting: Vec<Option<Operator>> = Vec::new();
        let mut wants_operand = true;
        loop {
            scanner.skip_spaces();
            if parts.len() > PARTS_MAX || waiting.len() > 2 * PARTS_MAX {
                bail!(PROGRAM_LIMIT_EXCEEDED, "an ltxtquery can have at most {PARTS_MAX} parts");
            }
            if wants_operand {
                if scanner.eat('!') {
                    waiting.push(Some(Operator::Not));
                } else if scanner.eat('(') {
                    waiting.push(None);
                } else {
                    parts.push(Part::Word(scanner.word()?));
                    wants_operand = false;
                }
                continue;
            }
            let next = [('&', Operator::And), ('|', Operator::Or)]
                .into_iter()
                .find(|(symbol, _)| scanner.eat(*symbol))
                .map(|(_, operator)| operator);
            while let Some(Some(operator)) = waiting.pop_if(|last| last.is_some() && *last >= next)
            {
                parts.push(Part::Operator(operator));
            }
            if next.is_some() {
                waiting.push(next);
                wants_operand = true;
            } else if waiting.pop().is_some() {
                scanner.expect(')')?;
            } else if !scanner.is_done() {
                return Err(scanner.unexpected());
            } else if parts.len() <= PARTS_MAX {
                return Ok(Query(parts));
            }
        }
    }

    pub fn matches(&self, labels: &[&str], env: &dyn Env) -> Result<bool> {
        let mut stack = Vec::new();
        for part in &self.0 {
            env.check()?;
            let mut pop = || stack.pop().unwrap_or(false);
            let truth = match part {
                Part::Word(word) => labels
                    .iter()
                    .map(|label| word.matches(label, env.locale()))
                    .find(|found| *found != Ok(false))
                    .unwrap_or(Ok(false))?,
                Part::Operator(Operator::Not) => !pop(),
                Part::Operator(Operator::And) => pop() & pop(),
                Part::Operator(Operator::Or) => pop() | pop(),
            };
            stack.push(truth);
        }
        Ok(stack == [true])
    }

    /// Writes the query as PostgreSQL does.
    pub fn text(&self) -> String {
        // Each text comes with its outermost operator.
        let mut stack: Vec<(String, Option<Operator>)> = Vec::new();
        for part in &self.0 {
            let mut operand = |outer| match stack.pop().unwrap_or_default() {
                (text, Some(inner)) if inner == Operator::Or || outer == Operator::Not => {
                    format!("( {text} )")
                }
                (text, _) => text,
            };
            let written = match *part {
                Part::Word(ref word) => (word.to_string(), None),
                Part::Operator(not @ Operator::Not) => (format!("!{}", operand(not)), Some(not)),
                Part::Operator(operator) => {
                    let right = operand(operator);
                    (
                        operand(operator)
                            + if operator == Operator::And { " & " } else { " | " }
                            + &right,
                        Some(operator),
                    )
                }
            };
            stack.push(written);
        }
        stack.pop().unwrap_or_default().0
    }
}
