//! The functions of text search that run a query, and the upkeep of GIN.

use crate::lake::Rows;
use std::collections::BTreeMap;

use tarn_bind::Signature;
use tarn_catalog::{IndexMethod, Oid, Transient};
use tarn_search::{Query, Vector, Weight, Weights};
use tarn_types::{Result, Type as T, Value, bail, err};

use super::Registry;
use crate::exec::{Execution, Running};
use crate::transaction::Prepared;

const WORD_COLUMNS: &[(&str, T)] = &[("word", T::TEXT), ("ndoc", T::INT4), ("nentry", T::INT4)];

pub(super) fn register(r: &mut Registry) {
    r.table("ts_stat", &[T::TEXT], WORD_COLUMNS, count_words);
    r.table("ts_stat", &[T::TEXT, T::TEXT], WORD_COLUMNS, count_words);
    r.volatile("ts_rewrite", &[T::TSQUERY, T::TEXT], T::TSQUERY, rewrite);
    r.volatile("gin_clean_pending_list", &[T::REGCLASS], T::INT8, clean_pending_list);
}

/// Runs a query whose columns must have some types, and visits each row that has no null.
fn for_each_row(
    ex: &Execution,
    sql: &str,
    (types, demand): (&[T], &str),
    mut visit: impl FnMut(&[Value]) -> Result<()>,
) -> Result<()> {
    let context = &ex.context;
    let mut run = || {
        let mut statements = tarn_bind::parse_counted(sql, &context.connection.memory)?;
        let Some(statement) = statements.pop().filter(|_| statements.is_empty()) else {
            bail!(INVALID_CURSOR_DEFINITION, "cannot open multi-query plan as cursor");
        };
        context.record_binding(&ex.view);
        let prepared = Prepared::new(context, statement, Signature::default())?;
        let bound = prepared.last_bound();
        if bound.command.program().is_none_or(|program| program.changes_rows()) {
            bail!(FEATURE_NOT_SUPPORTED, "only a query that changes nothing is allowed here");
        }
        if !prepared.parameter_types.is_empty() {
            bail!(UNDEFINED_PARAMETER, "there is no parameter $1");
        }
        if !bound.columns.iter().flat_map(|all| all.iter()).map(|column| &column.ty).eq(types) {
            bail!(INVALID_PARAMETER_VALUE, "{demand}");
        }
        let mut running =
            Running::new(prepared.start(&bound, context, Vec::new(), Some(ex.view.clone()))?);
        let mut row = Vec::new();
        while running.next(&mut row)? {
            if !row.contains(&Value::Null) {
                visit(&row)?;
            }
        }
        Ok(())
    };
    // A position would point into the query's text, not the client's.
    run().map_err(|mut error: tarn_types::Error| {
        error.position = None;
        error
    })
}

fn count_words(ex: &mut Execution, args: &[Value]) -> Result<Rows> {
    const WORD_BYTES: usize = 64;
    let mut weights = Weights::default();
    let letters = args.get(1).map_or(Ok(""), Value::as_str)?;
    letters.chars().filter_map(Weight::of_letter).for_each(|weight| weights.insert(weight));
    let mut held = Transient::default();
    // For each word, its documents and its occurrences.
    let mut words = BTreeMap::<String, (i32, i32)>::new();
    let shape = (&[T::TSVECTOR][..], "ts_stat query must return one tsvector column");
    for_each_row(ex, args[0].as_str()?, shape, |row| {
        for entry in Vector::decode(row[0].as_bytes()?)?.entries() {
            let admitted = entry.positions.iter().filter(|at| weights.admits(at.weight)).count();
            let occurrences = admitted.max(weights.is_empty().into()) as i32;
            if occurrences == 0 {
                continue;
            }
            let counts = words.entry(entry.lexeme.to_string()).or_default();
            if counts.0 == 0 {
                held.add(
                    WORD_BYTES + entry.lexeme.len(),
                    "the words of ts_stat",
                    &ex.context.connection.memory,
                )?;
            }
            *counts = (counts.0.saturating_add(1), counts.1.saturating_add(occurrences));
        }
        Ok(())
    })?;

    Ok(Box::new(words.into_iter().rev().map(move |(word, (documents, occurrences))| {
        let _counted = &held;
        Ok(vec![word.into(), documents.into(), occurrences.into()])
    })))
}

fn rewrite(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let mut stored = args[0].as_bytes()?.to_vec();
    let shape = (&[T::TSQUERY; 2][..], "ts_rewrite query must return two tsquery columns");
    for_each_row(ex, args[1].as_str()?, shape, |row| {
        let target = Query::decode(row[0].as_bytes()?)?;
        let substitute = Query::decode(row[1].as_bytes()?)?;
        stored = Query::decode(&stored)?.rewrite(&target, &substitute)?.encode()?;
        Ok(())
    })?;
    Ok(Query::decode(&stored)?.sorted()?.encode()?.into())
}

/// An inverted index has no pending list, so there are never any pages to clean.
fn clean_pending_list(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let oid = Oid::of(&args[0])?;
    let catalog = ex.context.catalog();
    let table = catalog.owner_of(oid)?;
    let mut indexes = table.iter().flat_map(|table| &table.indexes);
    if indexes.any(|index| index.oid == oid && index.method == IndexMethod::Gin) {
        return Ok(Value::Int(0));
    }
    Err(err!(
        WRONG_OBJECT_TYPE,
        "\"{}\" is not a GIN index",
        catalog.relation_name(oid)?.unwrap_or_default()
    ))
}
