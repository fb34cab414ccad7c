//! ALTER of a table, a view, a sequence or an index: its lock, and the order of its parts.

use tarn_bind::{Alteration, ConstraintKindSpec, ConstraintSpec, Dropping};

use tarn_catalog::{
    Dependency, Name, Oid, Persistence, Relation, RelationKind, RelationRef, Requirement,
    is_system_column, no_relation,
};
use tarn_mvcc::LockMode;
use tarn_types::{Result, bail, err};

use super::DdlExecutor;
use super::column::own_column;
use super::foreign_key::check_persistence;
use super::grant::OwnedObject;

impl DdlExecutor<'_> {
    pub(super) fn alter(
        self,
        kind: RelationKind,
        (name, is_only): (&Name, bool),
        if_exists: bool,
        alterations: &[Alteration],
    ) -> Result<()> {
        let mode = alterations
            .iter()
            .map(|alteration| alteration.lock(kind))
            .max()
            .unwrap_or(LockMode::AccessExclusive);
        let Some(relation) =
            self.lock_or_skip(name, (mode, Requirement::Ownership), if_exists, no_relation(name))?
        else {
            return Ok(());
        };
        // ALTER TABLE is also the old way to alter the other kinds.
        let table = if kind == RelationKind::Table && relation.kind() != RelationKind::Composite {
            relation.changeable()
        } else {
            relation.require(kind)
        }?;
        if !alterations.iter().all(|alteration| alteration.applies_to(relation.kind())) {
            return Err(relation.wrong_kind(format!(
                "this ALTER action cannot be performed on relation \"{}\"",
                name.name
            )));
        }
        if !matches!(
            alterations,
            [Alteration::Rename(_) | Alteration::RenameColumn(..) | Alteration::Sequence(_)]
        ) {
            self.require_unused("ALTER TABLE", table.oid, &table.name)?;
        }
        let mut alterations: Vec<_> = alterations.iter().collect();
        alterations.sort_by_key(|alteration| alteration.pass());
        for run in alterations
            .chunk_by(|a, b| matches!((a, b), (Alteration::Retype(_), Alteration::Retype(_))))
        {
            self.alter_tree(&relation, table, run, is_only)?;
        }
        Ok(())
    }

    /// Applies `run`, which is one alteration or all the changes of type. `table` is as the
    /// statement found it.
    pub(super) fn apply(
        self,
        relation: &RelationRef,
        table: &Relation,
        run: &[&Alteration],
    ) -> Result<()> {
        let oid = table.oid;
        match run[0] {
            Alteration::AddColumn { column, constraints, if_not_exists } => {
                let table = self.catalog.table_for_update(oid)?;
                if let Err(error) = table.check_column_name(&column.attribute.name) {
                    return self.skip_if(
                        *if_not_exists && !is_system_column(&column.attribute.name),
                        error,
                    );
                }
                self.require_unnamed(oid, &[Dependency::Fields(oid)], &|_| false)?;
                self.reshape(oid, || {
                    self.edit_table(oid, |table| self.add_column(table, column, constraints))
                })?;
                let position = table.columns.len();
                self.check_new_column(&self.catalog.table_for_update(oid)?, position)?;
                self.constrain(oid, constraints)
            }
            Alteration::DropColumn(name, dropping) => self.drop_column(oid, name, *dropping),
            Alteration::Column(name, change) => self.change_column(oid, name, change),
            Alteration::Retype(_) => {
                let retypes = run.iter().filter_map(|alteration| match alteration {
                    Alteration::Retype(retype) => Some(retype),
                    _ => None,
                });
                let retypes: Vec<_> = retypes.collect();
                self.retype_row(table, &retypes, || match table.is_composite() {
                    true => self.retype_members(oid, &retypes),
                    false => self
                        .convert_columns(table, &retypes)
                        .and_then(|()| self.revalidate_retyped(oid, &retypes)),
                })
            }
            Alteration::AddConstraint(spec) => self.constrain(oid, std::slice::from_ref(spec)),
            Alteration::DropConstraint(name, dropping) => {
                self.drop_constraint(oid, name, *dropping)
            }
            Alteration::ValidateConstraint(name) => self.validate_constraint(oid, name),
            Alteration::AlterConstraint { name, timing, is_enforced } => {
                self.alter_constraint(oid, name, *timing, *is_enforced)
            }
            Alteration::Rename(name) => {
                self.edit_table(oid, |table| self.rename(table, relation.oid(), name))
            }
            Alteration::RenameColumn(old, new) => {
                let member =
                    table.find_column(old).map(|position| Dependency::Field(oid, position));
                self.require_unnamed(oid, member.as_slice(), &|_| false)?;
                self.edit_table(oid, |table| rename_column(table, old, new))?;
                self.republish_lake_holders(oid).map(drop)
            }
            Alteration::RenameConstraint(old, new) => {
                self.edit_table(oid, |table| self.rename_constraint(table, old, new))
            }
            Alteration::SetSchema(schema) => self.set_schema(table, schema),
            // An index always belongs to the owner of its table.
            Alteration::SetOwner(_) if relation.kind() == RelationKind::Index => {
                self.context.connection.warn(err!(
                    WRONG_OBJECT_TYPE,
                    "cannot change owner of index \"{}\"",
                    relation.name()
                ));
                Ok(())
            }
            Alteration::SetOwner(owner) => {
                self.change_owner(&OwnedObject::of_table(table), self.role(owner)?)
            }
            Alteration::SetLogged(is_logged) => {
                self.edit_table(oid, |table| self.set_logged(table, *is_logged))
            }
            Alteration::Sequence(options) => self.alter_sequence(oid, options),
            Alteration::Triggers { which, mode } => self.switch_triggers(oid, which, *mode),
            Alteration::Parameters(changes) => self.change_parameters(relation, oid, changes),
            Alteration::ReplicaIdentity(identity, index) => {
                self.set_replica_identity(oid, *identity, index)
            }
            Alteration::ClusterOn(index) => self.cluster_on(oid, index.as_deref()),
            Alteration::KeyTarget(number, target) => {
                self.set_key_target(oid, relation.oid(), *number, *target)
            }
            Alteration::Partition(change) => self.change_partitions(relation, table, change),
            &Alteration::EnableRowSecurity(on) => self.edit_table(oid, |table| {
                table.security.is_enabled = on;
                Ok(())
            }),
            &Alteration::ForceRowSecurity(on) => self.edit_table(oid, |table| {
                table.security.is_forced = on;
                Ok(())
            }),
            &Alteration::ViewOptions(options) => self.change_view_options(oid, options),
            Alteration::Nothing => Ok(()),
        }
    }

    fn constrain(self, oid: Oid, specs: &[ConstraintSpec]) -> Result<()> {
        let mut table = self.catalog.table_for_update(oid)?;
        for spec in specs.iter().filter(|spec| spec.is_primary()) {
            let ConstraintKindSpec::Key(index) = &spec.kind else { continue };
            index.keys.iter().try_for_each(|key| own_column(&table, &key.name).map(drop))?;
        }
        let untested = self.add_constraints(&mut table, specs)?;
        self.catalog.put_table(&table)?;
        untested.iter().try_for_each(|constraint| self.validate(&table, constraint))
    }

    fn drop_column(self, oid: Oid, name: &str, dropping: Dropping) -> Result<()> {
        if is_system_column(name) {
            bail!(FEATURE_NOT_SUPPORTED, "cannot drop system column \"{name}\"");
        }
        match self.catalog.table_for_update(oid)?.column(name) {
            Ok(position) => {
                self.drop_objects(&[Dependency::Column(oid, position)], dropping.cascade)
            }
            Err(error) => self.skip_if(dropping.if_exists, error),
        }
    }

    fn set_logged(self, table: &mut Relation, is_logged: bool) -> Result<()> {
        if table.is_temporary() {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot change logged status of table \"{}\" because it is temporary",
                table.name
            );
        }
        table.persistence = if is_logged { Persistence::Permanent } else { Persistence::Unlogged };
        let keys = table.constraints.iter().filter_map(|constraint| constraint.foreign_key());
        for key in keys.filter(|key| key.parent != table.oid) {
            self.catalog.table(key.parent)?.map_or(Ok(()), |parent| {
                check_persistence(table.persistence, parent.persistence)
            })?;
        }
        self.children(table.oid)?
            .iter()
            .try_for_each(|child| check_persistence(child.persistence, table.persistence))
    }
}

fn rename_column(table: &mut Relation, old: &str, new: &str) -> Result<()> {
    if table.has_rows() && is_system_column(old) {
        bail!(FEATURE_NOT_SUPPORTED, "cannot rename system column \"{old}\"");
    }
    let position = table
        .find_column(old)
        .ok_or_else(|| err!(UNDEFINED_COLUMN, "column \"{old}\" does not exist"))?;
    table.check_column_name(new)?;
    table.columns[position].name = new.to_owned();
    Ok(())
}
