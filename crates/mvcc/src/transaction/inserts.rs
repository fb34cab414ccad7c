//! Finding keys whether or not their writers have committed, for a constraint that no one key can
//! stand for.

use std::ops::{Bound, ControlFlow};

use tarn_store::Direction;

use super::Transaction;
use crate::base::layout;
use crate::error::{Error, Result};
use crate::ids::SpaceId;

impl Transaction {
    /// Returns the first key in `start..end` that exists, or may once a running transaction ends.
    /// It may also return one that is gone: [`await_newest`](Self::await_newest) tells which.
    pub fn first_possible_key(
        &self,
        space: SpaceId,
        start: &[u8],
        end: &[u8],
    ) -> Result<Option<Vec<u8>>> {
        if start >= end {
            return Ok(None);
        }
        let versions = &self.0.parts.versions;
        // A write reaches the base before it leaves memory, so this order cannot miss it.
        let mut first = versions.spaces.get(space).and_then(|space| {
            let resident = space.resident.read();
            let mut chains =
                resident.chains.range::<[u8], _>((Bound::Included(start), Bound::Excluded(end)));
            let found = chains.find(|(_, chain)| {
                let chain = chain.lock();
                chain.newest_live().is_some() || chain.other_writer(self.0.id).is_some()
            });
            found.map(|(key, _)| key.to_vec())
        });
        versions.base.despite_failures(|| {
            versions.base.read(|base| {
                for tree in [layout::pending(space), layout::current(space)] {
                    let limit = first.clone();
                    let end = limit.as_deref().unwrap_or(end);
                    if start < end && base.has_tree(tree) {
                        base.scan(
                            tree,
                            (Bound::Included(start), Bound::Excluded(end)),
                            Direction::Forward,
                            |key, _| {
                                first = Some(key.to_vec());
                                Ok::<_, Error>(ControlFlow::Break(()))
                            },
                        )?;
                    }
                }
                Ok::<_, Error>(())
            })
        })?;
        Ok(first)
    }
}
