//! The text that would define an index or a constraint, as PostgreSQL words it.

use crate::stored::{ExprPurpose, row_expr};
use tarn_catalog::StorageParameters;
use tarn_catalog::StoredSql;
use tarn_catalog::{Collation, IndexColumn};
use tarn_catalog::{
    Constraint, ConstraintKind, Enforcement, ForeignKey, Index, IndexKey, IndexKind, KeyAction,
    Relation, Timing,
};
use tarn_types::quote_literal;
use tarn_types::{Result, quote_identifier};

use super::{Style, show_expr};
use crate::env::BinderEnv;

pub fn index_text(
    env: &dyn BinderEnv,
    table: &Relation,
    index: &Index,
    style: Style,
) -> Result<String> {
    let keys = full_keys(env, table, index, style)?;
    let on = match style {
        Style::Exact => env.catalog().qualified_name(table)?,
        Style::Pretty => env.catalog().relation_name(table.oid)?.unwrap_or_default(),
    };
    let on = if table.is_partitioned() { format!("ONLY {on}") } else { on };
    let unique = if index.kind > IndexKind::Plain { "UNIQUE " } else { "" };
    let name = quote_identifier(&index.name);
    let keys = keys.join(", ");
    let mut text = format!(
        "CREATE {unique}INDEX {name} ON {on} USING {} ({keys}){}",
        index.method.name(),
        included(table, index)
    );
    text += nulls_clause(index);
    text += &parameters_text(" WITH", &index.parameters);
    if let Some(predicate) = &index.predicate {
        text += &format!(" WHERE {}", show_expr(env, table, predicate, style)?);
    }
    Ok(text)
}

/// Returns each column of an index's key, with its collation, operator class and order.
fn full_keys(
    env: &dyn BinderEnv,
    table: &Relation,
    index: &Index,
    style: Style,
) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    for (position, column) in index.columns.iter().enumerate() {
        let order = match (column.order.descending, column.order.nulls_first) {
            (false, false) => "",
            (false, true) => " NULLS FIRST",
            (true, false) => " DESC NULLS LAST",
            (true, true) => " DESC",
        };
        let key = key_text(env, table, index, position, style)?;
        keys.push(format!(
            "{key}{}{}{order}",
            collate_text(env, table, column)?,
            class_text(env, column)?
        ));
    }
    Ok(keys)
}

pub(super) fn class_text(env: &dyn BinderEnv, column: &IndexColumn) -> Result<String> {
    let Some(name) = &column.operator_class else { return Ok(String::new()) };
    let name =
        match column.class_extension.map_or(Ok(None), |oid| env.catalog().extension_with(oid))? {
            Some(extension) => env.catalog().member_name(&extension, name)?,
            None => name.clone(),
        };
    Ok(format!(" {name}{}", parameters_text("", &column.class_parameters)))
}

fn parameters_text(keyword: &str, parameters: &StorageParameters) -> String {
    let each = parameters.0.iter().map(|(name, value)| match quote_identifier(value) == *value {
        true => format!("{name}={value}"),
        false => format!("{name}={}", quote_literal(value)),
    });
    match each.collect::<Vec<_>>().join(", ") {
        list if list.is_empty() => list,
        list => format!("{keyword} ({list})"),
    }
}

fn exclusion_text(
    env: &dyn BinderEnv,
    table: &Relation,
    index: &Index,
    style: Style,
) -> Result<String> {
    let keys = full_keys(env, table, index, style)?;
    let pairs: Vec<_> = keys
        .iter()
        .zip(&index.exclusion)
        .map(|(key, symbol)| format!("{key} WITH {symbol}"))
        .collect();
    let mut text = format!(
        "EXCLUDE USING {} ({}){}",
        index.method.name(),
        pairs.join(", "),
        included(table, index)
    );
    text += &parameters_text(" WITH", &index.parameters);
    if let Some(predicate) = &index.predicate {
        text += &format!(" WHERE ({})", show_expr(env, table, predicate, style)?);
    }
    Ok(text)
}

/// Names the collation of an index's column, unless it is that of what is indexed.
pub(super) fn collate_text(
    env: &dyn BinderEnv,
    table: &Relation,
    column: &IndexColumn,
) -> Result<String> {
    let Some(collation) = column.collation else { return Ok(String::new()) };
    let inherited = match &column.key {
        IndexKey::Column(at) => table.columns[*at].collation,
        IndexKey::Expression(source) => {
            row_expr(env, table, source, ExprPurpose::IndexKey)?.collation().named()
        }
    };
    if Collation::oid_for(column.ty, inherited) == collation.oid {
        return Ok(String::new());
    }
    Ok(format!(" COLLATE {}", env.catalog().collation_name(collation.oid)?.unwrap_or_default()))
}

