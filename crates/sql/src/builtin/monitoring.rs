//! Functions that monitors call: on the server, its connections and its counters.

use std::net::SocketAddr;
use std::time::SystemTime;

use tarn_catalog::{Oid, RoleAttributes};
use tarn_types::{Result, Type as T, Value, bail, lsn};

use super::{Registry, void};
use crate::cluster::{Activity, DatabaseUsage};
use crate::exec::Execution;

pub(super) fn register(r: &mut Registry) {
    for name in ["pg_postmaster_start_time", "pg_conf_load_time"] {
        r.stable(name, &[], T::TIMESTAMPTZ, |ex, _| {
            Ok(Value::timestamp(ex.context.connection.cluster.0.started))
        });
    }
    r.stable("inet_client_addr", &[], T::INET, |ex, _| host(ex, |activity| activity.client));
    r.stable("inet_server_addr", &[], T::INET, |ex, _| host(ex, |activity| activity.server));
    r.stable("inet_client_port", &[], T::INT4, |ex, _| Ok(port(ex, |activity| activity.client)));
    r.stable("inet_server_port", &[], T::INT4, |ex, _| Ok(port(ex, |activity| activity.server)));
    // The number of the last commit stands for a position in the log.
    for name in ["pg_current_wal_lsn", "pg_current_wal_insert_lsn", "pg_current_wal_flush_lsn"] {
        r.volatile(name, &[], T::PG_LSN, |ex, _| {
            Ok(lsn(ex.context.engine().view().snapshot().commit().0))
        });
    }
    for (name, returns) in [
        ("pg_last_wal_receive_lsn", T::PG_LSN),
        ("pg_last_wal_replay_lsn", T::PG_LSN),
        ("pg_last_xact_replay_timestamp", T::TIMESTAMPTZ),
        ("pg_current_logfile", T::TEXT),
        ("system_user", T::TEXT),
    ] {
        r.volatile(name, &[], returns, |_, _| Ok(Value::Null));
    }
    r.volatile("pg_is_wal_replay_paused", &[], T::BOOL, |_, _| {
        bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "recovery is not in progress")
    });
    r.stable("pg_jit_available", &[], T::BOOL, |_, _| Ok(false.into()));

    // The counters are read afresh by every statement.
    r.volatile("pg_stat_force_next_flush", &[], T::VOID, |_, _| Ok(void()));
    r.volatile("pg_stat_reset", &[], T::VOID, |ex, _| reset(ex, None));
    r.volatile("pg_stat_reset_single_table_counters", &[T::OID], T::VOID, |ex, args| {
        reset(ex, Some(Oid::of(&args[0])?))
    });
    let function = r.volatile(
        "pg_stat_statements_reset",
        &[T::OID, T::OID, T::INT8],
        T::TIMESTAMPTZ,
        reset_statements,
    );
    function.parameters = &["userid", "dbid", "queryid"];
    function.defaults = &["0", "0", "0"];
    r.volatile("pg_stat_get_live_tuples", &[T::OID], T::INT8, |ex, args| {
        let table = ex.context.catalog().table(Oid::of(&args[0])?)?;
        Ok(table
            .map_or(Ok(0), |table| crate::system::live_rows(&ex.context, &ex.view, &table))?
            .into())
    });
}

fn host(ex: &Execution, end: fn(&Activity) -> Option<SocketAddr>) -> Result<Value> {
    let address = end(&ex.context.connection.activity.lock());
    address
        .map_or(Ok(Value::Null), |address| T::INET.parse(&address.ip().to_string(), &*ex.context))
}

fn port(ex: &Execution, end: fn(&Activity) -> Option<SocketAddr>) -> Value {
    end(&ex.context.connection.activity.lock()).map(|address| i32::from(address.port())).into()
}

fn reset(ex: &Execution, relation: Option<Oid>) -> Result<Value> {
    ex.context.auth().require_attribute(RoleAttributes::SUPERUSER, "reset statistics")?;
    let connection = &ex.context.connection;
    connection.cluster.with_usage(|all| {
        let usage = all.entry(connection.database().oid).or_default();
        usage.relations.retain(|&oid, _| relation.is_some_and(|only| only != oid));
        if relation.is_none() {
            usage.database = DatabaseUsage::default();
        }
        usage.database.reset = Some(SystemTime::now());
    });
    Ok(void())
}

/// An argument of zero stands for all.
fn reset_statements(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    ex.context.auth().require_attribute(RoleAttributes::SUPERUSER, "reset statistics")?;
    let is_meant = |at: usize, value: Value| args[at] == 0.into() || args[at] == value;
    ex.context.connection.cluster.with_usage(|all| {
        for (&database, usage) in all {
            usage.statements.retain(|key, _| {
                !(is_meant(0, key.role.into())
                    && is_meant(1, database.into())
                    && is_meant(2, (key.id as i64).into()))
            });
        }
    });
    Ok(Value::timestamp(SystemTime::now()))
}
