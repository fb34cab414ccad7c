//! Relations: tables, views and sequences.

use super::partition::{PartitionKey, PartitionOf};
use super::policy::RowSecurity;
use super::tuning::TableTuning;
use super::tuning::is_default;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use tarn_mvcc::SpaceId;
use tarn_types::{Error, Result, err};

use super::column::Attribute;
use super::constraint::{Constraint, ConstraintKind};
use super::index::{Index, IndexKind};
use super::lake::LakeSpec;
use super::sequence::Sequence;
use super::stored_sql::StoredSql;
use super::trigger::Trigger;
use crate::access::{Access, Authority, ObjectKind, denied};
use crate::oid::Oid;

/// A table, a view, a sequence or a composite type. They share their names, their locks and most of
/// ALTER TABLE.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relation {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    #[serde(rename = "kind")]
    pub body: RelationBody,
    pub persistence: Persistence,
    pub access: Access,
    #[serde(default, skip_serializing_if = "RowSecurity::is_absent")]
    pub security: RowSecurity,
    /// Maps row ids to rows, or holds a sequence's position. TRUNCATE and rewrites replace the
    /// space.
    pub space: SpaceId,
    /// Counts the changes after which the rows of an earlier space no longer fit the columns.
    pub rewrites: u32,
    /// A dropped column keeps its place, so that stored rows need not change.
    pub columns: Vec<Attribute>,
    pub indexes: Vec<Index>,
    pub constraints: Vec<Constraint>,
    /// In the order of their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub triggers: Vec<Trigger>,
    pub comment: Option<String>,
    /// A lake table has its rows in files. Its space holds only changes that have not committed.
    pub lake: Option<LakeSpec>,
    /// A table that has this keeps all its rows in partitions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition_key: Option<PartitionKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition_of: Option<PartitionOf>,
    /// The lake table for which this view is only another name.
    pub alias_of: Option<Oid>,
    /// The foreign keys, from this table or to it, that DISABLE TRIGGER ALL has switched off for
    /// its writes.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub disabled_keys: BTreeSet<Oid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tuning: TableTuning,
    /// The extension that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extension: Option<Oid>,
    /// A materialized view is a table that only REFRESH writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub materialization: Option<Materialization>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Materialization {
    pub query: StoredSql,
    pub is_populated: bool,
}

/// The kind of a relation, with the part of its definition that only that kind has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RelationBody {
    #[serde(rename = "Rows")]
    Table,
    View {
        query: StoredSql,
        check: Option<CheckOption>,
        is_cached: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        is_barrier: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        checks_invoker: bool,
    },
    Sequence(Sequence),
    /// The attributes of CREATE TYPE .. AS.
    Composite,
    /// The one column of a domain. Such a relation is stored within its type, and has no name of its own.
    Domain,
}

impl RelationBody {
    pub fn object_kind(&self) -> ObjectKind {
        match self {
            RelationBody::Table | RelationBody::View { .. } => ObjectKind::Table,
            RelationBody::Sequence(_) => ObjectKind::Sequence,
            RelationBody::Composite | RelationBody::Domain => ObjectKind::Type,
        }
    }
}

