//! Reading a range of keys.
//!
//! A scan copies a short chunk from each source (chains, then the base's pending changes, current
//! versions and layers), merges the chunks up to the last key that all of them reached, and resumes
//! after that key. Between chunks a scan holds no lock and no page, only its view.

use std::cmp::Ordering;
use std::ops::{Bound, ControlFlow, Range};

use tarn_store::{Direction, KeyBounds, Reader};

use super::pending::{SeenPending, Sequel};
use super::view::View;
use crate::base::layer::{self, LayerId};
use crate::base::layout::{self, KeyRange, borrow_bounds};
use crate::error::{Error, Result};
use crate::ids::{CommitSeq, SpaceId};
use crate::version::chain::Seen;
use crate::version::space::Space;
use crate::version::visibility::{Entry, Stamps};

/// Chunks start small, for scans that stop early, and double.
const CHUNK_KEYS_MIN: usize = 8;
const CHUNK_KEYS_MAX: usize = 1024;
/// A source stops once it has added this much to the chunk.
const CHUNK_BYTES: usize = 256 << 10;
/// After this many versions of one key in a layer, a scan looks up the one that it sees.
const VERSIONS_WALKED_MAX: usize = 16;

pub struct Scan {
    view: View,
    space: SpaceId,
    /// The keys not yet read, if any.
    remaining: Option<KeyRange>,
    chunk: Chunk,
    position: usize,
    base_keys: usize,
    /// How many chains the next chunk copies. It follows their density, so that a few scattered
    /// chains are not copied over and over.
    chain_keys: usize,
    /// The scan's place among the reads that the view records.
    recorded: Option<usize>,
}

/// Where an item comes from. For one key, an item that was read earlier overrides a later one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Chain,
    /// The base's pending changes or current versions.
    Current,
    /// A version in the base that has ended, whether or not it has reached a layer.
    History,
}

struct Item {
    source: Source,
    key: Range<usize>,
    /// A chain with no visible version still hides the base's current version.
    version: Seen<(Range<usize>, Stamps)>,
}

struct Chunk {
    direction: Direction,
    bytes: Vec<u8>,
    items: Vec<Item>,
    /// The keys whose pending writes the view does not see, in scan order.
    sequels: Vec<(Range<usize>, Sequel)>,
    has_pending: bool,
    /// The last key that every source has reached, unless all reached the end.
    limit: Option<Vec<u8>>,
}

impl View {
    pub fn scan(&self, space: SpaceId, range: KeyRange, direction: Direction) -> Scan {
        Scan {
            view: self.clone(),
            space,
            remaining: Some(range),
            chunk: Chunk::new(direction),
            position: 0,
            base_keys: CHUNK_KEYS_MIN,
            chain_keys: CHUNK_KEYS_MIN,
            recorded: None,
        }
    }

    pub fn scan_all(&self, space: SpaceId) -> Scan {
        self.scan(space, (Bound::Unbounded, Bound::Unbounded), Direction::Forward)
    }
}

