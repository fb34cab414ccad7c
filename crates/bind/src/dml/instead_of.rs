//! Writing to a view whose INSTEAD OF triggers do the work.
//!
//! The view stands where a table would. It has a table's slots, which its query fills.

use std::sync::Arc;

use tarn_catalog::{Relation, Storage, TriggerEvent};
use tarn_mvcc::LockMode;
use tarn_plan::{Expr, Label, Plan, SystemColumn, TableUse, When};
use tarn_types::{Result, Type, err};

use crate::binder::{Binder, FromItem, Selected};

/// Returns whether a view's triggers handle a statement that does `events`.
pub(super) fn is_handled_by_triggers(view: &Relation, events: &[TriggerEvent]) -> Result<bool> {
    let handled = events.iter().filter(|&&event| view.has_instead_of(event)).count();
    if handled == 0 || handled == events.len() {
        return Ok(handled > 0);
    }
    Err(err!(FEATURE_NOT_SUPPORTED, "cannot merge into view \"{}\"", view.name).with_detail(
        "MERGE is not supported for views with INSTEAD OF triggers for some actions but not all.",
    ))
}

impl Binder<'_> {
    pub(super) fn use_view(
        &mut self,
        view: &Arc<Relation>,
        mode: LockMode,
        alias: &str,
    ) -> Result<(TableUse, FromItem)> {
        let source = TableUse {
            has_partitions: false,
            table: view.clone(),
            storage: Storage::newest(view),
            when: When::Now,
            first: self.next_slot(),
            alias: alias.into(),
        };
        let columns = self.columns_of(view, alias).columns;
        self.draft.labels.resize(self.draft.labels.len() + SystemColumn::COUNT, Label::default());
        Ok((source, self.view_relation(view, mode, alias, &columns)?))
    }

    /// Returns a plan that puts each of the view's rows in its slots.
    pub(super) fn rows_of_view(&mut self, source: &TableUse) -> Result<Plan> {
        let Selected { plan, targets } = self.view_query(&source.table)?;
        let mut values: Vec<_> =
            source.slots().zip(targets.into_iter().map(|target| target.expr)).collect();
        // MERGE and RETURNING tell by these whether there is a row.
        values.push((source.system(SystemColumn::RowId), Expr::constant(0, Type::INT8)));
        let table_oid = Expr::constant(source.table.oid, Type::OID);
        values.push((source.system(SystemColumn::TableOid), table_oid));
        Ok(plan.compute(values))
    }
}
