//! The lake as `tarn_sql` calls it.

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use tarn_catalog::{
    Attribute, CatalogChange, Database, FileRequest, LakeOptions, LakeSpec, Oid, Relation,
    Statistics, TableLookup,
};
use tarn_mvcc::{CommitSeq, Engine, View};
use tarn_sql::lake::batch::{Query, Run};
use tarn_sql::lake::{Extension, Host, Pieces, Test, Urgency, WeakCluster};
use tarn_sql::{Cluster, lake as sql};
use tarn_types::{Result, Value};

use crate::catalog::key::Entries;
use crate::catalog::records::SnapshotId;
use crate::catalog::store::Catalog;
use crate::catalog::touched::Touched;
use crate::catalog::{column_types, definition, names, options, writable};
use crate::files::listing::{self, Listing};
use crate::files::transfer::{Download, Export};
use crate::lake::Lake;
use crate::metastore::procedures::{PROCEDURES, SECRET_PROCEDURES};
use crate::metastore::tables::{self, edits};
use crate::network::wait;
use crate::read::statistics;
use crate::shared::link::{Callbacks, Edit};
use crate::upkeep::{backup, check, history_size};
use crate::write::changes::TableChanges;
use crate::write::copy_to::CopyEncoder;
use crate::write::{bulk, commit};

/// Opens the lake of a data folder, and removes what a crash has left of it.
pub fn open(
    engine: &Arc<Engine>,
    folder: &Path,
    options: &tarn_sql::Options,
) -> Result<Box<dyn sql::Lake>> {
    let procedures = [("metastore", PROCEDURES), ("duckdb", SECRET_PROCEDURES)];
    Extension { procedures, tables: tables::all() }.install();
    let lake = Lake::new(engine, folder, options, &LinkCallbacks)?;
    sql::Lake::tidy(&lake);
    Ok(Box::new(lake))
}

/// Runs fragments of queries for any server that has the secret, until the process ends.
pub fn serve_as_worker(cluster: Cluster, listener: TcpListener, secret: &str) -> Result<()> {
    tarn_batch::serve_as_worker(cluster, listener, secret, |host| Ok(&Lake::of(host)?.batch))
}

impl sql::Lake for Lake {
    fn new_oid(&self, host: &Host) -> Result<Oid> {
        writable::require_own(host)?;
        self.links.new_oid(host)
    }

    fn specify(&self, host: &Host, table: &Relation, options: &LakeOptions) -> Result<LakeSpec> {
        options::specify(&self.folders, host, table, options)
    }

    fn validate(&self, table: &Relation) -> Result<()> {
        definition::validate(table)
    }

    fn admit_names(&self, host: &Host, old: Option<&Relation>, new: &Relation) -> Result<()> {
        names::admit(host, old, new)
    }

    fn admit_default(&self, table: &Relation, position: usize, value: Value) -> Result<()> {
        definition::admit_default(table, position, value)
    }

    fn can_widen(&self, table: &Relation, position: usize, new: &Attribute) -> Result<bool> {
        definition::can_widen(table, position, new)
    }

    fn note(&self, host: &Host, change: CatalogChange) -> Result<()> {
        match change {
            CatalogChange::Table(table) => {
                column_types::require_feature(host, table)?;
                Touched::of(host)?.note_table(table)
            }
            CatalogChange::Schemas => Touched::of(host).map(|mut touched| touched.schemas = true),
            CatalogChange::SchemaName(name) => names::admit_renamed_schema(host, name),
            CatalogChange::NamedSnapshot(view) => {
                self.links.of_host(host).map_or(Ok(()), |link| link.hold_for_name(host, view))
            }
            CatalogChange::DropDatabase(database) => {
                self.writer.intents.drop_database(host, database)
            }
        }
    }

    fn commit_of(&self, host: &Host, snapshot: u64) -> Result<Option<CommitSeq>> {
        self.links.of_host(host).map_or(Ok(()), |link| link.follow(host, Urgency::Needed))?;
        let catalog = Catalog::of(&host.newest()?);
        // One commit of a node can mirror several lake snapshots, so it stands for none of them.
        let is_mirrored = catalog.mirror()?.is_some();
        Ok(catalog.commit_of(SnapshotId(snapshot))?.filter(|_| !is_mirrored))
    }

