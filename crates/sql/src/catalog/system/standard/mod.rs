//! The views of `information_schema`. Each column has the base type of its domain in PostgreSQL.

pub mod columns;
pub mod constraints;

use std::sync::Arc;

use tarn_mvcc::View;
use tarn_types::Result;
use tarn_types::Value::Null;

use super::objects::{sequences, views};
use super::relations::schemas;
use super::stored;
use crate::access::{Grant, ObjectKind, Privileges};
use crate::bind::updatable_columns;
use crate::catalog::{Oid, RelationKind, Table};
use crate::context::Context;

/// The first two parts of an object's full name.
#[derive(Clone)]
struct Place {
    database: String,
    schema: Arc<str>,
}

impl Place {
    fn of(context: &Context, schema: Oid) -> Result<Place> {
        let schema = context.catalog().schema_name(schema)?.unwrap_or_default();
        Ok(Place { database: context.connection.database.name.clone(), schema })
    }
}

fn yes_or_no(answer: bool) -> &'static str {
    if answer { "YES" } else { "NO" }
}

/// A table or a view, with whether each of its columns can be written.
struct Listed {
    place: Place,
    table: Arc<Table>,
    updatable: Option<Vec<bool>>,
}

impl Listed {
    fn new(context: &Context, table: Arc<Table>) -> Result<Listed> {
        let updatable = match table.has_rows() {
            true => Some(vec![true; table.columns.len()]),
            false => updatable_columns(context, table.clone())
                .or_else(|_| context.check().map(|()| None))?,
        };
        Ok(Listed { place: Place::of(context, table.schema)?, table, updatable })
    }

    fn is_insertable(&self) -> bool {
        self.table.has_rows() || self.updatable.iter().flatten().any(|&it| it)
    }
}

/// Lists the tables and views that the session can use.
fn relations(context: &Context, view: &View) -> Result<Vec<Listed>> {
    let mut all = Vec::new();
    for table in stored(context, view).relations()? {
        if table.as_sequence().is_none() && is_usable(context, &table)? {
            all.push(Listed::new(context, Arc::new(table))?);
        }
    }
    Ok(all)
}

fn is_usable(context: &Context, table: &Table) -> Result<bool> {
    Ok(!context.catalog().is_of_another_session(table)?
        && (context.authority()?.includes(table.access.owner)
            || context.may(table, Privileges::all())?))
}

system_table!(SCHEMATA: View schemata 13502 in INFORMATION_SCHEMA, for (place, owner) in places {
    catalog_name: NAME = place.database,
    schema_name: NAME = &*place.schema,
    schema_owner: NAME = owner,
    default_character_set_catalog: NAME = Null,
    default_character_set_schema: NAME = Null,
    default_character_set_name: NAME = Null,
    sql_path: VARCHAR = Null,
});

fn places(context: &Context, view: &View) -> Result<Vec<(Place, String)>> {
    let mut all = Vec::new();
    for (_, schema) in schemas(context, view)? {
        if context.may_in_schema(schema.oid, Privileges::USAGE)? {
            all.push((Place::of(context, schema.oid)?, context.roles()?.name(schema.access.owner)));
        }
    }
    Ok(all)
}

system_table!(TABLE_PRIVILEGES: View table_privileges 13536 in INFORMATION_SCHEMA, for it in table_privileges {
    grantor: NAME = it.grantor,
    grantee: NAME = it.grantee,
    table_catalog: NAME = it.place.database,
    table_schema: NAME = &*it.place.schema,
    table_name: NAME = it.table,
    privilege_type: VARCHAR = it.name,
    is_grantable: VARCHAR = yes_or_no(it.is_grantable),
    with_hierarchy: VARCHAR = yes_or_no(it.name == "SELECT"),
});

struct Granted {
    place: Place,
    table: String,
    grantor: String,
    grantee: String,
    name: &'static str,
    is_grantable: bool,
}

