//! One call of one trigger.

use std::sync::Arc;
use tarn_mvcc::View;

use tarn_catalog::{Relation, TriggerEvent, TriggerFunction};
use tarn_plan::{BoundTriggers, check_stack};
use tarn_types::{Error, Result, Value};

use super::built_in::BUILT_IN_TRIGGERS;
use super::{Images, TransitionTables};
use crate::exec::{TriggerCall, call_trigger};
use crate::table::integrity;
use crate::transaction::Context;

/// What a trigger is called for.
pub(super) struct Occasion<'a> {
    pub table: &'a Arc<Relation>,
    pub bound: &'a BoundTriggers,
    pub event: TriggerEvent,
    /// The positions of the columns that an UPDATE assigns to. Only a BEFORE trigger is told.
    pub assigned: &'a [usize],
    pub images: Images<'a>,
    pub transition: Option<Arc<TransitionTables>>,
    pub view: Option<&'a View>,
}

impl Occasion<'_> {
    /// Runs the table's trigger at `position`, and returns the row that it returns.
    pub fn call(self, context: &Arc<Context>, position: usize) -> Result<Option<Vec<Value>>> {
        check_stack()?;
        context.check()?;
        let trigger = &self.table.triggers[position];
        let call = TriggerCall {
            name: &trigger.name,
            when: trigger.timing.keywords(),
            level: if trigger.is_per_row { "ROW" } else { "STATEMENT" },
            operation: self.event.keyword(),
            arguments: &trigger.arguments,
            relation: self.table,
            view: self.view,
            old: self.images.old,
            new: self.images.new,
            transition: self.bound.triggers[position].transition.as_ref(),
        };
        if let Some(function) = &self.bound.triggers[position].function {
            let run = || call_trigger(context, function, &call);
            return integrity::while_firing(context, self.table.oid, self.transition, run);
        }
        let is_meant =
            |name: &str| matches!(&trigger.function, TriggerFunction::BuiltIn(own) if own == name);
        match BUILT_IN_TRIGGERS.iter().find(|(name, _)| is_meant(name)) {
            Some((_, body)) => body(context, &call, self.assigned),
            None => Err(Error::internal(format!("trigger {} has no function", trigger.name))),
        }
    }
}
