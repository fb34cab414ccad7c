//! A parsed regular expression.

use crate::locale::Ctype;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// One of Unicode's classes takes kilobytes to write, and the crate cannot be cancelled.
const TRANSLATION_BYTES_MAX: usize = 128 << 10;

#[derive(Clone)]
pub(super) enum Node {
    Char(Class),
    Anchor(Anchor),
    Look {
        is_ahead: bool,
        is_negated: bool,
        body: Box<Node>,
    },
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    /// `{m}` has no preference of its own.
    Repeat {
        body: Box<Node>,
        min: u32,
        max: Option<u32>,
        prefers: Option<Length>,
    },
    /// Parentheses, with their number if they capture.
    Group(Option<usize>, Box<Node>),
    BackReference {
        group: usize,
        ignores_case: bool,
    },
}

/// Which of several possible matches a part wants.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Length {
    Longest,
    Shortest,
}

#[derive(Clone, Copy)]
pub(super) enum Anchor {
    TextStart,
    TextEnd,
    LineStart,
    LineEnd,
    WordStart,
    WordEnd,
    WordEdge,
    NotWordEdge,
}

/// A set of characters.
#[derive(Clone, Default)]
pub(super) struct Class {
    /// In rising order, and apart.
    pub ranges: Arc<[RangeInclusive<char>]>,
    pub is_negated: bool,
}

impl Class {
    pub fn contains(&self, c: char) -> bool {
        let first = self.ranges.partition_point(|range| *range.end() < c);
        self.ranges.get(first).is_some_and(|range| range.contains(&c)) != self.is_negated
    }
}

impl Anchor {
    pub fn holds(self, text: &str, at: usize, ctype: Ctype) -> bool {
        let before = text[..at].chars().next_back();
        let after = text[at..].chars().next();
        let in_word =
            |next: Option<char>| next.is_some_and(|c| ctype.is_alphanumeric(c) || c == '_');
        match self {
            Anchor::TextStart => before.is_none(),
            Anchor::TextEnd => after.is_none(),
            Anchor::LineStart => matches!(before, None | Some('\n')),
            Anchor::LineEnd => matches!(after, None | Some('\n')),
            Anchor::WordStart => !in_word(before) && in_word(after),
            Anchor::WordEnd => in_word(before) && !in_word(after),
            Anchor::WordEdge => in_word(before) != in_word(after),
            Anchor::NotWordEdge => in_word(before) == in_word(after),
        }
    }
}

impl Node {
    /// The length that the node prefers: that of its first part with a preference.
    pub fn prefers(&self) -> Option<Length> {
        match self {
            Node::Choice(_) => Some(Length::Longest),
            Node::Sequence(items) => items.iter().find_map(Node::prefers),
            Node::Repeat { max: Some(0), .. } => None,
            Node::Repeat { body, prefers, .. } => prefers.or_else(|| body.prefers()),
            Node::Group(_, body) => body.prefers(),
            _ => None,
        }
    }

    /// Whether this or any part of it, outside look-around, passes a test.
    pub fn any(&self, test: &impl Fn(&Node) -> bool) -> bool {
        test(self)
            || match self {
                Node::Sequence(items) | Node::Choice(items) => {
                    items.iter().any(|item| item.any(test))
                }
                Node::Repeat { max: Some(0), .. } => false,
                Node::Repeat { body, .. } | Node::Group(_, body) => body.any(test),
                _ => false,
            }
    }

    /// Writes an expression for the `regex` crate that matches the same strings, if there is one.
    pub fn translate(&self, ctype: Ctype, out: &mut String) -> Option<()> {
        match self {
            Node::Look { .. } | Node::BackReference { .. } => return None,
            // The crate would also match this anchor inside a character.
            Node::Anchor(Anchor::NotWordEdge) => return None,
            Node::Anchor(Anchor::WordStart | Anchor::WordEnd | Anchor::WordEdge)
                if ctype != Ctype::Ascii =>
            {
                return None;
            }
            Node::Char(_) if out.len() > TRANSLATION_BYTES_MAX => return None,
            Node::Anchor(anchor) => out.push_str(
                [r"\A", r"\z", "(?m:^)", "(?m:$)", r"(?-u:\<)", r"(?-u:\>)", r"(?-u:\b)"]
                    [*anchor as usize],
            ),
            Node::Char(class) => {
                out.push_str(if class.is_negated { "[^" } else { "[" });
                for range in class.ranges.iter() {
                    out.extend(range.start().escape_unicode().chain(['-']));
                    out.extend(range.end().escape_unicode());
                }
                out.push(']');
            }
            Node::Sequence(items) => {
                items.iter().try_for_each(|item| item.translate(ctype, out))?
            }
            Node::Choice(branches) => {
                for (index, branch) in branches.iter().enumerate() {
                    out.extend((index > 0).then_some('|'));
                    branch.translate(ctype, out)?;
                }
            }
            Node::Repeat { body, min, max, .. } => {
                body.translate(ctype, out)?;
                let max = max.map(|max| max.to_string()).unwrap_or_default();
                // Only the start of a match is wanted, so the search should stop as soon as it can.
                out.push_str(&format!("{{{min},{max}}}?"));
            }
            Node::Group(_, body) => {
                out.push_str("(?:");
                body.translate(ctype, out)?;
                out.push(')');
            }
        }
        Some(())
    }
}
