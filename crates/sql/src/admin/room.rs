//! Making room on a disk that is short of it, after DROP or TRUNCATE and during VACUUM.

use tarn_catalog::{CatalogReader, Database, IntoSql};
use tarn_types::{Result, SqlState, err};

use crate::client::Silent;
use crate::cluster::{Cluster, Connection};

impl Connection {
    /// Frees disk space, if room is short. Any failure but an interrupt is only a warning, since
    /// the statement has done its own work.
    pub fn make_room(&self) -> Result<()> {
        if !self.cluster.engine().is_short_of_room() {
            return Ok(());
        }
        match self.give_up_history() {
            Ok(()) => {}
            Err(error) if error.code == SqlState::DISK_FULL => self.warn(
                err!(DISK_FULL, "the disk is still full, and commits are refused").with_hint(
                    "Drop or truncate more, and end the transactions and named snapshots that still see it.",
                ),
            ),
            Err(error) => {
                self.backend.check().sql()?;
                self.warn(error);
            }
        }
        Ok(())
    }

    /// Gives up the databases' history, each only if that is necessary. The session's own database
    /// goes first.
    fn give_up_history(&self) -> Result<()> {
        let cluster = &self.cluster;
        let engine = self.cluster.engine();
        let mut databases = CatalogReader::of_cluster(&engine.view()).databases()?;
        databases.sort_by_key(|database| database.oid != self.database().oid);
        let mut reclaimed = engine.reclaim(&self.backend);
        for database in databases {
            // After a failure other than a full disk, history may not be what is in the way.
            if reclaimed.as_ref().is_err_and(|error| !error.is_disk_full()) {
                break;
            }
            let lake = cluster.0.lake.as_ref();
            let lake_bytes =
                lake.map_or(Ok(0), |lake| lake.history_bytes(&engine.view(), &database))?;
            if !engine.must_discard_history(database.database_id(), lake_bytes).sql()? {
                continue;
            }
            let call =
                |sql| if lake_bytes > 0 { cluster.run_alone(&database, sql) } else { Ok(()) };
            let expired = call("SELECT metastore.expire_history('infinity'::timestamptz)");
            engine.discard_history(database.database_id());
            let erased = call("SELECT metastore.delete_expired_files()");
            expired.and(erased).unwrap_or_else(|error| self.warn(error));

            let news =
                format!("the history of database \"{}\" has given way to make room", database.name);
            tracing::warn!("{news}");
            self.notice(err!(SUCCESSFUL_COMPLETION, "{news}"));
            reclaimed = engine.reclaim(&self.backend);
        }
        reclaimed.sql()
    }
}

impl Cluster {
    /// Runs Tarn's own SQL as the superuser, whatever defaults the database's owner has set.
    fn run_alone(&self, database: &Database, sql: &str) -> Result<()> {
        let settings = [
            ("search_path", "pg_catalog"),
            ("default_transaction_read_only", "off"),
            ("default_transaction_isolation", "read committed"),
            ("lock_timeout", "5s"),
        ];
        let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned()));
        self.connect_locally(&database.name, &settings)?.run(sql, &mut Silent)
    }
}
