//! The changes that ALTER makes to a relation.

use tarn_catalog::{Collation, Oid, ReplicaIdentity, Timing};
use tarn_types::Type;

use super::{
    ColumnSpec, ConstraintSpec, Dropping, IdentitySpec, ParameterChanges, PartitionChange, RoleRef,
    SequenceOptions, ViewOptions,
};

pub enum Alteration {
    AddColumn {
        column: ColumnSpec,
        constraints: Vec<ConstraintSpec>,
        if_not_exists: bool,
    },
    DropColumn(String, Dropping),
    Column(String, ColumnChange),
    Retype(Retype),
    EnableRowSecurity(bool),
    ForceRowSecurity(bool),
    ViewOptions(ViewOptions),
    AddConstraint(ConstraintSpec),
    DropConstraint(String, Dropping),
    ValidateConstraint(String),
    AlterConstraint {
        name: String,
        timing: Option<Timing>,
        is_enforced: Option<bool>,
    },
    Rename(String),
    RenameColumn(String, String),
    RenameConstraint(String, String),
    SetSchema(String),
    SetOwner(RoleRef),
    SetLogged(bool),
    Sequence(SequenceOptions),
    /// ENABLE or DISABLE TRIGGER.
    Triggers {
        which: Triggers,
        mode: tarn_catalog::TriggerMode,
    },
    Partition(PartitionChange),
    Parameters(ParameterChanges),
    /// The index is named for `ReplicaIdentity::Index`, whose OID is not known yet.
    ReplicaIdentity(ReplicaIdentity, String),
    ClusterOn(Option<String>),
    /// The statistics target of the key of an index that has this number.
    KeyTarget(usize, Option<i16>),
    /// The statement asks for what is so already.
    Nothing,
}

pub enum ColumnChange {
    Default(Option<String>),
    NotNull(bool),
    AddIdentity(IdentitySpec),
    SetIdentity(SequenceOptions),
    DropIdentity { if_exists: bool },
    SetExpression(String),
    DropExpression { if_exists: bool },
    StatisticsTarget(Option<i16>),
    Storage(Option<char>),
    Compression(Option<char>),
    Parameters(ParameterChanges),
}

pub struct Retype {
    pub column: String,
    pub ty: Type,
    pub typmod: i32,
    pub collation: Option<Collation>,
    pub domain: Option<Oid>,
    pub using: Option<String>,
}

pub enum Triggers {
    /// With the system's own, which enforce foreign keys.
    All,
    OfUsers,
    Named(String),
}
