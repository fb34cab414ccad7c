//! CREATE DATABASE and DROP DATABASE.

use std::time::{Duration, Instant};

use tarn_mvcc::LockMode;
use tarn_types::{Result, bail, err};

use super::Definer;
use crate::catalog::{Database, Stored, Table};
use crate::cluster::{lock_database, no_database};
use crate::error::IntoSql;

/// A client that has just hung up may not have been noticed yet.
const DEPARTURE_WAIT: Duration = Duration::from_secs(5);
const DEPARTURE_POLL: Duration = Duration::from_millis(5);

impl Definer<'_> {
    pub(super) fn create_database(self, name: &str) -> Result<()> {
        let (oid, catalog) =
            (self.catalog.new_oid()?, self.context.transaction.create_space().sql()?);
        self.catalog.add_database(&Database { oid, name: name.to_owned(), catalog })
    }

    pub(super) fn drop_database(self, name: &str, if_exists: bool, force: bool) -> Result<()> {
        if name == self.context.connection.database.name {
            bail!(OBJECT_IN_USE, "cannot drop the currently open database");
        }
        let transaction = &self.context.transaction;
        // The lock keeps new sessions out.
        let Some(database) = lock_database(transaction, name, LockMode::AccessExclusive)? else {
            return self.skip_if(if_exists, no_database(name));
        };
        self.await_departures(&database, force)?;
        let tables = Stored::of(&database, &transaction.newest_view()).tables()?;
        for space in tables.iter().flat_map(Table::spaces).chain([database.catalog]) {
            transaction.drop_space(space).sql()?;
        }
        self.catalog.remove_database(&database)
    }

    fn await_departures(self, database: &Database, force: bool) -> Result<()> {
        let connection = &self.context.connection;
        let deadline = Instant::now() + DEPARTURE_WAIT;
        loop {
            let mut others = connection.cluster.connections();
            others.retain(|other| other.database.oid == database.oid);
            let sessions = match others.len() {
                0 => return Ok(()),
                1 => "is 1 other session".to_owned(),
                count => format!("are {count} other sessions"),
            };
            if Instant::now() >= deadline {
                let name = &database.name;
                let error =
                    err!(OBJECT_IN_USE, "database \"{name}\" is being accessed by other users");
                return Err(error.with_detail(format!("There {sessions} using the database.")));
            }
            if force {
                others.iter().for_each(|other| other.terminate());
            }
            connection.backend.sleep(DEPARTURE_POLL).sql()?;
        }
    }
}
