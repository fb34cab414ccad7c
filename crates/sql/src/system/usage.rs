//! The system tables that count what has been done since the server started. Tarn has no shared
//! buffers, write-ahead log segments or JIT, so the counts of those are zero.

use crate::transaction::Context;
use std::sync::Arc;
use std::time::Duration;
use tarn_mvcc::View;

use tarn_catalog::{CatalogReader, Database, Index, IntoSql, Oid, Relation};
use tarn_types::Value::Null;
use tarn_types::{Numeric, Result, Value};

use super::relations::indexes;
use crate::cluster::{DatabaseUsage, RelationUsage, StatementKey, StatementUsage};
use crate::exec::Request;
use crate::table::access_method;

system_table!(PG_STAT_DATABASE: View pg_stat_database 12270, for (database, sessions, usage) in databases {
    datid: OID = database.oid,
    datname: NAME = database.name,
    numbackends: INT4 = sessions as i32,
    xact_commit: INT8 = usage.commits as i64,
    xact_rollback: INT8 = usage.rollbacks as i64,
    blks_read: INT8 = 0,
    blks_hit: INT8 = 0,
    tup_returned: INT8 = usage.returned as i64,
    tup_fetched: INT8 = usage.fetched as i64,
    tup_inserted: INT8 = usage.written.inserted as i64,
    tup_updated: INT8 = usage.written.updated as i64,
    tup_deleted: INT8 = usage.written.deleted as i64,
    conflicts: INT8 = 0,
    temp_files: INT8 = 0,
    temp_bytes: INT8 = 0,
    deadlocks: INT8 = usage.deadlocks as i64,
    checksum_failures: INT8 = Null,
    checksum_last_failure: TIMESTAMPTZ = Null,
    blk_read_time: FLOAT8 = 0.0,
    blk_write_time: FLOAT8 = 0.0,
    session_time: FLOAT8 = Null,
    active_time: FLOAT8 = milliseconds(usage.active_time),
    idle_in_transaction_time: FLOAT8 = Null,
    sessions: INT8 = usage.sessions as i64,
    sessions_abandoned: INT8 = Null,
    sessions_fatal: INT8 = Null,
    sessions_killed: INT8 = Null,
    parallel_workers_to_launch: INT8 = 0,
    parallel_workers_launched: INT8 = 0,
    stats_reset: TIMESTAMPTZ = usage.reset.map(Value::timestamp),
});

fn databases(request: &Request) -> Result<Vec<(Database, usize, DatabaseUsage)>> {
    let cluster = &request.context.connection.cluster;
    let connections = cluster.connections();
    let all = CatalogReader::of_cluster(&request.context.transaction.newest_view()).databases()?;
    Ok(cluster.with_usage(|usage| {
        all.into_iter()
            .map(|database| {
                let sessions =
                    connections.iter().filter(|other| other.database().oid == database.oid).count();
                let usage =
                    usage.get(&database.oid).map(|usage| usage.database).unwrap_or_default();
                (database, sessions, usage)
            })
            .collect()
    }))
}

