//! The policies that a write is under.
//!
//! UPDATE and DELETE pass over the rows that they may not change. An upsert and a MERGE fail on them.
//! A statement that reads its table is also under the policies for SELECT, with its new rows too.

use tarn_catalog::{PolicyCommand, Privileges};
use tarn_plan::{Action, Change, Modify, Plan, PolicyCheck, WritePolicies};
use tarn_types::Result;

use super::Destination;
use crate::binder::Binder;
use crate::query::{Guarded, PolicyRows};

impl Binder<'_> {
    /// `needed` are the privileges that the statement takes.
    pub(super) fn guard_write(
        &mut self,
        to: &Destination,
        needed: Privileges,
        input: &mut Plan,
        modify: &mut Modify,
        has_returning: bool,
    ) -> Result<()> {
        use PolicyCommand::{Delete, Insert, Select, Update};
        let Some(guarded) = &self.guarded(&to.source, to.accessor())? else { return Ok(()) };
        let reads = needed.contains(Privileges::SELECT);
        let is_merge = matches!(modify.action, Action::Merge(_));
        let mut policies = WritePolicies::default();
        if needed.contains(Privileges::INSERT) {
            let reads = reads && (has_returning || !is_merge);
            policies.inserted = self.new_row_checks(guarded, Insert, reads)?;
        }
        if needed.contains(Privileges::UPDATE) {
            policies.updated = self.new_row_checks(guarded, Update, reads)?;
        }
        let mut existing = |privilege, command| match needed.contains(privilege) {
            true => self.policy_checks(guarded, command, PolicyRows::Existing),
            false => Ok(Vec::new()),
        };
        let filtering = match &modify.action {
            Action::Insert(..) => {
                policies.conflicting = existing(Privileges::UPDATE | Privileges::SELECT, Select)?;
                policies.to_update = existing(Privileges::UPDATE, Update)?;
                modify.policies = Some(Box::new(policies));
                return Ok(());
            }
            Action::Merge(_) => {
                policies.to_update = existing(Privileges::UPDATE, Update)?;
                policies.to_delete = existing(Privileges::DELETE, Delete)?;
                None
            }
            Action::Change(Change::Update(_)) => Some(Update),
            Action::Change(Change::Delete) => Some(Delete),
        };
        let conditions =
            self.policy_filter(guarded, filtering.into_iter().chain(reads.then_some(Select)))?;
        modify.recheck.conditions.splice(..0, conditions.clone());
        to.secure(input, conditions);
        modify.policies = Some(Box::new(policies));
        Ok(())
    }

    fn new_row_checks(
        &mut self,
        guarded: &Guarded,
        command: PolicyCommand,
        reads: bool,
    ) -> Result<Vec<PolicyCheck>> {
        let mut checks = self.policy_checks(guarded, command, PolicyRows::New)?;
        if reads {
            checks.extend(self.policy_checks(
                guarded,
                PolicyCommand::Select,
                PolicyRows::Existing,
            )?);
        }
        Ok(checks)
    }
}
