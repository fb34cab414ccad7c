//! Erasing from the base what nobody can see: old history, dropped spaces and aborted extents.
//!
//! Every step can be repeated, so a crash anywhere only postpones the work.

use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use tarn_store::{Direction, TreeId};

use crate::checkpoint::Progress;
use crate::engine::Shared;
use crate::extent::Span;
use crate::stored::{self, Begin, Lifespan, borrow_bounds, decode};
use crate::{Change, Error, KeyRange, Result, SpaceId, View};

/// How many keys one write to the base examines, so that checkpoints can run in between.
const SWEEP_KEYS: usize = 50_000;

impl Shared {
    pub(crate) fn clean_up(self: &Arc<Self>, progress: &mut Progress) -> Result<()> {
        self.erase_dropped_spaces(progress)?;
        self.sweep_history(progress)?;
        self.sweep_extents(progress)
    }

    fn erase_dropped_spaces(self: &Arc<Self>, progress: &Progress) -> Result<()> {
        // Past the checkpoint, recovery would write to the space again.
        let horizon = self.timeline.retention().oldest().min(progress.checkpoint);
        let mut dropped = View::newest(self.clone()).scan_all(SpaceId::DROPPED);
        let mut keys = Vec::new();
        while let Some(entry) = dropped.advance()? {
            if entry.stamps.begin.is_some_and(|commit| commit <= horizon) {
                keys.extend(<[u8; 8]>::try_from(entry.key));
            }
        }
        if keys.is_empty() {
            return Ok(());
        }
        let spaces = keys.iter().map(|&key| SpaceId(u64::from_be_bytes(key)));
        self.drop_trees(spaces.flat_map(|space| [stored::current(space), stored::history(space)]))?;
        let erased = keys.iter().map(|key| Change { space: SpaceId::DROPPED, key, value: None });
        self.system_commit(&erased.collect::<Vec<_>>()).map(drop)
    }

    fn sweep_history(&self, progress: &mut Progress) -> Result<()> {
        let retention = self.timeline.retention();
        let readers = progress.history_readers.iter();
        let gone: Vec<_> =
            readers.filter(|it| !retention.snapshots.contains(it)).copied().collect();
        if gone.is_empty() {
            return Ok(());
        }
        let mut trees = self.base.read(|base| base.trees())?;
        trees.retain(|&tree| stored::is_history(tree));
        if retention.oldest() >= progress.checkpoint {
            self.drop_trees(trees.drain(..))?;
        }
        for tree in trees {
            self.sweep(progress, tree, (Bound::Unbounded, Bound::Unbounded), |bytes| {
                let (lifespan, _) = decode::<Lifespan>(&self.base, bytes)?;
                Ok(!retention.keeps(lifespan.begin_commit(), lifespan.end.commit))
            })?;
        }
        progress.history_readers.retain(|reader| !gone.contains(reader));
        Ok(())
    }

    fn sweep_extents(&self, progress: &mut Progress) -> Result<()> {
        let aborted = self.extents.aborted();
        // A commit that met a failed log counts as aborted here, yet recovery may find it.
        self.committer.check()?;
        for (xid, spans) in aborted {
            for (space, Span { first, last, owns_space }) in spans {
                let tree = stored::current(space);
                if owns_space {
                    self.drop_trees([tree])?;
                    continue;
                }
                let range = (Bound::Included(first), Bound::Included(last));
                self.sweep(progress, tree, range, |bytes| {
                    let (begin, _) = decode::<Begin>(&self.base, bytes)?;
                    Ok(begin.xid == xid && begin.commit.is_none())
                })?;
            }
            self.extents.remove(&self.base, xid)?;
        }
        Ok(())
    }

    fn drop_trees(&self, trees: impl IntoIterator<Item = TreeId>) -> Result<()> {
        let mut trees = trees.into_iter().peekable();
        if trees.peek().is_some() {
            self.base.write(|base| trees.try_for_each(|tree| base.drop_tree(tree)))?;
        }
        Ok(())
    }

    /// Removes the entries in a range that `is_garbage` picks, a part at a time.
    fn sweep(
        &self,
        progress: &mut Progress,
        tree: TreeId,
        mut range: KeyRange,
        is_garbage: impl Fn(&[u8]) -> Result<bool>,
    ) -> Result<()> {
        loop {
            self.maintenance.yield_to_checkpoint(self, progress)?;
            let (mut garbage, mut seen, mut resume) = (Vec::new(), 0, None);
            self.base.read(|base| {
                base.scan(tree, borrow_bounds(&range), Direction::Forward, |key, bytes| {
                    if seen == SWEEP_KEYS {
                        resume = Some(key.to_vec());
                        return Ok::<_, Error>(ControlFlow::Break(()));
                    }
                    seen += 1;
                    garbage.extend(is_garbage(bytes)?.then(|| key.to_vec()));
                    Ok(ControlFlow::Continue(()))
                })
            })?;
            if !garbage.is_empty() {
                self.base.write(|base| -> Result<()> {
                    let mut entries = base.tree(tree)?;
                    for key in &garbage {
                        // A new extent may have taken the key since it was read.
                        if entries.get(key, &is_garbage)?.transpose()? == Some(true) {
                            entries.remove(key)?;
                        }
                    }
                    Ok(())
                })?;
            }
            match resume {
                Some(key) => range.0 = Bound::Included(key),
                None => return Ok(()),
            }
        }
    }
}
