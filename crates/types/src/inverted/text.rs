//! Text, by its lexemes or by its trigrams.

use tarn_search::trigram::{self, Similarity, Trigram};
use tarn_search::{Operator, Step};

use super::{Inverter, Items, Search, Test};
use crate::env::Env;
use crate::error::Result;
use crate::locale::Ctype;
use crate::search::in_session;
use crate::value::Value;

/// Searches are walked by recursion, so a deeper part of a query is left to the test.
const DEPTH_MAX: usize = 32;

pub(super) struct Lexemes;

impl Inverter for Lexemes {
    fn items(&self, value: &Value, _: &dyn Env, add: &mut Items) -> Result<()> {
        value.as_tsvector()?.entries().iter().for_each(|entry| add(entry.lexeme.as_bytes()));
        Ok(())
    }

    fn symbols(&self) -> &'static [&'static str] {
        &["@@", "@@@"]
    }

    fn search(&self, _: Test, argument: &Value, _: &dyn Env) -> Result<Search> {
        // Each search comes with whether it is an OR, and how often AND and OR alternate in it.
        let root = argument.as_tsquery()?.fold(|_, step: Step<(Search, bool, usize)>| match step {
            Step::Operand(operand) => {
                let item = operand.lexeme.as_bytes().to_vec();
                let search = if operand.is_prefix {
                    Search::starting_with(item)
                } else {
                    Search::Item(item)
                };
                (search.exact_if(operand.weights.is_empty()), false, 0)
            }
            Step::Not(_) => (Search::All, false, 0),
            Step::Binary(operator, left, right) => {
                let is_or = operator == Operator::Or;
                let depth = |side: &(Search, bool, usize)| side.2 + usize::from(side.1 != is_or);
                let depth = depth(&left).max(depth(&right));
                let search = match operator {
                    _ if depth > DEPTH_MAX => return (Search::All, false, 0),
                    Operator::Or => Search::any_of([left.0, right.0]),
                    _ => Search::all_of([left.0, right.0]).exact_if(operator == Operator::And),
                };
                (search, is_or, depth)
            }
        });
        Ok(root.map_or(Search::NONE, |(search, ..)| search))
    }
}

pub(super) struct Trigrams;

fn trigrams(text: &str, env: &dyn Env) -> Result<Vec<Trigram>> {
    in_session(env, |env| Ok(trigram::of_text(text, env)))
}

impl Inverter for Trigrams {
    fn items(&self, value: &Value, env: &dyn Env, add: &mut Items) -> Result<()> {
        trigrams(value.as_str()?, env)?.into_iter().for_each(|trigram| add(&trigram.bytes()));
        Ok(())
    }

    fn symbols(&self) -> &'static [&'static str] {
        &["~~", "~~*", "=", "%", "%>", "%>>"]
    }

    fn search(&self, test: Test, argument: &Value, env: &dyn Env) -> Result<Search> {
        let text = argument.as_str()?;
        let items = |trigrams: Vec<Trigram>| {
            trigrams.into_iter().map(|own| Search::Item(own.bytes().into()))
        };
        let similarity = match test.symbol {
            "=" => return Ok(Search::all_of(items(trigrams(text, env)?)).candidates()),
            "~~" | "~~*" => {
                // Trigrams are lowered letter by letter. ILIKE may go by other rules, under which
                // some letters outside ASCII become one of these three, or depend on their neighbours.
                let ctype = test.locale.ctype();
                let agrees = test.symbol == "~~"
                    || ctype == env.locale().ctype()
                        && matches!(ctype, Ctype::Ascii | Ctype::Simple);
                let is_vague = |c: char| !agrees && (!c.is_ascii() || "ijkIJK".contains(c));
                let found = in_session(env, |env| Ok(trigram::of_pattern(text, is_vague, env)))?;
                return Ok(Search::all_of(items(found)).candidates());
            }
            "%" => Similarity::Whole,
            "%>" => Similarity::Word,
            _ => Similarity::StrictWord,
        };
        // No similarity is above the share of the argument's trigrams that a text has.
        let sought: Vec<_> = items(trigrams(text, env)?).collect();
        let threshold = env.threshold(similarity)?;
        let share = |common: usize| f64::from(common as f32 / sought.len().max(1) as f32);
        Ok(match (0..=sought.len()).find(|&common| share(common) >= threshold) {
            Some(needed) => Search::at_least(needed, sought).candidates(),
            None => Search::NONE,
        })
    }
}
