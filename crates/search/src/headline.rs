//! `ts_headline`: the parts of a text that match a query best, with the query's words marked.
//!
//! A *cover* is a shortest stretch of the text that matches. A headline is one cover, or fragments of
//! several, stretched or cut to the wanted number of words.

use std::cmp::Reverse;
use std::ops::Range;

use crate::env::Env;
use crate::error::{Result, bail, err};
use crate::language::Config;
use crate::parser::{Token, TokenKind};
use crate::query::Query;
use crate::query::matching::{Logic, Places};
use crate::syntax::{Cursor, is_space};
use crate::vector::POSITION_MAX;

const TOKENS_MAX: usize = 1 << 22;
const OPTIONS_BYTES_MAX: usize = 1 << 20;
const MARK_BYTES_MAX: usize = i16::MAX as usize;
const HEADLINE_BYTES_MAX: usize = 1 << 28;
/// ORs of ANDs multiply the terms of a query. Beyond this many, they are taken together.
const TERMS_MAX: usize = 1024;

pub struct HeadlineOptions {
    words_max: usize,
    words_min: usize,
    /// A headline should not start or end with a word of at most so many bytes.
    short_word: usize,
    fragments_max: usize,
    shows_all: bool,
    start_mark: String,
    stop_mark: String,
    delimiter: String,
}

impl HeadlineOptions {
    /// Reads a list such as `MaxWords=10, StartSel="["`.
    pub fn parse(text: &str) -> Result<HeadlineOptions> {
        let mut numbers =
            [("MaxWords", 35), ("MinWords", 15), ("ShortWord", 3), ("MaxFragments", 0)];
        let mut marks = [("StartSel", "<b>"), ("StopSel", "</b>"), ("FragmentDelimiter", " ... ")]
            .map(|(name, mark)| (name, mark.to_owned()));
        let mut shows_all = false;
        if text.len() > OPTIONS_BYTES_MAX {
            bail!(TooLarge, "the options of ts_headline are too long");
        }
        for (name, value) in pairs(text)? {
            let is_named = |known: &str| known.eq_ignore_ascii_case(&name);
            if let Some((_, number)) = numbers.iter_mut().find(|(known, _)| is_named(known)) {
                *number = value.trim().parse::<i32>().map_err(|_| {
                    err!(InvalidNumber, "invalid input syntax for type integer: \"{value}\"")
                })?;
            } else if let Some((known, mark)) = marks.iter_mut().find(|(known, _)| is_named(known))
            {
                if value.len() > MARK_BYTES_MAX {
                    bail!(InvalidParameter, "value for \"{known}\" is too long");
                }
                *mark = value;
            } else if is_named("HighlightAll") {
                shows_all = ["1", "on", "true", "t", "y", "yes"].contains(&&*value.to_lowercase());
            } else {
                bail!(InvalidParameter, "unrecognized headline parameter: \"{name}\"");
            }
        }
        let [words_max, words_min, short_word, fragments_max] = numbers.map(|(_, number)| number);
        let faults = [
            (words_min >= words_max, "MinWords must be less than MaxWords"),
            (words_min <= 0, "MinWords must be positive"),
            (short_word < 0, "ShortWord must be >= 0"),
            (fragments_max < 0, "MaxFragments must be >= 0"),
        ];
        if let Some((_, fault)) = faults.iter().find(|(applies, _)| *applies && !shows_all) {
            bail!(InvalidParameter, "{fault}");
        }
        let [start_mark, stop_mark, delimiter] = marks.map(|(_, mark)| mark);
        Ok(HeadlineOptions {
            words_max: words_max.max(1) as usize,
            words_min: words_min.max(0) as usize,
            short_word: short_word.max(0) as usize,
            fragments_max: fragments_max.max(0) as usize,
            shows_all,
            start_mark,
            stop_mark,
            delimiter,
        })
    }
}

