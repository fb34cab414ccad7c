//! What the catalog stores. Definitions are stored as JSON, so a new field needs only a default.
mod built_in;
mod column;
mod constraint;
mod database;
mod default_name;
mod dependency;
mod edit;
mod function;
mod index;
mod lake;
mod relation;
mod relation_ref;
mod schema;
mod sequence;
mod statistics;
mod stored_sql;

pub use self::built_in::{BuiltIns, Intrinsic, SessionFunction, SystemTable};
pub use self::column::{Attribute, Generation};
pub use self::constraint::{
    Constraint, ConstraintKind, Enforcement, ForeignKey, KeyAction, Timing,
};
pub use self::database::Database;
pub use self::default_name::{default_name, is_system_column};
pub use self::dependency::{Dependency, Edge};
pub use self::function::Function;
pub use self::index::{Index, IndexColumn, IndexKey, IndexKind, operator_class};
pub use self::lake::{
    FileColumn, LAKE_SCHEMAS, LAKE_WRITER_LOCK, LakeOptions, LakeSpec, MAIN_SCHEMA, Origin,
    SHARED_OIDS, cannot_enforce,
};
pub use self::relation::{
    CheckOption, OnCommit, Persistence, Relation, RelationBody, RelationKind,
};
pub use self::relation_ref::{RelationRef, no_relation, no_relation_with_oid};
pub(crate) use self::schema::TEMPORARY_PREFIX;
pub use self::schema::{BUILT_IN_SCHEMAS, Schema, TEMPORARY_ALIAS};
pub use self::sequence::{Sequence, SequencePosition};
pub use self::statistics::Statistics;
pub use self::stored_sql::{RelationLayout, Resolutions, StoredSql};
