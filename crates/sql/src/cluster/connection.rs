//! The part of a session that its running statements, and other sessions, can reach.

use crate::cluster::CursorEntry;
use crate::cluster::Listing;
use crate::cluster::StatementEntry;
use crate::cluster::Usage;
use std::any::Any;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock, Weak};
use std::time::SystemTime;

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_catalog::{Database, IntoSql, Oid, SessionCatalog, WorkingMemory};
use tarn_mvcc::{Backend, LockMode, LockScope, LockTag, LockTimeouts, Locks, Pid, Wait};
use tarn_types::{Error, Result, Severity, err};

use super::Cluster;
use super::channels::Mailbox;
use super::progress::CopyProgress;
use crate::settings::Settings;
use crate::temp::{TempFiles, TempSpace};
use crate::transaction::{Context, LastSequenceValues, PlanCache, Work};

/// The most notices that wait in memory for their statement's end, in a session that cannot send them
/// at once. A statement may raise one for every row.
const NOTICES_MAX: usize = 10_000;

/// Sends the notices that are waiting, and takes them from the list, if it can do so now.
pub type NoticeSink = Box<dyn Fn(&mut Vec<Error>) -> Result<()> + Send + Sync>;

/// Returns the first megabyte of a statement, which is enough for a copy that is only displayed.
pub(crate) fn start_of(sql: &str) -> &str {
    &sql[..sql.floor_char_boundary(1 << 20)]
}

/// A session's shared state. Tarn's own background transactions have one too, without a session.
pub(crate) struct Connection {
    pub cluster: Cluster,
    pub backend: Arc<Backend>,
    pub catalog: SessionCatalog,
    pub plans: PlanCache,
    pub memory: WorkingMemory,
    temp: Arc<TempSpace>,
    /// The role that connected.
    pub login: Oid,

    pub started: SystemTime,
    pub settings: Mutex<Settings>,

    /// The temporary tables that may have an ON COMMIT action to carry out.
    pub on_commit: Mutex<Vec<Oid>>,
    /// Has the participant that looks after those tables join a transaction.
    pub joins_each_commit: OnceLock<fn(&Context)>,
    pub last_values: Mutex<LastSequenceValues>,
    pub activity: Mutex<Activity>,
    pub copy_progress: Mutex<Weak<CopyProgress>>,
    pub cursors: Listing<CursorEntry>,
    pub statements: Listing<StatementEntry>,
    /// The session's portals, whose type belongs to a higher layer. They hold this connection.
    pub portals: Mutex<Option<Weak<dyn Any + Send + Sync>>>,
    /// The statements and triggers that are running, outermost first.
    pub work: Mutex<Vec<Work>>,
    /// The counts that have not been handed in to the cluster yet.
    pub usage: Mutex<Usage>,
    /// The notices that have been raised but not yet sent.
    pub notices: Mutex<Vec<Error>>,
    pub on_notice: OnceLock<NoticeSink>,
    pub on_terminate: Mutex<Option<Box<dyn Fn() + Send + Sync>>>,
    /// The session whose transaction a concurrent build is waiting out, with no lock to wait on.
    pub awaited_session: Mutex<Option<Pid>>,
    /// Made by the first LISTEN.
    pub mailbox: OnceLock<Arc<Mailbox>>,
    /// How many times each session-level advisory lock has been taken.
    session_locks: Mutex<HashMap<(LockTag, LockMode), u64>>,
}

/// What `pg_stat_activity` shows, beyond what the engine knows.
#[derive(Clone)]
pub(crate) struct Activity {
    pub client: Option<SocketAddr>,
    /// The address that the client connected to.
    pub server: Option<SocketAddr>,
    pub is_encrypted: bool,
    /// The running statement, or else the last one.
    pub query: Option<Arc<str>>,
    pub query_started: SystemTime,
    pub transaction_started: Option<SystemTime>,
    /// The status in which the session waits for its client. `None` while a statement is running.
    pub idle: Option<TransactionStatus>,
    pub state_changed: SystemTime,
}

impl Connection {
    pub fn new(
        cluster: Cluster,
        backend: Arc<Backend>,
        database: Database,
        settings: Settings,
    ) -> Connection {
        backend.account().join(cluster.0.accounts.of(settings.identity().session));
        let started = SystemTime::now();
        let activity = Activity {
            client: None,
            server: None,
            is_encrypted: false,
            query: None,
            query_started: started,
            transaction_started: None,
            idle: Some(TransactionStatus::Idle),
            state_changed: started,
        };
        let engine = &cluster.0.engine;
        let definitions = cluster.definitions_of(&database);
        Connection {
            catalog: SessionCatalog::new(engine.clone(), database, backend.pid(), definitions),
            plans: PlanCache::default(),
            memory: WorkingMemory::new(engine.clone(), backend.clone()),
            temp: Arc::new(TempSpace::new(cluster.0.temp.clone())),
            cluster,
            backend,
            login: settings.identity().session,

            started,
            settings: Mutex::new(settings),

            on_commit: Mutex::default(),
            joins_each_commit: OnceLock::new(),
            last_values: Mutex::default(),
            activity: Mutex::new(activity),
            copy_progress: Mutex::default(),
            cursors: Listing::default(),
            statements: Listing::default(),
            portals: Mutex::default(),
            work: Mutex::default(),
            usage: Mutex::default(),
            notices: Mutex::default(),
            on_notice: OnceLock::new(),
            on_terminate: Mutex::default(),
            awaited_session: Mutex::default(),
            mailbox: OnceLock::new(),
            session_locks: Mutex::default(),
        }
    }

