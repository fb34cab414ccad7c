//! The views of `information_schema`. Each column has the base type of its domain in PostgreSQL.

pub mod columns;
pub mod constraints;

use std::sync::Arc;

use tarn_bind::updatable_columns;
use tarn_catalog::{Grant, ObjectKind, Oid, Privileges, Relation, RelationKind, Sequence};
use tarn_mvcc::View;
use tarn_types::Result;
use tarn_types::Value::Null;

use super::objects::{sequences, views};
use super::relations::schemas;
use super::stored;
use crate::transaction::Context;

/// The first two parts of an object's full name.
#[derive(Clone)]
struct Qualifier {
    database: String,
    schema: Arc<str>,
}

impl Qualifier {
    fn of(context: &Context, schema: Oid) -> Result<Qualifier> {
        let schema = context.catalog().schema_name(schema)?.unwrap_or_default();
        Ok(Qualifier { database: context.connection.database().name.clone(), schema })
    }
}

fn yes_or_no(answer: bool) -> &'static str {
    if answer { "YES" } else { "NO" }
}

/// A table or a view, with whether each of its columns can be written.
struct ListedRelation {
    qualifier: Qualifier,
    table: Arc<Relation>,
    updatable: Option<Vec<bool>>,
}

impl ListedRelation {
    fn new(context: &Context, table: Arc<Relation>) -> Result<ListedRelation> {
        let updatable = match table.has_rows() {
            true => Some(vec![true; table.columns.len()]),
            false => updatable_columns(context, table.clone())
                .or_else(|_| context.check().map(|()| None))?,
        };
        Ok(ListedRelation { qualifier: Qualifier::of(context, table.schema)?, table, updatable })
    }

    fn is_insertable(&self) -> bool {
        self.table.has_rows() || self.updatable.iter().flatten().any(|&is_updatable| is_updatable)
    }
}

/// Lists the tables and views that the session can use.
fn relations(context: &Context, view: &View) -> Result<Vec<ListedRelation>> {
    let mut all = Vec::new();
    for table in stored(context, view).relations()? {
        if table.as_sequence().is_none() && is_usable(context, &table)? {
            all.push(ListedRelation::new(context, Arc::new(table))?);
        }
    }
    Ok(all)
}

fn is_usable(context: &Context, table: &Relation) -> Result<bool> {
    Ok(!context.catalog().is_of_another_session(table)?
        && (context.auth().authority()?.includes(table.access.owner)
            || context.auth().may(table, Privileges::all())?))
}

system_table!(SCHEMATA: View schemata 13502 in INFORMATION_SCHEMA, for (qualifier, owner) in schema_owners {
    catalog_name: NAME = qualifier.database,
    schema_name: NAME = &*qualifier.schema,
    schema_owner: NAME = owner,
    default_character_set_catalog: NAME = Null,
    default_character_set_schema: NAME = Null,
    default_character_set_name: NAME = Null,
    sql_path: VARCHAR = Null,
});

fn schema_owners(context: &Context, view: &View) -> Result<Vec<(Qualifier, String)>> {
    let mut all = Vec::new();
    for (_, schema) in schemas(context, view)? {
        if context.auth().may_in_schema(schema.oid, Privileges::USAGE)? {
            all.push((
                Qualifier::of(context, schema.oid)?,
                context.auth().roles()?.name(schema.access.owner),
            ));
        }
    }
    Ok(all)
}

system_table!(TABLE_PRIVILEGES: View table_privileges 13536 in INFORMATION_SCHEMA, for privilege in table_privileges {
    grantor: NAME = privilege.grantor,
    grantee: NAME = privilege.grantee,
    table_catalog: NAME = privilege.qualifier.database,
    table_schema: NAME = &*privilege.qualifier.schema,
    table_name: NAME = privilege.table,
    privilege_type: VARCHAR = privilege.name,
    is_grantable: VARCHAR = yes_or_no(privilege.is_grantable),
    with_hierarchy: VARCHAR = yes_or_no(privilege.name == "SELECT"),
});

