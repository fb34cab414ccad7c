//! Checkpoints: bringing the base up to one commit, so that chains and log before it can go.
//!
//! For each key changed since the last checkpoint, the version that the commit sees goes to
//! `current`, and the older versions that must be kept go to a layer of `history`. A checkpoint is
//! one write to the base, so a crash leaves either the old checkpoint or the new.

use std::sync::Arc;
use std::time::Instant;
use tarn_store::Seeker;

use tarn_store::Writer;

use super::fold::fold_key;
use super::state::MaintenanceState;
use crate::base::layer::{Layer, LayerId, LayerWriter};
use crate::base::layout::{self, Begin, End, HORIZONS, Lifespan, encoded, unless_damaged};
use crate::base::times;
use crate::commit::path::CommitPath;
use crate::error::{Error, Result, contain_panic};
use crate::history::retention::{KeptFor, Retention};
use crate::ids::{CommitSeq, DatabaseId, SpaceId};
use crate::version::chain::{Chain, Version};
use crate::version::space::Space;
use crate::version::store::VersionStore;
use crate::version::visibility::Visibility;

/// A full window has about this many layers. With fewer layers a checkpoint would rewrite more
/// pages, and with more a reader of the past would look in more places.
const WINDOW_LAYERS: u64 = 64;

/// For each byte of history that a checkpoint adds, clean-up may examine this many before the next
/// checkpoint. It visits a version up to twice, so it gains on the writers, who wait if need be.
const CREDIT_FACTOR: u64 = 4;

/// Picks the layers for the versions of one space that have ended.
pub(super) struct LayerChoice {
    retention: Retention,
    window_layer: LayerId,
}

impl LayerChoice {
    /// The window's versions go to the newest layer, unless that is full or has begun to expire.
    pub fn new(versions: &VersionStore, space: SpaceId, checkpoint: CommitSeq) -> Result<Self> {
        let retention = versions.timeline.retention_of(space);
        let base = &versions.base;
        let layers = base.read(|reader| Layer::list(base, reader, Some(space)))?;
        let full = versions.window(space.database_id()).bytes / WINDOW_LAYERS;
        let newest = layers.last().filter(|layer| {
            matches!(layer.id, LayerId::Window(_))
                && layer.bytes < full
                && layer.first_end > retention.horizon
        });
        let window_layer = newest.map_or(LayerId::Window(checkpoint), |layer| layer.id);
        Ok(LayerChoice { retention, window_layer })
    }

    /// Returns `None` for a version that need not be kept.
    pub fn layer_for(&self, lifespan: &Lifespan) -> Option<LayerId> {
        Some(match self.retention.kept_for(lifespan.begin_commit(), lifespan.end.commit)? {
            KeptFor::Window => self.window_layer,
            KeptFor::Snapshot(commit) => LayerId::Held(commit),
        })
    }
}

/// A checkpoint in the making.
struct Checkpoint<'a> {
    versions: &'a VersionStore,
    writer: &'a Writer,
    from: CommitSeq,
    to: CommitSeq,
    /// The base has the versions that ended by this commit. This is later than `from` if a write
    /// that reported a failure did take place.
    saved: CommitSeq,
}

#[derive(Clone, Copy)]
pub(crate) struct Checkpointer<'a> {
    pub versions: &'a VersionStore,
    pub commits: &'a CommitPath,
}

impl Checkpointer<'_> {
    /// Writes a checkpoint, and tells the writers that wait for it how it went.
    pub fn run(&self, state: &mut MaintenanceState) -> Result<()> {
        self.commits.trigger.note_started();
        let start = Instant::now();
        let chain_bytes = self.versions.memory.chain_bytes();
        let result = contain_panic(|| self.write(state));
        tracing::debug!(chain_bytes, elapsed = ?start.elapsed(), "checkpoint");
        result.as_ref().err().inspect(|error| self.commits.room.note(error));
        self.commits.trigger.note_finished(&result);
        result
    }

    /// Saves the horizons, as the last step of a write that left versions out. It must come last,
    /// since horizons move meanwhile.
    pub fn save_horizons(&self, base: &Writer) -> Result<()> {
        // A commit that met a failed log has had no effect here, yet recovery may find that it
        // named a snapshot or committed an extent.
        self.commits.group.check()?;
        let Some(horizons) = self.versions.horizons() else { return Ok(()) };
        Ok(base.tree(HORIZONS)?.put(&[], &encoded(&horizons))?)
    }

    /// Writes a checkpoint that no writer waits for, as during recovery.
    pub fn write(&self, state: &mut MaintenanceState) -> Result<()> {
        self.versions.base.despite_damage(|| self.attempt(state))
    }

    fn attempt(&self, state: &mut MaintenanceState) -> Result<()> {
        self.commits.group.check()?;
        self.versions.age_windows()?;
        // The snapshot is held to the end, so that no writer prunes the versions that are being
        // saved.
        let snapshot = self.versions.timeline.snapshot(DatabaseId::SHARED);
        let from = state.checkpoint;
        let to = snapshot.commit();
        debug_assert!(from <= to, "a checkpoint never goes back");
        if from < to {
            let commits = self.versions.timeline.lock().recent_commits.clone();
            let mut history_bytes = 0;
            self.versions.base.write(|writer| -> Result<()> {
                let saved = self.versions.checkpoint()?;
                debug_assert!((from..=to).contains(&saved));
                let checkpoint = Checkpoint { versions: self.versions, writer, from, to, saved };
                for space in self.versions.spaces.all() {
                    if space.last_change() > from && !state.cleanup.erased_early.contains(&space.id)
                    {
                        history_bytes += checkpoint.save_space(&space)?;
                    }
                }
                commits.save(writer)?;
                self.versions.extents.save_commits(writer, to)?;
                self.versions.pending.save_commits(writer, to)?;
                let oldest =
                    self.versions.horizons().map(|all| all.into_values().fold(to, CommitSeq::min));
                let recent = self.versions.timeline.lock().recent_times.up_to(to).to_vec();
                times::save(&self.versions.base, writer, &recent, oldest.unwrap_or_default())?;
                self.save_horizons(writer)?;
                Ok(writer.set_checkpoint(to.0)?)
            })?;
            state.checkpoint = to;
            state.cleanup.credit += history_bytes * CREDIT_FACTOR;
            let mut timeline = self.versions.timeline.lock();
            timeline.recent_commits.forget(&commits);
            timeline.recent_times.forget(to);
            drop(timeline);
            self.versions.extents.mark_saved(to);
            self.versions.pending.mark_saved(to);
        }
        self.versions.evict(to);
        // A log that cannot shrink has still been released.
        if self.commits.room.is_short() && self.commits.group.shrink(to).is_ok() {
            return Ok(());
        }
        self.commits.group.release(to)
    }
}

