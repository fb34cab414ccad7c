//! Partitioned tables: their keys, and the bounds of their partitions.
//!
//! A partitioned table has no rows of its own, and its indexes have no entries. Each partition is
//! a whole table, with its own copy of every column, constraint and index of its parent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tarn_types::{Error, Result, Value, row};

use super::{Dependency, Edge, Index, IndexColumn, IndexKey, Relation, StoredSql};
use crate::oid::Oid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionKey {
    pub strategy: PartitionStrategy,
    pub columns: Vec<IndexColumn>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartitionStrategy {
    Range,
    List,
    Hash,
}

/// The place of a partition in its parent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionOf {
    pub parent: Oid,
    pub bound: PartitionBound,
}

/// The keys that a partition takes. The derived order is the one in which partitions are read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PartitionBound {
    /// `from` is included, and `to` is not.
    Range {
        from: Vec<RangeDatum>,
        to: Vec<RangeDatum>,
    },
    List(Vec<Datum>),
    Hash {
        modulus: u32,
        remainder: u32,
    },
    /// Every key that no other partition takes.
    Default,
}

/// One column of an end of a range.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RangeDatum {
    MinValue,
    Value(Datum),
    MaxValue,
}

/// A value in a bound. It is stored as a row of one column.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "Vec<u8>", try_from = "Vec<u8>")]
pub struct Datum(pub Value);

impl From<Datum> for Vec<u8> {
    fn from(Datum(value): Datum) -> Vec<u8> {
        let mut stored = Vec::new();
        row::encode(&[value], &mut stored);
        stored
    }
}

impl TryFrom<Vec<u8>> for Datum {
    type Error = Error;

    fn try_from(stored: Vec<u8>) -> Result<Datum> {
        Ok(Datum(row::Reader::new(&stored).next()?.unwrap_or_default()))
    }
}

impl PartitionStrategy {
    pub fn name(self) -> &'static str {
        match self {
            PartitionStrategy::Range => "range",
            PartitionStrategy::List => "list",
            PartitionStrategy::Hash => "hash",
        }
    }
}

impl PartitionKey {
    /// Returns the positions of the table's columns that the key reads.
    pub fn positions(&self, table: Oid) -> impl Iterator<Item = usize> {
        self.columns.iter().flat_map(move |column| match &column.key {
            IndexKey::Column(position) => vec![*position],
            IndexKey::Expression(source) => source.columns_of(table).collect(),
        })
    }
}

impl Relation {
    #[inline]
    pub fn is_partitioned(&self) -> bool {
        self.partition_key.is_some()
    }

    /// Returns the table of which this is a partition.
    #[inline]
    pub fn parent(&self) -> Option<Oid> {
        self.partition_of.as_ref().map(|place| place.parent)
    }

    /// Returns the OID under which the set of its partitions is locked. Only Serializable readers
    /// take this lock, to keep ATTACH out: no other read can tell that a partition has appeared.
    pub fn partitions_lock(&self) -> Oid {
        self.oid.toast_twin()
    }

    /// Returns the index that is attached to an index of the parent.
    pub fn heir_of_index(&self, original: Oid) -> Option<&Index> {
        self.indexes.iter().find(|index| index.inherited_from == Some(original))
    }

    /// Makes the parts that stand for some parts of the parent the table's own.
    pub fn disinherit(&mut self, is_meant: impl Fn(Oid) -> bool) {
        let indexes = self.indexes.iter_mut().map(|index| &mut index.inherited_from);
        for link in indexes.chain(self.constraints.iter_mut().map(|own| &mut own.inherited_from)) {
            link.take_if(|original| is_meant(*original));
        }
    }

