//! Functions on other sessions: finding what they wait for, and interrupting them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tarn_catalog::IntoSql;
use tarn_mvcc::{LockTag, Pid};
use tarn_types::{Result, Type as T, Value, bail, err};

use super::{Registry, void};
use crate::cluster::Connection;
use crate::exec::Execution;

/// How often `pg_terminate_backend` looks whether its target has gone.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub(super) fn register(r: &mut Registry) {
    r.stable("pg_backend_pid", &[], T::INT4, |ex, _| {
        Ok(ex.context.connection.backend.pid().0.into())
    });
    r.volatile("pg_blocking_pids", &[T::INT4], T::INT4_ARRAY, blocking_pids);
    r.volatile(
        "pg_safe_snapshot_blocking_pids",
        &[T::INT4],
        T::INT4_ARRAY,
        safe_snapshot_blocking_pids,
    );
    r.volatile(
        "pg_isolation_test_session_is_blocked",
        &[T::INT4, T::INT4_ARRAY],
        T::BOOL,
        is_blocked,
    );
    r.volatile("pg_cancel_backend", &[T::INT4], T::BOOL, cancel);
    r.volatile("pg_terminate_backend", &[T::INT4], T::BOOL, terminate);
    r.volatile("pg_terminate_backend", &[T::INT4, T::INT8], T::BOOL, terminate);
    // `pg_stat_activity` is read afresh by every statement, so there is never a copy to clear.
    r.volatile("pg_stat_clear_snapshot", &[], T::VOID, |_, _| Ok(void()));
}

fn pid(value: &Value) -> Result<Pid> {
    Ok(Pid(value.as_int()? as i32))
}

fn pid_array(pids: impl IntoIterator<Item = Pid>) -> Value {
    Value::array(pids.into_iter().map(|pid| pid.0.into()).collect())
}

/// The engine makes this wait through the lock table, where PostgreSQL does not count it as a lock.
fn awaits_safe_snapshot(ex: &Execution, pid: Pid) -> bool {
    matches!(ex.context.connection.locks().awaited_by(pid), Some(LockTag::Transaction(_)))
}

fn blockers(ex: &Execution, pid: Pid) -> Vec<Pid> {
    let connection = &ex.context.connection;
    let mut blockers = connection.locks().blockers(pid);
    blockers.extend(
        connection.cluster.connection(pid).and_then(|waiter| *waiter.awaited_session.lock()),
    );
    blockers
}

fn blocking_pids(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let pid = pid(&args[0])?;
    if awaits_safe_snapshot(ex, pid) {
        return Ok(pid_array([]));
    }
    Ok(pid_array(blockers(ex, pid)))
}

fn safe_snapshot_blocking_pids(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let pid = pid(&args[0])?;
    let cluster = &ex.context.connection.cluster;
    let waiter = cluster.connection(pid).filter(|_| awaits_safe_snapshot(ex, pid));
    let Some(reader) = waiter.and_then(|waiter| waiter.backend.activity().transaction) else {
        return Ok(pid_array([]));
    };
    let writers = ex.context.engine().safe_snapshot_blockers(reader);
    let mut blockers = cluster.connections();
    blockers.retain(|other| {
        other.backend.activity().transaction.is_some_and(|id| writers.contains(&id))
    });
    Ok(pid_array(blockers.iter().map(|blocker| blocker.backend.pid())))
}

fn is_blocked(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let pid = pid(&args[0])?;
    let suspects = args[1].as_array()?.elements();
    let blockers = blockers(ex, pid);
    let by_suspect = blockers.iter().any(|blocker| suspects.contains(&blocker.0.into()));
    Ok((by_suspect || awaits_safe_snapshot(ex, pid)).into())
}

/// Finds the session to interrupt, or warns that there is none.
fn target(ex: &Execution, pid: Pid) -> Result<Option<Arc<Connection>>> {
    let connection = &ex.context.connection;
    let target = connection.cluster.connection(pid);
    if target.is_none() {
        connection.warn(err!(WARNING, "PID {pid} is not a PostgreSQL backend process"));
    }
    target
        .iter()
        .try_for_each(|other| ex.context.auth().require_signalling(other.login))
        .map(|()| target)
}

fn cancel(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let Some(target) = target(ex, pid(&args[0])?)? else { return Ok(false.into()) };
    target.backend.cancel();
    // The target may be this very session.
    ex.context.check()?;
    Ok(true.into())
}

fn terminate(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let pid = pid(&args[0])?;
    let Ok(timeout_ms) = u64::try_from(args.get(1).map_or(Ok(0), Value::as_int)?) else {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "\"timeout\" must not be negative");
    };
    match target(ex, pid)? {
        Some(target) => target.terminate(),
        None => return Ok(false.into()),
    }
    ex.context.check()?;

    let connection = &ex.context.connection;
    let start = Instant::now();
    while timeout_ms > 0 && connection.cluster.connection(pid).is_some() {
        if start.elapsed() >= Duration::from_millis(timeout_ms) {
            connection.warn(err!(
                WARNING,
                "backend with PID {pid} did not terminate within {timeout_ms} milliseconds"
            ));
            return Ok(false.into());
        }
        connection.backend.sleep(POLL_INTERVAL).sql()?;
    }
    Ok(true.into())
}
