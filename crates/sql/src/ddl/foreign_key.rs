//! Checking the definition of a foreign key.

use std::collections::BTreeSet;
use tarn_catalog::Attribute;
use tarn_catalog::Collation;
use tarn_catalog::IndexColumn;

use tarn_bind::ForeignKeySpec;
use tarn_catalog::{
    ForeignKey, Index, IndexKind, KeyAction, Persistence, Privileges, Relation, RelationRef,
    Requirement, is_system_column,
};
use tarn_mvcc::LockMode;
use tarn_types::{Cast, Coercion, Result, Type, bail, err};

use super::DdlExecutor;

impl DdlExecutor<'_> {
    /// Resolves and checks a foreign key, and returns it with its name.
    pub(super) fn foreign_key(
        self,
        table: &Relation,
        spec: &ForeignKeySpec,
        name: Option<&str>,
    ) -> Result<(String, ForeignKey)> {
        // The lock keeps out writers that would not know of the key.
        let stored = match self.open_relation(
            &spec.parent,
            LockMode::ShareRowExclusive,
            Requirement::OnAColumn(Privileges::REFERENCES),
        )? {
            relation @ (RelationRef::Table(_) | RelationRef::System(_)) => relation.into_table()?,
            other => {
                bail!(WRONG_OBJECT_TYPE, "referenced relation \"{}\" is not a table", other.name())
            }
        };
        self.catalog.lock_descendants(&stored, LockMode::ShareRowExclusive)?;
        let parent = if stored.oid == table.oid { table } else { &*stored };
        check_persistence(table.persistence, parent.persistence)?;
        let columns = positions(table, &spec.columns)?;
        let cleared = positions(table, &spec.cleared)?;
        if let Some(&stray) = cleared.iter().find(|at| !columns.contains(at)) {
            let name = &table.columns[stray].name;
            bail!(
                INVALID_COLUMN_REFERENCE,
                "column \"{name}\" referenced in ON DELETE SET action must be part of foreign key"
            );
        }
        let mut parent_columns = positions(parent, &spec.parent_columns)?;
        let index = referenced_index(parent, &parent_columns)?;
        if parent_columns.is_empty() {
            parent_columns = index.positions().collect();
        }
        for &position in &parent_columns {
            if !self.context.auth().may_in_column(parent, Some(position), Privileges::REFERENCES)? {
                return Err(parent.denied());
            }
        }
        if columns.len() != parent_columns.len() {
            bail!(
                INVALID_FOREIGN_KEY,
                "number of referencing and referenced columns for foreign key disagree"
            );
        }
        let ForeignKeySpec { match_full, on_update, on_delete, .. } = *spec;
        if columns.iter().any(|&at| table.columns[at].is_generated()) {
            let sets = |action| matches!(action, KeyAction::SetNull | KeyAction::SetDefault);
            let event = if sets(on_delete) { "DELETE" } else { "UPDATE" };
            if sets(on_delete) || sets(on_update) || on_update == KeyAction::Cascade {
                bail!(
                    SYNTAX_ERROR,
                    "invalid ON {event} action for foreign key constraint containing generated column"
                );
            }
        }
        let name = table.constraint_name(name, &columns, "fkey");
        let key = ForeignKey {
            columns,
            parent: parent.oid,
            parent_columns,
            parent_index: index.oid,
            match_full,
            on_update,
            on_delete,
            cleared: cleared.into_iter().collect::<BTreeSet<_>>().into_iter().collect(),
        };
        check_comparable(&name, table, &key, parent).map(|()| (name, key))
    }
}

fn positions(table: &Relation, names: &[String]) -> Result<Vec<usize>> {
    let position = |name: &String| match table.find_column(name) {
        Some(position) => Ok(position),
        None if is_system_column(name) => {
            bail!(FEATURE_NOT_SUPPORTED, "system columns cannot be used in foreign keys")
        }
        None => bail!(
            UNDEFINED_COLUMN,
            "column \"{name}\" referenced in foreign key constraint does not exist"
        ),
    };
    names.iter().map(position).collect()
}

