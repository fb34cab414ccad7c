//! How versions are laid out in the base. This is part of the data format.
//!
//! | Tree | Key | Value |
//! |---|---|---|
//! | `current(space)` | key | [`Begin`], value |
//! | `history(space)` | escaped key, begin commit | [`Begin`], [`End`], value |
//! | [`EXTENTS`] | xid | where the extent lies, and its commit |
//! | [`OUTCOMES`] | page number | one bit for each xid |

use std::ops::Bound;

use serde::{Deserialize, Serialize};
use tarn_store::{Base, KeyBounds, TreeId};

use crate::{CommandId, CommitSeq, Result, SpaceId, Stamps, Xid};

pub(crate) const EXTENTS: TreeId = TreeId(u64::MAX - 1);
pub(crate) const OUTCOMES: TreeId = TreeId(u64::MAX - 3);

pub(crate) fn current(space: SpaceId) -> TreeId {
    TreeId(space.0 * 2)
}

pub(crate) fn history(space: SpaceId) -> TreeId {
    TreeId(space.0 * 2 + 1)
}

pub(crate) fn is_history(tree: TreeId) -> bool {
    tree.0 % 2 == 1
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Begin {
    pub xid: Xid,
    pub command: CommandId,
    /// `None` in an extent, which is written before its commit. The xid then tells its fate.
    pub commit: Option<CommitSeq>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct End {
    pub xid: Xid,
    pub command: CommandId,
    pub commit: CommitSeq,
}

/// The header of a version in a history tree.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Lifespan {
    pub begin: Begin,
    pub end: End,
}

impl Lifespan {
    pub fn begin_commit(&self) -> CommitSeq {
        self.begin.commit.unwrap_or_default()
    }

    /// Returns the stamps if a snapshot at `commit` sees this version.
    pub fn visible_at(&self, commit: CommitSeq) -> Option<Stamps> {
        (self.begin_commit() <= commit && commit < self.end.commit).then_some(Stamps {
            xmin: self.begin.xid,
            xmax: self.end.xid,
            command: self.end.command,
            begin: self.begin.commit,
        })
    }
}

pub(crate) fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::to_io(value, out).expect("the engine's own types always encode to a Vec");
}

/// Returns the value at the front of `bytes`, and the rest.
pub(crate) fn decode<'a, T: Deserialize<'a>>(
    base: &Base,
    bytes: &'a [u8],
) -> Result<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes)
        .map_err(|error| base.damaged(format!("a stored value cannot be decoded: {error}")).into())
}

/// Ends an escaped key. It sorts below every continuation, so the versions of a key stay together.
const KEY_END: [u8; 2] = [0, 0];
/// Sorts above all the versions of a key, and below every longer key.
const PAST_KEY: [u8; 2] = [0, 1];

fn escape(key: &[u8], suffix: [u8; 2]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(key.len() + 16);
    for &byte in key {
        escaped.push(byte);
        if byte == 0 {
            escaped.push(0xFF);
        }
    }
    escaped.extend(suffix);
    escaped
}

pub(crate) fn history_key(key: &[u8], begin: CommitSeq) -> Vec<u8> {
    let mut escaped = escape(key, KEY_END);
    escaped.extend(begin.0.to_be_bytes());
    escaped
}

/// Replaces the contents of `key` with the key that a history key was made from.
pub(crate) fn unescape(history_key: &[u8], key: &mut Vec<u8>) {
    key.clear();
    let mut bytes = history_key.iter();
    while let Some(&byte) = bytes.next() {
        if byte == 0 && bytes.next() != Some(&0xFF) {
            break;
        }
        key.push(byte);
    }
}

/// Returns the bounds in a history tree of all the versions of the keys within `bounds`.
pub(crate) fn history_bounds((lower, upper): KeyBounds) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
    let lower = match lower {
        Bound::Included(key) => Bound::Included(escape(key, KEY_END)),
        Bound::Excluded(key) => Bound::Included(escape(key, PAST_KEY)),
        Bound::Unbounded => Bound::Unbounded,
    };
    let upper = match upper {
        Bound::Included(key) => Bound::Excluded(escape(key, PAST_KEY)),
        Bound::Excluded(key) => Bound::Excluded(escape(key, KEY_END)),
        Bound::Unbounded => Bound::Unbounded,
    };
    (lower, upper)
}

pub(crate) fn borrow_bounds(bounds: &(Bound<Vec<u8>>, Bound<Vec<u8>>)) -> KeyBounds<'_> {
    (bounds.0.as_ref().map(Vec::as_slice), bounds.1.as_ref().map(Vec::as_slice))
}
