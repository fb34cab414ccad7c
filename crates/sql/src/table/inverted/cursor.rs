//! Finding the rows of a search, in the order of their ids.
//!
//! The rows of one item, its *postings*, are a run of keys in that order. A search is a tree of
//! cursors over them, each of which can skip ahead to an id. So an AND costs about as much as its
//! rarest item, however common the others are. The rows of a range of items are in no order, and
//! are collected and sorted first.
//!
//! Any part may be left out, or widened to all rows, at the price of testing the rows that are
//! found. That is how a search stays within its memory, and spares work that does not pay.
//!
//! Under Serializable, each id that a search passes over was missing from a run of keys that it has
//! read. A writer that would make such a row match must write a key in one of those runs.

use std::collections::VecDeque;
use std::ops::Bound;
use std::sync::Arc;

use tarn_catalog::IntoSql;
use tarn_mvcc::{Direction, Reservation, Scan, SpaceId, View};
use tarn_types::{Result, Search};

use super::key;
use crate::table::RowId;
use crate::transaction::Context;

/// The unit of cost is one key of a scan. This is the cost of starting a scan somewhere else.
const SEEK_COST: u64 = 32;
/// The cost of looking up one key.
const PROBE_COST: u64 = 12;
/// The cost of reading a row and testing it.
const FETCH_COST: u64 = 32;
/// What a part of an AND may cost before it has to show that it pays.
const TRIAL_COST: u64 = 8 * SEEK_COST;
/// Postings are taken from their scan so many at a time, which tells how dense they are.
const BATCH: usize = 8;
/// The most scans that are open at once. A larger search collects its parts one by one.
const SCANS_MAX: usize = 128;
/// So few rows are tested sooner than a range of items is collected.
const FEW_ROWS: usize = 128;

/// The rows that a search finds.
pub(crate) struct Matches {
    reader: Reader,
    cursor: Cursor,
    next: u64,
}

struct Reader {
    context: Arc<Context>,
    view: View,
    space: SpaceId,
    memory: Reservation,
    /// Whether the rows need no test. It does not change once the cursors are open.
    is_exact: bool,
    cost: u64,
    key: Vec<u8>,
}

/// A search, with the column that it is about.
type Part<'a> = (u8, &'a Search);

enum Cursor {
    Postings(Box<Postings>),
    Sorted(VecDeque<u64>),
    /// The first cursor proposes rows. The others may object.
    All(Box<Cursor>, Vec<Filter>),
    AtLeast(usize, Vec<Cursor>),
}

struct Filter {
    cursor: Cursor,
    cost: u64,
    objections: u64,
}

struct Postings {
    column: u8,
    item: Vec<u8>,
    /// `None` once it has ended.
    scan: Option<Scan>,
    ahead: VecDeque<u64>,
    /// The last id that the scan gave.
    last: u64,
    /// About how far apart the ids are.
    gap: u64,
    /// The last id that it was asked to confirm.
    proposed: u64,
}

impl Matches {
    /// Starts a search for the rows that all the parts find. Returns `None` if it is no narrower
    /// than the table.
    pub fn open(
        context: Arc<Context>,
        view: View,
        space: SpaceId,
        parts: &[Part],
    ) -> Result<Option<Matches>> {
        let memory = context.transaction.reserve("the rows that an index finds");
        let mut reader =
            Reader { context, view, space, memory, is_exact: true, cost: 0, key: Vec::new() };
        Ok(reader.open_all(parts)?.map(|cursor| Matches { reader, cursor, next: 0 }))
    }

    /// Returns whether every row that it finds is known to pass the tests.
    pub fn is_exact(&self) -> bool {
        self.reader.is_exact
    }

    pub fn next(&mut self) -> Result<Option<RowId>> {
        let found = self.cursor.seek(self.next, &mut self.reader)?;
        self.next = found.map_or(u64::MAX, |id| id + 1);
        Ok(found.map(RowId))
    }
}

fn scans(search: &Search) -> usize {
    match search {
        Search::AtLeast(_, parts) => parts.iter().map(scans).sum(),
        Search::Candidates(inner) => scans(inner),
        _ => 1,
    }
}

fn has_range(search: &Search) -> bool {
    match search {
        Search::AtLeast(_, parts) => parts.iter().any(has_range),
        Search::Candidates(inner) => has_range(inner),
        _ => matches!(search, Search::Between(..)),
    }
}

