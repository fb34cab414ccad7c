//! `ts_rank` and `ts_rank_cd`. Sums are made in the precision and the order that PostgreSQL uses,
//! so that the results agree to the last digit.

use std::f64::consts::LN_2;

use crate::env::Env;
use crate::error::{Result, bail};
use crate::query::matching::Places;
use crate::query::{Node, Operand, Operator, Query};
use crate::vector::{Entry, POSITION_MAX, Position, Vector, Weight};

const DEFAULT_WEIGHTS: [f32; 4] = [0.1, 0.2, 0.4, 1.0];
/// The sum of 1/n² over all n, to the digits that PostgreSQL has.
const SERIES_LIMIT: f64 = 1.644_934_066_85;

// The bits of the normalization. Each divides the rank by something.
const BY_LOG_OF_LENGTH: i32 = 1;
const BY_LENGTH: i32 = 2;
const BY_COVER_DISTANCE: i32 = 4;
const BY_LEXEMES: i32 = 8;
const BY_LOG_OF_LEXEMES: i32 = 16;
const BY_ITSELF_PLUS_ONE: i32 = 32;

pub struct Ranking {
    weights: [f32; 4],
    normalization: i32,
}

/// A place where a document has a lexeme of the query.
struct Hit {
    position: Position,
    /// The nodes of the operands that accept it.
    operands: Vec<usize>,
}

impl Ranking {
    /// The weights are those of D, C, B and A. A negative one stands for the default.
    pub fn new(given: Option<[f32; 4]>, normalization: i32) -> Result<Ranking> {
        let mut weights = DEFAULT_WEIGHTS;
        for (weight, given) in weights.iter_mut().zip(given.into_iter().flatten()) {
            if given > 1.0 {
                bail!(InvalidParameter, "weight out of range");
            }
            if given >= 0.0 {
                *weight = given;
            }
        }
        Ok(Ranking { weights, normalization })
    }

    fn weight(&self, position: Position) -> f32 {
        self.weights[position.weight as usize]
    }

    fn divides(&self, bit: i32) -> bool {
        self.normalization & bit != 0
    }

    /// Ranks by how often the query's lexemes occur, or for an AND by how near they are.
    pub fn rank(&self, vector: &Vector, query: &Query, env: &dyn Env) -> Result<f32> {
        let mut operands: Vec<_> = query.operands().rev().map(|(_, operand)| operand).collect();
        operands.sort_by(|a, b| a.lexeme.cmp(&b.lexeme));
        operands.dedup_by(|a, b| a.lexeme == b.lexeme);
        if operands.is_empty() || vector.entries().is_empty() {
            return Ok(0.0);
        }
        let mut rank = match query.nodes().last() {
            Some(Node::Binary(Operator::And | Operator::Phrase(_))) if operands.len() > 1 => {
                self.by_nearness(vector, &operands, env)?
            }
            _ => self.by_frequency(vector, &operands, env)?,
        };
        let (length, lexemes) = sizes(vector);
        let divisors = [
            (BY_LOG_OF_LENGTH, (length + 1.0).ln() / LN_2),
            (BY_LENGTH, length),
            (BY_LEXEMES, lexemes),
            (BY_LOG_OF_LEXEMES, (lexemes + 1.0).ln() / LN_2),
        ];
        for (_, divisor) in divisors.into_iter().filter(|(bit, _)| self.divides(*bit)) {
            rank = (f64::from(rank) / divisor) as f32;
        }
        Ok(if self.divides(BY_ITSELF_PLUS_ONE) { rank / (rank + 1.0) } else { rank })
    }

    fn by_frequency(&self, vector: &Vector, operands: &[&Operand], env: &dyn Env) -> Result<f32> {
        let mut rank = 0.0_f32;
        for operand in operands {
            env.check()?;
            for entry in vector.find(&operand.lexeme, operand.is_prefix) {
                // The n-th occurrence counts 1/n², but the heaviest counts in full.
                let mut sum = 0.0;
                let mut heaviest = (-1.0, 0.0);
                for (n, &position) in (1_u32..).zip(positions(entry)) {
                    let weight = self.weight(position);
                    let share = weight / (n * n) as f32;
                    sum += share;
                    if weight > heaviest.0 {
                        heaviest = (weight, share);
                    }
                }
                let own = f64::from(heaviest.0 + sum - heaviest.1) / SERIES_LIMIT;
                rank = (f64::from(rank) + own) as f32;
            }
        }
        Ok(rank / operands.len() as f32)
    }

