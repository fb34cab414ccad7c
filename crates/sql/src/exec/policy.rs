//! Testing the rows that a statement writes against the policies of their table.

use tarn_plan::{PolicyCheck, WritePolicies};
use tarn_types::{Result, bail};

use super::Execution;
use super::modify::Modifier;

pub(super) type Choice = fn(&WritePolicies) -> &[PolicyCheck];

impl Modifier {
    /// Tests the row that is about to be written. This comes before the constraints, whose errors
    /// would tell of rows that the role may not see.
    #[inline]
    pub(super) fn check_new_row(&mut self, checks: Choice, ex: &mut Execution) -> Result<()> {
        if self.modify.policies.is_none() {
            return Ok(());
        }
        self.swap_new(ex);
        let outcome = self.check_policies(checks, ["new", ""], ex);
        self.swap_new(ex);
        outcome
    }

    /// Tests the row in the target's slots, which the error calls the `noun` row.
    pub(super) fn check_old_row(
        &self,
        checks: Choice,
        noun: &str,
        ex: &mut Execution,
    ) -> Result<()> {
        self.check_policies(checks, [noun, " (USING expression)"], ex)
    }

    fn check_policies(
        &self,
        checks: Choice,
        [noun, clause]: [&str; 2],
        ex: &mut Execution,
    ) -> Result<()> {
        for PolicyCheck { name, condition } in
            self.modify.policies.as_deref().map_or(&[][..], checks)
        {
            if !ex.holds(condition)? {
                let name = name.as_ref().map_or(String::new(), |name| format!(" \"{name}\""));
                bail!(
                    INSUFFICIENT_PRIVILEGE,
                    "{noun} row violates row-level security policy{name}{clause} for table \"{}\"",
                    self.modify.target.table.name
                );
            }
        }
        Ok(())
    }
}
