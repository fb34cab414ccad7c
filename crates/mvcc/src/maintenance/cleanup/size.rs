//! Measuring the history windows, and keeping them within their sizes.

use std::collections::{BTreeMap, BTreeSet};

use super::Cleaner;
use super::dropped::Dropped;
use super::step::{STEP_BYTES, next_step};
use crate::base::layer::{Layer, LayerId};
use crate::base::layout::{self, Lifespan, decode, unless_damaged};
use crate::clock::Time;
use crate::error::Result;
use crate::history::window::Window;
use crate::ids::{CommitSeq, DatabaseId};
use crate::maintenance::state::MaintenanceState;

/// A full window gives up this fraction more than it must, so that it is not cut at every pass.
const SLACK_DIVISOR: u64 = 16;
/// The new horizon is chosen among this many commits.
const CUT_CHOICES: u64 = 4096;
/// By default, dropped spaces may take this part of the room that would be free without them.
const FREE_ROOM_DIVISOR: u64 = 4;
/// A window is measured only after a checkpoint, so one starts when the log reaches this part of it.
const CHECKPOINT_DIVISOR: u64 = 8;
const CHECKPOINT_BYTES_MIN: u64 = 2 << 20;

/// How much of a database's past is there, as of the last checkpoint.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub window: Window,
    /// Every commit from this one on can be read.
    pub oldest: CommitSeq,
    pub oldest_time: Option<Time>,
    pub window_bytes: u64,
    /// The size of what is older than the window, and stays for snapshots.
    pub held_bytes: u64,
    /// The size of the dropped spaces that have a limit of their own, and that limit.
    pub dropped_bytes: u64,
    pub dropped_limit: u64,
}

/// One database's history. Only the bytes inside the window count against its size.
#[derive(Default)]
struct Contents {
    layers: Vec<Layer>,
    /// The end and the size of each space that a rebuild has replaced.
    rebuilt: Vec<(CommitSeq, u64)>,
    /// The same for the other dropped spaces, which have a limit of their own.
    dropped: Vec<(CommitSeq, u64)>,
    held_bytes: u64,
}

impl Contents {
    fn window_bytes(&self) -> u64 {
        self.wholes().map(|(_, bytes)| bytes).sum()
    }

    fn dropped_bytes(&self) -> u64 {
        self.dropped.iter().map(|(_, bytes)| bytes).sum()
    }

    /// For each layer and rebuilt space, the horizon that frees all of it, and its size.
    fn wholes(&self) -> impl Iterator<Item = (CommitSeq, u64)> {
        let layers = self.layers.iter().map(|layer| (layer.last_end, layer.bytes));
        layers.chain(self.rebuilt.iter().copied())
    }
}

