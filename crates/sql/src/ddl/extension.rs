//! CREATE, ALTER and DROP EXTENSION. The code of every extension is built in, and these statements
//! only give it names in a schema.

use tarn_bind::{Command, ExtensionDdl, Signature};
use tarn_catalog::{
    Access, Dependency, Extension, Function, Grant, Name, ObjectKind, Oid, Privileges,
    RoleAttributes,
};
use tarn_catalog::{TypeBody, UserType};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::SqlState;
use tarn_types::{Body, Type};
use tarn_types::{Error, Result, bail, err, quote_identifier};

use super::DdlExecutor;
use crate::transaction::Prepared;

pub(crate) struct AvailableExtension {
    pub name: &'static str,
    pub version: &'static str,
    /// Whether a role that is no superuser may create it.
    pub is_trusted: bool,
    pub comment: &'static str,
    /// Its OID, if every database has it.
    pub built_in: Option<Oid>,
}

pub(crate) const PLPGSQL: Oid = Oid(14998);
/// Tarn's own schemas count as parts of this extension, so that dumps leave them out.
pub(crate) const TARN_EXTENSION: Oid = Oid(14999);
const STATEMENTS: &str = "pg_stat_statements";

#[rustfmt::skip]
pub(crate) const AVAILABLE_EXTENSIONS: &[AvailableExtension] = &[
    available("btree_gin", "1.3", true, None, "GIN indexes on ordinary types"),
    available("btree_gist", "1.8", true, None, "GiST indexes and exclusion constraints on ordinary types"),
    available("citext", "1.8", true, None, "text that ignores case"),
    available("hstore", "1.8", true, None, "sets of keys and values"),
    available("ltree", "1.3", true, None, "paths in a tree of labels"),
    available(STATEMENTS, "1.12", false, None, "the time that each statement has taken"),
    available("pg_trgm", "1.6", true, None, "similarity of texts, and indexes for it and for LIKE"),
    available("pgcrypto", "1.4", true, None, "cryptographic functions"),
    available("plpgsql", "1.0", true, Some(PLPGSQL), "PL/pgSQL procedural language"),
    available("tarn", env!("CARGO_PKG_VERSION"), true, Some(TARN_EXTENSION), "the lake and the past"),
    available("unaccent", "1.1", true, None, "text without its accents"),
    available("uuid-ossp", "1.1", true, None, "functions that make UUIDs"),
];

const fn available(
    name: &'static str,
    version: &'static str,
    is_trusted: bool,
    built_in: Option<Oid>,
    comment: &'static str,
) -> AvailableExtension {
    AvailableExtension { name, version, is_trusted, comment, built_in }
}

impl AvailableExtension {
    fn named(name: &str) -> Result<&'static AvailableExtension> {
        AVAILABLE_EXTENSIONS.iter().find(|known| known.name == name).ok_or_else(|| {
            err!(FEATURE_NOT_SUPPORTED, "extension \"{name}\" is not available")
                .with_hint("pg_available_extensions lists the extensions that Tarn has.")
        })
    }

    fn require_version(&self, version: &Option<String>) -> Result<()> {
        match version {
            Some(version) if version != self.version => bail!(
                INVALID_PARAMETER_VALUE,
                "extension \"{}\" has no version \"{version}\", only \"{}\"",
                self.name,
                self.version
            ),
            _ => Ok(()),
        }
    }
}