struct PrivilegeRow {
    qualifier: Qualifier,
    table: String,
    grantor: String,
    grantee: String,
    name: &'static str,
    is_grantable: bool,
}

/// Lists the privileges that the current role has given or been given.
fn table_privileges(context: &Context, view: &View) -> Result<Vec<PrivilegeRow>> {
    let roles = context.auth().roles()?;
    let authority = context.auth().authority()?;
    let mut all = Vec::new();
    let is_shown = |grant: &&Grant| {
        grant.grantee == Oid::PUBLIC_ROLE
            || authority.includes(grant.grantee)
            || authority.includes(grant.grantor)
    };
    for ListedRelation { qualifier, table, .. } in relations(context, view)? {
        for grant in table.access.list(ObjectKind::Table).iter().filter(is_shown) {
            // MAINTAIN is not in the standard.
            all.extend((grant.privileges - Privileges::MAINTAIN).iter_names().map(
                |(name, privilege)| PrivilegeRow {
                    qualifier: qualifier.clone(),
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

system_table!(TABLES: View tables 13545 in INFORMATION_SCHEMA, for (qualifier, name, kind, is_insertable) in tables {
    table_catalog: NAME = qualifier.database,
    table_schema: NAME = &*qualifier.schema,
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

fn tables(context: &Context, view: &View) -> Result<Vec<(Qualifier, String, &'static str, bool)>> {
    let kind = |kind| if kind == RelationKind::View { "VIEW" } else { "BASE TABLE" };
    let mut all = Vec::new();
    for table in super::all() {
        all.push((
            Qualifier::of(context, table.schema)?,
            table.name.to_owned(),
            kind(table.kind),
            false,
        ));
    }
    for relation in relations(context, view)? {
        let kind = if relation.table.is_temporary() {
            "LOCAL TEMPORARY"
        } else {
            kind(relation.table.kind())
        };
        all.push((
            relation.qualifier.clone(),
            relation.table.name.clone(),
            kind,
            relation.is_insertable(),
        ));
    }
    Ok(all)
}

system_table!(VIEWS: View views 13603 in INFORMATION_SCHEMA, for (row, definition) in defined_views {
    table_catalog: NAME = row.qualifier.database.as_str(),
    table_schema: NAME = &*row.qualifier.schema,
    table_name: NAME = row.table.name.as_str(),
    view_definition: VARCHAR = definition,
    check_option: VARCHAR = row.table.check_option().map_or("NONE".into(), |option| format!("{option:?}").to_uppercase()),
    is_updatable: VARCHAR = yes_or_no(row.is_insertable()),
    is_insertable_into: VARCHAR = yes_or_no(row.is_insertable()),
    is_trigger_updatable: VARCHAR = "NO",
    is_trigger_deletable: VARCHAR = "NO",
    is_trigger_insertable_into: VARCHAR = "NO",
});

fn defined_views(context: &Context, view: &View) -> Result<Vec<(ListedRelation, Option<String>)>> {
    views(context, view)?
        .into_iter()
        .map(|(_, _, view, text)| Ok((ListedRelation::new(context, view)?, text)))
        .collect()
}

system_table!(SEQUENCES: View sequences 13506 in INFORMATION_SCHEMA, for (qualifier, name, sequence) in free_sequences {
    sequence_catalog: NAME = qualifier.database,
    sequence_schema: NAME = &*qualifier.schema,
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

/// Leaves out the sequences of identity columns, which are shown with their columns.
fn free_sequences(context: &Context, view: &View) -> Result<Vec<(Qualifier, String, Sequence)>> {
    let free = sequences(context, view)?
        .into_iter()
        .filter(|(_, _, _, sequence, _)| !sequence.is_identity);
    free.map(|(_, _, table, sequence, _)| {
        Ok((Qualifier::of(context, table.schema)?, table.name, sequence))
    })
    .collect()
}
