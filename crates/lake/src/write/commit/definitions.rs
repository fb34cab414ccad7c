//! Bringing the lake's schemas, names and columns up to the SQL catalog.
//!
//! The two catalogs are compared, so it does not matter by which statements a definition came
//! about.

use tarn_catalog::{LakeSpec, MAIN_SCHEMA, Oid, Relation};
use tarn_types::{Result, SqlState};
use uuid::Uuid;

use super::snapshot::NewSnapshot;
use crate::catalog::key::Key;
use crate::catalog::records::{
    CatalogId, ColumnId, DataFile, Lifespan, Schema, SnapshotId, TableHistory, TableName,
    TableStats,
};
use crate::catalog::{changes, definition, names};
use crate::json::encode;

impl NewSnapshot<'_> {
    /// Returns the lake's schema of this name, which is made if there is none.
    pub fn schema(&mut self, name: &str) -> Result<CatalogId> {
        let schemas = self.catalog.schemas()?;
        if let Some(schema) =
            schemas.iter().find(|schema| schema.life.end.is_none() && schema.name == name)
        {
            return Ok(schema.id);
        }
        let mut live = schemas.iter().filter(|schema| schema.life.end.is_none());
        if let Some(twin) = live.find(|schema| names::are_twins(&schema.name, name)) {
            return Err(names::schema_clash(name, &twin.name));
        }
        let id = self.new_catalog_id();
        let life = Lifespan::from(self.id());
        self.put(&Schema { id, uuid: Uuid::now_v7(), life, name: name.to_owned() })?;
        self.note_definition(changes::created_schema(name));
        Ok(id)
    }

    /// Ends the lake's schemas whose SQL schemas have been dropped or renamed.
    pub fn end_schemas(&mut self) -> Result<()> {
        for mut schema in self.catalog.schemas()? {
            if schema.life.end.is_none()
                && schema.name != MAIN_SCHEMA
                && !self.host.has_schema(&schema.name)?
            {
                schema.life.end = Some(self.id());
                self.put(&schema)?;
                self.note_definition(format!("dropped_schema:{}", schema.id));
            }
        }
        Ok(())
    }

    pub fn define_table(&mut self, oid: Oid) -> Result<()> {
        let known = self.catalog.get::<TableHistory>(Key::of(oid.0))?;
        let Some(table) = self.host.table(oid)? else {
            return known.map_or(Ok(()), |history| self.drop_table(history));
        };
        let is_new = known.is_none();
        let schema_name = self.host.schema_of(&table)?;
        let name = TableName { schema: self.schema(&schema_name)?, name: table.name.clone() };
        let mut history = known.map_or_else(|| self.new_history(&table), Ok)?;
        if !self.keeps_name(&history, &name)? {
            self.named.push((table.clone(), name.schema));
        }
        let is_renamed = revise(&mut history.names, vec![name], self.id());
        let is_altered =
            revise(&mut history.columns, definition::catalog_columns(&table)?, self.id());
        if is_renamed {
            self.note_definition(changes::created_table(&schema_name, &table.name));
        }
        let is_stale = !self.is_shared && history.has_stale_version();
        if !is_new && (is_renamed || is_altered || is_stale) {
            self.note_definition(format!("altered_table:{}", history.id));
        }
        if is_altered || is_stale {
            history.versions.push((self.id(), self.snapshot.schema_version));
        }
        if is_altered {
            let mut stats = TableStats::read(&self.catalog, oid)?;
            stats.follow(&table)?;
            self.put(&stats)?;
            // DuckDB keeps a table's statistics, in their old types, until the next file id moves.
            if !is_new {
                self.new_file_id();
            }
        }
        let is_revised = self.is_shared && self.share(&mut history, &table, is_renamed)?;
        if is_revised && !is_new {
            self.note_definition(format!("altered_table:{}", history.id));
        }
        if is_renamed || is_altered || is_revised || is_stale { self.put(&history) } else { Ok(()) }
    }

    /// Returns whether a table's name needs no new check. A table whose schema is renamed has the
    /// same neighbours as before.
    fn keeps_name(&self, history: &TableHistory, new: &TableName) -> Result<bool> {
        let Some(old) = history.name().filter(|old| old.name == new.name) else { return Ok(false) };
        let has_ended = |schema: Schema| schema.life.end.is_some();
        Ok(old.schema == new.schema
            || self.catalog.get(Key::of(old.schema.0))?.is_some_and(has_ended))
    }

    /// Checks the new names of tables again. The statement that gave a name could not see the names
    /// of other transactions.
    pub fn check_new_names(&self) -> Result<()> {
        // A node's SQL catalog may lack some of a shared lake's tables.
        let is_needed = self.is_shared && !self.named.is_empty();
        let all = if is_needed { self.catalog.all::<TableHistory>()? } else { Vec::new() };
        for (table, schema) in &self.named {
            names::admit_table(self.host, table)?;
            let mut others =
                all.iter().filter_map(TableHistory::name).filter(|other| other.schema == *schema);
            if let Some(twin) = others.find(|other| names::are_twins(&other.name, &table.name)) {
                return Err(names::clash(
                    SqlState::DUPLICATE_TABLE,
                    "table",
                    &table.name,
                    &twin.name,
                ));
            }
        }
        Ok(())
    }

    /// Records a table's definition for the other nodes. Returns whether it is new to them.
    fn share(
        &self,
        history: &mut TableHistory,
        table: &Relation,
        is_renamed: bool,
    ) -> Result<bool> {
        let mut definition = Some(table.shared()?);
        if !is_renamed && encode(&definition)? == encode(&history.definition)? {
            return Ok(false);
        }
        history.revision += 1;
        let revise = |spec: &mut LakeSpec| spec.revision = history.revision;
        definition.iter_mut().flat_map(|table| &mut table.lake).for_each(revise);
        self.host.edit_spec(table.oid, revise)?;
        history.definition = definition;
        Ok(true)
    }

    fn new_history(&mut self, table: &Relation) -> Result<TableHistory> {
        let spec = definition::spec(table)?;
        let id = self.new_catalog_id();
        let columns: Vec<_> =
            spec.partition.iter().map(|&position| ColumnId::at(position)).collect();
        let partition = (!columns.is_empty()).then(|| (self.new_catalog_id(), columns));
        let ids = (table.oid, id, Uuid::now_v7());
        let life = Lifespan::from(self.id());
        Ok(TableHistory { partition, ..TableHistory::new(ids, Oid(spec.storage), life) })
    }

    /// The inline rows are left as they are, since a drop must fit on a full disk. They go when it expires.
    fn drop_table(&mut self, mut history: TableHistory) -> Result<()> {
        history.life.end = Some(self.id());
        history.definition = None;
        revise(&mut history.names, Vec::new(), self.id());
        revise(&mut history.columns, Vec::new(), self.id());
        for file in self.catalog.under::<DataFile>(Key::of(history.oid.0))? {
            self.end_file(file)?;
        }

        self.note_definition(format!("dropped_table:{}", history.id));
        self.put(&history)
    }

    fn note_definition(&mut self, change: String) {
        self.snapshot.schema_version = self.schema_version + 1;
        self.changes.insert(change);
    }
}

/// Makes `wanted` the versions that have not ended. Returns whether that changed anything.
fn revise<T: PartialEq>(
    versions: &mut Vec<(Lifespan, T)>,
    mut wanted: Vec<T>,
    now: SnapshotId,
) -> bool {
    let mut has_ended = false;
    for (life, version) in versions.iter_mut().filter(|(life, _)| life.end.is_none()) {
        match wanted.iter().position(|other| other == version) {
            Some(at) => _ = wanted.remove(at),
            None => {
                life.end = Some(now);
                has_ended = true;
            }
        }
    }
    let has_begun = !wanted.is_empty();
    versions.extend(wanted.into_iter().map(|version| (Lifespan::from(now), version)));
    has_ended || has_begun
}
