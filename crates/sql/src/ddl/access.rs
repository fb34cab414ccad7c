//! The statements about roles, owners and privileges, as the binder hands them over.

use tarn_bind::{AccessDdl, RoleRef};
use tarn_catalog::Oid;
use tarn_types::Result;

use super::DdlExecutor;

impl DdlExecutor<'_> {
    pub(super) fn access(self, ddl: &AccessDdl) -> Result<()> {
        match ddl {
            AccessDdl::CreateRole(name, options) => self.create_role(name, options),
            AccessDdl::AlterRole(role, options) => self.alter_role(role, options),
            AccessDdl::RenameRole(old, new) => self.rename_role(old, new),
            AccessDdl::SetForRole(role, assignment) => self.set_for_role(role, assignment),
            AccessDdl::DropRoles { roles, if_exists } => {
                roles.iter().try_for_each(|role| self.drop_role(role, *if_exists))
            }
            AccessDdl::Membership { is_grant, roles, members, options, grantor } => {
                let roles = self.roles(roles)?;
                let members = self.roles(members)?;
                let grantor = grantor
                    .as_ref()
                    .map_or(Ok(self.context.auth().role()), |role| self.role(role))?;
                self.require_becoming(grantor)?;
                self.context.as_owner(grantor, || {
                    self.change_memberships(*is_grant, &roles, &members, *options)
                })
            }
            AccessDdl::Grant(targets, spec) => {
                targets.iter().try_for_each(|target| self.grant(target, spec))
            }
            AccessDdl::DefaultPrivileges { owners, schemas, kind, spec } => {
                self.alter_default_privileges(owners, schemas, *kind, spec)
            }
            AccessDdl::SetOwner(target, owner) => self
                .objects(target)?
                .iter()
                .try_for_each(|object| self.change_owner(object, self.role(owner)?)),
            AccessDdl::DropOwned { roles, cascade } => {
                self.drop_owned(&self.roles(roles)?, *cascade)
            }
            AccessDdl::ReassignOwned(roles, heir) => {
                self.reassign_owned(&self.roles(roles)?, self.role(heir)?)
            }
        }
    }

    /// Finds a role, and keeps it from being dropped.
    pub(super) fn role(self, role: &RoleRef) -> Result<Oid> {
        self.context.auth().use_role(self.find_role(role)?)
    }

    pub(super) fn find_role(self, role: &RoleRef) -> Result<Oid> {
        Ok(match role {
            RoleRef::Named(name) => self.context.auth().roles()?.named(name)?.oid,
            RoleRef::Public => self.context.auth().roles()?.named("public")?.oid,
            RoleRef::Current => self.context.auth().role(),
            RoleRef::Session => self.context.identity().session,
        })
    }

    pub(super) fn roles(self, roles: &[RoleRef]) -> Result<Vec<Oid>> {
        roles.iter().map(|role| self.role(role)).collect()
    }
}
