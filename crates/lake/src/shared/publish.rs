//! Making the catalog on a server, and committing to it.
//!
//! A commit is worked out against the mirror, and claims the version after the mirror's. If another
//! node has got there first, the mirror catches up and the commit is worked out again. Each commit
//! has a token. If the reply is lost, the commit is simply sent again, and finds its own claim.

use std::cell::Cell;
use std::collections::BTreeSet;

use tarn_catalog::{IntoSql, Oid, SHARED_OIDS};
use tarn_sql::lake::Host;
use tarn_types::{Result, err};
use tokio_postgres::IsolationLevel::Serializable;
use tokio_postgres::Transaction;
use uuid::Uuid;

use super::failure::ServerFailure;
use super::link::{Edit, Link};
use super::server::{self, Content, RetryPolicy};
use super::upgrade::FORMAT;
use super::{follow, lease};
use crate::catalog::intent::IntentId;
use crate::catalog::key::{self, Entries, Record};
use crate::catalog::records::{Mirror, Schema, Snapshot, SnapshotId};
use crate::catalog::store::Catalog;
use crate::error::internal;

/// The advisory lock under which a lake is made. Any number would do.
const INIT_LOCK: i64 = 0x7461_726e;

const TABLES: &str = "
    CREATE TABLE tarn_lake (id text NOT NULL, format integer NOT NULL);
    CREATE TABLE tarn_commit (version bigint PRIMARY KEY, token text NOT NULL, snapshot_id bigint UNIQUE);
    CREATE TABLE tarn_record (key bytea PRIMARY KEY, value bytea, version bigint NOT NULL);
    CREATE INDEX ON tarn_record (version);
    CREATE TABLE tarn_lease (id text PRIMARY KEY, duration interval NOT NULL, renewed timestamptz NOT NULL,
        version bigint NOT NULL, holds bytea[] NOT NULL);
    CREATE TABLE tarn_intent (location text PRIMARY KEY, lease text REFERENCES tarn_lease ON DELETE SET NULL);
    -- The nodes would not see what another program commits, so none may.
    ALTER TABLE ducklake_snapshot ADD CONSTRAINT only_tarn_writes
        FOREIGN KEY (snapshot_id) REFERENCES tarn_commit (snapshot_id)";

/// What a commit has done to the node's own catalog.
#[derive(Default)]
pub struct Journal {
    pub keys: BTreeSet<Vec<u8>>,
    pub closed: Vec<IntentId>,
}

/// One transaction on the server.
struct Publication {
    version: i64,
    token: String,
    snapshot: Option<SnapshotId>,
    entries: Entries,
    edits: Vec<Edit>,
    /// The locations of the intents that the commit closes.
    closed: Vec<String>,
}

impl Link {
    /// Makes the lake on the server. Returns false if there is a lake already.
    pub fn init(&self, host: &Host) -> Result<bool> {
        if Catalog::of(&host.newest()?).mirror()?.is_some() {
            return Ok(false);
        }
        let time = tarn_types::Value::timestamp(std::time::SystemTime::now()).as_int()?;
        let first = Snapshot { time, ..Snapshot::first() };
        let id = Uuid::new_v4();
        let entries = Entries::from([key::entry(&first)?]);
        let mut shown = entries.clone();
        shown.extend([key::entry(&Schema::main())?]);
        let edits = self.callbacks.ducklake_edits(host, None, &shown)?;
        let token = id.to_string();
        let first = Publication {
            version: 1,
            token,
            snapshot: Some(first.id),
            entries,
            edits,
            closed: Vec::new(),
        };
        let retry = RetryPolicy::Wait(host.env());
        let is_new = self.server.call(retry, async |connection| {
            if connection.content == Content::Nothing {
                let transaction = connection.client.transaction().await?;
                transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&INIT_LOCK]).await?;
                if server::find_lake(transaction.client()).await? == Content::Nothing {
                    let start = SHARED_OIDS.start;
                    let end = SHARED_OIDS.end - 1;
                    let sequence =
                        format!("CREATE SEQUENCE tarn_oid MINVALUE {start} MAXVALUE {end}");
                    transaction
                        .batch_execute(&format!(
                            "{}{TABLES}; {sequence}",
                            self.callbacks.ducklake_definitions()
                        ))
                        .await?;
                    transaction
                        .execute("INSERT INTO tarn_lake VALUES ($1, $2)", &[&first.token, &FORMAT])
                        .await?;
                    first.claim(&transaction).await?;
                    first.write(&transaction).await?;
                    return Ok(transaction.commit().await.map(|()| true)?);
                }
            }
            Ok(connection.content == Content::Lake(id))
        })?;
        self.catch_up(host, retry).map(|_| is_new)
    }

    pub fn new_oid(&self, host: &Host) -> Result<Oid> {
        let next = self.server.call(RetryPolicy::Wait(host.env()), async |connection| {
            Ok(connection
                .writable()?
                .query_one("SELECT nextval('tarn_oid')", &[])
                .await?
                .try_get::<_, i64>(0)?)
        })?;
        next.try_into().map(Oid).map_err(internal)
    }

    /// Runs the pre-commit step until the server accepts its result. After this, only the node's
    /// own log may fail. If it does, the mirror gets the commit from the server.
    pub fn commit(&self, host: &Host, step: impl Fn(&Host) -> Result<Journal>) -> Result<()> {
        let transaction = host.transaction();
        loop {
            // The engine's savepoint is enough, since the step runs no user's code.
            let savepoint = transaction.savepoint().sql()?;
            transaction.pre_commit().sql()?;
            let journal = step(&host.newest()?)?;
            let host = &host.newest()?;
            let Some(publication) = Publication::of(self, host, journal)? else { return Ok(()) };
            if self.publish(host, &publication)? {
                return Ok(());
            }
            transaction.rollback_to(savepoint);
            transaction.release(savepoint);
            host.forget_definitions();
            self.catch_up(host, RetryPolicy::Wait(host.env()))?;
            host.env().check()?;
        }
    }

    /// Commits on the server. Returns false if another commit has taken the version.
    fn publish(&self, host: &Host, publication: &Publication) -> Result<bool> {
        let is_in_doubt = Cell::new(false);
        let mirror = Catalog::of(host).mirror()?;
        let outcome = self.server.call(RetryPolicy::Wait(host.env()), async |connection| {
            connection.require_lake_of(mirror)?;
            let transaction = connection
                .writable()?
                .build_transaction()
                .isolation_level(Serializable)
                .start()
                .await?;
            let claimed = publication.claim(&transaction).await?;
            // An earlier attempt has now either committed or been rolled back.
            if let Some(token) = claimed {
                return Ok(token == publication.token);
            }
            is_in_doubt.set(false);
            publication.write(&transaction).await?;
            is_in_doubt.set(true);
            Ok(transaction.commit().await.map(|()| true)?)
        });
        outcome.map_err(|error| match is_in_doubt.get() {
            true => err!(
                TRANSACTION_RESOLUTION_UNKNOWN,
                "it is not known whether the catalog server has committed"
            )
            .with_detail(format!("The cause: {error}.")),
            false => error,
        })
    }
}

