//! The statements that write DuckLake's tables on a catalog server. Those tables are for DuckDB:
//! the nodes read only Tarn's records.

use std::collections::BTreeSet;

use tarn_sql::lake::{CatalogTable, Host};
use tarn_types::{Neutral, Result, Value};

use super::ducklake;
use super::listing::Listing;
use crate::catalog::key::Entries;
use crate::shared::link::Edit;

/// The tables whose first column is DuckLake's primary key.
const KEYED: [&str; 5] = ["snapshot", "snapshot_changes", "schema", "data_file", "delete_file"];

pub fn definitions() -> String {
    let define = |table: &CatalogTable| {
        let mut columns: Vec<_> =
            table.columns.iter().map(|(name, ty)| format!("\"{name}\" {ty}")).collect();
        if KEYED.iter().any(|keyed| table.name.strip_prefix("ducklake_") == Some(keyed)) {
            columns[0] += " PRIMARY KEY";
        }
        format!("CREATE TABLE {} ({});", table.name, columns.join(", "))
    };
    ducklake::TABLES.iter().map(|view| define(&view.table)).collect()
}

/// Returns the edits that take the tables from showing the `old` records to showing the `new` ones.
/// `None` stands for empty tables.
pub fn between(host: &Host, old: Option<&Entries>, new: &Entries) -> Result<Vec<Edit>> {
    let mut edits = Vec::new();
    for shown in ducklake::TABLES {
        let rows =
            |entries| (shown.rows)(&Listing::of_entries(host, entries)).map(BTreeSet::from_iter);
        let old = old.map(rows).transpose()?.unwrap_or_default();
        let new = rows(new)?;
        let CatalogTable { name, columns, .. } = shown.table;
        let given = format!("json_populate_recordset(NULL::{name}, $1::json)");
        let identifies = |column: &&str| {
            let is_id = column.ends_with("_id") && !column.starts_with("next_");
            (is_id && !matches!(*column, "mapping_id" | "partition_id") || *column == columns[0].0)
                || matches!(*column, "begin_snapshot" | "partition_key_index")
        };
        let same: Vec<_> = columns
            .iter()
            .map(|&(name, _)| name)
            .filter(identifies)
            .map(|column| format!("t.{column} = old.{column}"))
            .collect();
        let delete = format!("DELETE FROM {name} t USING {given} old WHERE {}", same.join(" AND "));
        let insert = format!("INSERT INTO {name} SELECT * FROM {given}");
        for (statement, rows) in [(delete, &old - &new), (insert, &new - &old)] {
            if !rows.is_empty() {
                edits.push(Edit { statement, rows: json(&shown.table, rows)? });
            }
        }
    }
    Ok(edits)
}

fn json(table: &CatalogTable, rows: BTreeSet<Vec<Value>>) -> Result<String> {
    let object = |row: Vec<Value>| {
        let fields = table.columns.iter().zip(row).filter(|(_, value)| !value.is_null());
        let fields = fields.map(|((name, ty), value)| Ok((*name, ty.to_text(&value, &Neutral)?)));
        fields.collect::<Result<serde_json::Value>>()
    };
    Ok(rows.into_iter().map(object).collect::<Result<serde_json::Value>>()?.to_string())
}
