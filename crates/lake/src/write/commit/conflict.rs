//! Conflicts in a shared lake, where no lock reaches from one node to another.
//!
//! These are DuckLake's rules, except that an insert conflicts with no other change to rows.

use std::collections::{BTreeMap, BTreeSet};

use tarn_catalog::{Oid, Relation};
use tarn_sql::lake::Host;
use tarn_types::Result;

use super::files::FileChanges;
use super::work::CommitWork;
use crate::catalog::key::{Key, Record};
use crate::catalog::records::{DataFile, Registered, SharedFolder, Storage, TableHistory};
use crate::catalog::store::Catalog;
use crate::catalog::touched::Touched;
use crate::catalog::writable;
use crate::error::{concurrent_update, lost_race};
use crate::json;

/// Fails if another node has altered or dropped a table that the transaction has changed in any
/// way.
pub fn check_definitions(host: &Host, touched: &Touched) -> Result<()> {
    let catalog = Catalog::of(host);
    for (oid, (revision, name)) in &touched.revisions {
        let history = catalog.get::<TableHistory>(Key::of(oid.0))?;
        if history.map_or(*revision > 0, |history| {
            history.revision != *revision || history.life.end.is_some()
        }) {
            return Err(lost_race(format_args!("Lake table \"{name}\"")));
        }
    }
    Ok(())
}

impl CommitWork {
    /// Checks the work before it is applied to the newest catalog.
    pub(super) fn check(&self, host: &Host) -> Result<()> {
        check_definitions(host, &self.touched)?;
        for table in self.touched.schemas.then(|| host.lake_tables()).transpose()?.iter().flatten()
        {
            if host.schema_of(table)?.is_empty() {
                return Err(lost_race(format_args!("The schema of lake table \"{}\"", table.name)));
            }
        }
        self.file_changes.iter().try_for_each(|changes| self.check_files(host, changes))?;
        self.touched.tables.iter().try_for_each(|&oid| self.check_unseen_rows(host, oid))
    }

    /// Taking rows out of a file conflicts with any other change to that file.
    fn check_files(&self, host: &Host, changes: &FileChanges) -> Result<()> {
        let seen =
            changes.paths.iter().filter_map(|path| Some((path, (*self.touched.seen.get(path)?)?)));
        let mut seen: BTreeMap<_, _> = seen.collect();
        if seen.is_empty() {
            return Ok(());
        }
        for file in Catalog::of(host).under::<DataFile>(Key::of(changes.table.oid.0))? {
            let changed =
                file.deletes.as_ref().map_or(file.stored.life, |deletes| deletes.stored.life).begin;
            if seen.get(&file.stored.path).is_some_and(|&snapshot| changed <= snapshot) {
                seen.remove(&file.stored.path);
            }
        }
        if seen.is_empty() { Ok(()) } else { Err(concurrent_update(&changes.table)) }
    }

    /// A new constraint, or a change that needs an empty table, conflicts with another node's
    /// insert.
    fn check_unseen_rows(&self, host: &Host, oid: Oid) -> Result<()> {
        let catalog = Catalog::of(host);
        let old =
            catalog.get::<TableHistory>(Key::of(oid.0))?.and_then(|history| history.definition);
        let (Some(old), Some(new)) = (old, host.table(oid)?) else { return Ok(()) };
        let rules = |table: &Relation| -> Result<BTreeSet<_>> {
            table
                .constraints
                .iter()
                .map(|constraint| json::encode(&(&constraint.kind, constraint.enforcement)))
                .collect()
        };
        if new.rewrites == old.rewrites && rules(&new)?.is_subset(&rules(&old)?) {
            return Ok(());
        }
        let seen = self
            .touched
            .pin
            .clone()
            .and_then(Result::ok)
            .map(|pin| pin.snapshot)
            .unwrap_or_default();
        match catalog
            .under::<DataFile>(Key::of(oid.0))?
            .iter()
            .any(|file| file.stored.life.begin > seen)
        {
            true => Err(lost_race(format_args!("Lake table \"{}\"", new.name))),
            false => Ok(()),
        }
    }

    /// Fails unless only grants have changed. They are the node's own, so they can be changed even
    /// in a foreign lake.
    pub(super) fn require_only_grants(&self, host: &Host) -> Result<()> {
        let catalog = Catalog::of(host);
        let mut is_unchanged = self.file_changes.is_empty() && self.requests.is_empty();
        for &oid in &self.touched.tables {
            let history = catalog.get::<TableHistory>(Key::of(oid.0))?;
            let table = host.table(oid)?;
            let schema = history.as_ref().and_then(TableHistory::name).map(|name| name.schema);
            let schema = catalog
                .schemas()?
                .into_iter()
                .find(|known| Some(known.id) == schema)
                .map(|schema| schema.name);
            let definition = history.and_then(|history| history.definition);
            is_unchanged &= schema
                == table.as_ref().map(|table| host.schema_of(table)).transpose()?
                && json::encode(&definition)?
                    == json::encode(&table.map(|table| table.shared()).transpose()?)?;
        }
        if is_unchanged { Ok(()) } else { Err(writable::read_only()) }
    }
}

/// Checks the catalog after the work is applied. Names must be unique, and nothing may be left in a
/// dropped schema or storage.
pub fn check_names(catalog: &Catalog) -> Result<()> {
    let schemas = catalog.schemas()?;
    let storages = live::<Storage>(catalog, "Storage")?;
    let folders = live::<SharedFolder>(catalog, "Shared folder")?;
    let has_storage = |oid| storages.iter().any(|storage| storage.oid == oid);
    if let Some(folder) = folders.iter().find(|folder| !has_storage(folder.entry.storage)) {
        return Err(lost_race(format_args!("The storage of shared folder \"{}\"", folder.name)));
    }
    let mut names = BTreeSet::new();
    for history in catalog.all::<TableHistory>()? {
        let Some(name) = history.name() else { continue };
        let has_schema =
            schemas.iter().any(|schema| schema.id == name.schema && schema.life.end.is_none());
        if !(has_schema
            && has_storage(history.storage)
            && names.insert((name.schema, name.name.clone())))
        {
            return Err(lost_race(format_args!(
                "The name, schema or storage of lake table \"{}\"",
                name.name
            )));
        }
    }
    Ok(())
}

fn live<T>(catalog: &Catalog, noun: &str) -> Result<Vec<Registered<T>>>
where
    Registered<T>: Record,
{
    let mut all = catalog.all::<Registered<T>>()?;
    let mut names = BTreeSet::new();
    all.retain(|registered| !registered.is_removed);
    match all.iter().find(|registered| !names.insert(registered.name.clone())) {
        Some(twin) => Err(lost_race(format_args!("{noun} \"{}\"", twin.name))),
        None => Ok(all),
    }
}