impl Scan {
    /// Returns the next visible version.
    pub fn advance(&mut self) -> Result<Option<Entry<'_>>> {
        loop {
            let Some(item) = self.chunk.items.get(self.position) else {
                if self.remaining.is_none() {
                    return Ok(None);
                }
                // The caller sees no key while the scan passes over a large delete.
                if self.chunk.has_pending && self.chunk.begins().next().is_none() {
                    self.view.guard.check_interrupt()?;
                }
                self.refill()?;
                continue;
            };
            self.position += 1;
            if let Seen::Version((value, stamps)) = item.version.clone() {
                let key = item.key.clone();
                let bytes = &self.chunk.bytes;
                return Ok(Some(Entry { key: &bytes[key], value: &bytes[value], stamps }));
            }
        }
    }

    fn refill(&mut self) -> Result<()> {
        self.position = 0;
        self.chunk.clear();
        let Some(range) = self.remaining.take().filter(|range| !is_empty(borrow_bounds(range)))
        else {
            return Ok(());
        };
        let path = self.view.path.clone();
        let read = path.versions.base.despite_failures(|| {
            self.chunk.clear();
            self.read(&range)
        });
        if let Err(error) = read {
            self.chunk.clear();
            self.remaining = Some(range);
            return Err(error);
        }
        let chains = self.chunk.items.iter().filter(|item| item.source == Source::Chain).count();
        self.chain_keys = (chains * 2).clamp(CHUNK_KEYS_MIN, CHUNK_KEYS_MAX);
        self.base_keys = (self.base_keys * 2).min(CHUNK_KEYS_MAX);
        self.remaining = self.chunk.limit.take().map(|limit| match self.chunk.direction {
            Direction::Forward => (Bound::Excluded(limit), range.1),
            Direction::Backward => (range.0, Bound::Excluded(limit)),
        });
        Ok(())
    }

    fn read(&mut self, range: &KeyRange) -> Result<()> {
        self.view.snapshot().check_covers(self.space)?;
        let space = self.view.path.versions.spaces.get(self.space);
        let past_gaps = space.as_ref().and_then(|space| self.read_chains(space, range));
        let bounds = borrow_bounds(past_gaps.as_ref().unwrap_or(range));
        let Scan { view, chunk, base_keys, .. } = self;
        view.path.versions.base.read(|base| -> Result<()> {
            chunk.read_pending(view, base, self.space, bounds, *base_keys)?;
            chunk.read_current(view, base, self.space, bounds, *base_keys)?;
            let mut layers = view.layers(base, self.space)?;
            // Where later layers hold greater keys, the first one read then limits all the others.
            if chunk.direction == Direction::Backward {
                layers.reverse();
            }
            let read =
                |layer| chunk.read_layer(view, base, (self.space, layer), bounds, *base_keys);
            layers.into_iter().try_for_each(read)
        })?;
        chunk.merge();
        let limit = chunk.limit.as_deref();
        let direction = chunk.direction;
        let read = cut(borrow_bounds(range), limit, direction);
        if view.serializable {
            view.path.concurrency.ssi.read(view.visibility.transaction, self.space, read)?;
        }
        view.record_chunk((self.space, read), chunk.begins(), direction, &mut self.recorded);
        if let (Some(space), Some(limit)) = (space, limit)
            && let Some(greatest) = chunk.greatest_if_all_deleted()
        {
            view.path.versions.note_gap(&space, cut(bounds, Some(limit), direction), greatest)?;
        }
        Ok(())
    }

    /// Copies chains into the chunk. If the space has gaps, returns what is left of `range` after
    /// the gaps at its start.
    fn read_chains(&mut self, space: &Space, range: &KeyRange) -> Option<KeyRange> {
        let resident = space.resident.read();
        let direction = self.chunk.direction;
        let mut past_gaps = (!resident.gaps.is_empty()).then(|| range.clone());
        if let Some(range) = &mut past_gaps {
            let skipped;
            (skipped, self.chunk.limit) =
                resident.gaps.skip(range, direction, self.view.visibility.commit);
            if skipped {
                // Small chunks let the gaps grow up to the next live key.
                self.chain_keys = CHUNK_KEYS_MIN;
                self.base_keys = CHUNK_KEYS_MIN;
            }
        }
        let bounds = borrow_bounds(past_gaps.as_ref().unwrap_or(range));
        if is_empty(bounds) {
            return past_gaps;
        }
        let mut chains =
            resident.chains.range::<[u8], _>(cut(bounds, self.chunk.limit.as_deref(), direction));
        let mut quota = Quota::new(self.chain_keys, &self.chunk);
        while let Some((key, chain)) = match direction {
            Direction::Forward => chains.next(),
            Direction::Backward => chains.next_back(),
        } {
            let chain = chain.lock();
            if chain.loaded {
                let seen = chain.seen(self.view.visibility);
                self.chunk.push(Source::Chain, key, seen.map(|v| (&*v.value, chain.stamps(v))));
            }
            if quota.spend(&mut self.chunk, key).is_break() {
                break;
            }
        }
        past_gaps
    }
}

impl Chunk {
    fn new(direction: Direction) -> Chunk {
        Chunk {
            direction,
            bytes: Vec::new(),
            items: Vec::new(),
            sequels: Vec::new(),
            has_pending: false,
            limit: None,
        }
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.items.clear();
        self.sequels.clear();
        self.has_pending = false;
        self.limit = None;
    }

