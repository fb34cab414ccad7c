//! The row triggers of a partitioned table, of which every partition has a copy.

use tarn_catalog::{ColumnMap, Constraint, ConstraintKind, Oid, Relation, Trigger};
use tarn_mvcc::LockMode;
use tarn_types::{Result, bail};

use super::DdlExecutor;
use super::trigger::{MAY_ADD, name_taken};

impl DdlExecutor<'_> {
    pub(super) fn inherit_trigger(
        self,
        parent: &Relation,
        table: &mut Relation,
        original: &Trigger,
        columns: &ColumnMap,
    ) -> Result<()> {
        if table.trigger_position(&original.name).is_ok() {
            return Err(name_taken(table, &original.name));
        }
        let trigger = Trigger {
            oid: self.catalog.new_oid()?,
            columns: columns.positions(&original.columns),
            condition: original.condition.as_ref().map(|source| columns.source(source)),
            comment: None,
            inherited_from: Some(original.oid),
            ..original.clone()
        };
        if let Some(constraint) = parent.constraint_of_trigger(original.oid) {
            let kind = ConstraintKind::Trigger(trigger.oid);
            table.push_constraint(Constraint {
                oid: self.catalog.new_oid()?,
                kind,
                comment: None,
                inherited_from: Some(constraint.oid),
                ..constraint.clone()
            })?;
        }
        table.insert_trigger(trigger);
        Ok(())
    }

    /// Copies a trigger that has just been made or replaced to the partitions of its table.
    pub(super) fn pass_trigger_down(
        self,
        table: &Relation,
        oid: Oid,
        replaces: bool,
    ) -> Result<()> {
        let Some(trigger) = table.trigger(oid).filter(|_| table.is_partitioned()) else {
            return Ok(());
        };
        let mode = LockMode::ShareRowExclusive;
        let descendants = self.catalog.lock_descendants(table, mode)?;
        // A copy runs as whoever writes to the partition, which may have another owner.
        for partition in descendants.iter().filter(|_| trigger.is_per_row) {
            self.context.auth().require(partition, MAY_ADD)?;
        }
        for partition in descendants.iter().filter(|_| replaces) {
            self.require_unused("CREATE OR REPLACE TRIGGER", partition.oid, &partition.name)?;
            self.edit_table(partition.oid, |partition| {
                let is_replaced = |own: &&Trigger| {
                    own.name == trigger.name
                        && (own.inherited_from.is_some()
                            || (trigger.is_per_row
                                && partition.constraint_of_trigger(own.oid).is_none()))
                };
                if let Some(old) = partition.triggers.iter().find(is_replaced) {
                    partition.remove_trigger(old.oid);
                }
                Ok(())
            })?;
        }
        self.catalog
            .lock_partitions(table, mode)?
            .iter()
            .try_for_each(|partition| self.inherit(table, partition.oid, &[oid].into()))
    }

    /// Changes the copies that a table's descendants have of some of its triggers.
    pub(super) fn edit_trigger_copies(
        self,
        table: &Relation,
        originals: &[Oid],
        mode: LockMode,
        edit: impl Fn(&mut Relation, usize) -> Result<()>,
    ) -> Result<()> {
        let mut known: std::collections::BTreeSet<_> = originals.iter().copied().collect();
        for partition in self.catalog.lock_descendants(table, mode)? {
            let copies = partition
                .triggers
                .iter()
                .filter(|own| own.inherited_from.is_some_and(|oid| known.contains(&oid)));
            let copies: Vec<_> = copies.collect();
            known.extend(copies.iter().map(|copy| copy.oid));
            if !copies.is_empty() {
                self.edit_table(partition.oid, |partition| {
                    copies.iter().try_for_each(|copy| {
                        edit(partition, partition.trigger_position(&copy.name)?)
                    })
                })?;
            }
        }
        Ok(())
    }

    /// Takes the triggers that it has inherited from a table that is being detached.
    pub(super) fn drop_inherited_triggers(self, table: &Relation) -> Result<()> {
        let inherited = table.triggers.iter().filter(|trigger| trigger.inherited_from.is_some());
        let doomed: Vec<_> = inherited
            .map(|trigger| tarn_catalog::Dependency::Trigger(table.oid, trigger.oid))
            .collect();
        if doomed.is_empty() { Ok(()) } else { self.drop_objects(&doomed, false) }
    }
}

/// The rows of a transition table are those of the table that a statement names, which need not be
/// the one whose row trigger fires.
pub(super) fn check_row_transitions<'a>(
    table: &Relation,
    triggers: impl IntoIterator<Item = &'a Trigger>,
) -> Result<()> {
    let has_transition = |trigger: &&Trigger| {
        trigger.is_per_row && (trigger.old_table.is_some() || trigger.new_table.is_some())
    };
    if let Some(trigger) = triggers.into_iter().find(has_transition) {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "ROW trigger \"{}\" on \"{}\" has transition tables, which are not supported with partitions",
            trigger.name,
            table.name
        );
    }
    Ok(())
}
