//! Finding where the first match starts, with the `regex` crates.
//!
//! A search can take as many steps as the text's length times the automaton's size, and the crates
//! cannot be cancelled. So a search that could be long feeds their automaton a byte at a time.

use std::sync::{Mutex, OnceLock, PoisonError};

use regex_automata::hybrid::dfa::{Cache, Config, DFA};
use regex_automata::nfa::thompson;
use regex_automata::{Anchored, Input, MatchKind};

use super::too_complex;
use crate::env::Env;
use crate::error::Result;

/// How many steps of the automaton are taken between checks for cancellation, at most.
const WORK_PER_CHECK: usize = 1 << 22;

pub(super) struct Finder {
    quick: regex::Regex,
    /// How many bytes are fed between checks for cancellation. It is a power of two.
    bytes_per_check: usize,
    automata: OnceLock<Option<Box<Automata>>>,
}

/// Two automata: the first finds the end of the first match, and the second goes back from there to
/// its start.
type Automata = [(DFA, Mutex<Cache>); 2];

impl Finder {
    /// Returns `None` if the crate cannot take the pattern, which has about this many steps.
    pub fn new(pattern: &str, steps: usize) -> Option<Finder> {
        let bytes_per_check = (WORK_PER_CHECK / (steps + 1)).next_power_of_two();
        let quick = regex::Regex::new(pattern).ok()?;
        Some(Finder { quick, bytes_per_check, automata: OnceLock::new() })
    }

    pub fn is_match(&self, text: &str, env: &dyn Env) -> Result<bool> {
        if text.len() <= self.bytes_per_check {
            return Ok(self.quick.is_match(text));
        }
        Ok(self.search(Direction::Forward, &Input::new(text).earliest(true), env)?.is_some())
    }

    /// Returns where the first match starts that does so at the byte `from` or later.
    pub fn start(&self, text: &str, from: usize, env: &dyn Env) -> Result<Option<usize>> {
        if text.len() - from <= self.bytes_per_check {
            return Ok(self.quick.find_at(text, from).map(|found| found.start()));
        }
        let input = Input::new(text).range(from..);
        let Some(end) = self.search(Direction::Forward, &input, env)? else { return Ok(None) };
        self.search(Direction::Backward, &input.range(from..end).anchored(Anchored::Yes), env)
    }

    /// Returns the last position at which the automaton for a direction has matched.
    fn search(&self, direction: Direction, input: &Input, env: &dyn Env) -> Result<Option<usize>> {
        let automata = self.automata.get_or_init(|| build(self.quick.as_str()));
        let (automaton, cache) = &automata.as_ref().ok_or_else(too_complex)?[direction as usize];
        let cache = &mut *cache.lock().unwrap_or_else(PoisonError::into_inner);
        let start = match direction {
            Direction::Forward => automaton.start_state_forward(cache, input),
            Direction::Backward => automaton.start_state_reverse(cache, input),
        };
        let mut state = start.map_err(|_| too_complex())?;
        let mut found = None;
        // A match shows one byte late, so the byte beyond the span is fed too.
        for count in 0..=input.get_span().len() {
            if count & (self.bytes_per_check - 1) == 0 {
                env.check()?;
            }
            let (position, next) = match direction {
                Direction::Forward => (input.start() + count, Some(input.start() + count)),
                Direction::Backward => (input.end() - count, (input.end() - count).checked_sub(1)),
            };
            let next = match next.and_then(|next| input.haystack().get(next)) {
                Some(&byte) => automaton.next_state(cache, state, byte),
                None => automaton.next_eoi_state(cache, state),
            };
            state = next.map_err(|_| too_complex())?;
            if state.is_match() {
                found = Some(position);
            }
            if state.is_dead() || (found.is_some() && input.get_earliest()) {
                break;
            }
        }
        Ok(found)
    }
}

#[derive(Clone, Copy)]
enum Direction {
    Forward,
    Backward,
}

fn build(pattern: &str) -> Option<Box<Automata>> {
    let automaton = |kind, is_reversed| {
        let automaton = DFA::builder()
            .configure(Config::new().match_kind(kind).skip_cache_capacity_check(true))
            .thompson(thompson::Config::new().reverse(is_reversed))
            .build(pattern)
            .ok()?;
        let cache = Mutex::new(automaton.create_cache());
        Some((automaton, cache))
    };
    Some(Box::new([automaton(MatchKind::LeftmostFirst, false)?, automaton(MatchKind::All, true)?]))
}
