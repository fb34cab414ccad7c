//! Reading ALTER TABLE, VIEW, INDEX and SEQUENCE.

use super::statistics::statistics_target;
use super::tuning::{check_tablespace, compression, parameter_changes, refuse_toast, storage};
use super::view::has_view_options;
use crate::command::CollationDdl;
use crate::command::TableName;
use crate::parse::string;
use pg_query::protobuf as ast;
use pg_query::protobuf::{AlterTableType, ObjectType};
use tarn_catalog::{Attribute, Oid, ReplicaIdentity};
use tarn_catalog::{RelationKind, TriggerMode};
use tarn_types::{Error, Result};

use super::access::role;
use super::constraint::timing;
use super::relation_kind;
use crate::binder::Binder;
use crate::command::{Alteration, ColumnChange, Ddl, Dropping, Retype, Triggers};
use crate::parse::{child, contents, keywords, refuse, required};

impl Binder<'_> {
    pub(crate) fn alter_table(&self, alter: &ast::AlterTableStmt) -> Result<Ddl> {
        let kind = relation_kind("ALTER", alter.objtype())?;
        let name = required(&alter.relation)?;
        let alterations = alter
            .cmds
            .iter()
            .map(|command| self.alteration(&name.relname, contents!(command, AlterTableCmd)?));
        Ok(Ddl::Alter {
            kind,
            name: self.relation_name(name)?,
            is_only: !name.inh,
            if_exists: alter.missing_ok,
            alterations: alterations.collect::<Result<_>>()?,
        })
    }

    pub(crate) fn rename(&self, rename: &ast::RenameStmt) -> Result<Ddl> {
        let old = rename.subname.clone();
        let new = rename.newname.clone();
        let (kind, alteration) = match rename.rename_type() {
            ObjectType::ObjectSchema => return Ok(Ddl::RenameSchema { name: old, new_name: new }),
            ObjectType::ObjectDatabase => {
                return Ok(Ddl::RenameDatabase { name: old, new_name: new });
            }
            ObjectType::ObjectCollation => {
                let name = self.collation_name(child(&rename.object)?)?;
                return Ok(Ddl::Collation(CollationDdl::Move {
                    name,
                    schema: None,
                    new_name: Some(new),
                }));
            }
            ObjectType::ObjectColumn | ObjectType::ObjectAttribute => (
                relation_kind("ALTER", rename.relation_type())?,
                Alteration::RenameColumn(old, new),
            ),
            ObjectType::ObjectTabconstraint => {
                (RelationKind::Table, Alteration::RenameConstraint(old, new))
            }
            other => (relation_kind("RENAME of", other)?, Alteration::Rename(new)),
        };
        let TableName { name, is_only } = self.table_name(required(&rename.relation)?)?;
        Ok(Ddl::Alter {
            kind,
            name,
            is_only,
            if_exists: rename.missing_ok,
            alterations: vec![alteration],
        })
    }

    pub(crate) fn set_schema(&self, alter: &ast::AlterObjectSchemaStmt) -> Result<Ddl> {
        if alter.object_type() == ObjectType::ObjectCollation {
            let name = self.collation_name(child(&alter.object)?)?;
            return Ok(Ddl::Collation(CollationDdl::Move {
                name,
                schema: Some(alter.newschema.clone()),
                new_name: None,
            }));
        }
        Ok(Ddl::Alter {
            kind: relation_kind("SET SCHEMA of", alter.object_type())?,
            is_only: false,
            name: self.relation_name(required(&alter.relation)?)?,
            if_exists: alter.missing_ok,
            alterations: vec![Alteration::SetSchema(alter.newschema.clone())],
        })
    }

    fn alteration(&self, table: &str, command: &ast::AlterTableCmd) -> Result<Alteration> {
        let name = command.name.clone();
        let def = || child(&command.def);
        let cascade = command.behavior() == ast::DropBehavior::DropCascade;
        let dropping = Dropping { if_exists: command.missing_ok, cascade };
        let triggers = |which, mode| Alteration::Triggers { which, mode };
        Ok(match command.subtype() {
            AlterTableType::AtAddColumn => {
                let mut constraints = Vec::new();
                let column =
                    self.column_spec(table, contents!(def()?, ColumnDef)?, &mut constraints)?;
                Alteration::AddColumn { column, constraints, if_not_exists: command.missing_ok }
            }
            AlterTableType::AtDropColumn => Alteration::DropColumn(name, dropping),
            AlterTableType::AtAddConstraint => Alteration::AddConstraint(
                self.constraint_spec(contents!(def()?, Constraint)?, None)?,
            ),
            AlterTableType::AtDropConstraint => Alteration::DropConstraint(name, dropping),
            AlterTableType::AtValidateConstraint => Alteration::ValidateConstraint(name),
            AlterTableType::AtAlterConstraint => {
                let change = contents!(def()?, AtalterConstraint)?;
                refuse([(change.alter_inheritability, "INHERIT")])?;
                Alteration::AlterConstraint {
                    name: change.conname.clone(),
                    timing: change
                        .alter_deferrability
                        .then(|| timing(change.deferrable, change.initdeferred)),
                    is_enforced: change.alter_enforceability.then_some(change.is_enforced),
                }
            }
            AlterTableType::AtAlterColumnType => {
                let column = contents!(def()?, ColumnDef)?;
                let using = column
                    .raw_default
                    .as_deref()
                    .map(|default| self.expr_text(default))
                    .transpose()?;
                let Attribute { ty, typmod, collation, domain, .. } = self.column_type(column)?;
                Alteration::Retype(Retype { column: name, ty, typmod, collation, domain, using })
            }

            AlterTableType::AtAttachPartition
            | AlterTableType::AtDetachPartition
            | AlterTableType::AtDetachPartitionFinalize => {
                Alteration::Partition(self.partition_change(command)?)
            }
            AlterTableType::AtEnableTrigAll => triggers(Triggers::All, TriggerMode::Origin),
            AlterTableType::AtDisableTrigAll => triggers(Triggers::All, TriggerMode::Disabled),
            AlterTableType::AtEnableTrigUser => triggers(Triggers::OfUsers, TriggerMode::Origin),
            AlterTableType::AtDisableTrigUser => triggers(Triggers::OfUsers, TriggerMode::Disabled),
            AlterTableType::AtEnableTrig => triggers(Triggers::Named(name), TriggerMode::Origin),
            AlterTableType::AtDisableTrig => triggers(Triggers::Named(name), TriggerMode::Disabled),
            AlterTableType::AtEnableAlwaysTrig => {
                triggers(Triggers::Named(name), TriggerMode::Always)
            }
            AlterTableType::AtEnableReplicaTrig => {
                triggers(Triggers::Named(name), TriggerMode::Replica)
            }
            AlterTableType::AtSetLogged => Alteration::SetLogged(true),
            AlterTableType::AtSetUnLogged => Alteration::SetLogged(false),
            AlterTableType::AtChangeOwner => {
                Alteration::SetOwner(role(required(&command.newowner)?))
            }
            kind @ (AlterTableType::AtSetRelOptions | AlterTableType::AtResetRelOptions) => {
                let given = &contents!(def()?, List)?.items;
                let sets = kind == AlterTableType::AtSetRelOptions;
                match has_view_options(given) {
                    true => Alteration::ViewOptions(self.view_options(given, sets)?),
                    false => Alteration::Parameters(parameter_changes(given, sets)?),
                }
            }
            AlterTableType::AtReplicaIdentity => {
                let identity = contents!(def()?, ReplicaIdentityStmt)?;
                let kind = match &*identity.identity_type {
                    "d" => ReplicaIdentity::Default,
                    "f" => ReplicaIdentity::Full,
                    "n" => ReplicaIdentity::Nothing,
                    _ => ReplicaIdentity::Index(Oid(0)),
                };
                Alteration::ReplicaIdentity(kind, identity.name.clone())
            }
            AlterTableType::AtSetStatistics if name.is_empty() => Alteration::KeyTarget(
                command.num as usize,
                statistics_target(command.def.as_deref())?,
            ),
            AlterTableType::AtClusterOn => Alteration::ClusterOn(Some(name)),
            AlterTableType::AtDropCluster => Alteration::ClusterOn(None),
            AlterTableType::AtSetTableSpace => {
                check_tablespace(&name).map(|()| Alteration::Nothing)?
            }
            AlterTableType::AtEnableRowSecurity => Alteration::EnableRowSecurity(true),
            AlterTableType::AtDisableRowSecurity => Alteration::EnableRowSecurity(false),
            AlterTableType::AtForceRowSecurity => Alteration::ForceRowSecurity(true),
            AlterTableType::AtNoForceRowSecurity => Alteration::ForceRowSecurity(false),
            AlterTableType::AtDropOids => Alteration::Nothing,
            _ => Alteration::Column(name, self.column_change(command)?),
        })
    }

    fn column_change(&self, command: &ast::AlterTableCmd) -> Result<ColumnChange> {
        let def = || child(&command.def);
        let if_exists = command.missing_ok;
        Ok(match command.subtype() {
            AlterTableType::AtColumnDefault => ColumnChange::Default(
                command.def.as_deref().map(|expr| self.expr_text(expr)).transpose()?,
            ),
            AlterTableType::AtSetNotNull => ColumnChange::NotNull(true),
            AlterTableType::AtDropNotNull => ColumnChange::NotNull(false),
            AlterTableType::AtAddIdentity => {
                ColumnChange::AddIdentity(self.identity(contents!(def()?, Constraint)?)?)
            }
            AlterTableType::AtSetIdentity => ColumnChange::SetIdentity(
                self.sequence_options(&contents!(def()?, List)?.items, true)?,
            ),
            AlterTableType::AtDropIdentity => ColumnChange::DropIdentity { if_exists },
            AlterTableType::AtSetExpression => ColumnChange::SetExpression(self.expr_text(def()?)?),
            AlterTableType::AtDropExpression => ColumnChange::DropExpression { if_exists },
            AlterTableType::AtSetStorage => ColumnChange::Storage(storage(string(def()?)?)?),
            AlterTableType::AtSetCompression => {
                ColumnChange::Compression(compression(string(def()?)?)?)
            }
            kind @ (AlterTableType::AtSetOptions | AlterTableType::AtResetOptions) => {
                let sets = kind == AlterTableType::AtSetOptions;
                let changes = parameter_changes(&contents!(def()?, List)?.items, sets)?;
                refuse_toast(changes.iter().map(|(name, _)| name))?;
                ColumnChange::Parameters(changes)
            }
            AlterTableType::AtSetStatistics => {
                ColumnChange::StatisticsTarget(statistics_target(command.def.as_deref())?)
            }
            other => {
                let variant = format!("{other:?}");
                let what = keywords(variant.strip_prefix("At").unwrap_or(&variant));
                return Err(Error::unsupported(format_args!("ALTER TABLE .. {what}")));
            }
        })
    }
}
