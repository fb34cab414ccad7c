//! Text search. This file has the functions of vectors and queries alone, and `text` those that
//! need a configuration.

mod text;

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use tarn_search::{Entry, Operator, Query, Ranking, Vector, Weight, Weights};

use super::{Call, Registry, Rows};
use crate::error::Result;
use crate::search::in_session;
use crate::ty::Type as T;
use crate::value::{Field, List, Record, Value};
use crate::{bail, err};

pub(super) use self::text::unaccent;

const V: T = T::TSVECTOR;
const Q: T = T::TSQUERY;

const ENTRY_COLUMNS: &[(&str, T)] =
    &[("lexeme", T::TEXT), ("positions", T::INT2_ARRAY), ("weights", T::TEXT_ARRAY)];

pub(super) fn register(r: &mut Registry) {
    for symbol in ["@@", "@@@"] {
        r.scalar(symbol, &[V, Q], T::BOOL, |c| Ok(c.query(1)?.matches_stored(c.bytes(0)?)?.into()));
        r.scalar(symbol, &[Q, V], T::BOOL, |c| Ok(c.query(0)?.matches_stored(c.bytes(1)?)?.into()));
    }
    for weights in [&[][..], &[T::FLOAT4_ARRAY]] {
        for normalization in [&[][..], &[T::INT4]] {
            let arguments = [weights, &[V, Q], normalization].concat();
            r.scalar("ts_rank", &arguments, T::FLOAT4, |c| rank(c, Ranking::rank));
            r.scalar("ts_rank_cd", &arguments, T::FLOAT4, |c| rank(c, Ranking::rank_by_covers));
        }
    }
    vectors(r);
    queries(r);
    text::register(r);
}

fn vectors(r: &mut Registry) {
    r.scalar("||", &[V, V], V, |c| Value::tsvector(c.vector(0)?.concat(c.vector(1)?)));
    r.scalar("tsvector_cmp", &[V, V], T::INT4, |c| Ok((c.args[0].cmp(&c.args[1]) as i32).into()));
    r.scalar("length", &[V], T::INT4, |c| Ok((c.vector(0)?.entries().len() as i32).into()));
    r.scalar("strip", &[V], V, |c| {
        Value::tsvector(c.vector(0)?.retain(|_, positions| {
            positions.clear();
            true
        }))
    });
    r.scalar("setweight", &[V, T::CHAR], V, set_weight);
    r.scalar("setweight", &[V, T::CHAR, T::TEXT_ARRAY], V, set_weight);
    r.scalar("ts_delete", &[V, T::TEXT], V, delete);
    r.scalar("ts_delete", &[V, T::TEXT_ARRAY], V, delete);
    r.scalar("ts_filter", &[V, T::CHAR_ARRAY], V, filter);
    r.scalar("tsvector_to_array", &[V], T::TEXT_ARRAY, |c| {
        Ok(Value::array(
            c.vector(0)?.entries().iter().map(|entry| Value::text(&entry.lexeme)).collect(),
        ))
    });
    r.scalar("array_to_tsvector", &[T::TEXT_ARRAY], V, from_array);
    r.set("unnest", &[V], T::RECORD, entries).columns(ENTRY_COLUMNS);
}

fn queries(r: &mut Registry) {
    r.scalar("&&", &[Q, Q], Q, |c| join(c, Operator::And));
    r.scalar("||", &[Q, Q], Q, |c| join(c, Operator::Or));
    r.scalar("<->", &[Q, Q], Q, |c| join(c, Operator::Phrase(1)));
    r.scalar("tsquery_phrase", &[Q, Q, T::INT4], Q, |c| join(c, Operator::phrase(c.int(2)?)?));
    r.scalar("!!", &[Q], Q, |c| Value::tsquery(c.query(0)?.negated()));
    r.scalar("@>", &[Q, Q], T::BOOL, |c| Ok(c.query(0)?.has_lexemes_of(&c.query(1)?).into()));
    r.scalar("<@", &[Q, Q], T::BOOL, |c| Ok(c.query(1)?.has_lexemes_of(&c.query(0)?).into()));
    r.scalar("=", &[Q, Q], T::BOOL, |c| Ok(compare(c)?.is_eq().into()));
    r.scalar("<>", &[Q, Q], T::BOOL, |c| Ok(compare(c)?.is_ne().into()));
    r.scalar("<", &[Q, Q], T::BOOL, |c| Ok(compare(c)?.is_lt().into()));
    r.scalar("<=", &[Q, Q], T::BOOL, |c| Ok(compare(c)?.is_le().into()));
    r.scalar(">", &[Q, Q], T::BOOL, |c| Ok(compare(c)?.is_gt().into()));
    r.scalar(">=", &[Q, Q], T::BOOL, |c| Ok(compare(c)?.is_ge().into()));
    r.scalar("tsquery_cmp", &[Q, Q], T::INT4, |c| Ok((compare(c)? as i32).into()));
    r.scalar("numnode", &[Q], T::INT4, |c| Ok((c.query(0)?.nodes().len() as i32).into()));
    r.scalar("querytree", &[Q], T::TEXT, |c| {
        let query = c.query(0)?;
        let text = query.without_negations().to_string();
        Ok(if text.is_empty() && !query.nodes().is_empty() { "T".into() } else { text.into() })
    });
    r.scalar("ts_rewrite", &[Q, Q, Q], Q, |c| {
        Value::tsquery(c.query(0)?.rewrite(&c.query(1)?, &c.query(2)?)?)
    });
}