impl Cleaner<'_> {
    pub(crate) fn usage(&self, database: DatabaseId) -> Result<Usage> {
        self.versions.age_window(database)?;
        let contents = self.contents(&self.dropped_spaces(None)?)?.remove(&database);
        let contents = contents.unwrap_or_default();
        let oldest = self.versions.timeline.lock().horizon(database);
        let window = self.versions.window(database);
        Ok(Usage {
            window,
            oldest,
            oldest_time: self.versions.time_of(oldest)?,
            window_bytes: contents.window_bytes(),
            held_bytes: contents.held_bytes,
            dropped_bytes: contents.dropped_bytes(),
            dropped_limit: self.dropped_limit(window, contents.dropped_bytes()),
        })
    }

    /// Returns the limit for a database's dropped spaces, which take `bytes` now.
    pub(super) fn dropped_limit(&self, window: Window, bytes: u64) -> u64 {
        let share = || self.commits.room.measure().saturating_add(bytes) / FREE_ROOM_DIVISOR;
        window.dropped_bytes.unwrap_or_else(share)
    }

    fn contents(&self, dropped: &[Dropped]) -> Result<BTreeMap<DatabaseId, Contents>> {
        let mut databases = BTreeMap::<_, Contents>::new();
        for layer in self.versions.base.read(|base| Layer::list(&self.versions.base, base, None))? {
            let contents = databases.entry(layer.space.database_id()).or_default();
            match layer.id {
                LayerId::Window(_) => contents.layers.push(layer),
                LayerId::Held(_) => contents.held_bytes += layer.bytes,
            }
        }
        let horizons = self.versions.horizons().unwrap_or_default();
        for &Dropped { space, begin, end, bytes, has_own_limit } in dropped {
            let contents = databases.entry(space.database_id()).or_default();
            match horizons.get(&space.database_id()) {
                // No point sees a space that one commit has made and dropped.
                Some(&horizon) if end > horizon.max(begin) && !space.is_temporary() => {
                    let list =
                        if has_own_limit { &mut contents.dropped } else { &mut contents.rebuilt };
                    list.push((end, bytes));
                }
                _ => contents.held_bytes += bytes,
            }
        }
        Ok(databases)
    }

    /// Moves the horizon of each window that is too large. Returns whether any window was.
    pub(super) fn fit_windows(
        &self,
        state: &mut MaintenanceState,
        dropped: &[Dropped],
    ) -> Result<bool> {
        let mut shrunk = false;
        let all = self.contents(dropped)?;
        self.pace_checkpoints(state, all.keys().copied());
        for (database, mut contents) in all {
            let window = self.versions.window(database);
            let limit = self.dropped_limit(window, contents.dropped_bytes());
            if window.is_open() && contents.dropped_bytes() > limit {
                let excess = contents.dropped_bytes() - limit;
                contents.dropped.sort_unstable();
                let cut = first_to_free(contents.dropped.iter().copied(), excess);
                self.versions.advance_horizon(database, window, cut);
                shrunk = true;
            }
            let bytes = contents.window_bytes();
            if window.is_open() && bytes > window.bytes {
                let excess = bytes - window.bytes + window.bytes / SLACK_DIVISOR;
                self.versions.advance_horizon(
                    database,
                    window,
                    self.find_cut(state, &contents, excess)?,
                );
                shrunk = true;
            }
        }
        Ok(shrunk)
    }

    /// Keeps each checkpoint small beside the windows that it may add to.
    fn pace_checkpoints(
        &self,
        state: &MaintenanceState,
        with_history: impl Iterator<Item = DatabaseId>,
    ) {
        let spaces = self.versions.spaces.all();
        let changed = spaces.iter().filter(|space| space.last_change() > state.checkpoint);
        let databases: BTreeSet<_> =
            with_history.chain(changed.map(|space| space.id.database_id())).collect();
        let windows = databases.into_iter().map(|database| self.versions.window(database));
        let smallest = windows.filter(|window| window.is_open()).map(|window| window.bytes).min();
        let bytes = (smallest.unwrap_or(u64::MAX) / CHECKPOINT_DIVISOR).max(CHECKPOINT_BYTES_MIN);
        self.commits.trigger.limit_log(bytes);
    }

    /// Returns the earliest horizon that frees `excess` bytes.
    fn find_cut(
        &self,
        state: &mut MaintenanceState,
        contents: &Contents,
        excess: u64,
    ) -> Result<CommitSeq> {
        let mut wholes: Vec<_> = contents.wholes().collect();
        wholes.sort_unstable();
        // Counting only whole layers would cut too much, since many layers may each span the entire
        // window.
        let latest = first_to_free(wholes, excess);
        let layers = || contents.layers.iter().filter(|layer| layer.first_end <= latest);
        let earliest = layers().map(|layer| layer.first_end).min().unwrap_or(latest);
        let width = (latest.0 - earliest.0) / CUT_CHOICES + 1;

        let mut freed = BTreeMap::new();
        let mut count = |end: CommitSeq, bytes| {
            if end <= latest {
                let cut = CommitSeq(end.0.next_multiple_of(width)).min(latest);
                *freed.entry(cut).or_default() += bytes;
            }
        };
        contents.rebuilt.iter().for_each(|&(end, bytes)| count(end, bytes));
        let mut budget = 0;
        for layer in layers() {
            if layer.first_end == layer.last_end {
                count(layer.last_end, layer.bytes);
                continue;
            }
            let tree = layout::history(layer.space);
            let mut remaining = Some(layer.id.all_places());
            while remaining.is_some() {
                if budget == 0 {
                    self.yield_to_checkpoint(state)?;
                    budget = STEP_BYTES;
                }
                let step = next_step(
                    &self.versions.base,
                    tree,
                    &mut remaining,
                    &mut budget,
                    |place, bytes| {
                        let (lifespan, _) = decode::<Lifespan>(&self.versions.base, bytes)?;
                        count(lifespan.end.commit, (place.len() + bytes.len()) as u64);
                        Ok(())
                    },
                );
                if unless_damaged(layer.space, step)?.is_none() {
                    count(layer.last_end, layer.bytes);
                }
            }
        }
        Ok(first_to_free(freed, excess))
    }
}

/// Returns the first commit by which the sizes add up to `excess`, or else the last.
fn first_to_free(sizes: impl IntoIterator<Item = (CommitSeq, u64)>, excess: u64) -> CommitSeq {
    let mut cut = CommitSeq(0);
    let mut freed = 0;
    for (commit, bytes) in sizes {
        if freed < excess {
            cut = commit;
            freed += bytes;
        }
    }
    cut
}
