//! Folding one key: turning its committed pending writes into a current version and history.

use smallvec::SmallVec;
use tarn_store::Seeker;

use crate::base::layout::{self, Begin, End, Lifespan, decode, unless_damaged};
use crate::error::Result;
use crate::ids::{CommitSeq, SpaceId};
use crate::version::pending::{Action, PendingChange};
use crate::version::store::VersionStore;

/// What folding leaves of a key.
pub(super) struct Folded {
    /// The new entry of the `current` tree, or `Some(None)` if the key is deleted. It is `None` if no
    /// write was folded.
    pub current: Option<Option<Vec<u8>>>,
    /// The new entry of the pending tree. It is empty if no change is left.
    pub pending: Vec<u8>,
}

/// Folds the changes in `entry` that have committed by `limit`, and drops those that have aborted.
/// `current` reads the space's `current` tree. Each version that ends is passed to `ended`, oldest
/// first.
pub(super) fn fold_key(
    (versions, current): (&VersionStore, &mut Seeker),
    (space, key): (SpaceId, &[u8]),
    entry: &[u8],
    limit: CommitSeq,
    mut ended: impl FnMut(Lifespan, &[u8]),
) -> Result<Folded> {
    let mut pending = Vec::new();
    let mut writes = SmallVec::<[(End, Option<&[u8]>); 2]>::new();
    for change in versions.pending.decode(&versions.base, entry)? {
        if !change.is_foldable(limit) {
            change.encode(&mut pending);
            continue;
        }
        let PendingChange { xact, command, action } = change;
        let Some(commit) = xact.commit() else { continue };
        let stamp = End { xid: xact.xid, command, commit };
        match action {
            Action::Put(value) => writes.push((stamp, Some(value))),
            Action::Delete => writes.push((stamp, None)),
            Action::Lock(_) => {}
        }
    }
    let (Some(&(end, _)), Some(&(last, value))) = (writes.first(), writes.last()) else {
        return Ok(Folded { current: None, pending });
    };
    debug_assert!(writes.is_sorted_by_key(|(stamp, _)| stamp.commit));

    let end_current = |bytes: &[u8]| -> Result<()> {
        let (begin, value) = decode::<Begin>(&versions.base, bytes)?;
        // The entry of an aborted extent has no commit, and is no version.
        if let commit @ Some(_) = versions.commit_of(begin) {
            ended(Lifespan { begin: Begin { commit, ..begin }, end }, value);
        }
        Ok(())
    };
    // A version in a damaged page is lost, but the commits after it are not.
    let found = current.get(key, end_current).map_err(Into::into);
    unless_damaged(space, found)?.flatten().transpose()?;
    for &[(stamp, value), (end, _)] in writes.array_windows() {
        value.inspect(|value| ended(Lifespan { begin: begin_at(stamp), end }, value));
    }
    Ok(Folded { current: Some(value.map(|value| layout::entry(&begin_at(last), value))), pending })
}

fn begin_at(End { xid, command, commit }: End) -> Begin {
    Begin { xid, command, commit: Some(commit) }
}
