//! What bulk queries share: threads, memory, and a folder to spill to.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use datafusion_common::{Result as DfResult, resources_datafusion_err};
use datafusion_execution::TaskContext;
use datafusion_execution::config::SessionConfig;
use datafusion_execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion_execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryPool, MemoryReservation,
};
use datafusion_execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use parking_lot::Mutex;
use tarn_mvcc::{Engine, Reservation};
use tarn_types::{Result, err};
use tokio::runtime::Runtime;

use super::stage::from_fusion;
use crate::error::file_error;
use crate::file::BATCH_ROWS;

const STACK_BYTES: usize = 8 << 20;
const MERGE_BYTES_MAX: usize = 10 << 20;

/// One thread for each core, whatever the number of databases that the process has open.
pub fn threads() -> Result<&'static Runtime> {
    static THREADS: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.thread_name("bulk").thread_stack_size(STACK_BYTES).enable_time().build()
    });
    THREADS
        .as_ref()
        .map_err(|cause| err!(INSUFFICIENT_RESOURCES, "could not start a thread: {cause}"))
}

pub struct Workspace {
    folder: PathBuf,
    /// The most that one query takes, which leaves some working memory to the others.
    query_bytes: usize,
    /// Made for the first query.
    spills: Mutex<Option<RuntimeEnv>>,
}

impl Workspace {
    /// Removes what a crash has left in the folder.
    pub fn new(data: &Path, memory: usize) -> Result<Workspace> {
        let folder = data.join("tmp");
        if folder.exists() {
            let removed = std::fs::remove_dir_all(&folder);
            removed.map_err(|cause| file_error("remove", folder.display(), &cause))?;
        }
        Ok(Workspace { folder, query_bytes: memory / 8 * 3, spills: Mutex::new(None) })
    }

    pub(super) fn task(&self, engine: &Engine, threads: usize) -> Result<Arc<TaskContext>> {
        let shared = match &mut *self.spills.lock() {
            Some(shared) => RuntimeEnvBuilder::from_runtime_env(shared),
            none => {
                let disk = DiskManagerBuilder::default()
                    .with_mode(DiskManagerMode::Directories(vec![self.folder.clone()]))
                    .with_max_temp_directory_size(u64::MAX);
                let shared = RuntimeEnvBuilder::new().with_disk_manager_builder(disk).build();
                RuntimeEnvBuilder::from_runtime_env(none.insert(shared.map_err(from_fusion)?))
            }
        };
        let claim = Mutex::new(engine.reserve("the joins, groups and sorts of a query"));
        let pool = Pool { shares: FairSpillPool::new(self.query_bytes), claim };
        let runtime = shared.with_memory_pool(Arc::new(pool)).build_arc().map_err(from_fusion)?;
        let config =
            SessionConfig::new().with_batch_size(BATCH_ROWS).with_sort_spill_reservation_bytes(
                (self.query_bytes / threads / 16).min(MERGE_BYTES_MAX),
            );
        Ok(Arc::new(TaskContext::default().with_session_config(config).with_runtime(runtime)))
    }
}

/// Shares one query's memory among its steps, and counts it against the engine's working memory.
struct Pool {
    shares: FairSpillPool,
    claim: Mutex<Reservation>,
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "working memory"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.shares.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.shares.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.shares.grow(reservation, bytes);
        // The memory is taken already. The next claim that can be refused will be.
        let _ = self.claim.lock().grow(bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.shares.shrink(reservation, bytes);
        self.claim.lock().shrink(bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> DfResult<()> {
        self.shares.try_grow(reservation, bytes)?;
        let claimed = self.claim.lock().grow(bytes);
        claimed.map_err(|cause| {
            self.shrink(reservation, bytes);
            resources_datafusion_err!("{cause}")
        })
    }

    fn reserved(&self) -> usize {
        self.shares.reserved()
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
