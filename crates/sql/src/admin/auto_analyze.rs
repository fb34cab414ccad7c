//! Analyzing, in the background, the tables that have changed much since they were last analyzed.

use std::time::Duration;

use foldhash::HashMap;
use tarn_catalog::{CatalogReader, Database, IntoSql, Oid, Relation};
use tarn_mvcc::{LockMode, Wait};
use tarn_plan::PlannerEnv;
use tarn_types::Result;

use crate::cluster::{Cluster, Periodic, RelationUsage};
use crate::ddl;
use crate::settings::{Settings, parse_bool};
use crate::table::access_method;
use crate::transaction::Context;

/// PostgreSQL's defaults for `autovacuum_naptime`, `autovacuum_analyze_threshold` and
/// `autovacuum_analyze_scale_factor`.
pub(super) const INTERVAL: Duration = Duration::from_secs(60);
const CHANGED_ROWS_MIN: f64 = 50.0;
const CHANGED_FRACTION: f64 = 0.1;

const WRITER_POLLS: u32 = 20;
const WRITER_POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(super) fn start(cluster: &Cluster, interval: Duration) -> Result<()> {
    let round = |cluster: &Cluster, must_stop: &dyn Fn() -> bool| {
        if let Err(error) = analyze_stale_tables(cluster, must_stop) {
            tracing::warn!("statistics were not refreshed: {error}");
        }
    };
    let thread = Periodic::start(cluster, "analyze", interval, round)?;
    cluster.0.periodic.lock().push(thread);
    Ok(())
}

fn analyze_stale_tables(cluster: &Cluster, must_stop: &dyn Fn() -> bool) -> Result<()> {
    // New statistics are a commit, which should not take the last of the disk.
    if cluster.engine().check_writable().is_err() || cluster.engine().is_short_of_room() {
        return Ok(());
    }
    let mut used: HashMap<_, _> = cluster
        .with_usage(|all| all.iter().map(|(oid, own)| (*oid, own.relations.clone())).collect());
    // Changes are counted before they are committed. Those that cannot be seen yet count again in
    // the next round.
    let sees_changes = await_writers(cluster);
    for database in CatalogReader::of_cluster(&cluster.engine().view()).databases()? {
        for (oid, usage) in
            used.remove(&database.oid).into_iter().flatten().take_while(|_| !must_stop())
        {
            let seen = if sees_changes { usage.analyses.changes } else { 0 };
            match analyze_if_stale(cluster, &database, oid, &usage) {
                Ok(false) => {}
                Ok(true) => cluster.with_usage(|all| {
                    let now =
                        all.get_mut(&database.oid).and_then(|own| own.relations.get_mut(&oid));
                    now.into_iter().for_each(|now| now.note_auto_analysis(seen));
                }),
                Err(error) => tracing::warn!("the table with OID {oid} was not analyzed: {error}"),
            }
        }
    }
    Ok(())
}

/// Gives the transactions that have written a moment to end, and returns whether they all have.
fn await_writers(cluster: &Cluster) -> bool {
    let next = cluster.engine().next_xid();
    (0..WRITER_POLLS).any(|_| {
        std::thread::sleep(WRITER_POLL_INTERVAL);
        cluster.engine().view().snapshot().xmin() >= next
    })
}

/// Returns whether the table was analyzed. One that is locked is left for the next round.
fn analyze_if_stale(
    cluster: &Cluster,
    database: &Database,
    oid: Oid,
    usage: &RelationUsage,
) -> Result<bool> {
    let was_analyzed = usage.analyses.count + usage.auto_analyses.count > 0;
    if was_analyzed && usage.analyses.changes as f64 <= CHANGED_ROWS_MIN {
        return Ok(false);
    }
    // The OID may be that of an index, or of a table that has been dropped.
    let stored = CatalogReader::of(database, &cluster.engine().view()).table(oid)?;
    if !stored.is_some_and(|table| is_eligible(&table)) {
        return Ok(false);
    }
    let context = cluster.own_host(database, Settings::new(&[]))?.context;
    let analyze = || {
        let catalog = context.catalog();
        let Some(table) = catalog.table(oid)? else { return Ok(false) };
        if !is_stale(&context, &table, usage, was_analyzed)?
            || !catalog.lock_oid(oid, LockMode::ShareUpdateExclusive, Wait::GiveUp)?
        {
            return Ok(false);
        }
        // The table may have been changed or dropped before it was locked.
        let Some(table) = catalog.table(oid)? else { return Ok(false) };
        context.transaction.view(true).sql()?;
        ddl::analyze_table(&context, &table)?;
        context.commit().map(|_| true)
    };
    let outcome = analyze();
    if !matches!(outcome, Ok(true)) {
        context.rollback();
    }
    outcome
}

