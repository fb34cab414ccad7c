//! The tables of the built-in schemas. None is stored: each scan makes its rows from the catalog
//! or from the running sessions.
//!
//! Names, OIDs, columns and types are PostgreSQL 18's, with base types in place of domains.

/// Defines a table by the things that it lists, and by each column's name, type and value.
/// It is in `pg_catalog`, unless its OID is followed by `in` and the constant of another schema.
/// The columns after `by` are its keys. A value is computed only if the scan wants it.
macro_rules! system_table {
    ($table:ident: $kind:ident $name:ident $oid:literal $(in $schema:ident)?,
     for $row:pat in $source:ident $(($request:ident))? $(by $($key:ident: $role:ident),+)? {
        $($column:ident: $ty:ident = $value:expr,)+
    }) => {
        pub(in crate::system) static $table: tarn_catalog::SystemTable = tarn_catalog::SystemTable {
            name: stringify!($name),
            oid: tarn_catalog::Oid($oid),
            schema: system_table!(@schema $($schema)?),
            kind: tarn_catalog::RelationKind::$kind,
            columns: &[$((stringify!($column), tarn_types::Type::$ty)),+],
            keys: &[$($((stringify!($key), tarn_catalog::SystemKey::$role)),+)?],
            query: None,
            implementation: &crate::exec::SystemRows(&|request| {
                $(let $request = request;)?
                let mut rows = Vec::new();
                for $row in $source(request)? {
                    request.context.check()?;
                    let mut wanted = request.wanted.iter();
                    rows.push(vec![$(match wanted.next() {
                        Some(true) => tarn_types::Value::from($value),
                        _ => tarn_types::Value::Null,
                    }),+]);
                }
                Ok(rows)
            }),
        };
    };
    (@schema) => { tarn_catalog::Oid::PG_CATALOG };
    (@schema $schema:ident) => { tarn_catalog::Oid::$schema };
}

mod activity;
mod aggregates;
mod cached;
mod cluster;
mod collations;
mod columns;
mod constraints;
mod declared;
mod dependencies;
mod extensions;
mod fixed;
mod history;
mod inlined;
mod lake;
mod listing;
mod names;
mod objects;
mod operators;
mod partitions;
mod policies;
mod ranges;
mod relations;
mod roles;
mod routines;
mod sessions;
mod standard;
mod statistics;
mod statistics_objects;
mod text_search;
mod triggers;
mod type_support;
mod types;
mod usage;

pub use self::inlined::inlined_table;
use tarn_catalog::StorageParameters;
use tarn_catalog::{Oid, SystemTable};
use tarn_mvcc::Xid;
use tarn_types::Value;

pub(crate) use self::dependencies::describe_object;
pub(crate) use self::lake::lake_functions;
use self::lake::lake_tables;
pub use self::names::{object_name, object_oid};
pub use self::objects::{Comment, ObjectClass, comments_of, other_comments};
pub(crate) use self::relations::relation_bytes;
pub(crate) use self::roles::{acl_of, parse_acl_item};
pub use self::routines::Routine;
pub(crate) use self::standard::columns::TypeFacts;
pub(crate) use self::statistics_objects::{
    statistics_expressions, statistics_keys, statistics_text,
};
pub(crate) use self::text_search::is_search_object_visible;
pub(crate) use self::usage::live_rows;

