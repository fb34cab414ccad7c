//! Calling users' functions, and running those written in SQL.
//!
//! Each statement of a VOLATILE function is a command of its own: it sees all that the transaction
//! has done, and at Read Committed takes a new snapshot. Any other function uses its caller's view.

use std::sync::Arc;

use tarn_bind::{Bound, Command, Signature, Statement};
use tarn_catalog::{Function, Language, Transient};
use tarn_mvcc::View;
use tarn_types::{Field, Record, Result, Rows, Value, Volatility, bail};

use super::{Execution, RowStore, Running, TriggerCall};
use crate::transaction::{Context, Prepared, Work};

/// Runs what needs more than the executor: PL/pgSQL, and the statements that are not plans.
pub(crate) trait Interpreter {
    fn interpret(
        self: &Arc<Self>,
        view: &View,
        function: &Arc<Function>,
        args: &[Value],
    ) -> Result<Returned>;

    fn interpret_trigger(
        self: &Arc<Self>,
        function: &Arc<Function>,
        call: &TriggerCall,
    ) -> Result<Option<Vec<Value>>>;

    fn run_utility(
        self: &Arc<Self>,
        caller: &Function,
        prepared: &Prepared,
        bound: &Arc<Bound>,
        parameters: Vec<Value>,
    ) -> Result<()>;
}

/// The rows of a call, which have a value for each of the function's results.
pub(crate) enum Returned {
    Row(Option<Vec<Value>>),
    Set(RowStore),
}

impl Returned {
    pub fn into_rows(self) -> Box<dyn Iterator<Item = Result<Vec<Value>>> + Send> {
        match self {
            Returned::Row(row) => Box::new(row.into_iter().map(Ok)),
            Returned::Set(mut rows) => {
                Box::new((0..rows.len()).map(move |number| rows.take(number)))
            }
        }
    }
}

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

/// Calls a function for a statement that reads through `view`.
pub(crate) fn call_function(
    context: &Arc<Context>,
    view: &View,
    function: &Arc<Function>,
    args: &[Value],
) -> Result<Returned> {
    context.auth().require_execute(function)?;
    if function.strict && args.iter().any(Value::is_null) {
        return Ok(Returned::Row(None));
    }
    if function.returns_trigger() {
        bail!(FEATURE_NOT_SUPPORTED, "trigger functions can only be called as triggers");
    }
    context.within_function(function, || match function.language {
        Language::PlPgSql => context.interpret(view, function, args),
        Language::Sql => run_body(context, view, function, args).map_err(|mut error| {
            // A position would point into the function's text, not the client's.
            error.position = None;
            error.within(format_args!("SQL function \"{}\"", function.name))
        }),
    })
}

/// Calls a trigger's function. The row that it returns has a value at each of the relation's positions.
pub(crate) fn call_trigger(
    context: &Arc<Context>,
    function: &Arc<Function>,
    call: &TriggerCall,
) -> Result<Option<Vec<Value>>> {
    context.within_function(function, || context.interpret_trigger(function, call))
}

/// Parses the statements of a function, and gives each its signature.
pub(crate) fn parse_body(
    context: &Context,
    function: &Arc<Function>,
) -> Result<Vec<(Statement, Signature)>> {
    let statements = tarn_bind::parse_counted(&function.body.sql, &context.connection.memory)?;
    if statements.is_empty() {
        tarn_bind::check_returns_nothing(function)?;
    }
    let count = statements.len();
    let signatures =
        (1..=count).map(|number| Signature::of_function(function.clone(), number == count));
    Ok(statements.into_iter().zip(signatures).collect())
}

/// Returns `None` if the body has a statement that may change what a later one means.
fn prepare_queries(context: &Context, function: &Arc<Function>) -> Result<Option<Arc<[Prepared]>>> {
    let statements = parse_body(context, function)?;
    if !statements.iter().all(|(statement, _)| statement.is_query()) {
        return Ok(None);
    }
    let prepare = |(statement, signature)| {
        Prepared::new(context, statement, signature)?.cached(&context.connection)
    };
    statements.into_iter().map(prepare).collect::<Result<_>>().map(Some)
}

fn run_body(
    context: &Arc<Context>,
    view: &View,
    function: &Arc<Function>,
    args: &[Value],
) -> Result<Returned> {
    context.record_binding(view);
    // Each level of a recursion has its own arguments.
    let mut held = Transient::default();
    args.iter().try_for_each(|arg| held.add_value(arg, &context.connection.memory))?;
    let mut returned = match function.returns_set {
        true => Returned::Set(RowStore::new(&context.connection, "the result of a function")),
        false => Returned::Row(None),
    };
    let mut run = |statement: &Prepared, is_last: bool| {
        let result = (is_last && !function.returns_void()).then_some(&mut returned);
        run_statement(context, view, function, statement, args, result)
    };
    if let Some(body) = context.body(function, || prepare_queries(context, function))? {
        (1..)
            .zip(&*body)
            .try_for_each(|(number, statement)| run(statement, number == body.len()))?;
    } else {
        let mut statements = parse_body(context, function)?.into_iter();
        while let Some((statement, signature)) = statements.next() {
            run(&Prepared::new(context, statement, signature)?, statements.len() == 0)?;
        }
    }
    Ok(returned)
}

fn run_statement(
    context: &Arc<Context>,
    view: &View,
    function: &Function,
    statement: &Prepared,
    args: &[Value],
    mut result: Option<&mut Returned>,
) -> Result<()> {
    let bound = statement.bound(context)?;
    let Command::Query(program) = &bound.command else {
        return context.run_utility(function, statement, &bound, args.to_vec());
    };
    let _work = context.during(Work::Statement(bound.clone()));
    let view = (function.volatility != Volatility::Volatile).then(|| view.clone());
    let mut running = Running::new(statement.start(&bound, context, args.to_vec(), view)?);
    let mut row = Vec::new();
    while running.next(&mut row)? {
        match &mut result {
            Some(Returned::Set(rows)) => rows.push(row.drain(..))?,
            Some(Returned::Row(first @ None)) => {
                *first = Some(std::mem::take(&mut row));
                if !program.changes_rows() {
                    break;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

impl Execution {
    pub(super) fn call_sql(&mut self, function: &Arc<Function>, args: &[Value]) -> Result<Rows> {
        Ok(match call_function(&self.context, &self.view, function, args)? {
            Returned::Row(row) if function.results.len() == 1 => {
                Box::new(row.into_iter().flatten().map(Ok))
            }
            returned => as_values(returned.into_rows(), function.result_fields().collect()),
        })
    }
}
