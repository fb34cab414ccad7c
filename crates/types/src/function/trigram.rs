//! The extension `pg_trgm`.

use tarn_search::trigram::{self, Similarity};

use super::{Call, Registry};
use crate::error::Result;
use crate::search::in_session;
use crate::ty::Type as T;
use crate::value::Value;

const TWO: &[T] = &[T::TEXT; 2];

pub(super) fn register(r: &mut Registry) {
    use Similarity::{StrictWord, Whole, Word};
    r.scalar("similarity", TWO, T::FLOAT4, |c| similarity(c, Whole, 0).map(real));
    r.scalar("word_similarity", TWO, T::FLOAT4, |c| similarity(c, Word, 0).map(real));
    r.scalar("strict_word_similarity", TWO, T::FLOAT4, |c| similarity(c, StrictWord, 0).map(real));

    let mut test = |names: [&'static str; 2], body| {
        for name in names {
            r.scalar(name, TWO, T::BOOL, body).stable();
        }
    };
    test(["%", "similarity_op"], |c| is_similar(c, Whole, 0));
    test(["<%", "word_similarity_op"], |c| is_similar(c, Word, 0));
    test(["%>", "word_similarity_commutator_op"], |c| is_similar(c, Word, 1));
    test(["<<%", "strict_word_similarity_op"], |c| is_similar(c, StrictWord, 0));
    test(["%>>", "strict_word_similarity_commutator_op"], |c| is_similar(c, StrictWord, 1));

    let mut measure = |names: [&'static str; 2], body| {
        for name in names {
            r.scalar(name, TWO, T::FLOAT4, body);
        }
    };
    measure(["<->", "similarity_dist"], |c| distance(c, Whole, 0));
    measure(["<<->", "word_similarity_dist_op"], |c| distance(c, Word, 0));
    measure(["<->>", "word_similarity_dist_commutator_op"], |c| distance(c, Word, 1));
    measure(["<<<->", "strict_word_similarity_dist_op"], |c| distance(c, StrictWord, 0));
    measure(["<->>>", "strict_word_similarity_dist_commutator_op"], |c| distance(c, StrictWord, 1));

    r.scalar("show_trgm", &[T::TEXT], T::TEXT_ARRAY, |c| {
        let text = c.str(0)?;
        let trigrams = in_session(c.env, |env| Ok(trigram::of_text(text, env)))?;
        Ok(Value::array(trigrams.iter().map(|trigram| trigram.to_string().into()).collect()))
    });
    r.scalar("show_limit", &[], T::FLOAT4, |c| Ok(real(c.env.threshold(Whole)? as f32))).stable();
    r.scalar("set_limit", &[T::FLOAT4], T::FLOAT4, |c| {
        c.env.set_similarity_threshold(c.float(0)? as f32).map(|()| c.args[0].clone())
    })
    .volatile();
}

fn real(number: f32) -> Value {
    Value::Float(number.into())
}

/// `sought` is the position of the text that is looked for in the other.
fn similarity(call: &Call, kind: Similarity, sought: usize) -> Result<f32> {
    let left = call.str(sought)?;
    let right = call.str(1 - sought)?;
    in_session(call.env, |env| kind.between(left, right, env))
}

fn is_similar(call: &Call, kind: Similarity, sought: usize) -> Result<Value> {
    Ok((f64::from(similarity(call, kind, sought)?) >= call.env.threshold(kind)?).into())
}

fn distance(call: &Call, kind: Similarity, sought: usize) -> Result<Value> {
    Ok(real(1.0 - similarity(call, kind, sought)?))
}
