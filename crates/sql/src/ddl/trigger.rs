//! CREATE, ALTER and DROP TRIGGER, and switching triggers on and off.

use super::inherit_trigger::check_row_transitions;
use std::collections::BTreeSet;
use std::sync::Arc;
use tarn_plan::Slot;

use tarn_bind::{Dropping, ExprPurpose, NewTrigger, TriggerDdl, TriggerRef, Triggers};
use tarn_catalog::{
    Constraint, ConstraintKind, Dependency, Name, Oid, Privileges, Relation, RelationKind,
    Requirement, RoleAttributes, StoredSql, Trigger, TriggerEvent, TriggerFunction, TriggerMode,
    TriggerTiming, no_relation,
};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, Type, bail, err};

use super::DdlExecutor;
use crate::table::trigger::BUILT_IN_TRIGGERS;

pub(super) const MAY_ADD: Requirement = Requirement::AnyOf(Privileges::TRIGGER);

impl DdlExecutor<'_> {
    pub(super) fn trigger(self, ddl: &TriggerDdl) -> Result<()> {
        match ddl {
            TriggerDdl::Create(new) => self.create_trigger(new),
            TriggerDdl::Rename(target, name) => self.rename_trigger(target, name),
            TriggerDdl::Comment(target, comment) => {
                self.edit_trigger(target, LockMode::ShareUpdateExclusive, |table, position| {
                    table.triggers[position].comment = comment.clone();
                    Ok(())
                })
            }
            TriggerDdl::Drop(target, dropping) => self.drop_trigger(target, *dropping),
        }
    }

    fn rename_trigger(self, target: &TriggerRef, name: &str) -> Result<()> {
        let rename = |table: &mut Relation, position| {
            if *name != target.name && table.trigger_position(name).is_ok() {
                return Err(name_taken(table, name));
            }
            let trigger = table.triggers.remove(position);
            table.insert_trigger(Trigger { name: name.to_owned(), ..trigger });
            Ok(())
        };
        self.edit_trigger(target, LockMode::AccessExclusive, |table, position| {
            let trigger = &table.triggers[position];
            if trigger.inherited_from.is_some() {
                return Err(err!(
                    FEATURE_NOT_SUPPORTED,
                    "cannot rename trigger \"{}\" on table \"{}\"",
                    trigger.name,
                    table.name
                )
                .with_hint("Rename the trigger on the partitioned table instead."));
            }
            self.edit_trigger_copies(table, &[trigger.oid], LockMode::AccessExclusive, rename)?;
            rename(table, position)
        })
    }

    fn edit_trigger(
        self,
        target: &TriggerRef,
        mode: LockMode,
        edit: impl FnOnce(&mut Relation, usize) -> Result<()>,
    ) -> Result<()> {
        let oid = self.open_for_triggers(&target.table, mode, Requirement::Ownership)?.oid;
        self.edit_table(oid, |table| edit(table, table.trigger_position(&target.name)?))
    }

    fn open_for_triggers(
        self,
        name: &Name,
        mode: LockMode,
        requirement: Requirement,
    ) -> Result<Arc<Relation>> {
        let relation = self.open_relation(name, mode, requirement)?;
        let table = relation.changeable()?.clone();
        match relation.kind() {
            RelationKind::Table | RelationKind::View => Ok(table),
            _ => {
                Err(relation.wrong_kind(format!("relation \"{}\" cannot have triggers", name.name)))
            }
        }
    }

    fn create_trigger(self, new: &NewTrigger) -> Result<()> {
        let oid = self.open_for_triggers(&new.table, LockMode::ShareRowExclusive, MAY_ADD)?.oid;
        let mut table = self.catalog.table_for_update(oid)?;
        check_form(&table, new)?;
        let referenced = new.referenced.as_ref().map(|name| {
            Ok::<_, Error>(
                self.open_relation(name, LockMode::AccessShare, MAY_ADD)?.changeable()?.oid,
            )
        });
        let [old_table, new_table] = transition_names(&table, new)?;
        let mut trigger = Trigger {
            oid: self.catalog.new_oid()?,
            name: new.name.clone(),
            timing: new.timing,
            events: new.events.clone(),
            is_per_row: new.is_per_row,
            referenced: referenced.transpose()?,
            condition: new
                .condition
                .as_ref()
                .map(|sql| self.condition(&table, new, sql))
                .transpose()?,
            function: self.trigger_function(&new.function)?,
            columns: positions(&table, &new.columns)?,
            arguments: new.arguments.clone(),
            old_table,
            new_table,
            mode: TriggerMode::Origin,
            comment: None,
            inherited_from: None,
        };
        if table.is_partitioned() || table.parent().is_some() {
            check_row_transitions(&table, [&trigger])?;
        }
        if let Ok(position) = table.trigger_position(&new.name) {
            let old = table.triggers.remove(position);
            if !new.replace {
                return Err(name_taken(&table, &new.name));
            }
            if old.inherited_from.is_some() {
                bail!(
                    DUPLICATE_OBJECT,
                    "trigger \"{}\" for relation \"{}\" is an internal or a child trigger",
                    old.name,
                    table.name
                );
            }
            if table.constraint_of_trigger(old.oid).is_some() {
                bail!(
                    DUPLICATE_OBJECT,
                    "trigger \"{}\" for relation \"{}\" is a constraint trigger",
                    old.name,
                    table.name
                );
            }
            // The events that wait were queued for the old definition.
            self.require_unused("CREATE OR REPLACE TRIGGER", oid, &table.name)?;
            trigger.oid = old.oid;
            trigger.comment = old.comment;
        }
        if let Some(timing) = new.deferral {
            let kind = ConstraintKind::Trigger(trigger.oid);
            let constraint = Constraint::new(self.catalog.new_oid()?, new.name.clone(), kind);
            table.push_constraint(Constraint { timing, ..constraint })?;
        }
        let oid = trigger.oid;
        table.insert_trigger(trigger);
        self.catalog.put_table(&table)?;
        self.pass_trigger_down(&table, oid, new.replace)
    }

    fn condition(self, table: &Relation, new: &NewTrigger, sql: &str) -> Result<StoredSql> {
        let (source, condition) =
            tarn_bind::record_expr(&**self.context, table, sql, ExprPurpose::TriggerCondition)?;
        let width = table.columns.len();
        let is_before = new.timing == TriggerTiming::Before;
        for Slot(at) in condition.slots() {
            // The two rows are followed by the `tableoid` of each.
            let is_of_new = (width..2 * width).contains(&at) || at > 2 * width;
            let (kind, what) = match is_of_new {
                _ if !new.is_per_row => ("statement", "column values"),
                false if new.events.contains(&TriggerEvent::Insert) => ("INSERT", "OLD values"),
                true if new.events.contains(&TriggerEvent::Delete) => ("DELETE", "NEW values"),
                true if is_before && at > 2 * width => bail!(
                    FEATURE_NOT_SUPPORTED,
                    "BEFORE trigger's WHEN condition cannot reference NEW system columns"
                ),
                true if is_before && table.columns[at - width].is_generated() => {
                    ("BEFORE", "NEW generated columns")
                }
                _ => continue,
            };
            bail!(
                INVALID_OBJECT_DEFINITION,
                "{kind} trigger's WHEN condition cannot reference {what}"
            );
        }
        Ok(source)
    }

    fn trigger_function(self, name: &Name) -> Result<TriggerFunction> {
        if BUILT_IN_TRIGGERS.iter().any(|(own, _)| *own == name.name)
            && self.catalog.schemas_for(name)?.contains(&Oid::PG_CATALOG)
        {
            return Ok(TriggerFunction::BuiltIn(name.name.clone()));
        }
        let missing = || err!(UNDEFINED_FUNCTION, "function {name}() does not exist");
        let overloads = self.catalog.functions(name)?;
        let function = overloads.iter().find(|function| function.parameter_types.is_empty());
        let function = function.ok_or_else(missing)?;
        self.context.auth().require_execute(function)?;
        if !matches!(function.results[..], [(_, Type::TRIGGER)]) {
            bail!(INVALID_OBJECT_DEFINITION, "function {name} must return type trigger");
        }
        // The lock makes a DROP wait, and then find the trigger.
        self.catalog.lock_oid(function.oid, LockMode::AccessShare, Wait::Block)?;
        let overloads = self.catalog.overloads(function.schema, &function.name)?;
        let is_there = overloads.iter().any(|overload| overload.oid == function.oid);
        is_there.then_some(TriggerFunction::User(function.oid)).ok_or_else(missing)
    }

    fn drop_trigger(
        self,
        TriggerRef { table, name }: &TriggerRef,
        dropping: Dropping,
    ) -> Result<()> {
        let lock = (LockMode::AccessExclusive, Requirement::Ownership);
        let Some(relation) =
            self.lock_or_skip(table, lock, dropping.if_exists, no_relation(table))?
        else {
            return Ok(());
        };
        let found = relation.changeable()?;
        match found.trigger_position(name) {
            Ok(position) => {
                let trigger = Dependency::Trigger(found.oid, found.triggers[position].oid);
                if let Some((parent, original)) =
                    found.parent().zip(found.triggers[position].inherited_from)
                {
                    return Err(self.required_by(trigger, Dependency::Trigger(parent, original))?);
                }
                self.drop_objects(&[trigger], dropping.cascade)
            }
            Err(_) if dropping.if_exists => self.skip_if(
                true,
                err!(
                    UNDEFINED_OBJECT,
                    "trigger \"{name}\" for relation \"{table}\" does not exist"
                ),
            ),
            Err(missing) => Err(missing),
        }
    }

    /// Makes the error for dropping the constraint of a constraint trigger.
    pub(super) fn required_by_trigger(
        self,
        table: Oid,
        constraint: Oid,
        trigger: Oid,
    ) -> Result<Error> {
        self.required_by(
            Dependency::Constraint(table, constraint),
            Dependency::Trigger(table, trigger),
        )
    }

    fn required_by(self, object: Dependency, holder: Dependency) -> Result<Error> {
        let (object, holder) = (self.catalog.describe(object)?, self.catalog.describe(holder)?);
        Ok(err!(DEPENDENT_OBJECTS_STILL_EXIST, "cannot drop {object} because {holder} requires it")
            .with_hint(format!("You can drop {holder} instead.")))
    }

    /// ALL includes the triggers by which PostgreSQL enforces foreign keys.
    pub(super) fn switch_triggers(
        self,
        oid: Oid,
        which: &Triggers,
        mode: TriggerMode,
    ) -> Result<()> {
        let mut table = self.catalog.table_for_update(oid)?;
        let chosen = match which {
            Triggers::Named(name) => table.trigger_position(name).map(|at| at..at + 1)?,
            Triggers::All | Triggers::OfUsers => 0..table.triggers.len(),
        };
        table.triggers[chosen].iter_mut().for_each(|trigger| trigger.mode = mode);
        if let Triggers::All = which {
            let keys = self.enforced_keys(&table)?;
            if !keys.is_empty() {
                let action = "enable or disable a system trigger";
                self.context.auth().require_attribute(RoleAttributes::SUPERUSER, action)?;
            }
            table.disabled_keys =
                if mode == TriggerMode::Disabled { keys } else { BTreeSet::new() };
        }
        self.catalog.put_table(&table)
    }

    /// Does the same for what the descendants of a table have inherited.
    pub(super) fn switch_inherited_triggers(
        self,
        table: &Relation,
        which: &Triggers,
        mode: TriggerMode,
    ) -> Result<()> {
        let chosen = table
            .triggers
            .iter()
            .filter(|own| !matches!(which, Triggers::Named(name) if *name != own.name));
        let originals: Vec<_> = chosen.map(|trigger| trigger.oid).collect();
        self.edit_trigger_copies(
            table,
            &originals,
            LockMode::ShareRowExclusive,
            |partition, position| {
                partition.triggers[position].mode = mode;
                Ok(())
            },
        )?;
        if !matches!(which, Triggers::All) {
            return Ok(());
        }
        let mut keys = self.enforced_keys(table)?;
        for partition in self.catalog.lock_descendants(table, LockMode::ShareRowExclusive)? {
            self.edit_table(partition.oid, |partition| {
                let own = partition
                    .constraints
                    .iter()
                    .filter(|own| own.inherited_from.is_some_and(|oid| keys.contains(&oid)));
                keys.extend(Vec::from_iter(own.map(|own| own.oid)));
                let switched = &self.enforced_keys(partition)? & &keys;
                let disabled = &partition.disabled_keys;
                partition.disabled_keys = if mode == TriggerMode::Disabled {
                    disabled | &switched
                } else {
                    disabled - &switched
                };
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Returns the enforced foreign keys from a table and to it.
    fn enforced_keys(self, table: &Relation) -> Result<BTreeSet<Oid>> {
        let referring = self.foreign_keys_into(table)?;
        let own = table.constraints.iter().filter(|constraint| constraint.foreign_key().is_some());
        let all = own.chain(referring.iter().map(|(_, key)| key));
        Ok(all.filter(|key| key.is_enforced()).map(|key| key.oid).collect())
    }
}

/// Fails unless this kind of relation can have this kind of trigger.
fn check_form(table: &Relation, new: &NewTrigger) -> Result<()> {
    if table.is_lake() || table.alias_of.is_some() {
        return Err(err!(
            FEATURE_NOT_SUPPORTED,
            "lake table \"{}\" cannot have triggers",
            table.name
        )
        .with_detail(
            "Its files can be added and changed without any statement seeing their rows.",
        ));
    }
    let is_instead = new.timing == TriggerTiming::InsteadOf;
    let truncates = new.events.contains(&TriggerEvent::Truncate);
    let lacked = match table.has_rows() {
        true => is_instead.then_some("INSTEAD OF triggers"),
        false if new.is_per_row && !is_instead => Some("row-level BEFORE or AFTER triggers"),
        false => truncates.then_some("TRUNCATE triggers"),
    };
    if let Some(lacked) = lacked {
        let plural = if table.has_rows() { "Tables" } else { "Views" };
        return Err(wrong_kind(table).with_detail(format!("{plural} cannot have {lacked}.")));
    }
    let refusals = [
        (new.is_per_row && truncates, "TRUNCATE FOR EACH ROW triggers are not supported"),
        (is_instead && !new.is_per_row, "INSTEAD OF triggers must be FOR EACH ROW"),
        (is_instead && new.condition.is_some(), "INSTEAD OF triggers cannot have WHEN conditions"),
        (is_instead && !new.columns.is_empty(), "INSTEAD OF triggers cannot have column lists"),
    ];
    match refusals.iter().find(|(applies, _)| *applies) {
        Some((_, message)) => bail!(FEATURE_NOT_SUPPORTED, "{message}"),
        None => Ok(()),
    }
}

/// Returns the names of the old and of the new transition table.
fn transition_names(table: &Relation, new: &NewTrigger) -> Result<[Option<String>; 2]> {
    let mut names = [None, None];
    for transition in &new.transitions {
        if !transition.is_table {
            return Err(err!(
                FEATURE_NOT_SUPPORTED,
                "ROW variable naming in the REFERENCING clause is not supported"
            )
            .with_hint("Use OLD TABLE or NEW TABLE for naming transition tables."));
        }
        if !table.has_rows() {
            return Err(
                wrong_kind(table).with_detail("Triggers on views cannot have transition tables.")
            );
        }
        if new.timing != TriggerTiming::After {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "transition table name can only be specified for an AFTER trigger"
            );
        }
        if new.events.contains(&TriggerEvent::Truncate) {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "TRUNCATE triggers with transition tables are not supported"
            );
        }
        if new.events.len() > 1 || !new.columns.is_empty() {
            let what = if new.events.len() > 1 { "more than one event" } else { "column lists" };
            bail!(
                FEATURE_NOT_SUPPORTED,
                "transition tables cannot be specified for triggers with {what}"
            );
        }
        let (keyword, events, without) = match transition.is_new {
            true => ("NEW", "an INSERT or UPDATE", TriggerEvent::Delete),
            false => ("OLD", "a DELETE or UPDATE", TriggerEvent::Insert),
        };
        if new.events.contains(&without) {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "{keyword} TABLE can only be specified for {events} trigger"
            );
        }
        if names[usize::from(transition.is_new)].replace(transition.name.clone()).is_some() {
            bail!(INVALID_OBJECT_DEFINITION, "{keyword} TABLE cannot be specified multiple times");
        }
    }
    if names[0].is_some() && names[0] == names[1] {
        bail!(INVALID_OBJECT_DEFINITION, "OLD TABLE name and NEW TABLE name cannot be the same");
    }
    Ok(names)
}

fn positions(table: &Relation, columns: &[String]) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for name in columns {
        let position = table.column(name)?;
        if positions.contains(&position) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
        }
        positions.push(position);
    }
    Ok(positions)
}

fn wrong_kind(table: &Relation) -> Error {
    err!(WRONG_OBJECT_TYPE, "\"{}\" is {}", table.name, table.kind().with_article())
}

pub(super) fn name_taken(table: &Relation, name: &str) -> Error {
    err!(DUPLICATE_OBJECT, "trigger \"{name}\" for relation \"{}\" already exists", table.name)
}
