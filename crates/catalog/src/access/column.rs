//! Grants on single columns. They add to those on the whole relation.

use tarn_types::{Result, bail};

use super::acl::{Access, AccessChange, Grant, ObjectKind, Privileges};
use super::role::Authority;

pub const COLUMN_PRIVILEGES: Privileges = Privileges::INSERT
    .union(Privileges::SELECT)
    .union(Privileges::UPDATE)
    .union(Privileges::REFERENCES);

impl Access {
    pub fn column_grants(&self, position: usize) -> &[Grant] {
        self.columns.iter().find(|(at, _)| *at == position).map_or(&[], |(_, grants)| grants)
    }

    /// Returns the grants that an authority has on one column, or on any.
    pub fn on_column(
        &self,
        authority: &Authority,
        position: Option<usize>,
    ) -> impl Iterator<Item = &Grant> {
        let columns = self.columns.iter();
        let columns = columns.filter(move |(at, _)| position.is_none_or(|wanted| *at == wanted));
        columns.flat_map(|(_, grants)| grants).filter(|grant| grant.reaches(authority))
    }

    /// Does for a column what [`change`](Self::change) does for a whole object.
    pub fn change_column(
        &mut self,
        position: usize,
        change: &AccessChange,
        by: &Authority,
    ) -> Result<Privileges> {
        let wanted = change.privileges.unwrap_or(COLUMN_PRIVILEGES);
        if let Some((name, _)) = (wanted - COLUMN_PRIVILEGES).iter_names().next() {
            bail!(INVALID_GRANT_OPERATION, "invalid privilege type {name} for column");
        }
        let mut grants = self.column_grants(position).to_vec();
        let left = self.apply(&mut grants, &self.list(ObjectKind::Table), wanted, change, by)?;
        self.forget_column(position);
        self.columns.extend((!grants.is_empty()).then_some((position, grants)));
        Ok(left)
    }

    pub fn forget_column(&mut self, position: usize) {
        self.columns.retain(|(at, _)| *at != position);
    }

    /// What is revoked on a relation is revoked on each of its columns too.
    pub(super) fn follow_revoke(
        &mut self,
        revoked: Privileges,
        change: &AccessChange,
        by: &Authority,
    ) -> Result<()> {
        self.edit_columns(|access, grants, wider| {
            access.apply(grants, wider, revoked & COLUMN_PRIVILEGES, change, by).map(drop)
        })
    }

    /// Shows `edit` the grants on each column, and those on the relation.
    pub(super) fn edit_columns(
        &mut self,
        edit: impl Fn(&Access, &mut Vec<Grant>, &[Grant]) -> Result<()>,
    ) -> Result<()> {
        let mut columns = self.columns.clone();
        for (_, grants) in &mut columns {
            edit(self, grants, &self.list(ObjectKind::Table))?;
        }
        columns.retain(|(_, grants)| !grants.is_empty());
        self.columns = columns;
        Ok(())
    }
}