system_table!(PG_STAT_ALL_TABLES: View pg_stat_all_tables 12146, for (table, own, of_indexes) in tables(request)
    by relid: Object, relname: Name, schemaname: SchemaName {
    relid: OID = table.oid,
    schemaname: NAME = request.schema_name(table.schema)?,
    relname: NAME = table.name.as_str(),
    seq_scan: INT8 = own.scans as i64,
    last_seq_scan: TIMESTAMPTZ = own.last_scan.map(Value::timestamp),
    seq_tup_read: INT8 = own.rows_read as i64,
    idx_scan: INT8 = of_indexes.iter().map(|index| index.scans as i64).reduce(i64::saturating_add),
    last_idx_scan: TIMESTAMPTZ = of_indexes.iter().filter_map(|index| index.last_scan).max().map(Value::timestamp),
    idx_tup_fetch: INT8 = of_indexes.iter().map(|index| index.rows_read as i64).reduce(i64::saturating_add),
    n_tup_ins: INT8 = own.written.inserted as i64,
    n_tup_upd: INT8 = own.written.updated as i64,
    n_tup_del: INT8 = own.written.deleted as i64,
    n_tup_hot_upd: INT8 = 0,
    n_tup_newpage_upd: INT8 = 0,
    n_live_tup: INT8 = live_rows(request.context, request.view, &table)?,
    n_dead_tup: INT8 = request.context.engine().size(table.space).sql()?.history as i64,
    n_mod_since_analyze: INT8 = own.analyses.changes as i64,
    n_ins_since_vacuum: INT8 = own.vacuums.changes as i64,
    last_vacuum: TIMESTAMPTZ = own.vacuums.last.map(Value::timestamp),
    last_autovacuum: TIMESTAMPTZ = Null,
    last_analyze: TIMESTAMPTZ = own.analyses.last.map(Value::timestamp),
    last_autoanalyze: TIMESTAMPTZ = Null,
    vacuum_count: INT8 = own.vacuums.count as i64,
    autovacuum_count: INT8 = 0,
    analyze_count: INT8 = own.analyses.count as i64,
    autoanalyze_count: INT8 = 0,
    total_vacuum_time: FLOAT8 = Null,
    total_autovacuum_time: FLOAT8 = 0.0,
    total_analyze_time: FLOAT8 = Null,
    total_autoanalyze_time: FLOAT8 = 0.0,
});

type CountedTable = (Arc<Relation>, RelationUsage, Vec<RelationUsage>);

fn tables(request: &Request) -> Result<Vec<CountedTable>> {
    let tables = request.tables()?;
    Ok(with_counts(request, |of| {
        tables
            .into_iter()
            .map(|table| {
                (
                    table.clone(),
                    of(table.oid),
                    table.indexes.iter().map(|index| of(index.oid)).collect(),
                )
            })
            .collect()
    }))
}

fn with_counts<T>(request: &Request, read: impl FnOnce(&dyn Fn(Oid) -> RelationUsage) -> T) -> T {
    let connection = &request.context.connection;
    connection.cluster.with_usage(|all| {
        let relations = &all.entry(connection.database().oid).or_default().relations;
        read(&|oid| relations.get(&oid).copied().unwrap_or_default())
    })
}

/// Counts a small table's rows, and takes the engine's estimate for a large one.
pub(crate) fn live_rows(context: &Context, view: &View, table: &Relation) -> Result<i64> {
    const COUNTED_MAX: i64 = 10_000;
    if table.is_lake() {
        return Ok(access_method(table)
            .statistics(context, table)?
            .map_or(0, |known| known.rows as i64));
    }
    let mut rows = view.untracked().scan_all(table.space);
    let mut count = 0;
    while count < COUNTED_MAX && rows.advance().sql()?.is_some() {
        count += 1;
    }
    Ok(if count < COUNTED_MAX {
        count
    } else {
        count.max(tarn_plan::PlannerEnv::count_rows(context, table.space)? as i64)
    })
}

system_table!(PG_STAT_ALL_INDEXES: View pg_stat_all_indexes 12187, for (table, index, usage) in counted_indexes(request)
    by relid: Object, indexrelid: Object, relname: Name, indexrelname: Name, schemaname: SchemaName {
    relid: OID = table.oid,
    indexrelid: OID = index.oid,
    schemaname: NAME = request.schema_name(table.schema)?,
    relname: NAME = table.name.as_str(),
    indexrelname: NAME = index.name,
    idx_scan: INT8 = usage.scans as i64,
    last_idx_scan: TIMESTAMPTZ = usage.last_scan.map(Value::timestamp),
    idx_tup_read: INT8 = usage.rows_read as i64,
    idx_tup_fetch: INT8 = usage.rows_read as i64,
});

