//! Adding, validating, changing and dropping constraints.

use tarn_bind::{ConstraintKindSpec, ConstraintSpec, Dropping, ExprPurpose, IndexSpec};
use tarn_catalog::{Constraint, ConstraintKind, Dependency, Enforcement, Oid, Relation, Timing};
use tarn_mvcc::LockMode;
use tarn_types::{Result, Value, bail, err};

use super::DdlExecutor;
use super::column::drop_not_null;
use crate::table::{about_constraint, about_table, integrity};

impl DdlExecutor<'_> {
    /// Adds constraints that are declared together. Returns the checks and foreign keys that the
    /// rows have yet to be tested for, once the table is stored.
    pub(super) fn add_constraints<'s>(
        self,
        table: &mut Relation,
        specs: impl IntoIterator<Item = &'s ConstraintSpec>,
    ) -> Result<Vec<Constraint>> {
        let mut specs: Vec<_> =
            specs.into_iter().map(|spec| (spec, spec.name.as_deref())).collect();
        // Keys are added before foreign keys, since a foreign key may refer to any of them.
        specs.sort_by_key(|(spec, _)| match spec.kind {
            ConstraintKindSpec::Check(_) => 0,
            ConstraintKindSpec::NotNull(_) => 1,
            _ if spec.is_primary() => 2,
            ConstraintKindSpec::Key(_) | ConstraintKindSpec::KeyOfIndex(..) => 3,
            ConstraintKindSpec::ForeignKey(_) => 4,
        });
        let mut distinct: Vec<(&ConstraintSpec, Option<&str>)> = Vec::new();
        for (spec, name) in specs {
            match distinct
                .iter_mut()
                .find(|(other, _)| is_same_key(spec, other) && !spec.is_primary())
            {
                Some((_, shared)) => *shared = shared.or(name),
                None => distinct.push((spec, name)),
            }
        }
        let first = table.constraints.len();
        distinct.into_iter().try_for_each(|(spec, name)| self.add_constraint(table, spec, name))?;
        let is_untested = |constraint: &&Constraint| {
            constraint.is_valid()
                && matches!(
                    constraint.kind,
                    ConstraintKind::Check(_) | ConstraintKind::ForeignKey(_)
                )
        };
        Ok(table.constraints[first..].iter().filter(is_untested).cloned().collect())
    }

    fn add_constraint(
        self,
        table: &mut Relation,
        spec: &ConstraintSpec,
        name: Option<&str>,
    ) -> Result<()> {
        require_inheritable(table, spec.no_inherit)?;
        let (name, rule) = match &spec.kind {
            ConstraintKindSpec::NotNull(column) => {
                let count = table.constraints.len();
                self.add_not_null(table, table.column(column)?, name)?;
                table.constraints[count..]
                    .iter_mut()
                    .for_each(|added| added.no_inherit = spec.no_inherit);
                return Ok(());
            }
            ConstraintKindSpec::Key(index) => {
                let index = self.resolve_index(table, index)?;
                return self.install_index(table, index, name, spec.timing);
            }
            ConstraintKindSpec::KeyOfIndex(kind, index) => {
                return self.adopt_index(table, index, *kind, name, spec.timing);
            }
            ConstraintKindSpec::Check(sql) => {
                let (source, _) =
                    tarn_bind::record_expr(&**self.context, table, sql, ExprPurpose::Check)?;
                let mut columns: Vec<_> = source.columns_of(table.oid).collect();
                if columns.len() > 1 {
                    columns.clear();
                }
                (table.constraint_name(name, &columns, "check"), ConstraintKind::Check(source))
            }
            ConstraintKindSpec::ForeignKey(key) => {
                let (name, key) = self.foreign_key(table, key, name)?;
                (name, ConstraintKind::ForeignKey(key))
            }
        };
        let constraint = Constraint::new(self.catalog.new_oid()?, name, rule);
        table.push_constraint(Constraint {
            timing: spec.timing,
            enforcement: spec.enforcement,
            no_inherit: spec.no_inherit,
            ..constraint
        })
    }

    pub(super) fn add_not_null(
        self,
        table: &mut Relation,
        position: usize,
        name: Option<&str>,
    ) -> Result<()> {
        if table.columns[position].not_null {
            return Ok(());
        }
        let constraint = self.not_null(table, position, name)?;
        self.validate(table, &constraint)?;
        table.push_constraint(constraint)
    }

    pub(super) fn not_null(
        self,
        table: &Relation,
        position: usize,
        name: Option<&str>,
    ) -> Result<Constraint> {
        let name = table.constraint_name(name, &[position], "not_null");
        Ok(Constraint::new(self.catalog.new_oid()?, name, ConstraintKind::NotNull(position)))
    }

    /// Tests the rows of a table against a constraint. For a foreign key, the table's definition
    /// must have been stored.
    pub(super) fn validate(self, table: &Relation, constraint: &Constraint) -> Result<()> {
        let name = &constraint.name;
        let relation = &table.name;
        match &constraint.kind {
            // Each partition tests its own rows.
            _ if table.is_partitioned() => Ok(()),
            ConstraintKind::Key(_) | ConstraintKind::Trigger(_) => Ok(()),
            ConstraintKind::ForeignKey(_) => {
                integrity::validate(self.context, table.oid, constraint.oid)
            }
            &ConstraintKind::NotNull(at) => {
                let test = |_, values: &[Value]| Ok(values[at].is_null().then_some(()));
                self.find_row(table, [at].into_iter(), test)?.map_or(Ok(()), |()| {
                    let column = &table.columns[at].name;
                    let mut error = err!(
                        NOT_NULL_VIOLATION,
                        "column \"{column}\" of relation \"{relation}\" contains null values"
                    );
                    error.column = Some(column.clone());
                    Err(about_table(error, table, self.context))
                })
            }
            ConstraintKind::Check(source) => {
                let condition =
                    tarn_bind::row_expr(&**self.context, table, source, ExprPurpose::Check)?;
                let mut evaluator = self.evaluator(table)?;
                let test = |_, values: &[Value]| {
                    Ok((evaluator.eval_table_expr(&condition, values)? == false.into())
                        .then_some(()))
                };
                self.find_row(table, condition.slots().map(|slot| slot.0), test)?.map_or(Ok(()), |()| {
                    let error = err!(CHECK_VIOLATION, "check constraint \"{name}\" of relation \"{relation}\" is violated by some row");
                    Err(about_constraint(error, table, name, self.context))
                })
            }
        }
    }

    pub(super) fn validate_constraint(self, oid: Oid, name: &str) -> Result<()> {
        self.edit_table(oid, |table| {
            let position = table.constraint_position(name)?;
            let constraint = &table.constraints[position];
            match (&constraint.kind, constraint.enforcement) {
                (ConstraintKind::Key(_) | ConstraintKind::Trigger(_), _) => bail!(
                    WRONG_OBJECT_TYPE,
                    "cannot validate constraint \"{name}\" of relation \"{}\"",
                    table.name
                ),
                (_, Enforcement::NotEnforced) => bail!(
                    OBJECT_NOT_IN_PREREQUISITE_STATE,
                    "cannot validate NOT ENFORCED constraint"
                ),
                (_, Enforcement::NotValid) => self.validate(table, constraint)?,
                (_, Enforcement::Valid) => {}
            }
            table.constraints[position].enforcement = Enforcement::Valid;
            Ok(())
        })
    }

    pub(super) fn alter_constraint(
        self,
        oid: Oid,
        name: &str,
        timing: Option<Timing>,
        is_enforced: Option<bool>,
    ) -> Result<()> {
        self.edit_table(oid, |table| {
            let position = table.constraint_position(name)?;
            let Some(key) = table.constraints[position].foreign_key() else {
                bail!(
                    WRONG_OBJECT_TYPE,
                    "constraint \"{name}\" of relation \"{}\" is not a foreign key constraint",
                    table.name
                );
            };
            self.lock_referenced(key, LockMode::ShareRowExclusive)?;
            if is_enforced == Some(true) {
                self.validate(table, &table.constraints[position])?;
            }
            let constraint = &mut table.constraints[position];
            constraint.timing = timing.unwrap_or(constraint.timing);
            constraint.enforcement = match is_enforced {
                Some(true) => Enforcement::Valid,
                Some(false) => Enforcement::NotEnforced,
                None => constraint.enforcement,
            };
            Ok(())
        })
    }

    pub(super) fn rename_constraint(
        self,
        table: &mut Relation,
        name: &str,
        new_name: &str,
    ) -> Result<()> {
        match *table.find_constraint(name).ok_or_else(|| table.lacks_constraint(name))? {
            Constraint { kind: ConstraintKind::Key(index), .. } => {
                self.rename(table, index, new_name)
            }
            Constraint { oid, .. } => table.rename_constraint(oid, new_name),
        }
    }

    /// Fails if a foreign key's parent is in use, since a pending check of the parent would be lost
    /// with the key.
    fn require_unused_parent(self, constraint: &Constraint) -> Result<()> {
        let parent =
            constraint.foreign_key().map_or(Ok(None), |key| self.catalog.table(key.parent))?;
        parent.map_or(Ok(()), |parent| self.require_unused("ALTER TABLE", parent.oid, &parent.name))
    }

    pub(super) fn drop_constraint(self, oid: Oid, name: &str, dropping: Dropping) -> Result<()> {
        let table = self.catalog.table_for_update(oid)?;
        let constraint = match table.constraint_position(name) {
            Ok(position) => &table.constraints[position],
            Err(error) => return self.skip_if(dropping.if_exists, error),
        };
        self.require_unused_parent(constraint)?;
        match constraint.kind {
            ConstraintKind::NotNull(position) => {
                self.edit_table(oid, |table| drop_not_null(table, position))
            }
            ConstraintKind::Trigger(trigger) => {
                Err(self.required_by_trigger(oid, constraint.oid, trigger)?)
            }
            ConstraintKind::Key(index) => {
                self.drop_objects(&[Dependency::Index(oid, index)], dropping.cascade)
            }
            _ => {
                self.drop_objects(&[Dependency::Constraint(oid, constraint.oid)], dropping.cascade)
            }
        }
    }
}

/// Returns whether two keys say the same. Such keys share one index.
fn is_same_key(a: &ConstraintSpec, b: &ConstraintSpec) -> bool {
    let (
        ConstraintKindSpec::Key(IndexSpec {
            keys,
            included,
            nulls_not_distinct,
            method,
            exclusion,
            predicate,
            ..
        }),
        ConstraintKindSpec::Key(other),
    ) = (&a.kind, &b.kind)
    else {
        return false;
    };
    (*method, exclusion, predicate) == (other.method, &other.exclusion, &other.predicate)
        && (keys, included, *nulls_not_distinct, a.timing)
            == (&other.keys, &other.included, other.nulls_not_distinct, b.timing)
}

/// A partitioned table has no rows of its own for a NO INHERIT constraint to hold for.
pub(super) fn require_inheritable(table: &Relation, no_inherit: bool) -> Result<()> {
    if no_inherit && table.is_partitioned() {
        bail!(
            INVALID_TABLE_DEFINITION,
            "cannot add NO INHERIT constraint to partitioned table \"{}\"",
            table.name
        );
    }
    Ok(())
}
