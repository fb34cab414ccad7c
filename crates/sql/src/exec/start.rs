//! Starting a prepared statement: its view, and the plan that suits that view.

use std::sync::Arc;
use tarn_catalog::partitions_changed;
use tarn_mvcc::{LockMode, Wait};
use tarn_types::SqlState;
use tarn_types::err;

use tarn_bind::Bound;
use tarn_catalog::{IntoSql, Storage};
use tarn_mvcc::View;
use tarn_plan::Program;
use tarn_types::{Error, Result, Value, bail};

use super::Execution;
use crate::transaction::{Context, Prepared};

/// Bounds the times that a statement takes its view again, while definitions keep changing.
const RETRIES_MAX: usize = 3;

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
            (None, write) if !bound.partitions.is_empty() => {
                return self.start_on_partitions(bound, context, parameters, write.is_some());
            }
            (None, write) => context.transaction.view(write.is_some()).sql()?,
            (Some(view), None) => view,
            (Some(_), Some(write)) => {
                bail!(FEATURE_NOT_SUPPORTED, "{write} is not allowed in a non-volatile function")
            }
        };
        self.start_in(view, bound, context, parameters)
    }

    /// A partition that only this run's plan needs is locked after the view is taken. At Read
    /// Committed, the view is therefore taken again if a definition has changed meanwhile.
    fn start_on_partitions(
        &self,
        bound: &Bound,
        context: &Arc<Context>,
        parameters: Vec<Value>,
        writes: bool,
    ) -> Result<Execution> {
        let new_view = || context.transaction.view(writes).sql();
        let mut view = new_view()?;
        // The arguments of `tarn.as_of` must not run twice.
        for _ in (0..RETRIES_MAX).take_while(|_| !bound.reads_past) {
            let started = self.start_in(view.clone(), bound, context, parameters.clone());
            let is_final =
                started.as_ref().is_err_and(|error| error.code != SqlState::SERIALIZATION_FAILURE);
            if is_final || view.is_repeatable() || context.catalog().is_seen_by(&view) {
                return started;
            }
            view = new_view()?;
        }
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
            || !reads_same_partitions(bound, &view, context)?
            || !reads_newest_storage(bound, &view, context)?
        {
            let bound = self.bind(context, Some((&view, &parameters)))?;
            keep_partitions(&bound, &view, context)?;
            program = runnable(&bound)?;
        } else {
            keep_partitions(bound, &view, context)?;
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

fn reads_same_partitions(bound: &Bound, view: &View, context: &Context) -> Result<bool> {
    for (table, assumed) in &bound.partitions {
        let seen = context.catalog().partitions_seen_by(view, table)?;
        if !Arc::ptr_eq(&seen, assumed) && seen != *assumed {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Keeps ATTACH away from the tables that a Serializable writer reads. Its reads would not conflict
/// with the writes to a partition that it does not know of.
fn keep_partitions(bound: &Bound, view: &View, context: &Context) -> Result<()> {
    if bound.partitions.is_empty() || !view.is_serializable() || context.mode().read_only {
        return Ok(());
    }
    for (table, seen) in &bound.partitions {
        context.catalog().lock_oid(table.partitions_lock(), LockMode::AccessShare, Wait::Block)?;
        let newest = context.catalog().partitions(table)?;
        if !Arc::ptr_eq(&newest, seen) && newest != *seen {
            return Err(partitions_changed(table));
        }
    }
    Ok(())
}
