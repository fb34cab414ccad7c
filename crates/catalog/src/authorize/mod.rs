//! Who may do what.
//!
//! Privileges on tables are checked when a statement is bound, and a plan lasts only as long as the
//! definitions, the roles and the current role stay the same. Privileges on sequences and functions
//! are checked at each call. Either way today's privileges count, whichever moment is being read.

mod past;
mod roles;
mod rows;

use std::sync::Arc;

use tarn_types::{Result, err};

use crate::access::{
    Access, Authority, ObjectKind, Privileges, Requirement, RoleAttributes, denied, denied_to,
};
use crate::definition::{Database, Function, Relation};
use crate::env::{CatalogEnv, SessionCatalog};
use crate::lookup::Catalog;
use crate::oid::Oid;
use crate::point::ReadPoint;
use crate::stored::CatalogReader;

/// Answers for the current role of one transaction.
#[derive(Clone, Copy)]
pub struct Authorizer<'a> {
    env: &'a dyn CatalogEnv,
}

impl<'a> Catalog<'a> {
    /// Privileges are judged at the transaction's own point, whichever point this catalog is of.
    pub fn auth(self) -> Authorizer<'a> {
        Authorizer::of(self.env)
    }
}

impl<'a> Authorizer<'a> {
    #[inline]
    pub fn of(env: &'a dyn CatalogEnv) -> Authorizer<'a> {
        Authorizer { env }
    }

    fn catalog(self) -> Catalog<'a> {
        Catalog::of(self.env)
    }