    pub fn database(&self) -> &Database {
        self.catalog.database()
    }

    /// Fails if the statement has been cancelled or has timed out.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.backend.check().sql()
    }

    pub fn temp_files(&self) -> TempFiles {
        TempFiles::new(&self.temp, self.settings.lock().temp_file_limit_bytes())
    }

    /// Puts a change of the limits on lock waits into force, in the middle of a statement.
    pub fn follow_lock_timeouts(&self) {
        let settings = self.settings.lock();
        let timeouts = LockTimeouts {
            give_up: settings.lock_timeout(),
            deadlock: settings.deadlock_timeout(),
        };
        self.backend.set_lock_timeouts(timeouts);
    }

    pub fn locks(&self) -> &Locks {
        self.cluster.0.engine.locks()
    }

    pub fn notice(&self, notice: Error) {
        self.raise(notice.with_severity(Severity::Notice));
    }

    pub fn warn(&self, warning: Error) {
        self.raise(warning.with_severity(Severity::Warning));
    }

    pub fn raise(&self, message: Error) {
        if !self.settings.lock().wants(message.severity) {
            return;
        }
        let mut notices = self.notices.lock();
        match notices.len() {
            ..NOTICES_MAX => notices.push(message),
            NOTICES_MAX => notices.push(
                err!(WARNING, "only the statement's first {NOTICES_MAX} notices were sent")
                    .with_severity(Severity::Warning),
            ),
            _ => {}
        }
        let sent = self.on_notice.get().map_or(Ok(()), |send| send(&mut notices));
        // Code that raises notices without end must not go on for a client that is lost.
        if sent.is_err_and(|error| error.severity == Severity::Fatal) {
            self.backend.terminate();
        }
    }

    pub fn terminate(&self) {
        self.backend.terminate();
        if let Some(wake) = &*self.on_terminate.lock() {
            wake();
        }
    }

    /// Takes a lock that outlives the transaction. Returns false if the lock is busy and `wait`
    /// forbids waiting.
    pub fn lock_for_session(&self, tag: LockTag, mode: LockMode, wait: Wait) -> Result<bool> {
        let granted = self.locks().lock_for_session(&self.backend, tag, mode, wait).sql()?;
        if granted {
            *self.session_locks.lock().entry((tag, mode)).or_default() += 1;
        }
        Ok(granted)
    }

    /// Undoes one [`lock_for_session`](Self::lock_for_session). Returns false if the session did
    /// not hold the lock.
    pub fn unlock_for_session(&self, tag: LockTag, mode: LockMode) -> bool {
        let mut held = self.session_locks.lock();
        let Some(count) = held.get_mut(&(tag, mode)) else { return false };
        *count -= 1;
        if *count == 0 {
            held.remove(&(tag, mode));
            self.locks().release(self.backend.pid(), LockScope::Session, [(tag, mode)]);
        }
        true
    }

    /// Returns false if the session listened to the channel already.
    pub fn listen(&self, channel: &str) -> bool {
        let mailbox = self.mailbox.get_or_init(Arc::default);
        self.cluster.0.channels.listen(self.database().oid, channel, mailbox)
    }

    pub fn unlisten(&self, channel: &str) {
        if let Some(mailbox) = self.mailbox.get() {
            self.cluster.0.channels.unlisten(self.database().oid, channel, mailbox);
        }
    }

    #[inline]
    pub fn is_listening(&self) -> bool {
        self.mailbox.get().is_some_and(|mailbox| mailbox.is_listening())
    }

    pub fn listened_channels(&self) -> Vec<String> {
        self.mailbox.get().map(|mailbox| mailbox.channels()).unwrap_or_default()
    }

    pub fn has_session_locks(&self) -> bool {
        !self.session_locks.lock().is_empty()
    }

    pub fn unlock_all_for_session(&self) {
        let held = std::mem::take(&mut *self.session_locks.lock());
        self.locks().release(self.backend.pid(), LockScope::Session, held.into_keys());
    }
}

/// Where a session stands between statements, as ReadyForQuery reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    InTransaction,
    Failed,
}
