//! Keeping what other engines see of a lake table in step with its columns' types.

use std::sync::Arc;

use tarn_catalog::{Oid, Relation};
use tarn_mvcc::LockMode;
use tarn_plan::Program;
use tarn_types::{Result, Type, Value};

use super::DdlExecutor;
use crate::table::{RowId, access_method};

/// Makes the columns of a new lake table decimals, where its query gives them one scale.
pub(super) fn declare_decimals(table: &mut Relation, query: &Program) {
    let Some(spec) = &mut table.lake else { return };
    for (position, scale) in query.numeric_scales().into_iter().enumerate() {
        if let Some(scale) = scale.filter(|_| table.columns[position].typmod < 0) {
            spec.types.insert(position, format!("decimal(38,{scale})"));
        }
    }
}

impl DdlExecutor<'_> {
    /// Shows a type's new names in the lake's catalog. Returns the lake tables that hold the type.
    pub(super) fn republish_lake_holders(self, ty: Oid) -> Result<Vec<Arc<Relation>>> {
        let mut tables = Vec::new();
        for holder in self.holders(ty, LockMode::AccessShare)?.tables {
            if holder.is_lake()
                && self.catalog.lock_table(holder.oid, LockMode::AccessExclusive)?.is_some()
            {
                let table = self.catalog.table_for_update(holder.oid)?;
                self.catalog.put_table(&table)?;
                tables.push(Arc::new(table));
            }
        }
        Ok(tables)
    }

    /// Writes again the lake's rows that have a renamed label. Tarn reads the label's sort key, but
    /// other engines read its text.
    pub(super) fn relabel_lake_rows(self, enumeration: Oid, sort_key: i64) -> Result<()> {
        let label = Label { enumeration, sort_key };
        for table in self.republish_lake_holders(enumeration)? {
            self.require_unused("ALTER TYPE", table.oid, &table.name)?;
            let view = self.context.transaction.newest_view();
            let positions = Vec::from_iter(table.live_columns().map(|(position, _)| position));
            let mut scan =
                self.context.lake()?.scan(self.context.host(&view)?, &table, &positions, &[])?;
            let mut writer = access_method(&table).writer(self.context, &view, &table)?;
            let mut evaluator = self.evaluator(&table)?;
            let mut values = vec![Value::Null; table.columns.len()];
            while let Some(batch) = scan.advance()? {
                for (at, &row) in batch.rows.iter().enumerate() {
                    for (&position, column) in positions.iter().zip(&batch.columns) {
                        values[position] = column[at].clone();
                    }
                    if table
                        .columns
                        .iter()
                        .zip(&values)
                        .any(|(column, value)| label.is_in(column.ty, value))
                    {
                        writer.update(&mut evaluator, RowId(row), &values, &values)?;
                    }
                }
            }
            writer.finish()?;
        }
        Ok(())
    }
}

struct Label {
    enumeration: Oid,
    sort_key: i64,
}

impl Label {
    fn is_in(&self, ty: Type, value: &Value) -> bool {
        match value {
            Value::Int(key) => ty.oid() == self.enumeration.0 && *key == self.sort_key,
            Value::Array(array) => array
                .elements()
                .iter()
                .any(|element| self.is_in(ty.element().unwrap_or(ty), element)),
            Value::Record(record) => record
                .iter_as(ty)
                .is_ok_and(|mut fields| fields.any(|(field, value)| self.is_in(field.ty, value))),
            _ => false,
        }
    }
}
