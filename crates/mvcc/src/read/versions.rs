//! Listing every stored version of a space, whoever can see it, to explain what a view sees.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use foldhash::HashSet;
use tarn_store::{Direction, Reader};

use super::view::View;
use crate::base::layer::{self, Layer};
use crate::base::layout::{self, Begin, KeyRange, Lifespan, borrow_bounds, decode};
use crate::error::{Error, Result};
use crate::ids::{CommandId, CommitSeq, SpaceId, Xid};
use crate::memory::Reservation;
use crate::version::chain::Chain;
use crate::xact::{WriteStamp, Xact, XactStatus};

/// A source stops at the end of the key with which it passes this size.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Debug)]
pub struct StoredVersion {
    pub key: Vec<u8>,
    pub value: Arc<[u8]>,
    pub begin: SeenStamp,
    pub end: Option<SeenStamp>,
}

impl StoredVersion {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.key.len() + self.value.len()
    }
}

/// The beginning or the end of a version, as one view finds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SeenStamp {
    pub xid: Xid,
    pub command: CommandId,
    pub fate: Fate,
    pub is_seen: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    Committed(CommitSeq),
    /// The view's own transaction made the stamp.
    Own,
    Running,
    RolledBack,
}

/// The versions of a space, by key and then oldest first. Each key is listed as it stood at one
/// time.
pub struct Versions {
    view: View,
    space: SpaceId,
    remaining: Option<KeyRange>,
    ready: VecDeque<StoredVersion>,
    memory: Reservation,
}

/// The versions of some consecutive keys.
struct VersionChunk<'a> {
    /// The keys of the chunk. The end moves down to the last key that every source has reached.
    range: KeyRange,
    is_cut: bool,
    /// Has every key with a loaded chain, even a chain with no version.
    in_memory: BTreeMap<Vec<u8>, Vec<StoredVersion>>,
    in_base: Vec<StoredVersion>,
    source_bytes: usize,
    memory: &'a mut Reservation,
}

impl View {
    pub fn versions(&self, space: SpaceId, memory: Reservation) -> Result<Versions> {
        self.versions_within(space, (Bound::Unbounded, Bound::Unbounded), memory)
    }

    pub fn versions_within(
        &self,
        space: SpaceId,
        keys: KeyRange,
        memory: Reservation,
    ) -> Result<Versions> {
        self.snapshot().check_covers(space)?;
        if self.serializable {
            self.path.concurrency.ssi.read(
                self.visibility.transaction,
                space,
                borrow_bounds(&keys),
            )?;
        }
        let view = self.clone();
        let remaining = Some(keys);
        Ok(Versions { view, space, remaining, ready: VecDeque::new(), memory })
    }

    fn mark(&self, xact: &Xact, command: CommandId) -> SeenStamp {
        let fate = match xact.status() {
            XactStatus::Committed(commit) => Fate::Committed(commit),
            XactStatus::Running if xact.transaction == self.visibility.transaction => Fate::Own,
            XactStatus::Running => Fate::Running,
            XactStatus::Aborted => Fate::RolledBack,
        };
        SeenStamp { xid: xact.xid, command, fate, is_seen: self.visibility.sees(xact, command) }
    }

    fn list_chain(&self, key: &[u8], chain: &Chain) -> Vec<StoredVersion> {
        let mark = |stamp: &WriteStamp| self.mark(&stamp.xact, stamp.command);
        let versions = chain.versions().iter().map(|version| StoredVersion {
            key: key.to_vec(),
            value: version.value.clone(),
            begin: mark(&version.begin),
            end: version.end.as_ref().map(mark),
        });
        versions.collect()
    }

    fn stored_mark(&self, Begin { xid, command, commit }: Begin) -> SeenStamp {
        let in_extent = || self.path.versions.extents.inspect(xid, |xact| xact.cloned());
        let xact = commit.is_none().then(in_extent).flatten();
        self.mark(&xact.unwrap_or_else(|| Xact::ended(xid, commit)), command)
    }
}

impl Versions {
    pub fn advance(&mut self) -> Result<Option<StoredVersion>> {
        while self.ready.is_empty()
            && let Some(range) = self.remaining.take()
        {
            self.memory.clear();
            let end = range.1.clone();
            let mut chunk = VersionChunk {
                range,
                is_cut: false,
                in_memory: BTreeMap::new(),
                in_base: Vec::new(),
                source_bytes: 0,
                memory: &mut self.memory,
            };
            // Memory first, as for any read.
            chunk.read_chains(&self.view, self.space)?;
            self.view
                .path
                .versions
                .base
                .read(|base| chunk.read_base(&self.view, base, self.space))?;
            if let (true, Bound::Included(last)) = (chunk.is_cut, &chunk.range.1) {
                self.remaining = Some((Bound::Excluded(last.clone()), end));
            }
            self.ready = chunk.merge().into();
        }
        Ok(self.ready.pop_front())
    }
}

