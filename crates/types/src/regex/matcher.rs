//! Running an automaton over a text: first to find where a match ends, and then to divide it.

use crate::locale::Ctype;
use std::collections::HashSet;
use std::ops::Range;

use super::Captures;
use super::automaton::{Automaton, Part, Shape, Step};
use super::positions::Positions;
use super::tree::Length;
use crate::env::Env;
use crate::error::Result;
use crate::size::check_size;

/// How many steps are taken between checks for cancellation.
const WORK_PER_CHECK: usize = 1 << 16;

pub(super) struct Matcher<'a> {
    automaton: &'a Automaton,
    ctype: Ctype,
    text: &'a str,
    env: &'a dyn Env,
    captures: Captures,
    /// For each step, the last round of [`Matcher::ends`] that reached it.
    reached: Vec<u64>,
    rounds: u64,
    work: usize,
}

/// Which of the positions at which some steps have matched are wanted.
#[derive(Clone, Copy, PartialEq)]
enum Ends {
    First,
    Last,
    All,
}

/// Where a part of a longer match starts, and the positions at which it might yet end.
struct Attempt {
    start: usize,
    ends: Positions,
    prefers: Length,
    /// The memory of this attempt and of the attempts that led to it.
    bytes: usize,
}

impl Attempt {
    fn next_end(&mut self, text: &str) -> Option<usize> {
        self.ends.pop(self.prefers, text)
    }
}

impl<'a> Matcher<'a> {
    pub fn new(
        automaton: &'a Automaton,
        groups: usize,
        ctype: Ctype,
        text: &'a str,
        env: &'a dyn Env,
    ) -> Self {
        let captures = vec![None; groups + 1];
        let reached = vec![0; automaton.steps.len()];
        Matcher { automaton, ctype, text, env, captures, reached, rounds: 0, work: 0 }
    }

    pub fn match_at(&mut self, start: usize) -> Result<Option<Captures>> {
        let whole = &self.automaton.whole;
        // The best end is cheap to find, and only a back reference can make it wrong.
        let best = if whole.prefers == Length::Shortest { Ends::First } else { Ends::Last };
        let others = self.automaton.has_back_references.then_some(Ends::All);
        for wanted in [best].into_iter().chain(others) {
            let mut ends = self.ends(&whole.steps, start..self.text.len(), wanted)?;
            if ends.last().is_none() {
                break;
            }
            while let Some(end) = ends.pop(whole.prefers, self.text) {
                if self.divide(whole, start..end)? {
                    self.captures[0] = Some(start..end);
                    return Ok(Some(self.captures.clone()));
                }
            }
        }
        Ok(None)
    }

    /// The first position at which a match ends that starts at `from` or later.
    pub fn first_end(&mut self, from: usize) -> Result<Option<usize>> {
        Ok(self.run(&self.automaton.whole.steps, from..self.text.len(), Ends::First, true)?.last())
    }

    /// The positions in `span` at which these steps, begun at its start, have matched.
    fn ends(
        &mut self,
        steps: &Range<usize>,
        span: Range<usize>,
        wanted: Ends,
    ) -> Result<Positions> {
        self.run(steps, span, wanted, false)
    }

    /// Follows all paths at once. If `floats`, they may begin anywhere in the span.
    fn run(
        &mut self,
        steps: &Range<usize>,
        span: Range<usize>,
        wanted: Ends,
        floats: bool,
    ) -> Result<Positions> {
        let mut ends = Positions::default();
        let mut pending = vec![steps.start];
        let mut next = Vec::new();
        let mut at = span.start;
        loop {
            self.rounds += 1;
            let round = self.rounds;
            let c = self.text[at..span.end].chars().next();
            while let Some(step) = pending.pop() {
                self.work += 1;
                if self.work.is_multiple_of(WORK_PER_CHECK) {
                    self.env.check()?;
                }
                if step == steps.end {
                    if wanted == Ends::Last {
                        ends.clear();
                    }
                    ends.push(at, self.text);
                    check_size(ends.bytes())?;
                    continue;
                }
                if std::mem::replace(&mut self.reached[step], round) == round {
                    continue;
                }
                match self.automaton.steps[step] {
                    Step::Char(ref class) => {
                        next.extend(c.filter(|&c| class.contains(c)).map(|_| step + 1))
                    }
                    Step::Anchor(anchor) => {
                        pending.extend(anchor.holds(self.text, at, self.ctype).then_some(step + 1));
                    }
                    Step::Look { is_ahead, is_negated, after } => {
                        let body = &(step + 1..after);
                        let is_found = match is_ahead {
                            true => {
                                self.ends(body, at..self.text.len(), Ends::First)?.last().is_some()
                            }
                            false => {
                                self.run(body, self.behind(body, at), Ends::Last, true)?.last()
                                    == Some(at)
                            }
                        };
                        pending.extend((is_found != is_negated).then_some(after));
                    }
                    Step::Fork(other) => pending.extend([step + 1, other]),
                    Step::Jump(target) => pending.push(target),
                }
            }
            next.extend(floats.then_some(steps.start));
            match c {
                Some(c) if !next.is_empty() && (wanted != Ends::First || ends.last().is_none()) => {
                    at += c.len_utf8()
                }
                _ => return Ok(ends),
            }
            std::mem::swap(&mut pending, &mut next);
        }
    }

