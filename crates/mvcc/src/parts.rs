//! The parts of an open engine, and how they are put together.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tarn_store::Base;

use crate::cache::Caches;
use crate::commit::path::CommitPath;
use crate::concurrency::ConcurrencyControl;
use crate::error::Result;
use crate::ids::TransactionId;
use crate::lock::Locks;
use crate::maintenance::scheduler::Maintenance;
use crate::memory::Memory;
use crate::options::Options;
use crate::read::view::ReadPath;
use crate::ssi::Ssi;
use crate::version::store::VersionStore;

/// Each part uses only the parts listed before it. Code below a transaction takes the part that it
/// needs, never this whole.
pub(crate) struct EngineParts {
    pub versions: Arc<VersionStore>,
    pub concurrency: Arc<ConcurrencyControl>,
    pub reads: Arc<ReadPath>,
    pub commits: Arc<CommitPath>,
    pub maintenance: Maintenance,
    next_transaction: AtomicU64,
}

impl EngineParts {
    pub fn new(base: Base, memory: Arc<Memory>, options: &Options) -> Result<EngineParts> {
        let versions = Arc::new(VersionStore::open(base, options.clock.clone(), memory.clone())?);
        let concurrency = Arc::new(ConcurrencyControl {
            locks: Locks::new(memory.clone()),
            ssi: Ssi::new(options.serializable_ranges),
        });
        let reads = Arc::new(ReadPath {
            versions: versions.clone(),
            concurrency: concurrency.clone(),
            caches: Caches::new(memory)?,
        });
        let commits =
            Arc::new(CommitPath::new(versions.clone(), concurrency.clone(), options.reserve_bytes));
        let maintenance = Maintenance::new(reads.clone(), commits.clone(), options.background);
        Ok(EngineParts {
            versions,
            concurrency,
            reads,
            commits,
            maintenance,
            next_transaction: AtomicU64::new(1),
        })
    }

    pub fn next_transaction_id(&self) -> TransactionId {
        TransactionId(self.next_transaction.fetch_add(1, Ordering::Relaxed))
    }
}
