//! The transition tables that a trigger's function can read.

use std::sync::Arc;

use pg_query::protobuf as ast;
use tarn_catalog::Relation;
use tarn_plan::{Plan, Slot, Step, TransitionScan};

use crate::binder::{Binder, FromItem, NameResolution};

impl Binder<'_> {
    /// If a name means a transition table, returns the trigger's table and whether it means the new rows.
    pub(crate) fn transition_table(&self, name: &ast::RangeVar) -> Option<(Arc<Relation>, bool)> {
        let names = self.signature.transition.as_ref()?;
        let is = |own: &Option<String>| own.as_ref() == Some(&name.relname);
        let is_meant = name.schemaname.is_empty()
            && matches!(self.names, NameResolution::Current)
            && (is(&names.old) || is(&names.new));
        is_meant.then(|| (names.table.clone(), is(&names.new)))
    }

    pub(super) fn transition_scan(
        &mut self,
        name: &ast::RangeVar,
        alias: &str,
    ) -> Option<(Plan, FromItem)> {
        let (table, is_new) = self.transition_table(name)?;
        let first = self.next_slot().0;
        let item = self.columns_of(&table, alias);
        let slots = (first..self.next_slot().0).map(Slot).collect();
        let scan =
            TransitionScan { name: name.relname.as_str().into(), table: table.oid, is_new, slots };
        Some((Plan::leaf(Step::TransitionScan(Arc::new(scan))), item))
    }
}