/// Returns one column of an index's key.
pub fn key_text(
    env: &dyn BinderEnv,
    table: &Relation,
    index: &Index,
    position: usize,
    style: Style,
) -> Result<String> {
    match &index.columns[position].key {
        IndexKey::Column(at) => Ok(quote_identifier(&table.columns[*at].name).into_owned()),
        IndexKey::Expression(source) => key_expression(env, table, source, style),
    }
}

/// Returns an expression as a key. Only a call can do without parentheses.
pub fn key_expression(
    env: &dyn BinderEnv,
    table: &Relation,
    source: &StoredSql,
    style: Style,
) -> Result<String> {
    let text = show_expr(env, table, source, style)?;
    Ok(if is_call(&text) { text } else { format!("({text})") })
}

pub fn constraint_text(
    env: &dyn BinderEnv,
    table: &Relation,
    constraint: &Constraint,
    style: Style,
) -> Result<String> {
    let text = match &constraint.kind {
        ConstraintKind::NotNull(position) => format!("NOT NULL {}", names(table, &[*position])),
        ConstraintKind::Check(source) => {
            format!("CHECK ({})", show_expr(env, table, source, style)?)
        }
        ConstraintKind::ForeignKey(key) => foreign_key_text(env, table, key)?,
        ConstraintKind::Trigger(_) => "TRIGGER".to_owned(),
        ConstraintKind::Key(oid)
            if let Some(index) = table.indexes.iter().find(|index| index.oid == *oid)
                && index.kind == IndexKind::Plain =>
        {
            exclusion_text(env, table, index, style)?
        }
        ConstraintKind::Key(oid) => {
            table.indexes.iter().find(|index| index.oid == *oid).map_or(String::new(), |index| {
                let kind =
                    if index.kind == IndexKind::PrimaryKey { "PRIMARY KEY" } else { "UNIQUE" };
                let keys = names(table, &index.positions().collect::<Vec<_>>());
                let period = if index.is_temporal() { " WITHOUT OVERLAPS" } else { "" };
                format!("{kind}{} ({keys}{period}){}", nulls_clause(index), included(table, index))
            })
        }
    };
    let timing = match constraint.timing {
        Timing::NotDeferrable => "",
        Timing::InitiallyImmediate => " DEFERRABLE",
        Timing::InitiallyDeferred => " DEFERRABLE INITIALLY DEFERRED",
    };
    let enforcement = match constraint.enforcement {
        Enforcement::Valid => "",
        Enforcement::NotValid => " NOT VALID",
        Enforcement::NotEnforced => " NOT ENFORCED",
    };
    Ok(text + if constraint.no_inherit { " NO INHERIT" } else { "" } + timing + enforcement)
}

fn foreign_key_text(env: &dyn BinderEnv, table: &Relation, key: &ForeignKey) -> Result<String> {
    let name = env.catalog().relation_name(key.parent)?.unwrap_or_default();
    let theirs = env
        .catalog()
        .table(key.parent)?
        .map(|table| names(&table, &key.parent_columns))
        .unwrap_or_default();
    let mut text =
        format!("FOREIGN KEY ({}) REFERENCES {name}({theirs})", names(table, &key.columns));
    text += if key.match_full { " MATCH FULL" } else { "" };
    for (event, action) in [("UPDATE", key.on_update), ("DELETE", key.on_delete)] {
        if action != KeyAction::NoAction {
            text += &format!(" ON {event} {}", action.keywords());
        }
    }
    if !key.cleared.is_empty() {
        text += &format!(" ({})", names(table, &key.cleared));
    }
    Ok(text)
}

/// Returns whether the first parenthesis follows a name, and closes at the very end.
fn is_call(text: &str) -> bool {
    let Some((name, rest)) = text.split_once('(') else { return false };
    let mut depths = rest.chars().scan(1, |depth, letter| {
        *depth += i32::from(letter == '(') - i32::from(letter == ')');
        Some(*depth)
    });
    !name.is_empty()
        && !name.contains([' ', ':', '[', '\''])
        && depths.any(|depth| depth == 0)
        && depths.next().is_none()
}

fn names(table: &Relation, positions: &[usize]) -> String {
    positions
        .iter()
        .map(|&at| quote_identifier(&table.columns[at].name))
        .collect::<Vec<_>>()
        .join(", ")
}

fn included(table: &Relation, index: &Index) -> String {
    if index.included.is_empty() {
        String::new()
    } else {
        format!(" INCLUDE ({})", names(table, &index.included))
    }
}

fn nulls_clause(index: &Index) -> &'static str {
    if index.nulls_not_distinct { " NULLS NOT DISTINCT" } else { "" }
}
