//! The system table that lists what CREATE STATISTICS has declared, and the text of each definition.

use tarn_bind::key_expression;
use tarn_bind::{Style, show_expr};
use tarn_catalog::{StatisticsObject, no_relation_with_oid};
use tarn_types::{Array, Result, Value, quote_identifier};

use super::letter;
use crate::exec::Request;
use crate::transaction::Context;

system_table!(PG_STATISTIC_EXT: Table pg_statistic_ext 3381, for object in objects(request) {
    oid: OID = object.oid,
    stxrelid: OID = object.table,
    stxname: NAME = object.name.as_str(),
    stxnamespace: OID = object.schema,
    stxowner: OID = object.access.owner,
    stxkeys: INT2VECTOR = Array::vector(object.columns.iter().map(|&at| Value::from(at as i64 + 1)).collect()),
    stxstattarget: INT2 = object.target,
    stxkind: CHAR_ARRAY = Value::array(object.kinds.chars().map(letter).collect()),
    stxexprs: PG_NODE_TREE = Some(statistics_expressions(request.context, &object)?.join(", ")).filter(|text| !text.is_empty()),
});

fn objects(request: &Request) -> Result<Vec<StatisticsObject>> {
    request.stored().statistics_objects()
}

pub(crate) fn statistics_expressions(
    context: &Context,
    object: &StatisticsObject,
) -> Result<Vec<String>> {
    let Some(table) = context.catalog().table(object.table)? else { return Ok(Vec::new()) };
    object
        .expressions
        .iter()
        .map(|source| show_expr(context, &table, source, Style::Exact))
        .collect()
}

/// Returns what follows ON.
pub(crate) fn statistics_keys(context: &Context, object: &StatisticsObject) -> Result<String> {
    let table =
        context.catalog().table(object.table)?.ok_or_else(|| no_relation_with_oid(object.table))?;
    let mut keys: Vec<_> = object
        .columns
        .iter()
        .map(|&at| quote_identifier(&table.columns[at].name).into_owned())
        .collect();
    for source in &object.expressions {
        keys.push(key_expression(context, &table, source, Style::Pretty)?);
    }
    Ok(keys.join(", "))
}

pub(crate) fn statistics_text(context: &Context, object: &StatisticsObject) -> Result<String> {
    let catalog = context.catalog();
    let schema = catalog.schema_name(object.schema)?.unwrap_or_default();
    let asked: Vec<_> = StatisticsObject::KINDS
        .iter()
        .filter(|kind| object.kinds.contains(kind.1))
        .map(|kind| kind.0)
        .collect();
    let kinds = if (1..StatisticsObject::KINDS.len()).contains(&asked.len()) {
        format!(" ({})", asked.join(", "))
    } else {
        String::new()
    };
    Ok(format!(
        "CREATE STATISTICS {}.{}{kinds} ON {} FROM {}",
        quote_identifier(&schema),
        quote_identifier(&object.name),
        statistics_keys(context, object)?,
        catalog.relation_name(object.table)?.unwrap_or_default()
    ))
}
