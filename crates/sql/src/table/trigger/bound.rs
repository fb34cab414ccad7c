//! The functions and conditions of a relation's triggers, once they are looked up and bound.

use std::sync::Arc;

use tarn_bind::ExprPurpose;
use tarn_catalog::{Function, Relation, Trigger, TriggerEvent, TriggerFunction};
use tarn_plan::{Expr, Program, check_stack};
use tarn_types::{Error, Result, Value};

use super::built_in::{BUILT_IN_TRIGGERS, TriggerBody};
use super::{Images, TransitionTables};
use crate::exec::{Execution, TriggerCall, call_trigger};
use crate::table::integrity;
use crate::transaction::Context;

pub(crate) struct BoundTriggers {
    /// In the order of the relation's triggers.
    triggers: Vec<BoundTrigger>,
    /// Has the slots of OLD and NEW.
    pub(super) program: Arc<Program>,
}

struct BoundTrigger {
    callee: Callee,
    condition: Option<Expr>,
}

enum Callee {
    User(Arc<Function>),
    BuiltIn(TriggerBody),
}

impl BoundTriggers {
    pub(super) fn new(context: &Context, table: &Relation) -> Result<Arc<BoundTriggers>> {
        let bind = |trigger: &Trigger| {
            let lost = || Error::internal(format!("trigger {} has no function", trigger.name));
            let condition = trigger.condition.as_ref().map(|source| {
                tarn_bind::row_expr(context, table, source, ExprPurpose::TriggerCondition)
            });
            Ok(BoundTrigger {
                callee: find_callee(context, &trigger.function)?.ok_or_else(lost)?,
                condition: condition.transpose()?,
            })
        };
        Ok(Arc::new(BoundTriggers {
            triggers: table.triggers.iter().map(bind).collect::<Result<_>>()?,
            program: Arc::new(Program::of_slots(2 * table.columns.len())),
        }))
    }

    /// Tests the WHEN condition of the trigger at `position`.
    pub(super) fn admits(
        &self,
        position: usize,
        images: Images,
        execution: &mut Execution,
    ) -> Result<bool> {
        let Some(condition) = &self.triggers[position].condition else { return Ok(true) };
        execution.holds_for_images(condition, images.old, images.new)
    }

    /// Runs the trigger at `position`, and returns the row that it returns.
    pub(super) fn call(
        &self,
        context: &Arc<Context>,
        table: &Arc<Relation>,
        position: usize,
        event: TriggerEvent,
        Images { old, new }: Images,
        transition: Option<Arc<TransitionTables>>,
    ) -> Result<Option<Vec<Value>>> {
        check_stack()?;
        context.check()?;
        let trigger = &table.triggers[position];
        let call = TriggerCall {
            name: &trigger.name,
            when: trigger.timing.keywords(),
            level: if trigger.is_per_row { "ROW" } else { "STATEMENT" },
            operation: event.keyword(),
            arguments: &trigger.arguments,
            relation: table,
            old,
            new,
        };
        integrity::while_firing(context, table.oid, transition, || {
            match &self.triggers[position].callee {
                Callee::User(function) => call_trigger(context, function, &call),
                Callee::BuiltIn(body) => body(context, &call),
            }
        })
    }
}

fn find_callee(context: &Context, function: &TriggerFunction) -> Result<Option<Callee>> {
    let catalog = context.catalog();
    Ok(match function {
        TriggerFunction::BuiltIn(name) => BUILT_IN_TRIGGERS
            .iter()
            .find(|(own, _)| own == name)
            .map(|&(_, body)| Callee::BuiltIn(body)),
        &TriggerFunction::User(oid) => {
            let Some(function) = catalog.function(oid)? else { return Ok(None) };
            // The plans of a function are kept by the address of the catalog's own copy.
            let overloads = catalog.overloads(function.schema, &function.name)?;
            overloads.iter().find(|overload| overload.oid == oid).cloned().map(Callee::User)
        }
    })
}
