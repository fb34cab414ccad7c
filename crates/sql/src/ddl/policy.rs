//! CREATE, ALTER and DROP POLICY.

use std::sync::Arc;

use tarn_bind::{PolicyAction, PolicyDdl, PolicySpec, RoleRef, record_policy};
use tarn_catalog::{Oid, Policy, PolicyCommand, Relation, RelationKind, Requirement, no_relation};
use tarn_mvcc::LockMode;
use tarn_types::{Result, bail, err};

use super::DdlExecutor;

impl DdlExecutor<'_> {
    pub(super) fn policy(self, PolicyDdl { table, name, action }: &PolicyDdl) -> Result<()> {
        let if_exists = matches!(action, PolicyAction::Drop(dropping) if dropping.if_exists);
        let mode = match action {
            PolicyAction::Comment(_) => LockMode::ShareUpdateExclusive,
            _ => LockMode::AccessExclusive,
        };
        let found = self.lock_or_skip(
            table,
            (mode, Requirement::Ownership),
            if_exists,
            no_relation(table),
        )?;
        let Some(found) = found else { return Ok(()) };
        self.edit_table(found.require(RelationKind::Table)?.oid, |table| {
            let found = table.policy_position(name);
            match action {
                &PolicyAction::Create { command, is_permissive, ref spec } => {
                    let policy = Policy {
                        oid: self.catalog.new_oid()?,
                        name: free_name(table, name)?,
                        command,
                        is_permissive,
                        roles: Vec::new(),
                        using: None,
                        check: None,
                        comment: None,
                    };
                    let policy = self.specified(policy, table, spec)?;
                    table.security.policies.push(policy);
                }
                PolicyAction::Alter(spec) => {
                    let policy = table.security.policies.remove(found?);
                    let policy = self.specified(policy, table, spec)?;
                    table.security.policies.push(policy);
                }
                PolicyAction::Rename(new) => {
                    table.security.policies[found?].name = free_name(table, new)?
                }
                PolicyAction::Comment(comment) => {
                    table.security.policies[found?].comment = comment.clone()
                }
                PolicyAction::Drop(_) => match found {
                    Ok(position) => _ = table.security.policies.remove(position),
                    Err(error) => self.skip_if(if_exists, error)?,
                },
            }
            table.security.policies.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(())
        })
    }

    fn specified(self, mut policy: Policy, table: &Relation, spec: &PolicySpec) -> Result<Policy> {
        match policy.command {
            PolicyCommand::Select | PolicyCommand::Delete if spec.check.is_some() => {
                bail!(SYNTAX_ERROR, "WITH CHECK cannot be applied to SELECT or DELETE")
            }
            PolicyCommand::Insert if spec.using.is_some() => {
                bail!(SYNTAX_ERROR, "only WITH CHECK expression allowed for INSERT")
            }
            _ => {}
        }
        if spec.roles.iter().any(|role| matches!(role, RoleRef::Public)) {
            if spec.roles.len() > 1 {
                let warning =
                    err!(INVALID_PARAMETER_VALUE, "ignoring specified roles other than PUBLIC");
                self.context.connection.warn(warning);
            }
            policy.roles = vec![Oid::PUBLIC_ROLE];
        } else if !spec.roles.is_empty() {
            policy.roles = self.roles(&spec.roles)?;
        }
        let table = Arc::new(table.clone());
        for (given, stored) in [(&spec.using, &mut policy.using), (&spec.check, &mut policy.check)]
        {
            if let Some(sql) = given {
                *stored = Some(record_policy(&**self.context, &table, sql)?);
            }
        }
        Ok(policy)
    }

    /// Takes roles out of the policies of the tables that the current role owns. A policy that is
    /// left with none goes.
    pub(super) fn forget_in_policies(self, roles: &[Oid]) -> Result<()> {
        let authority = self.context.auth().authority()?;
        for table in self.catalog.newest().tables()? {
            if roles.iter().any(|&role| table.security.mentions(role))
                && authority.includes(table.access.owner)
                && self.catalog.lock_table(table.oid, LockMode::AccessExclusive)?.is_some()
            {
                self.edit_table(table.oid, |table| {
                    table.security.policies.retain_mut(|policy| {
                        policy.roles.retain(|role| !roles.contains(role));
                        !policy.roles.is_empty()
                    });
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}

fn free_name(table: &Relation, name: &str) -> Result<String> {
    if table.policy_position(name).is_ok() {
        bail!(DUPLICATE_OBJECT, "policy \"{name}\" for table \"{}\" already exists", table.name);
    }
    Ok(name.to_owned())
}
