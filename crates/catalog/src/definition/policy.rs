//! Row security: the policies that say which rows of a table a role may read and write.

use serde::{Deserialize, Serialize};
use tarn_types::{Result, err};

use super::relation::{Relation, RelationBody};
use super::stored_sql::StoredSql;
use crate::access::Authority;
use crate::oid::Oid;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RowSecurity {
    pub is_enabled: bool,
    /// Whether the policies bind the table's owner too.
    pub is_forced: bool,
    /// In the order of their names.
    pub policies: Vec<Policy>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    pub oid: Oid,
    pub name: String,
    pub command: PolicyCommand,
    /// A row must pass one permissive policy, and all the restrictive ones.
    pub is_permissive: bool,
    pub roles: Vec<Oid>,
    /// What an existing row must meet.
    pub using: Option<StoredSql>,
    /// What a new row must meet, if not `using`.
    pub check: Option<StoredSql>,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PolicyCommand {
    All,
    Select,
    Insert,
    Update,
    Delete,
}

impl RowSecurity {
    pub fn is_absent(&self) -> bool {
        !self.is_enabled && !self.is_forced && self.policies.is_empty()
    }

    /// Returns whether a policy names a role.
    pub fn mentions(&self, role: Oid) -> bool {
        self.policies.iter().any(|policy| policy.roles.contains(&role))
    }
}

impl Policy {
    pub fn applies_to(&self, authority: &Authority, command: PolicyCommand) -> bool {
        [PolicyCommand::All, command].contains(&self.command)
            && self.roles.iter().any(|&role| role == Oid::PUBLIC_ROLE || authority.includes(role))
    }
}

impl Relation {
    pub fn policy(&self, oid: Oid) -> Option<&Policy> {
        self.security.policies.iter().find(|policy| policy.oid == oid)
    }

    pub fn policy_position(&self, name: &str) -> Result<usize> {
        self.security.policies.iter().position(|policy| policy.name == name).ok_or_else(|| {
            err!(UNDEFINED_OBJECT, "policy \"{name}\" for table \"{}\" does not exist", self.name)
        })
    }

    /// Returns whether a view keeps its reader's conditions from the rows that it hides.
    pub fn is_barrier(&self) -> bool {
        matches!(self.body, RelationBody::View { is_barrier: true, .. })
    }

    /// Returns whether a view reads with the current role's privileges, and not with its owner's.
    pub fn checks_invoker(&self) -> bool {
        matches!(self.body, RelationBody::View { checks_invoker: true, .. })
    }

    /// Returns whether a build without row security would let a role see more of it.
    pub(crate) fn needs_row_security(&self) -> bool {
        !self.security.is_absent()
            || !self.access.columns.is_empty()
            || self.is_barrier()
            || self.checks_invoker()
    }
}
