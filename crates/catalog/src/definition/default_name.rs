//! The default names that PostgreSQL gives to objects, and the column names that it reserves.

use crate::name::NAME_BYTES_MAX;

pub fn is_system_column(name: &str) -> bool {
    ["tableoid", "cmax", "xmax", "cmin", "xmin", "ctid"].contains(&name)
}

/// Returns the name to try for a part of a table, such as `t_a_key` at first and then `t_a_key1`.
pub fn default_name(table: &str, columns: &[&str], label: &str, attempt: u32) -> String {
    let mut distinct = Vec::new();
    for column in columns {
        let mut candidates = (0..).map(|attempt| numbered(column, attempt));
        let unused = candidates.find(|name| !distinct.contains(name));
        distinct.extend(unused);
    }
    join(table, &distinct.join("_"), &numbered(label, attempt))
}

fn numbered(name: &str, attempt: u32) -> String {
    if attempt == 0 { name.to_owned() } else { format!("{name}{attempt}") }
}

/// Joins the parts with underscores, and shortens the longer of the first two until all fit.
fn join(table: &str, columns: &str, label: &str) -> String {
    let room = NAME_BYTES_MAX - label.len() - if columns.is_empty() { 1 } else { 2 };
    let mut table_bytes = table.len();
    let mut columns_bytes = columns.len();
    while table_bytes + columns_bytes > room {
        *(if table_bytes > columns_bytes { &mut table_bytes } else { &mut columns_bytes }) -= 1;
    }
    let table = &table[..table.floor_char_boundary(table_bytes)];
    match &columns[..columns.floor_char_boundary(columns_bytes)] {
        "" => format!("{table}_{label}"),
        columns => format!("{table}_{columns}_{label}"),
    }
}