    fn push(&mut self, source: Source, key: &[u8], version: Seen<(&[u8], Stamps)>) {
        let mut copy = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() - bytes.len()..self.bytes.len()
        };
        let key = copy(key);
        let version = version.map(|(value, stamps)| (copy(value), stamps));
        self.items.push(Item { source, key, version });
    }

    fn read_pending(
        &mut self,
        view: &View,
        base: &Reader,
        space: SpaceId,
        bounds: KeyBounds,
        keys: usize,
    ) -> Result<()> {
        let tree = layout::pending(space);
        if !base.has_tree(tree) {
            return Ok(());
        }
        let limit = self.limit.clone();
        let mut quota = Quota::new(keys, self);
        let bounds = cut(bounds, limit.as_deref(), self.direction);
        base.scan(tree, bounds, self.direction, |key, entry| {
            self.has_pending = true;
            match view.see_pending(entry)? {
                SeenPending::Version { value, stamps, has_ended } => {
                    let source = if has_ended { Source::History } else { Source::Current };
                    self.push(source, key, Seen::Version((value, stamps)));
                }
                SeenPending::Deleted => self.push(Source::Current, key, Seen::Deleted),
                SeenPending::Beneath(sequel) => {
                    let start = self.bytes.len();
                    self.bytes.extend_from_slice(key);
                    self.sequels.push((start..self.bytes.len(), sequel));
                }
            }
            Ok(quota.spend(self, key))
        })
    }

    /// Tells the current versions, which are the items from `first` on, what has become of them.
    fn apply_sequels(&mut self, first: usize) {
        let mut sequels = self.sequels.iter().peekable();
        for item in &mut self.items[first..] {
            let key = &self.bytes[item.key.clone()];
            let order_of =
                |other: &Range<usize>| order(self.direction, &self.bytes[other.clone()], key);
            while sequels.next_if(|(other, _)| order_of(other).is_lt()).is_some() {}
            if let Some((_, sequel)) = sequels.next_if(|(other, _)| order_of(other).is_eq())
                && let Seen::Version((_, stamps)) = &mut item.version
            {
                *stamps = sequel.apply(*stamps);
                item.source = if sequel.has_ended { Source::History } else { Source::Current };
            }
        }
    }

    fn read_current(
        &mut self,
        view: &View,
        base: &Reader,
        space: SpaceId,
        bounds: KeyBounds,
        keys: usize,
    ) -> Result<()> {
        let limit = self.limit.clone();
        let mut quota = Quota::new(keys, self);
        let bounds = cut(bounds, limit.as_deref(), self.direction);
        // Neighbouring keys were often written together, and then one check of their header serves
        // them all.
        let mut visible: Option<(Vec<u8>, Stamps)> = None;
        let first = self.items.len();
        base.scan(layout::current(space), bounds, self.direction, |key, bytes| {
            if let Some((header, stamps)) = &visible
                && let Some(value) = bytes.strip_prefix(&header[..])
            {
                self.push(Source::Current, key, Seen::Version((value, *stamps)));
            } else if let Some((value, stamps)) = view.see_current(bytes)? {
                self.push(Source::Current, key, Seen::Version((value, stamps)));
                let mut header = visible.take().map(|(header, _)| header).unwrap_or_default();
                header.clear();
                header.extend_from_slice(&bytes[..bytes.len() - value.len()]);
                visible = Some((header, stamps));
            }
            Ok::<_, Error>(quota.spend(self, key))
        })?;
        if !self.sequels.is_empty() {
            self.apply_sequels(first);
        }
        Ok(())
    }

    fn read_layer(
        &mut self,
        view: &View,
        base: &Reader,
        (space, layer): (SpaceId, LayerId),
        bounds: KeyBounds,
        keys: usize,
    ) -> Result<()> {
        let tree = layout::history(space);
        let direction = self.direction;
        let mut places = layer.places(cut(bounds, self.limit.as_deref(), direction));
        let mut quota = Quota::new(keys, self);
        let mut key = Vec::new();
        let mut next = Vec::new();
        loop {
            let mut walked = 0;
            let mut is_found = false;
            base.scan(tree, borrow_bounds(&places), direction, |place, bytes| {
                layer::key_of(place, &mut next);
                if walked == 0 || next != key {
                    // A chunk may end only between keys, not between the versions of one key.
                    if std::mem::take(&mut walked) > 0 && quota.spend(self, &key).is_break() {
                        return Ok::<_, Error>(ControlFlow::Break(()));
                    }
                    is_found = false;
                    std::mem::swap(&mut key, &mut next);
                }
                if let Some(version) = view.see_history(bytes)? {
                    self.push(Source::History, &key, Seen::Version(version));
                    is_found = true;
                }
                walked += 1;
                Ok(match walked {
                    VERSIONS_WALKED_MAX => ControlFlow::Break(()),
                    _ => ControlFlow::Continue(()),
                })
            })?;
            if walked < VERSIONS_WALKED_MAX {
                return Ok(());
            }
            if !is_found {
                view.get_from_layer(base, space, layer, &key, &mut |value, stamps| {
                    self.push(Source::History, &key, Seen::Version((value, stamps)));
                })?;
            }
            if quota.spend(self, &key).is_break() {
                return Ok(());
            }
            let beyond = layer.places((Bound::Excluded(&key), Bound::Excluded(&key)));
            match direction {
                Direction::Forward => places.0 = beyond.0,
                Direction::Backward => places.1 = beyond.1,
            }
        }
    }

    fn begins(&self) -> impl Iterator<Item = Option<CommitSeq>> {
        self.items.iter().filter_map(|item| match &item.version {
            Seen::Version((_, stamps)) => Some(stamps.begin),
            Seen::Deleted | Seen::Earlier => None,
        })
    }

    /// Returns the greatest key, if there are keys and the view sees the deletion of each.
    fn greatest_if_all_deleted(&self) -> Option<&[u8]> {
        let keys = self.items.iter().map(|item| &self.bytes[item.key.clone()]);
        self.items.iter().all(|item| matches!(item.version, Seen::Deleted)).then(|| keys.max())?
    }

    /// Leaves at most one visible item for each key up to the limit, in scan order.
    fn merge(&mut self) {
        let Chunk { direction, bytes, items, limit, has_pending, .. } = self;
        let key = |item: &Item| &bytes[item.key.clone()];
        let order = |a: &[u8], b: &[u8]| order(*direction, a, b);
        let [first, last] = [items.first(), items.last()].map(|end| end.map(|item| item.source));
        if *has_pending || first != last || last == Some(Source::History) {
            // The sort is stable, so each key's items stay in the order of their sources.
            items.sort_by(|a, b| order(key(a), key(b)));
            items.dedup_by(|later, kept| {
                let same_key = key(later) == key(kept);
                if same_key
                    && later.source == Source::History
                    && matches!(kept.version, Seen::Earlier)
                {
                    kept.version = later.version.clone();
                }
                same_key
            });
        }
        if let Some(limit) = limit {
            items.truncate(
                items.partition_point(|item| order(key(item), limit) != Ordering::Greater),
            );
        }
    }
}

