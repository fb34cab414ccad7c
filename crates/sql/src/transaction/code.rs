//! What a session keeps of the code that it runs: its plans, and the tables that it is working on.

use std::sync::Arc;

use parking_lot::Mutex;
use tarn_bind::code::{Code, Shape, VariableId};
use tarn_bind::{Bound, Command};
use tarn_catalog::{Oid, Transient};
use tarn_plan::{Column, Expr, Program};
use tarn_types::{Error, Field, Result, Severity, err};

use super::Context;
use super::prepared::{Prepared, Validity};

/// Compiled PL/pgSQL, with the plans of the SQL in it that has run.
pub(crate) struct CompiledCode {
    pub code: Arc<Code>,
    /// One for each piece of SQL.
    pub plans: Box<[Mutex<Option<Arc<CodePlan>>>]>,
    /// What NEW and OLD hold, in a trigger's function.
    pub row: Shape,
    pub transition: Option<Arc<tarn_plan::TransitionNames>>,
    /// Lets an execution evaluate expressions that need no plan.
    pub empty_program: Arc<Program>,
    pub _memory: Transient,
}

pub(crate) struct CodePlan {
    pub prepared: Prepared,
    pub bound: Arc<Bound>,
    pub validity: Validity,
    /// What the records that it reads held when it was bound.
    pub shapes: Vec<(VariableId, Shape)>,
    pub columns: Option<Arc<[Column]>>,
    /// The columns, as a record has them.
    pub fields: Arc<[Field]>,
    pub simple: Option<SimpleExpr>,
}

/// An expression that can be evaluated with no plan.
pub(crate) struct SimpleExpr {
    pub expr: Expr,
    /// Whether it calls a function that may read tables or change the session.
    pub calls_out: bool,
    pub is_impure: bool,
    pub element_change: Option<ElementChange>,
}

/// An expression that is an array variable with one element set or added, such as `a || x`.
#[derive(Clone, Copy)]
pub(crate) struct ElementChange {
    pub array: VariableId,
    /// Whether the call has a third argument, which is the element's subscript.
    pub has_subscript: bool,
}

/// Work that has called, or may call, a user's code, and goes on afterwards.
pub(crate) enum Work {
    Statement(Arc<Bound>),
    Trigger { table: Oid },
}

/// Keeps its work listed.
pub(crate) struct WorkGuard<'a>(&'a Mutex<Vec<Work>>);

impl Drop for WorkGuard<'_> {
    fn drop(&mut self) {
        self.0.lock().pop();
    }
}

impl Context {
    /// Returns whether `plpgsql.extra_errors` or `plpgsql.extra_warnings` asks for a check.
    pub fn extra_check(&self, name: &str) -> Option<Severity> {
        let settings = self.connection.settings.lock();
        let lists = |setting| {
            let mut checks = settings.custom(setting).into_iter().flat_map(|list| list.split(','));
            checks.any(|check| {
                [name, "all"].iter().any(|wanted| check.trim().eq_ignore_ascii_case(wanted))
            })
        };
        let levels = [
            ("plpgsql.extra_errors", Severity::Error),
            ("plpgsql.extra_warnings", Severity::Warning),
        ];
        levels.into_iter().find(|(setting, _)| lists(setting)).map(|(_, severity)| severity)
    }

    /// Reports what such a check has found, if the check is on.
    pub fn report_extra(&self, check: &str, finding: impl FnOnce() -> Error) -> Result<()> {
        match self.extra_check(check) {
            Some(Severity::Error) => return Err(finding()),
            Some(_) => self.connection.warn(finding()),
            None => {}
        }
        Ok(())
    }

    pub fn check_shadowing(&self, code: &Code) -> Result<()> {
        code.shadowed.iter().try_for_each(|name| {
            let finding = || {
                err!(DUPLICATE_ALIAS, "variable \"{name}\" shadows a previously defined variable")
            };
            self.report_extra("shadowed_variables", finding)
        })
    }

    /// Keeps the DDL of a user's code away from the tables of some work.
    pub fn during(&self, work: Work) -> WorkGuard<'_> {
        self.connection.work.lock().push(work);
        WorkGuard(&self.connection.work)
    }

    /// Returns the tables of the work that is under way, or `None` if some of it is DDL, whose tables are
    /// not known.
    pub fn tables_at_work(&self) -> Option<Vec<Oid>> {
        let mut tables = Vec::new();
        for work in self.connection.work.lock().iter() {
            match work {
                Work::Statement(bound) if matches!(bound.command, Command::Ddl(_)) => return None,
                Work::Statement(bound) => {
                    tables.extend(bound.tables.iter().map(|(table, _)| table.oid))
                }
                Work::Trigger { table } => tables.push(*table),
            }
        }
        Some(tables)
    }
}
