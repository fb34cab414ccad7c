//! Statements about roles and privileges, as the binder hands them over.

use tarn_catalog::{Membership, Name, ObjectKind, Privileges, RoleAttributes};

use super::Assignment;
use super::function::{FunctionRef, RoutineKind};

pub enum AccessDdl {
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
pub enum RoleRef {
    Named(String),
    Current,
    Session,
    Public,
}

/// An inner `None` is NULL, or no limit.
#[derive(Default)]
pub struct RoleOptions {
    pub given: RoleAttributes,
    /// The attributes in `given` that are to be on.
    pub attributes: RoleAttributes,
    pub connection_limit: Option<Option<u32>>,
    pub password: Option<Option<String>>,
    pub valid_until: Option<String>,
    pub member_of: Vec<RoleRef>,
    pub members: Vec<RoleRef>,
    pub admins: Vec<RoleRef>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct MembershipOptions {
    pub admin: Option<bool>,
    pub inherit: Option<bool>,
    pub set: Option<bool>,
}

pub enum Securable {
    Table(Name),
    Sequence(Name),
    Function(FunctionRef),
    /// ALL FUNCTIONS, ALL PROCEDURES or ALL ROUTINES IN SCHEMA.
    RoutinesInSchema(RoutineKind, String),
    Type(Name),
    Schema(String),
    Database(String),
    AllInSchema(ObjectKind, String),
}

pub struct GrantSpec {
    pub is_grant: bool,
    /// `None` is ALL.
    pub privileges: Option<Privileges>,
    /// The privileges that are for some columns only.
    pub columns: Vec<(Option<Privileges>, Vec<String>)>,
    pub grantor: Option<RoleRef>,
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
            AccessDdl::SetOwner(Securable::Function(function), _) => function.kind.alter_tag(),
            AccessDdl::SetOwner(Securable::Database(_), _) => "ALTER DATABASE",
            AccessDdl::SetOwner(..) => "ALTER SCHEMA",
            AccessDdl::DropOwned { .. } => "DROP OWNED",
            AccessDdl::ReassignOwned(..) => "REASSIGN OWNED",
        }
    }
}

impl MembershipOptions {
    pub fn applied_to(self, old: Membership) -> Membership {
        Membership {
            grantor: old.grantor,
            admin: self.admin.unwrap_or(old.admin),
            inherit: self.inherit.unwrap_or(old.inherit),
            set: self.set.unwrap_or(old.set),
        }
    }
}
