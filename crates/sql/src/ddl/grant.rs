//! GRANT, REVOKE and ALTER DEFAULT PRIVILEGES.

use super::user_type::CHANGE_LOCK;
use tarn_bind::{GrantSpec, RoleRef, Securable};
use tarn_catalog::CollationDefinition;
use tarn_catalog::Extension;
use tarn_catalog::StatisticsObject;
use tarn_catalog::UserType;
use tarn_catalog::{
    Access, AccessChange, CatalogReader, Database, DefaultAccess, Function, ObjectKind, Oid,
    Privileges, Relation, RelationKind, RelationRef, Schema, denied, merge_grant, no_schema,
};
use tarn_catalog::{COLUMN_PRIVILEGES, is_system_column};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, SqlState, bail, err};

use super::DdlExecutor;
use crate::cluster::{lock_database, no_database};

/// Keeps out other changes to a schema or a database, but none of its users.
const LOCK: LockMode = LockMode::ShareUpdateExclusive;

/// An object that has an owner, as it was when it was found.
pub(super) struct OwnedObject {
    pub location: ObjectLocation,
    pub kind: ObjectKind,
    pub name: String,
    pub access: Access,
}

pub(super) enum ObjectLocation {
    Table { oid: Oid, schema: Oid },
    Function(Box<Function>),
    Collation { oid: Oid, schema: Oid },
    Extension(Oid),
    Type { oid: Oid, schema: Oid },
    Statistics { oid: Oid, schema: Oid },
    Schema(Oid),
    Database,
}

impl OwnedObject {
    pub fn of_table(table: &Relation) -> OwnedObject {
        let location = ObjectLocation::Table { oid: table.oid, schema: table.schema };
        OwnedObject {
            location,
            kind: table.object_kind(),
            name: table.name.clone(),
            access: table.access.clone(),
        }
    }

    fn of_function(function: Function) -> OwnedObject {
        let name = function.name.clone();
        let access = function.access.clone();
        OwnedObject {
            location: ObjectLocation::Function(function.into()),
            kind: ObjectKind::Function,
            name,
            access,
        }
    }

    pub fn of_collation(
        CollationDefinition { oid, schema, name, access, .. }: CollationDefinition,
    ) -> OwnedObject {
        OwnedObject {
            location: ObjectLocation::Collation { oid, schema },
            kind: ObjectKind::Collation,
            name,
            access,
        }
    }

    fn of_type(UserType { oid, schema, name, access, .. }: UserType) -> OwnedObject {
        OwnedObject {
            location: ObjectLocation::Type { oid, schema },
            kind: ObjectKind::Type,
            name,
            access,
        }
    }

    pub fn of_statistics(
        StatisticsObject { oid, schema, name, access, .. }: StatisticsObject,
    ) -> OwnedObject {
        OwnedObject {
            location: ObjectLocation::Statistics { oid, schema },
            kind: ObjectKind::Statistics,
            name,
            access,
        }
    }

    fn of_extension(Extension { oid, name, access, .. }: Extension) -> OwnedObject {
        OwnedObject {
            location: ObjectLocation::Extension(oid),
            kind: ObjectKind::Extension,
            name,
            access,
        }
    }

    fn of_schema(schema: Schema) -> OwnedObject {
        OwnedObject {
            location: ObjectLocation::Schema(schema.oid),
            kind: ObjectKind::Schema,
            name: schema.name,
            access: schema.access,
        }
    }

    pub fn of_database(database: Database) -> OwnedObject {
        OwnedObject {
            location: ObjectLocation::Database,
            kind: ObjectKind::Database,
            name: database.name,
            access: database.access,
        }
    }

    /// Lists the objects of one database.
    pub fn all(stored: &CatalogReader) -> Result<Vec<OwnedObject>> {
        let tables = stored.relations()?.into_iter().map(|table| OwnedObject::of_table(&table));
        let functions = stored.functions()?.into_iter().map(OwnedObject::of_function);
        Ok(tables
            .chain(functions)
            .chain(stored.user_types()?.into_iter().map(OwnedObject::of_type))
            .chain(stored.statistics_objects()?.into_iter().map(OwnedObject::of_statistics))
            .chain(stored.collations()?.into_iter().map(OwnedObject::of_collation))
            .chain(stored.extensions()?.into_iter().map(OwnedObject::of_extension))
            .chain(stored.schemas()?.into_iter().map(OwnedObject::of_schema))
            .collect())
    }