    fn table_at(&self, host: &Host, snapshot: u64, which: TableLookup) -> Result<Option<Relation>> {
        definition::table_at(host, SnapshotId(snapshot), which)
    }

    fn table_of_files(&self, host: &Host, request: &FileRequest) -> Result<Relation> {
        listing::table(&self.reader, host, request)
    }

    fn open_file(&self, host: Host, uri: &str) -> Result<Box<dyn sql::InputFile>> {
        Ok(Box::new(Download::open(host, self.folders.find(uri)?)?))
    }

    fn create_file(&self, host: Host, uri: &str) -> Result<Box<dyn sql::OutputFile>> {
        Ok(Box::new(Export::create(host, uri, self.folders.find(uri)?)?))
    }

    fn is_empty_folder(&self, host: &Host, uri: &str) -> Result<bool> {
        Ok(wait(host.env(), self.folders.find(uri)?.list())?.is_empty())
    }

    fn statistics(&self, host: &Host, table: &Relation) -> Result<Statistics> {
        statistics::estimate(host, table)
    }

    fn bytes(&self, host: &Host, table: &Relation) -> Result<u64> {
        self.reader.bytes(host, table)
    }

    fn scan(
        &self,
        host: Host,
        table: &Relation,
        positions: &[usize],
        tests: &[(usize, Test)],
    ) -> Result<Box<dyn sql::Scan>> {
        if let Some(listing) = Listing::of(table) {
            return listing.scan(table, positions, tests)?.rows(&self.reader, host);
        }
        let plan = self.reader.plan(&host, table, positions, tests)?;
        Ok(Box::new(self.reader.rows(host, plan)))
    }

    fn run(&self, host: Host, query: Query) -> Result<Box<dyn Run>> {
        self.batch.start(host, query)
    }

    fn change(&self, host: Host, table: Arc<Relation>) -> Result<Box<dyn sql::Changes>> {
        Ok(Box::new(TableChanges::new(self.writer.clone(), host, table)))
    }

    fn load_files(
        &self,
        host: &Host,
        table: &Relation,
        source: &sql::FileColumns,
    ) -> Result<Option<u64>> {
        bulk::load(&self.writer, host, table, source)
    }

    fn truncate(&self, host: &Host, table: &Relation) -> Result<()> {
        self.writer.truncate(host, table)
    }

    fn encoder(
        &self,
        columns: &[Attribute],
        options: &LakeOptions,
    ) -> Result<Box<dyn sql::Encoder>> {
        Ok(Box::new(CopyEncoder::new(columns, options, self.writer.memory)?))
    }

    fn prepare_commit(&self, host: &Host) -> Result<()> {
        commit::prepare(&self.writer, host)
    }

    fn tidy(&self) {
        // The intent stays, so the next call tries again.
        if let Err(error) = self.writer.intents.clean_up() {
            tracing::warn!("the lake's clean-up failed: {error}");
        }
    }

    fn faults(&self, host: &Host) -> Result<Vec<String>> {
        let faults = check::faults(host)?.into_iter().filter(|fault| !fault.is_harmless());
        Ok(faults.map(|fault| fault.detail).collect())
    }

    fn is_shared(&self, database: Oid) -> bool {
        self.links.of(database).is_some()
    }

    fn follow(&self, host: &Host, urgency: Urgency) -> Result<()> {
        self.links.of_host(host).map_or(Ok(()), |link| link.follow(host, urgency))
    }

    fn start(&self, cluster: WeakCluster) {
        self.links.start(&cluster);
    }

    fn stop(&self) {
        self.links.stop();
    }

    fn backup(&self, host: Host, named: &[View], database: &Database) -> Result<(u64, Pieces)> {
        backup::pieces(host, named, database)
    }

    fn history_bytes(&self, view: &View, database: &Database) -> Result<u64> {
        history_size::history_bytes(self, view, database)
    }
}

struct LinkCallbacks;

impl Callbacks for LinkCallbacks {
    fn ducklake_definitions(&self) -> String {
        edits::definitions()
    }

    fn ducklake_edits(
        &self,
        host: &Host,
        old: Option<&Entries>,
        new: &Entries,
    ) -> Result<Vec<Edit>> {
        edits::between(host, old, new)
    }

    fn clean_up(&self, host: &Host) -> Result<()> {
        Lake::of(host)?.writer.intents.clean_up().map(drop)
    }
}
