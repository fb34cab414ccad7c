//! Starting a prepared statement: its view, and the plan that suits that view.

use std::sync::Arc;
use tarn_types::err;

use tarn_bind::Bound;
use tarn_catalog::{IntoSql, Storage};
use tarn_mvcc::View;
use tarn_plan::Program;
use tarn_types::{Error, Result, Value, bail};

use super::Execution;
use crate::transaction::{Context, Prepared};

impl Prepared {
    /// Starts the program that [`bound`](Self::bound) has just returned. The run is a new command,
    /// unless it is given a view to share.
    pub fn start(
        &self,
        bound: &Bound,
        context: &Arc<Context>,
        parameters: Vec<Value>,
        view: Option<View>,
    ) -> Result<Execution> {
        let program = program_of(bound)?;
        if let Some(write) = program.write().filter(|_| !bound.writes_only_temporary_tables()) {
            context.require_writable(write)?;
        }
        let view = match (view, program.write()) {
            (None, write) => context.transaction.view(write.is_some()).sql()?,
            (Some(view), None) => view,
            (Some(_), Some(write)) => {
                bail!(FEATURE_NOT_SUPPORTED, "{write} is not allowed in a non-volatile function")
            }
        };
        self.start_in(view, bound, context, parameters)
    }

    /// Starts the program in any view. The caller must make sure that the program may write what it
    /// writes.
    pub fn start_in(
        &self,
        view: View,
        bound: &Bound,
        context: &Arc<Context>,
        parameters: Vec<Value>,
    ) -> Result<Execution> {
        let mut program = runnable(bound)?;
        if bound.binds_each_run
            || program.wants_arguments
            || !reads_newest_storage(bound, &view, context)?
        {
            program = runnable(&self.bind(context, Some((&view, &parameters)))?)?;
        }
        if view.is_recorded() && program.impurity().is_some() {
            view.mark_uncacheable();
        }
        Ok(Execution::new(context.clone(), view, program, parameters))
    }
}

fn runnable(bound: &Bound) -> Result<Arc<Program>> {
    let Some(view) = &bound.unpopulated else { return program_of(bound) };
    let error = err!(
        OBJECT_NOT_IN_PREREQUISITE_STATE,
        "materialized view \"{}\" has not been populated",
        view.name
    );
    Err(error.with_hint("Use the REFRESH MATERIALIZED VIEW command."))
}

fn program_of(bound: &Bound) -> Result<Arc<Program>> {
    bound.command.program().cloned().ok_or_else(|| Error::internal("the statement has no program"))
}

/// Returns whether the view can read the tables as their newest definitions describe them, which
/// is what every cached plan assumes.
fn reads_newest_storage(bound: &Bound, view: &View, context: &Context) -> Result<bool> {
    let sees_catalog = !context.catalog_state.has_changed()
        && context.catalog().version().commit <= view.snapshot().commit();
    for (table, _) in &bound.tables {
        let is_newest = if sees_catalog {
            let is_shadowed = |space| context.transaction.has_shadowed(space);
            !(view.is_repeatable() && table.spaces().any(is_shadowed))
        } else {
            Storage::seen_by(view, table, context.catalog())? == Storage::newest(table)
        };
        if !is_newest {
            return Ok(false);
        }
    }
    Ok(true)
}
