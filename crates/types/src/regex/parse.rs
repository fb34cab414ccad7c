//! The syntax of "advanced" regular expressions.

use crate::locale::{Ranges, complement};

use super::tree::{Anchor, Class, Length, Node};
use super::{Options, invalid, too_complex};
use crate::ascii::is_space;
use crate::error::{Error, Result};

const REPEAT_MAX: u32 = 255;
/// The tree is walked by recursion.
const DEPTH_MAX: usize = 64;
const PATTERN_BYTES_MAX: usize = 1 << 20;

/// Returns the tree and the number of its capturing groups.
pub(super) fn parse(pattern: &str, options: Options) -> Result<(Node, usize)> {
    if pattern.len() > PATTERN_BYTES_MAX {
        return Err(too_complex());
    }
    let mut parser = Parser {
        rest: pattern,
        options,
        closed: Vec::new(),
        depth: 0,
        in_look: false,
        class_ranges: 0,
    };
    if !options.is_literal {
        parser.prefixes()?;
    }
    if parser.options.is_literal {
        return Ok((Node::Sequence(parser.rest.chars().map(|c| parser.literal(c)).collect()), 0));
    }
    let tree = parser.choice()?;
    if parser.rest.is_empty() { Ok((tree, parser.closed.len())) } else { Err(unbalanced()) }
}

fn unbalanced() -> Error {
    invalid("parentheses () not balanced")
}

fn bad_escape() -> Error {
    invalid("invalid escape \\ sequence")
}

/// The least and the most rounds, and which of them is preferred.
type Quantifier = (u32, Option<u32>, Option<Length>);
/// One of Unicode's classes has hundreds of ranges, so a short pattern could take much memory.
const CLASS_RANGES_MAX: usize = 1 << 20;

/// What an escape, or one item in brackets, matches.
enum Item {
    Char(char),
    Class(Ranges),
}

