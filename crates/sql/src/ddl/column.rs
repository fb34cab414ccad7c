//! Adding columns, and changing where their values come from.

use tarn_bind::{
    Alteration, ColumnChange, ColumnSpec, ColumnValue, ConstraintKindSpec, ConstraintSpec,
    ExprPurpose, IdentitySpec, SequenceOptions,
};
use tarn_catalog::{ConstraintKind, Dependency, Generation, Oid, Relation, is_system_column};
use tarn_types::{Result, Value, bail, err, quote_literal, row};

use super::DdlExecutor;
use super::sequence::check_identity_type;

impl DdlExecutor<'_> {
    /// Adds a column. The old rows stay as they are, unless each needs a value of its own.
    pub(super) fn add_column(
        self,
        table: &mut Relation,
        spec: &ColumnSpec,
        constraints: &[ConstraintSpec],
    ) -> Result<()> {
        let position = table.push_column(spec.attribute.clone())?;
        if table.is_composite() {
            return Ok(());
        }
        self.catalog.require_no_cycle(table)?;
        table.columns[position].generation = spec.generation();
        self.give_value(table, position, spec)?;
        self.fill_column(table, position, constraints)
    }

    /// Checks a new column of a table whose definition has been stored.
    pub(super) fn check_new_column(self, table: &Relation, position: usize) -> Result<()> {
        // The stored values of the row type have gained a null, which the column's own value would belie.
        if table.columns[position].default.is_some() || table.columns[position].generation.is_some()
        {
            self.require_unstored(table)?;
        }
        self.validate_domain(table, position)
    }

    /// Gives the rows that a table has their values in a new column.
    pub(super) fn fill_column(
        self,
        table: &mut Relation,
        position: usize,
        constraints: &[ConstraintSpec],
    ) -> Result<()> {
        let column = &table.columns[position];
        if column.is_generated() {
            return self.regenerate(table, position);
        }
        let default = tarn_bind::default_expr(&**self.context, column)?;
        if default.is_volatile() {
            return self.rewrite(&table.clone(), table, &[(position, default)]);
        }
        let missing = self.evaluator(table)?.eval(&default, &[])?;
        // Every old row gets the same value, so no row need be read to know that NOT NULL holds.
        let not_null = constraints
            .iter()
            .find(|constraint| matches!(constraint.kind, ConstraintKindSpec::NotNull(_)));
        if let Some(spec) = not_null.filter(|_| !missing.is_null()) {
            table.push_constraint(self.not_null(table, position, spec.name.as_deref())?)?;
        }
        row::encode(&[missing], &mut table.columns[position].missing);
        Ok(())
    }

    /// Gives a new column its default, its sequence or its expression.
    pub(super) fn give_value(
        self,
        table: &mut Relation,
        position: usize,
        spec: &ColumnSpec,
    ) -> Result<()> {
        match &spec.value {
            None => Ok(()),
            Some(ColumnValue::Default(sql) | ColumnValue::Generated { sql, .. }) => {
                self.set_default(table, position, sql)
            }
            Some(ColumnValue::Identity(identity)) => self.add_identity(table, position, identity),
            Some(ColumnValue::Serial) => {
                let sequence =
                    self.column_sequence(table, position, &SequenceOptions::default(), false)?;
                let name =
                    self.catalog.qualified_name(&self.catalog.table_for_update(sequence)?)?;
                self.set_default(
                    table,
                    position,
                    &format!("nextval({}::regclass)", quote_literal(&name)),
                )
            }
        }
    }

    /// Sets a column's default, or its expression if it is generated.
    pub(super) fn set_default(
        self,
        table: &mut Relation,
        position: usize,
        sql: &str,
    ) -> Result<()> {
        let column = &table.columns[position];
        let is_generated = column.is_generated();
        let purpose = if is_generated {
            ExprPurpose::Generation(column)
        } else {
            ExprPurpose::Default(column)
        };
        let (source, expr) = tarn_bind::record_expr(&**self.context, table, sql, purpose)?;
        // A null default is needless on a table. On a view, it hides the default of the view's
        // table.
        let is_needless = expr.as_const() == Some(&Value::Null)
            && !is_generated
            && table.query().is_none()
            && table.columns[position].domain.is_none();
        table.columns[position].default = (!is_needless).then_some(source);
        table.columns[position].default_oid = self.catalog.new_oid()?;
        Ok(())
    }

    pub(super) fn add_identity(
        self,
        table: &mut Relation,
        position: usize,
        identity: &IdentitySpec,
    ) -> Result<()> {
        let sequence = self.column_sequence(table, position, &identity.options, true)?;
        table.columns[position].generation =
            Some(Generation::Identity { sequence, always: identity.always });
        Ok(())
    }

    fn regenerate(self, table: &mut Relation, position: usize) -> Result<()> {
        let mut values = self.evaluator(table)?.table_exprs.generated.clone();
        values.retain(|(at, _)| *at == position);
        self.rewrite(&table.clone(), table, &values)
    }

    pub(super) fn change_column(self, oid: Oid, name: &str, change: &ColumnChange) -> Result<()> {
        let mut table = self.catalog.table_for_update(oid)?;
        let position = own_column(&table, name)?;
        let subject = format!("column \"{name}\" of relation \"{}\"", table.name);
        let column = &mut table.columns[position];
        if let ColumnChange::AddIdentity(_) = change {
            check_identity_type(column)?;
        }
        let wrong_state = |what| err!(OBJECT_NOT_IN_PREREQUISITE_STATE, "{subject} {what}");
        match (change, column.generation) {
            (ColumnChange::StatisticsTarget(target), _) => {
                column.tuning.statistics_target = *target
            }
            (ColumnChange::Parameters(changes), _) => column.tuning.parameters.change(changes),
            (ColumnChange::Storage(storage), _) => {
                column.tuning.storage = *storage;
                tarn_bind::check_tuning(column.ty, &column.tuning)?
            }
            (ColumnChange::Compression(method), _) => {
                column.tuning.compression = *method;
                tarn_bind::check_tuning(column.ty, &column.tuning)?
            }
            (ColumnChange::Default(_), Some(Generation::Identity { .. })) => {
                bail!(SYNTAX_ERROR, "{subject} is an identity column")
            }
            (ColumnChange::Default(_), Some(_)) => {
                bail!(SYNTAX_ERROR, "{subject} is a generated column")
            }
            (ColumnChange::Default(None), None) => column.default = None,
            (ColumnChange::Default(Some(sql)), None) => {
                self.set_default(&mut table, position, sql)?
            }
            (ColumnChange::NotNull(true), _) => self.add_not_null(&mut table, position, None)?,
            (ColumnChange::NotNull(false), _) => drop_not_null(&mut table, position)?,

            (ColumnChange::AddIdentity(_), _) if !column.not_null => {
                return Err(wrong_state("must be declared NOT NULL before identity can be added"));
            }
            (ColumnChange::AddIdentity(_), Some(Generation::Identity { .. })) => {
                return Err(wrong_state("is already an identity column"));
            }
            (ColumnChange::AddIdentity(_), _) if column.default.is_some() => {
                return Err(wrong_state("already has a default value"));
            }
            (ColumnChange::AddIdentity(identity), _) => {
                self.add_identity(&mut table, position, identity)?
            }
            (
                ColumnChange::SetIdentity(options),
                Some(Generation::Identity { sequence, always }),
            ) => {
                let always = options.always.unwrap_or(always);
                column.generation = Some(Generation::Identity { sequence, always });
                self.catalog.lock_table(sequence, Alteration::SEQUENCE_LOCK)?;
                self.alter_sequence(sequence, options)?;
            }
            (ColumnChange::DropIdentity { .. }, Some(Generation::Identity { sequence, .. })) => {
                column.generation = None;
                self.catalog.put_table(&table)?;
                return self.drop_objects(&[Dependency::Table(sequence)], false);
            }
            (ColumnChange::SetIdentity(_), _) => {
                return Err(wrong_state("is not an identity column"));
            }
            (ColumnChange::DropIdentity { if_exists }, _) => {
                return self.skip_if(*if_exists, wrong_state("is not an identity column"));
            }

            (ColumnChange::SetExpression(sql), Some(Generation::Expression { .. })) => {
                self.set_default(&mut table, position, sql)?;
                self.regenerate(&mut table, position)?;
                self.catalog.put_table(&table)?;
                return self.revalidate(&table, &[position]);
            }
            (
                ColumnChange::DropExpression { .. },
                Some(Generation::Expression { is_virtual: true }),
            ) => {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "ALTER TABLE / DROP EXPRESSION is not supported for virtual generated columns"
                )
            }
            (ColumnChange::DropExpression { .. }, Some(Generation::Expression { .. })) => {
                column.generation = None;
                column.default = None;
            }
            (ColumnChange::SetExpression(_), _) => {
                return Err(wrong_state("is not a generated column"));
            }
            (ColumnChange::DropExpression { if_exists }, _) => {
                return self.skip_if(*if_exists, wrong_state("is not a generated column"));
            }
        }
        self.catalog.put_table(&table)
    }
}

pub(super) fn drop_not_null(table: &mut Relation, position: usize) -> Result<()> {
    let name = &table.columns[position].name;
    if table.columns[position].identity_sequence().is_some() {
        bail!(
            SYNTAX_ERROR,
            "column \"{name}\" of relation \"{}\" is an identity column",
            table.name
        );
    }
    if table.primary_key().is_some_and(|key| key.positions().any(|at| at == position)) {
        bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" is in a primary key");
    }
    table.columns[position].not_null = false;
    table.constraints.retain(
        |constraint| !matches!(constraint.kind, ConstraintKind::NotNull(at) if at == position),
    );
    Ok(())
}

/// Finds a column that can be altered.
pub(super) fn own_column(table: &Relation, name: &str) -> Result<usize> {
    if table.has_rows() && is_system_column(name) {
        bail!(FEATURE_NOT_SUPPORTED, "cannot alter system column \"{name}\"");
    }
    table.column(name)
}
