//! Extents: inserts that go to the base before their commit, so that a load of any size fits in
//! memory and is written once.
//!
//! An entry of an extent names its xid in place of a commit, and the table of extents says what
//! became of that xid. The entries are synced before the log record that commits them. The entries
//! of an xid that never commits are invisible, and clean-up sweeps them away.

use std::collections::BTreeMap;
use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tarn_store::{Base, Direction, Writer};

use crate::base::layout::{EXTENTS, decode, encoded};
use crate::error::{Error, Result};
use crate::ids::{CommitSeq, SpaceId, Xid};
use crate::sync::RwLock;
use crate::xact::Xact;

/// The stored form of an extent. This is part of the data format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StoredExtent {
    commit: Option<CommitSeq>,
    /// Where to sweep if there is no commit.
    spans: BTreeMap<SpaceId, Span>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Span {
    pub first: Vec<u8>,
    pub last: Vec<u8>,
    /// Whether the extent's xact made the space, so that the whole space shares the extent's fate.
    pub owns_space: bool,
}

struct Extent {
    xact: Arc<Xact>,
    saved: StoredExtent,
}

pub(crate) struct Extents(RwLock<BTreeMap<Xid, Extent>>);

impl Extents {
    /// Reads the table of extents. An extent with no commit counts as aborted until the log says
    /// otherwise.
    pub fn open(base: &Base) -> Result<Extents> {
        let mut extents = BTreeMap::new();
        let everything = (Bound::Unbounded, Bound::Unbounded);
        base.read(|reader| {
            reader.scan(EXTENTS, everything, Direction::Forward, |key, bytes| {
                let xid = decode(base, key)?.0;
                let saved = decode::<StoredExtent>(base, bytes)?.0;
                extents.insert(xid, Extent { xact: Xact::ended(xid, saved.commit), saved });
                Ok::<_, Error>(ControlFlow::Continue(()))
            })
        })?;
        Ok(Extents(RwLock::new(extents)))
    }

    /// Passes on the xact of an extent, or `None` if the extent has been swept away.
    pub fn inspect<T>(&self, xid: Xid, inspect: impl FnOnce(Option<&Arc<Xact>>) -> T) -> T {
        inspect(self.0.read().get(&xid).map(|extent| &extent.xact))
    }

    /// Writes down the commits up to `checkpoint`, whose log records are about to go.
    pub fn save_commits(&self, base: &Writer, checkpoint: CommitSeq) -> Result<()> {
        for (&xid, Extent { xact, saved }) in self.0.read().iter() {
            if saved.commit.is_none() && xact.commit().is_some_and(|commit| commit <= checkpoint) {
                StoredExtent { commit: xact.commit(), spans: BTreeMap::new() }.save(base, xid)?;
            }
        }
        Ok(())
    }

    pub fn mark_saved(&self, checkpoint: CommitSeq) {
        for Extent { xact, saved } in self.0.write().values_mut() {
            if xact.commit().is_some_and(|commit| commit <= checkpoint) {
                *saved = StoredExtent { commit: xact.commit(), spans: BTreeMap::new() };
            }
        }
    }

    pub fn aborted(&self) -> Vec<(Xid, BTreeMap<SpaceId, Span>)> {
        let extents = self.0.read();
        let aborted = extents.iter().filter(|(_, extent)| extent.xact.is_aborted());
        aborted.map(|(&xid, extent)| (xid, extent.saved.spans.clone())).collect()
    }

    /// Forgets an extent that has been swept away.
    pub fn remove(&self, base: &Base, xid: Xid) -> Result<()> {
        debug_assert!(self.inspect(xid, |xact| xact.is_some_and(|xact| xact.is_aborted())));
        base.write(|base| base.tree(EXTENTS)?.remove(&encoded(&xid)))?;
        self.0.write().remove(&xid);
        Ok(())
    }

    /// Widens the extent of `xact`, or starts it.
    pub fn widen(
        &self,
        xact: &Arc<Xact>,
        spans: impl Iterator<Item = (SpaceId, Span)>,
    ) -> StoredExtent {
        debug_assert!(xact.is_running(), "an extent is written before its commit");
        let mut extents = self.0.write();
        let new = || Extent { xact: xact.clone(), saved: StoredExtent::default() };
        let saved = &mut extents.entry(xact.xid).or_insert_with(new).saved;
        for (space, mut span) in spans {
            if let Some(Span { first, last, .. }) = saved.spans.remove(&space) {
                span.first = span.first.min(first);
                span.last = span.last.max(last);
            }
            saved.spans.insert(space, span);
        }
        saved.clone()
    }
}

impl StoredExtent {
    pub fn save(&self, writer: &Writer, xid: Xid) -> Result<()> {
        Ok(writer.tree(EXTENTS)?.put(&encoded(&xid), &encoded(self))?)
    }
}