fn is_eligible(table: &Relation) -> bool {
    let is_off = |(name, value): &(String, String)| {
        name == "autovacuum_enabled" && parse_bool(value) == Some(false)
    };
    table.has_rows()
        && !table.is_partitioned()
        && !table.is_temporary()
        && access_method(table).needs_analysis()
        && !table.tuning.parameters.0.iter().any(is_off)
}

fn is_stale(
    context: &Context,
    table: &Relation,
    usage: &RelationUsage,
    was_analyzed: bool,
) -> Result<bool> {
    let known_rows = context.statistics(table)?.map_or(0.0, |statistics| statistics.rows);
    let mut changed = usage.analyses.changes as f64;
    // The counts begin when the folder is opened. What changed before shows only in the size.
    if !was_analyzed {
        changed = changed.max((context.count_rows(table.space)? as f64 - known_rows).abs());
    }
    Ok(changed > CHANGED_ROWS_MIN + CHANGED_FRACTION * known_rows)
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::Options;
    use crate::client::Silent;

    fn run(cluster: &Cluster, sql: &str) {
        cluster.connect_locally("postgres", &[]).unwrap().run(sql, &mut Silent).unwrap();
    }

    /// Returns the number of rows in each table's statistics, in the order of the tables' names.
    fn known_rows(cluster: &Cluster) -> Vec<Option<f64>> {
        let view = cluster.engine().view();
        let database = CatalogReader::of_cluster(&view).database("postgres").unwrap().unwrap();
        let reader = CatalogReader::of(&database, &view);
        let mut tables = reader.tables().unwrap();
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        let rows = |table: &Relation| Some(reader.statistics(table.oid).unwrap()?.rows);
        tables.iter().map(rows).collect()
    }

    fn round(cluster: &Cluster) -> Vec<Option<f64>> {
        analyze_stale_tables(cluster, &|| false).unwrap();
        known_rows(cluster)
    }

    #[test]
    fn a_table_is_analyzed_once_a_tenth_of_it_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let cluster = Cluster::open(folder.path(), &Options::default()).unwrap();
        run(
            &cluster,
            "CREATE TABLE a AS SELECT generate_series(1, 1000) n; CREATE TABLE b AS SELECT 1;
            CREATE TABLE c (n int) WITH (autovacuum_enabled = off); INSERT INTO c TABLE a",
        );
        assert_eq!(round(&cluster), [Some(1000.0), None, None]);
        run(&cluster, "DELETE FROM a WHERE n <= 100");
        assert_eq!(round(&cluster)[0], Some(1000.0));
        run(&cluster, "UPDATE a SET n = 0 WHERE n <= 200");

        let mut holder = cluster.connect_locally("postgres", &[]).unwrap();
        holder.run("BEGIN; LOCK a IN SHARE MODE", &mut Silent).unwrap();
        assert_eq!(round(&cluster)[0], Some(1000.0));
        drop(holder);
        assert_eq!(round(&cluster)[0], Some(900.0));

        let mut loader = cluster.connect_locally("postgres", &[]).unwrap();
        loader.run("BEGIN; INSERT INTO a SELECT generate_series(1, 500)", &mut Silent).unwrap();
        assert_eq!(round(&cluster)[0], Some(900.0));
        loader.run("COMMIT", &mut Silent).unwrap();
        assert_eq!(round(&cluster)[0], Some(1400.0));

        let commit = cluster.engine().view().snapshot().commit();
        round(&cluster);
        assert_eq!(cluster.engine().view().snapshot().commit(), commit);
    }

    #[test]
    fn the_thread_finds_a_table_that_was_filled_before_the_folder_was_opened() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Cluster::open(folder.path(), &Options::default()).unwrap();
        let cluster = open();
        run(&cluster, "CREATE TABLE a AS SELECT generate_series(1, 1000) n");
        cluster.close().unwrap();
        drop(cluster);

        let cluster = open();
        start(&cluster, Duration::from_millis(10)).unwrap();
        run(&cluster, "SELECT count(*) FROM a");
        let deadline = Instant::now() + Duration::from_secs(30);
        while known_rows(&cluster) != [Some(1000.0)] {
            assert!(Instant::now() < deadline, "the table was never analyzed");
            std::thread::sleep(Duration::from_millis(5));
        }
        cluster.close().unwrap();
        drop(cluster);
        open();
    }
}
