//! Functions that show the definitions of functions.

use tarn_bind::{show_body, show_parameter_default};
use tarn_catalog::FunctionTuning;
use tarn_catalog::split_identifiers;
use tarn_catalog::{Function, Language, Oid};
use tarn_types::{Result, Type as T, Value, Volatility, bail, quote_identifier, quote_literal};

use super::Registry;
use crate::exec::Execution;
use crate::system::Routine;
use crate::transaction::Context;

pub(super) fn register(r: &mut Registry) {
    r.stable("pg_get_function_arguments", &[T::OID], T::TEXT, |ex, args| {
        show(ex, args, |context, routine| Ok(routine.arguments(context, true)?.into()))
    });
    r.stable("pg_get_function_identity_arguments", &[T::OID], T::TEXT, |ex, args| {
        show(ex, args, |context, routine| Ok(routine.arguments(context, false)?.into()))
    });
    r.stable("pg_get_function_arg_default", &[T::OID, T::INT4], T::TEXT, |ex, args| {
        let position = usize::try_from(args[1].as_int()? - 1).ok();
        show(ex, args, |context, Routine { function, .. }| {
            let input = position.and_then(|position| function.parameters().get(position)?.input);
            Ok(input
                .map_or(Ok(None), |input| show_parameter_default(context, function, input))?
                .into())
        })
    });
    r.stable("pg_get_function_result", &[T::OID], T::TEXT, |ex, args| {
        show(ex, args, |context, routine| {
            Ok((!routine.function.is_procedure)
                .then(|| routine.result(context.catalog()))
                .transpose()?
                .into())
        })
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
    show: impl FnOnce(&Context, &Routine) -> Result<Value>,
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
    if function.is_composed() {
        bail!(WRONG_OBJECT_TYPE, "\"{name}\" is an aggregate function");
    }
    let schema = context.catalog().schema_name(function.schema)?.unwrap_or_default();
    let schema = quote_identifier(&schema);
    let name = quote_identifier(name);
    let arguments = routine.arguments(context, true)?;
    let result = match function.is_procedure {
        true => String::new(),
        false => format!(" RETURNS {}\n", routine.result(context.catalog())?),
    };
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
    options.extend(function.is_security_definer.then_some(" SECURITY DEFINER"));
    options.extend(is_leakproof.then_some(" LEAKPROOF"));
    options.extend(cost.filter(|&cost| cost != 100.0).map(|cost| format!(" COST {cost}")));
    options.extend(rows.filter(|&rows| rows != 1000.0).map(|rows| format!(" ROWS {rows}")));
    let mut options = if options.is_empty() { options } else { options + "\n" };
    for (name, value) in &function.settings {
        let items = split_identifiers(value, ',')
            .filter(|items| name == "search_path" && !items.is_empty());
        let items = items.unwrap_or_else(|| vec![value.clone()]);
        let quoted: Vec<_> = items.iter().map(|item| quote_literal(item)).collect();
        options += &format!(" SET {} TO {}\n", quote_identifier(name), quoted.join(", "));
    }
    let mut quote = format!("${}", function.noun());
    while body.sql.contains(&quote) {
        quote.push('x');
    }
    let body = if function.is_atomic {
        show_body(context, function)?
    } else {
        format!("AS {quote}${}{quote}$", body.sql)
    };
    let head = format!(
        "CREATE OR REPLACE {} {schema}.{name}({arguments})",
        function.noun().to_uppercase()
    );
    let language = if function.language == Language::Sql { "sql" } else { "plpgsql" };
    Ok(format!("{head}\n{result} LANGUAGE {language}\n{options}{body}\n").into())
}
