//! CREATE, ALTER and DROP DATABASE.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use tarn_catalog::Authority;
use tarn_catalog::DatabaseLocale;

use tarn_bind::{Assignment, RoleRef};
use tarn_catalog::{CatalogReader, Database, IntoSql, RoleAttributes};
use tarn_mvcc::LockMode;
use tarn_types::{Result, bail, err};

use super::DdlExecutor;
use crate::cluster::{lock_database, no_database};
use crate::settings::{Settings, window};

/// How long DROP DATABASE waits for sessions to end. A client that has just hung up may not have
/// been noticed yet.
const DEPARTURE_WAIT: Duration = Duration::from_secs(5);
const DEPARTURE_POLL: Duration = Duration::from_millis(5);

impl DdlExecutor<'_> {
    pub(super) fn create_database(
        self,
        name: &str,
        owner: &RoleRef,
        locale: &DatabaseLocale,
    ) -> Result<()> {
        self.context.auth().require_attribute(RoleAttributes::CREATEDB, "create database")?;
        let owner = self.role(owner)?;
        let oid = self.catalog.new_oid()?;
        self.require_becoming(owner)?;
        self.catalog.add_database(&Database::create(
            &self.context.transaction,
            oid,
            name,
            owner,
            locale.clone(),
        )?)
    }

    pub(super) fn rename_database(self, name: &str, new_name: &str) -> Result<()> {
        if name == self.context.connection.database().name {
            bail!(FEATURE_NOT_SUPPORTED, "current database cannot be renamed");
        }
        self.context.auth().require_attribute(RoleAttributes::CREATEDB, "rename database")?;
        // The lock keeps new sessions out.
        let database = self
            .open_database(name, LockMode::AccessExclusive)?
            .ok_or_else(|| no_database(name))?;
        self.catalog.rename_database(&database, new_name)?;
        self.await_departures(&database, false)
    }

    /// Finds and locks a database that the current role owns.
    pub(super) fn open_database(self, name: &str, mode: LockMode) -> Result<Option<Database>> {
        let transaction = &self.context.transaction;
        let check = |found: Option<Database>| {
            found
                .iter()
                .try_for_each(|database| {
                    self.context.auth().require_owner(&database.access, "database", name)
                })
                .map(|()| found)
        };
        check(CatalogReader::of_cluster(&transaction.newest_view()).database(name)?)?;
        check(lock_database(transaction, name, mode)?)
    }

    /// Sets one of a database's settings, or resets them all if there is no assignment.
    pub(super) fn alter_database(self, name: &str, assignment: &Option<Assignment>) -> Result<()> {
        let transaction = &self.context.transaction;
        let database = self.open_database(name, LockMode::ShareUpdateExclusive)?;
        let mut database = database.ok_or_else(|| no_database(name))?;
        let database_id = database.database_id();
        match assignment {
            Some((name, value)) if name.eq_ignore_ascii_case(window::LAKE_RETENTION) => {
                transaction.claim_reserve();
                let parse = |text| window::parse_lake_retention(text, &**self.context);
                let new = value.as_deref().map(parse).transpose()?;
                return self.context.lake()?.set_retention(
                    &self.context.newest_host()?,
                    &database,
                    new,
                );
            }
            Some((name, value)) if window::is_setting(name) => {
                transaction.claim_reserve();
                let old = transaction.newest_view().window(database_id).sql()?;
                let new = window::set(old, name, value.as_deref(), &**self.context)?;
                return transaction.set_window(database_id, new).sql();
            }
            Some(_) => {}
            None => transaction.set_window(database_id, Database::DEFAULT_WINDOW).sql()?,
        }
        assign(&mut database.settings, assignment, &*self.context.auth().authority()?)?;
        self.catalog.put_database(&database)
    }

    pub(super) fn drop_database(self, name: &str, if_exists: bool, force: bool) -> Result<()> {
        if name == self.context.connection.database().name {
            bail!(OBJECT_IN_USE, "cannot drop the currently open database");
        }
        let transaction = &self.context.transaction;
        // The lock keeps new sessions out.
        let Some(database) = self.open_database(name, LockMode::AccessExclusive)? else {
            return self.skip_if(if_exists, no_database(name));
        };
        self.await_departures(&database, force)?;
        transaction.drop_database(database.database_id()).sql()?;
        self.catalog.remove_database(&database)
    }

    fn await_departures(self, database: &Database, force: bool) -> Result<()> {
        let connection = &self.context.connection;
        let deadline = Instant::now() + DEPARTURE_WAIT;
        loop {
            let mut others = connection.cluster.connections();
            others.retain(|other| other.database().oid == database.oid);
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
                for other in others {
                    self.context.auth().require_signalling(other.login)?;
                    other.terminate();
                }
            }
            connection.backend.sleep(DEPARTURE_POLL).sql()?;
        }
    }
}

/// Changes the defaults of a database's or a role's sessions.
pub(super) fn assign(
    defaults: &mut BTreeMap<String, String>,
    assignment: &Option<Assignment>,
    by: &Authority,
) -> Result<()> {
    let Some((name, value)) = assignment else {
        defaults.retain(|name, value| Settings::require_permitted(name, Some(value), by).is_err());
        return Ok(());
    };
    Settings::require_permitted(name, value.as_deref(), by)?;
    Settings::new(&[])?.set(name, value.as_deref(), false)?;
    let name = name.to_ascii_lowercase();
    defaults.remove(&name);
    defaults.extend(value.clone().map(|value| (name, value)));
    Ok(())
}
