//! `lquery`: a pattern for a whole path, such as `top.*{1,2}.!a|b@`.

use std::fmt;

use super::word::{Scanner, Word};
use super::{LEVELS_MAX, check_levels};
use crate::bail;
use crate::env::Env;
use crate::error::Result;
use crate::locale::Locale;

/// The words are counted too, since each takes many times the memory of its text.
const WORDS_MAX: usize = 1 << 20;

/// What PostgreSQL can store, so that a dump restores there.
const LEVEL_BYTES_MAX: usize = 65_535 - 16;

pub(crate) struct Pattern<'a>(Vec<Level<'a>>);

/// What a run of labels must be like.
struct Level<'a> {
    /// A label must match one of these. `*` has none, and is negated.
    words: Vec<Word<'a>>,
    is_negated: bool,
    /// The least and the greatest number of labels, unless that is exactly one.
    count: Option<(usize, usize)>,
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a str, locale: Locale) -> Result<Pattern<'a>> {
        if text.matches('|').count() >= WORDS_MAX {
            bail!(PROGRAM_LIMIT_EXCEEDED, "lquery has too many variants");
        }
        let mut scanner = Scanner::new("lquery", text, locale);
        let mut levels = vec![Level::parse(&mut scanner)?];
        while !scanner.is_done() {
            scanner.expect('.')?;
            levels.push(Level::parse(&mut scanner)?);
            check_levels("lquery items", levels.len())?;
        }
        Ok(Pattern(levels))
    }

    /// Returns the labels that every matching path starts with.
    pub fn first_labels(&self) -> Vec<&'a str> {
        let only = |level: &Level<'a>| match level {
            Level { words, is_negated: false, count: None } if words.len() == 1 => {
                words[0].as_label()
            }
            _ => None,
        };
        self.0.iter().map_while(only).collect()
    }

    /// Keeps every place in the path at which the levels so far can end, so it never backtracks.
    pub fn matches(&self, labels: &[&str], env: &dyn Env) -> Result<bool> {
        let mut ends = vec![0];
        for level in &self.0 {
            let (least, most) = level.count.unwrap_or((1, 1));
            let mut next: Vec<usize> = Vec::new();
            // The labels from `start` up to this one all fit the level.
            let mut reach = 0;
            for start in ends {
                reach = reach.max(start);
                while reach < labels.len().min(start + most) && level.admits(labels[reach], env)? {
                    reach += 1;
                }
                let first = next.last().map_or(0, |last| last + 1).max(start + least);
                next.extend(first..=reach);
            }
            ends = next;
        }
        Ok(ends.last() == Some(&labels.len()))
    }
}

impl<'a> Level<'a> {
    fn parse(scanner: &mut Scanner<'a>) -> Result<Level<'a>> {
        if scanner.eat('*') {
            let count = count(scanner)?.or(Some((0, LEVELS_MAX)));
            return Ok(Level { words: Vec::new(), is_negated: true, count });
        }
        let is_negated = scanner.eat('!');
        let mut words = vec![scanner.word()?];
        while scanner.eat('|') {
            words.push(scanner.word()?);
        }
        if words.iter().map(Word::stored_bytes).sum::<usize>() > LEVEL_BYTES_MAX {
            bail!(PROGRAM_LIMIT_EXCEEDED, "lquery level is too large");
        }
        Ok(Level { words, is_negated, count: count(scanner)? })
    }

    fn admits(&self, label: &str, env: &dyn Env) -> Result<bool> {
        env.check()?;
        for word in &self.words {
            if word.matches(label, env.locale())? {
                return Ok(!self.is_negated);
            }
        }
        Ok(self.is_negated)
    }
}

fn count(scanner: &mut Scanner) -> Result<Option<(usize, usize)>> {
    if !scanner.eat('{') {
        return Ok(None);
    }
    let least = limit(scanner)?;
    let most = match least {
        _ if scanner.eat(',') => limit(scanner)?.unwrap_or(LEVELS_MAX),
        Some(exact) => exact,
        None => return Err(scanner.unexpected()),
    };
    let least = least.unwrap_or(0);
    if least > most {
        bail!(
            SYNTAX_ERROR,
            "lquery syntax error: low limit ({least}) is greater than high limit ({most})"
        );
    }
    scanner.expect('}').map(|()| Some((least, most)))
}

fn limit(scanner: &mut Scanner) -> Result<Option<usize>> {
    let digits = scanner.take(|c| c.is_ascii_digit());
    match digits.parse() {
        _ if digits.is_empty() => Ok(None),
        Ok(limit @ ..=LEVELS_MAX) => Ok(Some(limit)),
        _ => bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "lquery syntax error: limit ({digits}) exceeds the maximum allowed ({LEVELS_MAX})"
        ),
    }
}

impl fmt::Display for Pattern<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.iter().map(Level::to_string).collect::<Vec<_>>().join("."))
    }
}

impl fmt::Display for Level<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words: Vec<_> = self.words.iter().map(Word::to_string).collect();
        let sign = if words.is_empty() {
            "*"
        } else if self.is_negated {
            "!"
        } else {
            ""
        };
        write!(f, "{sign}{}", words.join("|"))?;
        match self.count {
            None => Ok(()),
            Some((least, most)) if least == most => write!(f, "{{{least}}}"),
            Some((0, LEVELS_MAX)) if words.is_empty() => Ok(()),
            Some((0, LEVELS_MAX)) => f.write_str("{,}"),
            Some((0, most)) => write!(f, "{{,{most}}}"),
            Some((least, LEVELS_MAX)) => write!(f, "{{{least},}}"),
            Some((least, most)) => write!(f, "{{{least},{most}}}"),
        }
    }
}
