//! Bringing a node's mirror, and its SQL catalog, up to the catalog server.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tarn_catalog::{Access, IntoSql, MAIN_SCHEMA, Oid};
use tarn_mvcc::{Feature, Isolation};
use tarn_sql::lake::{Host, Urgency};
use tarn_types::{Error, Result, SqlState, err};
use tokio_postgres::types::Type;

use super::failure::ServerFailure;
use super::link::Link;
use super::server::{Connection, Content, RetryPolicy};
use super::{foreign, lease};
use crate::catalog::key::{Entries, Record};
use crate::catalog::records::{Mirror, Registered, Schema, SharedFolder, TableHistory};
use crate::catalog::store::Catalog;
use crate::catalog::touched::{Pin, Term, Touched};
use crate::error::lost_race;
use crate::json;

/// What the server has that a mirror lacks.
struct MirrorUpdate {
    mirror: Mirror,
    /// The records that have changed. For a foreign lake, these are all the records.
    entries: Entries,
}

impl Link {
    /// Readies the lake for a command.
    pub fn follow(&self, host: &Host, urgency: Urgency) -> Result<()> {
        let is_needed = urgency == Urgency::Needed;
        if is_needed {
            require_weak_isolation(host)?;
        }
        let is_repeatable = host.isolation() > Isolation::ReadCommitted;
        let is_fixed = is_repeatable && host.transaction().has_snapshot();
        let term = match is_needed && !is_fixed {
            true => Ok(self.catch_up(host, RetryPolicy::Wait(host.env()))?),
            false if self.server.is_silent() => Err(self.server.unreachable("it does not answer")),
            false => self.catch_up(host, RetryPolicy::FailFast),
        };
        let snapshot = Catalog::of(&host.newest()?)
            .last_snapshot()?
            .map(|snapshot| snapshot.id)
            .unwrap_or_default();
        let mut touched = Touched::of(host)?;
        // A snapshot that is taken now may lack what other nodes have committed.
        if term.is_ok() || (is_repeatable && !is_fixed) {
            touched.pin.get_or_insert_with(|| term.map(|term| Pin { snapshot, term }));
        }
        touched.pin.clone().filter(|_| is_needed).map_or(Ok(()), |pin| self.require_lease(pin?))
    }

    pub fn require_lease(&self, pin: Pin) -> Result<()> {
        if pin.term == self.lease.term() || pin.term == Term::NONE {
            Ok(())
        } else {
            Err(lease::lost())
        }
    }

    /// Brings the mirror up to date. Returns the term of the lease that was held before the server
    /// was read.
    pub fn catch_up(&self, host: &Host, retry: RetryPolicy) -> Result<Term> {
        loop {
            let known = Catalog::of(&host.newest()?).mirror()?;
            let (term, update) =
                self.server.call(retry, async |connection| self.ask(connection, known).await)?;
            if update.is_none() && !(known.is_some() && self.backlog.exists()) {
                return Ok(term);
            }
            if self.apply(&self.enter(host)?, known, update)? {
                return Ok(term);
            }
        }
    }

    async fn ask(
        &self,
        connection: &mut Connection,
        known: Option<Mirror>,
    ) -> Result<(Term, Option<MirrorUpdate>), ServerFailure> {
        connection.require_lake_of(known)?;
        let lake = match connection.content {
            Content::Nothing => return Ok((Term::NONE, None)),
            Content::ForeignLake(lake) => {
                let update = foreign::read(&mut connection.client, lake, known).await?;
                return Ok((
                    Term::NONE,
                    update.map(|(mirror, entries)| MirrorUpdate { mirror, entries }),
                ));
            }
            Content::Lake(lake) => lake,
        };
        let client = &connection.client;
        let seen = known.map_or(0, |mirror| mirror.version);
        let (term, newest) = loop {
            let term = self.lease.term();
            let probe = "SELECT (SELECT max(version) FROM tarn_commit), EXISTS (SELECT FROM tarn_lease WHERE id = $1)";
            let rows = client.query_typed(probe, &[(&self.lease.id(term), Type::TEXT)]).await?;
            match rows[0].try_get(1)? {
                true => break (term, rows[0].try_get::<_, i64>(0)?),
                false => self.lease.take_after(term, client).await?,
            }
        };
        if newest < seen {
            let message = "the catalog server has lost commits that this node has seen";
            return Err(err!(DATA_CORRUPTED, "{message}")
                .with_hint("Define the connection in a new database.")
                .into());
        }
        if newest == seen {
            return Ok((term, None));
        }
        // The result is consistent: one statement sees whole commits, and the newest commit is the
        // last to have written some record.
        let rows = client
            .query("SELECT key, value, version FROM tarn_record WHERE version > $1", &[&seen])
            .await?;
        let mut entries = Entries::new();
        let mut version = newest;
        for row in rows {
            entries.insert(row.try_get(0)?, row.try_get(1)?);
            version = version.max(row.try_get(2)?);
        }
        let mirror = Mirror { lake, version, is_foreign: false, snapshots: 0, edition: 0 };
        Ok((term, Some(MirrorUpdate { mirror, entries })))
    }

