//! Statements about policies, as the binder hands them over.

use tarn_catalog::{Name, PolicyCommand};

use super::{Dropping, RoleRef};

pub struct PolicyDdl {
    pub table: Name,
    pub name: String,
    pub action: PolicyAction,
}

pub enum PolicyAction {
    Create { command: PolicyCommand, is_permissive: bool, spec: PolicySpec },
    Alter(PolicySpec),
    Rename(String),
    Drop(Dropping),
    Comment(Option<String>),
}

/// ALTER leaves alone what is not given.
pub struct PolicySpec {
    pub roles: Vec<RoleRef>,
    pub using: Option<String>,
    pub check: Option<String>,
}

impl PolicyDdl {
    pub fn tag(&self) -> &'static str {
        match self.action {
            PolicyAction::Create { .. } => "CREATE POLICY",
            PolicyAction::Alter(_) | PolicyAction::Rename(_) => "ALTER POLICY",
            PolicyAction::Drop(_) => "DROP POLICY",
            PolicyAction::Comment(_) => "COMMENT",
        }
    }
}
