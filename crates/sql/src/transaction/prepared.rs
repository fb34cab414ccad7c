//! A parsed statement and its plan. The plan lasts while the catalog, the roles and the settings
//! stay the same.

use std::borrow::Cow;
use std::sync::Arc;
use tarn_catalog::RelationKind;
use tarn_types::bail;

use parking_lot::Mutex;
use tarn_bind::{Bound, Command, Signature, Statement};
use tarn_catalog::{CatalogVersion, IntoSql, Oid, Transient};
use tarn_mvcc::{CommitSeq, Isolation, View, Wait};
use tarn_plan::{Column, formats_are_overridden};
use tarn_types::{Error, Result, SqlState, Type, Value};

use super::Context;
use crate::cluster::Connection;
use crate::lake::Urgency;

pub(crate) struct Prepared {
    pub statement: Statement,
    signature: Signature,
    pub parameter_types: Vec<Type>,
    pub columns: Option<Arc<[Column]>>,
    cached: Mutex<(Validity, Arc<Bound>)>,
    memory: Transient,
}

/// Everything that binding depends on. A cached plan is valid while this stays the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Validity {
    catalog: CatalogVersion,
    /// When the transaction reads the past, the version of today's catalog, whose privileges count.
    today: Option<CatalogVersion>,
    roles: (CommitSeq, u64),
    role: Oid,
    distrusts_path: bool,
    overrides_formats: bool,
    settings: u64,
    lake_past: Option<u64>,
}

impl Validity {
    pub fn now(context: &Context) -> Validity {
        let settings = context.connection.settings.lock().plan_version();
        Validity {
            catalog: context.catalog().plan_version(),
            today: context.point().past().map(|_| context.catalog().today().version()),
            roles: context.auth().roles_version(),
            role: context.auth().role(),
            distrusts_path: context.auth().distrusts_path(),
            overrides_formats: formats_are_overridden(),
            settings,
            lake_past: context.point().lake_past().map(|past| past.0),
        }
    }
}

impl Prepared {
    pub fn new(
        context: &Context,
        statement: Statement,
        mut signature: Signature,
    ) -> Result<Prepared> {
        fix_snapshot(context, &statement)?;
        let given = context.shares_lake().then(|| signature.clone());
        let mut validity = Validity::now(context);
        let mut bound = tarn_bind::bind(context, &statement, &mut signature, None);
        if let Some(given) = given {
            // Another node may have made or changed a table that the statement names.
            follow_lake(context, &statement, bound.as_ref().ok())?;
            if validity != Validity::now(context) {
                validity = Validity::now(context);
                signature = given;
                bound = tarn_bind::bind(context, &statement, &mut signature, None);
                follow_lake(context, &statement, bound.as_ref().ok())?;
            }
        }
        let bound = bound?;
        check_views(context, &bound)?;
        Ok(Prepared {
            parameter_types: signature.parameter_types()?,
            columns: bound.columns.clone(),
            cached: Mutex::new((validity, Arc::new(bound))),
            statement,
            signature,
            memory: Transient::default(),
        })
    }

    /// Frees the parse tree where possible, for a statement that will be kept beyond this run.
    pub fn compacted(mut self) -> Prepared {
        let bound = self.last_bound();
        if matches!(&bound.command, Command::Query(program) if !program.wants_arguments)
            && !bound.binds_each_run
        {
            self.statement.shed_tree();
        }
        self
    }

    /// Compacts the statement for a cache that has no size limit of its own. If what is left is
    /// large, it counts against the session's memory.
    pub fn cached(self, connection: &Connection) -> Result<Prepared> {
        let mut prepared = self.compacted();
        prepared.memory.add(prepared.bytes(), "the plans of functions", &connection.memory)?;
        Ok(prepared)
    }

