//! What can clash in a shared lake, where no lock reaches from one node to another.
//!
//! These are DuckLake's rules, except that an insert passes beside any other change to rows.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use tarn_sql::lake::{Host, Oid, Table};
use tarn_types::{Error, Result, err};

use super::{Outcome, Work};
use crate::catalog::{
    self, Catalog, DataFile, Folder, Key, Record, Registered, Storage, TableHistory,
};
use crate::pending::Touched;
use crate::{manifest, shared};

pub fn lost_race(subject: impl Display) -> Error {
    err!(SERIALIZATION_FAILURE, "could not serialize access due to a concurrent change to the lake")
        .with_detail(format!("{subject} was changed by another node."))
}

/// Whatever is done to a table clashes with its being altered or dropped.
pub fn check_definitions(host: &Host, touched: &Touched) -> Result<()> {
    let catalog = Catalog::of(host);
    for (oid, (revision, name)) in &touched.revisions {
        let history = catalog.get::<TableHistory>(Key::of(oid.0))?;
        if history.map_or(*revision > 0, |it| it.revision != *revision || it.life.end.is_some()) {
            return Err(lost_race(format_args!("Lake table \"{name}\"")));
        }
    }
    Ok(())
}

impl Work {
    /// Comes before the changes are made to the newest catalog.
    pub(super) fn check(&self, host: &Host) -> Result<()> {
        check_definitions(host, &self.touched)?;
        for table in self.touched.schemas.then(|| host.lake_tables()).transpose()?.iter().flatten()
        {
            if host.schema_of(table)?.is_empty() {
                return Err(lost_race(format_args!("The schema of lake table \"{}\"", table.name)));
            }
        }
        self.outcomes.iter().try_for_each(|outcome| self.check_files(host, outcome))?;
        self.touched.tables.iter().try_for_each(|&oid| self.check_unseen_rows(host, oid))
    }

    /// Taking rows out of a file clashes with any other change to that file.
    fn check_files(&self, host: &Host, outcome: &Outcome) -> Result<()> {
        let seen =
            outcome.paths.iter().filter_map(|path| Some((path, (*self.touched.seen.get(path)?)?)));
        let mut seen: BTreeMap<_, _> = seen.collect();
        if seen.is_empty() {
            return Ok(());
        }
        for file in Catalog::of(host).under::<DataFile>(Key::of(outcome.table.oid.0))? {
            let changed = file.deletes.as_ref().map_or(file.stored.life, |it| it.stored.life).begin;
            if seen.get(&file.stored.path).is_some_and(|&snapshot| changed <= snapshot) {
                seen.remove(&file.stored.path);
            }
        }
        if seen.is_empty() { Ok(()) } else { Err(crate::changes::conflict(&outcome.table)) }
    }

    /// A new constraint, or a change that needs an empty table, clashes with an insert.
    fn check_unseen_rows(&self, host: &Host, oid: Oid) -> Result<()> {
        let catalog = Catalog::of(host);
        let old = catalog.get::<TableHistory>(Key::of(oid.0))?.and_then(|it| it.definition);
        let (Some(old), Some(new)) = (old, host.table(oid)?) else { return Ok(()) };
        let rules = |table: &Table| -> Result<BTreeSet<_>> {
            table
                .constraints
                .iter()
                .map(|it| catalog::encode(&(&it.rule, it.enforcement)))
                .collect()
        };
        if new.rewrites == old.rewrites && rules(&new)?.is_subset(&rules(&old)?) {
            return Ok(());
        }
        let seen =
            self.touched.pin.clone().and_then(Result::ok).map(|it| it.snapshot).unwrap_or_default();
        match catalog
            .under::<DataFile>(Key::of(oid.0))?
            .iter()
            .any(|it| it.stored.life.begin > seen)
        {
            true => Err(lost_race(format_args!("Lake table \"{}\"", new.name))),
            false => Ok(()),
        }
    }

    /// Grants are the node's own, so they are all that can be changed of a foreign lake.
    pub(super) fn require_only_grants(&self, host: &Host) -> Result<()> {
        let (catalog, mut is_unchanged) =
            (Catalog::of(host), self.outcomes.is_empty() && self.requests.is_empty());
        for &oid in &self.touched.tables {
            let (history, table) = (catalog.get::<TableHistory>(Key::of(oid.0))?, host.table(oid)?);
            let schema = history.as_ref().and_then(TableHistory::name).map(|it| it.schema);
            let schema =
                catalog.schemas()?.into_iter().find(|it| Some(it.id) == schema).map(|it| it.name);
            let definition = history.and_then(|it| it.definition);
            is_unchanged &= schema == table.as_ref().map(|it| host.schema_of(it)).transpose()?
                && catalog::encode(&definition)?
                    == catalog::encode(&table.map(|it| it.shared()).transpose()?)?;
        }
        if is_unchanged { Ok(()) } else { Err(shared::read_only()) }
    }
}

/// Comes after the changes. Names are unique, and nothing is left in what has been dropped.
pub fn check_names(catalog: &Catalog) -> Result<()> {
    let schemas = catalog.schemas()?;
    let (storages, folders) =
        (live::<Storage>(catalog, "Storage")?, live::<Folder>(catalog, "Shared folder")?);
    let has_storage = |oid| storages.iter().any(|it| it.oid == oid);
    if let Some(folder) = folders.iter().find(|it| !has_storage(it.entry.storage)) {
        return Err(lost_race(format_args!("The storage of shared folder \"{}\"", folder.name)));
    }
    let mut names = BTreeSet::new();
    for history in catalog.all::<TableHistory>()? {
        let Some(name) = history.name() else { continue };
        let has_schema = schemas.iter().any(|it| it.id == name.schema && it.life.end.is_none());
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
    let (mut all, mut names) = (catalog.all::<Registered<T>>()?, BTreeSet::new());
    all.retain(|it| !it.is_removed);
    match all.iter().find(|it| !names.insert(it.name.clone())) {
        Some(twin) => Err(lost_race(format_args!("{noun} \"{}\"", twin.name))),
        None => Ok(all),
    }
}

impl Touched {
    /// Notes the definition that a change is made under.
    pub fn note_table(&mut self, table: &Table) -> Result<()> {
        let revision = manifest::spec(table)?.revision;
        self.tables.insert(table.oid);
        self.revisions.entry(table.oid).or_insert_with(|| (revision, table.name.clone()));
        Ok(())
    }
}
