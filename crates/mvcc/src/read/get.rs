//! Reading one key: memory first, and only then the base.
//!
//! The order matters. A checkpoint writes the base before it drops anything from memory, so
//! what a reader does not find in memory is in the base that it opens afterwards.

use std::ops::{Bound, ControlFlow};

use tarn_store::{Direction, Reader};

use super::pending::{SeenPending, Sequel};
use super::view::View;
use crate::base::layer::{Layer, LayerId};
use crate::base::layout::{self, Begin, Lifespan, decode};
use crate::error::{Error, Result};
use crate::ids::{SpaceId, Xid};
use crate::version::chain::Seen;
use crate::version::visibility::{Entry, OwnedEntry, Stamps};

impl View {
    /// Passes the visible version of a key, if there is one, to `found`.
    pub fn get<T>(
        &self,
        space: SpaceId,
        key: &[u8],
        found: impl FnOnce(Entry) -> T,
    ) -> Result<Option<T>> {
        self.report_read(space, key)?;
        let mut begin = None;
        let result = self.find(space, key, |entry| {
            begin = Some(entry.stamps.begin);
            found(entry)
        })?;
        self.record_key(space, key, begin);
        Ok(result)
    }

    #[inline]
    pub(crate) fn report_read(&self, space: SpaceId, key: &[u8]) -> Result<()> {
        self.snapshot().check_covers(space)?;
        if self.serializable {
            let point = (Bound::Included(key), Bound::Included(key));
            self.path.concurrency.ssi.read(self.visibility.transaction, space, point)?;
        }
        Ok(())
    }

    fn find<T>(
        &self,
        space: SpaceId,
        key: &[u8],
        found: impl FnOnce(Entry) -> T,
    ) -> Result<Option<T>> {
        let in_memory = self.get_from_chain(space, key);
        match &in_memory {
            Some(Seen::Version(OwnedEntry { value, stamps })) => {
                return Ok(Some(found(Entry { key, value, stamps: *stamps })));
            }
            Some(Seen::Deleted) => return Ok(None),
            Some(Seen::Earlier) | None => {}
        }
        let mut found = Some(found);
        let mut result = None;
        let mut found = |value: &[u8], stamps| {
            result = found.take().map(|found| found(Entry { key, value, stamps }));
        };
        let mut read = |base: &Reader| -> Result<()> {
            if self.get_recent(base, space, key, in_memory.is_some(), &mut found)? {
                return Ok(());
            }
            for layer in self.layers(base, space)? {
                if self.get_from_layer(base, space, layer, key, &mut found)? {
                    return Ok(());
                }
            }
            // The version may be in a damaged page, from which it never reached history.
            let tree = layout::current(space);
            if in_memory.is_some() || base.has_overlay(tree) {
                base.probe(tree, key)?;
            }
            Ok(())
        };
        self.path.versions.base.despite_failures(|| self.path.versions.base.read(&mut read))?;
        Ok(result)
    }

    /// Returns `None` if the key has no loaded chain, so that the base decides.
    fn get_from_chain(&self, space: SpaceId, key: &[u8]) -> Option<Seen<OwnedEntry>> {
        let space = self.path.versions.spaces.get(space)?;
        let resident = space.resident.read();
        let chain = resident.chains.get(key)?.lock();
        chain.loaded.then(|| chain.seen(self.visibility).map(|version| chain.entry(version)))
    }

    /// Looks at a key's pending changes and at its current version. Returns whether they decide.
    /// If the key has a chain, only the versions that have ended count.
    fn get_recent(
        &self,
        base: &Reader,
        space: SpaceId,
        key: &[u8],
        has_chain: bool,
        found: &mut impl FnMut(&[u8], Stamps),
    ) -> Result<bool> {
        let pending = base.get(layout::pending(space), key, |entry| -> Result<_> {
            match self.see_pending(entry)? {
                SeenPending::Beneath(sequel) => return Ok(Some(sequel)),
                SeenPending::Version { value, stamps, has_ended } if has_ended || !has_chain => {
                    found(value, stamps);
                }
                SeenPending::Version { .. } | SeenPending::Deleted => {}
            }
            Ok(None)
        })?;
        let Some(sequel) = pending.unwrap_or(Ok(Some(Sequel::default())))? else { return Ok(true) };
        if has_chain && !sequel.has_ended {
            return Ok(false);
        }
        let visible = base.get(layout::current(space), key, |bytes| -> Result<bool> {
            let visible = self.see_current(bytes)?;
            Ok(visible.map(|(value, stamps)| found(value, sequel.apply(stamps))).is_some())
        })?;
        visible.unwrap_or(Ok(false))
    }

    pub(crate) fn get_from_layer(
        &self,
        base: &Reader,
        space: SpaceId,
        layer: LayerId,
        key: &[u8],
        found: &mut impl FnMut(&[u8], Stamps),
    ) -> Result<bool> {
        // Only the last version that began by the snapshot can be visible.
        let first = layer.place(key, Default::default());
        let last = layer.place(key, self.visibility.commit);
        let bounds = (Bound::Included(&first[..]), Bound::Included(&last[..]));
        let mut is_found = false;
        base.scan(layout::history(space), bounds, Direction::Backward, |_, bytes| {
            let visible = self.see_history(bytes)?;
            is_found = visible.map(|(value, stamps)| found(value, stamps)).is_some();
            Ok::<_, Error>(ControlFlow::Break(()))
        })?;
        Ok(is_found)
    }

    /// Returns the layers in which this view may see something, oldest first.
    pub(crate) fn layers(&self, base: &Reader, space: SpaceId) -> Result<Vec<LayerId>> {
        // Every version in history ended by the checkpoint, so no snapshot from then on sees any.
        if base.checkpoint() <= self.visibility.commit.0 {
            return Ok(Vec::new());
        }
        let layers = Layer::list(&self.path.versions.base, base, Some(space))?.into_iter();
        Ok(layers
            .filter(|layer| layer.may_be_visible_at(self.visibility.commit))
            .map(|layer| layer.id)
            .collect())
    }

    /// Applies the visibility rule to an entry of a `current` tree.
    pub(crate) fn see_current<'a>(&self, bytes: &'a [u8]) -> Result<Option<(&'a [u8], Stamps)>> {
        let (Begin { xid, command, commit }, value) = decode(&self.path.versions.base, bytes)?;
        let (visible, begin) = match commit {
            Some(commit) => (commit <= self.visibility.commit, Some(commit)),
            None => self.path.versions.extents.inspect(xid, |xact| {
                xact.map_or((false, None), |xact| {
                    (self.visibility.sees(xact, command), xact.commit())
                })
            }),
        };
        Ok(visible.then_some((value, Stamps { xmin: xid, xmax: Xid::NONE, command, begin })))
    }

    /// Applies the visibility rule to an entry of a `history` tree.
    pub(crate) fn see_history<'a>(&self, bytes: &'a [u8]) -> Result<Option<(&'a [u8], Stamps)>> {
        let (lifespan, value) = decode::<Lifespan>(&self.path.versions.base, bytes)?;
        Ok(lifespan.visible_at(self.visibility.commit).map(|stamps| (value, stamps)))
    }
}