/// Which conditions a row that is written through a view must meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckOption {
    Local,
    Cascaded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Persistence {
    Permanent,
    /// Only a label: the table's changes are logged like any others.
    Unlogged,
    Temporary(OnCommit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnCommit {
    PreserveRows,
    DeleteRows,
    Drop,
}

impl Relation {
    /// Returns the table that stands for a domain, before it has its column.
    pub fn of_domain(oid: Oid, schema: Oid, name: &str, access: Access) -> Relation {
        Relation::new(oid, schema, name, RelationBody::Domain, access)
    }

    /// Returns a permanent relation that has no columns yet, and no space of its own.
    pub fn new(oid: Oid, schema: Oid, name: &str, body: RelationBody, access: Access) -> Relation {
        Relation {
            oid,
            schema,
            name: name.to_owned(),
            body,
            persistence: Persistence::Permanent,
            access,
            security: RowSecurity::default(),
            space: SpaceId::ROOT,
            rewrites: 0,
            columns: Vec::new(),
            indexes: Vec::new(),
            constraints: Vec::new(),
            triggers: Vec::new(),
            comment: None,
            lake: None,
            partition_key: None,
            partition_of: None,
            alias_of: None,
            disabled_keys: BTreeSet::new(),
            tuning: TableTuning::default(),
            extension: None,
            materialization: None,
        }
    }

    #[inline]
    pub fn has_rows(&self) -> bool {
        matches!(self.body, RelationBody::Table)
    }

    /// Returns the query of a view of either kind.
    pub fn query(&self) -> Option<&StoredSql> {
        match &self.body {
            RelationBody::View { query, .. } => Some(query),
            _ => self.materialization.as_ref().map(|materialized| &materialized.query),
        }
    }

    pub fn is_unpopulated(&self) -> bool {
        self.materialization.as_ref().is_some_and(|view| !view.is_populated)
    }

    pub fn is_of_domain(&self) -> bool {
        matches!(self.body, RelationBody::Domain)
    }

    pub fn is_composite(&self) -> bool {
        matches!(self.body, RelationBody::Composite)
    }

    pub fn as_sequence(&self) -> Option<&Sequence> {
        if let RelationBody::Sequence(sequence) = &self.body { Some(sequence) } else { None }
    }

    pub fn check_option(&self) -> Option<CheckOption> {
        if let RelationBody::View { check, .. } = self.body { check } else { None }
    }

    pub fn is_cached(&self) -> bool {
        matches!(self.body, RelationBody::View { is_cached: true, .. })
    }

    #[inline]
    pub fn is_lake(&self) -> bool {
        self.lake.is_some()
    }

    #[inline]
    pub fn is_temporary(&self) -> bool {
        matches!(self.persistence, Persistence::Temporary(_))
    }

    /// Returns the columns that have not been dropped, with their positions.
    pub fn live_columns(&self) -> impl Iterator<Item = (usize, &Attribute)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.dropped)
    }

    pub fn find_column(&self, name: &str) -> Option<usize> {
        self.live_columns().find(|(_, column)| column.name == name).map(|(position, _)| position)
    }

    pub fn column(&self, name: &str) -> Result<usize> {
        self.find_column(name).ok_or_else(|| self.no_column(name))
    }

    pub fn no_column(&self, name: &str) -> Error {
        err!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", self.name)
    }

    pub fn primary_key(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.kind == IndexKind::PrimaryKey)
    }

    /// Returns the columns that a foreign key could refer to, which the row locks call keys.
    pub fn key_columns(&self) -> impl Iterator<Item = usize> {
        let keys = self.indexes.iter().filter(|index| index.is_unique() && !index.is_computed());
        keys.flat_map(Index::positions)
    }

    pub fn constraint(&self, oid: Oid) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| constraint.oid == oid)
    }

    pub fn find_constraint(&self, name: &str) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| constraint.name == name)
    }

    /// Returns the constraint that an index enforces.
    pub fn constraint_of(&self, index: Oid) -> Option<&Constraint> {
        self.constraints
            .iter()
            .find(|constraint| matches!(constraint.kind, ConstraintKind::Key(oid) if oid == index))
    }

    pub fn index_position(&self, oid: Oid) -> Option<usize> {
        self.indexes.iter().position(|index| index.oid == oid)
    }

    /// Lists the OIDs of its indexes, constraints, triggers and defaults.
    pub fn parts(&self) -> impl Iterator<Item = Oid> {
        let indexes = self.indexes.iter().map(|index| index.oid);
        let defaults = self.columns.iter().filter(|column| column.default.is_some());
        indexes
            .chain(self.constraints.iter().map(|constraint| constraint.oid))
            .chain(self.security.policies.iter().map(|policy| policy.oid))
            .chain(self.triggers.iter().map(|trigger| trigger.oid))
            .chain(defaults.map(|column| column.default_oid))
    }

    pub fn spaces(&self) -> impl Iterator<Item = SpaceId> {
        self.indexes.iter().map(|index| index.space).chain([self.space])
    }

    pub fn kind(&self) -> RelationKind {
        match self.body {
            RelationBody::Table if self.materialization.is_some() => RelationKind::MaterializedView,
            RelationBody::Table => RelationKind::Table,
            RelationBody::View { .. } => RelationKind::View,
            RelationBody::Sequence(_) => RelationKind::Sequence,
            RelationBody::Composite | RelationBody::Domain => RelationKind::Composite,
        }
    }

    pub fn foreign_keys_to(&self, parent: Oid) -> impl Iterator<Item = &Constraint> {
        let refers = move |constraint: &&Constraint| {
            constraint.foreign_key().is_some_and(|key| key.parent == parent)
        };
        self.constraints.iter().filter(refers)
    }

    pub fn object_kind(&self) -> ObjectKind {
        self.body.object_kind()
    }

    pub(crate) fn is_administered_by(&self, authority: &Authority) -> bool {
        (self.is_lake() || self.alias_of.is_some()) && authority.includes(Oid::METASTORE_ADMIN)
    }

    pub fn denied(&self) -> Error {
        denied(self.kind().noun(), &self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelationKind {
    Table,
    View,
    Sequence,
    Index,
    MaterializedView,
    Composite,
}

impl RelationKind {
    pub fn noun(self) -> &'static str {
        match self {
            RelationKind::Table => "table",
            RelationKind::View => "view",
            RelationKind::Sequence => "sequence",
            RelationKind::Index => "index",
            RelationKind::MaterializedView => "materialized view",
            RelationKind::Composite => "composite type",
        }
    }

    pub fn with_article(self) -> String {
        format!("{} {}", if self == RelationKind::Index { "an" } else { "a" }, self.noun())
    }
}
