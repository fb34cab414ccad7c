//! Checking the privileges that a statement needs on its relations.
//!
//! What a view reads and writes is checked against the view's owner, and the view itself against
//! whoever uses it.

use std::sync::Arc;
use tarn_catalog::{Oid, Privileges, Relation};
use tarn_plan::Expr;
use tarn_types::Result;

use super::{Binder, FromItem};

impl Binder<'_> {
    /// The role that the relations being bound are checked against.
    pub fn accessor(&self) -> Oid {
        self.nesting.view_owner.unwrap_or_else(|| self.env.auth().role())
    }

    /// Fails unless a role has each privilege on the relation, or on one of its columns. Returns
    /// those that it has only on columns, which the caller must check.
    pub fn require_of(
        &self,
        role: Oid,
        table: &Relation,
        all_of: Privileges,
    ) -> Result<Privileges> {
        if !self.checks_privileges() {
            return Ok(Privileges::empty());
        }
        let auth = self.env.auth();
        let authority = auth.authority_of(role)?;
        let lacking = all_of - auth.privileges_on(table, &authority)?;
        if !lacking.is_empty()
            && !auth.column_privileges(table, None, &authority)?.contains(lacking)
        {
            return Err(table.denied());
        }
        if self.env.point().is_in_past() {
            auth.require_past_of(table, role)?;
        }
        Ok(lacking)
    }

    /// Returns the positions of the columns that a role has a privilege on by their own grants.
    pub fn granted_columns(
        &self,
        role: Oid,
        table: &Relation,
        privilege: Privileges,
    ) -> Result<Vec<usize>> {
        let auth = self.env.auth();
        let authority = auth.authority_of(role)?;
        let mut columns = auth.access_to(table)?.columns;
        columns.retain(|(_, grants)| {
            grants
                .iter()
                .any(|grant| grant.reaches(&authority) && grant.privileges.contains(privilege))
        });
        Ok(columns.into_iter().map(|(position, _)| position).collect())
    }

    /// Puts a forbidden slot in the place of each column that a role may not read.
    pub fn conceal_columns(
        &mut self,
        role: Oid,
        table: &Arc<Relation>,
        item: &mut FromItem,
    ) -> Result<()> {
        let auth = self.env.auth();
        if !self.checks_privileges()
            || auth.privileges_on(table, &*auth.authority_of(role)?)?.contains(Privileges::SELECT)
        {
            return Ok(());
        }
        let granted = self.granted_columns(role, table, Privileges::SELECT)?;
        let slot = self.new_slot(&table.name, "");
        self.draft.forbidden.push((slot, table.clone()));
        let known = self.visible_columns(table)?.into_iter().map(|(position, _)| position);
        let fields = item.row.iter_mut().flatten().map(|field| &mut field.column);
        let columns = known.zip(&mut item.columns);
        let columns = columns.chain(table.live_columns().map(|(position, _)| position).zip(fields));
        let hidden = columns.filter(|(position, _)| !granted.contains(position));

        for column in hidden.map(|(_, column)| column).chain(&mut item.system_columns) {
            column.expr = column.expr.stored_in(slot);
        }
        Ok(())
    }

    /// Fails if an expression reads a column that has been concealed.
    pub fn require_readable<'e>(&self, exprs: impl Iterator<Item = &'e Expr>) -> Result<()> {
        if self.draft.forbidden.is_empty() {
            return Ok(());
        }
        let mut slots = exprs.flat_map(Expr::slots);
        let found =
            slots.find_map(|slot| self.draft.forbidden.iter().find(|entry| entry.0 == slot));
        found.map_or(Ok(()), |(_, table)| Err(table.denied()))
    }

    /// What is only being defined, shown or described will be checked when it runs.
    pub fn checks_privileges(&self) -> bool {
        !self.is_recording() && !self.mode.shows_query() && !self.signature.is_trusted
    }
}