/// How much more one source may add to a chunk.
struct Quota {
    keys: usize,
    bytes_max: usize,
}

impl Quota {
    fn new(keys: usize, chunk: &Chunk) -> Quota {
        Quota { keys, bytes_max: chunk.bytes.len() + CHUNK_BYTES }
    }

    /// Counts a key that has been read, and ends the chunk there if it is the last allowed.
    fn spend(&mut self, chunk: &mut Chunk, key: &[u8]) -> ControlFlow<()> {
        self.keys -= 1;
        if self.keys > 0 && chunk.bytes.len() < self.bytes_max {
            return ControlFlow::Continue(());
        }
        chunk.limit = Some(key.to_vec());
        ControlFlow::Break(())
    }
}

#[inline]
fn order(direction: Direction, a: &[u8], b: &[u8]) -> Ordering {
    match direction {
        Direction::Forward => a.cmp(b),
        Direction::Backward => b.cmp(a),
    }
}

/// Makes `bounds` end at `limit`, which lies within them.
fn cut<'a>(bounds: KeyBounds<'a>, limit: Option<&'a [u8]>, direction: Direction) -> KeyBounds<'a> {
    match (limit, direction) {
        (None, _) => bounds,
        (Some(limit), Direction::Forward) => (bounds.0, Bound::Included(limit)),
        (Some(limit), Direction::Backward) => (Bound::Included(limit), bounds.1),
    }
}

fn is_empty(bounds: KeyBounds) -> bool {
    use Bound::{Excluded, Included, Unbounded};
    match bounds {
        (Included(lower), Included(upper)) => lower > upper,
        (Included(lower) | Excluded(lower), Included(upper) | Excluded(upper)) => lower >= upper,
        (Unbounded, _) | (_, Unbounded) => false,
    }
}
