//! Tarn's catalog: definitions, their dependencies, and the roles and privileges that guard them.
//!
//! Definitions are versioned keys like any other, so DDL is transactional for free. As in
//! PostgreSQL, a statement binds to the newest definitions, and table locks keep them from
//! changing.
//!
//! | Module | Job |
//! |---|---|
//! | `access`, `definition` | What is stored, as plain data |
//! | `stored` | How definitions are laid out in keys |
//! | `lookup` | [`Catalog`]: finding and locking definitions by name, through the `cache` |
//! | `write` | Changing them |
//! | `authorize` | [`Authorizer`]: what the current role may do |
//!
//! The catalog holds no plans, and reaches its session only through [`CatalogEnv`]. It is the
//! lowest crate that knows both the engine and SQL's errors, so `error` and `memory` join those two
//! here.
mod access;
mod authorize;
mod cache;
mod definition;

mod env;
mod error;
mod lookup;
mod memory;
mod name;
mod oid;
mod point;
mod stored;
mod write;

pub use self::access::COLUMN_PRIVILEGES;
pub use self::access::{
    Access, AccessChange, Authority, DefaultAccess, Grant, Identity, Membership, ObjectKind,
    Privileges, Requirement, Role, RoleAttributes, Roles, Verifier, denied, denied_to, merge_grant,
    saslprep,
};
pub use self::authorize::Authorizer;
pub use self::cache::{CatalogVersion, SharedDefinitions, VersionedCache};
pub use self::definition::{
    Attribute, BUILT_IN_SCHEMAS, BuiltIns, CheckOption, Collation, CollationDefinition,
    ColumnDetails, ColumnTuning, Constraint, ConstraintKind, DUCKLAKE_SCHEMA, Database,
    DatabaseLocale, Dependency, Edge, Enforcement, EnumLabel, Extension, FileColumn, ForeignKey,
    Function, FunctionTuning, Generation, INLINED_TABLE_OIDS, Index, IndexColumn, IndexKey,
    IndexKind, IndexMethod, Intrinsic, KeyAction, LAKE_SCHEMAS, LAKE_WRITER_LOCK, LakeOptions,
    LakeSpec, Language, MAIN_SCHEMA, Materialization, OnCommit, OperatorClass, Origin, Parameter,
    ParameterMode, Persistence, RangeDifference, RangeType, Relation, RelationBody, RelationKind,
    RelationLayout, RelationRef, ReplicaIdentity, Resolutions, SHARED_OIDS, Schema, Sequence,
    SequencePosition, SessionFunction, Statistics, StorageParameters, StoredSql, SystemKey,
    SystemTable, TEMPORARY_ALIAS, TableTuning, Timing, TypeBody, UserType, cannot_enforce,
    default_name, is_system_column, no_relation, no_relation_with_oid, operator_class,
};
pub use self::definition::{FileFormat, FileRequest, NULL_FOLDER};

pub use self::definition::{
    Aggregate, AggregateMethod, Candidates, CastContext, ColumnMap, Datum, Operator,
    PartitionBound, PartitionKey, PartitionOf, PartitionStrategy, Partitions, RangeDatum,
    RoutineId, UserCast,
};
pub use self::definition::{Policy, PolicyCommand, RowSecurity};
pub use self::definition::{STANDARD_DOMAINS, StatisticsObject};
pub use self::definition::{Trigger, TriggerEvent, TriggerFunction, TriggerMode, TriggerTiming};
pub use self::env::{
    ActingOwner, CatalogChange, CatalogEnv, CatalogState, LakeCatalog, SessionCatalog, TableLookup,
};
pub use self::error::{IntoSql, convert};
pub use self::lookup::partitions_changed;
pub use self::lookup::{Catalog, Storage, no_collation, no_schema, no_type};
pub use self::memory::{Budget, Transient, WorkingMemory};
pub use self::name::{NAME_BYTES_MAX, Name, split_identifiers};
pub use self::oid::Oid;
pub use self::point::{Past, ReadPoint};
pub use self::stored::{CatalogReader, NameEntry, prefix_end};
pub use self::write::{check_type_depth, create_first_database, type_exists};
