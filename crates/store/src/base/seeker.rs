//! Looking up many keys of one tree, in rising order.

use std::ops::Bound;

use redb::{AccessGuard, Range, ReadableTable};

use super::damage::reading;
use super::reader::{Reader, Table};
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
        if self.place.as_ref().is_none_or(|place| place.is_before(key))
            && let Some(table) = self.reader.sole_table(self.tree)
            && let Err(error) = reading(table.id, || self.advance(table, key))
        {
            self.place = None;
            // A damaged page on the way need not be the key's own.
            if !matches!(error, Error::Damaged { .. }) {
                return Err(error);
            }
        }
        let Some(Place { entry, .. }) = &self.place else {
            return self.reader.get(self.tree, key, found);
        };
        let entry = entry.as_ref().filter(|(next, _)| next.value() == key);
        Ok(entry.map(|(_, stored)| found(stored.value())))
    }

    fn advance(&mut self, table: &'a Table, key: &[u8]) -> Result<()> {
        let instance = &self.reader.instance;
        if let Some(place) = &mut self.place {
            for _ in 0..STEPS_MAX {
                place.entry = instance.check_read(place.rest.next().transpose())?;
                if !place.is_before(key) {
                    return Ok(());
                }
            }
        }
        let bounds = (Bound::Included(key), Bound::Unbounded);
        let mut rest = instance.check_read(self.reader.open(table)?.range(bounds))?;
        self.place = Some(Place { entry: instance.check_read(rest.next().transpose())?, rest });
        Ok(())
    }
}

impl Place<'_> {
    fn is_before(&self, key: &[u8]) -> bool {
        self.entry.as_ref().is_some_and(|(next, _)| next.value() < key)
    }
}
