//! Opening and closing the engine, and its calls that need no transaction.

pub(crate) mod maintenance;
mod recovery;

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::thread::JoinHandle;

use tarn_store::{Disk, Feature, Store};

use crate::backend::Backend;
use crate::base::outcome::{self, Outcome};
use crate::commit::counter::Counter;
use crate::commit::request::Change;
use crate::error::{Error, Result};
use crate::history::window::Window;
use crate::ids::{CommitSeq, DatabaseId, Pid, SpaceId, TransactionId, Xid};
use crate::lock::Locks;
use crate::memory::{Claim, Memory, Reservation, SpareMemory};
use crate::options::Options;
use crate::parts::EngineParts;
use crate::read::decoded::WatchedSpace;
use crate::read::view::View;
use crate::sync::Mutex;
use crate::transaction::Transaction;
use crate::transaction::state::Mode;
use crate::version::changes::KeyChanges;

/// An open data folder. Dropping it closes it.
pub struct Engine {
    pub(crate) parts: Arc<EngineParts>,
    background: Mutex<Option<JoinHandle<()>>>,
    next_pid: AtomicI32,
}

impl Engine {
    /// Opens a data folder, or makes one, and recovers from any crash.
    pub fn open(disk: Arc<dyn Disk>, options: &Options) -> Result<Engine> {
        let memory = Arc::new(Memory::new(options.memory).spilling_by(options.spill_bytes));
        let store_options = tarn_store::Options {
            cache_bytes: memory.cache_bytes(),
            segment_bytes: options.log_segment_bytes,
        };
        let Store { base, log } = Store::open(disk, &store_options)?;
        let parts = Arc::new(EngineParts::new(base, memory, options)?);
        recovery::recover(&parts, log)?;

        let background = options.background.then(|| {
            let parts = parts.clone();
            let thread = std::thread::Builder::new().name("tarn-checkpoint".into());
            thread.spawn(move || parts.maintenance.run())
        });
        let background = background.transpose().map_err(|error| {
            Error::Internal(format!("could not start the checkpoint thread: {error}"))
        })?;
        Ok(Engine { parts, background: Mutex::new(background), next_pid: AtomicI32::new(0) })
    }

    /// Makes a backend, which runs one transaction at a time.
    pub fn backend(&self) -> Arc<Backend> {
        let count = self.next_pid.fetch_add(1, Ordering::Relaxed);
        Arc::new(Backend::new(Pid(count.rem_euclid(i32::MAX) + 1)))
    }

    /// Keeps later backends from getting this pid, or a lower pid.
    pub fn skip_pids(&self, last: Pid) {
        self.next_pid.fetch_max(last.0, Ordering::Relaxed);
    }

    pub fn begin(&self, backend: &Arc<Backend>, mode: Mode) -> Transaction {
        Transaction::begin(self.parts.clone(), backend.clone(), mode)
    }

    /// Returns a view of all that has been committed, outside any transaction.
    pub fn view(&self) -> View {
        View::newest(self.parts.reads.clone(), DatabaseId::SHARED)
    }

    /// Commits changes at once, apart from any transaction and without an xid. The commit waits for
    /// no lock, so no running transaction may have written or locked these keys. On a full disk it
    /// may only delete.
    pub fn system_commit(&self, changes: &[Change]) -> Result<CommitSeq> {
        if changes.iter().any(|change| change.value.is_some()) {
            self.parts.maintenance.admit(None)?;
        }
        self.parts.commits.system_commit(changes)
    }

    /// Call this before a write that a build without the feature would misread. From then on, such
    /// a build refuses the folder and its backups. Only the first call touches the disk.
    pub fn require_feature(&self, feature: Feature) -> Result<()> {
        Ok(self.parts.versions.base.features().require(feature)?)
    }

    /// Fails while commits are refused, for whatever reason.
    pub fn check_health(&self) -> Result<()> {
        self.check_writable()?;
        self.parts.commits.room.check()?;
        self.parts.maintenance.check_stall()
    }

    /// Fails once the log has failed or been closed. The last commits are then in doubt.
    pub fn check_writable(&self) -> Result<()> {
        self.parts.commits.group.check()
    }