    /// Returns the types of the parameters as they are defined now.
    pub fn current_parameter_types(&self, context: &Context) -> Result<Cow<'_, [Type]>> {
        match self.parameter_types.iter().all(|ty| ty.is_built_in()) {
            true => Ok(Cow::Borrowed(&self.parameter_types)),
            false => {
                self.parameter_types.iter().map(|&ty| context.catalog().refreshed(ty)).collect()
            }
        }
    }

    /// Returns about how much memory the statement and its plan take.
    pub fn bytes(&self) -> usize {
        self.statement.bytes
            + self.last_bound().command.program().map_or(0, |program| program.bytes())
    }

    /// Returns the statement as it was last bound. The result is fit to run only straight after
    /// `new` or a successful `is_current`.
    pub fn last_bound(&self) -> Arc<Bound> {
        self.cached.lock().1.clone()
    }

    /// Takes the statement's table locks and returns it bound to the newest definitions.
    pub fn bound(&self, context: &Context) -> Result<Arc<Bound>> {
        let (validity, bound) = self.lock_tables(context)?;
        // The validity is read only now, since the definitions may have changed during a lock wait.
        let now = Validity::now(context);

        if validity == now && !is_outgrown(&bound, context)? {
            return Ok(bound);
        }
        let bound = Arc::new(self.bind(context, None)?);
        *self.cached.lock() = (now, bound.clone());
        Ok(bound)
    }

    /// Like [`is_current`](Self::is_current), but a plan that its tables have outgrown is not fit.
    pub fn is_fit(&self, context: &Context) -> Result<bool> {
        let (validity, bound) = self.lock_tables(context)?;
        Ok(validity == Validity::now(context) && !is_outgrown(&bound, context)?)
    }

    pub fn validity(&self) -> Validity {
        self.cached.lock().0
    }

    /// Takes the statement's table locks, and returns whether the cached plan is still valid.
    pub fn is_current(&self, context: &Context) -> Result<bool> {
        Ok(self.lock_tables(context)?.0 == Validity::now(context))
    }

    fn lock_tables(&self, context: &Context) -> Result<(Validity, Arc<Bound>)> {
        fix_snapshot(context, &self.statement)?;
        let (validity, bound) = self.cached.lock().clone();
        for (table, mode) in &bound.tables {
            context.catalog().lock_oid(table.oid, *mode, Wait::Block)?;
        }
        if context.shares_lake() {
            follow_lake(context, &self.statement, Some(&bound))?;
        }
        Ok((validity, bound))
    }

    /// Binds the statement again. If `run` gives a view and parameters, the result is valid for
    /// that run only.
    pub fn bind(&self, context: &Context, run: Option<(&View, &[Value])>) -> Result<Bound> {
        let view = run.map(|(view, _)| view);
        let mut signature = self.signature.clone();
        signature.refresh(context.catalog())?;
        if run.is_some() {
            signature = signature.executed();
        }
        signature.arguments = run.map(|(_, parameters)| parameters.to_vec());
        let bound = tarn_bind::bind(context, &self.statement, &mut signature, view)?;
        check_views(context, &bound)?;
        let shape = |columns: &Option<Arc<[Column]>>| -> Option<Vec<_>> {
            Some(
                columns
                    .as_ref()?
                    .iter()
                    .map(|column| (column.name.clone(), column.ty.oid(), column.typmod))
                    .collect(),
            )
        };
        if shape(&bound.columns) != shape(&self.columns) {
            return Err(result_type_changed());
        }
        Ok(bound)
    }
}

fn is_outgrown(bound: &Bound, context: &Context) -> Result<bool> {
    bound.command.program().map_or(Ok(false), |program| program.is_outgrown(context))
}

/// As in PostgreSQL, a transaction with a single snapshot takes it before its first statement waits
/// for any lock. A Read Committed statement takes its snapshot after the waits.
fn fix_snapshot(context: &Context, statement: &Statement) -> Result<()> {
    if statement.needs_snapshot()
        && context.mode().isolation > Isolation::ReadCommitted
        && !context.transaction.has_snapshot()
    {
        context.follow_lake(Urgency::Optional)?;
        context.transaction.view(false).sql()?;
    }
    Ok(())
}

/// Catches up with a shared lake as far as a statement needs. A statement that uses only row tables
/// has no need of the catalog server.
fn follow_lake(context: &Context, statement: &Statement, bound: Option<&Bound>) -> Result<()> {
    if bound.is_some_and(|bound| bound.tables.iter().any(|(table, _)| table.is_lake())) {
        return context.follow_lake(Urgency::Needed);
    }
    let program = bound.and_then(|bound| bound.command.program());
    if statement.needs_snapshot()
        && context.mode().isolation == Isolation::ReadCommitted
        && program.is_none_or(|program| program.may_look_beyond_its_tables())
    {
        context.follow_lake(Urgency::Optional)?;
    }
    Ok(())
}

/// pg_dump restricts views, so that a table which turns into one cannot run its owner's code.
fn check_views(context: &Context, bound: &Bound) -> Result<()> {
    let is_restricted = || {
        context
            .connection
            .settings
            .lock()
            .restrict_nonsystem_relation_kind()
            .iter()
            .any(|kind| kind == "view")
    };
    match bound.tables.iter().find(|(table, _)| table.kind() == RelationKind::View) {
        Some((view, _)) if bound.command.program().is_some() && is_restricted() => bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "access to non-system view \"{}\" is restricted",
            view.name
        ),
        _ => Ok(()),
    }
}

/// Drivers know this error by its routine, and prepare the statement again.
pub(crate) fn result_type_changed() -> Error {
    Error::new(SqlState::FEATURE_NOT_SUPPORTED, "cached plan must not change result type")
        .with_routine("RevalidateCachedQuery")
}
