//! Changing the catalog. Callers hold the locks that keep others from using what changes.

mod cast;
mod lake;
mod statistics_object;
mod user_type;
mod writer;

use crate::definition::IndexMethod;
use crate::definition::{CollationDefinition, DatabaseLocale, Extension};
use crate::stored::extension_key;
use crate::stored::partition_key;

use std::sync::atomic::Ordering;
use std::time::Duration;
use tarn_mvcc::Feature;
use tarn_mvcc::LockMode;
use tarn_types::Locale;
use tarn_types::Type;

use serde::Serialize;
use tarn_mvcc::{Counter, Engine, Mode, RowLock, SpaceId, Transaction, Wait, Window};
use tarn_types::{Result, bail, err};

pub use self::user_type::{check_type_depth, type_exists};
use self::writer::Writer;
use crate::access::{Access, DefaultAccess, Role, RoleAttributes, Verifier};
use crate::cache::SharedChange;
use crate::definition::{Database, Function, Relation, Schema, Statistics, no_relation_with_oid};
use crate::env::CatalogChange;
use crate::error::IntoSql;
use crate::lookup::Catalog;
use crate::oid::Oid;
use crate::stored::{
    CatalogReader, KeyKind, NameEntry, database_key, dependent_key, encode, function_key, name_key,
    oid_key, schema_key,
};

/// Gives a new data folder the role and the database `postgres`.
pub fn create_first_database(engine: &Engine, password: Option<&str>) -> Result<()> {
    // There is always a database afterwards, since a session cannot drop its own.
    if !CatalogReader::of_cluster(&engine.view()).databases()?.is_empty() {
        if password.is_some() {
            tracing::info!("the folder is not new, so its passwords stay as they are");
        }
        return Ok(());
    }
    let transaction = engine.begin(&engine.backend(), Mode::default());
    let password = password.map_or(Ok(None), |given| Verifier::text_for(given, &|| Ok(())))?;
    let role = Role {
        attributes: RoleAttributes::all(),
        password,
        ..Role::new(Oid::POSTGRES_ROLE, "postgres")
    };
    engine.require_feature(Feature::LOCALES).sql()?;
    let database = Database::create(
        &transaction,
        Oid::POSTGRES_DATABASE,
        "postgres",
        role.oid,
        DatabaseLocale::unicode()?,
    )?;
    let put = |key: &[u8], value: &[u8]| {
        transaction.put(&transaction.newest_view(), SpaceId::ROOT, key, value).sql()
    };
    put(&oid_key(KeyKind::Role, role.oid), &encode(&role)?)?;
    put(&database_key(&database.name), &encode(&database)?)?;
    add_public_schema(&transaction, &database)?;
    transaction.commit().sql().map(drop)
}

impl Database {
    /// The history that a new database keeps.
    pub const DEFAULT_WINDOW: Window =
        Window { duration: Duration::from_secs(15 * 60), bytes: 1 << 30, dropped_bytes: None };

    /// Makes a database's spaces.
    pub fn create(
        transaction: &Transaction,
        oid: Oid,
        name: &str,
        owner: Oid,
        locale: DatabaseLocale,
    ) -> Result<Database> {
        let catalog = transaction.create_database(Database::DEFAULT_WINDOW).sql()?;
        Ok(Database {
            oid,
            name: name.to_owned(),
            catalog,
            lake: transaction.create_space_in(catalog.database_id()).sql()?,
            objects: transaction.create_space_in(catalog.database_id()).sql()?,
            settings: Default::default(),
            access: Access::of(owner),
            comment: None,
            locale,
        })
    }
}

fn add_public_schema(transaction: &Transaction, database: &Database) -> Result<()> {
    let view = transaction.newest_view();
    let schema = Schema::public();
    let put = |key: &[u8], value: &[u8]| transaction.put(&view, database.catalog, key, value).sql();
    put(&schema_key(&schema.name), &encode(&schema.oid)?)?;
    put(&oid_key(KeyKind::Schema, schema.oid), &encode(&schema)?)
}