/// Finds the unique index on some columns, or the primary key if no columns are given.
fn referenced_index<'a>(parent: &'a Relation, columns: &[usize]) -> Result<&'a Index> {
    let name = &parent.name;
    let wanted = columns.iter().copied().collect::<BTreeSet<_>>();
    if wanted.len() < columns.len() {
        bail!(
            INVALID_FOREIGN_KEY,
            "foreign key referenced-columns list must not contain duplicates"
        );
    }
    let fits = |index: &&Index| match columns.len() {
        0 => index.kind == IndexKind::PrimaryKey,
        count => {
            index.kind > IndexKind::Plain
                && !index.is_computed()
                && index.columns.len() == count
                && index.columns.iter().all(|column| has_own_equality(parent, column))
                && index.positions().collect::<BTreeSet<_>>() == wanted
        }
    };
    match parent
        .indexes
        .iter()
        .filter(|index| !index.is_incomplete)
        .filter(fits)
        .min_by_key(|index| index.is_deferrable)
    {
        Some(index) if index.is_temporal() => bail!(
            INVALID_FOREIGN_KEY,
            "foreign key must use PERIOD when referencing a primary key using WITHOUT OVERLAPS"
        ),
        Some(index) if index.is_deferrable => {
            let key = if columns.is_empty() { "primary key" } else { "unique constraint" };
            bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "cannot use a deferrable {key} for referenced table \"{name}\""
            )
        }
        Some(index) => Ok(index),
        None if columns.is_empty() => {
            bail!(UNDEFINED_OBJECT, "there is no primary key for referenced table \"{name}\"")
        }
        None => bail!(
            INVALID_FOREIGN_KEY,
            "there is no unique constraint matching given keys for referenced table \"{name}\""
        ),
    }
}

pub(super) fn check_persistence(child: Persistence, parent: Persistence) -> Result<()> {
    let (own, allowed) = match (child, parent) {
        (Persistence::Permanent, Persistence::Unlogged | Persistence::Temporary(_)) => {
            ("permanent", "permanent")
        }
        (Persistence::Unlogged, Persistence::Temporary(_)) => ("unlogged", "permanent or unlogged"),
        (Persistence::Temporary(_), Persistence::Permanent | Persistence::Unlogged) => {
            ("temporary", "temporary")
        }
        _ => return Ok(()),
    };
    bail!(
        INVALID_TABLE_DEFINITION,
        "constraints on {own} tables may reference only {allowed} tables"
    )
}

/// Checks that a child's values can be compared in the parent's index.
pub(super) fn check_comparable(
    name: &str,
    child: &Relation,
    key: &ForeignKey,
    parent: &Relation,
) -> Result<()> {
    const FAMILIES: [&[Type]; 3] = [
        &[Type::INT2, Type::INT4, Type::INT8],
        &[Type::FLOAT4, Type::FLOAT8],
        &[Type::DATE, Type::TIMESTAMP, Type::TIMESTAMPTZ],
    ];
    for (&ours, &theirs) in key.columns.iter().zip(&key.parent_columns) {
        let ours = &child.columns[ours];
        let theirs = &parent.columns[theirs];
        let is_loose = |column: &Attribute| {
            column.collation.is_some_and(|collation| !collation.locale.is_deterministic())
        };
        if ours.collation != theirs.collation && (is_loose(ours) || is_loose(theirs)) {
            return Err(err!(COLLATION_MISMATCH, "foreign key constraint \"{name}\" cannot be implemented").with_detail("If either collation is nondeterministic, then both collations have to be the same."));
        }
        let from = ours.ty;
        let to = theirs.ty;
        let is_kin = FAMILIES.iter().any(|family| family.contains(&from) && family.contains(&to));
        let casts = from.element().is_none() && Cast::find(from, to, Coercion::Implicit).is_some();
        if from != to && !is_kin && !casts {
            return Err(err!(DATATYPE_MISMATCH, "foreign key constraint \"{name}\" cannot be implemented").with_detail(format!(
                "Key columns \"{}\" of the referencing table and \"{}\" of the referenced table are of incompatible types: {from} and {to}.",
                ours.name, theirs.name
            )));
        }
    }
    Ok(())
}

/// Returns whether a key of an index takes for equal the same texts that its column does.
fn has_own_equality(table: &Relation, key: &IndexColumn) -> bool {
    let loose = |collation: Option<Collation>| {
        collation.filter(|collation| !collation.locale.is_deterministic())
    };
    key.position().is_some_and(|at| loose(table.columns[at].collation) == loose(key.collation))
}
