//! Keeping the files of a node's named snapshots while that node is stopped.
//!
//! Each commit that has a name gets a lease of its own, which lists that commit's files and never
//! runs out. The lease is taken before the name is committed, so no crash leaves a name without
//! one. The heartbeat gives up the leases whose names have gone, and takes any that are lacking.

use std::collections::BTreeSet;

use tarn_catalog::IntoSql;
use tarn_mvcc::{CommitSeq, Outcome, Point, View};
use tarn_sql::lake::Host;
use tarn_types::Result;
use uuid::Uuid;

use super::link::Link;
use super::server::{Content, RetryPolicy};
use crate::catalog::key::Key;
use crate::catalog::records::{DataFile, EndedFile, ScheduledFile};
use crate::catalog::store::Catalog;

impl Link {
    pub fn hold_for_name(&self, host: &Host, view: &View) -> Result<()> {
        if !takes_leases(host)? {
            return Ok(());
        }
        let xid = host.transaction().writing_xid().sql()?;
        let mut state = self.name_leases.lock();
        state.pending.push((view.snapshot().commit(), xid));
        state.agreed = None;
        drop(state);
        self.hold(view, RetryPolicy::Wait(host.env()))
    }

    fn hold(&self, view: &View, retry: RetryPolicy) -> Result<()> {
        let catalog = Catalog::new(&view.committed(), &self.database);
        let mut files =
            Vec::from_iter(catalog.all::<EndedFile>()?.iter().map(|file| file.stored().id));
        for DataFile { stored, deletes, .. } in catalog.all()? {
            files.extend(
                [Some(stored.id), deletes.map(|file| file.stored.id)].into_iter().flatten(),
            );
        }
        let keys =
            Vec::from_iter(files.iter().map(|file| Key::of(file.0).bytes::<ScheduledFile>()));
        let id = self.prefix(self.folders.owner()?) + &view.snapshot().commit().0.to_string();
        let take = "INSERT INTO tarn_lease VALUES ($1, '1000 years', now(), $2, $3) ON CONFLICT DO NOTHING";
        self.execute(retry, take, &[&id, &i64::MAX, &keys]).map(drop)
    }

    /// Takes the leases that the names need on the server, and gives up the others.
    pub(super) fn follow_names(&self, host: &Host) -> Result<()> {
        if !takes_leases(host)? {
            return Ok(());
        }
        let engine = host.engine();
        let mut state = self.name_leases.lock();
        // A transaction that has ended by now has its names in the view below.
        let has_ended =
            |xid| engine.outcome(xid).is_ok_and(|outcome| outcome != Some(Outcome::InProgress));
        state.pending.retain(|&(_, xid)| !has_ended(xid));
        let names = engine.view().named_snapshots(self.database.database_id()).sql()?;
        let pending = state.pending.iter().map(|&(commit, _)| commit);
        let wanted: BTreeSet<_> = names.iter().map(|named| named.commit).chain(pending).collect();
        if state.agreed.as_ref() == Some(&wanted) {
            return Ok(());
        }
        // A commit that met a failed log counts as aborted here, yet recovery may find it.
        engine.check_writable().sql()?;
        let prefix = self.prefix(self.folders.owner()?);
        let id = |commit: &CommitSeq| format!("{prefix}{}", commit.0);
        let release =
            "WITH released AS (DELETE FROM tarn_lease WHERE starts_with(id, $1) AND id <> ALL ($2))
            SELECT id FROM tarn_lease WHERE id = ANY ($2)";
        let held = self.execute(
            RetryPolicy::FailFast,
            release,
            &[&prefix, &Vec::from_iter(wanted.iter().map(id))],
        )?;
        let held: BTreeSet<String> = held.iter().map(|row| row.get(0)).collect();
        for named in names.into_iter().filter(|named| !held.contains(&id(&named.commit))) {
            let view = host.transaction().view_at(&Point::Name(named.name)).sql()?;
            self.hold(&view, RetryPolicy::FailFast)?;
        }
        state.agreed = state.pending.is_empty().then_some(wanted);
        Ok(())
    }

    /// Returns false if the server is known to have no lease for a name of this database.
    pub(super) fn may_hold_names(&self, host: &Host) -> Result<bool> {
        let mirror = Catalog::new(&host.engine().view(), &self.database).mirror()?;
        Ok(mirror.is_some_and(|mirror| !mirror.is_foreign)
            && !self.name_leases.lock().agreed.as_ref().is_some_and(BTreeSet::is_empty))
    }

    /// Gives up the leases of all the names of a database that has been dropped.
    pub(super) fn give_up_names(&self, owner: Uuid) -> Result<()> {
        let release = "DELETE FROM tarn_lease WHERE starts_with(id, $1)";
        let prefix = self.prefix(owner);
        self.server.call(RetryPolicy::FailFast, async |connection| {
            if let Content::Lake(_) = connection.content {
                connection.client.execute(release, &[&prefix]).await?;
            }
            Ok(())
        })
    }

    fn prefix(&self, owner: Uuid) -> String {
        format!("name/{owner}/{}/", self.database.oid)
    }
}

fn takes_leases(host: &Host) -> Result<bool> {
    Ok(Catalog::of(&host.newest()?).mirror()?.is_some_and(|mirror| !mirror.is_foreign))
}