impl Publication {
    /// Collects what a commit has changed, and moves the mirror to the new version. Returns `None`
    /// if nothing has changed.
    fn of(
        link: &Link,
        host: &Host,
        Journal { keys, closed }: Journal,
    ) -> Result<Option<Publication>> {
        let before = Catalog::new(&host.view.committed(), host.database());
        let after = Catalog::of(host);
        let mut old = Entries::new();
        let mut new = Entries::new();
        for key in keys {
            old.insert(key.clone(), before.value(&key)?);
            new.insert(key.clone(), after.value(&key)?);
        }
        // Only changed records are sent. The edits come from all of them, since an unchanged record
        // is shown differently if its table has changed.
        let mut entries = new.clone();
        entries.retain(|key, value| old[key] != *value);
        if entries.is_empty() {
            return Ok(None);
        }
        follow::require_weak_isolation(host)?;
        host.require_only_lake_writes()?;
        let mirror = after.mirror()?.ok_or_else(server::no_lake)?;
        let version = mirror.version + 1;
        after.put(host.transaction(), &Mirror { version, ..mirror })?;
        let last =
            after.last_snapshot()?.filter(|snapshot| entries.contains_key(&snapshot.whole_key()));
        let closed =
            closed.into_iter().map(|intent| intent.location(&host.view.committed())?.to_json());
        Ok(Some(Publication {
            version,
            token: Uuid::new_v4().to_string(),
            snapshot: last.map(|snapshot| snapshot.id),
            edits: link.callbacks.ducklake_edits(host, Some(&old), &new)?,
            closed: closed.collect::<Result<_>>()?,
            entries,
        }))
    }

    /// Claims the version, after waiting for any other transaction that is claiming it. If the
    /// version is taken, returns the token of its commit.
    async fn claim(&self, transaction: &Transaction<'_>) -> Result<Option<String>, ServerFailure> {
        let claim = "INSERT INTO tarn_commit VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        let snapshot = self.snapshot.map(|snapshot| snapshot.0 as i64);
        if transaction.execute(claim, &[&self.version, &self.token, &snapshot]).await? == 1 {
            return Ok(None);
        }
        let holder = "SELECT token FROM tarn_commit WHERE version = $1";
        Ok(Some(transaction.query_one(holder, &[&self.version]).await?.try_get(0)?))
    }

    async fn write(&self, transaction: &Transaction<'_>) -> Result<(), ServerFailure> {
        // An intent that has lost its lease is another node's to clean up.
        let close = "DELETE FROM tarn_intent WHERE location = ANY ($1) AND lease IS NOT NULL";
        if transaction.execute(close, &[&self.closed]).await? < self.closed.len() as u64 {
            return Err(lease::lost().into());
        }
        let (keys, values): (Vec<_>, Vec<_>) = self.entries.iter().unzip();
        let put = "INSERT INTO tarn_record SELECT *, $3 FROM unnest($1::bytea[], $2::bytea[])
            ON CONFLICT (key) DO UPDATE SET value = excluded.value, version = excluded.version";
        transaction.execute(put, &[&keys, &values, &self.version]).await?;
        for Edit { statement, rows } in &self.edits {
            transaction
                .query_typed(statement, &[(rows, tokio_postgres::types::Type::TEXT)])
                .await?;
        }
        Ok(())
    }
}
