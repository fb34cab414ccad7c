//! ALTER TABLE in a tree of partitions: what reaches the partitions, and what they may not do alone.

use std::sync::Arc;

use tarn_bind::{Alteration, ColumnChange, Retype};
use tarn_catalog::{
    ColumnMap, Constraint, ConstraintKind, Dependency, Oid, Relation, RelationKind, RelationRef,
};

use tarn_types::{Result, bail};

use super::DdlExecutor;
use super::column::drop_not_null;
use super::partition::no_parameters;

impl DdlExecutor<'_> {
    /// Applies `run` to a relation of any kind, and to its partitions if it has any.
    pub(super) fn alter_tree(
        self,
        relation: &RelationRef,
        found: &Relation,
        run: &[&Alteration],
        is_only: bool,
    ) -> Result<()> {
        let apply = || self.apply(relation, found, run);
        if relation.kind() != RelationKind::Table
            || (!found.is_partitioned() && found.parent().is_none())
        {
            return apply();
        }
        let table = self.catalog.table_for_update(found.oid)?;
        for alteration in run {
            check_inherited(&table, alteration)?;
            check_partitioned(&table, alteration, is_only)?;
        }
        let alteration = run[0];
        if !table.is_partitioned() || !reaches_partitions(alteration) {
            return apply();
        }
        let mut below =
            self.catalog.lock_descendants(&table, alteration.lock(RelationKind::Table))?;
        for partition in &below {
            self.require_unused("ALTER TABLE", partition.oid, &partition.name)?;
            run.iter().try_for_each(|alteration| check_spares_key(partition, alteration))?;
        }
        let constraint = affected_constraint(&table, alteration);
        if is_only && !below.is_empty() {
            self.leave_partitions(&table, alteration, constraint, &below)?;
            below.clear();
        }
        let heirs = constraint.map_or(Vec::new(), |constraint| heirs_of(constraint, &below));

        self.passing_down(table.oid, is_only, || {
            if let Alteration::Retype(_) = alteration {
                return self.retype_tree(found, &below, run);
            }
            apply()?;
            let parent = self.catalog.table_for_update(table.oid)?;
            match alteration {
                Alteration::AddColumn { .. } if parent.columns.len() > table.columns.len() => below
                    .iter()
                    .try_for_each(|partition| self.inherit_column(&parent, partition.oid)),
                Alteration::Column(_, change) if is_of_identity(change) => {
                    self.share_identities(&parent, &below)
                }
                Alteration::Triggers { which, mode } if !is_only => {
                    self.switch_inherited_triggers(&parent, which, *mode)
                }
                Alteration::Column(_, ColumnChange::NotNull(_))
                | Alteration::DropConstraint(..) => {
                    heirs.iter().try_for_each(|(partition, heir)| match heir.kind {
                        ConstraintKind::NotNull(position) => self
                            .edit_table(*partition, |partition| drop_not_null(partition, position)),
                        _ => Ok(()),
                    })
                }
                Alteration::Column(..) | Alteration::RenameColumn(..) => {
                    below.iter().try_for_each(|partition| {
                        self.apply(&RelationRef::Table(partition.clone()), partition, run)
                    })
                }
                _ => heirs.iter().try_for_each(|(partition, heir)| {
                    self.alter_heir(*partition, heir, alteration)
                }),
            }
        })
    }

    fn alter_heir(self, table: Oid, heir: &Constraint, alteration: &Alteration) -> Result<()> {
        match alteration {
            Alteration::ValidateConstraint(_) => self.validate_constraint(table, &heir.name),
            Alteration::AlterConstraint { timing, is_enforced, .. } => {
                self.alter_constraint(table, &heir.name, *timing, *is_enforced)
            }
            Alteration::RenameConstraint(_, name) if shares_name(heir) => {
                self.edit_table(table, |table| table.rename_constraint(heir.oid, name))
            }
            _ => Ok(()),
        }
    }

    /// Prepares for an alteration that says ONLY, or fails if the partitions cannot do without it.
    fn leave_partitions(
        self,
        table: &Relation,
        alteration: &Alteration,
        constraint: Option<&Constraint>,
        below: &[Arc<Relation>],
    ) -> Result<()> {
        let what = match (alteration, constraint) {
            (Alteration::AddColumn { .. }, _) => "column must be added to",
            (Alteration::DropColumn(..), _) => "column must be dropped from",
            (Alteration::Retype(_), _) => "type of inherited column must be changed in",
            (Alteration::RenameColumn(..), _) => "inherited column must be renamed in",
            (Alteration::RenameConstraint(..), Some(constraint)) if shares_name(constraint) => {
                "inherited constraint must be renamed in"
            }
            (Alteration::ValidateConstraint(_), Some(constraint)) if !constraint.is_valid() => {
                "constraint must be validated on"
            }
            (Alteration::AlterConstraint { .. }, Some(_)) => "constraint must be altered in",
            (Alteration::Column(_, ColumnChange::DropExpression { .. }), _) => {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "ALTER TABLE / DROP EXPRESSION must be applied to child tables too"
                )
            }
            // The partitions keep the constraint as their own.
            (Alteration::DropConstraint(..) | Alteration::Column(..), Some(constraint))
                if shares_name(constraint) =>
            {
                return below
                    .iter()
                    .filter(|partition| partition.parent() == Some(table.oid))
                    .try_for_each(|partition| {
                        self.edit_table(partition.oid, |partition| {
                            partition.disinherit(|original| original == constraint.oid);
                            Ok(())
                        })
                    });
            }
            _ => return Ok(()),
        };
        bail!(INVALID_TABLE_DEFINITION, "{what} child tables too")
    }

    /// Adds the last column of a table to one of its descendants.
    fn inherit_column(self, ancestor: &Relation, oid: Oid) -> Result<()> {
        let original = ancestor.columns.len() - 1;
        self.require_unnamed(oid, &[Dependency::Fields(oid)], &|_| false)?;
        self.reshape(oid, || {
            self.edit_table(oid, |table| {
                let position = table.push_column(ancestor.columns[original].bare())?;
                self.catalog.require_no_cycle(table)?;
                let columns = ColumnMap::new(ancestor, table)?;
                self.inherit_value(ancestor, original, table, &columns)?;
                self.fill_column(table, position, &[])
            })
        })?;
        let table = self.catalog.table_for_update(oid)?;
        self.check_new_column(&table, table.columns.len() - 1)
    }

    /// No constraint is checked again until every table has the new types, since a foreign key
    /// reads the whole tree.
    fn retype_tree(
        self,
        found: &Relation,
        below: &[Arc<Relation>],
        run: &[&Alteration],
    ) -> Result<()> {
        let retypes: Vec<&Retype> = run
            .iter()
            .filter_map(|alteration| {
                if let Alteration::Retype(retype) = alteration { Some(retype) } else { None }
            })
            .collect();
        let tree = || [found].into_iter().chain(below.iter().map(|partition| &**partition));
        for table in tree() {
            self.retype_row(table, &retypes, || self.convert_columns(table, &retypes))?;
        }
        tree().try_for_each(|table| self.revalidate_retyped(table.oid, &retypes))
    }
}

