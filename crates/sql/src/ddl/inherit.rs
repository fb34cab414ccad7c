//! Giving partitions the constraints and the indexes of their parent.
//!
//! A partition that has a part like its parent's keeps it, and only links it to the parent's.

use std::collections::BTreeSet;
use std::sync::Arc;

use tarn_bind::ExprPurpose;
use tarn_catalog::{
    ColumnMap, Constraint, ConstraintKind, ForeignKey, Index, IndexKey, IndexKind, Name, Oid,
    Relation, RelationKind, Requirement, StoredSql,
};
use tarn_mvcc::LockMode;
use tarn_plan::check_stack;
use tarn_types::{Result, bail, err};

use super::DdlExecutor;

/// The OIDs of some parts of a table.
pub(super) type Parts = BTreeSet<Oid>;

impl DdlExecutor<'_> {
    /// Changes a table, and gives the parts that it gains to its partitions, which must be locked.
    pub(super) fn passing_down(
        self,
        oid: Oid,
        is_only: bool,
        change: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(before) = self.catalog.table(oid)?.filter(|table| table.is_partitioned()) else {
            return change();
        };
        change()?;
        let mut table = self.catalog.table_for_update(oid)?;
        let mut parts = &table.parts().collect::<Parts>() - &before.parts().collect();
        if parts.is_empty() {
            return Ok(());
        }
        let partitions = self.catalog.lock_partitions(&table, LockMode::AccessShare)?;
        if is_only {
            for constraint in
                table.constraints.iter().filter(|constraint| parts.contains(&constraint.oid))
            {
                check_may_stay(&table, constraint, &partitions)?;
            }
            for index in table.indexes.iter_mut().filter(|index| parts.remove(&index.oid)) {
                index.is_incomplete = !partitions.is_empty();
            }
            self.catalog.put_table(&table)?;
        }
        partitions.iter().try_for_each(|partition| self.inherit(&table, partition.oid, &parts))
    }

    /// Gives a partition, and its own partitions, some parts of its parent.
    pub(super) fn inherit(self, parent: &Relation, oid: Oid, parts: &Parts) -> Result<()> {
        check_stack()?;
        self.context.check()?;
        self.passing_down(oid, false, || {
            let mut table = self.catalog.table_for_update(oid)?;
            let columns = ColumnMap::new(parent, &table)?;
            let mut untested = Vec::new();
            for original in
                parent.constraints.iter().filter(|constraint| parts.contains(&constraint.oid))
            {
                untested.extend(self.inherit_constraint(&mut table, original, &columns)?);
            }
            for original in parent.indexes.iter().filter(|index| parts.contains(&index.oid)) {
                self.inherit_index(parent, &mut table, original, &columns)?;
            }
            for original in
                parent.triggers.iter().filter(|own| own.is_per_row && parts.contains(&own.oid))
            {
                self.inherit_trigger(parent, &mut table, original, &columns)?;
            }
            self.catalog.put_table(&table)?;
            if self.is_empty(&table)? {
                return Ok(());
            }
            for key in untested.iter().filter_map(Constraint::foreign_key) {
                self.lock_referenced(key, LockMode::ShareRowExclusive)?;
            }
            untested.iter().try_for_each(|constraint| self.validate(&table, constraint))
        })
    }

    /// Returns the partition's constraint if its rows have yet to be tested for it.
    fn inherit_constraint(
        self,
        table: &mut Relation,
        original: &Constraint,
        columns: &ColumnMap,
    ) -> Result<Option<Constraint>> {
        let kind = match &original.kind {
            ConstraintKind::NotNull(position) => {
                ConstraintKind::NotNull(columns.position(*position))
            }
            ConstraintKind::Check(source) => ConstraintKind::Check(columns.source(source)),
            ConstraintKind::ForeignKey(key) => {
                // A key is added under a lock that keeps the writers of its parent out.
                self.catalog.lock_table(key.parent, LockMode::ShareRowExclusive)?;
                let mut cleared = columns.positions(&key.cleared);
                cleared.sort_unstable();
                ConstraintKind::ForeignKey(ForeignKey {
                    columns: columns.positions(&key.columns),
                    cleared,
                    ..key.clone()
                })
            }
            // These come with their indexes and their triggers.
            ConstraintKind::Key(_) | ConstraintKind::Trigger(_) => return Ok(None),
        };
        let mut copy = Constraint {
            kind,
            comment: None,
            inherited_from: Some(original.oid),
            ..original.clone()
        };
        if let Some(position) = self.find_alike(table, &copy)? {
            let own = &mut table.constraints[position];
            let was_valid = own.is_valid();
            own.inherited_from = copy.inherited_from;
            own.no_inherit = false;
            if copy.is_valid() || !own.is_enforced() {
                own.enforcement = copy.enforcement;
            }
            return Ok((own.is_valid() && !was_valid).then(|| own.clone()));
        }
        if !matches!(copy.kind, ConstraintKind::Check(_)) {
            let numbered = (1..).map(|attempt| {
                tarn_catalog::default_name(&original.name, &[], &attempt.to_string(), 0)
            });
            let free = [original.name.clone()]
                .into_iter()
                .chain(numbered)
                .find(|name| table.find_constraint(name).is_none());
            copy.name = free.unwrap_or_default();
        }
        copy.oid = self.catalog.new_oid()?;
        table.push_constraint(copy.clone())?;
        Ok(copy.is_valid().then_some(copy))
    }

    /// Finds a constraint of a table that says the same as `wanted`, and can be linked.
    fn find_alike(self, table: &Relation, wanted: &Constraint) -> Result<Option<usize>> {
        for (position, own) in table.constraints.iter().enumerate() {
            let is_alike = match (&own.kind, &wanted.kind) {
                (ConstraintKind::NotNull(a), ConstraintKind::NotNull(b)) => a == b,
                (ConstraintKind::Check(a), ConstraintKind::Check(b)) => {
                    own.name == wanted.name && self.are_same(table, a, b)?
                }
                (ConstraintKind::ForeignKey(a), ConstraintKind::ForeignKey(b)) => {
                    a == b
                        && own.timing == wanted.timing
                        && own.is_enforced() == wanted.is_enforced()
                        && own.inherited_from.is_none()
                }
                _ => false,
            };
            // The partitions below it have not been tested either.
            let is_weaker =
                !own.is_valid() && own.enforcement != wanted.enforcement && wanted.is_enforced();
            match is_alike {
                true if is_weaker && matches!(own.kind, ConstraintKind::Check(_)) => bail!(
                    INVALID_OBJECT_DEFINITION,
                    "constraint \"{}\" conflicts with NOT VALID constraint on child table \"{}\"",
                    own.name,
                    table.name
                ),
                true if !(is_weaker && table.is_partitioned()) => return Ok(Some(position)),
                _ => {}
            }
        }
        Ok(None)
    }

    /// A table that is attached must have the checks of its parent already.
    pub(super) fn check_constraints_match(self, parent: &Relation, table: &Relation) -> Result<()> {
        let columns = ColumnMap::new(parent, table)?;
        for Constraint { name, kind, .. } in &parent.constraints {
            let ConstraintKind::Check(source) = kind else { continue };
            let Some(own @ Constraint { kind: ConstraintKind::Check(own_source), .. }) =
                table.find_constraint(name)
            else {
                bail!(DATATYPE_MISMATCH, "child table is missing constraint \"{name}\"");
            };
            if !self.are_same(table, own_source, &columns.source(source))? {
                bail!(
                    DATATYPE_MISMATCH,
                    "child table \"{}\" has different definition for check constraint \"{name}\"",
                    table.name
                );
            }
            if own.no_inherit {
                bail!(
                    INVALID_OBJECT_DEFINITION,
                    "constraint \"{name}\" conflicts with non-inherited constraint on child table \"{}\"",
                    table.name
                );
            }
        }
        Ok(())
    }

    pub(super) fn are_same(self, table: &Relation, a: &StoredSql, b: &StoredSql) -> Result<bool> {
        let bind = |source| tarn_bind::row_expr(&**self.context, table, source, ExprPurpose::Bare);
        Ok(bind(a)? == bind(b)?)
    }

    fn inherit_index(
        self,
        parent: &Relation,
        table: &mut Relation,
        original: &Index,
        columns: &ColumnMap,
    ) -> Result<()> {
        let wanted = Index { comment: None, ..columns.index(original) };
        let constraint = parent.constraint_of(original.oid);
        let mut found = None;
        for (position, own) in table.indexes.iter().enumerate() {
            if found.is_none()
                && own.inherited_from.is_none()
                && !own.is_incomplete
                && self.can_stand_for(table, own, &wanted)?
            {
                found = Some(position);
            }
        }
        if found.is_none() {
            self.install_index(
                table,
                wanted,
                None,
                constraint.map(|key| key.timing).unwrap_or_default(),
            )?;
        }
        link_index(parent, original.oid, table, found.unwrap_or(table.indexes.len() - 1));
        Ok(())
    }

    /// Returns whether an index of a table does all that `wanted`, over the same table, would.
    fn can_stand_for(self, table: &Relation, own: &Index, wanted: &Index) -> Result<bool> {
        let form = |index: &Index| {
            (
                index.method,
                index.kind > IndexKind::Plain,
                index.nulls_not_distinct,
                index.is_deferrable,
                index.columns.len(),
            )
        };
        let mut is_alike = form(own) == form(wanted)
            && (&own.included, &own.exclusion) == (&wanted.included, &wanted.exclusion)
            && (!wanted.is_constraint() || own.kind == wanted.kind);
        for (a, b) in own.columns.iter().zip(&wanted.columns) {
            is_alike = is_alike
                && (a.collation, &a.operator_class) == (b.collation, &b.operator_class)
                && match (&a.key, &b.key) {
                    (IndexKey::Expression(a), IndexKey::Expression(b)) => {
                        self.are_same(table, a, b)?
                    }
                    _ => a.position() == b.position(),
                };
        }
        Ok(is_alike
            && match (&own.predicate, &wanted.predicate) {
                (Some(a), Some(b)) => self.are_same(table, a, b)?,
                (a, b) => a.is_none() && b.is_none(),
            })
    }

    /// Carries out ALTER INDEX .. ATTACH PARTITION.
    pub(super) fn attach_index(self, parent: &Relation, oid: Oid, name: &Name) -> Result<()> {
        let relation =
            self.open_relation(name, LockMode::ShareUpdateExclusive, Requirement::Ownership)?;
        if relation.kind() != RelationKind::Index {
            bail!(INVALID_OBJECT_DEFINITION, "\"{}\" is not an index", name.name);
        }
        let mut table = self.catalog.table_for_update(relation.changeable()?.oid)?;
        let Some((original, position)) = parent
            .index_position(oid)
            .map(|at| &parent.indexes[at])
            .zip(table.index_position(relation.oid()))
        else {
            return Err(tarn_catalog::no_relation(name));
        };
        let own = &table.indexes[position];
        let message = format!(
            "cannot attach index \"{}\" as a partition of index \"{}\"",
            own.name, original.name
        );
        let wrong_state = |detail: String| {
            Err(err!(OBJECT_NOT_IN_PREREQUISITE_STATE, "{message}").with_detail(detail))
        };
        if own.inherited_from != Some(oid) {
            if table.heir_of_index(oid).is_some() {
                return wrong_state(format!(
                    "Another index is already attached for partition \"{}\".",
                    table.name
                ));
            }
            if own.inherited_from.is_some() {
                return wrong_state(format!(
                    "Index \"{}\" is already attached to another index.",
                    own.name
                ));
            }
            if table.parent() != Some(parent.oid) {
                return wrong_state(format!(
                    "Index \"{}\" is not an index on any partition of table \"{}\".",
                    own.name, parent.name
                ));
            }
            if !self.can_stand_for(&table, own, &ColumnMap::new(parent, &table)?.index(original))? {
                return Err(err!(INVALID_OBJECT_DEFINITION, "{message}")
                    .with_detail("The index definitions do not match."));
            }
            link_index(parent, oid, &mut table, position);
            self.catalog.put_table(&table)?;
        }
        self.complete_index(parent.oid, oid)
    }

    /// Marks an index, and then those above it, as complete if every partition has its own.
    fn complete_index(self, table: Oid, index: Oid) -> Result<()> {
        let mut next = Some((table, index));
        while let Some((table, index)) = next {
            self.catalog.lock_table(table, LockMode::ShareUpdateExclusive)?;
            let mut table = self.catalog.table_for_update(table)?;
            // A restore attaches the indexes in order, so the last is the likeliest to be missing.
            for (_, oid) in self.catalog.partitions(&table)?.members().iter().rev() {
                let partition = self.catalog.table(*oid)?;
                if partition.is_some_and(|partition| {
                    partition.heir_of_index(index).is_none_or(|own| own.is_incomplete)
                }) {
                    return Ok(());
                }
            }
            let Some(position) = table.index_position(index) else { break };
            table.indexes[position].is_incomplete = false;
            self.catalog.put_table(&table)?;
            next = table.parent().zip(table.indexes[position].inherited_from);
        }
        Ok(())
    }

    /// Gives a partition's column the default, the generation and the storage that its parent's has.
    pub(super) fn inherit_value(
        self,
        parent: &Relation,
        position: usize,
        table: &mut Relation,
        columns: &ColumnMap,
    ) -> Result<()> {
        let original = &parent.columns[position];
        let column = &mut table.columns[columns.position(position)];
        column.generation = original.generation;
        column.tuning.storage = original.tuning.storage;
        column.tuning.compression = original.tuning.compression;
        if let Some(default) = &original.default {
            column.default = Some(columns.source(default));
            column.default_oid = self.catalog.new_oid()?;
        }
        Ok(())
    }

    /// Makes the identity columns of some descendants those of their ancestor, with its sequences.
    pub(super) fn share_identities(
        self,
        ancestor: &Relation,
        tables: &[Arc<Relation>],
    ) -> Result<()> {
        for table in tables {
            self.edit_table(table.oid, |table| {
                for (theirs, own) in ColumnMap::new(ancestor, table)?.pairs() {
                    let (original, column) = (&ancestor.columns[theirs], &mut table.columns[own]);
                    if original.identity_sequence().or(column.identity_sequence()).is_some() {
                        (column.generation, column.default) = (original.generation, None);
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Locks the table that a key refers to, with its partitions, whose writers do not lock it.
    pub(super) fn lock_referenced(
        self,
        key: &ForeignKey,
        mode: LockMode,
    ) -> Result<Option<Arc<Relation>>> {
        let parent = self.catalog.lock_table(key.parent, mode)?;
        if let Some(parent) = &parent {
            self.catalog.lock_descendants(parent, mode)?;
        }
        Ok(parent)
    }

    /// Lists the foreign keys that refer to a table or to one of its ancestors, each with the table
    /// that has it. The copies that partitions have inherited are left out.
    pub(super) fn foreign_keys_into(self, table: &Relation) -> Result<Vec<(Oid, Constraint)>> {
        let ancestors = self.catalog.ancestors(table)?;
        let mut found = Vec::new();
        for parent in ancestors.iter().map(|ancestor| ancestor.oid).chain([table.oid]) {
            for oid in self.catalog.newest().dependent_oids(parent)?.into_iter().chain([parent]) {
                let Some(child) = self.catalog.table(oid)? else { continue };
                let keys = child.foreign_keys_to(parent).filter(|key| key.inherited_from.is_none());
                found.extend(keys.map(|key| (oid, key.clone())));
            }
        }
        Ok(found)
    }
}

fn link_index(parent: &Relation, original: Oid, table: &mut Relation, position: usize) {
    table.indexes[position].inherited_from = Some(original);
    let own = table.constraint_of(table.indexes[position].oid).map(|constraint| constraint.oid);
    for constraint in table.constraints.iter_mut().filter(|constraint| Some(constraint.oid) == own)
    {
        constraint.inherited_from = parent.constraint_of(original).map(|constraint| constraint.oid);
    }
}

/// Fails unless ONLY can add a constraint to a partitioned table, and yet leave it true of all rows.
fn check_may_stay(
    table: &Relation,
    constraint: &Constraint,
    partitions: &[Arc<Relation>],
) -> Result<()> {
    let is_met = |partition: &Arc<Relation>| match constraint.kind {
        ConstraintKind::NotNull(at) => partition
            .find_column(&table.columns[at].name)
            .is_some_and(|own| partition.columns[own].not_null),
        ConstraintKind::Check(_) => false,
        _ => true,
    };
    if constraint.foreign_key().is_some() {
        bail!(
            WRONG_OBJECT_TYPE,
            "cannot use ONLY for foreign key on partitioned table \"{}\"",
            table.name
        );
    }
    if !partitions.iter().all(is_met) {
        return Err(err!(INVALID_TABLE_DEFINITION, "constraint must be added to child tables too")
            .with_hint("Do not specify the ONLY keyword."));
    }
    Ok(())
}
