//! The system tables that list partitioned tables and their partitions.

use std::sync::Arc;

use tarn_bind::{Style, show_expr};
use tarn_catalog::{
    Collation, IndexColumn, IndexKey, IndexMethod, Oid, PartitionBound, PartitionKey, Relation,
};
use tarn_types::{Array, Result, Value};

use super::letter;
use super::operators::operator_class;
use crate::exec::Request;

system_table!(PG_INHERITS: Table pg_inherits 2611, for (heir, parent) in heirs by inhrelid: Object {
    inhrelid: OID = heir,
    inhparent: OID = parent,
    inhseqno: INT4 = 1,
    inhdetachpending: BOOL = false,
});

/// Lists the partitions and the attached indexes, each with its parent.
fn heirs(request: &Request) -> Result<Vec<(Oid, Oid)>> {
    let mut all = Vec::new();
    for table in request.tables()? {
        all.extend(table.parent().map(|parent| (table.oid, parent)));
        all.extend(
            table.indexes.iter().filter_map(|index| Some((index.oid, index.inherited_from?))),
        );
    }
    Ok(all)
}

system_table!(PG_PARTITIONED_TABLE: Table pg_partitioned_table 3350, for (table, key) in keys(request) by partrelid: Object {
    partrelid: OID = table.oid,
    partstrat: CHAR = letter(key.strategy.name().chars().next().unwrap_or_default()),
    partnatts: INT2 = key.columns.len() as i16,
    partdefid: OID = default_of(request, &table)?,
    partattrs: INT2VECTOR = per_column(&key, |column| column.position().map_or(0, |at| at as u32 + 1)),
    partclass: OIDVECTOR = per_column(&key, |column| operator_class(IndexMethod::Btree, column)),
    partcollation: OIDVECTOR = per_column(&key, |column| Collation::oid_for(column.ty, column.collation).0),
    partexprs: PG_NODE_TREE = expressions(request, &table, &key)?,
});

fn keys(request: &Request) -> Result<Vec<(Arc<Relation>, PartitionKey)>> {
    let tables = request.tables()?.into_iter();
    Ok(tables.filter_map(|table| table.partition_key.clone().map(|key| (table, key))).collect())
}

fn default_of(request: &Request, table: &Relation) -> Result<Oid> {
    let mut bounds = request.stored().partition_bounds(table.oid)?.into_iter();
    Ok(bounds.find(|(_, bound)| *bound == PartitionBound::Default).map_or(Oid(0), |(oid, _)| oid))
}

fn per_column(key: &PartitionKey, number: impl Fn(&IndexColumn) -> u32) -> Value {
    Array::vector(key.columns.iter().map(|column| number(column).into()).collect())
}

fn expressions(request: &Request, table: &Relation, key: &PartitionKey) -> Result<Option<String>> {
    let texts = key.columns.iter().filter_map(|column| match &column.key {
        IndexKey::Expression(source) => {
            Some(show_expr(request.context, table, source, Style::Exact))
        }
        IndexKey::Column(_) => None,
    });
    Ok(Some(texts.collect::<Result<Vec<_>>>()?.join(", ")).filter(|text| !text.is_empty()))
}