static TABLES: &[&SystemTable] = &[
    &activity::PG_LOCKS,
    &activity::PG_STAT_ACTIVITY,
    &activity::PG_STAT_PROGRESS_COPY,
    &aggregates::PG_AGGREGATE,
    &cached::CACHED_VIEWS,
    &cluster::PG_DATABASE,
    &cluster::PG_SETTINGS,
    &columns::PG_ATTRIBUTE,
    &types::PG_ENUM,
    &types::PG_TYPE,
    &constraints::PG_ATTRDEF,
    &constraints::PG_CONSTRAINT,
    &collations::PG_COLLATION,
    &dependencies::PG_DEPEND,
    &dependencies::PG_SHDEPEND,
    &extensions::PG_AVAILABLE_EXTENSION_VERSIONS,
    &extensions::PG_EXTENSION,
    &fixed::PG_TIMEZONE_ABBREVS,
    &fixed::PG_TIMEZONE_NAMES,
    &operators::PG_AMOP,
    &operators::PG_CAST,
    &operators::PG_OPCLASS,
    &operators::PG_OPERATOR,
    &sessions::PG_CURSORS,
    &sessions::PG_PREPARED_STATEMENTS,
    &sessions::PG_STAT_SSL,
    &statistics::PG_STATS,
    &statistics_objects::PG_STATISTIC_EXT,
    &text_search::PG_TS_CONFIG,
    &text_search::PG_TS_CONFIG_MAP,
    &text_search::PG_TS_DICT,
    &text_search::PG_TS_PARSER,
    &text_search::PG_TS_TEMPLATE,
    &triggers::PG_TRIGGER,
    &triggers::TRIGGERED_UPDATE_COLUMNS,
    &triggers::TRIGGERS,
    &usage::PG_STAT_ALL_INDEXES,
    &usage::PG_STAT_ALL_TABLES,
    &usage::PG_STAT_DATABASE,
    &fixed::PG_TABLESPACE,
    &history::HISTORY,
    &history::SNAPSHOTS,
    &objects::PG_DESCRIPTION,
    &objects::PG_REWRITE,
    &objects::PG_SEQUENCE,
    &objects::PG_SEQUENCES,
    &objects::PG_SHDESCRIPTION,
    &objects::PG_VIEWS,
    &partitions::PG_INHERITS,
    &partitions::PG_PARTITIONED_TABLE,
    &policies::PG_POLICY,
    &ranges::PG_RANGE,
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
    &routines::PG_LANGUAGE,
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
    TABLES.iter().copied().chain(declared::tables()).chain(lake_tables())
}

/// Finds a table of a built-in schema. `pg_stat_statements` can be named, but only its extension lists it.
pub fn find(schema: Oid, name: &str) -> Option<&'static SystemTable> {
    // Every name in a statement is first looked for in `pg_catalog`.
    if schema == Oid::PG_CATALOG && !name.starts_with("pg_") {
        return None;
    }
    all()
        .chain([&usage::PG_STAT_STATEMENTS])
        .find(|table| table.schema == schema && table.name == name)
}

pub fn by_oid(oid: Oid) -> Option<&'static SystemTable> {
    all()
        .chain([&usage::PG_STAT_STATEMENTS])
        .find(|table| table.oid == oid)
        .or_else(|| inlined::by_oid(oid))
}

fn texts(texts: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    let all: Vec<_> = texts.into_iter().map(Into::into).collect();
    (!all.is_empty()).then(|| Value::array(all)).into()
}

/// Storage parameters as the catalogs show them.
fn options(parameters: &StorageParameters) -> impl Iterator<Item = String> {
    parameters.0.iter().map(|(name, value)| format!("{name}={value}"))
}

/// A `real`.
fn real(number: f64) -> f64 {
    f64::from(number as f32)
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
        &history::HISTORY,
        &history::SNAPSHOTS,
        &roles::PG_AUTH_MEMBERS,
        &roles::PG_ROLES,
        &roles::PG_USER,
        &sessions::PG_CURSORS,
        &sessions::PG_PREPARED_STATEMENTS,
        &sessions::PG_STAT_SSL,
        &usage::PG_STAT_DATABASE,
        &usage::PG_STAT_STATEMENTS,
        &fixed::PG_TIMEZONE_ABBREVS,
        &fixed::PG_TIMEZONE_NAMES,
        // These two choose between the past and the present themselves.
        &types::PG_ENUM,
        &types::PG_TYPE,
    ];
    // The lake's tables filter their rows themselves.
    let mut others = of_the_present.into_iter().chain(lake_tables());
    !others.any(|other| other.oid == table.oid)
}