    /// Returns the edges by which a partition, and each part that it inherits, go with its parent's.
    pub fn edges_to_parent(&self, parent: &Relation) -> Vec<Edge> {
        let (own, theirs) = (self.oid, parent.oid);
        let columns = self.live_columns().filter_map(|(position, column)| {
            let original = parent.find_column(&column.name)?;
            Some((Dependency::Column(own, position), Dependency::Column(theirs, original)))
        });
        let indexes = self.indexes.iter().filter_map(|index| {
            Some((
                Dependency::Index(own, index.oid),
                Dependency::Index(theirs, index.inherited_from?),
            ))
        });
        let constraints = self.constraints.iter().filter_map(|constraint| {
            let original = constraint.inherited_from?;
            Some((
                Dependency::Constraint(own, constraint.oid),
                Dependency::Constraint(theirs, original),
            ))
        });
        let triggers = self.triggers.iter().filter_map(|trigger| {
            Some((
                Dependency::Trigger(own, trigger.oid),
                Dependency::Trigger(theirs, trigger.inherited_from?),
            ))
        });
        let all = [(Dependency::Table(own), Dependency::Table(theirs))]
            .into_iter()
            .chain(columns)
            .chain(indexes)
            .chain(constraints)
            .chain(triggers);
        all.map(|(object, on)| Edge { object, on, is_automatic: true }).collect()
    }
}

/// Where the columns of one table are in another of the same tree of partitions. Columns go by
/// name, since a table that is attached may have them in another order, or have dropped some.
#[derive(Clone, Debug)]
pub struct ColumnMap {
    from: Oid,
    to: Oid,
    /// By the position in the first table. `None` for a dropped column.
    positions: Vec<Option<usize>>,
    width: usize,
}

impl ColumnMap {
    pub fn new(from: &Relation, to: &Relation) -> Result<ColumnMap> {
        let mut positions = vec![None; from.columns.len()];
        for (position, column) in from.live_columns() {
            let in_place = to
                .columns
                .get(position)
                .is_some_and(|other| !other.dropped && other.name == column.name);
            positions[position] = Some(if in_place { position } else { to.column(&column.name)? });
        }
        Ok(ColumnMap { from: from.oid, to: to.oid, positions, width: to.columns.len() })
    }

    /// Returns whether a row of either table is a row of the other.
    pub fn is_identity(&self) -> bool {
        self.positions.len() == self.width && self.pairs().all(|(from, to)| from == to)
    }

    /// Lists both positions of each column.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.positions.iter().enumerate().filter_map(|(from, to)| Some((from, (*to)?)))
    }

    /// The column must not have been dropped.
    pub fn position(&self, from: usize) -> usize {
        debug_assert!(self.positions[from].is_some());
        self.positions[from].unwrap_or(from)
    }

    pub fn positions(&self, from: &[usize]) -> Vec<usize> {
        from.iter().map(|&position| self.position(position)).collect()
    }

    pub fn row(&self, values: &[Value]) -> Vec<Value> {
        let mut row = vec![Value::Null; self.width];
        self.pairs().for_each(|(from, to)| row[to] = values[from].clone());
        row
    }

    /// Makes an expression over the first table's row one over the second's.
    pub fn source(&self, original: &StoredSql) -> StoredSql {
        let mut source = original.clone();
        let layouts = &mut Arc::make_mut(&mut source.resolutions).layouts;
        for layout in layouts.iter_mut().filter(|layout| layout.relation == self.from) {
            layout.relation = self.to;
            layout.columns.iter_mut().for_each(|(at, _)| *at = self.position(*at));
        }
        let moved = original.depends_on.iter().map(|object| match *object {
            Dependency::Column(table, at) if table == self.from => {
                Dependency::Column(self.to, self.position(at))
            }
            other => other,
        });
        source.depends_on = moved.collect();
        source
    }

    pub fn index(&self, original: &Index) -> Index {
        let mut index = original.clone();
        for column in &mut index.columns {
            column.key = match &column.key {
                IndexKey::Column(position) => IndexKey::Column(self.position(*position)),
                IndexKey::Expression(source) => IndexKey::Expression(self.source(source)),
            };
        }
        index.included = self.positions(&index.included);
        index.predicate = index.predicate.map(|predicate| self.source(&predicate));
        index
    }
}
