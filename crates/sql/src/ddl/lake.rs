//! Where the DDL of a lake table differs from that of a row table.

use std::sync::Arc;

use tarn_bind::NewRelation;
use tarn_catalog::{Access, Attribute, MAIN_SCHEMA, Oid, Privileges, Relation, Schema};
use tarn_plan::{Expr, Op, Slot};
use tarn_types::{Result, Type, Value, Volatility, err, row};

use super::DdlExecutor;
use crate::exec::Execution;
use crate::transaction::Context;

pub(crate) fn add_lake_schema(context: &Arc<Context>, name: &str) -> Result<()> {
    let executor = DdlExecutor::new(context, &[]);
    executor.add_schema(name, executor.lake_schema_access()?, false)
}

/// Returns a column's default if it is always the same. A default that cannot be computed gives
/// `None`: as in any table, it is an error only when it is used.
pub(crate) fn constant_default(
    context: &Context,
    table: &Relation,
    column: &Attribute,
) -> Result<Option<Value>> {
    if column.default.is_none() || column.generation.is_some() {
        return Ok(None);
    }
    let default = tarn_bind::default_expr(context, column)?;
    // A user's function can be replaced, and must not run as whoever alters or copies the table.
    if default.calls_sql()
        || !default.parts().all(|part| part.own_volatility() == Volatility::Immutable)
    {
        return Ok(None);
    }
    let view = context.transaction.newest_view();
    let program = tarn_bind::row_program(context, table)?;
    let value =
        Execution::new(context.shared()?, view, program, Vec::new()).eval_for_row(&default, &[]);
    context.check().map(|()| value.ok())
}

impl DdlExecutor<'_> {
    pub(super) fn provide_main_schema(self, new: &NewRelation) -> Result<()> {
        let is_meant = new.lake.is_some() && new.name.schema.as_deref() == Some(MAIN_SCHEMA);
        if is_meant && self.catalog.find_schema(MAIN_SCHEMA)?.is_none() {
            // If another transaction gets there first, its schema will do.
            self.catalog.add_schema(&Schema::new(
                self.catalog.new_oid()?,
                MAIN_SCHEMA,
                self.lake_schema_access()?,
            ))?;
        }
        Ok(())
    }

    /// Returns the owner and the grants of a new lake schema. Anyone can look in such a schema, so
    /// that a grant on a table is enough to use the table.
    pub(super) fn lake_schema_access(self) -> Result<Access> {
        if !self.context.auth().authority()?.includes(Oid::METASTORE_ADMIN) {
            self.context.auth().require_in_database(Privileges::CREATE)?;
        }
        Ok(Access::of_open_schema(self.context.auth().use_role(self.context.auth().role())?))
    }

    /// Makes a new table a lake table, if the statement asks for that. The table must have its
    /// columns.
    pub(super) fn choose_method(self, new: &NewRelation, table: &mut Relation) -> Result<()> {
        if let Some(options) = &new.lake {
            table.lake =
                Some(self.context.lake()?.specify(&self.context.newest_host()?, table, options)?);
        }
        Ok(())
    }

    /// Takes the place of a rewrite. Files never change, so either they must be readable with the
    /// new types, or the table must be empty.
    pub(super) fn convert_lake_table(
        self,
        old: &Relation,
        table: &mut Relation,
        changes: &[(usize, Expr)],
    ) -> Result<()> {
        let lake = self.context.lake()?;
        lake.validate(table)?;
        let mut is_readable = true;
        for (position, conversion) in changes {
            let new = &table.columns[*position];
            is_readable &= lake.can_widen(old, *position, new)?
                && is_plain_cast(conversion, *position, old.columns[*position].ty, new);
        }
        if is_readable {
            let mut evaluator = self.evaluator(old)?;
            let missing: Vec<_> =
                old.columns.iter().map(|column| column.missing_value()).collect::<Result<_>>()?;
            for (position, conversion) in changes {
                let stored = &mut table.columns[*position].missing;
                stored.clear();
                row::encode(&[evaluator.eval(conversion, &missing)?], stored);
            }
            return Ok(());
        }
        if !self.is_empty(old)? {
            return Err(err!(FEATURE_NOT_SUPPORTED, "cannot rewrite lake table \"{}\"", table.name)
                .with_detail("Unless it is empty, a type can only widen, and a new column's default must not be volatile."));
        }
        table.rewrites += 1;
        table.columns.iter_mut().for_each(|column| column.missing.clear());
        lake.truncate(&self.context.newest_host()?, old)
    }
}

/// Returns whether a conversion goes straight to the new type. Any other type on the way may change
/// values.
fn is_plain_cast(conversion: &Expr, position: usize, old: Type, new: &Attribute) -> bool {
    let is_straight = match conversion.op {
        Op::Cast(_, types) => types == [old, new.ty],
        Op::Fit { ty, typmod, .. } => (ty, typmod) == (new.ty, new.typmod),
        _ => return conversion.as_slot() == Some(Slot(position)),
    };
    is_straight && is_plain_cast(&conversion.args[0], position, old, new)
}
