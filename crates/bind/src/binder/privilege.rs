//! Checking the privileges that a statement needs on its relations.
//!
//! What a view reads and writes is checked against the view's owner, and the view itself against
//! whoever uses it.

use tarn_catalog::{Oid, Privileges, Relation};
use tarn_types::Result;

use super::Binder;

impl Binder<'_> {
    /// The role that the relations being bound are checked against.
    pub fn accessor(&self) -> Oid {
        self.nesting.view_owner.unwrap_or_else(|| self.env.auth().role())
    }

    pub fn require(&self, table: &Relation, all_of: Privileges) -> Result<()> {
        self.require_of(self.accessor(), table, all_of)
    }

    pub fn require_of(&self, role: Oid, table: &Relation, all_of: Privileges) -> Result<()> {
        if !self.checks_privileges() {
            return Ok(());
        }
        let held = self.env.auth().privileges_on(table, &*self.env.auth().authority_of(role)?)?;
        if !held.contains(all_of) {
            return Err(table.denied());
        }
        if self.env.point().is_in_past() {
            self.env.auth().require_past_of(table, role)
        } else {
            Ok(())
        }
    }

    /// What is only being defined, shown or described will be checked when it runs.
    pub fn checks_privileges(&self) -> bool {
        !self.is_recording() && !self.mode.shows_query() && !self.signature.is_trusted
    }
}