fn pairs(text: &str) -> Result<Vec<(String, String)>> {
    let is_separator = |c| c == ',' || is_space(c);
    let invalid = || err!(Syntax, "invalid parameter list format: \"{text}\"");
    let word = |cursor: &mut Cursor, ends: &dyn Fn(char) -> bool| {
        cursor.has_more().then_some(())?;
        let Some(quote) = cursor.take_if(|c| c == '"' || c == '\'') else {
            return Some(cursor.take_while(|c| !ends(c)).to_owned());
        };
        let mut word = String::new();
        loop {
            match cursor.take_if(|_| true)? {
                c if c == quote && !cursor.eat(quote) => return Some(word),
                '\\' if quote == '\'' && cursor.eat('\\') => word.push('\\'),
                c => word.push(c),
            }
        }
    };
    let mut cursor = Cursor::new("", text);
    let mut pairs = Vec::new();
    loop {
        cursor.take_while(is_separator);
        if cursor.rest.is_empty() {
            return Ok(pairs);
        }
        let name = word(&mut cursor, &|c| c == '=' || is_space(c)).ok_or_else(invalid)?;
        if !(cursor.has_more() && cursor.eat('=')) {
            return Err(invalid());
        }
        pairs.push((name, word(&mut cursor, &is_separator).ok_or_else(invalid)?));
    }
}

/// A token of the text. One that several operands accept is listed once for each.
struct Word<'a> {
    token: Token<'a>,
    position: u32,
    /// The node of an operand that accepts it.
    operand: Option<usize>,
    is_repeat: bool,
    is_shown: bool,
}

impl Word<'_> {
    /// Whether it counts towards the length of a headline.
    fn counts(&self) -> bool {
        !matches!(self.token.kind, TokenKind::Blank | TokenKind::Tag)
            && !self.token.kind.has_parts()
    }

    fn is_hit(&self) -> bool {
        self.operand.is_some() && !self.is_repeat
    }
}

/// For a query that matches, the places of each term that a cover must have.
type Terms = Option<Vec<Places>>;

impl Logic for Terms {
    fn of_operand(places: Places) -> Terms {
        Terms::of_phrase(places)
    }

    fn of_phrase(places: Places) -> Terms {
        places.is_somewhere().then(|| if places.is_inverted { Vec::new() } else { vec![places] })
    }

    fn not(self) -> Terms {
        self.is_none().then(Vec::new)
    }

    fn and(self, other: Terms) -> Terms {
        let mut terms = self?;
        terms.extend(other?);
        Some(terms)
    }

    fn or(self, other: Terms) -> Terms {
        let union = |terms: &[&Places]| Places {
            width: terms.iter().map(|term| term.width).max().unwrap_or(0),
            ..Places::at(terms.iter().flat_map(|term| term.ends.iter().copied()).collect())
        };
        match (self, other) {
            (Some(left), Some(right)) => Some(match left.len() * right.len() {
                0 => left.into_iter().chain(right).collect(),
                1..=TERMS_MAX => {
                    left.iter().flat_map(|a| right.iter().map(|b| union(&[a, b]))).collect()
                }
                _ => vec![union(&left.iter().chain(&right).collect::<Vec<_>>())],
            }),
            (left, right) => Option::or(left, right),
        }
    }
}

struct Headline<'a> {
    words: Vec<Word<'a>>,
    options: &'a HeadlineOptions,
    env: &'a dyn Env,
}

impl Config {
    pub fn headline(
        self,
        text: &str,
        query: &Query,
        options: &HeadlineOptions,
        env: &dyn Env,
    ) -> Result<String> {
        let mut words = Vec::new();
        self.analyze(text, env, |token, position, lexeme| {
            let position = position.min(POSITION_MAX.into()) as u32;
            let word =
                |operand, is_repeat| Word { token, position, operand, is_repeat, is_shown: false };
            let operands = lexeme.iter().flat_map(|lexeme| {
                query.operands().filter(|(_, operand)| operand.accepts(lexeme.as_bytes()))
            });
            let mut nodes = operands.map(|(node, _)| node);
            words.push(word(nodes.next(), false));
            words.extend(nodes.map(|node| word(Some(node), true)));
            if words.len() > TOKENS_MAX {
                bail!(TooLarge, "ts_headline takes at most {TOKENS_MAX} tokens");
            }
            Ok(())
        })?;
        let mut headline = Headline { words, options, env };
        if options.fragments_max > 0 {
            headline.show_fragments(&headline.covers(query)?)?;
        } else if options.shows_all {
            headline.show(0..headline.words.len());
        } else if let Some(best) = headline.best_stretch(&headline.covers(query)?)? {
            headline.show(best);
        }
        if !headline.words.iter().any(|word| word.is_shown) {
            headline.show(0..headline.take(0..headline.words.len(), options.words_min));
        }
        headline.write()
    }
}

