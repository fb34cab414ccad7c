//! Binding all that firing a relation's triggers calls and evaluates.

use std::sync::Arc;

use tarn_catalog::{Catalog, Function, Oid, Relation, Trigger, TriggerFunction};
use tarn_plan::{BoundTrigger, BoundTriggers, Program, TransitionNames};
use tarn_types::{Error, Result};

use super::row_expr::{ExprPurpose, row_expr};
use crate::env::BinderEnv;

pub fn bind_triggers(env: &dyn BinderEnv, table: &Arc<Relation>) -> Result<BoundTriggers> {
    let bind = |trigger: &Trigger| {
        let function = match trigger.function {
            TriggerFunction::User(oid) => Some(shared_function(env.catalog(), oid)?),
            TriggerFunction::BuiltIn(_) => None,
        };
        let bind = |source| row_expr(env, table, source, ExprPurpose::TriggerCondition);
        let condition = trigger.condition.as_ref().map(bind).transpose()?;
        let (old, new) = (trigger.old_table.clone(), trigger.new_table.clone());
        let transition = (old.is_some() || new.is_some()).then(|| {
            Arc::new(TransitionNames { trigger: trigger.oid, table: table.clone(), old, new })
        });
        Ok(BoundTrigger { function, condition, transition })
    };
    Ok(BoundTriggers {
        triggers: table.triggers.iter().map(bind).collect::<Result<_>>()?,
        program: Arc::new(Program::of_slots(2 * table.columns.len() + 2)),
    })
}

/// Returns the catalog's own copy of a function, by whose address its plans are kept.
fn shared_function(catalog: Catalog, oid: Oid) -> Result<Arc<Function>> {
    let lost = || Error::internal(format!("a trigger's function {oid} is missing"));
    let function = catalog.function(oid)?.ok_or_else(lost)?;
    catalog.callable(oid, function.schema, &function.name)?.ok_or_else(lost)
}
