//! CREATE TYPE .. AS, and what follows when the members of any row type change.
//!
//! A stored value has one value for each member. So the tables that hold values of a type are
//! rewritten when it gains or loses a member.

use std::collections::BTreeSet;
use std::sync::Arc;
use tarn_catalog::StatisticsObject;

use tarn_bind::{NewRelation, Retype};
use tarn_catalog::{
    Attribute, Dependency, Edge, Function, Name, Oid, Persistence, Relation, RelationBody,
    UserType, check_type_depth, type_exists,
};
use tarn_mvcc::LockMode;
use tarn_plan::{Expr, Op, Slot};
use tarn_types::{Cast, Coercion, Error, Result, Type, bail, err};

use super::DdlExecutor;

/// The relations that hold values of a type, at any depth.
#[derive(Default)]
pub(super) struct Holders {
    /// Every relation whose row type holds the type, whether or not it stores rows.
    outer: BTreeSet<Oid>,
    /// Those that store rows, as they were when they were found.
    pub tables: Vec<Arc<Relation>>,
    /// How many row types lie around the type, at the most.
    depth: usize,
}

impl DdlExecutor<'_> {
    pub(super) fn create_composite(self, name: &Name, columns: &[Attribute]) -> Result<()> {
        self.catalog.require_user_types()?;
        let new = NewRelation {
            name: name.clone(),
            persistence: Persistence::Permanent,
            if_not_exists: false,
            lake: None,
            parameters: Default::default(),
        };
        if self.catalog.newest().type_named(self.schema_for(&new)?, &name.name)?.is_some() {
            return Err(type_exists(&name.name));
        }
        let Some(mut composite) = self.new_relation(&new, RelationBody::Composite)? else {
            return Ok(());
        };
        columns.iter().try_for_each(|column| composite.push_column(column.clone()).map(drop))?;
        self.catalog.put_table(&composite)
    }

    /// Returns the relation that a composite type is stored as. Fails for a table's row type.
    pub(super) fn composite_of(self, ty: &UserType) -> Result<Option<Arc<Relation>>> {
        match self.catalog.table(ty.oid)? {
            Some(table) if !table.is_composite() => {
                Err(err!(WRONG_OBJECT_TYPE, "{} is a table's row type", ty.name)
                    .with_hint("Use ALTER TABLE instead."))
            }
            found => Ok(found),
        }
    }

    pub(super) fn retype_members(self, oid: Oid, retypes: &[&Retype]) -> Result<()> {
        self.edit_table(oid, |composite| {
            for &&Retype { ref column, ty, typmod, collation, domain, .. } in retypes {
                if ty.is_pseudo() {
                    bail!(INVALID_TABLE_DEFINITION, "column \"{column}\" has pseudo-type {ty}");
                }
                let position = composite.column(column)?;
                let member = &mut composite.columns[position];
                *member = Attribute { ty, typmod, collation, domain, ..member.clone() };
            }
            Ok(())
        })
    }

    /// Runs `change`, which adds or drops members of a locked relation's row type, and brings the
    /// stored values of that type to its new members.
    pub(super) fn reshape(self, oid: Oid, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let holders = self.holders(oid, LockMode::AccessExclusive)?;
        change()?;
        self.check_limits(oid, &holders)?;
        for old in &holders.tables {
            self.require_unused("ALTER TYPE", old.oid, &old.name)?;
            let mut table = self.catalog.table_for_update(old.oid)?;
            let mut changes = Vec::new();
            for (position, column) in
                table.live_columns().filter(|(_, column)| holds(column.ty, oid))
            {
                let types = [old.columns[position].ty, column.ty];
                let cast = Cast::find(types[0], types[1], Coercion::Implicit)
                    .ok_or_else(|| Error::internal("a type casts to its next version"))?;
                let value = Expr::column(Slot(position), &old.columns[position]);
                changes.push((position, Expr::new(Op::Cast(cast, types), vec![value], column.ty)));
            }
            self.rewrite(old, &mut table, &changes)?;
            self.catalog.put_statistics(table.oid, None)?;
            self.catalog.put_table(&table)?;
        }
        Ok(())
    }

    /// Runs `change`, which gives the members of some names other types. No stored value may have them.
    pub(super) fn retype_row(
        self,
        table: &Relation,
        retypes: &[&Retype],
        change: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let holders = self.require_unstored(table)?;
        let positions = retypes.iter().filter_map(|retype| table.find_column(&retype.column));
        let members = positions.map(|position| Dependency::Field(table.oid, position));
        self.require_unnamed(
            table.oid,
            &Vec::from_iter(members.chain([Dependency::Fields(table.oid)])),
            &|_| false,
        )?;
        change()?;
        self.check_limits(table.oid, &holders)
    }

    /// Fails if a table stores values of a relation's row type.
    pub(super) fn require_unstored(self, table: &Relation) -> Result<Holders> {
        let holders = self.holders(table.oid, LockMode::AccessExclusive)?;
        if let Some(holder) = holders.tables.first() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot alter {} \"{}\" because table \"{}\" uses its row type",
                table.kind().noun(),
                table.name,
                holder.name
            );
        }
        Ok(holders)
    }

    fn check_limits(self, oid: Oid, holders: &Holders) -> Result<()> {
        if holders.depth == 0 {
            return Ok(());
        }
        check_type_depth(holders.depth + self.catalog.type_with(oid)?.map_or(0, Type::depth))?;
        // A type that has grown too large fails to be read.
        holders.outer.iter().try_for_each(|&outer| self.catalog.type_with(outer).map(drop))
    }

    /// Fails if stored SQL relies on some parts of a row type, unless that SQL is about to be dropped.
    pub(super) fn require_unnamed(
        self,
        oid: Oid,
        parts: &[Dependency],
        is_doomed: &dyn Fn(Dependency) -> bool,
    ) -> Result<()> {
        let stored = self.catalog.newest();
        let mut edges: Vec<Edge> = stored
            .table(oid)?
            .iter()
            .chain(&stored.dependents(oid)?)
            .flat_map(Relation::edges)
            .collect();
        edges.extend(stored.functions()?.iter().flat_map(Function::edges));
        edges.extend(stored.user_types()?.iter().flat_map(UserType::edges));
        edges.extend(stored.statistics_objects()?.iter().flat_map(StatisticsObject::edges));
        let Some(edge) =
            edges.iter().find(|edge| parts.contains(&edge.on) && !is_doomed(edge.object))
        else {
            return Ok(());
        };
        let ty = self.catalog.describe(Dependency::Type(oid))?;
        let user = self.catalog.describe(edge.object)?;
        Err(err!(
            FEATURE_NOT_SUPPORTED,
            "cannot change the fields of {ty} because {user} relies on them"
        )
        .with_hint("Drop that object, and create it again afterwards."))
    }

    /// Finds and locks the relations that hold values of a type. `mode` is for those that store rows.
    pub(super) fn holders(self, oid: Oid, mode: LockMode) -> Result<Holders> {
        let mut holders = Holders::default();
        let mut level = BTreeSet::from([oid]);
        while !level.is_empty() {
            let mut next = BTreeSet::new();
            for inner in level {
                for ty in self.with_domains_over(inner)? {
                    for dependent in self.catalog.newest().dependents(ty)? {
                        let has_column = dependent
                            .live_columns()
                            .any(|(_, column)| column.user_type() == Some(ty));
                        let mut keys = dependent.indexes.iter().flat_map(|index| &index.columns);
                        let has_key = dependent.oid != oid
                            && keys.any(|key| Oid::of_user_type(key.ty) == Some(ty));
                        if !has_column && !has_key {
                            continue;
                        }
                        let Some(table) = self.catalog.lock_table(dependent.oid, mode)? else {
                            continue;
                        };
                        next.extend(has_column.then_some(table.oid));
                        if table.has_rows()
                            && holders.tables.iter().all(|known| known.oid != table.oid)
                        {
                            holders.tables.push(table);
                        }
                    }
                }
            }
            holders.depth += usize::from(!next.is_empty());
            check_type_depth(holders.depth)?;
            holders.outer.extend(&next);
            level = next;
        }
        Ok(holders)
    }

    /// Returns a type and the domains over it or its arrays, which it locks against new uses.
    pub(super) fn with_domains_over(self, oid: Oid) -> Result<Vec<Oid>> {
        let mut family = vec![oid];
        let mut next = 0;
        while let Some(&base) = family.get(next) {
            next += 1;
            for ty in self.catalog.newest().user_types()? {
                if ty.as_domain().is_some_and(|row| row.columns[0].user_type() == Some(base)) {
                    family.extend(
                        self.lock_type(ty.oid, LockMode::AccessExclusive)?.map(|ty| ty.oid),
                    );
                }
            }
        }
        Ok(family)
    }
}

fn holds(ty: Type, row: Oid) -> bool {
    ty.composites().iter().any(|inner| inner.oid() == row.0)
}
