//! Adding and renaming the columns and constraints of a definition, under PostgreSQL's rules for
//! names.

use tarn_types::{Error, Result, bail, err};

use super::column::Attribute;
use super::constraint::{Constraint, ConstraintKind};
use super::default_name::{default_name, is_system_column};
use super::relation::Relation;
use crate::oid::Oid;

/// Dropped columns count too.
const COLUMNS_MAX: usize = 1600;

impl Relation {
    /// Returns the position that the column gets.
    pub fn push_column(&mut self, column: Attribute) -> Result<usize> {
        let Attribute { name, ty, .. } = &column;
        if self.columns.len() >= COLUMNS_MAX {
            bail!(TOO_MANY_COLUMNS, "tables can have at most {COLUMNS_MAX} columns");
        }
        if self.find_column(name).is_some() {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
        }
        self.check_column_name(name)?;
        if ty.is_pseudo() {
            bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" has pseudo-type {ty}");
        }
        self.columns.push(column);
        Ok(self.columns.len() - 1)
    }

    /// Fails unless a column can be given this name.
    pub fn check_column_name(&self, name: &str) -> Result<()> {
        if self.find_column(name).is_some() {
            bail!(
                DUPLICATE_COLUMN,
                "column \"{name}\" of relation \"{}\" already exists",
                self.name
            );
        }
        if self.has_rows() && is_system_column(name) {
            bail!(DUPLICATE_COLUMN, "column name \"{name}\" conflicts with a system column name");
        }
        Ok(())
    }

    pub fn push_constraint(&mut self, constraint: Constraint) -> Result<()> {
        self.check_constraint_name(&constraint.name)?;
        if let ConstraintKind::NotNull(position) = constraint.kind {
            self.columns[position].not_null = true;
        }
        self.constraints.push(constraint);
        Ok(())
    }

    /// A table without rows meets all its constraints.
    pub fn assume_valid_constraints(&mut self) {
        for constraint in self.constraints.iter_mut().filter(|constraint| constraint.is_enforced())
        {
            constraint.enforcement = Default::default();
        }
    }

    pub fn rename_constraint(&mut self, oid: Oid, name: &str) -> Result<()> {
        self.check_constraint_name(name)?;
        self.constraints
            .iter_mut()
            .filter(|constraint| constraint.oid == oid)
            .for_each(|constraint| constraint.name = name.to_owned());
        Ok(())
    }

    /// Returns the given name, or else the first free one like `t_a_check`.
    pub fn constraint_name(&self, given: Option<&str>, columns: &[usize], label: &str) -> String {
        let columns: Vec<_> = columns.iter().map(|&at| self.columns[at].name.as_str()).collect();
        let mut candidates =
            (0..).map(|attempt| default_name(&self.name, &columns, label, attempt));
        let free = || candidates.find(|name| self.find_constraint(name).is_none());
        given.map(str::to_owned).or_else(free).unwrap_or_default()
    }

    pub fn check_constraint_name(&self, name: &str) -> Result<()> {
        if self.find_constraint(name).is_some() {
            bail!(
                DUPLICATE_OBJECT,
                "constraint \"{name}\" for relation \"{}\" already exists",
                self.name
            );
        }
        Ok(())
    }

    pub fn constraint_position(&self, name: &str) -> Result<usize> {
        let missing = || {
            err!(
                UNDEFINED_OBJECT,
                "constraint \"{name}\" of relation \"{}\" does not exist",
                self.name
            )
        };
        self.constraints.iter().position(|constraint| constraint.name == name).ok_or_else(missing)
    }

    pub fn lacks_constraint(&self, name: &str) -> Error {
        err!(UNDEFINED_OBJECT, "constraint \"{name}\" for table \"{}\" does not exist", self.name)
    }
}
