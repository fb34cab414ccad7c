//! Running procedures, DO and PL/pgSQL.
//!
//! Such code can run any statement, so it stands above the executor, which calls back through
//! [`Interpreter`].

mod nested;
mod plpgsql;

use std::sync::Arc;

use tarn_bind::{Bound, Command};
use tarn_catalog::{Function, IntoSql, Language};
use tarn_mvcc::View;
use tarn_types::{Error, Result, Value};

use crate::exec::{Interpreter, Returned, Running, TriggerCall, call_function};
use crate::transaction::{Context, Prepared};

/// Lets a procedure end its transaction. Only a session that is in no transaction block offers this.
pub(crate) trait TransactionControl {
    /// Commits or rolls back, and begins the next transaction.
    fn restart(&mut self, commits: bool, chain: bool) -> Result<()>;

    fn context(&mut self) -> Arc<Context>;
}

type Control<'a> = Option<&'a mut (dyn TransactionControl + 'static)>;

/// Carries out CALL or DO, and returns the values of the output parameters if there are any.
pub(crate) fn call(
    context: &Arc<Context>,
    prepared: &Prepared,
    bound: &Bound,
    parameters: Vec<Value>,
    control: Control,
) -> Result<Option<Vec<Value>>> {
    let call = match &bound.command {
        Command::Call(call) => call,
        Command::Do(block) => return plpgsql::run_block(context, block, control).map(|()| None),
        _ => return Err(Error::internal("the statement calls nothing")),
    };
    let procedure = &call.procedure;
    let mut args = Vec::new();
    Running::new(prepared.start(bound, context, parameters, None)?).next(&mut args)?;
    // What is undone at the end of a call must stay within one transaction.
    let may_commit = procedure.language == Language::PlPgSql
        && !procedure.is_security_definer
        && procedure.settings.is_empty();
    let returned = if may_commit {
        context.auth().require_execute(procedure)?;
        plpgsql::run_function(context, None, procedure, &args, control)?
    } else {
        call_function(context, &context.transaction.view(false).sql()?, procedure, &args)?
    };
    let Some(columns) = &call.columns else { return Ok(None) };
    Ok(Some(
        returned
            .into_rows()
            .next()
            .transpose()?
            .unwrap_or_else(|| vec![Value::Null; columns.len()]),
    ))
}

impl Interpreter for Context {
    fn interpret(
        self: &Arc<Self>,
        view: &View,
        function: &Arc<Function>,
        args: &[Value],
    ) -> Result<Returned> {
        plpgsql::run_function(self, Some(view), function, args, None)
    }

    fn interpret_trigger(
        self: &Arc<Self>,
        function: &Arc<Function>,
        call: &TriggerCall,
    ) -> Result<Option<Vec<Value>>> {
        plpgsql::run_trigger(self, function, call)
    }

    fn run_utility(
        self: &Arc<Self>,
        caller: &Function,
        prepared: &Prepared,
        bound: &Arc<Bound>,
        parameters: Vec<Value>,
    ) -> Result<()> {
        nested::run_utility(self, caller, prepared, bound, parameters, &mut |_| Ok(())).map(drop)
    }
}
