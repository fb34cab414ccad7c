//! Changing who owns objects, and what stands between a role and DROP ROLE.

use tarn_catalog::{
    CatalogReader, Dependency, ObjectKind, Oid, Privileges, RoleAttributes, denied, denied_to,
};
use tarn_types::{Result, bail, err};

use super::DdlExecutor;
use super::grant::{ObjectLocation, OwnedObject};

/// As in PostgreSQL, a message lists no more objects than this.
const LISTED_MAX: usize = 100;

impl DdlExecutor<'_> {
    pub(super) fn change_owner(self, object: &OwnedObject, owner: Oid) -> Result<()> {
        let context = self.context;
        if object.access.owner == owner {
            return Ok(());
        }
        context.auth().require_owner(&object.access, &object.kind.noun(), &object.name)?;
        self.require_becoming(owner)?;
        match (&object.location, object.schema()) {
            _ if context.auth().authority()?.is_superuser => {}
            (_, Some(schema)) => {
                let held = context
                    .auth()
                    .access_to_schema(schema)?
                    .held_by(&*context.auth().authority_of(owner)?, ObjectKind::Schema);
                if !held.contains(Privileges::CREATE) {
                    return Err(denied(
                        "schema",
                        &self.catalog.schema_name(schema)?.unwrap_or_default(),
                    ));
                }
            }
            (ObjectLocation::Schema(_), _) => {
                context.auth().require_in_database(Privileges::CREATE)?
            }
            _ => context
                .auth()
                .require_attribute(RoleAttributes::CREATEDB, "change owner of database")?,
        }
        if let ObjectLocation::Table { oid, .. } = object.location {
            if self.catalog.table(oid)?.is_some_and(|table| {
                table.as_sequence().is_some_and(|sequence| sequence.owner.is_some())
            }) {
                return Err(err!(
                    FEATURE_NOT_SUPPORTED,
                    "cannot change owner of sequence \"{}\"",
                    object.name
                )
                .with_detail("It is linked to a table."));
            }
            for sequence in self.owned_sequences(oid)? {
                self.edit_table(sequence, |sequence| {
                    sequence.access.set_owner(owner);
                    Ok(())
                })?;
            }
        }
        self.set_owner_of(object, owner)
    }

    pub(super) fn require_becoming(self, role: Oid) -> Result<()> {
        let roles = self.context.auth().roles()?;
        if !roles.can_become(self.context.auth().role(), role) {
            bail!(INSUFFICIENT_PRIVILEGE, "must be able to SET ROLE \"{}\"", roles.name(role));
        }
        Ok(())
    }

    fn set_owner_of(self, object: &OwnedObject, owner: Oid) -> Result<()> {
        self.edit_access(object, |access| {
            self.context.auth().require_owner(access, &object.kind.noun(), &object.name)?;
            access.set_owner(owner);
            Ok(())
        })
    }

    pub(super) fn reassign_owned(self, roles: &[Oid], heir: Oid) -> Result<()> {
        self.require_authority(roles.iter().chain([&heir]), "reassign objects")?;
        let mut owned = self
            .nearby_objects()?
            .into_iter()
            .filter(|object| roles.contains(&object.access.owner));
        owned.try_for_each(|object| self.set_owner_of(&object, heir))
    }

    pub(super) fn drop_owned(self, roles: &[Oid], cascade: bool) -> Result<()> {
        self.require_authority(roles.iter(), "drop objects")?;
        let mut doomed = Vec::new();
        let authority = self.context.auth().authority()?;
        for object in self.nearby_objects()? {
            match (&object.location, roles.contains(&object.access.owner)) {
                (&ObjectLocation::Table { oid, .. }, true) => doomed.push(Dependency::Table(oid)),
                (ObjectLocation::Function(function), true) => {
                    doomed.push(Dependency::Function(function.oid))
                }
                (&ObjectLocation::Schema(oid), true) => doomed.push(Dependency::Schema(oid)),
                (&ObjectLocation::Collation { oid, .. }, true) => {
                    doomed.push(Dependency::Collation(oid))
                }
                (&ObjectLocation::Extension(oid), true) => doomed.push(Dependency::Extension(oid)),
                (&ObjectLocation::Type { oid, .. }, true) => doomed.push(Dependency::Type(oid)),
                (&ObjectLocation::Statistics { oid, .. }, true) => {
                    doomed.push(Dependency::Statistics(oid))
                }
                (ObjectLocation::Database, true) => {}
                // Only a role that could revoke a privilege can take it away here.
                (_, false) if !authority.includes(object.access.owner) => {}
                (_, false) => {
                    for &role in roles.iter().filter(|&&role| object.access.mentions(role)) {
                        self.edit_access(&object, |access| access.forget(role))?;
                    }
                }
            }
        }
        for mut default in self.catalog.newest().default_accesses()? {
            if roles.contains(&default.access.owner) {
                self.catalog.remove_default_access(default.oid)?;
            } else if roles.iter().any(|&role| default.access.mentions(role)) {
                roles.iter().try_for_each(|&role| default.access.forget(role))?;
                self.catalog.put_default_access(&default)?;
            }
        }
        self.forget_in_policies(roles)?;
        self.drop_objects(&doomed, cascade)
    }

    fn require_authority<'a>(
        self,
        mut roles: impl Iterator<Item = &'a Oid>,
        action: &str,
    ) -> Result<()> {
        let authority = self.context.auth().authority()?;
        let all = self.context.auth().roles()?;
        roles.find(|&&role| !authority.includes(role)).map_or(Ok(()), |&role| {
            Err(denied_to(action, format_args!("privileges of role \"{}\"", all.name(role))))
        })
    }

    /// Lists the databases, and the objects of this one.
    fn nearby_objects(self) -> Result<Vec<OwnedObject>> {
        let databases =
            CatalogReader::of_cluster(&self.context.transaction.newest_view()).databases()?;
        let mut all = OwnedObject::all(&self.catalog.newest())?;
        all.extend(databases.into_iter().map(OwnedObject::of_database));
        Ok(all)
    }

    /// Fails if anything, in any database, belongs to a role or has been granted to it.
    pub(super) fn require_unmentioned(self, role: Oid, name: &str) -> Result<()> {
        let mentioning = |objects: Vec<OwnedObject>| {
            objects.into_iter().filter(move |object| object.access.mentions(role))
        };
        let count_defaults = |stored: &CatalogReader| -> Result<usize> {
            Ok(stored
                .default_accesses()?
                .iter()
                .filter(|access| access.access.mentions(role))
                .count())
        };
        let describe = |OwnedObject { kind, name, access, .. }| {
            format!(
                "{} {} {name}",
                if access.owner == role { "owner of" } else { "privileges for" },
                kind.noun()
            )
        };
        let mut lines: Vec<_> =
            mentioning(self.nearby_objects()?).take(LISTED_MAX).map(describe).collect();
        lines.extend(
            (count_defaults(&self.catalog.newest())? > 0).then(|| "default privileges".to_owned()),
        );
        let with_policies = |stored: &CatalogReader| -> Result<Vec<_>> {
            Ok(stored.tables()?.into_iter().filter(|table| table.security.mentions(role)).collect())
        };
        for table in with_policies(&self.catalog.newest())?.iter().take(LISTED_MAX) {
            let policies =
                table.security.policies.iter().filter(|policy| policy.roles.contains(&role));
            lines.extend(
                policies.map(|policy| {
                    format!("target of policy {} on table {}", policy.name, table.name)
                }),
            );
        }
        let everything = self.context.engine().view();
        for database in CatalogReader::of_cluster(&everything).databases()? {
            let stored = CatalogReader::of(&database, &everything);
            let count = mentioning(OwnedObject::all(&stored)?).count()
                + count_defaults(&stored)?
                + with_policies(&stored)?.len();
            if count > 0 && database.oid != self.context.connection.database().oid {
                lines.push(format!("{count} objects in database {}", database.name));
            }
        }
        if lines.is_empty() {
            return Ok(());
        }
        Err(err!(
            DEPENDENT_OBJECTS_STILL_EXIST,
            "role \"{name}\" cannot be dropped because some objects depend on it"
        )
        .with_detail(lines.join("\n")))
    }
}
