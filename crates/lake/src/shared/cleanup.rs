//! Renewing this node's lease, and removing only the files that no lease covers.

use tarn_catalog::IntoSql;
use tarn_mvcc::CommitSeq;
use tarn_sql::lake::Host;
use tarn_types::Result;

use super::lease::lost;
use super::link::Link;
use super::publish::Journal;
use super::server::RetryPolicy;
use crate::catalog::key::Record;
use crate::catalog::records::ScheduledFile;
use crate::catalog::store::Catalog;
use crate::catalog::touched::Term;
use crate::json;
use crate::storage::location::Location;
use crate::storage::removal::Leftover;

/// Ends the leases that have run out. After a restart of the server, every node has its full time
/// to come back.
const REAP: &str =
    "DELETE FROM tarn_lease WHERE greatest(renewed, pg_postmaster_start_time()) + duration < now()";

impl Link {
    pub(super) fn renew_lease(&self, host: &Host, retry: RetryPolicy) -> Result<()> {
        let catalog = Catalog::of(host);
        let Some(mirror) = catalog.mirror()?.filter(|mirror| !mirror.is_foreign) else {
            return Ok(());
        };
        let scheduled = catalog.committed::<ScheduledFile>()?;
        let mut holds = Vec::new();
        if !scheduled.is_empty() {
            let readers = host.engine().readable_commits(self.database.database_id()).sql()?;
            let held =
                scheduled.iter().filter(|(_, unlisted)| readers.may_see(CommitSeq(0), *unlisted));
            holds.extend(held.map(|(file, _)| file.whole_key()));
        }
        let renew = "UPDATE tarn_lease SET renewed = now(), duration = make_interval(secs => $2), version = $3, holds = $4 WHERE id = $1";
        let id = self.lease.id(self.lease.term());
        let seconds = self.lease.duration.as_secs_f64();
        self.execute(retry, renew, &[&id, &seconds, &mirror.version, &holds]).map(drop)
    }

    pub(super) fn give_up_lease(&self) {
        let term = self.lease.term();
        if term != Term::NONE && !self.server.is_silent() {
            let ended = self.execute(
                RetryPolicy::FailFast,
                "DELETE FROM tarn_lease WHERE id = $1",
                &[&self.lease.id(term)],
            );
            self.log_once("the lease stays until it runs out", ended.err());
        }
    }

    pub fn open_intent(&self, host: &Host, location: &Location) -> Result<()> {
        let open =
            "INSERT INTO tarn_intent SELECT $1, id FROM tarn_lease WHERE id = $2 FOR KEY SHARE
            ON CONFLICT (location) DO UPDATE SET lease = tarn_intent.lease RETURNING 1";
        let id = self.lease.id(self.lease.term());
        let opened =
            self.execute(RetryPolicy::Wait(host.env()), open, &[&location.to_json()?, &id])?;
        if opened.is_empty() { Err(lost()) } else { Ok(()) }
    }

    /// Removes the file of a transaction that has ended on this node, unless the server has
    /// committed it all the same. Returns false if the removal is still under way.
    pub fn abandon(&self, location: &Location) -> Result<bool> {
        if self.server.is_silent() {
            return Err(self.server.unreachable("it does not answer"));
        }
        let disown = "UPDATE tarn_intent SET lease = NULL WHERE location = $1 RETURNING 1";
        let listings =
            "SELECT FROM tarn_record WHERE position(convert_to($1, 'UTF8') IN value) > 0";
        // A file with no intent was either committed or cleaned up, perhaps even before it was
        // written.
        if self.execute(RetryPolicy::FailFast, disown, &[&location.to_json()?])?.is_empty()
            && !self
                .execute(RetryPolicy::FailFast, listings, &[&location.path.rsplit('/').next()])?
                .is_empty()
        {
            return Ok(true);
        }
        self.erase_abandoned(location, RetryPolicy::FailFast)
    }

    fn erase_abandoned(&self, location: &Location, retry: RetryPolicy) -> Result<bool> {
        let is_gone = self.folders.remove(location, Leftover::File)?;
        if is_gone {
            let close = "DELETE FROM tarn_intent WHERE location = $1";
            self.execute(retry, close, &[&location.to_json()?])?;
        }
        Ok(is_gone)
    }

    /// Lists the files that any node has begun to write: all, or those that have no lease.
    pub fn intents(&self, host: &Host, only_abandoned: bool) -> Result<Vec<Location>> {
        let list = "SELECT location FROM tarn_intent WHERE lease IS NULL OR NOT $1";
        let rows = self.execute(RetryPolicy::Wait(host.env()), list, &[&only_abandoned])?;
        rows.iter().map(|row| json::decode(row.get::<_, &str>(0).as_bytes())).collect()
    }

    /// Removes the files that lost nodes were writing, and returns how many there were.
    pub fn clean_up(&self, host: &Host) -> Result<usize> {
        let retry = RetryPolicy::Wait(host.env());
        self.renew_lease(&host.newest()?, retry)?;
        self.execute(retry, REAP, &[])?;
        let mut count = 0;
        for location in &self.intents(host, true)? {
            host.env().check()?;
            count += usize::from(self.erase_abandoned(location, retry)?);
        }
        Ok(count)
    }

    /// Keeps only the files that no node may be reading.
    pub fn retain_unread(&self, host: &Host, files: &mut Vec<ScheduledFile>) -> Result<()> {
        let retry = RetryPolicy::Wait(host.env());
        self.renew_lease(&host.newest()?, retry)?;
        self.execute(retry, REAP, &[])?;
        self.follow_names(host)?;
        let unread = "SELECT key FROM tarn_record WHERE key = ANY ($1) AND version <= ALL (SELECT version FROM tarn_lease)
            EXCEPT SELECT unnest(holds) FROM tarn_lease";
        let keys: Vec<_> = files.iter().map(Record::whole_key).collect();
        let rows = self.execute(retry, unread, &[&keys])?;
        let unread: foldhash::HashSet<&[u8]> = rows.iter().map(|row| row.get(0)).collect();
        files.retain(|file| unread.contains(&file.whole_key()[..]));
        Ok(())
    }

    /// Takes erased files off the schedule, whatever becomes of the caller's transaction.
    pub fn forget(&self, host: &Host, erased: &[ScheduledFile]) -> Result<()> {
        let own = self.enter(host)?;
        self.commit(&own, |own| {
            erased.iter().try_for_each(|file| Catalog::of(own).remove(own.transaction(), file))?;
            Ok(Journal { keys: erased.iter().map(Record::whole_key).collect(), closed: Vec::new() })
        })?;
        own.transaction().commit().sql().map(drop)
    }
}
