//! The lake of one data folder, as `tarn_sql` calls it.

use std::path::Path;
use std::sync::Arc;

use tarn_mvcc::{CommitSeq, Engine, View};
use tarn_sql::lake::{
    self as sql, Attribute, Change, Database, Extension, Host, LakeSpec, Options, Pieces,
    Statistics, Table, Test, Which,
};
use tarn_types::Result;

use crate::bulk::{self, Workspace};
use crate::catalog::{Catalog, SnapshotId};
use crate::changes::Changes;
use crate::file::Footers;
use crate::folders::Folders;
use crate::intent::Intents;
use crate::manifest::Manifest;
use crate::pending::{self, Touched};
use crate::scan::{Plan, RowScan};
use crate::{backup, commit, definition, export, metastore, statistics};

pub struct Lake {
    pub folders: Folders,
    pub intents: Intents,
    pub footers: Arc<Footers>,
    pub workspace: Workspace,
    /// The whole memory budget.
    pub memory: usize,
}

/// Opens the lake of a data folder, and removes what a crash has left of it.
pub fn open(
    engine: &Arc<Engine>,
    folder: &Path,
    options: &tarn_sql::Options,
) -> Result<Box<dyn sql::Lake>> {
    Extension { procedures: metastore::PROCEDURES, tables: metastore::tables() }.install();
    let (folders, intents) = (Folders::new(engine, folder)?, Intents::new(engine));
    let footers = Arc::new(Footers::new(options.memory / 32));
    let workspace = Workspace::new(folder, options.memory)?;
    let lake = Lake { folders, intents, footers, workspace, memory: options.memory };
    sql::Lake::tidy(&lake);
    Ok(Box::new(lake))
}

impl Lake {
    pub fn of(host: &Host) -> Result<&Lake> {
        host.lake()
    }
}

impl sql::Lake for Lake {
    fn specify(&self, host: &Host, table: &Table, options: &Options) -> Result<LakeSpec> {
        definition::specify(host, table, options)
    }

    fn validate(&self, table: &Table) -> Result<()> {
        definition::validate(table)
    }

    fn can_widen(&self, table: &Table, position: usize, new: &Attribute) -> Result<bool> {
        definition::can_widen(table, position, new)
    }

    fn note(&self, host: &Host, change: Change) -> Result<()> {
        match change {
            Change::Table(table) => Touched::of(host)?.tables.insert(table),
            Change::Schemas => std::mem::replace(&mut Touched::of(host)?.schemas, true),
            Change::DropDatabase(database) => {
                return self.intents.drop_database(host, &self.folders, database);
            }
        };
        Ok(())
    }

    fn commit_of(&self, host: &Host, snapshot: u64) -> Result<Option<CommitSeq>> {
        Catalog::of(host).commit_of(SnapshotId(snapshot))
    }

    fn table_at(&self, host: &Host, snapshot: u64, which: Which) -> Result<Option<Table>> {
        definition::table_at(host, SnapshotId(snapshot), which)
    }

    fn table_of_files(&self, path: &str) -> Result<Table> {
        definition::table_of_files(self, path)
    }

    fn statistics(&self, host: &Host, table: &Table) -> Result<Statistics> {
        statistics::estimate(host, table)
    }

    fn scan(
        &self,
        host: Host,
        table: &Table,
        positions: &[usize],
        tests: &[(usize, Test)],
    ) -> Result<Box<dyn sql::Scan>> {
        let plan = Plan::new(self, Manifest::read(&host, table)?, table, positions, tests)?;
        Ok(Box::new(RowScan::new(host, plan)))
    }

    fn run(&self, host: Host, query: sql::bulk::Query) -> Result<Box<dyn sql::bulk::Run>> {
        bulk::start(self, host, query)
    }

    fn change(&self, host: Host, table: Arc<Table>) -> Result<Box<dyn sql::Changes>> {
        Ok(Box::new(Changes::new(host, table)))
    }

    fn truncate(&self, host: &Host, table: &Table) -> Result<()> {
        let files = Manifest::read(host, table)?.files;
        let removals =
            files.iter().map(|listed| pending::Change::Removed { path: listed.path().to_owned() });
        pending::record(host, table, removals)
    }

    fn encoder(&self, columns: &[Attribute], options: &Options) -> Result<Box<dyn sql::Encoder>> {
        Ok(Box::new(export::Export::new(self, columns, options)?))
    }

    fn prepare_commit(&self, host: &Host) -> Result<()> {
        commit::prepare(host)
    }

    fn tidy(&self) {
        // The intent stays, so the next call tries again.
        if let Err(error) = self.intents.clean_up(&self.folders) {
            tracing::warn!("the lake's clean-up failed: {error}");
        }
    }

    fn faults(&self, host: &Host) -> Result<Vec<String>> {
        let faults = metastore::check(host)?.into_iter().filter(|fault| !fault.is_harmless());
        Ok(faults.map(|fault| fault.detail).collect())
    }

    fn backup(&self, view: &View, database: &Database) -> Result<(u64, Pieces)> {
        backup::pieces(self, view, database)
    }
}
