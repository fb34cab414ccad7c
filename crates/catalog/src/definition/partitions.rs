//! The partitions of one table, arranged for finding those that can hold some keys.
//!
//! Keys are given here as they compare: a text under a linguistic collation is its sort key.

use std::collections::BTreeSet;
use std::ops::{Bound, RangeBounds};

use tarn_types::{Result, Type, Value, partition_hash};

use super::{Datum, PartitionBound, PartitionKey, PartitionStrategy, RangeDatum};
use crate::oid::Oid;

/// Lists of values for several columns are combined only up to this many keys.
const KEYS_MAX: usize = 10_000;

/// A partition is known here by its *number*: its place in the order of the bounds.
#[derive(Debug, PartialEq)]
pub struct Partitions {
    strategy: PartitionStrategy,
    types: Vec<Type>,
    members: Vec<(PartitionBound, Oid)>,
    /// Each value of every list, in order, with the number of its partition.
    listed: Vec<(Value, usize)>,
    moduli: BTreeSet<u32>,
}

/// What some conditions allow one column of the key to be.
#[derive(Clone)]
pub struct Candidates {
    /// If it is known to be one of some values, those. Null may be among them.
    pub values: Option<BTreeSet<Value>>,
    pub range: (Bound<Value>, Bound<Value>),
    pub excluded: BTreeSet<Value>,
}

impl Candidates {
    pub const ALL: Candidates = Candidates {
        values: None,
        range: (Bound::Unbounded, Bound::Unbounded),
        excluded: BTreeSet::new(),
    };

    fn admits(&self, value: &Value) -> bool {
        self.range.contains(value) && !self.excluded.contains(value)
    }
}

impl PartitionKey {
    /// Returns a bound with its values as they compare.
    pub fn comparable(&self, bound: &PartitionBound) -> Result<PartitionBound> {
        let mut bound = bound.clone();
        let convert = |column: usize, Datum(value): &mut Datum| match self.columns[column]
            .sort_locale()
        {
            Some(locale) => locale.sort_key(&value.clone()).map(|key| *value = key.into_owned()),
            None => Ok(()),
        };
        match &mut bound {
            PartitionBound::Range { from, to } => {
                for (column, datum) in from.iter_mut().enumerate().chain(to.iter_mut().enumerate())
                {
                    if let RangeDatum::Value(datum) = datum {
                        convert(column, datum)?;
                    }
                }
            }
            PartitionBound::List(values) => {
                values.iter_mut().try_for_each(|datum| convert(0, datum))?;
                values.sort();
            }
            PartitionBound::Hash { .. } | PartitionBound::Default => {}
        }
        Ok(bound)
    }
}

impl PartitionBound {
    /// Returns whether some key is within both bounds, which must be comparable.
    pub fn overlaps(&self, other: &PartitionBound) -> bool {
        use PartitionBound::{Default, Hash, List, Range};
        match (self, other) {
            (Range { from, to }, Range { from: other_from, to: other_to }) => {
                from < other_to && other_from < to
            }
            (List(values), List(others)) => {
                values.iter().any(|value| others.binary_search(value).is_ok())
            }
            (Hash { modulus: a, remainder: x }, Hash { modulus: b, remainder: y }) => {
                x % a.min(b) == y % a.min(b)
            }
            (Default, Default) => true,
            _ => false,
        }
    }
}

impl Partitions {
    pub fn new(key: &PartitionKey, bounds: &[(Oid, PartitionBound)]) -> Result<Partitions> {
        let members = bounds.iter().map(|(oid, bound)| Ok((key.comparable(bound)?, *oid)));
        let mut members: Vec<_> = members.collect::<Result<_>>()?;
        members.sort();
        let mut listed = Vec::new();
        let mut moduli = BTreeSet::new();
        for (number, (bound, _)) in members.iter().enumerate() {
            match bound {
                PartitionBound::List(values) => {
                    listed.extend(values.iter().map(|datum| (datum.0.clone(), number)))
                }
                PartitionBound::Hash { modulus, .. } => _ = moduli.insert(*modulus),
                PartitionBound::Range { .. } | PartitionBound::Default => {}
            }
        }
        listed.sort();
        let types = key.columns.iter().map(|column| column.ty).collect();
        Ok(Partitions { strategy: key.strategy, types, members, listed, moduli })
    }

    /// The comparable bound and the OID of each partition.
    pub fn members(&self) -> &[(PartitionBound, Oid)] {
        &self.members
    }

    pub fn key_width(&self) -> usize {
        self.types.len()
    }

    pub fn oids(&self) -> impl Iterator<Item = Oid> {
        self.members.iter().map(|(_, oid)| *oid)
    }

    pub fn oid(&self, number: usize) -> Oid {
        self.members[number].1
    }

    pub fn default(&self) -> Option<usize> {
        matches!(self.members.last(), Some((PartitionBound::Default, _)))
            .then(|| self.members.len() - 1)
    }

    /// Returns whether no key belongs to two partitions.
    pub fn are_disjoint(&self) -> bool {
        let is_hash = self.strategy == PartitionStrategy::Hash;
        let overlaps_later = |(number, (bound, _)): (usize, &(PartitionBound, Oid))| {
            let later = self.members[number + 1..].iter();
            later.take(if is_hash { usize::MAX } else { 1 }).any(|(other, _)| bound.overlaps(other))
        };
        !self.members.iter().enumerate().any(overlaps_later)
            && self.listed.windows(2).all(|pair| pair[0].0 != pair[1].0 || pair[0].1 == pair[1].1)
    }

