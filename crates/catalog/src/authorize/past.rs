//! Who may read the past.
//!
//! A grant covers what an object holds today. Its past may hold more: a dropped column, deleted
//! rows, a wider view. So the past is only for the object's owner and for `tarn_read_history`, on
//! top of today's privileges. A view lends its reader only the past of what the view's owner owns.

use tarn_types::{Error, Result, err};

use super::Authorizer;
use crate::access::{Access, Authority, ObjectKind, Privileges, denied};
use crate::definition::{Function, Relation};
use crate::oid::Oid;
use crate::stored::CatalogReader;

impl Authorizer<'_> {
    /// Reads today's catalog. It bypasses the cache, which may hold the catalog of a past point.
    pub(super) fn today(self) -> CatalogReader {
        self.catalog().today().newest()
    }

    pub fn reads_all_history(self) -> Result<bool> {
        Ok(self.authority()?.includes(Oid::READ_HISTORY))
    }

    /// Returns whether the current role may read a relation's past, if it may read the relation.
    pub fn may_read_past_of(self, table: &Relation) -> Result<bool> {
        Ok(self.reads_all_history()? || self.owns(&*self.authority()?, table)?)
    }

    /// Returns whether the current role may read a relation at the point that the transaction
    /// reads.
    pub fn may_read_now(self, table: &Relation, any_of: Privileges) -> Result<bool> {
        Ok(self.may(table, any_of)?
            && (!self.point().is_in_past() || self.may_read_past_of(table)?))
    }

    /// Checks all that reading a relation's past needs, apart from SELECT. `accessor` is the
    /// current role, or the owner of the view that reads.
    pub fn require_past_of(self, table: &Relation, accessor: Oid) -> Result<()> {
        let accessor = self.authority_of(accessor)?;
        if !self.may_read_past_of(table)? && !self.owns(&accessor, table)? {
            return Err(past_denied(table.kind().noun(), &table.name));
        }
        // The table may have moved to a closed schema since, or have been named by its OID.
        if let Some(Relation { schema, .. }) = self.today().table(table.oid)?
            && !self
                .access_to_schema(schema)?
                .held_by(&accessor, ObjectKind::Schema)
                .contains(Privileges::USAGE)
        {
            let name = self.today().schema(schema)?.map(|schema| schema.name);
            return Err(denied("schema", &name.unwrap_or_default()));
        }
        Ok(())
    }

    /// Fails in the past, unless the current role may see the definition that a relation had.
    pub fn require_definition_of(self, table: &Relation) -> Result<()> {
        if self.point().past().is_some() && !self.may_read_past_of(table)? {
            return Err(past_denied(table.kind().noun(), &table.name));
        }
        Ok(())
    }

    /// Fails in the past, unless the current role may see the definition that a function had. An
    /// unchanged function has nothing to hide.
    pub fn require_definition_of_function(self, function: &Function) -> Result<()> {
        if self.point().past().is_none() || self.reads_all_history()? {
            return Ok(());
        }
        let overloads = self.today().overloads(function.schema, &function.name)?;
        let is_unchanged = |today: &Function| {
            today.oid == function.oid
                && today.body.sql == function.body.sql
                && today.body.depends_on == function.body.depends_on
                && today.settings == function.settings
                && today
                    .defaults
                    .iter()
                    .map(|default| &default.sql)
                    .eq(function.defaults.iter().map(|default| &default.sql))
        };
        if overloads.iter().any(is_unchanged)
            || self.authority()?.includes(self.access_to_function(function)?.owner)
        {
            return Ok(());
        }
        Err(past_denied("function", &function.name))
    }

    /// Returns the role that a SECURITY DEFINER function runs as. An old definition may lend what its owner
    /// has since taken back, and would open the owner's past. So in the past a function lends nothing: its
    /// caller must have the owner's privileges anyway.
    pub fn definer_of(self, function: &Function) -> Result<Oid> {
        let owner = self.access_to_function(function)?.owner;
        if self.point().is_in_past() && !self.authority()?.includes(owner) {
            return Err(past_denied("function", &function.name));
        }
        Ok(owner)
    }

    /// Fails in the past, unless the current role may read all history. A system catalog has the
    /// definitions of everybody's objects.
    pub fn require_past_catalog(self, name: &str) -> Result<()> {
        if self.point().past().is_some() && !self.reads_all_history()? {
            return Err(past_denied("table", name));
        }
        Ok(())
    }

    /// Returns who may use a schema that has been dropped.
    pub(super) fn access_to_dropped_schema(self, schema: Oid) -> Result<Access> {
        let last = match self.today().last_access(schema)? {
            Some(last) => Some(last),
            None => self.catalog().schema_by_oid(schema)?.map(|then| then.access.clone()),
        };
        let last = last.unwrap_or_else(|| Access::of(Oid::POSTGRES_ROLE));
        Ok(if self.reads_all_history()? { last } else { Access::of(last.owner) })
    }

    pub(super) fn owns(self, authority: &Authority, table: &Relation) -> Result<bool> {
        Ok(table.is_administered_by(authority) || authority.includes(self.access_to(table)?.owner))
    }
}

fn past_denied(noun: &str, name: &str) -> Error {
    err!(INSUFFICIENT_PRIVILEGE, "permission denied for the past of {noun} {name}").with_detail(
        "Only its owner and roles with privileges of the \"tarn_read_history\" role may read it.",
    )
}