impl DdlExecutor<'_> {
    pub(super) fn extension(self, ddl: &ExtensionDdl) -> Result<()> {
        match ddl {
            ExtensionDdl::Create { name, schema, version, if_not_exists } => {
                let available = AvailableExtension::named(name)?;
                let exists = available.built_in.is_some()
                    || self.catalog.newest().extension(name)?.is_some();
                if exists || !self.create_extension(available, schema, version)? {
                    return self.skip_if(
                        *if_not_exists,
                        err!(DUPLICATE_OBJECT, "extension \"{name}\" already exists"),
                    );
                }
                Ok(())
            }
            ExtensionDdl::Update { name, version } => {
                if !is_built_in(name) {
                    self.open_extension(name)?;
                }
                AvailableExtension::named(name)?.require_version(version)
            }
            ExtensionDdl::Drop(names, dropping) => {
                let mut targets = Vec::new();
                for name in names {
                    match self.open_extension(name) {
                        Err(error) if error.code == SqlState::UNDEFINED_OBJECT => {
                            self.skip_if(dropping.if_exists, error)?
                        }
                        extension => targets.push(Dependency::Extension(extension?.oid)),
                    }
                }
                self.drop_objects(&targets, dropping.cascade)
            }
        }
    }

    /// Returns false if another transaction has created the extension first.
    fn create_extension(
        self,
        available: &AvailableExtension,
        schema: &Option<String>,
        version: &Option<String>,
    ) -> Result<bool> {
        let auth = self.context.auth();
        available.require_version(version)?;
        auth.require_in_database(Privileges::CREATE)?;
        if !available.is_trusted {
            auth.require_attribute(
                RoleAttributes::SUPERUSER,
                &format!("create extension \"{}\"", available.name),
            )?;
        }
        let place = Name { schema: schema.clone(), name: available.name.to_owned() };
        let extension = Extension {
            oid: self.catalog.new_oid()?,
            schema: self.catalog.intended_schema(&place)?,
            name: place.name,
            version: available.version.to_owned(),
            access: Access::of(auth.use_role(auth.role())?),
            comment: Some(available.comment.to_owned()),
        };
        if !self.catalog.add_extension(&extension)? {
            return Ok(false);
        }
        for ty in
            Type::OF_EXTENSIONS.into_iter().filter(|ty| ty.extension() == Some(available.name))
        {
            self.catalog.add_type(&UserType {
                oid: Oid(ty.oid()),
                schema: extension.schema,
                name: ty.name().into(),
                body: TypeBody::Extension(extension.oid),
                access: Access::of(Oid::POSTGRES_ROLE),
                comment: None,
            })?;
        }
        for native in tarn_types::extension_functions()
            .filter(|function| function.extension == Some(available.name))
        {
            self.add_member_function(&extension, native)?;
        }
        if available.name == STATEMENTS {
            self.add_member_view(&extension)?;
        }
        Ok(true)
    }

    fn add_member_function(
        self,
        extension: &Extension,
        native: &tarn_types::Function,
    ) -> Result<()> {
        let function = Function {
            oid: self.catalog.new_oid()?,
            schema: extension.schema,
            parameter_names: vec![String::new(); native.signature.arguments.len()],
            parameter_types: native.signature.arguments.to_vec(),
            results: match native.columns {
                [] => vec![(String::new(), native.signature.returns)],
                columns => columns.iter().map(|&(name, ty)| (name.to_owned(), ty)).collect(),
            },
            returns_set: matches!(native.body, Body::Set(_)),
            volatility: native.volatility,
            strict: native.strict,
            extension: Some(extension.oid),
            is_native: true,
            ..Function::new(native.name, Access::of(Oid::POSTGRES_ROLE))
        };
        if !self.catalog.add_function(&function)? {
            bail!(
                DUPLICATE_FUNCTION,
                "function \"{}\" already exists with same argument types",
                native.name
            );
        }
        Ok(())
    }

    /// Adds a view of the system table that has the extension's name.
    fn add_member_view(self, extension: &Extension) -> Result<()> {
        let schema = self.catalog.schema_name(extension.schema)?.unwrap_or_default();
        let name = &extension.name;
        let sql =
            format!("CREATE VIEW {}.{name} AS TABLE pg_catalog.{name}", quote_identifier(&schema));
        let prepared =
            Prepared::new(self.context, tarn_bind::parse(&sql)?.remove(0), Signature::default())?;
        if let Command::Ddl(ddl) = &prepared.last_bound().command {
            super::run(ddl, self.context, self.in_use)?;
        }
        let made = self
            .catalog
            .named(extension.schema, name)?
            .ok_or_else(|| Error::internal("the view is gone"))?;
        self.edit_table(made.oid, |view| {
            let mut grants = view.access.list(ObjectKind::Table).into_owned();
            tarn_catalog::merge_grant(
                &mut grants,
                Grant {
                    privileges: Privileges::SELECT,
                    ..Grant::nothing(Oid::PUBLIC_ROLE, view.access.owner)
                },
            );
            view.access.grants = Some(grants);
            view.extension = Some(extension.oid);
            Ok(())
        })
    }

    pub(super) fn comment_on_extension(self, name: &str, comment: Option<String>) -> Result<()> {
        // Older dumps repeat the comment that plpgsql comes with.
        if is_built_in(name) && comment.as_deref() == Some(AvailableExtension::named(name)?.comment)
        {
            return Ok(());
        }
        self.catalog.put_extension(&Extension { comment, ..self.open_extension(name)? })
    }

    /// Finds and locks an extension, which must exist and belong to the current role.
    fn open_extension(self, name: &str) -> Result<Extension> {
        if is_built_in(name) {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot change extension \"{name}\" because it is built in"
            );
        }
        let missing = || err!(UNDEFINED_OBJECT, "extension \"{name}\" does not exist");
        let found = self.catalog.newest().extension(name)?.ok_or_else(missing)?;
        self.context.auth().require_owner(&found.access, "extension", name)?;
        self.lock_extension(found.oid)?.ok_or_else(missing)
    }

    pub(super) fn lock_extension(self, oid: Oid) -> Result<Option<Extension>> {
        self.catalog.lock_oid(oid, LockMode::AccessExclusive, Wait::Block)?;
        self.catalog.extension_with(oid)
    }

    /// Fails if an object that is to be dropped by name belongs to an extension.
    pub(super) fn require_no_member(
        self,
        object: Dependency,
        extension: Option<Oid>,
    ) -> Result<()> {
        let Some(oid) = extension else { return Ok(()) };
        let holder = self.catalog.describe(Dependency::Extension(oid))?;
        let error = err!(
            DEPENDENT_OBJECTS_STILL_EXIST,
            "cannot drop {} because {holder} requires it",
            self.catalog.describe(object)?
        );
        Err(error.with_hint(format!("You can drop {holder} instead.")))
    }
}

fn is_built_in(name: &str) -> bool {
    AVAILABLE_EXTENSIONS.iter().any(|known| known.name == name && known.built_in.is_some())
}
