//! The views of `information_schema`. Each column has the base type of its domain in PostgreSQL.

pub mod columns;
pub mod constraints;

use crate::exec::Request;
use std::sync::Arc;
use tarn_catalog::TriggerEvent;

use tarn_bind::updatable_columns;
use tarn_catalog::{Grant, ObjectKind, Oid, Privileges, Relation, RelationKind, Sequence};
use tarn_types::Result;
use tarn_types::Value::Null;

use super::objects::{definition, sequences};
use super::relations::schemas;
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

struct ListedRelation {
    qualifier: Qualifier,
    table: Arc<Relation>,
}

impl ListedRelation {
    /// Returns whether each column can be written.
    fn updatable(&self, context: &Context) -> Result<Option<Vec<bool>>> {
        match self.table.has_rows() {
            true => Ok(Some(vec![true; self.table.columns.len()])),
            false => updatable_columns(context, self.table.clone())
                .or_else(|_| context.check().map(|()| None)),
        }
    }

    fn is_insertable(&self, context: &Context) -> Result<bool> {
        Ok(self.table.has_rows()
            || self.updatable(context)?.into_iter().flatten().any(|is_updatable| is_updatable))
    }
}

/// Lists the tables and views that the session can use.
fn relations(request: &Request) -> Result<Vec<ListedRelation>> {
    let mut all = Vec::new();
    for table in request.relations()? {
        if matches!(table.kind(), RelationKind::Table | RelationKind::View)
            && is_usable(request.context, &table)?
        {
            all.push(ListedRelation {
                qualifier: Qualifier::of(request.context, table.schema)?,
                table,
            });
        }
    }
    Ok(all)
}

fn is_usable(context: &Context, table: &Relation) -> Result<bool> {
    Ok(!context.catalog().is_of_another_session(table)?
        && (context.auth().authority()?.includes(table.access.owner)
            || context.auth().may_in_column(table, None, Privileges::all())?))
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

fn schema_owners(request: &Request) -> Result<Vec<(Qualifier, String)>> {
    let &Request { context, .. } = request;
    let mut all = Vec::new();
    for (_, schema) in schemas(request)? {
        if context.auth().may_in_schema(schema.oid, Privileges::USAGE)? {
            all.push((
                Qualifier::of(context, schema.oid)?,
                context.auth().roles()?.name(schema.access.owner),
            ));
        }
    }
    Ok(all)
}

system_table!(TABLE_PRIVILEGES: View table_privileges 13536 in INFORMATION_SCHEMA, for privilege in table_privileges
    by table_name: Name, table_schema: SchemaName {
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
fn table_privileges(request: &Request) -> Result<Vec<PrivilegeRow>> {
    let &Request { context, .. } = request;
    let roles = context.auth().roles()?;
    let authority = context.auth().authority()?;
    let mut all = Vec::new();
    let is_shown = |grant: &&Grant| {
        grant.grantee == Oid::PUBLIC_ROLE
            || authority.includes(grant.grantee)
            || authority.includes(grant.grantor)
    };
    for ListedRelation { qualifier, table } in relations(request)? {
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

system_table!(TABLES: View tables 13545 in INFORMATION_SCHEMA, for (qualifier, name, kind, is_insertable) in tables
    by table_name: Name, table_schema: SchemaName {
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

fn tables(request: &Request) -> Result<Vec<(Qualifier, String, &'static str, bool)>> {
    let &Request { context, .. } = request;
    let kind = |kind| if kind == RelationKind::View { "VIEW" } else { "BASE TABLE" };
    let mut all = Vec::new();
    for table in request.system_tables()? {
        all.push((
            Qualifier::of(context, table.schema)?,
            table.name.to_owned(),
            kind(table.kind),
            false,
        ));
    }
    for relation in relations(request)? {
        let kind = if relation.table.is_temporary() {
            "LOCAL TEMPORARY"
        } else {
            kind(relation.table.kind())
        };
        all.push((
            relation.qualifier.clone(),
            relation.table.name.clone(),
            kind,
            relation.is_insertable(context)?,
        ));
    }
    Ok(all)
}

system_table!(VIEWS: View views 13603 in INFORMATION_SCHEMA, for row in views(request)
    by table_name: Name, table_schema: SchemaName {
    table_catalog: NAME = row.qualifier.database.as_str(),
    table_schema: NAME = &*row.qualifier.schema,
    table_name: NAME = row.table.name.as_str(),
    view_definition: VARCHAR = definition(request.context, &row.table)?,
    check_option: VARCHAR = row.table.check_option().map_or("NONE".into(), |option| format!("{option:?}").to_uppercase()),
    is_updatable: VARCHAR = yes_or_no(row.is_insertable(request.context)?),
    is_insertable_into: VARCHAR = yes_or_no(row.is_insertable(request.context)?),
    is_trigger_updatable: VARCHAR = yes_or_no(row.table.has_instead_of(TriggerEvent::Update)),
    is_trigger_deletable: VARCHAR = yes_or_no(row.table.has_instead_of(TriggerEvent::Delete)),
    is_trigger_insertable_into: VARCHAR = yes_or_no(row.table.has_instead_of(TriggerEvent::Insert)),
});

fn views(request: &Request) -> Result<Vec<ListedRelation>> {
    let mut all = relations(request)?;
    all.retain(|row| row.table.kind() == RelationKind::View);
    Ok(all)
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
fn free_sequences(request: &Request) -> Result<Vec<(Qualifier, String, Sequence)>> {
    let &Request { context, .. } = request;
    let mut free = Vec::new();
    for (table, sequence) in sequences(request)? {
        if !sequence.is_identity && is_usable(context, &table)? {
            free.push((Qualifier::of(context, table.schema)?, table.name.clone(), sequence));
        }
    }
    Ok(free)
}
