//! Starting a session: whether the role may connect, and with which settings.

use std::sync::Arc;
use std::time::SystemTime;

use tarn_catalog::{
    CatalogReader, Database, ObjectKind, Oid, Privileges, Role, RoleAttributes, Roles, Verifier,
};
use tarn_mvcc::{LockMode, Mode};
use tarn_types::{Error, Result, Severity, Value, bail, err};

use super::Session;
use crate::cluster::{Cluster, Connection, lock_database, no_database};
use crate::settings::Settings;

/// What a client must prove to connect as a role.
pub enum Password {
    /// The role has no password, or does not exist.
    None,
    Expired,
    Valid(Verifier),
}

impl Cluster {
    pub fn password_of(&self, user: &str) -> Result<Password> {
        let roles = self.roles()?;
        let Some(Role { password: Some(password), valid_until, .. }) = roles.find(user) else {
            return Ok(Password::None);
        };
        let now = Value::timestamp(SystemTime::now()).as_int()?;
        Ok(match Verifier::parse(password) {
            Some(verifier) if valid_until.is_none_or(|until| now < until) => {
                Password::Valid(verifier)
            }
            _ => Password::Expired,
        })
    }

    /// Returns whether anybody could connect with a password.
    pub fn has_password(&self) -> Result<bool> {
        Ok(self
            .roles()?
            .all()
            .any(|role| role.password.is_some() && role.attributes.contains(RoleAttributes::LOGIN)))
    }

    pub fn is_superuser(&self, user: &str) -> Result<bool> {
        let roles = self.roles()?;
        Ok(roles.find(user).is_some_and(|role| role.attributes.contains(RoleAttributes::SUPERUSER)))
    }

    /// Starts a session for a client that has proved who it is. `settings` are its start-up parameters.
    pub fn connect(
        &self,
        user: &str,
        database: &str,
        settings: &[(String, String)],
    ) -> Result<Session> {
        self.start_session(Some(user), database, settings)
    }

    /// Starts a session as the first superuser, for the program that has opened the folder. No
    /// login check applies.
    pub fn connect_locally(
        &self,
        database: &str,
        settings: &[(String, String)],
    ) -> Result<Session> {
        self.start_session(None, database, settings)
    }

    fn roles(&self) -> Result<Roles> {
        CatalogReader::of_cluster(&self.0.engine.view()).roles(None)
    }

    fn start_session(
        &self,
        user: Option<&str>,
        name: &str,
        given: &[(String, String)],
    ) -> Result<Session> {
        let start = || {
            let backend = self.0.engine.backend();
            // The lock keeps DROP DATABASE from counting sessions until this one is listed.
            let transaction = self.0.engine.begin(&backend, Mode::default());
            let database = lock_database(&transaction, name, LockMode::RowExclusive)?;
            let cluster = CatalogReader::of_cluster(&transaction.newest_view());
            let roles = cluster.roles(database.as_ref().map(|database| database.oid))?;
            let role = user.map_or(roles.get(Oid::POSTGRES_ROLE), |user| roles.find(user));
            let role = role.ok_or_else(|| {
                err!(
                    INVALID_AUTHORIZATION_SPECIFICATION,
                    "role \"{}\" does not exist",
                    user.unwrap_or_default()
                )
            })?;
            let database = database.ok_or_else(|| no_database(name))?;

            let authority = roles.authority(role.oid);
            for (name, value) in given {
                Settings::require_permitted(name, Some(value), &authority)?;
            }
            let defaults = database.settings.clone().into_iter().chain(role.settings.clone());
            let settings = Settings::new(&defaults.chain(given.to_vec()).collect::<Vec<_>>())?;
            let settings = settings.logged_in(role.oid, &roles);
            backend.enter(database.database_id());
            let connection = Arc::new(Connection::new(self.clone(), backend, database, settings));
            let mut connections = self.0.connections.lock();
            if user.is_some() {
                let others = connections.values().filter(|other| other.login == role.oid).count();
                admit(role, &roles, connection.database(), others)?;
            }
            connections.insert(connection.backend.pid(), connection.clone());
            Ok(Session::new(connection))
        };
        start().map_err(|error: Error| error.with_severity(Severity::Fatal))
    }
}

/// Checks that a role, which has this many other sessions, may log in to a database.
fn admit(role: &Role, roles: &Roles, database: &Database, sessions: usize) -> Result<()> {
    let name = &role.name;
    let authority = roles.authority(role.oid);
    if !role.attributes.contains(RoleAttributes::LOGIN) {
        bail!(INVALID_AUTHORIZATION_SPECIFICATION, "role \"{name}\" is not permitted to log in");
    }
    if !authority.is_superuser
        && role.connection_limit.is_some_and(|limit| sessions >= limit as usize)
    {
        bail!(TOO_MANY_CONNECTIONS, "too many connections for role \"{name}\"");
    }
    if !database.access.held_by(&authority, ObjectKind::Database).contains(Privileges::CONNECT) {
        return Err(err!(
            INSUFFICIENT_PRIVILEGE,
            "permission denied for database \"{}\"",
            database.name
        )
        .with_detail("User does not have CONNECT privilege."));
    }
    Ok(())
}
