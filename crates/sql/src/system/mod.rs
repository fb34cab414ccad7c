//! The tables of the built-in schemas. None is stored: each scan makes its rows from the catalog
//! or from the running sessions.
//!
//! Names, OIDs, columns and types are PostgreSQL 18's. `text` stands in for a type that Tarn lacks.

/// Defines a table by the things that it lists, and by each column's name, type and value.
/// It is in `pg_catalog`, unless its OID is followed by `in` and the constant of another schema.
macro_rules! system_table {
    ($table:ident: $kind:ident $name:ident $oid:literal $(in $schema:ident)?,
     for $row:pat in $source:path {
        $($column:ident: $ty:ident = $value:expr,)+
    }) => {
        pub(in crate::system) static $table: tarn_catalog::SystemTable = tarn_catalog::SystemTable {
            name: stringify!($name),
            oid: tarn_catalog::Oid($oid),
            schema: system_table!(@schema $($schema)?),
            kind: tarn_catalog::RelationKind::$kind,
            columns: &[$((stringify!($column), tarn_types::Type::$ty)),+],
            implementation: &crate::exec::SystemRows(&|context, view| {
                let rows = $source(context, view)?.into_iter();
                Ok(rows.map(|$row| vec![$(tarn_types::Value::from($value)),+]).collect())
            }),
        };
    };
    ($table:ident: $kind:ident $name:ident $oid:literal, empty { $($column:ident: $ty:ident,)+ }) => {
        pub(in crate::system) static $table: tarn_catalog::SystemTable = tarn_catalog::SystemTable {
            name: stringify!($name),
            oid: tarn_catalog::Oid($oid),
            schema: system_table!(@schema),
            kind: tarn_catalog::RelationKind::$kind,
            columns: &[$((stringify!($column), tarn_types::Type::$ty)),+],
            implementation: &crate::exec::SystemRows(&|_, _| Ok(Vec::new())),
        };
    };
    (@schema) => { tarn_catalog::Oid::PG_CATALOG };
    (@schema $schema:ident) => { tarn_catalog::Oid::$schema };
}

mod absent;
mod activity;
mod cached;
mod cluster;
mod columns;
mod constraints;
mod extension;
mod fixed;
mod history;
mod names;
mod objects;
mod relations;
mod roles;
mod routines;
mod standard;
mod type_support;

use tarn_catalog::{CatalogReader, Oid, SystemTable};
use tarn_mvcc::{View, Xid};
use tarn_types::{Error, Result, Value};

pub use self::cluster::UTF8;
pub(crate) use self::extension::lake_functions;
use self::extension::lake_tables;
pub use self::names::{object_name, object_oid};
pub use self::objects::{Comment, ObjectClass, comments_of, other_comments};
pub(crate) use self::roles::acl_of;
pub use self::routines::Routine;
use crate::transaction::Context;

static TABLES: &[&SystemTable] = &[
    &activity::PG_LOCKS,
    &activity::PG_STAT_ACTIVITY,
    &activity::PG_STAT_PROGRESS_COPY,
    &cached::CACHED_VIEWS,
    &cluster::PG_DATABASE,
    &cluster::PG_SETTINGS,
    &columns::PG_ATTRIBUTE,
    &columns::PG_TYPE,
    &constraints::PG_ATTRDEF,
    &constraints::PG_CONSTRAINT,
    &fixed::PG_EXTENSION,
    &fixed::PG_OPCLASS,
    &fixed::PG_TABLESPACE,
    &history::HISTORY,
    &history::SNAPSHOTS,
    &objects::PG_COLLATION,
    &objects::PG_DEPEND,
    &objects::PG_DESCRIPTION,
    &objects::PG_REWRITE,
    &objects::PG_SEQUENCE,
    &objects::PG_SEQUENCES,
    &objects::PG_SHDESCRIPTION,
    &objects::PG_VIEWS,
    &relations::PG_AM,
    &relations::PG_CLASS,
    &relations::PG_INDEX,
    &relations::PG_INDEXES,
    &relations::PG_NAMESPACE,
    &relations::PG_TABLES,
    &roles::PG_AUTHID,
    &roles::PG_AUTH_MEMBERS,
    &roles::PG_DB_ROLE_SETTING,
    &roles::PG_DEFAULT_ACL,
    &roles::PG_ROLES,
    &roles::PG_USER,
    &routines::PG_CAST,
    &routines::PG_LANGUAGE,
    &routines::PG_OPERATOR,
    &routines::PG_PROC,
    &standard::SCHEMATA,
    &standard::SEQUENCES,
    &standard::TABLES,
    &standard::TABLE_PRIVILEGES,
    &standard::VIEWS,
    &standard::columns::COLUMNS,
    &standard::constraints::CHECK_CONSTRAINTS,
    &standard::constraints::CONSTRAINT_COLUMN_USAGE,
    &standard::constraints::KEY_COLUMN_USAGE,
    &standard::constraints::REFERENTIAL_CONSTRAINTS,
    &standard::constraints::TABLE_CONSTRAINTS,
];

fn all() -> impl Iterator<Item = &'static SystemTable> {
    TABLES.iter().chain(absent::TABLES).copied().chain(lake_tables())
}

/// Finds a table of a built-in schema. A table that only PostgreSQL has gives an error, not `None`.
pub fn find(schema: Oid, name: &str) -> Result<Option<&'static SystemTable>> {
    let found = all().find(|table| table.schema == schema && table.name == name);
    let is_missing = || match schema {
        Oid::PG_CATALOG if name.starts_with("pg_") => {
            include_str!("postgres_names.txt").split_whitespace().any(|word| word == name)
        }
        Oid::INFORMATION_SCHEMA => {
            include_str!("standard/names.txt").split_whitespace().any(|word| word == name)
        }
        _ => false,
    };
    if found.is_none() && is_missing() {
        return Err(Error::unsupported(format!("system catalog {name}")));
    }
    Ok(found)
}

pub fn by_oid(oid: Oid) -> Option<&'static SystemTable> {
    all().find(|table| table.oid == oid)
}

fn stored(context: &Context, view: &View) -> CatalogReader {
    CatalogReader::of(context.connection.database(), view)
}

/// An `xid` or an `xid8`.
pub fn xid_value(xid: Xid) -> Value {
    Value::Int(xid.0 as i64)
}

/// A `"char"`.
fn letter(letter: char) -> Value {
    u32::from(letter).into()
}

/// Returns whether, at a point, a table shows the definitions that the database had then.
pub fn shows_definitions(table: &SystemTable) -> bool {
    let of_the_present = [
        &activity::PG_LOCKS,
        &activity::PG_STAT_ACTIVITY,
        &activity::PG_STAT_PROGRESS_COPY,
        &cluster::PG_DATABASE,
        &cluster::PG_SETTINGS,
        &columns::PG_TYPE,
        &history::HISTORY,
        &history::SNAPSHOTS,
        &roles::PG_AUTH_MEMBERS,
        &roles::PG_ROLES,
        &roles::PG_USER,
    ];
    // The lake's tables filter their rows themselves.
    let mut others = of_the_present.into_iter().chain(lake_tables());
    !others.any(|other| other.oid == table.oid)
}
