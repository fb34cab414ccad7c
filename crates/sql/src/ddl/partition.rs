//! Making, attaching and detaching partitions.
//!
//! A partition leaves its parent only under the parent's strongest lock, so none vanishes from
//! under a statement. One can be attached at any time. Whoever changes which rows a table may
//! hold locks that table, and all the tables below it.

use super::inherit_trigger::check_row_transitions;
use std::sync::Arc;

use tarn_bind::{
    BoundSpec, ColumnSpec, ColumnValue, ConstraintKindSpec, ConstraintSpec, Element, ExprPurpose,
    NewRelation, PartitionChange, Partitioning,
};
use tarn_catalog::{
    ColumnMap, ConstraintKind, Generation, Name, Oid, PartitionBound, PartitionOf, Relation,
    RelationBody, RelationRef, Requirement,
};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, bail, err};

use super::DdlExecutor;
use super::partition_bound::check_key_is_given;
use crate::table::{about_table, integrity};

impl DdlExecutor<'_> {
    /// Carries out PARTITION BY for a new table that has its columns.
    pub(super) fn set_partition_key(
        self,
        table: &mut Relation,
        partitioning: &Partitioning,
    ) -> Result<()> {
        let Some((strategy, columns)) = &partitioning.key else { return Ok(()) };
        if table.is_lake() {
            return Err(Error::unsupported("PARTITION BY on a lake table"));
        }
        if table.persistence == tarn_catalog::Persistence::Unlogged {
            bail!(FEATURE_NOT_SUPPORTED, "partitioned tables cannot be unlogged");
        }
        if !table.tuning.parameters.0.is_empty() {
            return Err(no_parameters());
        }
        table.partition_key = Some(self.partition_key(table, *strategy, columns)?);
        Ok(())
    }

    pub(super) fn create_partition(
        self,
        new: &NewRelation,
        (parent, bound): &(Name, BoundSpec),
        options: &[Element],
        constraints: &[ConstraintSpec],
        partitioning: &Partitioning,
    ) -> Result<()> {
        let parent = self
            .open_relation(parent, LockMode::AccessExclusive, Requirement::Ownership)?
            .into_table()?;
        let Some(mut table) = self.new_relation(new, RelationBody::Table)? else { return Ok(()) };
        self.require_unused("CREATE TABLE .. PARTITION OF", parent.oid, &parent.name)?;
        check_persistence("create", &parent, &table)?;
        let bound = self.new_bound(&parent, &table.name, bound)?;
        for (_, column) in parent.live_columns() {
            table.push_column(column.bare())?;
        }
        let columns = ColumnMap::new(&parent, &table)?;
        for (position, _) in parent.live_columns() {
            self.inherit_value(&parent, position, &mut table, &columns)?;
        }
        self.choose_method(new, &mut table)?;
        require_row_table(&table)?;
        self.catalog.put_table(&table)?;

        let mut seen = Vec::new();
        for element in options {
            let Element::Column(spec) = element else { continue };
            let name = &spec.attribute.name;
            if seen.contains(&name) {
                bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
            }
            seen.push(name);
            self.override_value(&mut table, spec)?;
        }
        self.set_partition_key(&mut table, partitioning)?;
        check_key_is_given(&table)?;
        self.catalog.put_table(&table)?;
        self.adopt(&parent, table.oid, bound)?;

        self.edit_table(table.oid, |table| {
            let mut own = Vec::new();
            for spec in constraints {
                own.extend((!self.repeats_inherited_check(table, spec)?).then_some(spec));
            }
            self.add_constraints(table, own)?;
            table.assume_valid_constraints();
            Ok(())
        })
    }

    fn override_value(self, table: &mut Relation, spec: &ColumnSpec) -> Result<()> {
        let name = &spec.attribute.name;
        let position = table
            .find_column(name)
            .ok_or_else(|| err!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"))?;
        match (&spec.value, table.columns[position].generation) {
            (None, _) | (Some(ColumnValue::Default(_)), None) => {}
            (Some(ColumnValue::Identity(_)), _) => {
                bail!(FEATURE_NOT_SUPPORTED, "identity columns are not supported on partitions")
            }
            (_, inherited) if inherited.is_some() && inherited == spec.generation() => {}
            _ => bail!(
                INVALID_COLUMN_DEFINITION,
                "column \"{name}\" must be generated as it is in the parent table"
            ),
        }
        self.give_value(table, position, spec)
    }

    fn repeats_inherited_check(self, table: &Relation, spec: &ConstraintSpec) -> Result<bool> {
        let inherited = spec.name.as_deref().and_then(|name| table.find_constraint(name));
        let (ConstraintKindSpec::Check(sql), Some(inherited)) = (&spec.kind, inherited) else {
            return Ok(false);
        };
        let ConstraintKind::Check(source) = &inherited.kind else { return Ok(false) };
        let (own, _) = tarn_bind::record_expr(&**self.context, table, sql, ExprPurpose::Check)?;
        let is_same = self.are_same(table, source, &own)?;
        if is_same {
            self.context.connection.notice(err!(
                SUCCESSFUL_COMPLETION,
                "merging constraint \"{}\" with inherited definition",
                inherited.name
            ));
        }
        Ok(is_same)
    }

    pub(super) fn change_partitions(
        self,
        relation: &RelationRef,
        table: &Relation,
        change: &PartitionChange,
    ) -> Result<()> {
        if !table.is_partitioned() {
            return Err(relation.wrong_kind(format!(
                "this ALTER action cannot be performed on relation \"{}\"",
                relation.name()
            )));
        }
        match change {
            PartitionChange::Attach(name, bound) => self.attach(table, name, bound),
            PartitionChange::AttachIndex(name) => self.attach_index(table, relation.oid(), name),
            PartitionChange::Detach { partition, concurrently } => {
                self.detach(table, partition, *concurrently)
            }
            // A detach is one transaction, and so is never left half done.
            PartitionChange::Finalize(name) => {
                self.open_partition(table, name, LockMode::AccessShare)?;
                bail!(
                    OBJECT_NOT_IN_PREREQUISITE_STATE,
                    "cannot complete detaching partition \"{}\": no detach is pending",
                    name.name
                )
            }
        }
    }

    fn attach(self, parent: &Relation, name: &Name, bound: &BoundSpec) -> Result<()> {
        let table = self
            .open_relation(name, LockMode::AccessExclusive, Requirement::Ownership)?
            .into_table()?;
        if table.parent().is_some() {
            bail!(WRONG_OBJECT_TYPE, "\"{}\" is already a partition", table.name);
        }
        if table.oid == parent.oid
            || self.catalog.ancestors(parent)?.iter().any(|ancestor| ancestor.oid == table.oid)
        {
            return Err(err!(DUPLICATE_TABLE, "circular inheritance not allowed").with_detail(
                format!("\"{}\" is already a child of \"{}\".", parent.name, table.name),
            ));
        }
        require_row_table(&table)?;
        check_persistence("attach", parent, &table)?;
        let bound = self.new_bound(parent, &table.name, bound)?;
        check_columns(parent, &table)?;
        self.check_constraints_match(parent, &table)?;
        check_row_transitions(&table, &table.triggers)?;
        let tree = self.lock_tree(&table, LockMode::AccessExclusive)?;
        for member in &tree {
            self.require_unused("ALTER TABLE", member.oid, &member.name)?;
        }
        self.catalog.lock_oid(parent.partitions_lock(), LockMode::AccessExclusive, Wait::Block)?;

        self.adopt(parent, table.oid, bound)?;
        self.share_identities(parent, &tree)?;
        self.check_bounds(&tree, |name| {
            format!("partition constraint of relation \"{name}\" is violated by some row")
        })
    }

    /// Makes a table a partition, and gives it what it lacks of its parent's parts.
    fn adopt(self, parent: &Relation, oid: Oid, bound: PartitionBound) -> Result<()> {
        let partitions = self.catalog.partitions(parent)?;
        let default = partitions.default().map_or(Ok(None), |number| {
            self.catalog.lock_table(partitions.oid(number), LockMode::AccessExclusive)
        })?;
        let narrowed = default.map_or(Ok(Vec::new()), |default| {
            self.lock_tree(&default, LockMode::AccessExclusive)
        })?;
        self.edit_table(oid, |table| {
            table.partition_of = Some(PartitionOf { parent: parent.oid, bound });
            Ok(())
        })?;
        self.check_bounds(&narrowed, |name| format!("updated partition constraint for default partition \"{name}\" would be violated by some row"))?;
        self.inherit(parent, oid, &parent.parts().collect())
    }

    /// Fails if one of some partitions has a row that is outside its bounds.
    fn check_bounds(
        self,
        tables: &[Arc<Relation>],
        message: impl Fn(&str) -> String,
    ) -> Result<()> {
        for table in tables {
            if self.is_empty(table)? {
                continue;
            }
            let table = self.catalog.table_for_update(table.oid)?;
            let bounds = tarn_bind::bind_bounds(&**self.context, &table)?;
            let mut evaluator = self.evaluator(&table)?;
            let columns = bounds
                .iter()
                .flat_map(|bound| &bound.key)
                .flat_map(|expr| expr.slots())
                .map(|slot| slot.0);
            let stray = self.find_row(&table, columns, |_, values| {
                Ok((!evaluator.is_within(&bounds, values)?).then_some(()))
            })?;
            if stray.is_some() {
                return Err(about_table(
                    err!(CHECK_VIOLATION, "{}", message(&table.name)),
                    &table,
                    self.context,
                ));
            }
        }
        Ok(())
    }

    fn detach(self, parent: &Relation, name: &Name, concurrently: bool) -> Result<()> {
        if concurrently {
            if self.catalog.partitions(parent)?.default().is_some() {
                bail!(
                    OBJECT_NOT_IN_PREREQUISITE_STATE,
                    "cannot detach partitions concurrently when a default partition exists"
                );
            }
            let table = self.open_partition(parent, name, LockMode::ShareUpdateExclusive)?;
            let tree = self.lock_tree(&table, LockMode::ShareUpdateExclusive)?;
            let all: Vec<_> =
                [parent.oid].into_iter().chain(tree.iter().map(|member| member.oid)).collect();
            self.lock_politely(&all, LockMode::AccessExclusive, || Ok(()))?;
        }
        let table = self.open_partition(parent, name, LockMode::AccessExclusive)?;
        let tree = self.lock_tree(&table, LockMode::AccessExclusive)?;
        self.drop_inherited_triggers(&table)?;
        self.edit_table(table.oid, |table| {
            table.partition_of = None;
            table.disinherit(|_| true);
            Ok(())
        })?;
        for member in &tree {
            self.require_unused("ALTER TABLE", member.oid, &member.name)?;
            self.edit_table(member.oid, |member| {
                let identities =
                    member.columns.iter_mut().filter(|column| column.identity_sequence().is_some());
                identities.for_each(|column| column.generation = None);
                Ok(())
            })?;
        }
        let keys = self.foreign_keys_into(parent)?;
        keys.iter().filter(|(_, key)| key.is_enforced()).try_for_each(|(child, key)| {
            integrity::require_unreferenced(self.context, *child, key.oid, &table)
        })
    }

    fn open_partition(
        self,
        parent: &Relation,
        name: &Name,
        mode: LockMode,
    ) -> Result<Arc<Relation>> {
        let is_own = |relation: RelationRef| match relation {
            RelationRef::Table(table) if table.parent() == Some(parent.oid) => Ok(table),
            _ => bail!(
                UNDEFINED_TABLE,
                "relation \"{}\" is not a partition of relation \"{}\"",
                name.name,
                parent.name
            ),
        };
        // The owner of one table must not be able to lock any other.
        self.catalog.find(name)?.map(is_own).transpose()?;
        is_own(self.open_relation(name, mode, Requirement::Nothing)?)
    }

    /// Returns a table that is locked, and then its descendants.
    pub(super) fn lock_tree(
        self,
        table: &Arc<Relation>,
        mode: LockMode,
    ) -> Result<Vec<Arc<Relation>>> {
        Ok([table.clone()].into_iter().chain(self.catalog.lock_descendants(table, mode)?).collect())
    }
}