fn evaluate<T: Logic>(query: &Query, words: &[Word]) -> Result<Option<T>> {
    let mut found = vec![Vec::new(); query.nodes().len()];
    for word in words {
        if let Some(node) = word.operand {
            found[node].push(word.position);
        }
    }
    query.evaluate(|node, _| Places::at(found[node].clone()))
}

impl Headline<'_> {
    fn covers(&self, query: &Query) -> Result<Vec<Range<usize>>> {
        let terms = evaluate::<Terms>(query, &self.words)?.flatten().unwrap_or_default();
        let hits: Vec<_> =
            (0..self.words.len()).filter(|&at| self.words[at].operand.is_some()).collect();
        let hits_before = |position| hits.partition_point(|&at| self.words[at].position < position);
        let mut covers = Vec::new();
        let mut from = 0;
        loop {
            self.env.check()?;
            let next_end = |term: &Places| {
                term.ends.get(term.ends.partition_point(|&end| end < from)).copied()
            };
            let ends: Option<Vec<_>> = terms.iter().map(next_end).collect();
            let Some(end) = ends.into_iter().flatten().max() else { return Ok(covers) };
            let last_start = |term: &Places| {
                let starts = term.ends.iter().rev().map(|end| end.saturating_sub(term.width));
                starts.into_iter().find(|&start| start <= end).unwrap_or(0)
            };
            let start = terms.iter().map(last_start).min().unwrap_or(0).max(from);
            let inside = &hits[hits_before(start)..hits_before(end.saturating_add(1))];
            if let Some((&first, &last)) = inside.first().zip(inside.last())
                && evaluate(query, &self.words[first..=last])? == Some(true)
            {
                covers.push(first..last + 1);
            }
            let Some(next) = start.checked_add(1) else { return Ok(covers) };
            from = next;
        }
    }

    fn length(&self, range: Range<usize>) -> usize {
        self.words[range].iter().filter(|word| word.counts()).count()
    }

    fn hits(&self, range: Range<usize>) -> usize {
        self.words[range].iter().filter(|word| word.is_hit()).count()
    }

    /// Returns the end of the first `count` words of a range.
    fn take(&self, range: Range<usize>, count: usize) -> usize {
        let Some(last) = count.checked_sub(1) else { return range.start };
        range.clone().filter(|&at| self.words[at].counts()).nth(last).map_or(range.end, |at| at + 1)
    }

    /// Whether a headline should not start or end with a token.
    fn is_bad_edge(&self, at: usize) -> bool {
        use TokenKind::{Decimal, Entity, Protocol, Scientific, Signed, Unsigned, Version};
        let word = &self.words[at];
        let is_no_word = !word.counts()
            || matches!(
                word.token.kind,
                Decimal | Entity | Protocol | Scientific | Signed | Unsigned | Version
            );
        (is_no_word || word.token.text.len() <= self.options.short_word) && !word.is_hit()
    }

    /// Prefers a stretch that has all its cover, then one with more hits, then one that ends well.
    fn best_stretch(&self, covers: &[Range<usize>]) -> Result<Option<Range<usize>>> {
        let mut best: Option<(_, Range<usize>)> = None;
        for cover in covers {
            self.env.check()?;
            let stretch = self.fit(cover.clone());
            let ends_well = !self.is_bad_edge(stretch.end - 1);
            let merit = (stretch.end >= cover.end, self.hits(stretch.clone()), ends_well);
            if best.as_ref().is_none_or(|(most, _)| merit > *most) {
                best = Some((merit, stretch));
            }
        }
        Ok(best.map(|(_, stretch)| stretch))
    }

    /// Stretches or cuts a cover to the wanted number of words.
    fn fit(&self, cover: Range<usize>) -> Range<usize> {
        let HeadlineOptions { words_max, words_min, .. } = *self.options;
        let mut start = cover.start;
        let mut end = self.take(cover.clone(), words_max);
        let mut length = self.length(start..end);
        if length >= words_max {
            let mut at = end.min(cover.end - 1);
            while length > words_min && self.is_bad_edge(at) {
                length -= usize::from(self.words[at].counts());
                end = at;
                at -= 1;
            }
            return start..end;
        }
        let is_enough =
            |length, edge| length >= words_max || length >= words_min && !self.is_bad_edge(edge);
        while end < self.words.len() && !is_enough(length, end - 1) {
            length += usize::from(self.words[end].counts());
            end += 1;
        }
        let is_short = length < words_min;
        while is_short && start > 0 && !is_enough(length, start) {
            start -= 1;
            length += usize::from(self.words[start].counts());
        }
        start..end
    }

    fn show_fragments(&mut self, covers: &[Range<usize>]) -> Result<()> {
        let words_max = self.options.words_max;
        // Each fragment starts and ends with a hit, and comes with its number of hits and of words.
        let mut fragments = Vec::new();
        for cover in covers {
            self.env.check()?;
            let mut start = cover.start;
            while start < cover.end {
                let is_hit = |at: &usize| self.words[*at].is_hit();
                start = (start..cover.end).find(is_hit).unwrap_or(cover.end - 1);
                let cut = self.take(start..cover.end, words_max);
                let mut length = self.length(start..cut);
                let mut end = cover.end;
                if cut + 1 < cover.end {
                    end = (start..=cut).rfind(is_hit).unwrap_or(start) + 1;
                    length = length.saturating_sub(self.length(end..cut + 1));
                }
                fragments.push((Reverse(self.hits(start..cut)), length, start..end));
                start = end;
            }
        }
        fragments.sort_by_key(|&(hits, length, _)| (hits, length));
        let mut shown: Vec<Range<usize>> = Vec::new();
        for (_, length, fragment) in fragments {
            self.env.check()?;
            let overlaps =
                |other: &Range<usize>| other.start < fragment.end && fragment.start < other.end;
            if shown.len() < self.options.fragments_max && !shown.iter().any(overlaps) {
                let stretch = self.widen(fragment, length);
                self.show(stretch.clone());
                shown.push(stretch);
            }
        }
        Ok(())
    }

    /// Adds words on both sides of a fragment, up to those that are shown already.
    fn widen(&self, fragment: Range<usize>, mut length: usize) -> Range<usize> {
        let words_max = self.options.words_max;
        let Range { mut start, mut end } = fragment;
        let halfway = length + words_max.saturating_sub(length) / 2;
        while start > 0 && length < halfway && !self.words[start - 1].is_shown {
            start -= 1;
            length += usize::from(self.words[start].counts());
        }
        while start < fragment.start && self.is_bad_edge(start) {
            length -= usize::from(self.words[start].counts());
            start += 1;
        }
        while length < words_max && self.words.get(end).is_some_and(|word| !word.is_shown) {
            length += usize::from(self.words[end].counts());
            end += 1;
        }
        while end > fragment.end && self.is_bad_edge(end - 1) {
            end -= 1;
        }
        start..end
    }

    fn show(&mut self, range: Range<usize>) {
        self.words[range].iter_mut().for_each(|word| word.is_shown = true);
    }

    fn write(&self) -> Result<String> {
        let HeadlineOptions { start_mark, stop_mark, delimiter, shows_all, .. } = self.options;
        let words: Vec<_> = self.words.iter().filter(|word| !word.is_repeat).collect();
        let runs = words.chunk_by(|a, b| a.is_shown == b.is_shown).filter(|run| run[0].is_shown);
        let mut out = String::new();
        for (index, run) in runs.enumerate() {
            out.push_str(if index > 0 { delimiter } else { "" });
            for word in run.iter().filter(|word| !word.token.kind.has_parts()) {
                match word.token.kind {
                    TokenKind::Tag if !shows_all => out.push(' '),
                    _ if word.is_hit() => out.extend([start_mark, word.token.text, stop_mark]),
                    _ => out.push_str(word.token.text),
                }
                if out.len() > HEADLINE_BYTES_MAX {
                    bail!(TooLarge, "the headline is too long");
                }
            }
        }
        Ok(out)
    }
}
