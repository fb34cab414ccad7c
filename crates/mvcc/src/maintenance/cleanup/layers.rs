//! Draining the layers that have expired, or whose snapshot is gone.
//!
//! Each version in such a layer is erased, unless a snapshot still sees it. Then the version moves
//! to that snapshot's layer.

use std::collections::VecDeque;

use tarn_store::Writer;

use super::step::{STEP_BYTES, next_step, remove_if};
use super::{Cleaner, CleanupMode, Retentions};
use crate::base::layer::{self, Layer, LayerId, LayerWriter};
use crate::base::layout::{self, KeyRange, Lifespan, borrow_bounds, decode, unless_damaged};
use crate::error::Result;
use crate::history::retention::{KeptFor, Retention};
use crate::ids::CommitSeq;
use crate::maintenance::state::MaintenanceState;

/// What each steady pass adds to the allowance. A layer that is too large waits until the allowance
/// has grown enough, or the whole layer has expired.
const ALLOWANCE_BYTES: u64 = 256 << 10;
const ALLOWANCE_BYTES_MAX: u64 = 64 << 20;

struct Drain {
    layer: Layer,
    retention: Retention,
    remaining: Option<KeyRange>,
}

impl Cleaner<'_> {
    pub(super) fn drain_layers(
        &self,
        state: &mut MaintenanceState,
        mode: CleanupMode,
    ) -> Result<()> {
        let allowance = &mut state.cleanup.allowance;
        *allowance = (*allowance + ALLOWANCE_BYTES).min(ALLOWANCE_BYTES_MAX);
        let mut retentions = Retentions::new(&self.versions.timeline);
        let mut drains = VecDeque::new();
        let mut abandoned = Vec::new();
        for layer in self.versions.base.read(|base| Layer::list(&self.versions.base, base, None))? {
            let retention = retentions.of(layer.space);
            if state.cleanup.damaged_layers.contains(&(layer.space, layer.id)) {
                abandoned
                    .extend((!retention.keeps(layer.first_begin, layer.last_end)).then_some(layer));
                continue;
            }
            let is_due = match layer.id {
                LayerId::Held(snapshot) => !retention.snapshots.contains(&snapshot),
                LayerId::Window(_) if layer.first_end > retention.horizon => false,
                LayerId::Window(_) if layer.last_end <= retention.horizon => true,
                LayerId::Window(_) if mode == CleanupMode::Thorough => true,
                LayerId::Window(_) => {
                    allowance.checked_sub(layer.bytes).map(|left| *allowance = left).is_some()
                }
            };
            if is_due {
                let remaining = Some(layer.id.all_places());
                drains.push_back(Drain { layer, retention: retention.clone(), remaining });
            }
        }
        for layer in abandoned {
            self.abandon(layer)?;
            state.cleanup.damaged_layers.remove(&(layer.space, layer.id));
        }
        let known_damage = state.cleanup.damaged_layers.len();
        while !drains.is_empty() {
            self.yield_to_checkpoint(state)?;
            self.versions.base.write(|writer| {
                let mut budget = STEP_BYTES;
                while let Some(drain) = drains.front_mut().filter(|_| budget > 0) {
                    if !self.drain_step(writer, drain, &mut budget)? {
                        state.cleanup.damaged_layers.insert((drain.layer.space, drain.layer.id));
                    }
                    drains.pop_front_if(|drain| drain.remaining.is_none());
                }
                self.checkpointer().save_horizons(writer)
            })?;
        }
        match state.cleanup.damaged_layers.len() > known_damage {
            true => self.drain_layers(state, mode),
            false => Ok(()),
        }
    }

    /// Takes a damaged layer that nobody needs out of the directory, so that nobody reads it.
    fn abandon(&self, Layer { space, id, .. }: Layer) -> Result<()> {
        let layers =
            self.versions.base.read(|base| Layer::list(&self.versions.base, base, Some(space)))?;
        self.versions.base.write(|writer| {
            if layers.len() == 1 {
                Layer::erase_all(writer, space)?;
            } else {
                writer.tree(layout::history(space))?.abandon(borrow_bounds(&id.all_places()))?;
                Layer::update((&self.versions.base, writer), space, id, |layer| layer.bytes = 0)?;
            }
            self.checkpointer().save_horizons(writer)
        })
    }

    /// Drains the next part of a layer. Returns false, and ends the drain, at a damaged page.
    fn drain_step(&self, writer: &Writer, drain: &mut Drain, budget: &mut usize) -> Result<bool> {
        let Drain { layer: Layer { space, id, .. }, ref retention, .. } = *drain;
        let tree = layout::history(space);
        let step =
            next_step(&self.versions.base, tree, &mut drain.remaining, budget, |_, _| Ok(()));
        let Some(step) = unless_damaged(space, step)? else { return Ok(false) };
        let mut moved = LayerWriter::new(&self.versions.base, writer, space);
        let mut key = Vec::new();
        let mut removed = 0;
        remove_if(writer, tree, &step, |place, bytes| {
            let (lifespan, value) = decode::<Lifespan>(&self.versions.base, bytes)?;
            match retention.kept_for(lifespan.begin_commit(), lifespan.end.commit) {
                Some(KeptFor::Window) => return Ok(false),
                Some(KeptFor::Snapshot(commit)) => {
                    layer::key_of(place, &mut key);
                    moved.add(LayerId::Held(commit), &key, lifespan, value);
                }
                None => {}
            }
            removed += (place.len() + bytes.len()) as u64;
            Ok(true)
        })?;
        moved.flush()?;
        Layer::update((&self.versions.base, writer), space, id, |layer| {
            layer.bytes = layer.bytes.saturating_sub(removed);
            if drain.remaining.is_none() {
                layer.first_end = layer.first_end.max(CommitSeq(retention.horizon.0 + 1));
            }
        })?;
        Ok(true)
    }
}