    /// The text that a look-behind can span. Without a loop, each step takes at most a character.
    fn behind(&self, body: &Range<usize>, at: usize) -> Range<usize> {
        let loops =
            |step| matches!(self.automaton.steps[step], Step::Jump(target) if target < step);
        let reach = if body.clone().any(loops) { at } else { body.len() * char::MAX.len_utf8() };
        self.text.floor_char_boundary(at.saturating_sub(reach))..at
    }

    fn matches(&mut self, steps: &Range<usize>, span: Range<usize>) -> Result<bool> {
        Ok(self.ends(steps, span.clone(), Ends::Last)?.last() == Some(span.end))
    }

    /// Begins an attempt after the `earlier` ones.
    fn attempt(&mut self, part: &Part, span: Range<usize>, earlier: &[Attempt]) -> Result<Attempt> {
        let ends = self.ends(&part.steps, span.clone(), Ends::All)?;
        let bytes =
            earlier.last().map_or(0, |last| last.bytes) + size_of::<Attempt>() + ends.bytes();
        check_size(bytes).map(|()| Attempt {
            start: span.start,
            ends,
            prefers: part.prefers,
            bytes,
        })
    }

    /// Sets the groups of a part whose steps match the span. Only a back reference can make it fail.
    fn divide(&mut self, part: &Part, span: Range<usize>) -> Result<bool> {
        self.captures[part.groups.clone()].fill(None);
        match part.shape {
            Shape::Plain => Ok(true),
            Shape::Group(number, ref body) => {
                self.captures[number] = Some(span.clone());
                self.divide(body, span)
            }
            Shape::BackReference { group, ignores_case, min, max } => {
                let Some(earlier) = self.captures[group].clone() else { return Ok(false) };
                let earlier = &self.text[earlier];
                let text = &self.text[span];
                if earlier.is_empty() {
                    return Ok(text.is_empty());
                }
                let fold = |c| if ignores_case { self.ctype.lower(c) } else { c };
                let length = earlier.chars().count();
                let total = text.chars().count();
                Ok(total.is_multiple_of(length)
                    && (min..=max.unwrap_or(u32::MAX)).contains(&((total / length) as u32))
                    && text.chars().zip(earlier.chars().cycle()).all(|(a, b)| fold(a) == fold(b)))
            }
            Shape::Choice(ref branches) => {
                for branch in branches {
                    if self.matches(&branch.steps, span.clone())?
                        && self.divide(branch, span.clone())?
                    {
                        return Ok(true);
                    }
                    self.captures[branch.groups.clone()].fill(None);
                }
                Ok(false)
            }
            Shape::Sequence(ref parts) => self.divide_sequence(parts, part.steps.end, span),
            Shape::Repeat { ref body, min, max } => self.divide_rounds(body, min, max, span),
        }
    }

    /// Divides a span among the parts of a sequence. Each part takes the length that it prefers,
    /// among the lengths that let the later parts match the rest.
    fn divide_sequence(
        &mut self,
        parts: &[Part],
        last_step: usize,
        span: Range<usize>,
    ) -> Result<bool> {
        let mut attempts = vec![self.attempt(&parts[0], span.clone(), &[])?];
        while let Some(attempt) = attempts.last_mut() {
            let (start, Some(end)) = (attempt.start, attempt.next_end(self.text)) else {
                attempts.pop();
                continue;
            };
            let part = &parts[attempts.len() - 1];
            if self.matches(&(part.steps.end..last_step), end..span.end)?
                && self.divide(part, start..end)?
            {
                let Some(next) = parts.get(attempts.len()) else { return Ok(true) };
                attempts.push(self.attempt(next, end..span.end, &attempts)?);
            }
        }
        Ok(false)
    }

    /// Divides a span among the rounds of a repetition in the same way. The groups keep what the
    /// last round gave them.
    fn divide_rounds(
        &mut self,
        body: &Part,
        min: u32,
        max: Option<u32>,
        span: Range<usize>,
    ) -> Result<bool> {
        if span.is_empty() {
            let wants_round = min > 0 || body.prefers == Length::Longest;
            if wants_round && self.matches(&body.steps, span.clone())? && self.divide(body, span)? {
                return Ok(true);
            }
            self.captures[body.groups.clone()].fill(None);
            return Ok(min == 0);
        }
        // Remembering where a round has begun before keeps the search polynomial.
        let mut begun = HashSet::new();
        let mut attempts = vec![self.attempt(body, span.clone(), &[])?];
        while let Some(attempt) = attempts.last_mut() {
            let (start, Some(end)) = (attempt.start, attempt.next_end(self.text)) else {
                attempts.pop();
                continue;
            };
            let rounds = attempts.len() as u32;
            if (end == start && rounds > min) || !self.divide(body, start..end)? {
                continue;
            }
            if end == span.end && rounds >= min {
                return Ok(true);
            }
            if Some(rounds) != max && begun.insert((end, rounds.min(max.unwrap_or(min)))) {
                attempts.push(self.attempt(body, end..span.end, &attempts)?);
            }
        }
        Ok(false)
    }
}
