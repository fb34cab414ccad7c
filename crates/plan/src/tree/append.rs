//! The step that reads the partitions of a table.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use tarn_catalog::{Candidates, Partitions};
use tarn_types::{Comparison, Result, Value};

use super::{SortKey, TableUse};
use crate::expr::{Expr, Slot};

/// Yields the rows of its inputs. Each input reads one partition into the slots of the whole table.
#[derive(Clone)]
pub struct Append {
    pub source: TableUse,
    /// `None` in a plan that only describes its statement, and has no inputs.
    pub partitions: Option<Arc<Partitions>>,
    /// The number of each input's partition.
    pub numbers: Vec<usize>,
    /// Rules more partitions out when the step starts, by values that the planner could not know.
    pub pruning: Option<Pruning>,
    /// The order by which the inputs are merged. Without one, they are read in turn.
    pub order: Vec<SortKey>,
    pub carried: Vec<Slot>,
}

/// What a condition says of the partition key.
#[derive(Clone)]
pub enum Pruning {
    /// All of the tests hold, each for the column at a position in the key, and so do the others.
    All(Vec<(usize, PartitionTest)>, Vec<Pruning>),
    Any(Vec<Pruning>),
}

#[derive(Clone)]
pub enum PartitionTest {
    Compare(Comparison, Expr),
    In(Expr),
    NotIn(Expr),
    IsNull(bool),
}

/// Gives the value of an operand, if it can be had.
pub type Operands<'a> = dyn FnMut(&Expr) -> Result<Option<Value>> + 'a;

impl Append {
    /// Returns the position of the input that reads a partition. The numbers rise or fall.
    pub fn position_of(&self, number: usize) -> Option<usize> {
        match self.numbers.first() <= self.numbers.last() {
            true => self.numbers.binary_search(&number).ok(),
            false => self.numbers.binary_search_by(|other| number.cmp(other)).ok(),
        }
    }
}

impl Pruning {
    pub fn operands(&self) -> Vec<&Expr> {
        let (Pruning::All(_, others) | Pruning::Any(others)) = self;
        let mut operands: Vec<_> = others.iter().flat_map(Pruning::operands).collect();
        if let Pruning::All(tests, _) = self {
            operands.extend(tests.iter().filter_map(|(_, test)| test.operand()));
        }
        operands
    }

    /// Returns the numbers of the partitions that may have rows which pass, or `None` for all.
    pub fn select(
        &self,
        partitions: &Partitions,
        value_of: &mut Operands,
    ) -> Result<Option<BTreeSet<usize>>> {
        self.select_among(&vec![Candidates::ALL; partitions.key_width()], partitions, value_of)
    }

    fn select_among(
        &self,
        known: &[Candidates],
        partitions: &Partitions,
        value_of: &mut Operands,
    ) -> Result<Option<BTreeSet<usize>>> {
        match self {
            Pruning::All(tests, others) => {
                let mut columns = known.to_vec();
                for (column, test) in tests {
                    test.narrow(&mut columns[*column], value_of)?;
                }
                let mut numbers = partitions.select(&columns)?;
                for other in others {
                    numbers = match (numbers, other.select_among(&columns, partitions, value_of)?) {
                        (Some(ours), Some(theirs)) => Some(&ours & &theirs),
                        (ours, theirs) => ours.or(theirs),
                    };
                }
                Ok(numbers)
            }
            Pruning::Any(arms) => {
                let mut numbers = BTreeSet::new();
                for arm in arms {
                    let Some(more) = arm.select_among(known, partitions, value_of)? else {
                        return Ok(None);
                    };
                    numbers.extend(more);
                }
                Ok(Some(numbers))
            }
        }
    }
}

impl PartitionTest {
    fn operand(&self) -> Option<&Expr> {
        match self {
            PartitionTest::Compare(_, operand)
            | PartitionTest::In(operand)
            | PartitionTest::NotIn(operand) => Some(operand),
            PartitionTest::IsNull(_) => None,
        }
    }

    fn narrow(&self, column: &mut Candidates, value_of: &mut Operands) -> Result<()> {
        let Candidates { values, range: (lower, upper), excluded } = column;
        let mut keep = |kept: &[Value]| {
            let is_candidate =
                |value: &&Value| values.as_ref().is_none_or(|known| known.contains(value));
            *values = Some(kept.iter().filter(is_candidate).cloned().collect());
        };
        if let PartitionTest::IsNull(true) = self {
            keep(&[Value::Null]);
            return Ok(());
        }
        let operand = self.operand().map_or(Ok(None), value_of)?;
        // A null is not in an empty list.
        if !matches!(self, PartitionTest::NotIn(_)) {
            excluded.insert(Value::Null);
        }
        let Some(operand) = operand else { return Ok(()) };
        match self {
            _ if operand.is_null() => keep(&[]),
            PartitionTest::Compare(Comparison::Eq, _) => keep(&[operand]),
            PartitionTest::Compare(Comparison::Ne, _) => _ = excluded.insert(operand),
            PartitionTest::Compare(comparison, _) => {
                let is_lower = matches!(comparison, Comparison::Gt | Comparison::Ge);
                let end = if is_lower { lower } else { upper };
                let is_tighter = match &*end {
                    Bound::Included(known) | Bound::Excluded(known) if is_lower => operand > *known,
                    Bound::Included(known) | Bound::Excluded(known) => operand < *known,
                    Bound::Unbounded => true,
                };
                if is_tighter {
                    let is_included = matches!(comparison, Comparison::Ge | Comparison::Le);
                    *end = if is_included {
                        Bound::Included(operand)
                    } else {
                        Bound::Excluded(operand)
                    };
                }
            }
            PartitionTest::In(_) => keep(operand.as_array()?.elements()),
            PartitionTest::NotIn(_) => {
                let elements = operand.as_array()?.elements();
                excluded
                    .extend(elements.iter().cloned().chain(elements.first().map(|_| Value::Null)));
            }
            PartitionTest::IsNull(_) => {}
        }
        Ok(())
    }
}