pub(super) fn no_parameters() -> Error {
    err!(WRONG_OBJECT_TYPE, "cannot specify storage parameters for a partitioned table")
        .with_hint("Specify storage parameters for its leaf partitions instead.")
}

fn require_row_table(table: &Relation) -> Result<()> {
    if table.is_lake() { Err(Error::unsupported("a lake table as a partition")) } else { Ok(()) }
}

fn check_persistence(verb: &str, parent: &Relation, table: &Relation) -> Result<()> {
    let [own, theirs] =
        [table, parent].map(|table| if table.is_temporary() { "temporary" } else { "permanent" });
    if own != theirs {
        bail!(
            WRONG_OBJECT_TYPE,
            "cannot {verb} a {own} relation as partition of {theirs} relation \"{}\"",
            parent.name
        );
    }
    Ok(())
}

/// A table that is attached must have just the columns of its parent.
fn check_columns(parent: &Relation, table: &Relation) -> Result<()> {
    let child = &table.name;
    for (_, column) in table.live_columns() {
        let name = &column.name;
        if column.identity_sequence().is_some() {
            return Err(err!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "table \"{child}\" being attached contains an identity column \"{name}\""
            )
            .with_detail("The new partition may not contain an identity column."));
        }
        if parent.find_column(name).is_none() {
            return Err(err!(
                DATATYPE_MISMATCH,
                "table \"{child}\" contains column \"{name}\" not found in parent \"{}\"",
                parent.name
            )
            .with_detail("The new partition may contain only the columns present in parent."));
        }
    }
    for (_, theirs) in parent.live_columns() {
        let name = &theirs.name;
        let Some(own) = table.find_column(name).map(|position| &table.columns[position]) else {
            bail!(DATATYPE_MISMATCH, "child table is missing column \"{name}\"");
        };
        let collation = |column: &tarn_catalog::Attribute| {
            tarn_catalog::Collation::oid_for(column.ty, column.collation)
        };
        if (own.type_oid(), own.typmod) != (theirs.type_oid(), theirs.typmod) {
            bail!(
                DATATYPE_MISMATCH,
                "child table \"{child}\" has different type for column \"{name}\""
            );
        }
        if collation(own) != collation(theirs) {
            bail!(
                COLLATION_MISMATCH,
                "child table \"{child}\" has different collation for column \"{name}\""
            );
        }
        if theirs.not_null && !own.not_null {
            bail!(
                DATATYPE_MISMATCH,
                "column \"{name}\" in child table \"{child}\" must be marked NOT NULL"
            );
        }
        match (own.generation, theirs.generation) {
            (None, Some(Generation::Identity { .. })) => {}
            (own, theirs) if own == theirs => {}
            _ => bail!(
                DATATYPE_MISMATCH,
                "column \"{name}\" in child table must be generated as it is in the parent table"
            ),
        }
    }
    Ok(())
}