/// What the base must be told about one key.
struct Update {
    current: Option<(Begin, Arc<[u8]>)>,
    history: Vec<(LayerId, Lifespan, Arc<[u8]>)>,
}

impl Checkpoint<'_> {
    /// Returns how many bytes of history the space has gained.
    fn save_space(&self, space: &Arc<Space>) -> Result<u64> {
        let base = &self.versions.base;
        let layers = LayerChoice::new(self.versions, space.id, self.to)?;
        let pending = layout::pending(space.id);
        let has_pending = base.read(|reader| Ok::<_, Error>(reader.has_tree(pending)))?;
        let mut current = self.writer.tree(layout::current(space.id))?;
        let mut history = LayerWriter::new(base, self.writer, space.id);
        for batch in space.batches() {
            let mut puts = Vec::with_capacity(batch.len());
            let mut removals = Vec::new();
            for pinned in &batch {
                let Some(update) = self.update(&pinned.lock(), &layers) else { continue };
                if has_pending {
                    self.fold(space.id, &pinned.key, &layers, &mut history)?;
                }
                match update.current {
                    Some((begin, value)) => puts.push((&pinned.key, layout::entry(&begin, &value))),
                    None => removals.push(&pinned.key),
                }
                for (layer, lifespan, value) in update.history {
                    history.add(layer, &pinned.key, lifespan, &value);
                    history.flush_if_full()?;
                }
            }
            current.remove_sorted(&removals)?;
            current.put_sorted(puts.iter().map(|(key, entry)| (&key[..], &entry[..])))?;
        }
        history.flush()?;
        Ok(history.added_bytes())
    }

    /// Takes the writes that the checkpoint covers out of a key's pending changes. The chain stands
    /// for them, except for the versions that had ended by the last checkpoint.
    fn fold(
        &self,
        space: SpaceId,
        key: &[u8],
        layers: &LayerChoice,
        history: &mut LayerWriter,
    ) -> Result<()> {
        let tree = layout::pending(space);
        let ended = |lifespan: Lifespan, value: &[u8]| {
            let layer = layers.layer_for(&lifespan).filter(|_| lifespan.end.commit <= self.saved);
            layer.inspect(|&layer| history.add(layer, key, lifespan, value));
        };
        let folded = self.versions.base.read(|reader| {
            let fold = |entry: &[u8]| {
                let current = &mut Seeker::new(reader, layout::current(space));
                fold_key((self.versions, current), (space, key), entry, self.to, ended)
            };
            reader.get(tree, key, fold)?.transpose()
        });
        match unless_damaged(space, folded)?.flatten().map(|folded| folded.pending) {
            Some(left) if left.is_empty() => self.writer.tree(tree)?.remove(key)?,
            Some(left) => self.writer.tree(tree)?.put(key, &left)?,
            None => {}
        }
        history.flush_if_full()
    }

    fn update(&self, chain: &Chain, layers: &LayerChoice) -> Option<Update> {
        let history = |version: &Version| {
            let end = version.end.as_ref()?;
            let commit = end.xact.commit().filter(|&end| self.saved < end && end <= self.to)?;
            let end = End { xid: end.xact.xid, command: end.command, commit };
            let lifespan = Lifespan { begin: begin(version), end };
            Some((layers.layer_for(&lifespan)?, lifespan, version.value.clone()))
        };
        chain.changed_between(self.from, self.to).then(|| Update {
            current: chain
                .visible(Visibility::at(self.to))
                .map(|version| (begin(version), version.value.clone())),
            history: chain.versions().iter().filter_map(history).collect(),
        })
    }
}

fn begin(Version { begin, .. }: &Version) -> Begin {
    Begin { xid: begin.xact.xid, command: begin.command, commit: begin.xact.commit() }
}
