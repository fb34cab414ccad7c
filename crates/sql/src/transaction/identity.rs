//! The role that a transaction acts as.
//!
//! SET ROLE and SET SESSION AUTHORIZATION change the role for the session. The role also changes
//! while the transaction runs an owner's expressions for somebody else: in an index build, a
//! rewrite, a check of existing rows, the action of a foreign key, or an AFTER trigger that another
//! role has set off.
//!
//! Neither side may gain by that switch. The expressions get only their owner's privileges, and
//! whatever they set is undone, so the caller's session is safe from the owner. The search path
//! leads to nothing that the caller could have put there, so the owner is safe from the caller.
//!
//! A SECURITY DEFINER function runs as its owner too. But its caller chose to run it, and its owner chose
//! its search path, so it has neither guard.

use tarn_catalog::{ActingOwner, Function, Identity, Oid, RoleAttributes};
use tarn_types::{Result, bail, err};

use super::Context;

/// The search path of an index build, as in PostgreSQL.
const MAINTENANCE_PATH: &str = "pg_catalog, pg_temp";

impl Context {
    /// Does work as `owner`. Unless the caller has that role's privileges anyway, the search path
    /// keeps only the schemas that the owner can trust.
    pub fn as_owner<T>(&self, owner: Oid, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let is_stranger = self.auth().role() != owner && !self.auth().authority()?.includes(owner);
        self.act_as(owner, is_stranger || self.auth().distrusts_path(), work)
    }

    /// Does work as `owner`, with only the schemas that the owner can trust, whoever the caller is.
    pub fn as_owner_with_safe_path<T>(
        &self,
        owner: Oid,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.act_as(owner, true, work)
    }

    /// Does work as `owner`, with no user's schema on the search path.
    pub fn as_maintainer<T>(&self, owner: Oid, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.act_as(owner, false, || {
            self.set("search_path", Some(MAINTENANCE_PATH), true)?;
            work()
        })
    }

    fn act_as<T>(
        &self,
        owner: Oid,
        distrusts_path: bool,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let settings = &self.connection.settings;
        let (mark, version) = {
            let settings = settings.lock();
            (settings.mark(), settings.version())
        };
        let characteristics = *self.characteristics.lock();
        let caller = self.catalog_state.acting_owner();
        self.catalog_state.set_acting_owner(Some(ActingOwner {
            role: owner,
            distrusts_path,
            is_restricted: true,
        }));
        let outcome = work();
        self.catalog_state.set_acting_owner(caller);
        // A needless rollback of the settings would outdate what is cached of them, for each row that
        // a foreign key checks.
        if settings.lock().version() != version {
            settings.lock().rollback_to(mark);
            self.connection.follow_lock_timeouts();
        }
        if *self.characteristics.lock() != characteristics {
            self.set_characteristics(characteristics);
        }
        outcome
    }

    /// Does the work of a function, as its owner if it is SECURITY DEFINER, and under its own settings.
    pub fn within_function<T>(
        &self,
        function: &Function,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if !function.is_security_definer {
            return self.with_settings(&function.settings, work);
        }

        let role = self.auth().definer_of(function)?;
        let caller = self.catalog_state.acting_owner();
        let unrestricted = ActingOwner { role, distrusts_path: false, is_restricted: false };
        self.catalog_state
            .set_acting_owner(Some(ActingOwner { role, ..caller.unwrap_or(unrestricted) }));
        let outcome = self.with_settings(&function.settings, work);
        self.catalog_state.set_acting_owner(caller);
        outcome
    }

    pub fn identity(&self) -> Identity {
        self.connection.settings.lock().identity()
    }

    /// Sets `role` or `session_authorization`, or resets it if there is no name.
    pub fn set_identity(&self, setting: &str, name: Option<&str>, local: bool) -> Result<()> {
        if let Some(owner) = self.catalog_state.acting_owner() {
            let place = if owner.is_restricted {
                "security-restricted operation"
            } else {
                "security-definer function"
            };
            bail!(INSUFFICIENT_PRIVILEGE, "cannot set parameter \"{setting}\" within {place}");
        }
        let roles = self.auth().roles()?;
        let login = self.connection.login;
        let session = self.identity().session;
        let find = |name| {
            let missing = || err!(INVALID_PARAMETER_VALUE, "role \"{name}\" does not exist");
            roles.find(name).map(|role| role.oid).ok_or_else(missing)
        };
        let (identity, is_allowed) = if setting == "role" {
            let chosen = name.filter(|&name| name != "none").map(find).transpose()?;
            (
                Identity { session, chosen },
                chosen.is_none_or(|role| roles.can_become(session, role)),
            )
        } else {
            let session = name.map_or(Ok(login), find)?;
            (
                Identity { session, chosen: None },
                session == login || roles.has(login, RoleAttributes::SUPERUSER),
            )
        };
        if !is_allowed {
            let setting = setting.replace('_', " ");
            let name = name.unwrap_or_default();
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied to set {setting} \"{name}\"");
        }
        self.connection.settings.lock().set_identity(identity, &roles, local);
        Ok(())
    }
}
