//! Layers: the groups in which ended versions are stored. This is part of the data format.
//!
//! Versions that will be erased together are stored together, under one prefix of their space's
//! history tree. A *window* layer has the versions that ended during a run of checkpoints. A *held*
//! layer has the versions that stay for one snapshot's sake. So a checkpoint appends to a small
//! layer however long the history is, and clean-up reads little but what it erases.
//!
//! A directory says which commits each layer matters to, and a reader opens only the layers for its
//! commit. A version's key in the history tree is called its *place*.

use std::collections::BTreeMap;
use std::ops::{Bound, ControlFlow};

use serde::{Deserialize, Serialize};
use tarn_store::{Base, Direction, KeyBounds, Reader, Writer};

use super::layout::{self, KeyRange, LAYERS, Lifespan, decode, encoded};
use crate::error::{Error, Result};
use crate::ids::{CommitSeq, SpaceId};

/// Ends an escaped key. It sorts below every continuation, so the versions of a key stay together.
const KEY_END: [u8; 2] = [0, 0];
/// Sorts above all the versions of a key, and below every longer key.
const PAST_KEY: [u8; 2] = [0, 1];
const PREFIX_BYTES: usize = 9;
/// How much a [`LayerWriter`] gathers before it writes.
const PENDING_BYTES_MAX: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum LayerId {
    /// Named by the commit of the snapshot that holds it.
    Held(CommitSeq),
    /// Named by the checkpoint that started it.
    Window(CommitSeq),
}

impl LayerId {
    fn prefix(self) -> Vec<u8> {
        let (tag, commit) = match self {
            LayerId::Held(commit) => (0, commit),
            LayerId::Window(commit) => (1, commit),
        };
        let mut prefix = Vec::with_capacity(48);
        prefix.push(tag);
        prefix.extend(commit.0.to_be_bytes());
        prefix
    }

    fn escape(self, key: &[u8], suffix: [u8; 2]) -> Vec<u8> {
        let mut escaped = self.prefix();
        for &byte in key {
            escaped.push(byte);
            if byte == 0 {
                escaped.push(0xFF);
            }
        }
        escaped.extend(suffix);
        escaped
    }

    /// Returns the place in a history tree of the version of `key` that began at `begin`.
    pub fn place(self, key: &[u8], begin: CommitSeq) -> Vec<u8> {
        let mut place = self.escape(key, KEY_END);
        place.extend(begin.0.to_be_bytes());
        place
    }

    /// Returns the places of all the versions of the keys within `bounds`.
    pub fn places(self, (lower, upper): KeyBounds) -> KeyRange {
        let lower = match lower {
            Bound::Included(key) => self.escape(key, KEY_END),
            Bound::Excluded(key) => self.escape(key, PAST_KEY),
            Bound::Unbounded => self.prefix(),
        };
        let upper = match upper {
            Bound::Included(key) => self.escape(key, PAST_KEY),
            Bound::Excluded(key) => self.escape(key, KEY_END),
            Bound::Unbounded => match self {
                LayerId::Held(commit) => LayerId::Held(CommitSeq(commit.0 + 1)).prefix(),
                LayerId::Window(commit) => LayerId::Window(CommitSeq(commit.0 + 1)).prefix(),
            },
        };
        (Bound::Included(lower), Bound::Excluded(upper))
    }

    pub fn all_places(self) -> KeyRange {
        self.places((Bound::Unbounded, Bound::Unbounded))
    }
}

/// Replaces the contents of `key` with the key that a place belongs to.
pub(crate) fn key_of(place: &[u8], key: &mut Vec<u8>) {
    key.clear();
    let mut bytes = place.iter().skip(PREFIX_BYTES);
    while let Some(&byte) = bytes.next() {
        if byte == 0 && bytes.next() != Some(&0xFF) {
            break;
        }
        key.push(byte);
    }
}

/// An entry of the directory. Its commits are bounds: erasing a version need not tighten them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Layer {
    pub space: SpaceId,
    pub id: LayerId,
    pub first_begin: CommitSeq,
    pub first_end: CommitSeq,
    pub last_end: CommitSeq,
    /// The exact size of the layer's places and entries. At zero the layer leaves the directory.
    pub bytes: u64,
}

impl Layer {
    pub fn empty(space: SpaceId, id: LayerId) -> Layer {
        let first = CommitSeq(u64::MAX);
        let last_end = CommitSeq(0);
        Layer { space, id, first_begin: first, first_end: first, last_end, bytes: 0 }
    }

