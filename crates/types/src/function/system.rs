//! Functions on snapshots and on types, where they need neither a transaction nor the catalog.

use super::{Call, Registry, Rows};
use crate::codec::oid::type_named;
use crate::{Result, SqlState, Type as T, Value};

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
    r.scalar("to_regtype", &[T::TEXT], T::REGTYPE, to_regtype).stable();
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
        (None, _) => (if oid == 0 { "-" } else { "???" }).into(),
    })
}

fn to_regtype(call: &Call) -> Result<Value> {
    match type_named(call.str(0)?) {
        Err(error) if error.code == SqlState::UNDEFINED_OBJECT => Ok(Value::Null),
        found => Ok(found?.oid().into()),
    }
}
