//! The statements about roles, owners and privileges, as the binder hands them over.

use tarn_types::Result;

use super::{Definer, FunctionRef};
use crate::access::{Attributes, ObjectKind, Privileges};
use crate::catalog::{Name, Oid};
use crate::command::Assignment;

pub(crate) enum AccessDdl {
    CreateRole(String, RoleOptions),
    AlterRole(RoleRef, RoleOptions),
    RenameRole(String, String),
    /// No assignment is RESET ALL.
    SetForRole(RoleRef, Option<Assignment>),
    DropRoles {
        roles: Vec<RoleRef>,
        if_exists: bool,
    },
    Membership {
        is_grant: bool,
        roles: Vec<RoleRef>,
        members: Vec<RoleRef>,
        options: MembershipOptions,
        grantor: Option<RoleRef>,
    },
    Grant(Vec<Securable>, GrantSpec),
    DefaultPrivileges {
        owners: Vec<RoleRef>,
        schemas: Vec<String>,
        kind: ObjectKind,
        spec: GrantSpec,
    },
    SetOwner(Securable, RoleRef),
    DropOwned {
        roles: Vec<RoleRef>,
        cascade: bool,
    },
    ReassignOwned(Vec<RoleRef>, RoleRef),
}

#[derive(Clone)]
pub(crate) enum RoleRef {
    Named(String),
    Current,
    Session,
    Public,
}

/// An inner `None` is NULL, or no limit.
#[derive(Default)]
pub(crate) struct RoleOptions {
    pub given: Attributes,
    /// Those of `given` that are to be on.
    pub attributes: Attributes,
    pub connection_limit: Option<Option<u32>>,
    pub password: Option<Option<String>>,
    pub valid_until: Option<String>,
    pub member_of: Vec<RoleRef>,
    pub members: Vec<RoleRef>,
    pub admins: Vec<RoleRef>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct MembershipOptions {
    pub admin: Option<bool>,
    pub inherit: Option<bool>,
    pub set: Option<bool>,
}

pub(crate) enum Securable {
    Table(Name),
    Sequence(Name),
    Function(FunctionRef),
    Schema(String),
    Database(String),
    AllInSchema(ObjectKind, String),
}

pub(crate) struct GrantSpec {
    pub is_grant: bool,
    /// `None` is ALL.
    pub privileges: Option<Privileges>,
    pub grantees: Vec<RoleRef>,
    pub is_of_option: bool,
    pub cascade: bool,
}

impl AccessDdl {
    pub fn tag(&self) -> &'static str {
        match self {
            AccessDdl::CreateRole(..) => "CREATE ROLE",
            AccessDdl::AlterRole(..) | AccessDdl::RenameRole(..) | AccessDdl::SetForRole(..) => {
                "ALTER ROLE"
            }
            AccessDdl::DropRoles { .. } => "DROP ROLE",
            AccessDdl::Membership { is_grant: true, .. } => "GRANT ROLE",
            AccessDdl::Membership { .. } => "REVOKE ROLE",
            AccessDdl::Grant(_, GrantSpec { is_grant: true, .. }) => "GRANT",
            AccessDdl::Grant(..) => "REVOKE",
            AccessDdl::DefaultPrivileges { .. } => "ALTER DEFAULT PRIVILEGES",
            AccessDdl::SetOwner(Securable::Function(_), _) => "ALTER FUNCTION",
            AccessDdl::SetOwner(Securable::Database(_), _) => "ALTER DATABASE",
            AccessDdl::SetOwner(..) => "ALTER SCHEMA",
            AccessDdl::DropOwned { .. } => "DROP OWNED",
            AccessDdl::ReassignOwned(..) => "REASSIGN OWNED",
        }
    }
}

impl Definer<'_> {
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
                let (roles, members) = (self.roles(roles)?, self.roles(members)?);
                let grantor =
                    grantor.as_ref().map_or(Ok(self.context.role()), |it| self.role(it))?;
                self.require_becoming(grantor)?;
                self.context.as_owner(grantor, || {
                    self.change_memberships(*is_grant, &roles, &members, *options)
                })
            }
            AccessDdl::Grant(targets, spec) => {
                targets.iter().try_for_each(|it| self.grant(it, spec))
            }
            AccessDdl::DefaultPrivileges { owners, schemas, kind, spec } => {
                self.alter_default_privileges(owners, schemas, *kind, spec)
            }
            AccessDdl::SetOwner(target, owner) => self
                .objects(target)?
                .iter()
                .try_for_each(|it| self.change_owner(it, self.role(owner)?)),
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
        self.context.use_role(self.find_role(role)?)
    }

    pub(super) fn find_role(self, role: &RoleRef) -> Result<Oid> {
        Ok(match role {
            RoleRef::Named(name) => self.context.roles()?.named(name)?.oid,
            RoleRef::Public => self.context.roles()?.named("public")?.oid,
            RoleRef::Current => self.context.role(),
            RoleRef::Session => self.context.identity().session,
        })
    }

    pub(super) fn roles(self, roles: &[RoleRef]) -> Result<Vec<Oid>> {
        roles.iter().map(|role| self.role(role)).collect()
    }
}
