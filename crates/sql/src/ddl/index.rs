//! Making, building and dropping indexes, and the keys that they enforce.

use tarn_mvcc::{Error as EngineError, LockMode};
use tarn_types::{Error, Result, bail, err, quote_identifier};

use super::names::{index_name, is_system_column};
use super::table::name_taken;
use super::{Definer, Dropping, IndexSpec};
use crate::catalog::{Index, IndexColumn, IndexKind, Name, Named, Oid, Relation, Table};
use crate::error::IntoSql;
use crate::index::IndexEntry;
use crate::table::{about_index, show_key};

const INDEX_COLUMNS_MAX: usize = 32;

impl Definer<'_> {
    pub(super) fn create_index(
        self,
        name: &Name,
        if_not_exists: bool,
        spec: &IndexSpec,
    ) -> Result<()> {
        let table = match self.open_relation(name, LockMode::Share)? {
            Relation::Index(..) => {
                let error = err!(WRONG_OBJECT_TYPE, "cannot open relation \"{}\"", name.name);
                return Err(error.with_detail("This operation is not supported for indexes."));
            }
            relation => relation.into_table()?,
        };
        self.require_unused("CREATE INDEX", table.oid, &table.name)?;
        if let Some(name) = spec.name.as_ref().filter(|_| if_not_exists)
            && self.catalog.named(table.schema, name)?.is_some()
        {
            index_columns(&table, spec)?;
            return self.skip_if(true, name_taken(name));
        }
        self.edit_table(table.oid, |table| self.add_index(table, spec, spec.name.as_deref()))
    }

    /// Adds the keys that are declared together. Those that say the same share one index.
    pub(super) fn add_keys(self, table: &mut Table, keys: &[IndexSpec]) -> Result<()> {
        let is_primary = |key: &&IndexSpec| key.kind == IndexKind::PrimaryKey;
        let (primary, others): (Vec<_>, Vec<_>) = keys.iter().partition(is_primary);
        let mut folded: Vec<_> =
            primary.into_iter().map(|key| (key, key.name.as_deref())).collect();
        for key in others {
            let is_same = |other: &IndexSpec| {
                other.columns == key.columns && other.nulls_not_distinct == key.nulls_not_distinct
            };
            match folded.iter_mut().find(|(other, _)| is_same(other)) {
                Some((_, name)) => *name = name.or(key.name.as_deref()),
                None => folded.push((key, key.name.as_deref())),
            }
        }
        folded.into_iter().try_for_each(|(key, name)| self.add_index(table, key, name))
    }

    fn add_index(self, table: &mut Table, spec: &IndexSpec, name: Option<&str>) -> Result<()> {
        let columns = index_columns(table, spec)?;
        let is_primary = spec.kind == IndexKind::PrimaryKey;
        if is_primary && table.primary_key().is_some() {
            let name = &table.name;
            bail!(
                INVALID_TABLE_DEFINITION,
                "multiple primary keys for table \"{name}\" are not allowed"
            );
        }
        let oid = self.catalog.new_oid()?;
        let index = Index {
            oid,
            name: self.claim_index_name(table, oid, spec, name)?,
            space: self.context.transaction.create_space().sql()?,
            kind: spec.kind,
            columns,
            nulls_not_distinct: spec.nulls_not_distinct,
        };
        self.build(table, &index)?;
        if is_primary {
            index.positions().try_for_each(|position| self.set_not_null(table, position))?;
        }
        table.indexes.push(index);
        Ok(())
    }

    fn claim_index_name(
        self,
        table: &Table,
        oid: Oid,
        spec: &IndexSpec,
        given: Option<&str>,
    ) -> Result<String> {
        let claim = |name: &str| {
            self.catalog.claim_name(table.schema, name, Named { oid, table: table.oid })
        };
        if let Some(name) = given {
            return if claim(name)? { Ok(name.to_owned()) } else { Err(name_taken(name)) };
        }
        let columns: Vec<_> = spec.columns.iter().map(|(name, _)| name.as_str()).collect();
        let mut attempt = 0;
        loop {
            let name = index_name(&table.name, &columns, spec.kind, attempt);
            if claim(&name)? {
                return Ok(name);
            }
            attempt += 1;
        }
    }

    /// Fills a new index. The table's lock keeps writers out, so the newest rows are all the rows.
    fn build(self, table: &Table, index: &Index) -> Result<()> {
        let transaction = &self.context.transaction;
        let mut loader = transaction.loader(&transaction.newest_view(), index.space);
        let mut entry = IndexEntry::default();
        let failure = self.find_row(table, index.positions(), |row, values| {
            entry.set(index, values, row);
            loader.push(&entry.key, entry.value()).err()
        })?;
        match failure.map_or_else(|| loader.finish(), Err) {
            Err(EngineError::DuplicateKey(key)) => Err(self.duplicate_error(table, index, &key)?),
            result => result.sql(),
        }
    }

    /// A key cannot be decoded, so this looks for a row that has it.
    fn duplicate_error(self, table: &Table, index: &Index, key: &[u8]) -> Result<Error> {
        let mut entry = IndexEntry::default();
        let shown = self.find_row(table, index.positions(), |row, values| {
            entry.set(index, values, row);
            (entry.key == key).then(|| show_key(table, index, values, &**self.context))
        })?;
        let mut error = err!(UNIQUE_VIOLATION, "could not create unique index \"{}\"", index.name);
        error.detail = shown.transpose()?.map(|key| format!("Key {key} is duplicated."));
        Ok(about_index(error, table, index, self.context))
    }

    pub(super) fn drop_indexes(self, names: &[Name], dropping: Dropping) -> Result<()> {
        let mut found = Vec::new();
        for name in names {
            let missing = err!(UNDEFINED_OBJECT, "index \"{}\" does not exist", name.name);
            match self.lock_or_skip(name, LockMode::AccessExclusive, dropping.if_exists, missing)? {
                Some(Relation::Index(table, position)) => found.push((table, position)),
                Some(_) => {
                    let error = err!(WRONG_OBJECT_TYPE, "\"{}\" is not an index", name.name);
                    return Err(error.with_hint("Use DROP TABLE to remove a table."));
                }
                None => {}
            }
        }
        for (table, position) in found {
            let index = &table.indexes[position];
            if index.is_constraint() {
                let name = quote_identifier(&index.name);
                let constraint =
                    format!("constraint {name} on table {}", quote_identifier(&table.name));
                let error = err!(
                    DEPENDENT_OBJECTS_STILL_EXIST,
                    "cannot drop index {name} because {constraint} requires it"
                );
                return Err(error.with_hint(format!("You can drop {constraint} instead.")));
            }
            self.require_unused("DROP INDEX", table.oid, &index.name)?;
            self.edit_table(table.oid, |table| {
                self.remove_indexes(table, |it| it.oid == index.oid)
            })?;
        }
        Ok(())
    }

    pub(super) fn remove_indexes(
        self,
        table: &mut Table,
        is_doomed: impl Fn(&Index) -> bool,
    ) -> Result<()> {
        let removed: Vec<_> = table.indexes.extract_if(.., |index| is_doomed(index)).collect();
        removed.iter().try_for_each(|index| self.discard_index(table, index))
    }

    /// Frees the name and the space of an index.
    pub(super) fn discard_index(self, table: &Table, index: &Index) -> Result<()> {
        self.catalog.free_name(table.schema, &index.name)?;
        self.context.transaction.drop_index_space(index.space, table.space).sql()
    }
}

