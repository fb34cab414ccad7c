//! Running functions written in SQL.
//!
//! Each statement of a VOLATILE function is a command of its own: it sees all that the transaction
//! has done, and at Read Committed takes a new snapshot. Any other function uses its caller's view.

use std::sync::Arc;

use tarn_bind::Signature;
use tarn_catalog::{Function, Transient};
use tarn_types::{Field, Record, Result, Rows, Value, Volatility};

use super::{Execution, RowStore, Running};
use crate::transaction::{Context, Prepared};

/// Makes one value of each row: a record, if there are several columns.
pub(super) fn as_values(
    rows: impl Iterator<Item = Result<Vec<Value>>> + Send + 'static,
    fields: Arc<[Field]>,
) -> Rows {
    Box::new(rows.map(move |row| match row? {
        mut row if fields.len() <= 1 => Ok(row.pop().unwrap_or_default()),
        row => Ok(Record::new(fields.clone(), row)?.into()),
    }))
}

/// Parses and binds the statements of a function.
pub(crate) fn prepare_body(context: &Context, function: &Arc<Function>) -> Result<Arc<[Prepared]>> {
    let statements = tarn_bind::parse_counted(&function.body.sql, &context.connection.memory)?;
    if statements.is_empty() {
        tarn_bind::check_returns_nothing(function)?;
    }
    let count = statements.len();
    let prepare = |(position, statement)| {
        let signature = Signature::of_function(function.clone(), position + 1 == count);
        Prepared::new(context, statement, signature)?.cached(&context.connection)
    };
    statements.into_iter().enumerate().map(prepare).collect()
}

impl Execution {
    pub(super) fn call_sql(&mut self, function: &Arc<Function>, args: &[Value]) -> Result<Rows> {
        self.context.auth().require_execute(function)?;
        let mut rows = RowStore::new(self.connection(), "the result of a function");
        if !(function.strict && args.iter().any(Value::is_null)) {
            self.run_body(function, args, &mut rows).map_err(|mut error| {
                // A position would point into the function's text, not the client's.
                error.position = None;
                error.context.get_or_insert_with(|| format!("SQL function \"{}\"", function.name));
                error
            })?;
        }
        let fields = function.results.iter().map(|(name, ty)| Field::new(name, *ty));
        let rows = (0..rows.len()).map(move |number| rows.take(number));
        Ok(as_values(rows, fields.collect()))
    }

    fn run_body(
        &mut self,
        function: &Arc<Function>,
        args: &[Value],
        rows: &mut RowStore,
    ) -> Result<()> {
        let context = &self.context;
        context.record_binding(&self.view);
        let body = context.body(function, || prepare_body(context, function))?;
        // Each level of a recursion has its own arguments.
        let mut row = Vec::new();
        let mut held = Transient::default();
        args.iter().try_for_each(|arg| self.hold(Some(arg), &mut held))?;
        for (position, statement) in body.iter().enumerate() {
            let view = (function.volatility != Volatility::Volatile).then(|| self.view.clone());
            let bound = statement.bound(context)?;
            let mut running =
                Running::new(statement.start(&bound, context, args.to_vec(), view)?);
            let gives_result = position + 1 == body.len() && !function.returns_void();
            while running.next(&mut row)? {
                if gives_result && (function.returns_set || rows.len() == 0) {
                    rows.push(row.drain(..))?;
                }
                if gives_result
                    && !function.returns_set
                    && !running.execution.program.changes_rows()
                {
                    break;
                }
            }
        }
        Ok(())
    }
}

pub(crate) fn call_trigger(
    _: &Arc<Context>,
    _: &Arc<Function>,
    _: &super::TriggerCall,
) -> Result<Option<Vec<Value>>> {
    Err(tarn_types::Error::unsupported("a trigger function in this language"))
}
