//! The views of `information_schema` that list constraints.

use std::rc::Rc;

use foldhash::HashMap;
use tarn_mvcc::View;
use tarn_types::Result;

use super::{Place, yes_or_no};
use crate::catalog::system::constraints::{Listed, constraints};
use crate::catalog::system::stored;
use crate::catalog::{ForeignKey, Rule, Table, Timing};
use crate::context::Context;

struct Placed {
    place: Place,
    listed: Listed,
    /// The table that a foreign key refers to, and otherwise the constraint's own.
    used: (Place, Rc<Table>),
}

fn placed(context: &Context, view: &View) -> Result<Vec<Rc<Placed>>> {
    let tables: HashMap<_, _> =
        stored(context, view).tables()?.into_iter().map(|it| (it.oid, Rc::new(it))).collect();
    let mut all = Vec::new();
    for listed in constraints(context, view)? {
        if !context.catalog().is_of_another_session(&listed.table)? {
            let used =
                listed.key().and_then(|key| tables.get(&key.parent)).unwrap_or(&listed.table);
            let used = (Place::of(context, used.schema)?, used.clone());
            all.push(Rc::new(Placed {
                place: Place::of(context, listed.table.schema)?,
                listed,
                used,
            }));
        }
    }
    Ok(all)
}

system_table!(TABLE_CONSTRAINTS: View table_constraints 13531 in INFORMATION_SCHEMA, for it in placed {
    constraint_catalog: NAME = it.place.database.as_str(),
    constraint_schema: NAME = &*it.place.schema,
    constraint_name: NAME = it.listed.constraint.name.as_str(),
    table_catalog: NAME = it.place.database.as_str(),
    table_schema: NAME = &*it.place.schema,
    table_name: NAME = it.listed.table.name.as_str(),
    constraint_type: VARCHAR = match it.listed.letter() {
        'p' => "PRIMARY KEY",
        'u' => "UNIQUE",
        'f' => "FOREIGN KEY",
        _ => "CHECK",
    },
    is_deferrable: VARCHAR = yes_or_no(it.listed.constraint.timing != Timing::NotDeferrable),
    initially_deferred: VARCHAR = yes_or_no(it.listed.constraint.timing == Timing::InitiallyDeferred),
    enforced: VARCHAR = yes_or_no(it.listed.constraint.is_enforced()),
    nulls_distinct: VARCHAR = it.listed.own_index().filter(|_| it.listed.letter() == 'u').map(|it| yes_or_no(!it.nulls_not_distinct)),
});

system_table!(CHECK_CONSTRAINTS: View check_constraints 13381 in INFORMATION_SCHEMA, for (it, clause) in checks {
    constraint_catalog: NAME = it.place.database.as_str(),
    constraint_schema: NAME = &*it.place.schema,
    constraint_name: NAME = it.listed.constraint.name.as_str(),
    check_clause: VARCHAR = clause,
});

fn checks(context: &Context, view: &View) -> Result<Vec<(Rc<Placed>, String)>> {
    let clause = |Listed { table, constraint, condition }: &Listed| match constraint.rule {
        Rule::NotNull(position) => Some(format!("{} IS NOT NULL", table.columns[position].name)),
        _ => condition.clone(),
    };
    Ok(placed(context, view)?
        .into_iter()
        .filter_map(|it| Some((it.clone(), clause(&it.listed)?)))
        .collect())
}

system_table!(REFERENTIAL_CONSTRAINTS: View referential_constraints 13459 in INFORMATION_SCHEMA, for (it, key, unique) in foreign_keys {
    constraint_catalog: NAME = it.place.database.as_str(),
    constraint_schema: NAME = &*it.place.schema,
    constraint_name: NAME = it.listed.constraint.name.as_str(),
    unique_constraint_catalog: NAME = unique.as_ref().map(|_| it.place.database.as_str()),
    unique_constraint_schema: NAME = unique.as_ref().map(|_| &*it.used.0.schema),
    unique_constraint_name: NAME = unique,
    match_option: VARCHAR = if key.match_full { "FULL" } else { "NONE" },
    update_rule: VARCHAR = key.on_update.keywords(),
    delete_rule: VARCHAR = key.on_delete.keywords(),
});

/// With the name of the constraint that it refers to, unless that is a bare index.
type Reference = (Rc<Placed>, ForeignKey, Option<String>);

fn foreign_keys(context: &Context, view: &View) -> Result<Vec<Reference>> {
    let reference = |it: Rc<Placed>| {
        let key = it.listed.key()?.clone();
        let unique = it.used.1.constraint_of(key.parent_index).map(|unique| unique.name.clone());
        Some((it, key, unique))
    };
    Ok(placed(context, view)?.into_iter().filter_map(reference).collect())
}

system_table!(KEY_COLUMN_USAGE: View key_column_usage 13449 in INFORMATION_SCHEMA, for (it, ordinal, position) in key_columns {
    constraint_catalog: NAME = it.place.database.as_str(),
    constraint_schema: NAME = &*it.place.schema,
    constraint_name: NAME = it.listed.constraint.name.as_str(),
    table_catalog: NAME = it.place.database.as_str(),
    table_schema: NAME = &*it.place.schema,
    table_name: NAME = it.listed.table.name.as_str(),
    column_name: NAME = it.listed.table.columns[position].name.as_str(),
    ordinal_position: INT4 = ordinal as i32 + 1,
    position_in_unique_constraint: INT4 = it.listed.key().and_then(|key| {
        let index = it.used.1.indexes.iter().find(|index| index.oid == key.parent_index)?;
        index.positions().position(|at| at == key.parent_columns[ordinal]).map(|at| at as i32 + 1)
    }),
});

fn key_columns(context: &Context, view: &View) -> Result<Vec<(Rc<Placed>, usize, usize)>> {
    let keys = placed(context, view)?.into_iter().filter(|it| "puf".contains(it.listed.letter()));
    let columns = |it: Rc<Placed>| {
        it.listed.columns().into_iter().enumerate().map(move |(n, at)| (it.clone(), n, at))
    };
    Ok(keys.flat_map(columns).collect())
}

system_table!(CONSTRAINT_COLUMN_USAGE: View constraint_column_usage 13421 in INFORMATION_SCHEMA, for (it, position) in used_columns {
    table_catalog: NAME = it.place.database.as_str(),
    table_schema: NAME = &*it.used.0.schema,
    table_name: NAME = it.used.1.name.as_str(),
    column_name: NAME = it.used.1.columns[position].name.as_str(),
    constraint_catalog: NAME = it.place.database.as_str(),
    constraint_schema: NAME = &*it.place.schema,
    constraint_name: NAME = it.listed.constraint.name.as_str(),
});

fn used_columns(context: &Context, view: &View) -> Result<Vec<(Rc<Placed>, usize)>> {
    let columns = |it: Rc<Placed>| {
        let positions =
            it.listed.key().map_or_else(|| it.listed.columns(), |key| key.parent_columns.clone());
        positions.into_iter().map(move |position| (it.clone(), position))
    };
    Ok(placed(context, view)?.into_iter().flat_map(columns).collect())
}
