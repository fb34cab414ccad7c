//! Opening and closing a data folder.

use std::path::Path;
use std::sync::Arc;

use tarn_catalog::{IntoSql, create_first_database};
use tarn_mvcc::{Engine, OsDisk};
use tarn_types::{Result, SqlState, bail};

use super::auto_analyze;
use crate::cluster::{Cluster, Options, Periodic};
use crate::ddl;
use crate::temp::TempFolder;

impl Cluster {
    /// Opens a data folder, or makes one, and recovers from any crash.
    pub fn open(folder: &Path, options: &Options) -> Result<Cluster> {
        if options.memory < Options::MEMORY_MIN {
            let least = Options::MEMORY_MIN >> 20;
            bail!(INVALID_PARAMETER_VALUE, "the memory budget must be at least {least}MB");
        }
        let disk = Arc::new(OsDisk::open(folder).sql()?);
        let settings = tarn_mvcc::Options { memory: options.memory, ..Default::default() };
        let engine = Arc::new(Engine::open(disk, &settings).sql()?);
        create_first_database(&engine, options.password.as_deref())?;
        let lake = options.lake.map(|open| open(&engine, folder, options)).transpose()?;
        let cluster =
            Cluster::new(engine, TempFolder::open(folder)?, lake, options.workers.is_some());
        cluster.set_fact("data_directory", folder.display());
        cluster.set_fact("shared_buffers", format_args!("{}kB", options.memory >> 10));
        ddl::drop_leftovers(&cluster)?;
        ddl::upgrade_indexes(&cluster)?;
        cluster.0.lake.iter().for_each(|lake| lake.start(cluster.weak_cluster()));
        auto_analyze::start(&cluster, auto_analyze::INTERVAL)?;
        super::lake_upkeep::start(&cluster)?;
        Ok(cluster)
    }

    /// Ends the threads that work now and then. Each keeps the folder open during its round.
    pub fn stop_periodic_work(&self) {
        let threads = std::mem::take(&mut *self.0.periodic.lock());
        threads.into_iter().for_each(Periodic::stop);
    }

    /// Checkpoints and marks the clean stop. Later commits are refused.
    pub fn close(&self) -> Result<()> {
        self.stop_periodic_work();
        self.0.lake.iter().for_each(|lake| lake.stop());
        // On a full disk the sequences only skip some values.
        let settled = self.0.sequences.settle_all(&self.0.engine);
        let settled = settled
            .or_else(|error| if error.code == SqlState::DISK_FULL { Ok(()) } else { Err(error) });
        self.0.engine.close().sql().and(settled)
    }
}
