//! The entries of a snapshot's `changes_made` that have names in them. All other entries have ids.

pub fn created_schema(name: &str) -> String {
    format!("created_schema:{}", quoted(name))
}

pub fn created_table(schema: &str, name: &str) -> String {
    format!("created_table:{}.{}", quoted(schema), quoted(name))
}

pub fn has_name(change: &str) -> bool {
    change.contains('"')
}

/// Splits a list at the commas that are not in a name.
pub fn split(changes: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    changes.split(move |character| {
        is_quoted ^= character == '"';
        character == ',' && !is_quoted
    })
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
