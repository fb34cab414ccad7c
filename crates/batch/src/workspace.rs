//! What batch queries share: threads and memory.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use datafusion_common::{Result as DfResult, resources_datafusion_err};
use datafusion_execution::TaskContext;
use datafusion_execution::config::SessionConfig;
use datafusion_execution::disk_manager::DiskManagerBuilder;
use datafusion_execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryPool, MemoryReservation,
};
use datafusion_execution::runtime_env::RuntimeEnvBuilder;
use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_mvcc::Reservation;
use tarn_sql::lake::Host;
use tarn_sql::lake::batch::Strategy;
use tarn_types::{Result, err};
use tokio::runtime::Runtime;

use crate::column::record_batch::BATCH_ROWS;
use crate::error::from_fusion;
use crate::temp::SpillFactory;

/// The name of the one memory consumer that may take more than its share.
pub const UNSPILLABLE: &str = "a hash join";
const WHAT: &str = "the joins, groups and sorts of a query";
const STACK_BYTES: usize = 8 << 20;
/// With less memory, a thread's share has no room for a few batches, and cannot even spill.
const THREAD_BYTES_MIN: usize = 12 << 20;
const MERGE_BYTES_MAX: usize = 10 << 20;
/// Small batches are joined up to this size before they are sorted.
const RUN_BYTES_MAX: usize = 1 << 20;
/// A merge of spilled runs needs room for several batches of wide rows.
const BYTES_PER_BATCH_ROW: usize = 8 << 10;
const BATCH_ROWS_MIN: usize = 128;

/// Returns the engine's threads: one for each core, however many data folders the process has open.
pub fn threads() -> Result<&'static Runtime> {
    static THREADS: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.thread_name("batch").thread_stack_size(STACK_BYTES).enable_all().build()
    });
    THREADS
        .as_ref()
        .map_err(|cause| err!(INSUFFICIENT_RESOURCES, "could not start a thread: {cause}"))
}

pub struct Workspace {
    /// The most memory that one query takes, which leaves some working memory to the others.
    query_bytes: usize,
}

impl Workspace {
    pub fn new(memory: usize) -> Workspace {
        Workspace { query_bytes: memory / 8 * 3 }
    }

    /// Returns how many threads work on one query.
    pub fn parallelism(&self) -> Result<usize> {
        let cores = threads()?.metrics().num_workers();
        Ok(cores.min((self.query_bytes / THREAD_BYTES_MIN).max(2)))
    }

    /// Returns the context of one query. Each operator that can spill gets one of `shares` equal
    /// shares of its memory.
    pub fn task(&self, host: &Host, shares: usize, strategy: Strategy) -> Result<Arc<TaskContext>> {
        let files = Arc::new(SpillFactory(host.temp_files()));
        let disk = DiskManagerBuilder::default().with_temp_file_factory(files.clone());
        let share = self.query_bytes / shares;
        let progress = Arc::new(Progress::default());
        let pool = QueryMemory {
            fair: FairSpillPool::new(self.query_bytes),
            share,
            step_bytes: Mutex::default(),
            claims: Mutex::new(Claims {
                working: host.transaction().reserve(WHAT),
                overdraft: host.reserve_transient(WHAT),
            }),
            progress: progress.clone(),
        };
        let runtime = RuntimeEnvBuilder::new().with_disk_manager_builder(disk);
        let runtime = runtime.with_memory_pool(Arc::new(pool)).build_arc().map_err(from_fusion)?;
        let rows_max = if strategy == Strategy::SmallBatches { BATCH_ROWS_MIN } else { BATCH_ROWS };
        let config = SessionConfig::new()
            .with_extension(files)
            .with_extension(progress)
            .with_batch_size((share / BYTES_PER_BATCH_ROW).clamp(BATCH_ROWS_MIN, rows_max))
            .with_sort_spill_reservation_bytes((share / 16).min(MERGE_BYTES_MAX))
            // A sort counts the strings of such a run once for each batch that it makes of it.
            .with_sort_in_place_threshold_bytes((share / 64).min(RUN_BYTES_MAX));
        Ok(Arc::new(TaskContext::default().with_session_config(config).with_runtime(runtime)))
    }
}

/// Whether a query has sent rows. Until then it can start again with less memory.
#[derive(Default)]
struct Progress(AtomicBool);

/// Lets a query draw on the overdraft from now on, since it is too late to start again.
pub fn note_rows_sent(task: &TaskContext) {
    if let Some(progress) = task.session_config().get_extension::<Progress>() {
        progress.0.store(true, Relaxed);
    }
}

/// Shares one query's memory among its operators, and counts it against the working memory of all
/// sessions.
struct QueryMemory {
    fair: FairSpillPool,
    /// The most that one consumer may take. A merge of spilled runs takes all that it can get,
    /// which would starve the other sorts.
    share: usize,
    step_bytes: Mutex<HashMap<usize, usize>>,
    claims: Mutex<Claims>,
    progress: Arc<Progress>,
}

struct Claims {
    working: Reservation,
    overdraft: Reservation,
}

impl Claims {
    /// Claims all of `bytes` or nothing, and returns which.
    fn try_grow(&mut self, bytes: usize, may_overdraw: bool) -> bool {
        let grow = |claim: &mut Reservation| claim.grow(bytes).inspect_err(|_| claim.shrink(bytes));
        grow(&mut self.working).is_ok() || (may_overdraw && grow(&mut self.overdraft).is_ok())
    }

    fn shrink(&mut self, bytes: usize) {
        self.working.shrink(bytes.saturating_sub(self.overdraft.bytes()));
        self.overdraft.shrink(bytes);
    }
}

impl QueryMemory {
    /// Adds to a consumer's count of bytes, and returns the new count.
    fn count(&self, reservation: &MemoryReservation, bytes: isize) -> usize {
        let mut steps = self.step_bytes.lock();
        let held = steps.entry(reservation.consumer().id()).or_default();
        *held = held.saturating_add_signed(bytes);
        *held
    }
}

impl MemoryPool for QueryMemory {
    fn name(&self) -> &str {
        "working memory"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.fair.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.fair.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.fair.grow(reservation, bytes);
        self.count(reservation, bytes as isize);
        // The memory has been taken already, so a refusal is ignored. The next claim that can be
        // refused will fail instead.
        let _ = self.claims.lock().working.grow(bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.fair.shrink(reservation, bytes);
        self.count(reservation, -(bytes as isize));
        self.claims.lock().shrink(bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> DfResult<()> {
        let has_sent = self.progress.0.load(Relaxed);
        let must_grow = has_sent && !reservation.consumer().can_spill();
        if must_grow {
            self.fair.grow(reservation, bytes);
        } else {
            self.fair.try_grow(reservation, bytes)?;
        }
        let name = reservation.consumer().name();
        let held = self.count(reservation, bytes as isize);
        if (held <= self.share || name == UNSPILLABLE || must_grow)
            && self.claims.lock().try_grow(bytes, has_sent)
        {
            return Ok(());
        }
        self.fair.shrink(reservation, bytes);
        self.count(reservation, -(bytes as isize));
        Err(resources_datafusion_err!("no working memory for {name}"))
    }

    fn reserved(&self) -> usize {
        self.fair.reserved()
    }
}

impl fmt::Display for QueryMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl fmt::Debug for QueryMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