fn reaches_partitions(alteration: &Alteration) -> bool {
    match alteration {
        Alteration::Column(_, change) => {
            !matches!(change, ColumnChange::Compression(_) | ColumnChange::Parameters(_))
        }
        _ => matches!(
            alteration,
            Alteration::AddColumn { .. }
                | Alteration::DropColumn(..)
                | Alteration::Retype(_)
                | Alteration::RenameColumn(..)
                | Alteration::AddConstraint(_)
                | Alteration::DropConstraint(..)
                | Alteration::ValidateConstraint(_)
                | Alteration::AlterConstraint { .. }
                | Alteration::RenameConstraint(..)
                | Alteration::Triggers { .. }
        ),
    }
}

fn is_of_identity(change: &ColumnChange) -> bool {
    matches!(
        change,
        ColumnChange::AddIdentity(_)
            | ColumnChange::SetIdentity(_)
            | ColumnChange::DropIdentity { .. }
    )
}

/// Returns whether a constraint is of a kind that has one name throughout a tree.
fn shares_name(constraint: &Constraint) -> bool {
    matches!(constraint.kind, ConstraintKind::Check(_) | ConstraintKind::NotNull(_))
}

/// Returns the existing constraint that an alteration changes or drops.
fn affected_constraint<'a>(table: &'a Relation, alteration: &Alteration) -> Option<&'a Constraint> {
    match alteration {
        Alteration::DropConstraint(name, _)
        | Alteration::ValidateConstraint(name)
        | Alteration::AlterConstraint { name, .. }
        | Alteration::RenameConstraint(name, _) => table.find_constraint(name),
        Alteration::Column(name, ColumnChange::NotNull(false)) => {
            let position = table.find_column(name)?;
            table.constraints.iter().find(|constraint| matches!(constraint.kind, ConstraintKind::NotNull(at) if at == position))
        }
        _ => None,
    }
}

