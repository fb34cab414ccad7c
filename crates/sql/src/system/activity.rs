//! The system tables that show what sessions are doing now, whatever the reader's snapshot.

use crate::exec::Request;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::atomic::Ordering::Relaxed;
use tarn_types::Type;

use foldhash::HashMap;
use tarn_bind::without_secrets;
use tarn_catalog::Oid;
use tarn_mvcc::{LockMode, LockStatus, LockTag, Pid, SpaceId, TransactionId, WaitEvent, Xid};
use tarn_types::Value::Null;
use tarn_types::{Result, Value};

use super::cluster::PG_DATABASE;
use super::roles::PG_AUTHID;
use super::routines::PG_PROC;
use super::xid_value;
use crate::cluster::{Activity, Connection, CopyProgress, TransactionStatus};

system_table!(PG_STAT_ACTIVITY: View pg_stat_activity 12226, for (connection, user, session, engine) in sessions(request) {
    datid: OID = connection.database().oid,
    datname: NAME = connection.database().name.as_str(),
    pid: INT4 = connection.backend.pid().0,
    leader_pid: INT4 = Null,
    usesysid: OID = connection.login,
    usename: NAME = user,
    application_name: TEXT = connection.settings.lock().application_name(),
    client_addr: INET = session.client.map(|client| Type::INET.parse(&client.ip().to_string(), request.context)).transpose()?,
    client_hostname: TEXT = Null,
    client_port: INT4 = session.client.map_or(-1, |client| i32::from(client.port())),
    backend_start: TIMESTAMPTZ = Value::timestamp(connection.started),
    xact_start: TIMESTAMPTZ = session.transaction_started.map(Value::timestamp),
    query_start: TIMESTAMPTZ = session.query.is_some().then(|| Value::timestamp(session.query_started)),
    state_change: TIMESTAMPTZ = Value::timestamp(session.state_changed),
    wait_event_type: TEXT = wait_event(&session, engine.wait).map(|(kind, _)| kind),
    wait_event: TEXT = wait_event(&session, engine.wait).map(|(_, event)| event),
    state: TEXT = state(&session),
    backend_xid: XID = engine.xid.map(xid_value),
    backend_xmin: XID = engine.xmin.map(xid_value),
    query_id: INT8 = Null,
    query: TEXT = &*without_secrets(session.query.as_deref().unwrap_or_default()),
    backend_type: TEXT = "client backend",
});

type ListedSession = (Arc<Connection>, String, Activity, tarn_mvcc::Activity);

fn sessions(&Request { context, .. }: &Request) -> Result<Vec<ListedSession>> {
    let roles = context.auth().roles()?;
    let authority = context.auth().authority()?;
    let observe = |connection: Arc<Connection>| {
        let mut session = connection.activity.lock().clone();
        if !authority.includes(connection.login) && !authority.includes(Oid::READ_ALL_STATS) {
            (session.client, session.query) = (None, Some("<insufficient privilege>".into()));
        }
        let user = roles.name(connection.login);
        let engine = connection.backend.activity();
        (connection, user, session, engine)
    };
    Ok(context.connection.cluster.connections().into_iter().map(observe).collect())
}

system_table!(PG_STAT_PROGRESS_COPY: View pg_stat_progress_copy 12341, for (connection, progress) in copies {
    pid: INT4 = connection.backend.pid().0,
    datid: OID = connection.database().oid,
    datname: NAME = connection.database().name.as_str(),
    relid: OID = progress.table.unwrap_or(Oid(0)),
    command: TEXT = progress.command,
    type: TEXT = progress.kind,
    bytes_processed: INT8 = progress.bytes.load(Ordering::Relaxed) as i64,
    bytes_total: INT8 = progress.bytes_total as i64,
    tuples_processed: INT8 = progress.rows() as i64,
    tuples_excluded: INT8 = progress.excluded.load(Relaxed) as i64,
    tuples_skipped: INT8 = progress.skipped.load(Relaxed) as i64,
});

fn copies(&Request { context, .. }: &Request) -> Result<Vec<(Arc<Connection>, Arc<CopyProgress>)>> {
    let running = |connection: Arc<Connection>| {
        Some((connection.clone(), connection.copy_progress.lock().upgrade()?))
    };
    Ok(context.connection.cluster.connections().into_iter().filter_map(running).collect())
}

fn state(session: &Activity) -> &'static str {
    match session.idle {
        None => "active",
        Some(TransactionStatus::Idle) => "idle",
        Some(TransactionStatus::InTransaction) => "idle in transaction",
        Some(TransactionStatus::Failed) => "idle in transaction (aborted)",
    }
}

/// Returns the type and the name of what a session waits for.
fn wait_event(session: &Activity, wait: Option<WaitEvent>) -> Option<(&'static str, &'static str)> {
    match wait {
        Some(WaitEvent::Lock(LockTag::Transaction(_))) => Some(("IPC", "SafeSnapshot")),
        Some(WaitEvent::Lock(tag)) => Some(("Lock", lock_type(tag))),
        Some(WaitEvent::Checkpoint) => Some(("IPC", "CheckpointDone")),
        Some(WaitEvent::Sleep) => Some(("Timeout", "PgSleep")),
        None => session.idle.is_some().then_some(("Client", "ClientRead")),
    }
}

