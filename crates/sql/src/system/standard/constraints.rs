//! The views of `information_schema` that list constraints.

use crate::exec::Request;
use crate::system::constraints::domain_constraints;
use crate::system::standard::Arc;
use std::rc::Rc;

use tarn_catalog::{ConstraintKind, ForeignKey, Relation, Timing};
use tarn_types::Result;

use super::{Qualifier, yes_or_no};
use crate::system::constraints::{ListedConstraint, constraints};

struct QualifiedConstraint {
    qualifier: Qualifier,
    listed: ListedConstraint,
    /// The table that a foreign key refers to, and otherwise the constraint's own.
    used: (Qualifier, Arc<Relation>),
}

fn qualified_constraints(request: &Request) -> Result<Vec<Rc<QualifiedConstraint>>> {
    let &Request { context, .. } = request;

    let mut all = Vec::new();
    for listed in constraints(request)? {
        // The standard has no exclusion constraints, and no constraint triggers.
        if !matches!(listed.letter(), 'x' | 't') && super::is_usable(context, &listed.table)? {
            let used = listed
                .key()
                .map_or(Ok(None), |key| request.relation(key.parent))?
                .unwrap_or_else(|| listed.table.clone());
            let used = (Qualifier::of(context, used.schema)?, used);
            all.push(Rc::new(QualifiedConstraint {
                qualifier: Qualifier::of(context, listed.table.schema)?,
                listed,
                used,
            }));
        }
    }
    Ok(all)
}

system_table!(TABLE_CONSTRAINTS: View table_constraints 13531 in INFORMATION_SCHEMA, for row in qualified_constraints
    by table_name: Name, table_schema: SchemaName, constraint_schema: SchemaName {
    constraint_catalog: NAME = row.qualifier.database.as_str(),
    constraint_schema: NAME = &*row.qualifier.schema,
    constraint_name: NAME = row.listed.constraint.name.as_str(),
    table_catalog: NAME = row.qualifier.database.as_str(),
    table_schema: NAME = &*row.qualifier.schema,
    table_name: NAME = row.listed.table.name.as_str(),
    constraint_type: VARCHAR = match row.listed.letter() {
        'p' => "PRIMARY KEY",
        'u' => "UNIQUE",
        'f' => "FOREIGN KEY",
        _ => "CHECK",
    },
    is_deferrable: VARCHAR = yes_or_no(row.listed.constraint.timing != Timing::NotDeferrable),
    initially_deferred: VARCHAR = yes_or_no(row.listed.constraint.timing == Timing::InitiallyDeferred),
    enforced: VARCHAR = yes_or_no(row.listed.constraint.is_enforced()),
    nulls_distinct: VARCHAR = row.listed.own_index().filter(|_| row.listed.letter() == 'u').map(|index| yes_or_no(!index.nulls_not_distinct)),
});

system_table!(CHECK_CONSTRAINTS: View check_constraints 13381 in INFORMATION_SCHEMA, for (row, clause) in checks {
    constraint_catalog: NAME = row.qualifier.database.as_str(),
    constraint_schema: NAME = &*row.qualifier.schema,
    constraint_name: NAME = row.listed.constraint.name.as_str(),
    check_clause: VARCHAR = clause,
});

fn checks(request: &Request) -> Result<Vec<(Rc<QualifiedConstraint>, String)>> {
    let mut all = Vec::new();
    for row in qualified_constraints(request)? {
        let clause = match row.listed.constraint.kind {
            ConstraintKind::NotNull(position) => {
                Some(format!("{} IS NOT NULL", row.listed.table.columns[position].name))
            }
            _ => row.listed.condition(request.context)?,
        };
        all.extend(clause.map(|clause| (row, clause)));
    }
    let authority = request.context.auth().authority()?;
    for listed in domain_constraints(request)?
        .into_iter()
        .filter(|listed| authority.includes(listed.table.access.owner))
    {
        let clause = listed.condition(request.context)?.unwrap_or("VALUE IS NOT NULL".into());
        let qualifier = Qualifier::of(request.context, listed.table.schema)?;
        let used = (qualifier.clone(), listed.table.clone());
        all.push((Rc::new(QualifiedConstraint { qualifier, listed, used }), clause));
    }
    Ok(all)
}

