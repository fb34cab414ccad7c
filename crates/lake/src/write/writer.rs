//! What all the writes of a data folder share.

use super::tip::Tips;
use crate::catalog::inline;
use foldhash::HashSet;
use parking_lot::Mutex;
use std::sync::Arc;

use tarn_catalog::{IntoSql, Oid, Relation};
use tarn_mvcc::{Counter, Engine, SpaceId};
use tarn_sql::lake::Host;
use tarn_types::Result;

use super::intents::Intents;
use crate::catalog::pending::PendingChange;
use crate::catalog::store::Catalog;
use crate::catalog::touched::Touched;
use crate::catalog::writable;
use crate::error::internal;
use crate::read::manifest::Manifest;
use crate::read::reader::Reader;
use crate::shared::links::Links;

pub struct Writer {
    pub reader: Reader,
    pub links: Arc<Links>,
    pub intents: Intents,
    pub tips: Tips,
    /// The tables whose last flush failed, each with the space of its lake. They take no more inline
    /// rows, so that their writers learn of the cause.
    pub unflushed: Mutex<HashSet<(SpaceId, Oid)>>,
    /// The whole memory budget.
    pub memory: usize,
}

impl Writer {
    pub fn new(engine: &Arc<Engine>, reader: Reader, links: Arc<Links>, memory: usize) -> Writer {
        let intents = Intents::new(engine, reader.folders.clone(), links.clone());
        Writer {
            reader,
            links,
            intents,
            tips: Tips::default(),
            unflushed: Mutex::default(),
            memory,
        }
    }

    /// Returns how many rows a transaction may leave inline in a table.
    pub fn inline_rows_max(&self, host: &Host, table: &Relation) -> Result<usize> {
        let is_stuck = self.unflushed.lock().contains(&(host.database().lake, table.oid));
        Ok(if !is_stuck && inline::admits(table)? { host.inline_rows_max() } else { 0 })
    }

    pub fn truncate(&self, host: &Host, table: &Relation) -> Result<()> {
        let files = Manifest::read(&self.reader.folders, host, table)?.files;
        let removals =
            files.iter().map(|listed| PendingChange::Removed { path: listed.path().to_owned() });
        self.record(host, table, removals.chain([PendingChange::Truncated]))
    }

    /// Adds to the transaction's pending changes. Its later commands see them.
    pub fn record(
        &self,
        host: &Host,
        table: &Relation,
        changes: impl IntoIterator<Item = PendingChange>,
    ) -> Result<()> {
        writable::require_writable(host)?;
        Touched::of(host)?.note_table(table)?;
        let is_shared = self.links.of_host(host).is_some();
        let snapshot = is_shared.then(|| Catalog::of(host).last_snapshot()).transpose()?.flatten();
        for change in changes {
            let file = snapshot.as_ref().and_then(|snapshot| match &change {
                PendingChange::Added(added) => Some((&added.file.stored.path, None)),
                PendingChange::Deleted { path, .. }
                | PendingChange::Removed { path }
                | PendingChange::Compacted { path } => Some((path, Some(snapshot.id))),
                _ => None,
            });
            if let Some((path, seen)) = file {
                Touched::of(host)?.seen.entry(path.clone()).or_insert(seen);
            }
            let key = host.engine().next_id(Counter::Row).sql()?.to_be_bytes();
            let value = postcard::to_stdvec(&change).map_err(internal)?;
            host.transaction().put(&host.view, table.space, &key, &value).sql()?;
        }
        Ok(())
    }
}
