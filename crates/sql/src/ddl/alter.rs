//! ALTER TABLE. No alteration rewrites a row.

use tarn_mvcc::LockMode;
use tarn_types::{Error, Result, Value, bail, err, row};

use super::names::{is_system_column, not_null_column};
use super::{Alteration, ColumnSpec, Definer, Dropping, IndexSpec};
use crate::bind;
use crate::catalog::{Attribute, Dependency, IndexKind, Name, Oid, Table, no_relation};
use crate::exec::{Execution, Running};
use crate::expr::Expr;
use crate::table::about_table;

impl Alteration {
    /// PostgreSQL applies the alterations of one statement by kind, not in the order written.
    fn pass(&self) -> u8 {
        match self {
            Alteration::DropColumn { .. }
            | Alteration::DropConstraint { .. }
            | Alteration::SetDefault(_, None)
            | Alteration::SetNotNull(_, false) => 0,
            Alteration::AddColumn { .. } => 1,
            Alteration::SetNotNull(_, true) => 2,
            Alteration::AddKey(_) => 3,
            Alteration::SetDefault(_, Some(_)) => 4,
        }
    }
}

impl Definer<'_> {
    pub(super) fn alter_table(
        self,
        name: &Name,
        if_exists: bool,
        alterations: &[Alteration],
    ) -> Result<()> {
        let mode = LockMode::AccessExclusive;
        let Some(relation) = self.lock_or_skip(name, mode, if_exists, no_relation(name))? else {
            return Ok(());
        };
        let table = relation.into_table()?;
        self.require_unused("ALTER TABLE", table.oid, &table.name)?;
        let mut alterations: Vec<_> = alterations.iter().collect();
        alterations.sort_by_key(|alteration| alteration.pass());
        alterations.into_iter().try_for_each(|alteration| self.alter(table.oid, alteration))
    }

    fn alter(self, oid: Oid, alteration: &Alteration) -> Result<()> {
        match alteration {
            Alteration::AddColumn { column, indexes, if_not_exists } => self
                .edit_table(oid, |table| self.add_column(table, column, indexes, *if_not_exists)),
            Alteration::DropColumn { name, dropping } => self.drop_column(oid, name, *dropping),
            Alteration::AddKey(key) => self.edit_table(oid, |table| {
                if key.kind == IndexKind::PrimaryKey {
                    key.columns
                        .iter()
                        .try_for_each(|(name, _)| own_column(table, name).map(drop))?;
                }
                self.add_keys(table, std::slice::from_ref(key))
            }),
            Alteration::DropConstraint { name, if_exists } => {
                self.edit_table(oid, |table| self.drop_constraint(table, name, *if_exists))
            }
            Alteration::SetDefault(name, sql) => self.edit_table(oid, |table| {
                let position = own_column(table, name)?;
                self.set_default(&mut table.columns[position], sql.as_deref())
            }),
            Alteration::SetNotNull(name, not_null) => self.edit_table(oid, |table| {
                let position = own_column(table, name)?;
                if *not_null {
                    self.set_not_null(table, position)
                } else {
                    drop_not_null(table, position)
                }
            }),
        }
    }

    fn add_column(
        self,
        table: &mut Table,
        spec: &ColumnSpec,
        keys: &[IndexSpec],
        if_not_exists: bool,
    ) -> Result<()> {
        let name = &spec.attribute.name;
        if table.find_column(name).is_some() {
            let error = err!(
                DUPLICATE_COLUMN,
                "column \"{name}\" of relation \"{}\" already exists",
                table.name
            );
            return self.skip_if(if_not_exists, error);
        }
        let mut column = self.define_column(table, spec)?;
        let has_rows = self.find_row(table, [].into_iter(), |_, _| Some(()))?.is_some();
        let missing = self.missing_value(&column, has_rows)?;
        if column.not_null && missing.is_null() && has_rows {
            return Err(contains_nulls(table, name, self.context));
        }
        row::encode(&[missing], &mut column.missing);
        table.columns.push(column);
        self.add_keys(table, keys)
    }

    /// Returns the one value that a new column has in all the rows that are older than it.
    fn missing_value(self, column: &Attribute, has_rows: bool) -> Result<Value> {
        let mut row = Vec::new();
        if column.default.is_some() {
            let program = bind::default_program(self.context, column)?;
            if !program.query.outputs.iter().any(Expr::is_volatile) {
                let view = self.context.transaction.newest_view();
                let execution = Execution::new(self.context.clone(), view, program, Vec::new());
                Running::new(execution).next(&mut row)?;
            } else if has_rows {
                let feature = "adding a column with a volatile default to a table that has rows";
                let hint =
                    "Add the column without a default, then set the default and update the rows.";
                return Err(Error::unsupported(feature).with_hint(hint));
            }
        }
        Ok(row.pop().unwrap_or_default())
    }

    fn drop_column(self, oid: Oid, name: &str, dropping: Dropping) -> Result<()> {
        if is_system_column(name) {
            bail!(FEATURE_NOT_SUPPORTED, "cannot drop system column \"{name}\"");
        }
        let position = match self.catalog.table_for_update(oid)?.column(name) {
            Ok(position) => position,
            Err(error) => return self.skip_if(dropping.if_exists, error),
        };
        // This may drop the defaults of other columns, so the table is read again after it.
        self.drop_dependents(vec![Dependency::Column(oid, position)], dropping.cascade)?;
        self.edit_table(oid, |table| {
            let column = &mut table.columns[position];
            (column.dropped, column.not_null, column.default) = (true, false, None);
            self.remove_indexes(table, |index| index.positions().any(|at| at == position))
        })
    }

    fn drop_constraint(self, table: &mut Table, name: &str, if_exists: bool) -> Result<()> {
        if table.indexes.iter().any(|index| index.is_constraint() && index.name == name) {
            self.remove_indexes(table, |index| index.name == name)
        } else if let Some(position) = not_null_column(table, name) {
            drop_not_null(table, position)
        } else {
            let error = err!(
                UNDEFINED_OBJECT,
                "constraint \"{name}\" of relation \"{}\" does not exist",
                table.name
            );
            self.skip_if(if_exists, error)
        }
    }

    pub(super) fn set_not_null(self, table: &mut Table, position: usize) -> Result<()> {
        let column = &table.columns[position];
        let has_null = |_, values: &[Value]| values[position].is_null().then_some(());
        if !column.not_null && self.find_row(table, [position].into_iter(), has_null)?.is_some() {
            return Err(contains_nulls(table, &column.name, self.context));
        }
        table.columns[position].not_null = true;
        Ok(())
    }
}

fn drop_not_null(table: &mut Table, position: usize) -> Result<()> {
    if table.primary_key().is_some_and(|key| key.positions().any(|at| at == position)) {
        let name = &table.columns[position].name;
        bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" is in a primary key");
    }
    let column = &mut table.columns[position];
    (column.not_null, column.not_null_name) = (false, None);
    Ok(())
}

/// Finds a column that can be altered.
fn own_column(table: &Table, name: &str) -> Result<usize> {
    if is_system_column(name) {
        bail!(FEATURE_NOT_SUPPORTED, "cannot alter system column \"{name}\"");
    }
    table.column(name)
}

fn contains_nulls(table: &Table, column: &str, context: &crate::context::Context) -> Error {
    let name = &table.name;
    let mut error =
        err!(NOT_NULL_VIOLATION, "column \"{column}\" of relation \"{name}\" contains null values");
    error.column = Some(column.to_owned());
    about_table(error, table, context)
}