/// Lists the constraints that stand for `original` in some descendants, each with its table.
fn heirs_of(original: &Constraint, below: &[Arc<Relation>]) -> Vec<(Oid, Constraint)> {
    let mut known = std::collections::BTreeSet::from([original.oid]);
    let mut heirs = Vec::new();
    for partition in below {
        let heir = partition
            .constraints
            .iter()
            .find(|own| own.inherited_from.is_some_and(|oid| known.contains(&oid)));
        known.extend(heir.map(|heir| heir.oid));
        heirs.extend(heir.map(|heir| (partition.oid, heir.clone())));
    }
    heirs
}

/// Fails if an alteration would make a partition differ from its parent.
fn check_inherited(table: &Relation, alteration: &Alteration) -> Result<()> {
    if table.parent().is_none() {
        return Ok(());
    }
    let inherited = affected_constraint(table, alteration)
        .filter(|constraint| constraint.inherited_from.is_some());
    let of_column = |verb: &str, name: &str| match table.find_column(name) {
        Some(_) => bail!(INVALID_TABLE_DEFINITION, "cannot {verb} inherited column \"{name}\""),
        None => Ok(()),
    };
    match (alteration, inherited) {
        (Alteration::AddColumn { .. }, _) => {
            bail!(WRONG_OBJECT_TYPE, "cannot add column to a partition")
        }
        (Alteration::DropColumn(name, _), _) => of_column("drop", name),
        (Alteration::Retype(retype), _) => of_column("alter", &retype.column),
        (Alteration::RenameColumn(name, _), _) => of_column("rename", name),
        (Alteration::Column(name, ColumnChange::DropExpression { .. }), _) => {
            of_column("drop generation expression from", name)
        }
        (Alteration::Column(name, change), _) if is_of_identity(change) => {
            of_column("change the identity of", name)
        }
        (Alteration::Column(name, _), Some(_)) => {
            bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" is marked NOT NULL in parent table")
        }
        (Alteration::DropConstraint(name, _), Some(_)) => bail!(
            INVALID_TABLE_DEFINITION,
            "cannot drop inherited constraint \"{name}\" of relation \"{}\"",
            table.name
        ),
        (Alteration::RenameConstraint(name, _), Some(constraint)) if shares_name(constraint) => {
            bail!(INVALID_TABLE_DEFINITION, "cannot rename inherited constraint \"{name}\"")
        }
        (Alteration::AlterConstraint { name, .. }, Some(_)) => bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot alter constraint \"{name}\" on relation \"{}\"",
            table.name
        ),
        _ => Ok(()),
    }
}

/// Fails if an alteration does not suit a table that is partitioned.
fn check_partitioned(table: &Relation, alteration: &Alteration, is_only: bool) -> Result<()> {
    if !table.is_partitioned() {
        return Ok(());
    }
    match alteration {
        Alteration::Column(_, change) if is_only && is_of_identity(change) => {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot change the identity of a column of only the partitioned table"
            )
        }
        Alteration::Parameters(changes) if changes.iter().any(|(_, value)| value.is_some()) => {
            Err(no_parameters())
        }
        Alteration::SetLogged(_) => bail!(
            WRONG_OBJECT_TYPE,
            "cannot change logged status of partitioned table \"{}\"",
            table.name
        ),
        Alteration::ClusterOn(_) => {
            bail!(FEATURE_NOT_SUPPORTED, "cannot mark index clustered in partitioned table")
        }
        _ => check_spares_key(table, alteration),
    }
}

fn check_spares_key(table: &Relation, alteration: &Alteration) -> Result<()> {
    let (verb, name) = match alteration {
        Alteration::DropColumn(name, _) => ("drop", name),
        Alteration::Retype(retype) => ("alter", &retype.column),
        _ => return Ok(()),
    };
    let mut positions = table.partition_key.iter().flat_map(|key| key.positions(table.oid));
    if positions.any(|at| table.columns[at].name == *name) {
        bail!(
            INVALID_TABLE_DEFINITION,
            "cannot {verb} column \"{name}\" because it is part of the partition key of relation \"{}\"",
            table.name
        );
    }
    Ok(())
}