fn counted_indexes(request: &Request) -> Result<Vec<(Arc<Relation>, Index, RelationUsage)>> {
    let indexes = indexes(request)?;
    Ok(with_counts(request, |of| {
        indexes
            .into_iter()
            .map(|(table, index)| {
                let usage = of(index.oid);
                (table, index, usage)
            })
            .collect()
    }))
}

system_table!(PG_STAT_STATEMENTS: View pg_stat_statements 14004, for (database, key, usage, is_shown) in statements {
    userid: OID = key.role,
    dbid: OID = database,
    toplevel: BOOL = true,
    queryid: INT8 = is_shown.then_some(key.id as i64),
    query: TEXT = if is_shown { &usage.text } else { "<insufficient privilege>" },
    plans: INT8 = 0,
    total_plan_time: FLOAT8 = 0.0,
    min_plan_time: FLOAT8 = 0.0,
    max_plan_time: FLOAT8 = 0.0,
    mean_plan_time: FLOAT8 = 0.0,
    stddev_plan_time: FLOAT8 = 0.0,
    calls: INT8 = usage.calls as i64,
    total_exec_time: FLOAT8 = milliseconds(usage.total),
    min_exec_time: FLOAT8 = milliseconds(usage.least),
    max_exec_time: FLOAT8 = milliseconds(usage.most),
    mean_exec_time: FLOAT8 = mean(&usage),
    stddev_exec_time: FLOAT8 = (usage.squares / usage.calls as f64 - mean(&usage).powi(2)).max(0.0).sqrt(),
    rows: INT8 = usage.rows as i64,
    shared_blks_hit: INT8 = 0,
    shared_blks_read: INT8 = 0,
    shared_blks_dirtied: INT8 = 0,
    shared_blks_written: INT8 = 0,
    local_blks_hit: INT8 = 0,
    local_blks_read: INT8 = 0,
    local_blks_dirtied: INT8 = 0,
    local_blks_written: INT8 = 0,
    temp_blks_read: INT8 = 0,
    temp_blks_written: INT8 = 0,
    shared_blk_read_time: FLOAT8 = 0.0,
    shared_blk_write_time: FLOAT8 = 0.0,
    local_blk_read_time: FLOAT8 = 0.0,
    local_blk_write_time: FLOAT8 = 0.0,
    temp_blk_read_time: FLOAT8 = 0.0,
    temp_blk_write_time: FLOAT8 = 0.0,
    wal_records: INT8 = 0,
    wal_fpi: INT8 = 0,
    wal_bytes: NUMERIC = Numeric::from(0_i64),
    wal_buffers_full: INT8 = 0,
    jit_functions: INT8 = 0,
    jit_generation_time: FLOAT8 = 0.0,
    jit_inlining_count: INT8 = 0,
    jit_inlining_time: FLOAT8 = 0.0,
    jit_optimization_count: INT8 = 0,
    jit_optimization_time: FLOAT8 = 0.0,
    jit_emission_count: INT8 = 0,
    jit_emission_time: FLOAT8 = 0.0,
    jit_deform_count: INT8 = 0,
    jit_deform_time: FLOAT8 = 0.0,
    parallel_workers_to_launch: INT8 = 0,
    parallel_workers_launched: INT8 = 0,
    stats_since: TIMESTAMPTZ = Value::timestamp(usage.since),
    minmax_stats_since: TIMESTAMPTZ = Value::timestamp(usage.since),
});

fn statements(request: &Request) -> Result<Vec<(Oid, StatementKey, StatementUsage, bool)>> {
    let authority = request.context.auth().authority()?;
    let mut listed = Vec::new();
    request.context.connection.cluster.with_usage(|all| {
        for (&database, usage) in all {
            for (&key, usage) in &usage.statements {
                listed.push((
                    database,
                    key,
                    usage.clone(),
                    authority.includes(key.role) || authority.includes(Oid::READ_ALL_STATS),
                ));
            }
        }
    });
    Ok(listed)
}

fn mean(usage: &StatementUsage) -> f64 {
    milliseconds(usage.total) / usage.calls as f64
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
