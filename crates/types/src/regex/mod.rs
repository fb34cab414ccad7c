//! PostgreSQL's regular expressions.
//!
//! They differ from Perl's, and so from the `regex` crate's, in which match they choose. A whole
//! expression takes the longest match at the earliest position, or the shortest if its first
//! quantifier is lazy. Only then is that match divided among the parts, from left to right.
//!
//! So the crate is asked only whether and where a match starts, which it answers fastest. The
//! rest, with back references and look-around, is worked out on an automaton of Tarn's own.

mod automaton;
mod finder;
mod matcher;
mod parse;
mod positions;
mod tree;

use crate::locale::{Ctype, Locale};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use automaton::Automaton;
use finder::Finder;
use matcher::Matcher;

use crate::env::Env;
use crate::error::{Error, Result};
use crate::{bail, err};

/// Where the whole match lies, and then each group, in bytes.
pub(crate) type Captures = Vec<Option<Range<usize>>>;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Options {
    pub ignores_case: bool,
    /// `.` and `[^x]` do not match a newline.
    pub stops_at_newline: bool,
    /// `^` and `$` also match at a newline.
    pub anchors_at_newline: bool,
    /// Space and comments are ignored.
    pub is_expanded: bool,
    pub is_literal: bool,
    pub ctype: Ctype,
}

impl Options {
    /// Returns the simplest classes that do for one search. Those of ASCII are much faster.
    pub fn ctype_for(locale: Locale, text: &str, pattern: &str) -> Ctype {
        let may_name_more = || ["\\u", "\\U", "\\x"].iter().any(|escape| pattern.contains(escape));
        match locale.ctype() {
            Ctype::Simple if pattern.is_ascii() && text.is_ascii() && !may_name_more() => {
                Ctype::Ascii
            }
            ctype => ctype,
        }
    }

    /// Applies a flag, and returns whether it is one.
    pub fn set(&mut self, flag: char) -> Result<bool> {
        match flag {
            'c' | 'i' => self.ignores_case = flag == 'i',
            't' | 'x' => self.is_expanded = flag == 'x',
            'm' | 'n' | 'p' | 's' | 'w' => {
                self.stops_at_newline = matches!(flag, 'm' | 'n' | 'p');
                self.anchors_at_newline = matches!(flag, 'm' | 'n' | 'w');
            }
            'q' => self.is_literal = true,
            'b' | 'e' => bail!(
                FEATURE_NOT_SUPPORTED,
                "the regular expression option \"{flag}\" is not supported yet"
            ),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn invalid(reason: &str) -> Error {
    err!(INVALID_REGULAR_EXPRESSION, "invalid regular expression: {reason}")
}

fn too_complex() -> Error {
    invalid("regular expression is too complex")
}

pub(crate) struct Regex {
    automaton: Automaton,
    groups: usize,
    ctype: Ctype,
    /// The same pattern for the `regex` crate, if that crate can express it.
    finder: Option<Finder>,
}

/// The crate cannot be cancelled while it compiles, so it is not given longer patterns than this.
const FINDER_BYTES_MAX: usize = 4096;
const CACHED_MAX: usize = 16;
/// A larger automaton takes megabytes, and stays cached only until another is made.
const LASTING_STEPS_MAX: usize = 5000;

thread_local! {
    /// The patterns compiled last, newest first: a query uses the same few for every row.
    static CACHE: RefCell<VecDeque<(String, Options, Arc<Regex>)>> = RefCell::default();
}

impl Regex {
    pub fn cached(pattern: &str, options: Options) -> Result<Arc<Regex>> {
        CACHE.with_borrow_mut(|cache| {
            if let Some((.., regex)) =
                cache.iter().find(|(text, flags, _)| text == pattern && *flags == options)
            {
                return Ok(regex.clone());
            }
            let (tree, groups) = parse::parse(pattern, options)?;
            let automaton = Automaton::new(&tree)?;
            let mut translation = String::new();
            let finder = (pattern.len() <= FINDER_BYTES_MAX)
                .then(|| tree.translate(options.ctype, &mut translation))
                .flatten()
                .and_then(|()| Finder::new(&translation, automaton.steps.len()));
            let regex = Arc::new(Regex { automaton, groups, ctype: options.ctype, finder });
            cache.retain(|(.., regex)| regex.automaton.steps.len() <= LASTING_STEPS_MAX);
            cache.truncate(CACHED_MAX - 1);
            cache.push_front((pattern.into(), options, regex.clone()));
            Ok(regex)
        })
    }

    pub fn groups(&self) -> usize {
        self.groups
    }

    pub fn is_match(&self, text: &str, env: &dyn Env) -> Result<bool> {
        match &self.finder {
            Some(finder) => finder.is_match(text, env),
            None => Ok(self.find(text, 0, env)?.is_some()),
        }
    }

    /// The first match that starts at the byte `from` or later.
    pub fn find(&self, text: &str, from: usize, env: &dyn Env) -> Result<Option<Captures>> {
        let mut matcher = Matcher::new(&self.automaton, self.groups, self.ctype, text, env);
        if let Some(finder) = &self.finder {
            return finder
                .start(text, from, env)?
                .map_or(Ok(None), |start| matcher.match_at(start));
        }
        // The automaton takes a back reference for any text that its group could match, so it may
        // find false matches. As in PostgreSQL, the search goes on after the first end of each
        // false match, unless that leaves nothing of the text.
        let mut from = from;
        while let Some(end) = matcher.first_end(from)? {
            let mut starts = (from..=end).filter(|&at| text.is_char_boundary(at));
            if let Some(found) = starts.find_map(|start| matcher.match_at(start).transpose()) {
                return found.map(Some);
            }
            from = text.ceil_char_boundary(end + 1);
            if from == text.len() {
                break;
            }
        }
        Ok(None)
    }
}
