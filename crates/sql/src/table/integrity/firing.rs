//! The triggers that are running.

use std::sync::Arc;

use tarn_catalog::Oid;

use super::{PendingChecks, checks};
use crate::table::trigger::TransitionTables;
use crate::transaction::Context;

pub(super) struct Firing {
    table: Oid,
    transition: Option<Arc<TransitionTables>>,
}

/// Runs a trigger of a table.
pub(crate) fn while_firing<T>(
    context: &Context,
    table: Oid,
    transition: Option<Arc<TransitionTables>>,
    run: impl FnOnce() -> T,
) -> T {
    checks(context).firing.push(Firing { table, transition });
    let outcome = run();
    checks(context).firing.pop();
    outcome
}

pub(crate) fn trigger_depth(context: &Context) -> usize {
    inspect(context, <[Firing]>::len)
}

pub(crate) fn is_firing_on(context: &Context, table: Oid) -> bool {
    inspect(context, |all| all.iter().any(|firing| firing.table == table))
}

/// Returns those of the innermost trigger.
pub(crate) fn transition_tables(context: &Context) -> Option<Arc<TransitionTables>> {
    inspect(context, |all| all.last()?.transition.clone())
}

fn inspect<T>(context: &Context, look: impl FnOnce(&[Firing]) -> T) -> T {
    match context.joined::<PendingChecks>() {
        Some(pending) => look(&pending.0.lock().firing),
        None => look(&[]),
    }
}
