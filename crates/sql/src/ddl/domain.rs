//! The default and the constraints of a domain.

use super::user_type::CHANGE_LOCK;
use std::sync::Arc;

use tarn_bind::{ConstraintKindSpec, ConstraintSpec, ExprPurpose, TypeChange};
use tarn_catalog::{
    Attribute, Constraint, ConstraintKind, Enforcement, Name, Oid, Relation, TypeBody, UserType,
    check_type_depth,
};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, SqlState, Value, bail, err};

use super::DdlExecutor;
use super::column::drop_not_null;
use crate::table::DomainTest;

impl DdlExecutor<'_> {
    pub(super) fn create_domain(
        self,
        name: &Name,
        base: &Attribute,
        changes: &[TypeChange],
    ) -> Result<()> {
        let mut ty = self.new_type(name, TypeBody::Enum(Vec::new()))?;
        let mut row = Relation::of_domain(ty.oid, ty.schema, &ty.name, ty.access.clone());
        let mut column = base.clone();
        let mut beneath = base.domain;
        let mut depth = 1;
        while let Some(oid) = beneath {
            let inner = &self.catalog.domain(oid.element_type().unwrap_or(oid))?.columns[0];
            // A domain starts with the default that its base has now.
            if depth == 1 && oid.element_type().is_none() {
                column.default.clone_from(&inner.default);
            }
            beneath = inner.domain;
            depth += 1;
            check_type_depth(depth)?;
        }
        row.columns.push(column);
        for change in changes {
            self.change_domain(&mut row, change)?;
        }
        ty.body = TypeBody::Domain(row.into());
        self.catalog.add_type(&ty)
    }

    pub(super) fn remove_domain_check(self, domain: Oid, check: Oid) -> Result<()> {
        let Some(mut ty) = self.lock_type(domain, CHANGE_LOCK)? else { return Ok(()) };
        if let TypeBody::Domain(row) = &mut ty.body {
            row.constraints.retain(|constraint| constraint.oid != check);
        }
        self.catalog.put_type(&ty)
    }

    pub(super) fn comment_on_domain_constraint(
        self,
        domain: &Name,
        name: &str,
        comment: Option<String>,
    ) -> Result<()> {
        let mut ty = self.open_type(domain, true)?;
        if let TypeBody::Domain(row) = &mut ty.body {
            let position =
                row.constraint_position(name).map_err(|_| no_constraint(&ty.name, name))?;
            row.constraints[position].comment = comment;
        }
        self.catalog.put_type(&ty)
    }

    pub(super) fn alter_domain(self, mut ty: UserType, change: &TypeChange) -> Result<()> {
        let TypeBody::Domain(row) = &mut ty.body else {
            bail!(WRONG_OBJECT_TYPE, "{} is not a domain", ty.name)
        };
        // Constraints are named after the domain as it is called now.
        row.name.clone_from(&ty.name);
        if let Some(added) = self.change_domain(row, change)? {
            let mut tested = Relation::clone(row);
            tested.columns[0].not_null = matches!(added.kind, ConstraintKind::NotNull(_));
            tested.constraints = vec![added];
            self.validate_values(tested)?;
        }
        self.catalog.put_type(&ty)
    }

    /// Returns the constraint that the stored values must now be tested for, if any.
    fn change_domain(self, row: &mut Relation, change: &TypeChange) -> Result<Option<Constraint>> {
        let domain = row.name.clone();

        let position = |row: &Relation, name: &str| {
            row.constraint_position(name).map_err(|_| no_constraint(&domain, name))
        };
        match change {
            TypeChange::Default(None) => row.columns[0].default = None,
            TypeChange::Default(Some(sql)) => self.set_default(row, 0, sql)?,
            TypeChange::AddConstraint(spec) => return self.add_domain_constraint(row, spec),
            TypeChange::DropNotNull => drop_not_null(row, 0)?,
            TypeChange::DropConstraint { name, if_exists } => match position(row, name) {
                Ok(at) if matches!(row.constraints[at].kind, ConstraintKind::NotNull(_)) => {
                    drop_not_null(row, 0)?
                }
                Ok(at) => drop(row.constraints.remove(at)),
                Err(error) => self.skip_if(*if_exists, error)?,
            },
            TypeChange::RenameConstraint(old, new) => {
                row.rename_constraint(row.constraints[position(row, old)?].oid, new)?
            }
            TypeChange::ValidateConstraint(name) => {
                let at = position(row, name)?;
                row.constraints[at].enforcement = Enforcement::Valid;
                return Ok(Some(row.constraints[at].clone()));
            }
            TypeChange::Rename(_)
            | TypeChange::SetSchema(_)
            | TypeChange::AddLabel { .. }
            | TypeChange::RenameLabel(..) => bail!(WRONG_OBJECT_TYPE, "{domain} is not an enum"),
        }
        Ok(None)
    }

    fn add_domain_constraint(
        self,
        row: &mut Relation,
        spec: &ConstraintSpec,
    ) -> Result<Option<Constraint>> {
        let (label, kind) = match &spec.kind {
            ConstraintKindSpec::Check(sql) => (
                "check",
                ConstraintKind::Check(
                    tarn_bind::record_expr(&**self.context, row, sql, ExprPurpose::Check)?.0,
                ),
            ),
            _ if row.columns[0].not_null => return Ok(None),
            _ => ("not_null", ConstraintKind::NotNull(0)),
        };
        let constraint = Constraint::new(
            self.catalog.new_oid()?,
            row.constraint_name(spec.name.as_deref(), &[], label),
            kind,
        );
        let constraint = Constraint { enforcement: spec.enforcement, ..constraint };
        row.push_constraint(constraint.clone())?;
        Ok(constraint.is_valid().then_some(constraint))
    }

    /// Tests every column of a domain, or of a domain over it. The locks keep out new columns, and the
    /// writers that do not know of the constraint.
    fn validate_values(self, row: Relation) -> Result<()> {
        self.catalog.lock_oid(row.oid, LockMode::AccessExclusive, Wait::Block)?;
        let row = Arc::new(row);
        for domain in self.with_domains_over(row.oid)? {
            let is_over_array = self.catalog.domain(domain)?.columns[0].ty.element().is_some()
                && row.columns[0].ty.element().is_none();
            for dependent in self.catalog.newest().dependent_oids(domain)? {
                // Nothing may come to store a composite type that has the domain.
                let is_composite =
                    self.catalog.table(dependent)?.is_some_and(|table| table.is_composite());
                let mode = if is_composite { LockMode::AccessExclusive } else { LockMode::Share };
                let Some(table) = self.catalog.lock_table(dependent, mode)? else {
                    continue;
                };
                for (position, column) in
                    table.live_columns().filter(|(_, column)| column.user_type() == Some(domain))
                {
                    if let Some(holder) = self.holders(table.oid, LockMode::Share)?.tables.first() {
                        bail!(
                            FEATURE_NOT_SUPPORTED,
                            "cannot alter type \"{}\" because table \"{}\" uses it within a composite type",
                            row.name,
                            holder.name
                        );
                    }
                    let by_element = is_over_array || column.domain != Some(domain);
                    self.validate_column(
                        &table,
                        position,
                        DomainTest::of_row(self.context, row.clone(), by_element)?,
                    )
                    .map_err(|error| about_stored(error, &table, position))?;
                }
            }
        }
        Ok(())
    }

    /// Tests the stored values of a column against its domain, if it has one.
    pub(super) fn validate_domain(self, table: &Relation, position: usize) -> Result<()> {
        let Some(domain) = table.columns[position].domain else { return Ok(()) };
        self.validate_column(table, position, DomainTest::new(self.context, domain)?)
    }

    fn validate_column(
        self,
        table: &Relation,
        position: usize,
        mut test: DomainTest,
    ) -> Result<()> {
        if !table.has_rows() {
            return Ok(());
        }
        let visit = |_, values: &[Value]| test.check(&values[position]).map(|()| None::<()>);
        // The checks are the domain owner's code, so they do not run as the table's owner.
        self.scan_rows(
            &self.context.transaction.newest_view(),
            table,
            [position].into_iter(),
            visit,
        )
        .map(drop)
    }
}

fn no_constraint(domain: &str, name: &str) -> Error {
    err!(UNDEFINED_OBJECT, "constraint \"{name}\" of domain \"{domain}\" does not exist")
}

/// Rewords the violation of a new constraint for a value that was stored before it.
fn about_stored(mut error: Error, table: &Relation, position: usize) -> Error {
    let what = match error.code {
        SqlState::NOT_NULL_VIOLATION => "null values",
        SqlState::CHECK_VIOLATION => "values that violate the new constraint",
        _ => return error,
    };
    error.message = format!(
        "column \"{}\" of table \"{}\" contains {what}",
        table.columns[position].name, table.name
    );
    error
}
