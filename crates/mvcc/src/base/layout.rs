//! How versions are laid out in the base. This is part of the data format.
//!
//! | Tree | Key | Value |
//! |---|---|---|
//! | `current(space)` | key | [`Begin`], value |
//! | `history(space)` | layer, escaped key, begin commit | [`Begin`], [`End`], value |
//! | `pending(space)` | key | the changes that were spilled before their commits |
//! | [`LAYERS`] | space, layer | the commits that the layer matters to, and its size |
//! | [`HORIZONS`] | empty | each database's oldest readable commit |
//! | [`TIMES`] | time, commit | the times of the commits that follow |
//! | [`EXTENTS`] | xid | where the extent lies, and its commit |
//! | [`PENDING_XIDS`] | xid | its commit, and where its pending changes lie |
//! | [`OUTCOMES`] | page number | one bit for each xid |

use std::ops::Bound;

use serde::{Deserialize, Serialize};
use tarn_store::{Base, KeyBounds, TreeId};

use crate::error::{Error, Result};
use crate::ids::{CommandId, CommitSeq, SpaceId, Xid};

pub type KeyRange = (Bound<Vec<u8>>, Bound<Vec<u8>>);

pub(crate) const EXTENTS: TreeId = TreeId(u64::MAX - 1);
pub(crate) const OUTCOMES: TreeId = TreeId(u64::MAX - 3);
pub(crate) const LAYERS: TreeId = TreeId(u64::MAX - 5);
pub(crate) const HORIZONS: TreeId = TreeId(u64::MAX - 7);
pub(crate) const TIMES: TreeId = TreeId(u64::MAX - 9);
pub(crate) const PENDING_XIDS: TreeId = TreeId(u64::MAX - 11);
/// Marks the id of a pending tree. The other trees of a space lack this bit.
const PENDING_BIT: u64 = 1 << 63;

/// redb takes entries of up to 3 GiB, and history doubles a key at worst.
const VALUE_BYTES_MAX: usize = 2_000_000_000;
/// Small enough that a branch page can hold several keys.
const KEY_BYTES_MAX: usize = 64 << 20;

/// Fails for a key or a value that is too large for a checkpoint to write.
pub fn check_size(key: &[u8], value: Option<&[u8]>) -> Result<()> {
    let check = |what, bytes, limit_bytes| match bytes > limit_bytes {
        true => Err(Error::TooLarge { what, bytes, limit_bytes }),
        false => Ok(()),
    };
    check("key", key.len(), KEY_BYTES_MAX)?;
    check("row or object", value.map_or(0, <[u8]>::len), VALUE_BYTES_MAX)
}

/// Fails for a key's list of pending changes that is too large to write.
pub(crate) fn check_pending_size(entry: &[u8]) -> Result<()> {
    let bytes = entry.len();
    let limit_bytes = VALUE_BYTES_MAX / 2 * 3;
    match bytes > limit_bytes {
        true => {
            Err(Error::TooLarge { what: "a row with its earlier versions", bytes, limit_bytes })
        }
        false => Ok(()),
    }
}

pub(crate) fn space_of(tree: TreeId) -> Option<SpaceId> {
    (tree < PENDING_XIDS).then_some(SpaceId((tree.0 & !PENDING_BIT) / 2))
}

pub(crate) fn pending(space: SpaceId) -> TreeId {
    TreeId(PENDING_BIT | current(space).0)
}

pub(crate) fn current(space: SpaceId) -> TreeId {
    TreeId(space.0 * 2)
}

pub(crate) fn history(space: SpaceId) -> TreeId {
    TreeId(space.0 * 2 + 1)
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
}

pub(crate) fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::to_io(value, out).expect("the engine's own types always encode to a Vec");
}

pub(crate) fn encoded(value: &impl Serialize) -> Vec<u8> {
    entry(value, &[])
}

/// Returns a version in its stored form.
pub(crate) fn entry(header: &impl Serialize, value: &[u8]) -> Vec<u8> {
    let mut entry = Vec::with_capacity(32 + value.len());
    encode(header, &mut entry);
    entry.extend_from_slice(value);
    entry
}

/// Returns the value at the front of `bytes`, and the rest.
pub(crate) fn decode<'a, T: Deserialize<'a>>(
    base: &Base,
    bytes: &'a [u8],
) -> Result<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes)
        .map_err(|error| base.damaged(format!("a stored value cannot be decoded: {error}")).into())
}

pub(crate) fn borrow_bounds(bounds: &KeyRange) -> KeyBounds<'_> {
    (bounds.0.as_ref().map(Vec::as_slice), bounds.1.as_ref().map(Vec::as_slice))
}

impl Error {
    /// Returns the space whose versions or history have a damaged page, if that is the error.
    pub fn damaged_space(&self) -> Option<SpaceId> {
        match self {
            Error::Store(tarn_store::Error::Damaged { tree, .. }) => space_of((*tree)?),
            _ => None,
        }
    }
}

/// Turns damage to this space into `None`, for work that can skip what it cannot read.
pub(crate) fn unless_damaged<T>(space: SpaceId, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.damaged_space() == Some(space) => Ok(None),
        result => result.map(Some),
    }
}
