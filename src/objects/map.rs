//! Ordered maps that load and change by entry.

use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::{RangeBounds, RangeFull};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tarn_mvcc::{Direction, KeyRange, Scan};
use tarn_types::err;

use super::codec::{contents, decode, deleted, encode};
use super::key::{Encode, Key};
use super::reference::link_traits;
use crate::address::Address;
use crate::error::{Error, Result};
use crate::read::Read;
use crate::write::Write;

const KEY_BYTES_MAX: usize = 4096;

/// A link to an ordered map of any size. Only the entries that are asked for are loaded, and a
/// derived value depends only on those.
///
/// ```
/// # use serde::{Deserialize, Serialize};
/// # use tarn::{Database, Map, Object, Result, Root};
/// #[derive(Serialize, Deserialize)]
/// struct Atlas {
///     depths: Map<String, u32>,
/// }
/// # impl Object for Atlas { const NAME: &str = "Atlas"; }
/// # impl Root for Atlas {}
///
/// let database = Database::temporary()?;
/// let atlas = database.partition("atlas", |write| Ok(Atlas { depths: Map::new(write)? }))?;
/// database.write(&atlas, |write| {
///     let depths = atlas.root().load(write)?.depths;
///     depths.insert(write, "Red Tarn", &25)?;
///     depths.insert(write, "Angle Tarn", &9)?;
///
///     assert_eq!(depths.get(write, "Red Tarn")?.as_deref(), Some(&25));
///     let (first, _) = depths.iter(write)?.next().unwrap()?;
///     assert_eq!(first, "Angle Tarn");
///     Ok(())
/// })?;
/// # Ok::<(), tarn::Error>(())
/// ```
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Map<K, V> {
    address: Address,
    #[serde(skip)]
    target: PhantomData<fn() -> (K, V)>,
}

link_traits!(Map<K, V>);

/// A map's own key, decoded. In the cache, it proves that the map exists and has keys of type `K`.
#[derive(Serialize)]
struct Header<K>(PhantomData<fn() -> K>);

impl<K: Key, V: Serialize + DeserializeOwned + Send + Sync + 'static> Map<K, V> {
    /// Makes an empty map in the write's partition.
    pub fn new(write: &mut Write) -> Result<Self> {
        let address = write.new_address()?;
        write.change(address.0, &address.key(), Some(&encode(Some(&Self::kind()), &())?))?;
        Ok(Map { address, target: PhantomData })
    }

    /// Returns the value for a key.
    pub fn get<Q: Encode + ?Sized>(self, read: &Read, key: &Q) -> Result<Option<Arc<V>>>
    where
        K: Borrow<Q>,
    {
        self.require_existing(read)?;
        read.get(Some(self.address.0), &self.entry_key(key), decode)
    }

    /// Adds an entry, or replaces its value.
    pub fn insert<Q: Encode + ?Sized>(self, write: &mut Write, key: &Q, value: &V) -> Result<()>
    where
        K: Borrow<Q>,
    {
        self.require_existing(write)?;
        let key = self.entry_key(key);
        if key.len() > self.address.key().len() + KEY_BYTES_MAX {
            return Err(Error::of(err!(
                PROGRAM_LIMIT_EXCEEDED,
                "a map's key cannot be longer than {KEY_BYTES_MAX} bytes"
            )));
        }
        write.change(self.address.0, &key, Some(&encode(None, value)?))
    }

    /// Removes an entry, and returns whether there was one.
    pub fn remove<Q: Encode + ?Sized>(self, write: &mut Write, key: &Q) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.require_existing(write)?;
        let key = self.entry_key(key);
        let existed = write.peek(&key, |_| ())?.is_some();
        write.change(self.address.0, &key, None).map(|()| existed)
    }

    /// Returns all the entries.
    pub fn iter(self, read: &Read) -> Result<Entries<'_, K, V>> {
        self.range(read, RangeFull)
    }

    /// Returns the entries whose keys are in a range.
    pub fn range(self, read: &Read, keys: impl RangeBounds<K>) -> Result<Entries<'_, K, V>> {
        self.require_existing(read)?;
        let [start, end] = [keys.start_bound(), keys.end_bound()]
            .map(|bound| bound.map(|key| self.entry_key(key)));
        let start = if start == Unbounded { Excluded(self.address.key().into()) } else { start };
        let end = if end == Unbounded { self.address.end() } else { end };
        Ok(Entries { read, map: self, remaining: Some((start, end)), scan: None })
    }

    /// Deletes the map and its entries, but not the objects that they link to.
    pub fn delete(self, write: &mut Write) -> Result<()> {
        self.require_existing(write)?;
        let first = std::ops::Bound::Included(self.address.key().into());
        write.delete_all(self.address.0, (first, self.address.end()))
    }

    fn kind() -> String {
        format!("Map by {}", K::name())
    }

    fn require_existing(self, read: &Read) -> Result<()> {
        let check = |bytes: &[u8]| contents(&Self::kind(), bytes).map(|_| Header::<K>(PhantomData));
        let header = read.get(Some(self.address.0), &self.address.key(), check)?;
        header.map(drop).ok_or_else(|| deleted(&Self::kind()))
    }

    fn entry_key<Q: Encode + ?Sized>(self, key: &Q) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(48);
        bytes.extend(self.address.key());
        key.encode(&mut bytes);
        bytes
    }
}

/// Some entries of a [`Map`], in the order of their keys. They are loaded as they are asked for.
pub struct Entries<'a, K, V> {
    read: &'a Read,
    map: Map<K, V>,
    /// `None` after the last entry, or an error.
    remaining: Option<KeyRange>,
    scan: Option<(Direction, Scan)>,
}

impl<K: Key, V: DeserializeOwned> Entries<'_, K, V> {
    fn advance(&mut self, direction: Direction) -> Result<Option<(K, Arc<V>)>> {
        let Some(mut remaining) = self.remaining.take() else { return Ok(None) };
        self.read.operation.check()?;
        self.scan.take_if(|(running, _)| *running != direction);
        let start = || (direction, self.read.scan(remaining.clone(), direction));
        let (_, scan) = self.scan.get_or_insert_with(start);
        let Some(entry) = self.read.operation.guard(scan.advance())? else { return Ok(None) };
        let key = entry
            .key
            .get(self.map.address.key().len()..)
            .and_then(|mut bytes| K::decode(&mut bytes));
        let key =
            key.ok_or_else(|| Error::of(err!(DATA_CORRUPTED, "a map's key cannot be decoded")))?;
        let value = Arc::new(decode(entry.value)?);
        match direction {
            Direction::Forward => remaining.0 = Excluded(entry.key.into()),
            Direction::Backward => remaining.1 = Excluded(entry.key.into()),
        }
        self.remaining = Some(remaining);
        Ok(Some((key, value)))
    }
}

impl<K: Key, V: DeserializeOwned> Iterator for Entries<'_, K, V> {
    type Item = Result<(K, Arc<V>)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance(Direction::Forward).transpose()
    }
}

impl<K: Key, V: DeserializeOwned> DoubleEndedIterator for Entries<'_, K, V> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.advance(Direction::Backward).transpose()
    }
}

impl<K, V> fmt::Debug for Entries<'_, K, V> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Entries").finish_non_exhaustive()
    }
}
