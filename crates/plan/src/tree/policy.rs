//! What row security demands of the rows that a statement writes.

use crate::expr::Expr;

/// Each condition reads a row in the slots of the statement's target.
#[derive(Clone, Default)]
pub struct WritePolicies {
    pub inserted: Vec<PolicyCheck>,
    pub updated: Vec<PolicyCheck>,
    /// For the row that an upsert meets, before any of the statement's own expressions sees it.
    pub conflicting: Vec<PolicyCheck>,
    /// For the row that an upsert or a MERGE is about to change. Other statements pass over such a row.
    pub to_update: Vec<PolicyCheck>,
    pub to_delete: Vec<PolicyCheck>,
}

#[derive(Clone)]
pub struct PolicyCheck {
    /// The name of a restrictive policy. The permissive ones are tested together.
    pub name: Option<String>,
    pub condition: Expr,
}

impl WritePolicies {
    pub(super) fn exprs(&self) -> impl Iterator<Item = &Expr> {
        [&self.inserted, &self.updated, &self.conflicting, &self.to_update, &self.to_delete]
            .into_iter()
            .flatten()
            .map(|check| &check.condition)
    }
}