    fn by_nearness(&self, vector: &Vector, operands: &[&Operand], env: &dyn Env) -> Result<f32> {
        let mut rank: Option<f32> = None;
        let mut earlier: Vec<&Entry> = Vec::new();
        for operand in operands {
            let entries = vector.find(&operand.lexeme, operand.is_prefix);
            for (own, other) in
                entries.iter().flat_map(|own| earlier.iter().map(move |other| (own, other)))
            {
                env.check()?;
                let is_stripped = own.positions.is_empty() || other.positions.is_empty();
                for &a in positions(own) {
                    for &b in positions(other) {
                        let nearness = match a.number.abs_diff(b.number) {
                            0 if !is_stripped => continue,
                            distance @ 1..=100 => {
                                let decay = (f64::from(distance) / 1.5 - 2.0).exp();
                                (1.0 / (1.005 + 0.05 * decay)) as f32
                            }
                            _ => 1e-30,
                        };
                        let pair = (self.weight(a) * self.weight(b) * nearness).sqrt();
                        let missed = |chance: f32| 1.0 - f64::from(chance);
                        rank = Some(
                            rank.map_or(pair, |rank| (1.0 - missed(rank) * missed(pair)) as f32),
                        );
                    }
                }
            }
            earlier.extend(entries.last());
        }
        Ok(rank.unwrap_or(1e-20))
    }

    /// Ranks by cover density (Clarke, Cormack and Tudhope, 1999). A cover is a shortest stretch of
    /// the document that matches, and counts the more, the fewer other words it has.
    pub fn rank_by_covers(&self, vector: &Vector, query: &Query, env: &dyn Env) -> Result<f32> {
        let hits = hits(vector, query, env)?;
        if hits.is_empty() {
            return Ok(0.0);
        }
        let mut rank = 0.0;
        let mut middles = Vec::new();
        let mut start = 0;
        while let Some(last) = first_match(query, &hits, start..hits.len(), env)? {
            let Some(first) = first_match(query, &hits, (start..=last).rev(), env)? else {
                start += 1;
                continue;
            };
            let cover = &hits[first..=last];
            let [from, to] = [first, last].map(|at| usize::from(hits[at].position.number));
            let inverses = cover.iter().map(|hit| 1.0 / f64::from(self.weight(hit.position)));
            let noise = (to - from).checked_sub(last - first).unwrap_or((last - first) / 2);
            rank += cover.len() as f64 / inverses.sum::<f64>() / (1 + noise) as f64;
            middles.push((from + to) as f64 / 2.0);
            start = first + 1;
        }
        let gaps = middles.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap > 0.0);
        let closeness: f64 = gaps.map(f64::recip).sum();
        let (length, lexemes) = sizes(vector);
        let divisors = [
            (BY_LOG_OF_LENGTH, (length + 1.0).ln()),
            (BY_LENGTH, length),
            (
                BY_COVER_DISTANCE,
                if closeness > 0.0 { middles.len() as f64 / closeness } else { 1.0 },
            ),
            (BY_LEXEMES, lexemes),
            (BY_LOG_OF_LEXEMES, (lexemes + 1.0).ln() / LN_2),
        ];
        for (_, divisor) in divisors.into_iter().filter(|(bit, _)| self.divides(*bit)) {
            rank /= divisor;
        }
        Ok(if self.divides(BY_ITSELF_PLUS_ONE) { rank / (rank + 1.0) } else { rank } as f32)
    }
}

/// A stripped entry counts as one occurrence, at the end.
fn positions<'e>(entry: &'e Entry) -> &'e [Position] {
    match &entry.positions[..] {
        [] => &[Position { number: POSITION_MAX, weight: Weight::D }],
        positions => positions,
    }
}

/// Returns the number of words in a document, and of distinct ones.
fn sizes(vector: &Vector) -> (f64, f64) {
    let length: usize = vector.entries().iter().map(|entry| positions(entry).len()).sum();
    (length as f64, vector.entries().len() as f64)
}

fn hits(vector: &Vector, query: &Query, env: &dyn Env) -> Result<Vec<Hit>> {
    const HITS_MAX: usize = 1 << 22;
    let mut all = Vec::new();
    for (node, operand) in query.operands() {
        env.check()?;
        for entry in vector.find(&operand.lexeme, operand.is_prefix) {
            let admitted = entry.positions.iter().filter(|at| operand.weights.admits(at.weight));
            all.extend(admitted.map(|&position| (position, &entry.lexeme, node)));
        }
        if all.len() > HITS_MAX {
            bail!(TooLarge, "the query matches too many words of the document to rank it");
        }
    }
    all.sort_unstable();
    let groups = all.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1));
    Ok(groups
        .map(|same| Hit { position: same[0].0, operands: same.iter().map(|hit| hit.2).collect() })
        .collect())
}

/// Adds hits in the given order, and returns the first with which they match the query.
fn first_match(
    query: &Query,
    hits: &[Hit],
    order: impl Iterator<Item = usize>,
    env: &dyn Env,
) -> Result<Option<usize>> {
    let mut found = vec![Vec::new(); query.nodes().len()];
    for at in order {
        env.check()?;
        for &node in &hits[at].operands {
            found[node].push(hits[at].position.number.into());
        }
        if query.holds(|node, _| Places::at(found[node].clone()))? {
            return Ok(Some(at));
        }
    }
    Ok(None)
}