    /// Accounts for a version whose place and entry take so many bytes.
    pub fn include(&mut self, lifespan: &Lifespan, bytes: usize) {
        debug_assert!(
            lifespan.begin_commit() < lifespan.end.commit,
            "some commit sees the version"
        );
        self.first_begin = self.first_begin.min(lifespan.begin_commit());
        self.first_end = self.first_end.min(lifespan.end.commit);
        self.last_end = self.last_end.max(lifespan.end.commit);
        self.bytes += bytes as u64;
    }

    pub fn directory_entry(&self) -> (Vec<u8>, Vec<u8>) {
        (directory_key(self.space, self.id), encoded(self))
    }

    pub fn may_be_visible_at(&self, commit: CommitSeq) -> bool {
        self.first_begin <= commit && commit < self.last_end
    }

    /// Lists the layers of one space, or of all spaces.
    pub fn list(base: &Base, reader: &Reader, space: Option<SpaceId>) -> Result<Vec<Layer>> {
        let range = space.map_or((Bound::Unbounded, Bound::Unbounded), directory_range);
        let mut layers = Vec::new();
        reader.scan(LAYERS, layout::borrow_bounds(&range), Direction::Forward, |_, bytes| {
            layers.push(decode(base, bytes)?.0);
            Ok::<_, Error>(ControlFlow::Continue(()))
        })?;
        Ok(layers)
    }

    /// Changes a layer's entry in the directory. A missing entry starts out empty.
    pub fn update(
        (base, writer): (&Base, &Writer),
        space: SpaceId,
        id: LayerId,
        change: impl FnOnce(&mut Layer),
    ) -> Result<()> {
        let key = directory_key(space, id);
        let mut directory = writer.tree(LAYERS)?;
        let saved = directory.get(&key, |bytes| decode(base, bytes).map(|(layer, _)| layer))?;
        let mut layer = saved.transpose()?.unwrap_or(Layer::empty(space, id));
        change(&mut layer);
        match layer.bytes {
            0 => Ok(directory.remove(&key)?),
            _ => Ok(directory.put(&key, &encoded(&layer))?),
        }
    }

    /// Erases all the history of a space.
    pub fn erase_all(writer: &Writer, space: SpaceId) -> Result<()> {
        let range = directory_range(space);
        writer.tree(LAYERS)?.retain(layout::borrow_bounds(&range), |_, _| false)?;
        Ok(writer.drop_tree(layout::history(space))?)
    }
}

fn directory_key(space: SpaceId, id: LayerId) -> Vec<u8> {
    [&space.key()[..], &id.prefix()].concat()
}

fn directory_range(space: SpaceId) -> KeyRange {
    (Bound::Included(space.key().into()), Bound::Excluded(SpaceId(space.0 + 1).key().into()))
}

/// Adds versions to one space's layers. The versions must come in order of key, then of beginning.
pub(crate) struct LayerWriter<'a> {
    base: &'a Base,
    writer: &'a Writer,
    space: SpaceId,
    waiting: BTreeMap<LayerId, Vec<PendingVersion>>,
    waiting_bytes: usize,
    added_bytes: u64,
}

struct PendingVersion {
    lifespan: Lifespan,
    place: Vec<u8>,
    entry: Vec<u8>,
}

impl<'a> LayerWriter<'a> {
    pub fn new(base: &'a Base, writer: &'a Writer, space: SpaceId) -> LayerWriter<'a> {
        LayerWriter {
            base,
            writer,
            space,
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
            added_bytes: 0,
        }
    }

    pub fn add(&mut self, id: LayerId, key: &[u8], lifespan: Lifespan, value: &[u8]) {
        let place = id.place(key, lifespan.begin_commit());
        let entry = layout::entry(&lifespan, value);
        self.waiting_bytes += place.len() + entry.len();
        let waiting = self.waiting.entry(id).or_default();
        debug_assert!(waiting.last().is_none_or(|last| last.place < place));
        waiting.push(PendingVersion { lifespan, place, entry });
    }

    /// The size of the versions that have been written.
    pub fn added_bytes(&self) -> u64 {
        self.added_bytes
    }

    pub fn flush_if_full(&mut self) -> Result<()> {
        if self.waiting_bytes > PENDING_BYTES_MAX { self.flush() } else { Ok(()) }
    }

    /// Writes the versions that wait. The space's history tree must not be open.
    pub fn flush(&mut self) -> Result<()> {
        self.added_bytes += std::mem::take(&mut self.waiting_bytes) as u64;
        for (id, versions) in std::mem::take(&mut self.waiting) {
            let entries = versions.iter().map(|version| (&version.place[..], &version.entry[..]));
            self.writer.tree(layout::history(self.space))?.put_sorted(entries)?;
            Layer::update((self.base, self.writer), self.space, id, |layer| {
                for PendingVersion { lifespan, place, entry } in &versions {
                    layer.include(lifespan, place.len() + entry.len());
                }
            })?;
        }
        Ok(())
    }
}