struct Parser<'a> {
    rest: &'a str,
    options: Options,
    /// For each capturing group so far, whether it has ended.
    closed: Vec<bool>,
    depth: usize,
    in_look: bool,
    /// How many ranges the named classes have had so far.
    class_ranges: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn take_until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    /// Takes up to `most` digits, if there are `least`.
    fn number(&mut self, radix: u32, least: usize, most: usize) -> Option<u32> {
        let length = self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        u32::from_str_radix(digits, radix).ok().filter(|_| length >= least)
    }

    fn prefixes(&mut self) -> Result<()> {
        if self.eat("***=") {
            self.options.is_literal = true;
            return Ok(());
        }
        self.eat("***:");
        if self.rest.strip_prefix("(?").is_some_and(|rest| rest.starts_with(char::is_alphabetic)) {
            let invalid = || invalid("invalid embedded option");
            for flag in self.take_until(")").ok_or_else(invalid)?[2..].chars() {
                self.options.set(flag)?.then_some(()).ok_or_else(invalid)?;
            }
        }
        Ok(())
    }

    fn skip_comments(&mut self) {
        loop {
            if self.options.is_expanded {
                self.rest = self.rest.trim_start_matches(is_space);
            }
            let end = match self.options.is_expanded && self.eat("#") {
                true => "\n",
                false if self.eat("(?#") => ")",
                false => return,
            };
            self.rest = self.rest.split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    fn choice(&mut self) -> Result<Node> {
        let mut branches = vec![self.sequence()?];
        while self.eat("|") {
            branches.push(self.sequence()?);
        }
        Ok(if branches.len() == 1 { branches.remove(0) } else { Node::Choice(branches) })
    }

    fn sequence(&mut self) -> Result<Node> {
        let mut items = Vec::new();
        loop {
            self.skip_comments();
            if self.rest.is_empty() || self.rest.starts_with(['|', ')']) {
                return Ok(Node::Sequence(items));
            }
            if self.quantifier()?.is_some() {
                return Err(invalid("quantifier operand invalid"));
            }
            let atom = self.atom()?;
            self.skip_comments();
            let is_constraint = matches!(atom, Node::Anchor(_) | Node::Look { .. });
            items.push(match if is_constraint { None } else { self.quantifier()? } {
                Some((min, max, prefers)) => Node::Repeat { body: atom.into(), min, max, prefers },
                None => atom,
            });
        }
    }

    fn quantifier(&mut self) -> Result<Option<Quantifier>> {
        let (min, max, is_range) = match self.rest.as_bytes() {
            [sign @ (b'*' | b'+' | b'?'), ..] => {
                self.next();
                ((*sign == b'+').into(), (*sign == b'?').then_some(1), true)
            }
            [b'{', b'0'..=b'9', ..] => {
                self.next();
                let min = self.number(10, 1, usize::MAX).unwrap_or(u32::MAX);
                let is_range = self.eat(",");
                let max = if is_range { self.number(10, 1, 9) } else { Some(min) };
                if self.rest.is_empty() {
                    return Err(invalid("braces {} not balanced"));
                }
                if !self.eat("}") || !(min..=REPEAT_MAX).contains(&max.unwrap_or(min)) {
                    return Err(invalid("invalid repetition count(s)"));
                }
                (min, max, is_range)
            }
            _ => return Ok(None),
        };
        let length = if self.eat("?") { Length::Shortest } else { Length::Longest };
        Ok(Some((min, max, is_range.then_some(length))))
    }

    fn atom(&mut self) -> Result<Node> {
        let by_line = self.options.anchors_at_newline;
        Ok(match self.next().ok_or_else(unbalanced)? {
            '^' => Node::Anchor(if by_line { Anchor::LineStart } else { Anchor::TextStart }),
            '$' => Node::Anchor(if by_line { Anchor::LineEnd } else { Anchor::TextEnd }),
            '.' => self.class(vec!['\0'..='\0'], true),
            '(' => self.group()?,
            '[' if self.eat("[:<:]]") => Node::Anchor(Anchor::WordStart),
            '[' if self.eat("[:>:]]") => Node::Anchor(Anchor::WordEnd),
            '[' => self.brackets()?,
            '\\' => self.escaped_atom()?,
            c => self.literal(c),
        })
    }

    fn group(&mut self) -> Result<Node> {
        let look = ["?=", "?!", "?<=", "?<!"].into_iter().find(|opening| self.eat(opening));
        let captures = look.is_none() && !self.eat("?:") && !self.in_look;
        let number = captures.then(|| {
            self.closed.push(false);
            self.closed.len()
        });
        let outer = (self.depth, self.in_look);
        (self.depth, self.in_look) = (self.depth + 1, self.in_look || look.is_some());
        if self.depth > DEPTH_MAX {
            return Err(too_complex());
        }
        let body = Box::new(self.choice()?);
        (self.depth, self.in_look) = outer;
        if !self.eat(")") {
            return Err(unbalanced());
        }
        number.into_iter().for_each(|number| self.closed[number - 1] = true);
        Ok(match look {
            Some(opening) => Node::Look {
                is_ahead: opening.len() == 2,
                is_negated: opening.ends_with('!'),
                body,
            },
            None => Node::Group(number, body),
        })
    }

    fn escaped_atom(&mut self) -> Result<Node> {
        let anchors = [
            ("A", Anchor::TextStart),
            ("Z", Anchor::TextEnd),
            ("m", Anchor::WordStart),
            ("M", Anchor::WordEnd),
            ("y", Anchor::WordEdge),
            ("Y", Anchor::NotWordEdge),
        ];
        if let Some((_, anchor)) = anchors.into_iter().find(|(letter, _)| self.eat(letter)) {
            return Ok(Node::Anchor(anchor));
        }
        let start = self.rest;
        // Several digits are a back reference if there is such a group, and otherwise octal.
        if start.starts_with(|c| matches!(c, '1'..='9'))
            && let Some(group) = self.number(10, 1, 9).map(|number| number as usize)
            && group <= self.closed.len().max(9)
        {
            if self.in_look || self.closed.get(group - 1) != Some(&true) {
                return Err(invalid("invalid backreference number"));
            }
            return Ok(Node::BackReference { group, ignores_case: self.options.ignores_case });
        }
        self.rest = start;
        Ok(match self.escape()? {
            Item::Char(c) => self.literal(c),
            Item::Class(ranges) => self.class(ranges, false),
        })
    }

    fn escape(&mut self) -> Result<Item> {
        let code = if self.rest.starts_with(|c: char| c.is_digit(8)) {
            self.number(8, 1, if self.rest < "4" { 3 } else { 2 })
        } else {
            match self.next().ok_or_else(bad_escape)? {
                'd' => return self.named_class("digit").map(Item::Class),
                's' => return self.named_class("space").map(Item::Class),
                'w' => return self.named_class("word").map(Item::Class),
                'D' => return Ok(Item::Class(complement(self.named_class("digit")?))),
                'S' => return Ok(Item::Class(complement(self.named_class("space")?))),
                'W' => return Ok(Item::Class(complement(self.named_class("word")?))),
                'c' => self.next().map(|c| u32::from(c) & 0x1F),
                'u' => self.number(16, 4, 4),
                'U' => self.number(16, 8, 8),
                'x' => self.number(16, 1, 255),
                'B' => Some('\\'.into()),
                'e' => Some(0x1B),
                c if c.is_ascii_alphanumeric() => "abtnvfr".find(c).map(|index| 7 + index as u32),
                c => Some(c.into()),
            }
        };
        code.and_then(char::from_u32).map(Item::Char).ok_or_else(bad_escape)
    }

    fn brackets(&mut self) -> Result<Node> {
        let bad_range = || invalid("invalid character range");
        let is_negated = self.eat("^");
        let mut ranges = Ranges::new();
        // A bracket or a dash that comes first is a member.
        while ranges.is_empty() || !self.eat("]") {
            let at_dash = |rest: &str| rest.starts_with('-') && !rest.starts_with("-]");
            if !ranges.is_empty() && at_dash(self.rest) {
                return Err(bad_range());
            }
            match (self.bracket_item()?, at_dash(self.rest) && self.eat("-")) {
                (Item::Char(c), false) => ranges.push(c..=c),
                (Item::Class(class), false) => ranges.extend(class),
                (Item::Char(first), true) => match self.bracket_item()? {
                    Item::Char(last) if first <= last => ranges.push(first..=last),
                    _ => return Err(bad_range()),
                },
                (Item::Class(_), true) => return Err(bad_range()),
            }
        }
        Ok(self.class(ranges, is_negated))
    }

    fn bracket_item(&mut self) -> Result<Item> {
        let unbalanced = || invalid("brackets [] not balanced");
        match self.next().ok_or_else(unbalanced)? {
            '\\' => self.escape(),
            '[' if self.eat(":") => {
                let name = self.take_until(":]").ok_or_else(unbalanced)?;
                self.named_class(name).map(Item::Class)
            }
            '[' if self.rest.starts_with(['.', '=']) => {
                let end = if self.next() == Some('.') { ".]" } else { "=]" };
                let name = self.take_until(end).ok_or_else(unbalanced)?;
                let unsupported =
                    |_| Error::unsupported("a named character in a regular expression");
                name.parse().map(Item::Char).map_err(unsupported)
            }
            c => Ok(Item::Char(c)),
        }
    }

    fn literal(&self, c: char) -> Node {
        self.class(vec![c..=c], false)
    }

    fn class(&self, mut ranges: Ranges, is_negated: bool) -> Node {
        if self.options.ignores_case {
            let others = ranges.iter().flat_map(|range| self.options.ctype.other_cases(range));
            ranges.extend(Vec::from_iter(others.map(|c| c..=c)));
        }
        ranges.extend((is_negated && self.options.stops_at_newline).then_some('\n'..='\n'));
        if ranges.len() > 1 {
            // This sorts and joins them.
            ranges = complement(complement(ranges));
        }
        Node::Char(Class { ranges: ranges.into(), is_negated })
    }

    fn named_class(&mut self, name: &str) -> Result<Ranges> {
        let is_any_letter = self.options.ignores_case && matches!(name, "lower" | "upper");
        let class = self.options.ctype.class(if is_any_letter { "alpha" } else { name });
        let class = class.ok_or_else(|| invalid("invalid character class"))?;
        self.class_ranges += class.len();
        if self.class_ranges > CLASS_RANGES_MAX { Err(too_complex()) } else { Ok(class) }
    }
}
