//! Looking up many keys of one tree, in rising order.

use std::cmp::Ordering;
use std::ops::Bound;

use redb::{AccessGuard, Range, ReadableTable};

use super::damage::reading;
use super::reader::Reader;
use super::table::Bytes;
use crate::error::{Error, Result};
use crate::tree::TreeId;

/// Stepping over this many entries costs about as much as a look-up.
const STEPS_MAX: usize = 16;

/// Steps through a tree where the keys that it is asked for are dense, and seeks where they are not.
pub struct Seeker<'a> {
    reader: &'a Reader,
    tree: TreeId,
    place: Option<Place<'a>>,
}

struct Place<'a> {
    /// The first entry that is not before the last key asked for. `None` at the tree's end.
    entry: Option<(AccessGuard<'a, Bytes>, AccessGuard<'a, Bytes>)>,
    rest: Range<'a, Bytes, Bytes>,
}

impl<'a> Seeker<'a> {
    pub fn new(reader: &'a Reader, tree: TreeId) -> Seeker<'a> {
        Seeker { reader, tree, place: None }
    }

    /// Does what [`Reader::get`] does. No key may be less than the one before it.
    pub fn get<T>(&mut self, key: &[u8], found: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let (reader, tree) = (self.reader, self.tree);
        match self.advance_to(key) {
            Ok(Some(Place { entry, .. })) => {
                let entry = entry.as_ref().filter(|(next, _)| next.value() == key);
                Ok(entry.map(|(_, stored)| found(stored.value())))
            }
            // A damaged page on the way need not be the key's own.
            Ok(None) | Err(Error::Damaged { .. }) => reader.get(tree, key, found),
            Err(error) => Err(error),
        }
    }

    /// Returns `None` unless the tree is one plain table.
    fn advance_to(&mut self, key: &[u8]) -> Result<Option<&Place<'a>>> {
        let reader = self.reader;
        let Some(table) = reader.sole_table(self.tree) else { return Ok(None) };
        let earlier = self.place.take();
        let next = |rest: &mut Range<'a, _, _>| reader.instance.check_read(rest.next().transpose());
        let place = reading(table.id, || -> Result<_> {
            if let Some(mut place) = earlier {
                for _ in 0..STEPS_MAX {
                    match place.entry.as_ref().map(|(next, _)| next.value().cmp(key)) {
                        Some(Ordering::Less) => place.entry = next(&mut place.rest)?,
                        _ => return Ok(place),
                    }
                }
            }
            let bounds = (Bound::Included(key), Bound::Unbounded);
            let mut rest = reader.instance.check_read(reader.open(table)?.range(bounds))?;
            Ok(Place { entry: next(&mut rest)?, rest })
        })?;
        Ok(Some(self.place.insert(place)))
    }
}
