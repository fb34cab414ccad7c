//! Functions on transaction ids and snapshots, under their current names and the older `txid_*`.

use tarn_catalog::IntoSql;
use tarn_mvcc::{Outcome, Xid};
use tarn_types::{Error, PgSnapshot, Result, Type as T, Value, bail};

use super::Registry;
use crate::exec::Execution;
use crate::system::xid_value;

/// PostgreSQL keeps the xids below this one for "none", "bootstrap" and "frozen".
const FIRST_NORMAL_XID: u64 = 3;

pub(super) fn register(r: &mut Registry) {
    r.stable("pg_current_xact_id", &[], T::XID8, current_xid);
    r.stable("txid_current", &[], T::INT8, current_xid);
    r.stable("pg_current_xact_id_if_assigned", &[], T::XID8, current_xid_if_assigned);
    r.stable("txid_current_if_assigned", &[], T::INT8, current_xid_if_assigned);
    r.stable("pg_current_snapshot", &[], T::PG_SNAPSHOT, current_snapshot);
    r.stable("txid_current_snapshot", &[], T::TXID_SNAPSHOT, current_snapshot);
    r.volatile("pg_xact_status", &[T::XID8], T::TEXT, status);
    r.volatile("txid_status", &[T::INT8], T::TEXT, status);
    r.stable("age", &[T::XID], T::INT4, age);
    r.volatile("pg_export_snapshot", &[], T::TEXT, |ex, _| {
        Ok(ex.context.export_snapshot(&ex.view)?.into())
    });
}

fn current_xid(ex: &mut Execution, _: &[Value]) -> Result<Value> {
    Ok(xid_value(ex.context.transaction.xid().sql()?))
}

fn current_xid_if_assigned(ex: &mut Execution, _: &[Value]) -> Result<Value> {
    Ok(ex.context.transaction.xid_if_assigned().map(xid_value).into())
}

fn current_snapshot(ex: &mut Execution, _: &[Value]) -> Result<Value> {
    let snapshot = ex.view.snapshot();
    let own = ex.context.transaction.xid_if_assigned();
    if snapshot.is_past() {
        return Err(Error::unsupported("pg_current_snapshot() in the past")
            .with_hint("Use tarn.current_commit()."));
    }
    let xip = snapshot.xip().iter().filter(|&&xid| Some(xid) != own).map(|xid| xid.0).collect();
    Ok(PgSnapshot { xmin: snapshot.xmin().0, xmax: snapshot.xmax().0, xip }.into())
}

fn status(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let xid = Xid(args[0].as_int()? as u64);
    let outcome = match xid.0 {
        0 => return Ok(Value::Null),
        1..FIRST_NORMAL_XID => Some(Outcome::Committed),
        _ => ex.context.engine().outcome(xid).sql()?,
    };
    Ok(Value::text(match outcome {
        Some(Outcome::InProgress) => "in progress",
        Some(Outcome::Committed) => "committed",
        Some(Outcome::Aborted) => "aborted",
        None => bail!(INVALID_PARAMETER_VALUE, "transaction ID {xid} is in the future"),
    }))
}

/// Counts in 32 bits, which is all that an `xid` shows.
fn age(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let xid = args[0].as_int()?;
    if xid < FIRST_NORMAL_XID as i64 {
        return Ok(i32::MAX.into());
    }
    let context = &ex.context;
    let current =
        || context.transaction.xid_if_assigned().unwrap_or_else(|| context.engine().next_xid());
    let origin = context.age_origin.get_or_init(current);
    Ok((origin.0 as i32).wrapping_sub(xid as i32).into())
}
