//! Who may use which rows and columns of a relation.

use std::sync::Arc;

use tarn_types::{Result, bail};

use super::Authorizer;
use crate::access::{Authority, Privileges, RoleAttributes};
use crate::definition::Relation;
use crate::oid::Oid;

impl Authorizer<'_> {
    /// Returns today's definition of a table if its policies bind a role. A dropped table keeps the
    /// policies that it is read with.
    pub fn policies_for(self, table: &Relation, role: Oid) -> Result<Option<Arc<Relation>>> {
        let authority = self.authority_of(role)?;
        if authority.is_superuser {
            return Ok(None);
        }
        let today = self.today_of(table)?;
        let security = &today.as_deref().unwrap_or(table).security;
        let is_bound = security.is_enabled
            && (security.is_forced || !self.owns(&authority, table)?)
            && !self.roles()?.has(role, RoleAttributes::BYPASSRLS);
        Ok(is_bound.then(|| today.unwrap_or_else(|| Arc::new(table.clone()))))
    }

    /// Returns the owner whose privileges a view reads with, unless it checks its invoker, or does today.
    pub fn lender_of(self, view: &Relation) -> Result<Option<Oid>> {
        let checks_invoker = view.checks_invoker()
            || self.today_of(view)?.is_some_and(|today| today.checks_invoker());
        Ok((!checks_invoker).then_some(self.access_to(view)?.owner))
    }

    /// Returns whether policies keep rows of a table from the current role.
    pub fn hides_rows(self, table: &Relation) -> Result<bool> {
        Ok(self.policies_for(table, self.role())?.is_some())
    }

    /// Fails if policies bind the current role, for a way to a table's rows that cannot apply them.
    pub fn require_all_rows(self, table: &Relation, way: &str) -> Result<()> {
        if self.hides_rows(table)? {
            let name = &table.name;
            bail!(
                INSUFFICIENT_PRIVILEGE,
                "row-level security on table \"{name}\" does not allow {way}"
            );
        }
        Ok(())
    }

    /// Returns whether the current role may be shown any value of a table, as in an error's detail.
    /// The rows of a partition can also be read through the tables above it.
    pub fn may_see_all(self, table: &Relation) -> Result<bool> {
        let ancestors = self.catalog().ancestors(table)?;
        for way in [table].into_iter().chain(ancestors.iter().map(Arc::as_ref)) {
            if self.may(way, Privileges::SELECT)? && !self.hides_rows(way)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the privileges on one column, or on any, together with those on the whole relation.
    pub fn column_privileges(
        self,
        table: &Relation,
        position: Option<usize>,
        authority: &Authority,
    ) -> Result<Privileges> {
        let access = self.access_to(table)?;
        let own: Privileges =
            access.on_column(authority, position).map(|grant| grant.privileges).collect();
        Ok(self.privileges_on(table, authority)? | own)
    }

    /// Returns whether the current role has any of some privileges on one column, or on any.
    pub fn may_in_column(
        self,
        table: &Relation,
        position: Option<usize>,
        any_of: Privileges,
    ) -> Result<bool> {
        Ok(self.column_privileges(table, position, &*self.authority()?)?.intersects(any_of))
    }
}
