//! The current role, and the roles whose privileges it has.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tarn_mvcc::{CommitSeq, LockMode, LockTag, SpaceId, Wait};
use tarn_types::{Result, bail};

use super::Authorizer;
use crate::access::{Authority, Identity, ObjectKind, Privileges, Roles};
use crate::cache::RoleCache;
use crate::error::IntoSql;
use crate::oid::Oid;
use crate::stored::CatalogReader;

impl Authorizer<'_> {
    /// The role whose privileges count.
    pub fn role(self) -> Oid {
        if let Some(owner) = self.env.catalog_state().acting_owner() {
            return owner.role;
        }
        let Identity { session, chosen } = self.env.identity();
        chosen.unwrap_or(session)
    }

    /// Moves whenever a role, or the owner of a database, may have changed.
    pub fn roles_version(self) -> (CommitSeq, u64) {
        let session = self.session();
        (session.engine.last_change(SpaceId::ROOT), session.own_changes.load(Relaxed))
    }

    pub fn roles(self) -> Result<Arc<Roles>> {
        self.with_roles(|cache| cache.roles.clone())
    }

    pub fn authority(self) -> Result<Arc<Authority>> {
        self.authority_of(self.role())
    }

    pub fn authority_of(self, role: Oid) -> Result<Arc<Authority>> {
        self.with_roles(|cache| {
            if cache.authority.role != role {
                cache.authority = Arc::new(cache.roles.authority(role));
            }
            cache.authority.clone()
        })
    }

    fn with_roles<T>(self, look: impl FnOnce(&mut RoleCache) -> T) -> Result<T> {
        // The version is read before the roles, so it is never newer than what it labels.
        let version = self.roles_version();
        let mut cache = self.session().roles.lock();
        let current = match cache.take().filter(|cache| cache.version == version) {
            Some(current) => current,
            None => {
                let cluster = CatalogReader::of_cluster(&self.env.transaction().newest_view());
                let roles = Arc::new(cluster.roles(Some(self.session().database.oid))?);
                RoleCache { version, roles, authority: Arc::new(Authority::of_public()) }
            }
        };
        Ok(look(cache.insert(current)))
    }

    /// Keeps a role from being dropped while this transaction makes something refer to it.
    pub fn use_role(self, role: Oid) -> Result<Oid> {
        if role != Oid::PUBLIC_ROLE && role != Oid::POSTGRES_ROLE {
            self.lock_role(role, LockMode::AccessShare)?;
            if self.roles()?.get(role).is_none() {
                bail!(UNDEFINED_OBJECT, "role {role} was concurrently dropped");
            }
        }
        Ok(role)
    }

    pub fn lock_role(self, role: Oid, mode: LockMode) -> Result<()> {
        self.env.transaction().lock(LockTag::Role(role.0), mode, Wait::Block).sql().map(drop)
    }

    pub fn acts_as_owner(self) -> bool {
        self.env.catalog_state().acting_owner().is_some_and(|owner| owner.is_restricted)
    }

    pub fn distrusts_path(self) -> bool {
        self.env.catalog_state().acting_owner().is_some_and(|owner| owner.distrusts_path)
    }

    /// Returns whether only those who could act as the current role anyway can put objects in a
    /// schema. The database's owner is trusted too, but not with a superuser's privileges.
    pub fn trusts_schema(self, schema: Oid) -> Result<bool> {
        if Some(schema) == self.session().temporary_schema() {
            return Ok(false);
        }
        let access = self.access_to_schema(schema)?;
        let roles = self.roles()?;
        let grants = access.list(ObjectKind::Schema);
        let creators = grants.iter().filter(|grant| grant.privileges.contains(Privileges::CREATE));
        let acting = self.authority()?;
        let database_owner = self.database()?.access.owner;
        let is_trusted = |role| match role {
            Oid::DATABASE_OWNER if !acting.is_superuser => true,
            Oid::DATABASE_OWNER => roles.authority(database_owner).includes(acting.role),
            _ => roles.authority(role).includes(acting.role),
        };
        Ok(creators.map(|grant| grant.grantee).chain([access.owner]).all(is_trusted))
    }
}
