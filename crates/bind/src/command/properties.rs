//! What must be known of a DDL statement before it runs: its tag, its locks and its order.

use super::PartitionChange;
use super::{CollationDdl, ExtensionDdl, Reindexed};
use super::{StatisticsDdl, TypeDdl};
use tarn_catalog::RelationKind;
use tarn_mvcc::LockMode;

use super::{Alteration, ColumnChange, ConstraintKindSpec, ConstraintSpec, Ddl, Maintenance};

impl Ddl {
    pub fn tag(&self) -> &'static str {
        match self {
            Ddl::Access(ddl) => ddl.tag(),
            Ddl::Collation(CollationDdl::Create { .. }) => "CREATE COLLATION",
            Ddl::Collation(CollationDdl::Drop(..)) => "DROP COLLATION",
            Ddl::Collation(_) => "ALTER COLLATION",
            Ddl::Extension(ExtensionDdl::Create { .. }) => "CREATE EXTENSION",
            Ddl::Extension(ExtensionDdl::Update { .. }) => "ALTER EXTENSION",
            Ddl::Extension(ExtensionDdl::Drop(..)) => "DROP EXTENSION",
            Ddl::DropAbsent { tag, .. } => tag,
            Ddl::Trigger(ddl) => ddl.tag(),
            Ddl::Operator(ddl) => ddl.tag(),
            Ddl::Type(
                _,
                TypeDdl::CreateEnum(..) | TypeDdl::CreateComposite(..) | TypeDdl::CreateRange(..),
            ) => "CREATE TYPE",
            Ddl::Type(_, TypeDdl::CreateDomain(..)) => "CREATE DOMAIN",
            Ddl::Type(true, TypeDdl::Alter(..)) => "ALTER DOMAIN",
            Ddl::Type(false, TypeDdl::Alter(..)) => "ALTER TYPE",
            Ddl::Type(true, TypeDdl::Drop(..)) => "DROP DOMAIN",
            Ddl::Type(false, TypeDdl::Drop(..)) => "DROP TYPE",
            Ddl::CreateMaterializedView { .. } => "CREATE MATERIALIZED VIEW",
            Ddl::Statistics(StatisticsDdl::Create(_)) => "CREATE STATISTICS",
            Ddl::Statistics(StatisticsDdl::Alter { .. }) => "ALTER STATISTICS",
            Ddl::Statistics(StatisticsDdl::Drop(..)) => "DROP STATISTICS",
            Ddl::Refresh { .. } => "REFRESH MATERIALIZED VIEW",
            Ddl::DropIndexConcurrently(..) => "DROP INDEX",
            Ddl::CreateDatabase { .. } => "CREATE DATABASE",
            Ddl::AlterDatabase(..) | Ddl::RenameDatabase { .. } => "ALTER DATABASE",
            Ddl::DropDatabase { .. } => "DROP DATABASE",
            Ddl::CreateSchema { .. } => "CREATE SCHEMA",
            Ddl::RenameSchema { .. } => "ALTER SCHEMA",
            Ddl::DropSchemas(..) => "DROP SCHEMA",
            Ddl::CreateTable { .. } => "CREATE TABLE",
            Ddl::CreateIndex { .. } => "CREATE INDEX",
            Ddl::CreateView { .. } => "CREATE VIEW",
            Ddl::Policy(policy) => policy.tag(),
            Ddl::CreateSequence(..) => "CREATE SEQUENCE",
            Ddl::Alter { kind, .. } => match kind {
                RelationKind::Table => "ALTER TABLE",
                RelationKind::View => "ALTER VIEW",
                RelationKind::Sequence => "ALTER SEQUENCE",
                RelationKind::Index => "ALTER INDEX",
                RelationKind::MaterializedView => "ALTER MATERIALIZED VIEW",
                RelationKind::Composite => "ALTER TYPE",
            },
            Ddl::DropRelations(kind, ..) => match kind {
                RelationKind::Table => "DROP TABLE",
                RelationKind::View => "DROP VIEW",
                RelationKind::Sequence => "DROP SEQUENCE",
                RelationKind::Index => "DROP INDEX",
                RelationKind::MaterializedView => "DROP MATERIALIZED VIEW",
                RelationKind::Composite => "DROP TYPE",
            },
            Ddl::Truncate { .. } => "TRUNCATE TABLE",
            Ddl::Comment(..) => "COMMENT",
            Ddl::Reindex { .. } => "REINDEX",
            Ddl::DiscardTemporary => "DISCARD TEMP",
            Ddl::CreateFunction { function, .. } if function.is_procedure => "CREATE PROCEDURE",
            Ddl::CreateFunction { .. } => "CREATE FUNCTION",
            Ddl::AlterFunction(function, _) | Ddl::MoveFunction { function, .. } => {
                function.kind.alter_tag()
            }
            Ddl::DropFunctions(kind, ..) => kind.drop_tag(),
            Ddl::Maintain(Maintenance { vacuum: true, .. }) => "VACUUM",
            Ddl::Maintain(_) => "ANALYZE",
        }
    }

    /// Returns whether the statement may not run inside a transaction block.
    pub fn needs_own_transaction(&self) -> bool {
        if let Ddl::Alter { alterations, .. } = self {
            return matches!(
                alterations[..],
                [Alteration::Partition(PartitionChange::Detach { concurrently: true, .. })]
            );
        }
        matches!(
            self,
            Ddl::CreateDatabase { .. }
                | Ddl::CreateIndex { concurrently: true, .. }
                | Ddl::DropIndexConcurrently(..)
                | Ddl::Reindex { concurrently: true, .. }
                | Ddl::Reindex {
                    target: Reindexed::Schema(_) | Reindexed::Database | Reindexed::System,
                    ..
                }
                | Ddl::DropDatabase { .. }
                | Ddl::Maintain(Maintenance { vacuum: true, .. })
        )
    }

    /// Returns whether the statement is one of the ways out of a full disk.
    pub fn makes_room(&self) -> bool {
        let drops = |alteration: &Alteration| matches!(alteration, Alteration::DropConstraint(..));
        match self {
            Ddl::Alter { alterations, .. } => alterations.iter().all(drops),
            Ddl::Truncate { .. } => true,
            _ => self.tag().starts_with("DROP "),
        }
    }
}