    /// Returns the number of the partition that a key belongs to.
    pub fn find(&self, key: &[Value]) -> Result<Option<usize>> {
        let found = match self.strategy {
            PartitionStrategy::Range if key.iter().any(Value::is_null) => None,
            PartitionStrategy::Range => {
                let is_above = |end: &[RangeDatum]| {
                    let mut orders = end.iter().zip(key).map(|(datum, value)| match datum {
                        RangeDatum::MinValue => std::cmp::Ordering::Less,
                        RangeDatum::Value(Datum(own)) => own.cmp(value),
                        RangeDatum::MaxValue => std::cmp::Ordering::Greater,
                    });
                    orders.find(|order| order.is_ne()).is_some_and(|order| order.is_gt())
                };
                let number = self.first_range(|_, to| is_above(to));
                self.range(number).filter(|(from, _)| !is_above(from)).map(|_| number)
            }
            PartitionStrategy::List => {
                let found = self.listed.binary_search_by(|(value, _)| value.cmp(&key[0]));
                found.ok().map(|place| self.listed[place].1)
            }
            PartitionStrategy::Hash => {
                let hash = partition_hash(self.types.iter().copied().zip(key))?;
                self.moduli.iter().find_map(|&modulus| {
                    let wanted = PartitionBound::Hash {
                        modulus,
                        remainder: (hash % u64::from(modulus)) as u32,
                    };
                    self.members.binary_search_by(|(bound, _)| bound.cmp(&wanted)).ok()
                })
            }
        };
        Ok(found.or(self.default()))
    }

    /// Returns the numbers of the partitions that may have a key whose columns are all among their
    /// candidates, or `None` for every partition.
    pub fn select(&self, columns: &[Candidates]) -> Result<Option<BTreeSet<usize>>> {
        let mut prefixes = vec![Vec::new()];
        let mut rest = columns;
        while let [column @ Candidates { values: Some(values), .. }, later @ ..] = rest
            && (prefixes.len() == 1 || prefixes.len() * values.len() <= KEYS_MAX)
        {
            let values = || values.iter().filter(|value| column.admits(value));
            let longer = prefixes.iter().flat_map(|prefix| {
                values().map(|value| [prefix, std::slice::from_ref(value)].concat())
            });
            (prefixes, rest) = (longer.collect(), later);
        }
        let mut numbers = BTreeSet::new();
        for prefix in prefixes {
            match (rest, self.strategy) {
                ([], _) => numbers.extend(self.find(&prefix)?),
                (_, PartitionStrategy::Hash) => return Ok(None),
                ([column, ..], PartitionStrategy::List) => {
                    let listed = self.listed.iter().filter(|(value, _)| column.admits(value));
                    numbers.extend(listed.map(|(_, number)| *number).chain(self.default()));
                }
                _ if prefix.iter().any(Value::is_null) => numbers.extend(self.default()),
                ([column, ..], PartitionStrategy::Range) => {
                    self.select_ranges(&prefix, column, &mut numbers)
                }
            }
        }
        Ok(Some(numbers))
    }

    /// Adds the partitions of the keys that start with `prefix`, and go on with one of `next`.
    fn select_ranges(&self, prefix: &[Value], next: &Candidates, numbers: &mut BTreeSet<usize>) {
        use RangeDatum::{MaxValue, MinValue};
        let end = |value: Option<&Value>, padding: RangeDatum| {
            let values =
                prefix.iter().chain(value).map(|value| RangeDatum::Value(Datum(value.clone())));
            Vec::from_iter(values.chain(std::iter::repeat(padding)).take(self.types.len()))
        };
        let low = match &next.range.0 {
            Bound::Included(value) => end(Some(value), MinValue),
            Bound::Excluded(value) => end(Some(value), MaxValue),
            Bound::Unbounded => end(None, MinValue),
        };
        let (high, has_high) = match &next.range.1 {
            Bound::Included(value) => (end(Some(value), MaxValue), true),
            Bound::Excluded(value) => (end(Some(value), MinValue), false),
            Bound::Unbounded => (end(None, MaxValue), false),
        };
        let is_beyond = |end: &[RangeDatum]| if has_high { *end > *high } else { *end >= *high };
        let first = self.first_range(|_, to| *to > *low);
        let after = self.first_range(|from, _| is_beyond(from));
        numbers.extend(first..after);

        // The default partition has the gaps between the ranges, and every key with a null.
        let mut reached = &low[..];
        let is_gapless = (first..after)
            .filter_map(|number| self.range(number))
            .all(|(from, to)| from <= std::mem::replace(&mut reached, to));
        let has_no_null = prefix.len() + 1 == self.types.len() && !next.admits(&Value::Null);
        if !(is_gapless && is_beyond(reached) && has_no_null) {
            numbers.extend(self.default());
        }
    }

    fn range(&self, number: usize) -> Option<(&[RangeDatum], &[RangeDatum])> {
        match self.members.get(number)? {
            (PartitionBound::Range { from, to }, _) => Some((from, to)),
            _ => None,
        }
    }

    /// Returns the number of the first range that passes a test which all the later ones pass too.
    fn first_range(&self, test: impl Fn(&[RangeDatum], &[RangeDatum]) -> bool) -> usize {
        self.members.partition_point(
            |(bound, _)| matches!(bound, PartitionBound::Range { from, to } if !test(from, to)),
        )
    }
}
