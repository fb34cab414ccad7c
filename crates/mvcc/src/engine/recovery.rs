//! Replaying the log on top of the last checkpoint.

use std::sync::Arc;

use tarn_store::Recovery;

use crate::base::layout::{HORIZONS, decode, unless_damaged};
use crate::clock::Time;
use crate::commit::counter::{Counter, Counters};
use crate::commit::record::{self, LoggedChange};
use crate::error::{Error, Result};
use crate::history::window::Horizons;
use crate::ids::{CommitSeq, DatabaseId, SpaceId, Xid};
use crate::parts::EngineParts;
use crate::read::view::View;
use crate::version::store::VersionStore;
use crate::xact::{WriteStamp, Xact};

pub(super) fn recover(parts: &EngineParts, mut log: Recovery) -> Result<()> {
    let mut can_checkpoint = true;
    while let Some((commit, record)) = log.next_record()? {
        replay(&parts.versions, CommitSeq(commit), &record)?;
        // The log may have been written under a larger memory budget. But opening matters more
        // than the budget: on a full disk the data can still be read.
        if can_checkpoint
            && parts.versions.memory.stalls_writers()
            && let Err(error) =
                parts.maintenance.checkpointer().write(&mut parts.maintenance.state.lock())
        {
            tracing::warn!("a checkpoint during recovery failed: {error}");
            can_checkpoint = false;
        }
    }
    parts.versions.spaces.mark_all_changed(parts.versions.timeline.newest_commit());
    let (time, _) = parts.versions.last_commit_by(Time(u64::MAX))?.unwrap_or_default();
    parts.commits.group.start(log.finish()?, parts.versions.timeline.newest_commit(), time);
    let view = View::newest(parts.reads.clone(), DatabaseId::SHARED);
    resume_counters(&view, &parts.commits.counters)?;
    resume_histories(&view, &parts.versions)?;
    drop(view);

    let mut timeline = parts.versions.timeline.lock();
    timeline.skip_to(Xid(parts.commits.counters.peek(Counter::Xid)));
    timeline.publish();
    Ok(())
}

fn replay(versions: &VersionStore, commit: CommitSeq, record: &[u8]) -> Result<()> {
    let (time, xids, changes) = record::parse(record).map_err(|error| {
        Error::Internal(format!("the log record of commit {commit} cannot be decoded: {error}"))
    })?;
    // Extents and pending changes come first, because the record may go on to change their keys.
    for &xid in &xids {
        versions.extents.inspect(xid, |xact| xact.map(|xact| xact.end(Some(commit))));
        versions.pending.replay_commit(xid, commit);
    }
    for LoggedChange { space, key, xid, command, value } in changes {
        let pinned = versions.spaces.open(space).pin(key);
        let stamp = WriteStamp { xact: Xact::ended(xid, Some(commit)), command, is_stored: false };
        let mut chain = unless_damaged(space, versions.load_chain(&pinned))?.unwrap_or_else(|| {
            // The version before is lost.
            let mut chain = pinned.lock();
            chain.loaded = true;
            chain
        });
        // A delete needs something to end, or nothing would show that the base lacks this commit. No
        // snapshot sees the stand-in.
        if value.is_none() && chain.newest_live().is_none() {
            chain.write(stamp.clone(), Some(Arc::default()));
        }
        versions.add_version(space, &mut chain, stamp, value);
        // A checkpoint during recovery writes only the spaces that are marked.
        pinned.space.mark_changed(commit);
    }
    let xacts: Vec<_> = xids.into_iter().map(|xid| Xact::ended(xid, Some(commit))).collect();
    let mut timeline = versions.timeline.lock();
    timeline.end(&xacts, Some(commit));
    timeline.recent_times.push(time, commit);
    timeline.publish();
    Ok(())
}

fn resume_counters(view: &View, counters: &Counters) -> Result<()> {
    for counter in Counter::ALL {
        let saved = view.get(SpaceId::COUNTERS, &counter.key(), |entry| {
            decode::<u64>(&view.path.versions.base, entry.value).map(|(limit, _)| limit)
        })?;
        counters.resume(counter, saved.transpose()?);
    }
    Ok(())
}

/// Loads each database's window and names. Until then, recovery has kept every version.
fn resume_histories(view: &View, versions: &VersionStore) -> Result<()> {
    let saved = versions.base.read(|base| {
        base.get(HORIZONS, &[], |bytes| Ok::<_, Error>(decode(&versions.base, bytes)?.0))
    })?;
    let saved: Horizons = saved.transpose()?.unwrap_or_default();

    let mut histories = view.histories()?;
    for (database, history) in &mut histories {
        history.horizon = history.horizon.max(saved.get(database).copied().unwrap_or_default());
        let named = view.named_snapshots(*database)?;
        history.names = named.into_iter().map(|named| (named.name, named.commit)).collect();
    }
    versions.timeline.lock().histories = Some(histories);
    Ok(())
}
