//! Sharing a running statement with the batch engine's threads, which call back to evaluate
//! expressions.

use std::sync::Arc;

use parking_lot::RwLock;
use tarn_catalog::CatalogReader;
use tarn_mvcc::View;
use tarn_plan::{Expr, Program, Slot};
use tarn_types::{Error, Result, Value, bail};

use crate::cluster::Cluster;
use crate::exec::Execution;
use crate::lake::Host;
use crate::lake::batch::{Columns, Evaluate, Evaluator, Setup, check_batch_size};
use crate::settings::Settings;
use crate::transaction::Context;

/// A running statement that other threads may use for as long as its [`StatementGuard`] lives.
pub(super) struct SharedStatement(RwLock<Option<StatementParts>>);

struct StatementParts {
    context: Arc<Context>,
    view: View,
    program: Arc<Program>,
}

/// Ends the threads' access to a statement when it is dropped.
pub(super) struct StatementGuard(Arc<SharedStatement>);

impl StatementGuard {
    pub fn new(ex: &Execution) -> StatementGuard {
        let context = ex.context.clone();
        let view = ex.view.clone();
        let program = ex.program.clone();
        StatementGuard(Arc::new(SharedStatement(RwLock::new(Some(StatementParts {
            context,
            view,
            program,
        })))))
    }

    pub fn statement(&self) -> Arc<SharedStatement> {
        self.0.clone()
    }
}

impl Drop for StatementGuard {
    fn drop(&mut self) {
        *self.0.0.write() = None;
    }
}

/// Stands in, inside a worker process, for the statement that the server is running.
pub struct RemoteStatement {
    pub host: Host,
    guard: StatementGuard,
}

impl RemoteStatement {
    pub fn new(cluster: &Cluster, setup: &Setup) -> Result<RemoteStatement> {
        let databases = CatalogReader::of_cluster(&cluster.engine().view()).databases()?;
        let database = databases.first().ok_or_else(|| Error::internal("there is no database"))?;
        let host = cluster.own_host(database, Settings::with_formats(&setup.formats))?;
        let program = Arc::new(Program::of_slots(setup.slots));
        let ex = Execution::new(host.context.clone(), host.view.clone(), program, Vec::new());
        Ok(RemoteStatement { guard: StatementGuard::new(&ex), host })
    }

    pub fn evaluator(&self) -> Evaluator {
        self.guard.statement()
    }
}

impl Evaluate for SharedStatement {
    fn setup(&self) -> Result<Setup> {
        self.with(|ex| Ok(Setup { formats: ex.context.formats(), slots: ex.slots.len() }))
    }

    fn eval(&self, expr: &Expr, slots: &[Slot], columns: Columns) -> Result<Vec<Value>> {
        self.each(slots, columns, |ex| ex.eval(expr))
    }

    fn test(&self, condition: &Expr, slots: &[Slot], columns: Columns) -> Result<Vec<Value>> {
        self.each(slots, columns, |ex| ex.holds(condition).map(Value::Bool))
    }
}

impl SharedStatement {
    pub fn with<T>(&self, work: impl FnOnce(&mut Execution) -> Result<T>) -> Result<T> {
        let Some(StatementParts { context, view, program }) = &*self.0.read() else {
            bail!(QUERY_CANCELED, "the statement has ended");
        };
        work(&mut Execution::new(context.clone(), view.clone(), program.clone(), Vec::new()))
    }

    fn each(
        &self,
        slots: &[Slot],
        Columns { rows, values }: Columns,
        eval: impl Fn(&mut Execution) -> Result<Value>,
    ) -> Result<Vec<Value>> {
        let mut columns: Vec<_> = values.into_iter().map(Vec::into_iter).collect();
        self.with(|ex| {
            let mut bytes = 0;
            let row = |_| {
                ex.context.check()?;
                ex.restore(slots, columns.iter_mut().flat_map(Iterator::next));
                let value = eval(ex)?;
                bytes += value.heap_bytes();
                check_batch_size(rows, bytes).map(|()| value)
            };
            (0..rows).map(row).collect()
        })
    }
}
