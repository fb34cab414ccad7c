//! What the catalog stores. Definitions are stored as JSON, so a new field needs only a default.
mod built_in;
mod cast;
mod collation;
mod column;
mod constraint;
mod database;
mod default_name;
mod dependency;
mod edit;
mod extension;
mod files;
mod function;
mod index;
mod index_method;
mod lake;
mod operator;
mod partition;
mod partitions;
mod policy;
mod relation;
mod relation_ref;
mod schema;
mod sequence;
mod standard_domains;
mod statistics;
mod statistics_object;
mod stored_sql;
mod trigger;
mod tuning;
mod user_type;

pub use self::built_in::{BuiltIns, Intrinsic, SessionFunction, SystemKey, SystemTable};
pub use self::cast::{CastContext, UserCast};
pub use self::collation::{Collation, CollationDefinition, DatabaseLocale};
pub use self::column::{Attribute, Generation};
pub use self::constraint::{
    Constraint, ConstraintKind, Enforcement, ForeignKey, KeyAction, Timing,
};
pub use self::database::Database;
pub use self::default_name::{default_name, is_system_column};
pub use self::dependency::{Dependency, Edge};
pub use self::extension::Extension;
pub use self::files::{FileFormat, FileRequest, NULL_FOLDER};
pub use self::function::{Function, Language, Parameter, ParameterMode};
pub use self::index::{Index, IndexColumn, IndexKey, IndexKind, operator_class};
pub use self::index_method::{IndexMethod, OperatorClass};
pub use self::lake::{
    DUCKLAKE_SCHEMA, FileColumn, INLINED_TABLE_OIDS, LAKE_SCHEMAS, LAKE_WRITER_LOCK, LakeOptions,
    LakeSpec, MAIN_SCHEMA, Origin, SHARED_OIDS, cannot_enforce,
};
pub use self::operator::{Aggregate, AggregateMethod, Operator, RoutineId};
pub use self::partition::{
    ColumnMap, Datum, PartitionBound, PartitionKey, PartitionOf, PartitionStrategy, RangeDatum,
};
pub use self::partitions::{Candidates, Partitions};
pub use self::policy::{Policy, PolicyCommand, RowSecurity};
pub use self::relation::{
    CheckOption, OnCommit, Persistence, Relation, RelationBody, RelationKind,
};
pub use self::relation_ref::{RelationRef, no_relation, no_relation_with_oid};
pub(crate) use self::schema::TEMPORARY_PREFIX;
pub use self::schema::{BUILT_IN_SCHEMAS, Schema, TEMPORARY_ALIAS};
pub use self::sequence::{Sequence, SequencePosition};
pub use self::statistics::{ColumnDetails, Statistics};
pub use self::stored_sql::{RelationLayout, Resolutions, StoredSql};
pub use self::trigger::{Trigger, TriggerEvent, TriggerFunction, TriggerMode, TriggerTiming};
pub use self::tuning::{
    ColumnTuning, FunctionTuning, ReplicaIdentity, StorageParameters, TableTuning,
};

pub use self::standard_domains::STANDARD_DOMAINS;
pub use self::statistics_object::StatisticsObject;
pub use self::user_type::{
    EnumLabel, RangeDifference, RangeType, TYPE_DEPTH_MAX, TypeBody, UserType,
};
pub(crate) use self::user_type::{row_type, type_names};

pub use self::relation::Materialization;
