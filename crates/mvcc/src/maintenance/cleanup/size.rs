//! Measuring the history windows, and keeping them within their sizes.

use std::collections::BTreeMap;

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
}

/// One database's history. Only the bytes inside the window count against its size.
#[derive(Default)]
struct Contents {
    layers: Vec<Layer>,
    /// The end and the size of each dropped space.
    dropped: Vec<(CommitSeq, u64)>,
    held_bytes: u64,
}

impl Contents {
    fn window_bytes(&self) -> u64 {
        self.wholes().map(|(_, bytes)| bytes).sum()
    }

    /// For each layer and dropped space, the horizon that frees all of it, and its size.
    fn wholes(&self) -> impl Iterator<Item = (CommitSeq, u64)> {
        let layers = self.layers.iter().map(|layer| (layer.last_end, layer.bytes));
        layers.chain(self.dropped.iter().copied())
    }
}

impl Cleaner<'_> {
    pub(crate) fn usage(&self, database: DatabaseId) -> Result<Usage> {
        self.versions.age_window(database)?;
        let contents = self.contents(&self.dropped_spaces(None)?)?.remove(&database);
        let contents = contents.unwrap_or_default();
        let oldest = self.versions.timeline.lock().horizon(database);
        Ok(Usage {
            window: self.versions.window(database),
            oldest,
            oldest_time: self.versions.time_of(oldest)?,
            window_bytes: contents.window_bytes(),
            held_bytes: contents.held_bytes,
        })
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
        for &Dropped { space, begin, end, bytes } in dropped {
            let contents = databases.entry(space.database_id()).or_default();
            match horizons.get(&space.database_id()) {
                // No point sees a space that one commit has made and dropped.
                Some(&horizon) if end > horizon.max(begin) => contents.dropped.push((end, bytes)),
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
        for (database, contents) in self.contents(dropped)? {
            let window = self.versions.window(database);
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
        contents.dropped.iter().for_each(|&(end, bytes)| count(end, bytes));
        for layer in layers() {
            let tree = layout::history(layer.space);
            let mut remaining = Some(layer.id.all_places());
            while remaining.is_some() {
                self.yield_to_checkpoint(state)?;
                let step = next_step(
                    &self.versions.base,
                    tree,
                    &mut remaining,
                    &mut { STEP_BYTES },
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