fn lock_type(tag: LockTag) -> &'static str {
    match tag {
        LockTag::Xid(_) => "transactionid",
        LockTag::Transaction(_) => "virtualxid",
        LockTag::Key { .. } => "tuple",
        LockTag::Relation { .. } => "relation",
        LockTag::PreCommit
        | LockTag::CommitOrder
        | LockTag::Database(_)
        | LockTag::Role(_)
        | LockTag::Object { .. } => "object",
        LockTag::Partition { .. } => "partition",
        LockTag::Advisory { .. } => "advisory",
    }
}

system_table!(PG_LOCKS: View pg_locks 12073, for (status, target, owner) in locks {
    locktype: TEXT = lock_type(status.tag),
    database: OID = target.database,
    relation: OID = target.relation,
    page: INT4 = Null,
    tuple: INT2 = Null,
    virtualxid: TEXT = target.transaction.map(|id| virtual_xid(status.pid, id)),
    transactionid: XID = target.xid.map(xid_value),
    classid: OID = target.object.map(|(class, _, _)| class),
    objid: OID = target.object.map(|(_, id, _)| id),
    objsubid: INT2 = target.object.map(|(_, _, part)| part),
    virtualtransaction: TEXT = virtual_xid(status.pid, owner),
    pid: INT4 = status.pid.0,
    mode: TEXT = status.mode.to_string(),
    granted: BOOL = status.waiting_since.is_none(),
    fastpath: BOOL = false,
    waitstart: TIMESTAMPTZ = status.waiting_since.map(Value::timestamp),
});

/// What is locked, in the columns of `pg_locks`.
#[derive(Default)]
struct LockedObject {
    database: Option<u32>,
    relation: Option<u32>,
    transaction: Option<TransactionId>,
    xid: Option<Xid>,
    object: Option<(u32, u32, i16)>,
}

impl LockedObject {
    fn of(tag: LockTag, tables: &HashMap<SpaceId, LockTag>) -> LockedObject {
        let none = LockedObject::default();
        let object = |database, object| LockedObject {
            database: Some(database),
            object: Some(object),
            ..none
        };
        match tag {
            LockTag::Xid(xid) => LockedObject { xid: Some(xid), ..none },
            LockTag::Transaction(id) => LockedObject { transaction: Some(id), ..none },
            LockTag::Key { space, .. } => {
                tables.get(&space).map_or(none, |&table| LockedObject::of(table, tables))
            }
            LockTag::PreCommit | LockTag::CommitOrder => none,
            LockTag::Partition { database, .. } => {
                LockedObject { database: Some(database), ..none }
            }
            LockTag::Relation { database, relation } => {
                LockedObject { database: Some(database), relation: Some(relation), ..none }
            }
            LockTag::Role(oid) => object(0, (PG_AUTHID.oid.0, oid, 0)),
            LockTag::Database(oid) => object(0, (PG_DATABASE.oid.0, oid, 0)),
            LockTag::Object { database, object: oid } => object(database, (PG_PROC.oid.0, oid, 0)),
            LockTag::Advisory { database, key, is_pair } => {
                object(database, ((key >> 32) as u32, key as u32, 1 + i16::from(is_pair)))
            }
        }
    }
}

/// Returns each lock with its target and its owner's transaction, which is zero outside one.
fn locks(
    &Request { context, .. }: &Request,
) -> Result<Vec<(LockStatus, LockedObject, TransactionId)>> {
    let connection = &context.connection;
    let running: HashMap<Pid, TransactionId> = (connection.cluster.connections().iter())
        .filter_map(|other| Some((other.backend.pid(), other.backend.activity().transaction?)))
        .collect();

    // PostgreSQL has every transaction lock its virtual id. The engine saves itself that work,
    // and uses the tag only for DEFERRABLE's wait, which PostgreSQL does not show here.
    let mut statuses = connection.locks().statuses();
    statuses.retain(|status| !matches!(status.tag, LockTag::Transaction(_)));
    statuses.extend(running.iter().map(|(&pid, &id)| LockStatus {
        tag: LockTag::Transaction(id),
        pid,
        mode: LockMode::Exclusive,
        waiting_since: None,
    }));
    statuses.sort_by_key(|status| status.pid);

    let mut tables = HashMap::default();
    if statuses.iter().any(|status| matches!(status.tag, LockTag::Key { .. })) {
        let database = connection.database().oid.0;
        for table in context.catalog().newest().tables()? {
            tables.insert(table.space, LockTag::Relation { database, relation: table.oid.0 });
        }
    }
    let owner = |pid| running.get(&pid).copied().unwrap_or_default();
    Ok(statuses
        .into_iter()
        .map(|status| (status, LockedObject::of(status.tag, &tables), owner(status.pid)))
        .collect())
}

fn virtual_xid(pid: Pid, transaction: TransactionId) -> String {
    format!("{pid}/{transaction}")
}