impl<'a> Call<'a> {
    fn vector(&self, position: usize) -> Result<Vector<'a>> {
        self.args[position].as_tsvector()
    }

    fn query(&self, position: usize) -> Result<Query<'a>> {
        self.args[position].as_tsquery()
    }
}

fn compare(call: &Call) -> Result<Ordering> {
    Ok(Query::compare(call.bytes(0)?, call.bytes(1)?)?)
}

fn join(call: &Call, operator: Operator) -> Result<Value> {
    Value::tsquery(call.query(0)?.join(operator, call.query(1)?))
}

type Ranker = fn(&Ranking, &Vector, &Query, &dyn tarn_search::Env) -> tarn_search::Result<f32>;

fn rank(call: &Call, ranker: Ranker) -> Result<Value> {
    let first = usize::from(call.types[0] != V);
    let weights = (first == 1).then(|| rank_weights(call)).transpose()?;
    let normalization = call.optional(first + 2, Value::as_int)?.unwrap_or(0);
    let ranking = Ranking::new(weights, normalization as i32)?;
    let vector = call.vector(first)?;
    let query = call.query(first + 1)?;
    in_session(call.env, |env| ranker(&ranking, &vector, &query, env))
        .map(|rank| f64::from(rank).into())
}

fn rank_weights(call: &Call) -> Result<[f32; 4]> {
    let array = call.array(0)?;
    match array.elements() {
        _ if array.dimensions().len() != 1 => {
            bail!(ARRAY_SUBSCRIPT_ERROR, "array of weight must be one-dimensional")
        }
        [Value::Float(d), Value::Float(c), Value::Float(b), Value::Float(a), rest @ ..]
            if !rest.contains(&Value::Null) =>
        {
            Ok([d, c, b, a].map(|weight| *weight as f32))
        }
        [_, _, _, _, ..] => bail!(NULL_VALUE_NOT_ALLOWED, "array of weight must not contain nulls"),
        _ => bail!(ARRAY_SUBSCRIPT_ERROR, "array of weight is too short"),
    }
}

fn weight(letter: &Value) -> Result<Weight> {
    let letter = char::from(letter.as_int()? as u8);
    Weight::of_letter(letter).ok_or_else(|| {
        err!(INVALID_PARAMETER_VALUE, "unrecognized weight: \"{}\"", letter.escape_debug())
    })
}

/// Reads one lexeme or an array of them. A null names none.
fn lexemes(given: &Value) -> HashSet<&str> {
    let all = if let Value::Array(array) = given {
        array.elements()
    } else {
        std::slice::from_ref(given)
    };
    all.iter().filter(|lexeme| !lexeme.is_null()).flat_map(Value::as_str).collect()
}

fn set_weight(call: &Call) -> Result<Value> {
    let weight = weight(&call.args[1])?;
    let chosen = call.args.get(2).map(lexemes);
    Value::tsvector(call.vector(0)?.retain(|lexeme, positions| {
        if chosen.as_ref().is_none_or(|chosen| chosen.contains(lexeme)) {
            positions.iter_mut().for_each(|position| position.weight = weight);
        }
        true
    }))
}

fn delete(call: &Call) -> Result<Value> {
    let doomed = lexemes(&call.args[1]);
    Value::tsvector(call.vector(0)?.retain(|lexeme, _| !doomed.contains(lexeme)))
}

fn filter(call: &Call) -> Result<Value> {
    let mut weights = Weights::default();
    for letter in call.array(1)?.elements() {
        if letter.is_null() {
            bail!(NULL_VALUE_NOT_ALLOWED, "weight array may not contain nulls");
        }
        weights.insert(weight(letter)?);
    }
    Value::tsvector(call.vector(0)?.retain(|_, positions| {
        positions.retain(|position| weights.contains(position.weight));
        !positions.is_empty()
    }))
}

fn from_array(call: &Call) -> Result<Value> {
    let entries = call.array(0)?.elements().iter().map(|lexeme| match lexeme {
        Value::Null => bail!(NULL_VALUE_NOT_ALLOWED, "lexeme array may not contain nulls"),
        _ if lexeme.as_str()?.is_empty() => {
            bail!(ZERO_LENGTH_CHARACTER_STRING, "lexeme array may not contain empty strings")
        }
        _ => Ok(Entry { lexeme: lexeme.as_str()?.into(), positions: Vec::new() }),
    });
    Value::tsvector(Vector::new(entries.collect::<Result<_>>()?))
}

fn entries(call: &Call) -> Result<Rows> {
    let vector = call.vector(0)?;
    let rows = vector.entries().iter().map(|Entry { lexeme, positions }| {
        let numbers = positions.iter().map(|at| i32::from(at.number).into());
        let weights = positions.iter().map(|at| at.weight.letter().to_string().into());
        let array = |values: Vec<Value>| (!values.is_empty()).then(|| Value::array(values)).into();
        Ok(vec![Value::text(lexeme), array(numbers.collect()), array(weights.collect())])
    });
    records(ENTRY_COLUMNS, rows)
}

fn records(columns: &[(&str, T)], rows: impl Iterator<Item = Result<Vec<Value>>>) -> Result<Rows> {
    let fields: Arc<[_]> = columns.iter().map(|&(name, ty)| Field::new(name, ty)).collect();
    let mut list = List::default();
    for row in rows {
        list.push(Record::new(fields.clone(), row?)?.into())?;
    }
    Ok(list.rows())
}
