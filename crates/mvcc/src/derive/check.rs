//! Looking at a result's inputs again, to tell whether a view sees the same versions.

use std::ops::Bound::Unbounded;
use std::sync::Arc;

use foldhash::HashSet;
use smallvec::SmallVec;
use tarn_store::Direction;

use crate::base::layout::KeyRange;
use crate::cache::inputs::{Digest, Inputs, Keys, Read, Reads, ViewIdentity};
use crate::error::Result;
use crate::ids::{CommitSeq, SpaceId};
use crate::read::view::View;
use crate::transaction::Transaction;
use crate::version::space::Space;

/// Returns whether the view sees just the versions that the inputs were made from.
pub(super) fn sees_inputs(inputs: &Inputs, transaction: &Transaction, view: &View) -> Result<bool> {
    let differs = |(catalog, last_change): &(Arc<Space>, CommitSeq)| {
        catalog.last_change() != *last_change
            || *last_change > view.visibility.commit
            || transaction.has_written(catalog.id)
    };
    if inputs.newest.iter().any(differs) {
        return Ok(false);
    }
    let spaces = inputs.spaces.iter().map(|space| space.id);
    let written = spaces.filter(|&space| transaction.has_written(space)).collect();
    let view = View { recorder: None, ..view.untracked() };
    let identity = transaction.identity(&view);
    Check { transaction, view, identity, written, passed: HashSet::default() }.passes(inputs)
}

/// One pass over a result's inputs, and over the inputs of the results that it used.
struct Check<'a> {
    transaction: &'a Transaction,
    view: View,
    identity: ViewIdentity,
    written: SmallVec<[SpaceId; 2]>,
    passed: HashSet<*const Inputs>,
}

impl Check<'_> {
    fn passes(&mut self, inputs: &Inputs) -> Result<bool> {
        let has_own = inputs.spaces.iter().any(|space| self.written.contains(&space.id));
        if let Some(passes) = inputs.recall(self.identity, has_own) {
            return Ok(passes);
        }
        if !self.passed.insert(inputs) {
            // These inputs have been met before. They passed, since the first failure ends the
            // pass.
            return Ok(true);
        }
        let passes = with_stack(|| self.look_again(inputs))?;
        inputs.learn(self.identity, has_own, passes);
        Ok(passes)
    }

    fn look_again(&mut self, inputs: &Inputs) -> Result<bool> {
        let Some(Reads { direct, derived }) = &inputs.reads else { return Ok(false) };
        for read in direct {
            self.transaction.0.backend.check()?;
            let space = inputs.spaces.iter().find(|space| space.id == read.space);
            if !space.map_or(Ok(false), |space| self.sees(read, space, inputs.at))? {
                return Ok(false);
            }
        }
        for inputs in derived {
            if !self.passes(inputs)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn sees(&self, read: &Read, space: &Space, at: CommitSeq) -> Result<bool> {
        let view = &self.view;
        let commit = self.identity.commit;
        let expected = read.digest;
        if expected.latest > commit {
            return Ok(false);
        }
        let range = match &read.keys {
            Keys::One(key) => {
                if expected.count == 1 && view.surely_sees(space, key, expected.latest, at) {
                    return Ok(true);
                }
                let begin = view.get(space.id, key, |entry| entry.stamps.begin)?;
                return Ok(view.digest(space.id, read.bounds(), begin) == Some(expected));
            }
            Keys::Range(range) => KeyRange::clone(range),
        };
        let changed = space.last_change();
        if changed <= at.min(commit) && !self.written.contains(&space.id) {
            return Ok(true);
        }
        // The space changed between the two snapshots, and a scan would only confirm that.
        if range == (Unbounded, Unbounded) && at.min(commit) < changed && changed <= at.max(commit)
        {
            return Ok(false);
        }
        let mut scan = view.scan(space.id, range, Direction::Forward);
        let mut seen = Digest::default();
        while let Some(entry) = scan.advance()? {
            self.transaction.0.backend.check()?;
            match entry.stamps.begin {
                Some(begin) if begin <= expected.latest => seen = seen.and(Digest::of(begin)),
                _ => return Ok(false),
            }
        }
        Ok(seen == expected && !view.has_own_change(space.id, read.bounds()))
    }
}

/// Runs one more level of a recursion whose depth the data decides.
pub(super) fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(1 << 20, 8 << 20, work)
}

impl Transaction {
    pub(super) fn identity(&self, view: &View) -> ViewIdentity {
        let commit = view.visibility.commit;
        let command = view.visibility.command;
        ViewIdentity {
            commit,
            transaction: self.0.id,
            command,
            changes: self.0.state.lock().changes,
        }
    }
}
