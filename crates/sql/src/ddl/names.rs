//! The names that PostgreSQL makes up, and those that it keeps for itself.

use crate::catalog::{Attribute, IndexKind, Table};

const NAME_BYTES_MAX: usize = 63;

pub(super) fn is_system_column(name: &str) -> bool {
    ["tableoid", "cmax", "xmax", "cmin", "xmin", "ctid"].contains(&name)
}

/// Returns the name to try for an index, such as `t_a_key` at first and then `t_a_key1`.
pub(super) fn index_name(table: &str, columns: &[&str], kind: IndexKind, attempt: u32) -> String {
    let (columns, label) = match kind {
        IndexKind::PrimaryKey => (&[][..], "pkey"),
        IndexKind::UniqueConstraint => (columns, "key"),
        IndexKind::Unique | IndexKind::Plain => (columns, "idx"),
    };
    let mut distinct = Vec::new();
    for column in columns {
        let mut candidates = (0..).map(|attempt| numbered(column, attempt));
        let unused = candidates.find(|name| !distinct.contains(name));
        distinct.extend(unused);
    }
    join(table, &distinct.join("_"), &numbered(label, attempt))
}

/// Returns the column that a NOT NULL constraint of this name is on.
pub(super) fn not_null_column(table: &Table, constraint: &str) -> Option<usize> {
    let name_of = |column: &Attribute| {
        column.not_null_name.clone().unwrap_or_else(|| join(&table.name, &column.name, "not_null"))
    };
    let found =
        table.live_columns().find(|(_, column)| column.not_null && name_of(column) == constraint);
    found.map(|(position, _)| position)
}

fn numbered(name: &str, attempt: u32) -> String {
    if attempt == 0 { name.to_owned() } else { format!("{name}{attempt}") }
}

/// Joins the parts with underscores, and shortens the longer of the first two until all fit.
fn join(table: &str, columns: &str, label: &str) -> String {
    let room = NAME_BYTES_MAX - label.len() - if columns.is_empty() { 1 } else { 2 };
    let (mut table_bytes, mut columns_bytes) = (table.len(), columns.len());
    while table_bytes + columns_bytes > room {
        *(if table_bytes > columns_bytes { &mut table_bytes } else { &mut columns_bytes }) -= 1;
    }
    let table = &table[..table.floor_char_boundary(table_bytes)];
    match &columns[..columns.floor_char_boundary(columns_bytes)] {
        "" => format!("{table}_{label}"),
        columns => format!("{table}_{columns}_{label}"),
    }
}