fn index_columns(table: &Table, spec: &IndexSpec) -> Result<Vec<IndexColumn>> {
    if spec.columns.len() > INDEX_COLUMNS_MAX {
        bail!(TOO_MANY_COLUMNS, "cannot use more than {INDEX_COLUMNS_MAX} columns in an index");
    }
    let constraint = match spec.kind {
        IndexKind::PrimaryKey => Some("primary key"),
        IndexKind::UniqueConstraint => Some("unique"),
        IndexKind::Unique | IndexKind::Plain => None,
    };
    let mut columns: Vec<IndexColumn> = Vec::new();
    for (name, order) in &spec.columns {
        if is_system_column(name) {
            bail!(FEATURE_NOT_SUPPORTED, "index creation on system columns is not supported");
        }
        let Some(position) = table.find_column(name) else {
            let place = if constraint.is_some() { " named in key" } else { "" };
            bail!(UNDEFINED_COLUMN, "column \"{name}\"{place} does not exist");
        };
        if let Some(constraint) = constraint
            && columns.iter().any(|column| column.position == position)
        {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" appears twice in {constraint} constraint");
        }
        let ty = table.columns[position].ty;
        if !ty.is_ordered() {
            bail!(
                UNDEFINED_OBJECT,
                "data type {ty} has no default operator class for access method \"btree\""
            );
        }
        columns.push(IndexColumn { position, order: *order });
    }
    Ok(columns)
}
