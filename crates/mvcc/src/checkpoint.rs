//! Checkpoints: bringing the base up to one commit, so that chains and log before it can go.
//!
//! For each key changed since the last checkpoint, the version that the commit sees goes to
//! `current`, and older ones that a snapshot still sees go to `history`. It is all one write to
//! the base, so a crash leaves either the old checkpoint or the new.

use std::collections::BTreeSet;
use std::sync::Arc;

use tarn_store::{TreeWriter, Writer};

use crate::chain::{Chain, Sight, Version};
use crate::engine::Shared;
use crate::space::Space;
use crate::stored::{self, Begin, End, Lifespan, encode};
use crate::timeline::Retention;
use crate::{CommitSeq, Result};

/// What checkpoints and clean-up know of the base. Holding it excludes any other of either.
pub(crate) struct Progress {
    pub checkpoint: CommitSeq,
    /// The snapshots for whose sake there may be history. When one goes, so can its versions.
    pub history_readers: BTreeSet<CommitSeq>,
}

/// A checkpoint in the making.
struct Checkpoint {
    from: CommitSeq,
    to: CommitSeq,
    retention: Retention,
}

impl Shared {
    pub(crate) fn write_checkpoint(&self, progress: &mut Progress) -> Result<()> {
        self.committer.check()?;
        // Held to the end, so that no writer prunes the versions that are being saved.
        let snapshot = self.timeline.snapshot();
        let (from, to) = (progress.checkpoint, snapshot.commit());
        if from < to {
            let checkpoint = Checkpoint { from, to, retention: self.timeline.retention() };
            let readers = checkpoint.retention.snapshots.iter().filter(|&&reader| reader < to);
            progress.history_readers.extend(readers);
            let commits = self.timeline.lock().recent_commits.clone();
            self.base.write(|base| -> Result<()> {
                for space in self.spaces.all().iter().filter(|space| space.last_change() > from) {
                    checkpoint.save_space(base, space)?;
                }
                commits.save(base)?;
                self.extents.save_commits(base, to)?;
                Ok(base.set_checkpoint(to.0)?)
            })?;
            progress.checkpoint = to;
            self.timeline.lock().recent_commits.forget(&commits);
            self.extents.mark_saved(to);
        }
        self.evict(to);
        self.committer.release(to)
    }

    fn evict(&self, checkpoint: CommitSeq) {
        for space in self.spaces.all() {
            for pinned in space.batches().flatten() {
                let mut chain = pinned.lock();
                chain.trim(checkpoint);
                let is_settled = chain.is_settled(checkpoint);
                drop(chain);
                if is_settled {
                    pinned.evict_if(|chain| chain.is_settled(checkpoint));
                }
            }
        }
        self.spaces.forget_empty();
    }
}

/// What the base must be told about one key.
struct Update {
    current: Option<(Begin, Arc<[u8]>)>,
    history: Vec<(Lifespan, Arc<[u8]>)>,
}

impl Checkpoint {
    fn save_space(&self, base: &Writer, space: &Arc<Space>) -> Result<()> {
        let mut current = base.tree(stored::current(space.id))?;
        let mut history: Option<TreeWriter> = None;
        for batch in space.batches() {
            let mut puts = Vec::with_capacity(batch.len());
            for pinned in &batch {
                let Some(update) = self.update(&pinned.lock()) else { continue };
                match update.current {
                    Some((begin, value)) => puts.push((&pinned.key[..], entry(&begin, &value))),
                    None => current.remove(&pinned.key)?,
                }
                for (lifespan, value) in update.history {
                    let history = match &mut history {
                        Some(history) => history,
                        None => history.insert(base.tree(stored::history(space.id))?),
                    };
                    let key = stored::history_key(&pinned.key, lifespan.begin_commit());
                    history.put(&key, &entry(&lifespan, &value))?;
                }
            }
            current.put_sorted(puts.iter().map(|(key, entry)| (*key, &entry[..])))?;
        }
        Ok(())
    }

    fn update(&self, chain: &Chain) -> Option<Update> {
        chain.changed_between(self.from, self.to).then(|| Update {
            current: chain.visible(Sight::at(self.to)).map(|it| (begin(it), it.value.clone())),
            history: chain.versions().iter().filter_map(|it| self.history(it)).collect(),
        })
    }

    fn history(&self, version: &Version) -> Option<(Lifespan, Arc<[u8]>)> {
        let end = version.end.as_ref()?;
        let commit = end.xact.commit().filter(|&end| self.from < end && end <= self.to)?;
        let end = End { xid: end.xact.xid, command: end.command, commit };
        let lifespan = Lifespan { begin: begin(version), end };
        let keep = self.retention.keeps(lifespan.begin_commit(), commit);
        keep.then(|| (lifespan, version.value.clone()))
    }
}

fn begin(Version { begin, .. }: &Version) -> Begin {
    Begin { xid: begin.xact.xid, command: begin.command, commit: begin.xact.commit() }
}

fn entry(header: &impl serde::Serialize, value: &[u8]) -> Vec<u8> {
    let mut entry = Vec::with_capacity(32 + value.len());
    encode(header, &mut entry);
    entry.extend_from_slice(value);
    entry
}