    pub fn schema(&self) -> Option<Oid> {
        match &self.location {
            ObjectLocation::Table { schema, .. }
            | ObjectLocation::Collation { schema, .. }
            | ObjectLocation::Type { schema, .. }
            | ObjectLocation::Statistics { schema, .. } => Some(*schema),
            ObjectLocation::Function(function) => Some(function.schema),
            ObjectLocation::Extension(_) | ObjectLocation::Schema(_) | ObjectLocation::Database => {
                None
            }
        }
    }
}

impl DdlExecutor<'_> {
    pub(super) fn grant(self, target: &Securable, spec: &GrantSpec) -> Result<()> {
        let change = self.resolve(spec)?;
        let authority = self.context.auth().authority()?;
        if let Securable::Schema(name)
        | Securable::AllInSchema(_, name)
        | Securable::RoutinesInSchema(_, name) = target
            && self.catalog.schema(name)?.is_built_in_schema()
        {
            return self.grant_built_in(spec);
        }
        for object in self.objects(target)? {
            let kind = object.kind;
            let name = &object.name;
            let columns = self.granted_columns(&object, spec)?;
            let grantable = |access: &Access| {
                let of_columns = access.on_column(&authority, None).map(|grant| grant.grantable);
                access.grantable_by(&authority, kind) | of_columns.collect()
            };
            let apply = |access: &mut Access| {
                if (access.held_by(&authority, kind) | grantable(access)).is_empty()
                    && (columns.is_empty() || access.on_column(&authority, None).next().is_none())
                {
                    return Err(denied(&kind.noun(), name));
                }
                if spec.privileges != Some(Privileges::empty()) {
                    let left = access.change(kind, &change, &authority)?;
                    self.warn_of(left, &change, kind.privileges(), &format!("\"{name}\""));
                }
                for &(privileges, position, column) in &columns {
                    let change = AccessChange { privileges, ..change.clone() };
                    let left = access.change_column(position, &change, &authority)?;
                    let object = format!("column \"{column}\" of relation \"{name}\"");
                    self.warn_of(left, &change, COLUMN_PRIVILEGES, &object);
                }
                Ok(())
            };
            // A role that can change nothing takes no lock, since it must not keep others waiting.
            match grantable(&object.access).is_empty() {
                true => apply(&mut object.access.clone())?,
                false => self.edit_access(&object, apply)?,
            }
        }
        Ok(())
    }

    /// Returns each privilege that is for a column, with the column's position and name.
    fn granted_columns<'s>(
        self,
        object: &OwnedObject,
        spec: &'s GrantSpec,
    ) -> Result<Vec<(Option<Privileges>, usize, &'s str)>> {
        let mut all = Vec::new();
        for (privileges, names) in &spec.columns {
            let (ObjectLocation::Table { oid, .. }, ObjectKind::Table) =
                (&object.location, object.kind)
            else {
                bail!(INVALID_GRANT_OPERATION, "column privileges are only valid for relations");
            };
            let Some(table) = self.catalog.lock_table(*oid, LockMode::AccessShare)? else { break };
            for name in names {
                if table.has_rows() && is_system_column(name) {
                    return Err(Error::unsupported("a privilege on a system column"));
                }
                all.push((*privileges, table.column(name)?, name.as_str()));
            }
        }
        Ok(all)
    }

    /// Warns of the privileges that a change has `left` as they were, out of `all` that an object has.
    fn warn_of(self, left: Privileges, change: &AccessChange, all: Privileges, object: &str) {
        let (code, outcome) = match change.is_grant {
            true => (SqlState::WARNING_PRIVILEGE_NOT_GRANTED, "were granted"),
            false => (SqlState::WARNING_PRIVILEGE_NOT_REVOKED, "could be revoked"),
        };
        let is_nothing = left == change.privileges.unwrap_or(all);
        if is_nothing || (change.privileges.is_some() && !left.is_empty()) {
            let how_many = if is_nothing { "no" } else { "not all" };
            let message = format!("{how_many} privileges {outcome} for {object}");
            self.context.connection.warn(Error::new(code, message));
        }
    }

    /// Carries out GRANT on a built-in schema, which changes nothing. Every role can use these
    /// schemas, and its other privileges decide what it is shown there.
    fn grant_built_in(self, spec: &GrantSpec) -> Result<()> {
        let given = Privileges::USAGE | Privileges::SELECT | Privileges::EXECUTE;
        if !spec.is_grant
            || !spec.columns.is_empty()
            || spec.privileges.is_none_or(|wanted| !given.contains(wanted))
        {
            return Err(Error::unsupported("changing the privileges on a built-in schema"));
        }
        let notice = err!(SUCCESSFUL_COMPLETION, "every role has this privilege already");
        self.context.connection.notice(notice);
        Ok(())
    }

    fn resolve(self, spec: &GrantSpec) -> Result<AccessChange> {
        if let Some(grantor) = &spec.grantor
            && self.role(grantor)? != self.context.auth().role()
        {
            bail!(FEATURE_NOT_SUPPORTED, "grantor must be current user");
        }
        let grantee =
            |role| if let &RoleRef::Public = role { Ok(Oid::PUBLIC_ROLE) } else { self.role(role) };
        let &GrantSpec { is_grant, privileges, is_of_option, cascade, .. } = spec;
        let grantees = spec.grantees.iter().map(grantee).collect::<Result<_>>()?;
        Ok(AccessChange { is_grant, privileges, grantees, is_of_option, cascade })
    }

    pub(super) fn objects(self, target: &Securable) -> Result<Vec<OwnedObject>> {
        let catalog = self.catalog;
        let mode = LockMode::AccessShare;
        Ok(vec![match target {
            Securable::Table(name) => {
                match catalog.behind_alias(catalog.open(name, mode)?, mode)? {
                    RelationRef::Index(..) => {
                        bail!(WRONG_OBJECT_TYPE, "\"{}\" is an index", name.name)
                    }
                    RelationRef::Composite(_) => {
                        bail!(WRONG_OBJECT_TYPE, "\"{}\" is a composite type", name.name)
                    }
                    RelationRef::System(_) => {
                        return Err(Error::unsupported(
                            "changing the privileges on a system catalog",
                        ));
                    }
                    relation => OwnedObject::of_table(relation.changeable()?),
                }
            }
            Securable::Sequence(name) => {
                OwnedObject::of_table(catalog.open(name, mode)?.require(RelationKind::Sequence)?)
            }
            Securable::Function(function) => {
                OwnedObject::of_function(self.find_function(function)?)
            }
            Securable::Type(name) => {
                let found = self.find_type(name)?;
                match self.composite_of(&found)? {
                    Some(composite) => OwnedObject::of_table(&composite),
                    None => OwnedObject::of_type(found),
                }
            }
            Securable::Schema(name) => {
                OwnedObject::of_schema(self.find_user_schema(name)?.ok_or_else(|| no_schema(name))?)
            }
            Securable::Database(name) => {
                let database = CatalogReader::of_cluster(&self.context.transaction.newest_view())
                    .database(name)?;
                OwnedObject::of_database(database.ok_or_else(|| no_database(name))?)
            }
            Securable::RoutinesInSchema(kind, name) => {
                let schema = catalog.usable_schema(name)?;
                let mut all = catalog.newest().functions()?;
                all.retain(|function| function.schema == schema && kind.admits(function));
                all.retain(|function| !function.is_operator());
                return Ok(all.into_iter().map(OwnedObject::of_function).collect());
            }
            Securable::AllInSchema(kind, name) => {
                let schema = Some(catalog.usable_schema(name)?);
                let mut all = OwnedObject::all(&catalog.newest())?;
                all.retain(|object| object.kind == *kind && object.schema() == schema);
                return Ok(all);
            }
        }])
    }

    /// Changes the newest owner and grants of an object, unless it has been dropped meanwhile.
    pub(super) fn edit_access(
        self,
        object: &OwnedObject,
        edit: impl FnOnce(&mut Access) -> Result<()>,
    ) -> Result<()> {
        let catalog = self.catalog;
        match &object.location {
            &ObjectLocation::Table { oid, .. } => {
                match catalog.lock_table(oid, LockMode::AccessShare)? {
                    Some(_) => self.edit_table(oid, |table| edit(&mut table.access)),
                    None => Ok(()),
                }
            }
            ObjectLocation::Function(function) => {
                self.lock_function(function)?.map_or(Ok(()), |mut function| {
                    edit(&mut function.access).and_then(|()| catalog.put_function(&function))
                })
            }
            &ObjectLocation::Collation { oid, .. } => {
                self.lock_collation(oid)?.map_or(Ok(()), |mut found| {
                    edit(&mut found.access).and_then(|()| catalog.put_collation(&found))
                })
            }
            &ObjectLocation::Type { oid, .. } => {
                self.lock_type(oid, CHANGE_LOCK)?.map_or(Ok(()), |mut found| {
                    edit(&mut found.access).and_then(|()| catalog.put_type(&found))
                })
            }
            &ObjectLocation::Statistics { oid, .. } => {
                self.lock_statistics(oid)?.map_or(Ok(()), |mut found| {
                    edit(&mut found.access).and_then(|()| catalog.put_statistics_object(&found))
                })
            }
            &ObjectLocation::Extension(oid) => {
                self.lock_extension(oid)?.map_or(Ok(()), |mut found| {
                    edit(&mut found.access).and_then(|()| catalog.put_extension(&found))
                })
            }
            &ObjectLocation::Schema(oid) => {
                catalog.lock_oid(oid, LOCK, Wait::Block)?;
                catalog.newest().schema(oid)?.map_or(Ok(()), |mut schema| {
                    edit(&mut schema.access).and_then(|()| catalog.put_schema(&schema))
                })
            }
            ObjectLocation::Database => {
                lock_database(&self.context.transaction, &object.name, LOCK)?.map_or(
                    Ok(()),
                    |mut database| {
                        edit(&mut database.access).and_then(|()| catalog.put_database(&database))
                    },
                )
            }
        }
    }

    pub(super) fn alter_default_privileges(
        self,
        owners: &[RoleRef],
        schemas: &[String],
        kind: ObjectKind,
        spec: &GrantSpec,
    ) -> Result<()> {
        if !spec.columns.is_empty() {
            bail!(INVALID_GRANT_OPERATION, "default privileges cannot be set for columns");
        }
        if kind == ObjectKind::Schema && !schemas.is_empty() {
            bail!(
                INVALID_GRANT_OPERATION,
                "cannot use IN SCHEMA clause when using GRANT/REVOKE ON SCHEMAS"
            );
        }
        let lock = |name: &String| {
            self.catalog.lock_schema(name, LockMode::AccessShare)?.ok_or_else(|| no_schema(name))
        };
        let mut schemas: Vec<_> =
            schemas.iter().map(|name| lock(name).map(Some)).collect::<Result<_>>()?;
        schemas.extend(schemas.is_empty().then_some(None));
        let change = self.resolve(spec)?;
        for owner in self.roles(if owners.is_empty() { &[RoleRef::Current] } else { owners })? {
            if !self.context.auth().authority()?.includes(owner) {
                bail!(INSUFFICIENT_PRIVILEGE, "permission denied to change default privileges");
            }
            self.context.auth().lock_role(owner, LOCK)?;
            for &schema in &schemas {
                let unchanged =
                    if schema.is_some() { Vec::new() } else { kind.default_grants(owner) };
                let mut default = match self.default_access(owner, kind, schema)? {
                    Some(default) => default,
                    None => {
                        let access =
                            Access { grants: Some(unchanged.clone()), ..Access::of(owner) };
                        DefaultAccess { oid: self.catalog.new_oid()?, kind, schema, access }
                    }
                };
                default.access.change(kind, &change, &*self.context.auth().authority_of(owner)?)?;
                let grants = default.access.list(kind);
                match grants.len() == unchanged.len()
                    && grants.iter().all(|grant| unchanged.contains(grant))
                {
                    true => self.catalog.remove_default_access(default.oid)?,
                    false => self.catalog.put_default_access(&default)?,
                }
            }
        }
        Ok(())
    }

    /// Returns the owner and the grants of a new object.
    pub(super) fn new_access(
        self,
        owner: Oid,
        kind: ObjectKind,
        schema: Option<Oid>,
    ) -> Result<Access> {
        let everywhere = self.default_access(self.context.auth().use_role(owner)?, kind, None)?;
        let mut access = everywhere.map_or(Access::of(owner), |default| default.access);
        if let Some(added) = self.default_access(owner, kind, schema)?.filter(|_| schema.is_some())
        {
            let mut grants = access.list(kind).into_owned();
            added.access.list(kind).iter().for_each(|&grant| merge_grant(&mut grants, grant));
            access.grants = Some(grants);
        }
        Ok(access)
    }

    fn default_access(
        self,
        owner: Oid,
        kind: ObjectKind,
        schema: Option<Oid>,
    ) -> Result<Option<DefaultAccess>> {
        let mut all = self.catalog.newest().default_accesses()?.into_iter();
        Ok(all.find(|default| {
            (default.access.owner, default.kind, default.schema) == (owner, kind, schema)
        }))
    }
}
