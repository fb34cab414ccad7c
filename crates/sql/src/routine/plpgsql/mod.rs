//! The interpreter of PL/pgSQL.
//!
//! A call has a [`Frame`], whose variables are the parameters of all its SQL. Statements take snapshots
//! as those of a SQL function do: each its own in a VOLATILE function, and otherwise the caller's.

mod control;
mod cursor;
mod element;
mod position;
mod report;
mod result;
mod sql;
mod trigger;
mod variable;

use std::sync::Arc;

use tarn_bind::code::{Code, Shape};
use tarn_catalog::{Function, IntoSql, Transient};
use tarn_mvcc::View;
use tarn_plan::Program;
use tarn_types::{Error, Result, Type, Value, Volatility};

use self::control::Flow;
use self::element::Held;
use self::position::Position;
pub(super) use self::trigger::run_trigger;
use super::Control;
use crate::exec::{Execution, Returned, RowStore};
use crate::transaction::{CompiledCode, Context, Validity};

/// About what compiled code takes.
const BYTES_PER_SOURCE_BYTE: usize = 8;

/// A value and its type.
type Typed = (Value, Type);

/// One running call.
struct Frame<'a> {
    function: &'a Function,
    compiled: &'a CompiledCode,
    code: &'a Code,
    /// Evaluates simple expressions. Its parameters are the values of the variables.
    evaluator: Execution,
    /// What each variable holds, where its declaration does not tell.
    shapes: Vec<Shape>,
    /// The memory of the large values, by variable. It is empty until there is one.
    held: Vec<Held>,
    /// What plans depended on when that was last looked at. Anything that may change it forgets it.
    validity: Option<Validity>,
    control: Control<'a>,
    position: Position,
    /// How many of the enclosing blocks have handlers, and so a savepoint.
    savepoints: usize,
    /// The error that the innermost running handler has caught.
    caught: Option<Error>,
    row_count: u64,
    /// What RETURN NEXT and RETURN QUERY have given.
    rows: Option<RowStore>,
}

/// Runs a function or a procedure. A function has the view of its caller.
pub(super) fn run_function(
    context: &Arc<Context>,
    view: Option<&View>,
    function: &Arc<Function>,
    args: &[Value],
    control: Control,
) -> Result<Returned> {
    view.into_iter().for_each(|view| context.record_binding(view));
    let compiled =
        context.code(function, || compile(context, function, Shape::Unassigned).map(Arc::new))?;
    let view = view.cloned().unwrap_or_else(|| context.transaction.newest_view());
    Frame::new(context, view, function, &compiled, control).call(args)
}

/// Runs the code of a DO.
pub(super) fn run_block(context: &Arc<Context>, block: &Function, control: Control) -> Result<()> {
    let checks_sql = context.connection.settings.lock().check_function_bodies();
    let code = tarn_bind::compile(&**context, block, &block.name, checks_sql)?;

    let compiled = with_plans(context, block, code, Shape::Unassigned)?;
    let view = context.transaction.view(false).sql()?;
    Frame::new(context, view, block, &compiled, control).call(&[]).map(drop)
}

fn compile(context: &Context, function: &Function, row: Shape) -> Result<CompiledCode> {
    let catalog = context.catalog();
    // The copy for a polymorphic call has other types than the function is known by.
    let declared = catalog.callable(function.oid, function.schema, &function.name)?;
    let declared = declared.as_deref().unwrap_or(function);
    let title = catalog.function_name(declared)? + &catalog.parameter_list(declared)?;
    let code = tarn_bind::compile(context, function, &title, false)?;
    with_plans(context, function, code, row)
}

fn with_plans(
    context: &Context,
    function: &Function,
    code: Code,
    row: Shape,
) -> Result<CompiledCode> {
    let mut memory = Transient::default();
    let bytes = function.body.sql.len() * BYTES_PER_SOURCE_BYTE;
    memory.add(bytes, "the plans of functions", &context.connection.memory)?;
    Ok(CompiledCode {
        plans: code.sql.iter().map(|_| Default::default()).collect(),
        code: Arc::new(code),
        row,
        transition: None,
        empty_program: Arc::new(Program::of_slots(0)),
        _memory: memory,
    })
}

impl<'a> Frame<'a> {
    fn new(
        context: &Arc<Context>,
        view: View,
        function: &'a Function,
        compiled: &'a CompiledCode,
        control: Control<'a>,
    ) -> Frame<'a> {
        let code = &*compiled.code;
        let mut values = vec![Value::Null; code.variables.len()];
        values[code.found.0] = Value::Bool(false);
        Frame {
            function,
            compiled,
            code,
            evaluator: Execution::new(
                context.clone(),
                view,
                compiled.empty_program.clone(),
                values,
            ),
            shapes: vec![Shape::Unassigned; code.variables.len()],
            held: Vec::new(),
            validity: None,
            control,
            position: Position::enter(&code.title),
            savepoints: 0,
            caught: None,
            row_count: 0,
            rows: function
                .returns_set
                .then(|| RowStore::new(&context.connection, "the result of a function")),
        }
    }

    fn context(&self) -> &Arc<Context> {
        &self.evaluator.context
    }

    /// Returns the view that the statements share, unless each takes its own.
    fn shared_view(&self) -> Option<View> {
        (self.function.volatility != Volatility::Volatile).then(|| self.evaluator.view.clone())
    }

    fn call(&mut self, args: &[Value]) -> Result<Returned> {
        let mut run = || {
            for ((&variable, arg), &ty) in
                self.code.inputs.iter().zip(args).zip(&self.function.parameter_types)
            {
                self.store_as_is(variable, (arg.clone(), ty))?;
            }
            let returned = self.run_body()?;
            self.result(returned)
        };
        run().map_err(|error| self.position.locate(error))
    }

    /// Returns what RETURN gave, or `None` if it gave nothing or was not reached.
    fn run_body(&mut self) -> Result<Option<Typed>> {
        Ok(match self.block(&self.code.body)? {
            Flow::Return(value) => value,
            _ => None,
        })
    }
}