system_table!(REFERENTIAL_CONSTRAINTS: View referential_constraints 13459 in INFORMATION_SCHEMA, for (row, key, unique) in foreign_keys {
    constraint_catalog: NAME = row.qualifier.database.as_str(),
    constraint_schema: NAME = &*row.qualifier.schema,
    constraint_name: NAME = row.listed.constraint.name.as_str(),
    unique_constraint_catalog: NAME = unique.as_ref().map(|_| row.qualifier.database.as_str()),
    unique_constraint_schema: NAME = unique.as_ref().map(|_| &*row.used.0.schema),
    unique_constraint_name: NAME = unique,
    match_option: VARCHAR = if key.match_full { "FULL" } else { "NONE" },
    update_rule: VARCHAR = key.on_update.keywords(),
    delete_rule: VARCHAR = key.on_delete.keywords(),
});

/// A foreign key, with the name of the constraint that it refers to, unless that is a bare index.
type Reference = (Rc<QualifiedConstraint>, ForeignKey, Option<String>);

fn foreign_keys(request: &Request) -> Result<Vec<Reference>> {
    let reference = |row: Rc<QualifiedConstraint>| {
        let key = row.listed.key()?.clone();
        let unique = row.used.1.constraint_of(key.parent_index).map(|unique| unique.name.clone());
        Some((row, key, unique))
    };
    Ok(qualified_constraints(request)?.into_iter().filter_map(reference).collect())
}

system_table!(KEY_COLUMN_USAGE: View key_column_usage 13449 in INFORMATION_SCHEMA, for (row, ordinal, position) in key_columns
    by table_name: Name, table_schema: SchemaName, constraint_schema: SchemaName {
    constraint_catalog: NAME = row.qualifier.database.as_str(),
    constraint_schema: NAME = &*row.qualifier.schema,
    constraint_name: NAME = row.listed.constraint.name.as_str(),
    table_catalog: NAME = row.qualifier.database.as_str(),
    table_schema: NAME = &*row.qualifier.schema,
    table_name: NAME = row.listed.table.name.as_str(),
    column_name: NAME = row.listed.table.columns[position].name.as_str(),
    ordinal_position: INT4 = ordinal as i32 + 1,
    position_in_unique_constraint: INT4 = row.listed.key().and_then(|key| {
        let index = row.used.1.indexes.iter().find(|index| index.oid == key.parent_index)?;
        index.positions().position(|at| at == key.parent_columns[ordinal]).map(|at| at as i32 + 1)
    }),
});

fn key_columns(request: &Request) -> Result<Vec<(Rc<QualifiedConstraint>, usize, usize)>> {
    let keys = qualified_constraints(request)?
        .into_iter()
        .filter(|row| "puf".contains(row.listed.letter()));
    let columns = |row: Rc<QualifiedConstraint>| {
        row.listed.columns().into_iter().enumerate().map(move |(n, at)| (row.clone(), n, at))
    };
    Ok(keys.flat_map(columns).collect())
}

system_table!(CONSTRAINT_COLUMN_USAGE: View constraint_column_usage 13421 in INFORMATION_SCHEMA, for (row, position) in used_columns {
    table_catalog: NAME = row.qualifier.database.as_str(),
    table_schema: NAME = &*row.used.0.schema,
    table_name: NAME = row.used.1.name.as_str(),
    column_name: NAME = row.used.1.columns[position].name.as_str(),
    constraint_catalog: NAME = row.qualifier.database.as_str(),
    constraint_schema: NAME = &*row.qualifier.schema,
    constraint_name: NAME = row.listed.constraint.name.as_str(),
});

fn used_columns(request: &Request) -> Result<Vec<(Rc<QualifiedConstraint>, usize)>> {
    let columns = |row: Rc<QualifiedConstraint>| {
        let positions =
            row.listed.key().map_or_else(|| row.listed.columns(), |key| key.parent_columns.clone());
        positions.into_iter().map(move |position| (row.clone(), position))
    };
    Ok(qualified_constraints(request)?.into_iter().flat_map(columns).collect())
}