    /// Commits an update in a transaction of its own. Returns false if the server must be asked
    /// again.
    fn apply(
        &self,
        own: &Host,
        known: Option<Mirror>,
        update: Option<MirrorUpdate>,
    ) -> Result<bool> {
        own.transaction().pre_commit().sql()?;
        own.limit_lock_waits(Duration::from_millis(1));
        let own = &own.newest()?;
        let mut ended = Vec::new();
        let catalog = Catalog::of(own);
        let transaction = own.transaction();
        let mut has_definitions = self.backlog.exists();
        if let Some(MirrorUpdate { mirror, mut entries }) = update {
            let now = catalog.mirror()?;
            if now != known {
                return Ok(now.is_some_and(|now| now == mirror || now.version > mirror.version));
            }
            if mirror.is_foreign {
                catalog.keys()?.into_iter().for_each(|key| _ = entries.entry(key).or_default());
            }
            for (key, mut value) in entries {
                let old = catalog.value(&key)?;
                match (key[0], &old, &mut value) {
                    (_, old, value) if old == value => continue,
                    (<Registered<SharedFolder>>::KIND, old, Some(value)) => {
                        keep_grants(old.as_deref(), value)?
                    }
                    (Schema::KIND, Some(old), _) => ended.push(json::decode::<Schema>(old)?),
                    _ => {}
                }
                has_definitions |= [Schema::KIND, TableHistory::KIND].contains(&key[0]);
                catalog.set(transaction, &key, value.as_deref()).map_err(|error| {
                    match error.code {
                        SqlState::LOCK_NOT_AVAILABLE => lost_race("A storage or a shared folder"),
                        _ => error,
                    }
                })?;
            }
            catalog.put(transaction, &mirror)?;
        }
        let mut complete = None;
        if has_definitions {
            let attempt = self.backlog.attempts.fetch_add(1, SeqCst) + 1;
            let left = mirror_definitions(own, &catalog, ended)?;
            complete = left.is_empty().then_some(attempt);
            self.log_once(
                "a table is out of date",
                left.into_iter().find(|error| error.code != SqlState::LOCK_NOT_AVAILABLE),
            );
        }
        transaction.commit().sql()?;
        // This must follow the commit. Otherwise a statement could skip catching up, yet not see
        // these definitions.
        if let Some(attempt) = complete {
            self.backlog.last_complete.fetch_max(attempt, SeqCst);
        }
        Ok(true)
    }
}

pub(super) fn require_weak_isolation(host: &Host) -> Result<()> {
    if host.isolation() < Isolation::Serializable {
        return Ok(());
    }
    Err(err!(
        FEATURE_NOT_SUPPORTED,
        "lake tables cannot be used at Serializable when the lake has a separate catalog server"
    )
    .with_hint("Use REPEATABLE READ, which reads one snapshot of the whole lake."))
}

/// Keeps this node's grants in a shared folder's new record, since roles are each node's own.
fn keep_grants(old: Option<&[u8]>, value: &mut Vec<u8>) -> Result<()> {
    let mut folder: Registered<SharedFolder> = json::decode(value)?;
    let old = old.map(json::decode::<Registered<SharedFolder>>).transpose()?;
    folder.entry.access = old.map_or(Access::of(Oid::METASTORE_ADMIN), |old| old.entry.access);
    *value = json::encode(&folder)?;
    Ok(())
}

fn mirror_definitions(own: &Host, catalog: &Catalog, changed: Vec<Schema>) -> Result<Vec<Error>> {
    let schemas = catalog.schemas()?;
    let mut tables = Vec::new();
    for history in catalog.all::<TableHistory>()? {
        let schema =
            history.name().and_then(|name| schemas.iter().find(|schema| schema.id == name.schema));
        tables.extend(schema.map(|schema| schema.name.clone()).zip(history.definition));
    }
    if tables.iter().flat_map(|(_, table)| &table.lake).any(|spec| !spec.field_ids.is_empty()) {
        own.engine().require_feature(Feature::COLUMN_ORDER).sql()?;
    }
    let live_names = |all: Vec<Schema>| {
        all.into_iter()
            .filter(|schema| schema.life.end.is_none() && schema.name != MAIN_SCHEMA)
            .map(|schema| schema.name)
    };
    let live: Vec<_> = live_names(schemas).collect();
    let ended: Vec<_> = live_names(changed).filter(|name| !live.contains(name)).collect();
    own.mirror((&live, &ended), &tables)
}