// In what follows, no cursor stands for all rows.
impl Reader {
    fn open(&mut self, (column, search): Part) -> Result<Option<Cursor>> {
        match search {
            Search::All => {
                self.is_exact = false;
                Ok(None)
            }
            Search::Candidates(inner) => {
                self.is_exact = false;
                self.open((column, inner))
            }
            Search::Item(item) => {
                Ok(Some(Cursor::Postings(Box::new(Postings::open(column, item, self)?))))
            }
            Search::Between(..) => self.collect(column, std::slice::from_ref(search)),
            Search::AtLeast(needed, parts) if *needed == parts.len() => {
                self.open_all(&[(column, search)])
            }
            Search::AtLeast(needed, parts) if has_range(search) || scans(search) > SCANS_MAX => {
                self.is_exact &= *needed == 1;
                self.collect(column, parts)
            }
            Search::AtLeast(needed, parts) => {
                let cursors = parts.iter().map(|part| self.open((column, part)));
                Ok(cursors
                    .collect::<Result<Option<_>>>()?
                    .map(|cursors| Cursor::AtLeast(*needed, cursors)))
            }
        }
    }

    fn open_all(&mut self, parts: &[Part]) -> Result<Option<Cursor>> {
        let mut pending = parts.to_vec();
        let mut of_items = Vec::new();
        let mut of_ranges = Vec::new();
        let mut open_scans = 0;
        while let Some((column, search)) = pending.pop() {
            match search {
                Search::Candidates(inner) => {
                    self.is_exact = false;
                    pending.push((column, inner));
                }
                Search::AtLeast(needed, inner) if *needed == inner.len() => {
                    pending.extend(inner.iter().map(|part| (column, part)));
                }
                _ if open_scans > SCANS_MAX => self.is_exact = false,
                _ => {
                    open_scans += scans(search).min(SCANS_MAX);
                    if has_range(search) { &mut of_ranges } else { &mut of_items }
                        .push((column, search));
                }
            }
        }
        if !of_ranges.is_empty()
            && let Some(mut cursor) = self.intersect(&of_items)?
        {
            let mut ids = VecDeque::new();
            while ids.len() <= FEW_ROWS {
                let Some(id) = cursor.seek(ids.back().map_or(0, |last| last + 1), self)? else {
                    self.is_exact = false;
                    return Ok(Some(Cursor::Sorted(ids)));
                };
                ids.push_back(id);
            }
        }
        self.intersect(&[of_items, of_ranges].concat())
    }

    fn intersect(&mut self, parts: &[Part]) -> Result<Option<Cursor>> {
        let cursors = parts.iter().filter_map(|&part| self.open(part).transpose());
        let mut cursors: Vec<_> = cursors.collect::<Result<_>>()?;
        cursors.sort_by_key(Cursor::gap);
        let Some(rarest) = cursors.pop() else { return Ok(None) };
        let filters: Vec<_> = cursors
            .into_iter()
            .rev()
            .map(|cursor| Filter { cursor, cost: 0, objections: 0 })
            .collect();
        Ok(Some(if filters.is_empty() { rarest } else { Cursor::All(Box::new(rarest), filters) }))
    }

    /// Collects the rows that any of the parts finds.
    fn collect(&mut self, column: u8, parts: &[Search]) -> Result<Option<Cursor>> {
        let mut ids = Vec::new();
        for part in parts {
            if let Search::Between(first, end) = part {
                let mut scan = self.scan(key::edge(column, first), key::edge(column, end));
                while let Some(entry) = scan.advance().sql()? {
                    if !self.keep(key::split(entry.key)?.0.0, &mut ids)? {
                        return Ok(None);
                    }
                }
                continue;
            }
            let Some(mut cursor) = self.open((column, part))? else { return Ok(None) };
            let mut next = 0;
            while let Some(id) = cursor.seek(next, self)? {
                next = id + 1;
                if !self.keep(id, &mut ids)? {
                    return Ok(None);
                }
            }
        }
        ids.sort_unstable();
        ids.dedup();
        Ok(Some(Cursor::Sorted(ids.into())))
    }

    /// Adds an id to a list. Returns false, and gives up on exactness, if there is no memory for it.
    fn keep(&mut self, id: u64, ids: &mut Vec<u64>) -> Result<bool> {
        self.context.check()?;
        if ids.len() == ids.capacity() {
            ids.sort_unstable();
            ids.dedup();
            let more = (2 * ids.len()).max(FEW_ROWS).saturating_sub(ids.capacity());
            if self.memory.grow(more * size_of::<u64>()).is_err() {
                self.memory.shrink(ids.capacity() * size_of::<u64>());
                self.is_exact = false;
                return Ok(false);
            }
            ids.reserve_exact(ids.capacity() + more - ids.len());
        }
        ids.push(id);
        Ok(true)
    }

    fn scan(&mut self, start: Vec<u8>, end: Vec<u8>) -> Scan {
        self.cost += SEEK_COST;
        self.view.scan(
            self.space,
            (Bound::Included(start), Bound::Excluded(end)),
            Direction::Forward,
        )
    }
}