impl Catalog<'_> {
    pub fn new_oid(self) -> Result<Oid> {
        let id = self.session().engine.next_id(Counter::Object).sql()?;
        Oid::numbered(id).ok_or_else(|| err!(PROGRAM_LIMIT_EXCEEDED, "out of OIDs"))
    }

    pub fn add_database(self, database: &Database) -> Result<()> {
        if database.locale.rules != Locale::C {
            self.require_locales()?;
        }
        self.claim_database_name(database)?;
        add_public_schema(self.transaction(), database)
    }

    pub fn rename_database(self, database: &Database, name: &str) -> Result<()> {
        self.claim_database_name(&Database { name: name.to_owned(), ..database.clone() })?;
        self.delete(SpaceId::ROOT, &database_key(&database.name))
    }

    fn claim_database_name(self, database: &Database) -> Result<()> {
        if !self.insert(SpaceId::ROOT, &database_key(&database.name), database)? {
            bail!(DUPLICATE_DATABASE, "database \"{}\" already exists", database.name);
        }
        Ok(())
    }

    /// Keeps the builds that know only the locale C, and no extension, from opening the folder.
    pub fn require_locales(self) -> Result<()> {
        self.session().engine.require_feature(Feature::LOCALES).sql()
    }

    /// Returns false if the name is taken.
    pub fn add_collation(self, collation: &CollationDefinition) -> Result<bool> {
        self.require_locales()?;
        self.insert(self.space(), &collation_key(collation), collation)
    }

    pub fn put_collation(self, collation: &CollationDefinition) -> Result<()> {
        self.put(&collation_key(collation), collation)
    }

    pub fn remove_collation(self, collation: &CollationDefinition) -> Result<()> {
        self.delete(self.space(), &collation_key(collation))
    }

    /// Returns false if the database has the extension already.
    pub fn add_extension(self, extension: &Extension) -> Result<bool> {
        self.require_locales()?;
        self.insert(self.space(), &extension_key(&extension.name), extension)
    }

    pub fn put_extension(self, extension: &Extension) -> Result<()> {
        self.put(&extension_key(&extension.name), extension)
    }

    pub fn remove_extension(self, extension: &Extension) -> Result<()> {
        self.delete(self.space(), &extension_key(&extension.name))
    }

    pub fn put_database(self, database: &Database) -> Result<()> {
        self.put_in(SpaceId::ROOT, &database_key(&database.name), database)
    }

    pub fn put_role(self, role: &Role) -> Result<()> {
        self.put_in(SpaceId::ROOT, &oid_key(KeyKind::Role, role.oid), role)
    }

    pub fn remove_role(self, role: Oid) -> Result<()> {
        self.delete(SpaceId::ROOT, &oid_key(KeyKind::Role, role))
    }

    pub fn put_default_access(self, default: &DefaultAccess) -> Result<()> {
        self.put(&oid_key(KeyKind::DefaultAccess, default.oid), default)
    }

    pub fn remove_default_access(self, oid: Oid) -> Result<()> {
        self.delete(self.space(), &oid_key(KeyKind::DefaultAccess, oid))
    }

    pub fn remove_database(self, database: &Database) -> Result<()> {
        self.env.lake_catalog().note(CatalogChange::DropDatabase(database))?;
        self.delete(SpaceId::ROOT, &database_key(&database.name))
    }

    /// Returns false if the name is taken.
    pub fn add_schema(self, schema: &Schema) -> Result<bool> {
        let is_free =
            self.writer(schema.is_temporary()).insert(&schema_key(&schema.name), &schema.oid)?;
        if is_free {
            self.put_schema(schema)?;
        }
        Ok(is_free)
    }

    pub fn put_schema(self, schema: &Schema) -> Result<()> {
        self.writer(schema.is_temporary()).put(&oid_key(KeyKind::Schema, schema.oid), schema)
    }

    pub fn remove_schema(self, schema: &Schema) -> Result<()> {
        if !schema.is_temporary() {
            self.env.lake_catalog().note(CatalogChange::Schemas)?;
            self.keep_last_access(schema.oid, &schema.access)?;
        }
        let writer = self.writer(schema.is_temporary());
        writer.delete(&schema_key(&schema.name))?;
        writer.delete(&oid_key(KeyKind::Schema, schema.oid))
    }

    /// Takes a name for a relation, after waiting for any transaction that is taking it too.
    /// Returns false if the name is taken.
    pub fn claim_name(self, schema: Oid, name: &str, named: NameEntry) -> Result<bool> {
        self.writer_in(schema)?.insert(&name_key(KeyKind::RelationName, schema, name), &named)
    }

    pub fn free_name(self, schema: Oid, name: &str) -> Result<()> {
        self.writer_in(schema)?.delete(&name_key(KeyKind::RelationName, schema, name))
    }

    /// Returns a table's definition to change and put back. The table lock is not enough, since two
    /// transactions can hold the lock that CREATE INDEX takes.
    pub fn table_for_update(self, oid: Oid) -> Result<Relation> {
        let transaction = self.transaction();
        let key = oid_key(KeyKind::Table, oid);
        let view = transaction.newest_view();
        transaction.lock_row(&view, self.space(), &key, RowLock::Update, Wait::Block).sql()?;
        let table = self.newest().table(oid)?;
        table.ok_or_else(|| no_relation_with_oid(oid))
    }

    pub fn put_table(self, table: &Relation) -> Result<()> {
        if table.is_lake() {
            self.admit_lake_table(table)?;
        }
        if !table.triggers.is_empty() {
            self.session().engine.require_feature(Feature::TRIGGERS).sql()?;
        }
        self.keep_collations(table)?;
        self.keep_column_types(table)?;
        self.admit_types(table.columns.iter().map(|column| column.ty))?;
        self.admit_types(
            table.indexes.iter().flat_map(|index| &index.columns).map(|column| column.ty),
        )?;
        if table.indexes.iter().any(|index| index.method != IndexMethod::Btree || index.excludes())
        {
            self.session().engine.require_feature(Feature::SEARCH).sql()?;
        }
        if table.is_partitioned() {
            self.session().engine.require_feature(Feature::PARTITIONS).sql()?;
        }
        if table.needs_row_security() {
            self.session().engine.require_feature(Feature::ROW_SECURITY).sql()?;
        }
        if table.indexes.iter().any(|index| index.has_short_row_ids) {
            self.session().engine.require_feature(Feature::SHORT_ROW_IDS).sql()?;
        }
        self.put_admitted_table(table)
    }

    /// Keeps the builds that lack one of the types from opening the folder.
    fn admit_types(self, types: impl Iterator<Item = Type>) -> Result<()> {
        for ty in types {
            if ty.needs_more_types() {
                self.session().engine.require_feature(Feature::MORE_TYPES).sql()?;
            }
            if ty.element().unwrap_or(ty) == Type::REFCURSOR {
                self.require_routines()?;
            }
            if ty.is_of_text_search() {
                self.session().engine.require_feature(Feature::SEARCH).sql()?;
            }
        }
        Ok(())
    }

    /// Keeps the collations of a table's columns and indexes from being dropped.
    fn keep_collations(self, table: &Relation) -> Result<()> {
        let of_key = table.partition_key.iter().flat_map(|key| &key.columns);
        let of_indexes = table
            .indexes
            .iter()
            .flat_map(|index| &index.columns)
            .chain(of_key)
            .map(|column| column.collation);
        for collation in
            table.columns.iter().map(|column| column.collation).chain(of_indexes).flatten()
        {
            if collation.locale != self.database().locale.rules {
                self.require_locales()?;
            }
            if !collation.oid.is_built_in() {
                self.lock_oid(collation.oid, LockMode::AccessShare, Wait::Block)?;
                if self.collation_with(collation.oid)?.is_none() {
                    bail!(UNDEFINED_OBJECT, "collation {} was concurrently dropped", collation.oid);
                }
            }
        }
        Ok(())
    }

    /// Stores a definition that need not meet the rules for new ones, such as another node's.
    pub fn put_admitted_table(self, table: &Relation) -> Result<()> {
        if table.is_lake() {
            self.put_lake_table(table)?;
        }
        let writer = self.writer(table.is_temporary());
        self.link(writer, table.oid, Some(table))?;
        writer.put(&oid_key(KeyKind::Table, table.oid), table)
    }

    pub fn remove_table(self, oid: Oid) -> Result<()> {
        if let Some(table) = self.newest().table(oid)? {
            if table.is_lake() {
                self.env.lake_catalog().note(CatalogChange::Table(&table))?;
            }
            // Most tables need no record, since their past definitions name the owner. The lake's
            // catalog does not.
            if !table.is_temporary() && (table.is_lake() || !table.access.is_first_owner) {
                self.keep_last_access(oid, &Access::of(table.access.owner))?;
            }
        }
        let writer = self.writer_of(oid)?;
        self.link(writer, oid, None)?;
        writer.delete(&oid_key(KeyKind::Statistics, oid))?;
        writer.delete(&oid_key(KeyKind::Table, oid))
    }

    /// Maintains the keys by which a table is found from its parent, and from what it depends on.
    fn link(self, writer: Writer, table: Oid, new: Option<&Relation>) -> Result<()> {
        let old = self.newest().table(table)?;
        match (
            old.as_ref().and_then(Relation::parent),
            new.and_then(|new| new.partition_of.as_ref()),
        ) {
            (Some(parent), None) => writer.delete(&partition_key(parent, table))?,
            (None, Some(place)) => {
                writer.put(&partition_key(place.parent, table), &(table, &place.bound))?
            }
            _ => {}
        }
        let before = old.as_ref().map(Relation::referenced).unwrap_or_default();
        let referenced = new.map(Relation::referenced).unwrap_or_default();
        for &object in before.difference(&referenced) {
            writer.delete(&dependent_key(object, table))?;
        }
        let mut added = referenced.difference(&before);
        added.try_for_each(|&object| writer.put(&dependent_key(object, table), &table))
    }

    pub fn put_statistics(self, table: Oid, statistics: Option<&Statistics>) -> Result<()> {
        let key = oid_key(KeyKind::Statistics, table);
        let writer = self.writer_of(table)?;
        match statistics {
            Some(statistics) => writer.put(&key, statistics),
            None => writer.delete(&key),
        }
    }

    /// Returns false if there is a function with this name and these parameter types.
    pub fn add_function(self, function: &Function) -> Result<bool> {
        self.keep_types(function.edges())?;
        self.admit_function(function)?;
        let results = function.results.iter().map(|result| result.1);
        self.admit_types(results.chain(function.parameter_types.iter().copied()))?;
        self.insert(self.space(), &key_of(function), function)
    }

    pub fn put_function(self, function: &Function) -> Result<()> {
        self.admit_function(function)?;
        self.put(&key_of(function), function)
    }

    fn admit_function(self, function: &Function) -> Result<()> {
        if function.is_composed() {
            self.keep_components(function.components().into_iter())?;
        }
        if function.is_plain() { Ok(()) } else { self.require_routines() }
    }

    pub fn require_routines(self) -> Result<()> {
        self.session().engine.require_feature(Feature::ROUTINES).sql()
    }

    pub fn remove_function(self, function: &Function) -> Result<()> {
        if !self.newest().schema(function.schema)?.is_some_and(|schema| schema.is_temporary()) {
            self.keep_last_access(function.oid, &function.access)?;
        }
        self.remove_function_name(function)
    }

    /// Removes a function from under a name that it no longer has.
    pub fn remove_function_name(self, function: &Function) -> Result<()> {
        self.delete(self.space(), &key_of(function))
    }

    /// A dropped object can still be read in the past, which must not bring older privileges back.
    fn keep_last_access(self, dropped: Oid, access: &Access) -> Result<()> {
        self.put(&oid_key(KeyKind::LastAccess, dropped), access)
    }

    /// Makes the cache, and every plan, out of date.
    pub fn note_change(self) {
        let begin = || SharedChange::begin(&self.session().shared);
        self.env.catalog_state().shared_change.get_or_init(begin);
        self.note_own_change();
    }

    /// Like [`note_change`](Self::note_change), but other sessions keep their plans.
    pub fn note_own_change(self) {
        self.session().own_changes.fetch_add(1, Ordering::Relaxed);
        self.env.catalog_state().has_changed.store(true, Ordering::Relaxed);
    }

    fn space(self) -> SpaceId {
        self.database().catalog
    }

    fn insert(self, space: SpaceId, key: &[u8], value: &impl Serialize) -> Result<bool> {
        Writer::shared(self, space).insert(key, value)
    }

    fn put(self, key: &[u8], value: &impl Serialize) -> Result<()> {
        self.put_in(self.space(), key, value)
    }

    fn put_in(self, space: SpaceId, key: &[u8], value: &impl Serialize) -> Result<()> {
        Writer::shared(self, space).put(key, value)
    }

    fn delete(self, space: SpaceId, key: &[u8]) -> Result<()> {
        Writer::shared(self, space).delete(key)
    }
}

fn key_of(function: &Function) -> Vec<u8> {
    function_key(function.schema, &function.name, &function.parameter_oids())
}

fn collation_key(collation: &CollationDefinition) -> Vec<u8> {
    name_key(KeyKind::Collation, collation.schema, &collation.name)
}
