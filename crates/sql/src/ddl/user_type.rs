//! CREATE, ALTER and DROP of a user's type, and the labels of an enum.

use tarn_bind::{Alteration, Dropping, TypeChange, TypeDdl};
use tarn_catalog::{
    Dependency, EnumLabel, NAME_BYTES_MAX, Name, ObjectKind, Oid, RelationKind, TEMPORARY_ALIAS,
    TypeBody, UserType, no_type,
};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::Error;
use tarn_types::{Result, SqlState, Type, bail, err};

use super::DdlExecutor;

/// Keeps out other changes to a type. No query takes a lock on an enum or a domain.
pub(super) const CHANGE_LOCK: LockMode = LockMode::ShareUpdateExclusive;

impl DdlExecutor<'_> {
    pub(super) fn user_type(self, says_domain: bool, ddl: &TypeDdl) -> Result<()> {
        match ddl {
            TypeDdl::CreateEnum(name, given) => {
                let mut labels = Vec::new();
                given.iter().enumerate().try_for_each(|(position, label)| {
                    self.add_label(&mut labels, position, label)
                })?;
                self.catalog.add_type(&self.new_type(name, TypeBody::Enum(labels))?)
            }
            TypeDdl::CreateComposite(name, columns) => self.create_composite(name, columns),
            TypeDdl::CreateDomain(name, base, changes) => self.create_domain(name, base, changes),
            TypeDdl::CreateRange(name, spec) => self.create_range(name, spec),
            TypeDdl::Alter(name, change) => {
                self.alter_type(name, self.open_type(name, says_domain)?, change)
            }
            TypeDdl::Drop(names, dropping) => self.drop_types(names, says_domain, *dropping),
        }
    }

    pub(super) fn new_type(self, name: &Name, body: TypeBody) -> Result<UserType> {
        let schema = self.catalog.creation_schema(name)?;
        let access = self.new_access(self.context.auth().role(), ObjectKind::Type, Some(schema))?;
        Ok(UserType {
            oid: self.catalog.new_oid()?,
            schema,
            name: name.name.clone(),
            body,
            access,
            comment: None,
        })
    }

    fn alter_type(self, name: &Name, mut ty: UserType, change: &TypeChange) -> Result<()> {
        let alter_composite =
            |alteration| self.alter(RelationKind::Composite, (name, false), false, &[alteration]);
        match (change, &mut ty.body) {
            (TypeChange::Rename(name), TypeBody::Row(_)) => {
                return alter_composite(Alteration::Rename(name.clone()));
            }
            (TypeChange::SetSchema(schema), TypeBody::Row(_)) => {
                return alter_composite(Alteration::SetSchema(schema.clone()));
            }
            (TypeChange::Rename(_) | TypeChange::SetSchema(_), TypeBody::Extension(_)) => {
                return Err(Error::unsupported("renaming or moving an extension's type"));
            }
            (TypeChange::SetSchema(_), TypeBody::Range(_)) => {
                return Err(Error::unsupported("moving a range type to another schema"));
            }
            (TypeChange::Rename(name), _) => {
                self.catalog.remove_type(&ty)?;
                return self.catalog.add_type(&UserType { name: name.clone(), ..ty });
            }
            (TypeChange::SetSchema(schema), _) => {
                if schema.starts_with(TEMPORARY_ALIAS)
                    || self.catalog.is_own_temporary(ty.schema)?
                {
                    bail!(
                        FEATURE_NOT_SUPPORTED,
                        "cannot move objects into or out of temporary schemas"
                    );
                }
                let schema = self.catalog.creation_schema(&Name {
                    schema: Some(schema.clone()),
                    name: ty.name.clone(),
                })?;
                self.catalog.remove_type(&ty)?;
                return self.catalog.add_type(&UserType { schema, ..ty });
            }
            (
                TypeChange::AddLabel { label, neighbour, is_after, if_not_exists },
                TypeBody::Enum(labels),
            ) => {
                if let Err(error) = check_label(labels, label) {
                    return self.skip_if(
                        *if_not_exists && error.code == SqlState::DUPLICATE_OBJECT,
                        error,
                    );
                }
                let position = match neighbour {
                    Some(name) => position_of(labels, name)? + usize::from(*is_after),
                    None => labels.len(),
                };
                self.add_label(labels, position, label)?;
            }
            (TypeChange::RenameLabel(old, new), TypeBody::Enum(labels)) => {
                let position = position_of(labels, old)?;
                check_label(labels, new)?;
                labels[position].name.clone_from(new);
                let sort_key = labels[position].sort_key;
                self.catalog.put_type(&ty)?;
                return self.relabel_lake_rows(ty.oid, sort_key);
            }
            (TypeChange::AddLabel { .. } | TypeChange::RenameLabel(..), _) => {
                bail!(WRONG_OBJECT_TYPE, "{} is not an enum", ty.name)
            }
            _ => return self.alter_domain(ty, change),
        }
        self.catalog.put_type(&ty)
    }

    fn add_label(self, labels: &mut Vec<EnumLabel>, position: usize, name: &str) -> Result<()> {
        self.context.check()?;
        check_label(labels, name)?;
        EnumLabel::insert(labels, position, self.catalog.new_oid()?, name)
    }

    fn drop_types(self, names: &[Name], says_domain: bool, dropping: Dropping) -> Result<()> {
        let absent = [SqlState::UNDEFINED_OBJECT, SqlState::INVALID_SCHEMA_NAME];
        let mut targets = Vec::new();
        for name in names {
            if is_built_in(name) && !says_domain {
                bail!(
                    DEPENDENT_OBJECTS_STILL_EXIST,
                    "cannot drop type {name} because it is required by the database system"
                );
            }
            let found = match self.open_type(name, says_domain) {
                Err(error) if absent.contains(&error.code) => {
                    self.skip_if(dropping.if_exists, error)?;
                    continue;
                }
                found => found?,
            };
            let relation = self.catalog.table(found.oid)?;
            let whole = Dependency::Table(found.oid);
            targets.push(match (relation.as_ref().map(|_| whole).or(found.holder()), relation) {
                (_, Some(relation)) if relation.is_composite() => whole,
                (Some(holder), _) => {
                    let holder = self.catalog.describe(holder)?;
                    return Err(err!(
                        DEPENDENT_OBJECTS_STILL_EXIST,
                        "cannot drop type {name} because {holder} requires it"
                    )
                    .with_hint(format!("You can drop {holder} instead.")));
                }
                (None, _) => Dependency::Type(found.oid),
            });
        }
        self.drop_objects(&targets, dropping.cascade)
    }

    pub(super) fn comment_on_type(self, name: &Name, comment: Option<String>) -> Result<()> {
        let found = self.open_type(name, false)?;
        match self.composite_of(&found)? {
            Some(composite) => self.edit_table(composite.oid, |composite| {
                composite.comment = comment;
                Ok(())
            }),
            None => self.catalog.put_type(&UserType { comment, ..found }),
        }
    }

    pub(super) fn find_type(self, name: &Name) -> Result<UserType> {
        if is_built_in(name) {
            bail!(WRONG_OBJECT_TYPE, "cannot change the built-in type {name}");
        }
        let found = self.catalog.find_type(name)?.ok_or_else(|| no_type(name))?;
        if found.oid.is_built_in() {
            bail!(FEATURE_NOT_SUPPORTED, "cannot change the built-in domain {name}");
        }
        Ok(UserType::clone(&found))
    }

    /// Finds and locks a type, which must exist and belong to the current role.
    pub(super) fn open_type(self, name: &Name, must_be_domain: bool) -> Result<UserType> {
        let check = |found: UserType| {
            self.context.auth().require_owner(&found.access, "type", &found.name).map(|()| found)
        };
        let found = check(self.find_type(name)?)?;
        if must_be_domain && found.as_domain().is_none() {
            bail!(WRONG_OBJECT_TYPE, "{name} is not a domain");
        }
        check(self.lock_type(found.oid, CHANGE_LOCK)?.ok_or_else(|| no_type(name))?)
    }

    /// Locks a type, and returns it unless it has been dropped.
    pub(super) fn lock_type(self, oid: Oid, mode: LockMode) -> Result<Option<UserType>> {
        self.catalog.lock_oid(oid, mode, Wait::Block)?;
        self.catalog.newest().user_type(oid)
    }
}

fn is_built_in(name: &Name) -> bool {
    name.schema.as_deref().is_none_or(|schema| schema == "pg_catalog")
        && Type::from_name(&name.name).is_ok()
}

fn position_of(labels: &[EnumLabel], name: &str) -> Result<usize> {
    labels
        .iter()
        .position(|label| label.name == name)
        .ok_or_else(|| err!(INVALID_PARAMETER_VALUE, "\"{name}\" is not an existing enum label"))
}

fn check_label(labels: &[EnumLabel], name: &str) -> Result<()> {
    if name.len() > NAME_BYTES_MAX {
        return Err(err!(INVALID_NAME, "invalid enum label \"{name}\"")
            .with_detail(format!("Labels must be {NAME_BYTES_MAX} bytes or less.")));
    }
    if labels.iter().any(|label| label.name == name) {
        bail!(DUPLICATE_OBJECT, "enum label \"{name}\" already exists");
    }
    Ok(())
}