/// Lists those that the current role has given or been given.
fn table_privileges(context: &Context, view: &View) -> Result<Vec<Granted>> {
    let (roles, authority, mut all) = (context.roles()?, context.authority()?, Vec::new());
    let is_shown = |it: &&Grant| {
        it.grantee == Oid::PUBLIC_ROLE
            || authority.includes(it.grantee)
            || authority.includes(it.grantor)
    };
    for Listed { place, table, .. } in relations(context, view)? {
        for grant in table.access.list(ObjectKind::Table).iter().filter(is_shown) {
            // MAINTAIN is not in the standard.
            all.extend((grant.privileges - Privileges::MAINTAIN).iter_names().map(
                |(name, privilege)| Granted {
                    place: place.clone(),
                    table: table.name.clone(),
                    grantor: roles.name(grant.grantor),
                    grantee: if grant.grantee == Oid::PUBLIC_ROLE {
                        "PUBLIC".into()
                    } else {
                        roles.name(grant.grantee)
                    },
                    name,
                    is_grantable: grant.grantee == table.access.owner
                        || grant.grantable.contains(privilege),
                },
            ));
        }
    }
    Ok(all)
}

system_table!(TABLES: View tables 13545 in INFORMATION_SCHEMA, for (place, name, kind, is_insertable) in tables {
    table_catalog: NAME = place.database,
    table_schema: NAME = &*place.schema,
    table_name: NAME = name,
    table_type: VARCHAR = kind,
    self_referencing_column_name: NAME = Null,
    reference_generation: VARCHAR = Null,
    user_defined_type_catalog: NAME = Null,
    user_defined_type_schema: NAME = Null,
    user_defined_type_name: NAME = Null,
    is_insertable_into: VARCHAR = yes_or_no(is_insertable),
    is_typed: VARCHAR = "NO",
    commit_action: VARCHAR = Null,
});

fn tables(context: &Context, view: &View) -> Result<Vec<(Place, String, &'static str, bool)>> {
    let kind = |kind| if kind == RelationKind::View { "VIEW" } else { "BASE TABLE" };
    let mut all = Vec::new();
    for table in super::all() {
        all.push((
            Place::of(context, table.schema)?,
            table.name.to_owned(),
            kind(table.kind),
            false,
        ));
    }
    for it in relations(context, view)? {
        let kind = if it.table.is_temporary() {
            "LOCAL TEMPORARY"
        } else {
            kind(it.table.relation_kind())
        };
        all.push((it.place.clone(), it.table.name.clone(), kind, it.is_insertable()));
    }
    Ok(all)
}

system_table!(VIEWS: View views 13603 in INFORMATION_SCHEMA, for (it, definition) in defined_views {
    table_catalog: NAME = it.place.database.as_str(),
    table_schema: NAME = &*it.place.schema,
    table_name: NAME = it.table.name.as_str(),
    view_definition: VARCHAR = definition,
    check_option: VARCHAR = it.table.check_option().map_or("NONE".into(), |it| format!("{it:?}").to_uppercase()),
    is_updatable: VARCHAR = yes_or_no(it.is_insertable()),
    is_insertable_into: VARCHAR = yes_or_no(it.is_insertable()),
    is_trigger_updatable: VARCHAR = "NO",
    is_trigger_deletable: VARCHAR = "NO",
    is_trigger_insertable_into: VARCHAR = "NO",
});

fn defined_views(context: &Context, view: &View) -> Result<Vec<(Listed, Option<String>)>> {
    views(context, view)?
        .into_iter()
        .map(|(_, _, view, text)| Ok((Listed::new(context, view)?, text)))
        .collect()
}

system_table!(SEQUENCES: View sequences 13506 in INFORMATION_SCHEMA, for (place, name, sequence) in free_sequences {
    sequence_catalog: NAME = place.database,
    sequence_schema: NAME = &*place.schema,
    sequence_name: NAME = name,
    data_type: VARCHAR = sequence.ty.to_string(),
    numeric_precision: INT4 = sequence.ty.size() * 8,
    numeric_precision_radix: INT4 = 2,
    numeric_scale: INT4 = 0,
    start_value: VARCHAR = sequence.start.to_string(),
    minimum_value: VARCHAR = sequence.min.to_string(),
    maximum_value: VARCHAR = sequence.max.to_string(),
    increment: VARCHAR = sequence.increment.to_string(),
    cycle_option: VARCHAR = yes_or_no(sequence.cycles),
});

/// Those of identity columns are shown with their columns.
fn free_sequences(
    context: &Context,
    view: &View,
) -> Result<Vec<(Place, String, crate::catalog::Sequence)>> {
    let free = sequences(context, view)?
        .into_iter()
        .filter(|(_, _, _, sequence, _)| !sequence.is_identity);
    free.map(|(_, _, table, sequence, _)| {
        Ok((Place::of(context, table.schema)?, table.name, sequence))
    })
    .collect()
}
