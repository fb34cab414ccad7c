//! Functions on snapshots, types and argument lists, where they need neither a transaction nor the catalog.

use super::{Body, Call, Function, Registry, Rows, functions};
use crate::codec::array::element_type;
use crate::encoding::row;
use crate::error::{Error, Result, SqlState};
use crate::ty::{Type as T, type_with_arguments};
use crate::value::Value;

pub(super) fn register(r: &mut Registry) {
    let current =
        ["pg_snapshot_xmin", "pg_snapshot_xmax", "pg_snapshot_xip", "pg_visible_in_snapshot"];
    let older = [
        "txid_snapshot_xmin",
        "txid_snapshot_xmax",
        "txid_snapshot_xip",
        "txid_visible_in_snapshot",
    ];
    for ([xmin, xmax, xip, visible], snapshot, xid) in
        [(current, T::PG_SNAPSHOT, T::XID8), (older, T::TXID_SNAPSHOT, T::INT8)]
    {
        r.scalar(xmin, &[snapshot], xid, |c| Ok((c.args[0].as_snapshot()?.xmin as i64).into()));
        r.scalar(xmax, &[snapshot], xid, |c| Ok((c.args[0].as_snapshot()?.xmax as i64).into()));
        r.set(xip, &[snapshot], xid, in_progress);
        r.scalar(visible, &[xid, snapshot], T::BOOL, is_visible);
    }
    r.scalar("format_type", &[T::OID, T::INT4], T::TEXT, format_type).takes_nulls().stable();
    r.scalar("pg_input_is_valid", &[T::TEXT; 2], T::BOOL, is_valid_input).stable();
    r.scalar("num_nulls", &[T::ANY], T::INT4, |c| Ok(nulls(c).into())).variadic().takes_nulls();
    r.scalar("num_nonnulls", &[T::ANY], T::INT4, |c| Ok((c.args.len() as i64 - nulls(c)).into()))
        .variadic()
        .takes_nulls();
    r.scalar("VARIADIC call", &[T::TEXT, T::ANY], T::ANY, spread).variadic().takes_nulls().stable();
    r.scalar("pg_column_size", &[T::ANY], T::INT4, column_size).stable();
    r.scalar("to_regtypemod", &[T::TEXT], T::INT4, |c| match type_with_arguments(c.str(0)?) {
        // A user's type has no typmod.
        Err(error) if error.code == SqlState::UNDEFINED_OBJECT => {
            Ok((!to_regtype(c)?.is_null()).then_some(-1).into())
        }
        found => found.and_then(|(ty, arguments)| ty.typmod(&arguments)).map(Value::from),
    })
    .stable();
    r.scalar("to_regtype", &[T::TEXT], T::REGTYPE, to_regtype).stable();
}

fn nulls(call: &Call) -> i64 {
    call.args.iter().filter(|arg| arg.is_null()).count() as i64
}

/// The arguments are the name of a variadic function, its fixed arguments, and an array of the rest.
fn spread(call: &Call) -> Result<Value> {
    let name = call.str(0)?;
    let last = call.args.len() - 1;
    let function = functions(name).iter().find(|function| function.signature.variadic);
    let Some(&Function { body: Body::Scalar(body), strict, .. }) = function else {
        return Err(Error::unsupported(format_args!("a VARIADIC argument to {name}")));
    };
    let rest = match &call.args[last] {
        Value::Null if name == "format" => &[],
        Value::Null => return Ok(Value::Null),
        list => list.as_array()?.elements(),
    };
    let args = &[&call.args[1..last], rest].concat();
    let types =
        &[&call.types[1..last], &vec![element_type(call.types[last])?; rest.len()]].concat();
    if strict && args.contains(&Value::Null) {
        Ok(Value::Null)
    } else {
        body(&Call { args, types, ..*call })
    }
}

fn is_valid_input(call: &Call) -> Result<Value> {
    let read = match type_with_arguments(call.str(1)?) {
        Ok((ty, arguments)) => {
            let typmod = if ty == T::INTERVAL { -1 } else { ty.typmod(&arguments)? };
            ty.parse(call.str(0)?, call.env).and_then(|value| ty.apply_typmod(value, typmod, false))
        }
        Err(_) => call
            .env
            .parse_as(T::REGTYPE.parse(call.str(1)?, call.env)?.as_int()? as u32, call.str(0)?),
    };
    match read {
        Err(error) if error.code == SqlState::FEATURE_NOT_SUPPORTED => Err(error),
        read => Ok(read.is_ok().into()),
    }
}

fn in_progress(call: &Call) -> Result<Rows> {
    let xip = call.args[0].as_snapshot()?.xip.clone();
    Ok(Box::new(xip.into_iter().map(|xid| Ok((xid as i64).into()))))
}

fn is_visible(call: &Call) -> Result<Value> {
    Ok(call.args[1].as_snapshot()?.is_visible(call.int(0)? as u64).into())
}

fn format_type(call: &Call) -> Result<Value> {
    let Value::Int(oid) = call.args[0] else { return Ok(Value::Null) };
    Ok(match (T::from_oid(oid as u32), &call.args[1]) {
        (Some(ty), Value::Null) => ty.to_string().into(),
        (Some(ty), typmod) => ty.format(typmod.as_int()? as i32).into(),
        (None, _) if oid == 0 => "-".into(),
        (None, _) => call.env.object_name(T::REGTYPE, oid as u32)?.unwrap_or("???".into()).into(),
    })
}

fn to_regtype(call: &Call) -> Result<Value> {
    match T::REGTYPE.parse(call.str(0)?, call.env) {
        Err(error) if error.code == SqlState::UNDEFINED_OBJECT => Ok(Value::Null),
        found => found,
    }
}

/// A type of a fixed size has PostgreSQL's. For any other this is what the value takes in a stored row.
fn column_size(call: &Call) -> Result<Value> {
    let mut stored = Vec::new();
    Ok(match call.types[0].size() {
        size @ 1.. => size.into(),
        _ => {
            row::encode(call.args, &mut stored);
            (stored.len() as i64).into()
        }
    })
}