    fn session(self) -> &'a SessionCatalog {
        self.env.session_catalog()
    }

    fn point(self) -> &'a ReadPoint {
        &self.env.catalog_state().point
    }

    /// Returns a relation's newest definition, unless it has been dropped.
    pub fn today_of(self, table: &Relation) -> Result<Option<Arc<Relation>>> {
        match self.point().past() {
            Some(_) => Ok(self.today().table(table.oid)?.map(Arc::new)),
            None => self.catalog().table(table.oid),
        }
    }

    /// Returns a relation's newest owner and grants. A dropped relation keeps only its last owner.
    pub fn access_to(self, table: &Relation) -> Result<Access> {
        Ok(match self.today_of(table)? {
            Some(today) => today.access.clone(),
            None => self.today().last_access(table.oid)?.unwrap_or_else(|| {
                // The drop left no record. The last owner is known only if the owner never changed,
                // or the table is temporary.
                let Access { owner, is_first_owner, .. } = table.access;
                Access::of(if is_first_owner || table.is_temporary() {
                    owner
                } else {
                    Oid::POSTGRES_ROLE
                })
            }),
        })
    }

    pub fn privileges_on(self, table: &Relation, authority: &Authority) -> Result<Privileges> {
        if authority.is_superuser || table.is_administered_by(authority) {
            return Ok(table.object_kind().privileges());
        }
        Ok(self.access_to(table)?.held_by(authority, table.object_kind()))
    }

    /// Returns whether the current role has any of some privileges.
    pub fn may(self, table: &Relation, any_of: Privileges) -> Result<bool> {
        Ok(self.privileges_on(table, &*self.authority()?)?.intersects(any_of))
    }

    pub fn require(self, table: &Relation, requirement: Requirement) -> Result<()> {
        let authority = self.authority()?;
        match requirement {
            Requirement::Nothing => Ok(()),
            Requirement::AnyOf(any_of)
                if self.privileges_on(table, &authority)?.intersects(any_of) =>
            {
                Ok(())
            }
            Requirement::OnAColumn(any_of) if self.may_in_column(table, None, any_of)? => Ok(()),
            Requirement::AnyOf(_) | Requirement::OnAColumn(_) => Err(table.denied()),
            _ if table.is_administered_by(&authority) => Ok(()),
            Requirement::OwnershipToDrop
                if authority.includes(self.access_to_schema(table.schema)?.owner) =>
            {
                Ok(())
            }
            _ => self.require_owner(&table.access, table.kind().noun(), &table.name),
        }
    }

    pub fn require_owner(self, access: &Access, noun: &str, name: &str) -> Result<()> {
        match self.authority()?.includes(access.owner) {
            true => Ok(()),
            false => Err(err!(INSUFFICIENT_PRIVILEGE, "must be owner of {noun} {name}")),
        }
    }

    pub fn access_to_schema(self, schema: Oid) -> Result<Access> {
        let today = match self.point().past() {
            Some(_) => self.today().schema(schema)?.map(Arc::new),
            None => self.catalog().schema_by_oid(schema)?,
        };
        Ok(match today {
            Some(_) if Some(schema) == self.session().temporary_schema() => Access::of(self.role()),
            Some(today) => today.access.clone(),
            None if schema.is_built_in_schema() => Access::of_open_schema(Oid::POSTGRES_ROLE),
            None => self.access_to_dropped_schema(schema)?,
        })
    }

    pub fn may_in_schema(self, schema: Oid, wanted: Privileges) -> Result<bool> {
        let authority = self.authority()?;
        Ok(authority.is_superuser
            || self
                .access_to_schema(schema)?
                .held_by(&authority, ObjectKind::Schema)
                .contains(wanted))
    }

    pub fn require_in_schema(self, schema: Oid, name: &str, wanted: Privileges) -> Result<()> {
        if self.may_in_schema(schema, wanted)? { Ok(()) } else { Err(denied("schema", name)) }
    }

    pub fn access_to_function(self, function: &Function) -> Result<Access> {
        let Function { schema, name, oid, .. } = function;
        if schema.is_built_in_schema() {
            return Ok(function.access.clone());
        }
        let overloads = match self.point().past() {
            Some(_) => self.today().overloads(*schema, name)?.into_iter().map(Arc::new).collect(),
            None => self.catalog().overloads(*schema, name)?,
        };
        Ok(match overloads.iter().find(|today| today.oid == *oid) {
            Some(today) => today.access.clone(),
            None if let Some(last) = self.today().last_access(*oid)? => last,
            // It has another name or schema now.
            None => {
                let moved = self.today().functions()?.into_iter().find(|today| today.oid == *oid);
                moved.map_or_else(|| function.access.clone(), |today| today.access)
            }
        })
    }

    pub fn require_execute(self, function: &Function) -> Result<()> {
        let authority = self.authority()?;
        if !authority.is_superuser
            && self
                .access_to_function(function)?
                .held_by(&authority, ObjectKind::Function)
                .is_empty()
        {
            return Err(denied("function", &function.name));
        }
        self.require_definition_of_function(function)
    }

    /// The newest definition of the session's database.
    pub fn database(self) -> Result<Database> {
        let known = &self.session().database;
        let newest = CatalogReader::of_cluster(&self.env.transaction().newest_view())
            .database(&known.name)?;
        Ok(newest.unwrap_or_else(|| known.clone()))
    }

    pub fn require_in_database(self, wanted: Privileges) -> Result<()> {
        let database = self.database()?;
        let authority = self.authority()?;
        match database.access.held_by(&authority, ObjectKind::Database).contains(wanted) {
            true => Ok(()),
            false => Err(denied("database", &database.name)),
        }
    }

    /// Fails unless the current role has the privileges of a predefined one.
    pub fn require_role(self, role: Oid, action: &str) -> Result<()> {
        if self.authority()?.includes(role) {
            return Ok(());
        }
        let name = self.roles()?.name(role);
        Err(denied_to(action, format_args!("privileges of the \"{name}\" role")))
    }

    /// Fails unless the current role may cancel or terminate a session that logged in as `login`.
    pub fn require_signalling(self, login: Oid) -> Result<()> {
        const ACTION: &str = "signal this session";
        if self.roles()?.has(login, RoleAttributes::SUPERUSER) {
            return self.require_attribute(RoleAttributes::SUPERUSER, ACTION);
        }
        if self.authority()?.includes(login) {
            Ok(())
        } else {
            self.require_role(Oid::SIGNAL_BACKEND, ACTION)
        }
    }

    pub fn require_attribute(self, attribute: RoleAttributes, action: &str) -> Result<()> {
        let roles = self.roles()?;
        match attribute.iter_names().find(|flag| !roles.has(self.role(), flag.1)) {
            Some((name, _)) => Err(denied_to(action, format_args!("the {name} attribute"))),
            None => Ok(()),
        }
    }
}