impl Cursor {
    /// Returns the least id from `target` on. No target may be below an earlier one.
    fn seek(&mut self, mut target: u64, reader: &mut Reader) -> Result<Option<u64>> {
        match self {
            Cursor::Postings(postings) => postings.seek(target, reader),
            Cursor::Sorted(ids) => Ok(skip_to(target, ids)),
            Cursor::All(first, filters) => 'rows: loop {
                let Some(proposed) = first.seek(target, reader)? else { return Ok(None) };
                if !reader.is_exact {
                    filters.retain(|filter| {
                        filter.cost <= TRIAL_COST + filter.objections * FETCH_COST
                    });
                }
                for filter in filters.iter_mut() {
                    let before = reader.cost;
                    let Some(own) = filter.cursor.confirm(proposed, reader)? else {
                        return Ok(None);
                    };
                    filter.cost += reader.cost - before;
                    if own > proposed {
                        filter.objections += 1;
                        target = own;
                        continue 'rows;
                    }
                }
                return Ok(Some(proposed));
            },
            Cursor::AtLeast(needed, cursors) => {
                let mut ids = Vec::with_capacity(cursors.len());
                loop {
                    for cursor in cursors.iter_mut() {
                        ids.extend(cursor.seek(target, reader)?);
                    }
                    if ids.len() < *needed {
                        return Ok(None);
                    }
                    // Too few of the cursors are at or before any lesser id.
                    let (lesser, &mut pivot, _) = ids.select_nth_unstable(*needed - 1);
                    if lesser.iter().all(|&id| id == pivot) {
                        return Ok(Some(pivot));
                    }
                    target = pivot;
                    ids.clear();
                }
            }
        }
    }

    /// Like [`seek`](Self::seek), but if it lacks the id, it may return a greater one that it lacks too.
    fn confirm(&mut self, proposed: u64, reader: &mut Reader) -> Result<Option<u64>> {
        match self {
            Cursor::Postings(postings) => postings.confirm(proposed, reader),
            _ => self.seek(proposed, reader),
        }
    }

    /// Returns about how far apart its ids are.
    fn gap(&self) -> u64 {
        match self {
            Cursor::Postings(postings) => postings.gap,
            Cursor::Sorted(ids) => gap_of(ids),
            Cursor::All(first, _) => first.gap(),
            Cursor::AtLeast(_, cursors) => {
                cursors.iter().map(Cursor::gap).min().unwrap_or(u64::MAX)
            }
        }
    }
}

fn skip_to(target: u64, ids: &mut VecDeque<u64>) -> Option<u64> {
    while ids.pop_front_if(|id| *id < target).is_some() {}
    ids.front().copied()
}

/// A list that is shorter than a batch counts as rarer than any other.
fn gap_of(ids: &VecDeque<u64>) -> u64 {
    match ids.len() {
        ..BATCH => u64::MAX,
        count => (ids[count - 1] - ids[0]) / (count as u64 - 1),
    }
}

impl Postings {
    fn open(column: u8, item: &[u8], reader: &mut Reader) -> Result<Postings> {
        let ahead = VecDeque::with_capacity(BATCH);
        let mut postings =
            Postings { column, item: item.into(), scan: None, ahead, last: 0, gap: 0, proposed: 0 };
        postings.start_at(0, reader);
        postings.fill(reader).map(|()| postings)
    }

    fn start_at(&mut self, target: u64, reader: &mut Reader) {
        let mut start = Vec::new();
        key::append(self.column, &self.item, RowId(target), &mut start);
        self.scan = Some(reader.scan(start, key::edge_after(self.column, &self.item)));
    }

    fn fill(&mut self, reader: &mut Reader) -> Result<()> {
        reader.context.check()?;
        reader.cost += BATCH as u64;
        while let Some(scan) = self.scan.as_mut().filter(|_| self.ahead.len() < BATCH) {
            match scan.advance().sql()? {
                Some(entry) => {
                    self.last = key::split(entry.key)?.0.0;
                    self.ahead.push_back(self.last);
                }
                None => self.scan = None,
            }
        }
        self.gap = gap_of(&self.ahead);
        Ok(())
    }

    /// Where the proposals are much rarer than the postings, a look-up for each beats a scan.
    fn confirm(&mut self, proposed: u64, reader: &mut Reader) -> Result<Option<u64>> {
        let before = std::mem::replace(&mut self.proposed, proposed).max(self.last);
        if self.scan.is_none()
            || proposed.saturating_sub(before) <= self.gap.saturating_mul(PROBE_COST)
        {
            return self.seek(proposed, reader);
        }
        reader.context.check()?;
        reader.cost += PROBE_COST;
        reader.key.clear();
        key::append(self.column, &self.item, RowId(proposed), &mut reader.key);
        let is_listed = reader.view.get(reader.space, &reader.key, |_| ()).sql()?.is_some();
        Ok(Some(proposed + u64::from(!is_listed)))
    }

    fn seek(&mut self, target: u64, reader: &mut Reader) -> Result<Option<u64>> {
        loop {
            let found = skip_to(target, &mut self.ahead);
            if found.is_some() || self.scan.is_none() {
                return Ok(found);
            }
            if target.saturating_sub(self.last) > self.gap.saturating_mul(SEEK_COST) {
                self.start_at(target, reader);
            }
            self.fill(reader)?;
        }
    }
}