    pub fn next_id(&self, counter: Counter) -> Result<u64> {
        self.parts.commits.next_id(counter)
    }

    pub fn locks(&self) -> &Locks {
        &self.parts.concurrency.locks
    }

    /// Starts a claim on working memory. A refusal names `what`.
    pub fn reserve(&self, backend: &Backend, what: &'static str) -> Reservation {
        Reservation::new(&self.parts.versions.memory, backend.account(), Claim::Working, what)
    }

    /// Starts a claim for a value or a parse tree, which may be larger than the working memory.
    pub fn reserve_transient(&self, backend: &Backend, what: &'static str) -> Reservation {
        Reservation::new(&self.parts.versions.memory, backend.account(), Claim::Transient, what)
    }

    /// How much of the working memory is claimed.
    pub fn working_bytes(&self) -> usize {
        self.parts.versions.memory.working_bytes()
    }

    /// The working memory that nobody claims.
    pub fn spare_bytes(&self) -> usize {
        self.parts.versions.memory.spare()
    }

    /// Lets one cache live in the spare memory. `shrink` makes the cache fit in so many bytes and
    /// returns its new size. `shrink` may be called under any of the engine's locks.
    pub fn lend_spare_memory(
        &self,
        shrink: impl Fn(usize) -> usize + Send + Sync + 'static,
    ) -> SpareMemory {
        SpareMemory::new(self.parts.versions.memory.clone(), Box::new(shrink))
    }

    /// The most memory that the cache of derived values takes.
    pub fn value_cache_bytes(&self) -> usize {
        self.parts.versions.memory.value_cache_bytes()
    }

    /// Returns a commit number that moves whenever a commit changes a space, and at times when none
    /// did. A view taken after this call sees every change up to that number.
    pub fn last_change(&self, space: SpaceId) -> CommitSeq {
        self.parts.versions.spaces.open(space).last_change()
    }

    /// Makes commits record each key that they change in a space. Every writer of the space must
    /// hold the result from before its first write.
    pub fn watch(&self, space: SpaceId) -> WatchedSpace {
        let space = self.parts.versions.spaces.open(space);

        space.key_changes.get_or_init(|| KeyChanges::new(space.last_change()));
        WatchedSpace(space)
    }

    /// Returns the xid that will be assigned next.
    pub fn next_xid(&self) -> Xid {
        Xid(self.parts.commits.counters.peek(Counter::Xid))
    }

    /// Returns the writers that must end before a read-only transaction's snapshot is known safe.
    pub fn safe_snapshot_blockers(&self, reader: TransactionId) -> Vec<TransactionId> {
        self.parts.concurrency.ssi.awaited_by(reader).unwrap_or_default()
    }

    /// Returns what became of an xid, or `None` if it has not been assigned yet.
    pub fn outcome(&self, xid: Xid) -> Result<Option<Outcome>> {
        if xid >= self.next_xid() {
            return Ok(None);
        }
        let in_memory = self.parts.versions.timeline.lock().outcome(xid);
        match in_memory {
            Some(outcome) => Ok(Some(outcome)),
            None => {
                self.parts.versions.base.read(|base| outcome::saved_outcome(base, xid)).map(Some)
            }
        }
    }

    pub fn now(&self) -> crate::Time {
        self.parts.versions.clock.now()
    }

    pub fn window(&self, database: DatabaseId) -> Window {
        self.parts.versions.window(database)
    }

    /// Stops cleanly. Later commits are refused.
    pub fn close(&self) -> Result<()> {
        self.parts.commits.trigger.stop();
        if let Some(background) = self.background.lock().take() {
            // A panic on that thread has been reported already, and the log holds every commit.
            let _ = background.join();
        }
        // The checkpoint only spares the next start a replay.
        let maintenance = &self.parts.maintenance;
        let checkpointed = match self.parts.commits.room.check() {
            Ok(()) => maintenance.checkpointer().run(&mut maintenance.state.lock()),
            full => full,
        };
        match checkpointed {
            Ok(()) | Err(Error::Closed) => {}
            Err(error) => tracing::warn!("the closing checkpoint failed: {error}"),
        }
        self.parts.commits.group.close()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!("could not close the database: {error}");
        }
    }
}