impl Alteration {
    /// Keeps `nextval` out.
    pub const SEQUENCE_LOCK: LockMode = LockMode::ShareRowExclusive;

    /// PostgreSQL applies the alterations of one statement by kind, not in the order written.
    pub fn pass(&self) -> u8 {
        match self {
            Alteration::DropColumn(..) | Alteration::DropConstraint(..) => 0,
            Alteration::Column(_, change) => match change {
                ColumnChange::Default(None)
                | ColumnChange::NotNull(false)
                | ColumnChange::DropIdentity { .. }
                | ColumnChange::DropExpression { .. } => 0,
                ColumnChange::SetExpression(_) | ColumnChange::NotNull(true) => 3,
                ColumnChange::Default(_) | ColumnChange::AddIdentity(_) => 5,
                _ => 6,
            },
            Alteration::Retype(_) => 1,
            Alteration::AddColumn { .. } => 2,
            Alteration::AddConstraint(ConstraintSpec {
                kind: ConstraintKindSpec::ForeignKey(_),
                ..
            }) => 5,
            Alteration::AddConstraint(_) => 4,
            _ => 6,
        }
    }

    pub fn lock(&self, kind: RelationKind) -> LockMode {
        match self {
            Alteration::ValidateConstraint(_)
            | Alteration::Nothing
            | Alteration::Parameters(_)
            | Alteration::KeyTarget(..)
            | Alteration::ClusterOn(_)
            | Alteration::Column(
                _,
                ColumnChange::StatisticsTarget(_) | ColumnChange::Parameters(_),
            ) => LockMode::ShareUpdateExclusive,
            Alteration::Rename(_) if kind == RelationKind::Index => LockMode::ShareUpdateExclusive,
            Alteration::AddConstraint(ConstraintSpec {
                kind: ConstraintKindSpec::ForeignKey(_),
                ..
            }) => LockMode::ShareRowExclusive,
            Alteration::Triggers { .. } => LockMode::ShareRowExclusive,
            Alteration::Sequence(_) => Alteration::SEQUENCE_LOCK,
            Alteration::Partition(PartitionChange::Detach { concurrently: false, .. }) => {
                LockMode::AccessExclusive
            }
            Alteration::Partition(_) => LockMode::ShareUpdateExclusive,
            _ => LockMode::AccessExclusive,
        }
    }

    pub fn applies_to(&self, kind: RelationKind) -> bool {
        match self {
            Alteration::Rename(_) | Alteration::SetOwner(_) | Alteration::Nothing => true,
            Alteration::SetSchema(_) => kind != RelationKind::Index,
            Alteration::Parameters(_)
            | Alteration::ClusterOn(_)
            | Alteration::RenameColumn(..)
            | Alteration::Column(
                _,
                ColumnChange::StatisticsTarget(_)
                | ColumnChange::Storage(_)
                | ColumnChange::Compression(_)
                | ColumnChange::Parameters(_),
            ) if kind == RelationKind::MaterializedView => true,
            Alteration::AddColumn { .. }
            | Alteration::DropColumn(..)
            | Alteration::Retype(_)
            | Alteration::RenameColumn(..)
                if kind == RelationKind::Composite =>
            {
                true
            }
            Alteration::Sequence(_) => kind == RelationKind::Sequence,
            Alteration::KeyTarget(..) | Alteration::Partition(PartitionChange::AttachIndex(_)) => {
                kind == RelationKind::Index
            }
            Alteration::ViewOptions(_) => kind == RelationKind::View,

            Alteration::Parameters(_) => matches!(kind, RelationKind::Table | RelationKind::Index),
            Alteration::SetLogged(_) => {
                matches!(kind, RelationKind::Table | RelationKind::Sequence)
            }
            Alteration::RenameColumn(..) | Alteration::Column(_, ColumnChange::Default(_)) => {
                matches!(kind, RelationKind::Table | RelationKind::View)
            }
            _ => kind == RelationKind::Table,
        }
    }
}