impl VersionChunk<'_> {
    fn count(&mut self, bytes: usize) -> Result<()> {
        self.source_bytes += bytes;
        self.memory.grow(bytes)
    }

    /// Ends the chunk after `key`, if the source has added enough.
    fn after_key(&mut self, key: &[u8]) -> ControlFlow<()> {
        if self.source_bytes < CHUNK_BYTES {
            return ControlFlow::Continue(());
        }
        self.range.1 = Bound::Included(key.to_vec());
        self.is_cut = true;
        ControlFlow::Break(())
    }

    fn read_chains(&mut self, view: &View, space: SpaceId) -> Result<()> {
        let Some(space) = view.path.versions.spaces.get(space) else { return Ok(()) };
        let resident = space.resident.read();
        let range = self.range.clone();
        for (key, chain) in resident.chains.range::<[u8], _>(borrow_bounds(&range)) {
            let chain = chain.lock();
            let versions = view.list_chain(key, &chain);
            self.count(key.len() + versions.iter().map(StoredVersion::bytes).sum::<usize>())?;
            self.in_memory.extend(chain.loaded.then(|| (key.to_vec(), versions)));
            if self.after_key(key).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Lists the keys that have pending changes as the chains that they would be in memory.
    fn read_pending(&mut self, view: &View, reader: &Reader, space: SpaceId) -> Result<()> {
        let range = self.range.clone();
        self.source_bytes = 0;
        reader.scan(layout::pending(space), borrow_bounds(&range), Direction::Forward, |key, _| {
            let chain = view.path.versions.stored_chain(reader, space, key)?;
            let mut versions = view.list_chain(key, &chain);
            self.count(key.len() + versions.iter().map(StoredVersion::bytes).sum::<usize>())?;
            if self.in_memory.contains_key(key) {
                // The chain in memory lacks only versions that a commit has ended.
                let has_ended = |end: SeenStamp| matches!(end.fate, Fate::Committed(_));
                versions.retain(|version| version.end.is_some_and(has_ended));
                self.in_base.extend(versions);
            } else {
                self.in_memory.insert(key.to_vec(), versions);
            }
            Ok(self.after_key(key))
        })
    }

    fn read_base(&mut self, view: &View, reader: &Reader, space: SpaceId) -> Result<()> {
        self.read_pending(view, reader, space)?;
        let base = &view.path.versions.base;
        let range = self.range.clone();
        self.source_bytes = 0;
        reader.scan(
            layout::current(space),
            borrow_bounds(&range),
            Direction::Forward,
            |key, bytes| {
                if !self.in_memory.contains_key(key) {
                    let (begin, value) = decode(base, bytes)?;
                    self.push(key, value, view.stored_mark(begin), None)?;
                }
                Ok::<_, Error>(self.after_key(key))
            },
        )?;
        for layer in Layer::list(base, reader, Some(space))? {
            let places = layer.id.places(borrow_bounds(&self.range));
            let mut key = Vec::new();
            let mut previous = None::<Vec<u8>>;
            self.source_bytes = 0;
            let tree = layout::history(space);
            let bounds = borrow_bounds(&places);
            reader.scan(tree, bounds, Direction::Forward, |place, bytes| {
                layer::key_of(place, &mut key);
                if let Some(finished) =
                    previous.replace(key.clone()).filter(|earlier| *earlier != key)
                    && self.after_key(&finished).is_break()
                {
                    return Ok::<_, Error>(ControlFlow::Break(()));
                }
                let (Lifespan { begin, end }, value) = decode(base, bytes)?;
                let end = view.mark(&Xact::ended(end.xid, Some(end.commit)), end.command);
                self.push(&key, value, view.stored_mark(begin), Some(end))?;
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(())
    }

    fn push(
        &mut self,
        key: &[u8],
        value: &[u8],
        begin: SeenStamp,
        end: Option<SeenStamp>,
    ) -> Result<()> {
        let version = StoredVersion { key: key.to_vec(), value: value.into(), begin, end };
        self.count(version.bytes())?;
        self.in_base.push(version);
        Ok(())
    }

    fn merge(self) -> Vec<StoredVersion> {
        let in_memory: Vec<_> = self.in_memory.into_values().flatten().collect();
        // A checkpoint saves a version before memory drops it, so both may list it. The commit
        // number tells apart the versions of system commits. The xid identifies all others, which
        // may not have committed when they were read.
        let identity = |StoredVersion { key, begin, .. }: &StoredVersion| {
            (key.clone(), begin.xid, (begin.xid == Xid::NONE).then_some(begin.fate))
        };
        let known: HashSet<_> = in_memory.iter().map(identity).collect();
        let mut all = self.in_base;
        all.retain(|version| !known.contains(&identity(version)));
        all.extend(in_memory);
        if let Bound::Included(last) = &self.range.1 {
            all.retain(|version| version.key <= *last);
        }
        let age = |version: &StoredVersion| match version.begin.fate {
            Fate::Committed(commit) => commit,
            Fate::Own | Fate::Running | Fate::RolledBack => CommitSeq(u64::MAX),
        };
        all.sort_by(|a, b| a.key.cmp(&b.key).then(age(a).cmp(&age(b))));
        all
    }
}
