//! Functions that show the definitions of functions.

use tarn_bind::show_body;
use tarn_catalog::FunctionTuning;
use tarn_catalog::{Function, Oid};
use tarn_types::{Result, Type as T, Value, Volatility, bail, quote_identifier};

use super::Registry;
use crate::exec::Execution;
use crate::system::Routine;
use crate::transaction::Context;

pub(super) fn register(r: &mut Registry) {
    for name in ["pg_get_function_arguments", "pg_get_function_identity_arguments"] {
        r.stable(name, &[T::OID], T::TEXT, |ex, args| {
            show(ex, args, |context, routine| Ok(routine.arguments(context.catalog())?.into()))
        });
    }
    r.stable("pg_get_function_result", &[T::OID], T::TEXT, |ex, args| {
        show(ex, args, |context, routine| Ok(routine.result(context.catalog())?.into()))
    });
    r.stable("pg_get_function_sqlbody", &[T::OID], T::TEXT, |ex, args| {
        show(ex, args, |context, Routine { function, .. }| {
            Ok(function.is_atomic.then(|| show_body(context, function)).transpose()?.into())
        })
    });
    r.stable("pg_get_functiondef", &[T::OID], T::TEXT, |ex, args| show(ex, args, definition));
    r.stable("pg_function_is_visible", &[T::OID], T::BOOL, |ex, args| {
        show(ex, args, |context, Routine { function, .. }| {
            Ok((context.catalog().function_name(function)? == quote_identifier(&function.name))
                .into())
        })
    });
}

fn show(
    ex: &Execution,
    args: &[Value],
    show: fn(&Context, &Routine) -> Result<Value>,
) -> Result<Value> {
    let routine = Routine::find(ex.context.catalog(), Oid::of(&args[0])?)?;
    let Some(routine) = routine else { return Ok(Value::Null) };
    if !routine.is_built_in() {
        ex.context.auth().require_definition_of_function(&routine.function)?;
    }
    show(&ex.context, &routine)
}

fn definition(context: &Context, routine: &Routine) -> Result<Value> {
    let function @ Function { name, body, .. } = &routine.function;
    if routine.is_built_in() || function.is_native {
        bail!(WRONG_OBJECT_TYPE, "\"{name}\" is a built-in function");
    }
    let schema = context.catalog().schema_name(function.schema)?.unwrap_or_default();
    let schema = quote_identifier(&schema);
    let name = quote_identifier(name);
    let arguments = routine.arguments(context.catalog())?;
    let result = routine.result(context.catalog())?;
    let volatility = match function.volatility {
        Volatility::Immutable => " IMMUTABLE",
        Volatility::Stable => " STABLE",
        Volatility::Volatile => "",
    };
    let FunctionTuning { cost, rows, parallel, is_leakproof } = function.tuning;
    let mut options = volatility.to_owned();
    options += match parallel {
        Some('s') => " PARALLEL SAFE",
        Some('r') => " PARALLEL RESTRICTED",
        _ => "",
    };
    options.extend(function.strict.then_some(" STRICT"));
    options.extend(is_leakproof.then_some(" LEAKPROOF"));
    options.extend(cost.filter(|&cost| cost != 100.0).map(|cost| format!(" COST {cost}")));
    options.extend(rows.filter(|&rows| rows != 1000.0).map(|rows| format!(" ROWS {rows}")));
    let options = if options.is_empty() { options } else { options + "\n" };
    let mut quote = "$function".to_owned();
    while body.sql.contains(&quote) {
        quote.push('x');
    }
    let body = if function.is_atomic {
        show_body(context, function)?
    } else {
        format!("AS {quote}${}{quote}$", body.sql)
    };
    let head = format!("CREATE OR REPLACE FUNCTION {schema}.{name}({arguments})");
    Ok(format!("{head}\n RETURNS {result}\n LANGUAGE sql\n{options}{body}\n").into())
}
