//! Planning the scan of a partitioned table: which partitions to read, and how to read each.
//!
//! A partition's scan fills the slots of the whole table, so the conditions and the wanted order
//! pass to it unchanged. Only a partition whose columns are in other places gets slots of its own.

use std::sync::Arc;

use tarn_catalog::{ColumnMap, Oid, PartitionStrategy, Partitions};
use tarn_types::{Comparison, Result, Type, Value};

use super::Planner;
use super::access::probe;
use super::condition::comparison;
use super::estimate::ROW_COST;
use super::rewrite::{Goal, Planned};
use crate::env::PlanCacheMode;
use crate::expr::{Expr, Op, Slot, Slots};
use crate::tree::{
    Append, Estimate, Label, PartitionTest, Plan, Probe, Pruning, Sort, SortKey, Step,
    SystemColumn, TableUse,
};

/// A plan for all values of its parameters has at most this many partitions of a table. With more,
/// locking them all takes longer than planning each run for the few that it needs.
const GENERIC_PARTITIONS_MAX: usize = 16;

/// Only this many levels of ANDs and ORs are looked into.
const DEPTH_MAX: usize = 8;

/// What the planner asks about partitioned tables. Whoever answers also takes the locks.
pub trait PartitionEnv {
    /// Returns `None` if the plan is not going to be run.
    fn partitions(&self, source: &TableUse) -> Result<Option<Arc<Partitions>>>;

    /// Returns the expressions of the partition key over the table's slots, as they compare.
    fn key(&self, source: &TableUse) -> Result<Option<Vec<Expr>>>;

    /// Locks a partition, and returns its use in the slots of its parent.
    fn open(&self, parent: &TableUse, partition: Oid) -> Result<(TableUse, ColumnMap)>;

    /// Asks for the statement to be bound again for each run. Returns false if this is such a run.
    fn defer(&self) -> bool;
}

impl Planner<'_> {
    pub(super) fn plan_partitions(
        &self,
        source: &TableUse,
        conditions: Vec<Expr>,
        goal: Goal,
    ) -> Result<Planned> {
        let mut append = Append {
            source: source.clone(),
            partitions: None,
            numbers: Vec::new(),
            pruning: None,
            order: Vec::new(),
            carried: Vec::new(),
        };
        let Some(partitions) = self.partitioning.partitions(source)? else {
            return Ok(self.append(append, Vec::new())?.into());
        };
        let key = self.partitioning.key(source)?.unwrap_or_default();
        let pruning = pruning_of(&conditions, &key, &source.slots().collect(), 0);
        let selected = pruning
            .as_ref()
            .map_or(Ok(None), |pruning| pruning.select(&partitions, &mut known_value))?;
        let mut numbers =
            selected.map_or_else(|| (0..partitions.members().len()).collect(), Vec::from_iter);
        let is_open = |operand: &&Expr| !matches!(known_value(operand), Ok(Some(_)));
        let pruning =
            pruning.filter(|pruning| numbers.len() > 1 && pruning.operands().iter().any(is_open));
        let operands = pruning.iter().flat_map(Pruning::operands);
        if operands.flat_map(Expr::parts).any(|part| matches!(part.op, Op::Parameter(_)))
            && numbers.len() > GENERIC_PARTITIONS_MAX
            && !matches!(self.settings.plan_cache_mode, PlanCacheMode::Generic)
            && self.partitioning.defer()
        {
            return Ok(self.append(append, Vec::new())?.into());
        }

        let is_by_range = source
            .table
            .partition_key
            .as_ref()
            .is_some_and(|key| key.strategy == PartitionStrategy::Range);
        let has_default = partitions.default().is_some_and(|default| numbers.contains(&default));
        let direction = direction_of(&key, goal.order).filter(|_| is_by_range && !has_default);
        if direction == Some(true) {
            numbers.reverse();
        }
        let inputs = numbers.iter().map(|&number| {
            self.plan_partition(source, partitions.oid(number), conditions.clone(), goal)
        });
        let mut inputs: Vec<_> = inputs.collect::<Result<_>>()?;
        if inputs.len() == 1 {
            return Ok(inputs.remove(0));
        }
        let is_ordered = inputs.iter().any(|input| input.is_ordered);
        if is_ordered && direction.is_none() {
            append.order = goal.order.to_vec();
        }
        let in_order = |input: Planned| match is_ordered && !input.is_ordered {
            true => self.add(
                input.plan,
                Step::Sort(Arc::new(Sort {
                    keys: goal.order.to_vec(),
                    carried: Vec::new(),
                    limit: None,
                })),
            ),
            false => Ok(input.plan),
        };
        let inputs = inputs.into_iter().map(in_order).collect::<Result<_>>()?;
        let plan = self
            .append(Append { partitions: Some(partitions), numbers, pruning, ..append }, inputs)?;
        Ok(Planned { plan, is_ordered })
    }

    fn append(&self, append: Append, inputs: Vec<Plan>) -> Result<Plan> {
        let width = append.source.table.partition_key.as_ref().map_or(0, |key| key.columns.len());
        let is_fixed = |column: usize| {
            match &append.pruning {
            Some(Pruning::All(tests, _)) => tests.iter().any(|test| matches!(test, (at, PartitionTest::Compare(Comparison::Eq, _)) if *at == column)),
            _ => false,
        }
        };
        let share = if (0..width).all(is_fixed) { 1.0 / inputs.len().max(1) as f64 } else { 1.0 };
        let rows = share * inputs.iter().map(|input| input.estimate.rows).sum::<f64>();
        let cost = share * inputs.iter().map(|input| input.estimate.cost).sum::<f64>();
        let merging = if append.order.is_empty() { 0.0 } else { rows * ROW_COST };
        let estimate = Estimate::new(rows, cost + merging);
        Ok(Plan { estimate, ..Plan::new(Step::Append(Arc::new(append)), inputs) })
    }

    fn plan_partition(
        &self,
        parent: &TableUse,
        oid: Oid,
        conditions: Vec<Expr>,
        goal: Goal,
    ) -> Result<Planned> {
        let (mut source, columns) = self.partitioning.open(parent, oid)?;
        let mut copies = Vec::new();
        if !columns.is_identity() {
            source.first = self.spare_slots(&source);
            let copy = |(theirs, own)| {
                (
                    parent.column(theirs),
                    Expr::column(source.column(own), &source.table.columns[own]),
                )
            };
            copies.extend(columns.pairs().map(copy));
            copies.extend(SystemColumn::ALL.map(|(column, ty)| {
                (parent.system(column), Expr::slot(source.system(column), ty, -1))
            }));
        }
        if !source.has_partitions {
            let rows = self.table_rows(&source)?;
            self.partition_rows.borrow_mut().entry(parent.first).or_default().insert(oid, rows);
        }
        let outer = self.partition.replace(Some(source.clone()));
        let planned = self.plan(Plan::scan(source).compute(copies), conditions, goal);
        self.partition.replace(outer);
        planned
    }

    /// Makes slots for the columns of a partition, and returns the first.
    fn spare_slots(&self, source: &TableUse) -> Slot {
        let mut labels = self.labels.borrow_mut();
        let first = Slot(labels.len());
        let names = source.table.columns.iter().map(|column| column.name.as_str());
        let names = names.chain(["ctid", "xmin", "xmax", "cmin", "tableoid"]);
        labels.extend(
            names.map(|name| Label { relation: source.alias.clone(), column: name.into() }),
        );
        first
    }

    /// Returns the partition that is being planned, if it has the slots of this table.
    pub(super) fn stand_in(&self, source: &TableUse) -> Option<TableUse> {
        self.partition
            .borrow()
            .as_ref()
            .filter(|partition| {
                source.has_partitions
                    && !partition.has_partitions
                    && partition.first == source.first
            })
            .cloned()
    }
}

/// Returns whether the order is descending, if it starts with the partition key in one direction.
fn direction_of(key: &[Expr], order: &[SortKey]) -> Option<bool> {
    let descending = order.first()?.order.descending;
    let agrees = |(key, wanted): (&Expr, &SortKey)| {
        *key == wanted.expr && wanted.order.descending == descending
    };
    (!key.is_empty() && key.iter().zip(order).all(agrees)).then_some(descending)
}

fn known_value(operand: &Expr) -> Result<Option<Value>> {
    if let Some((text, locale)) = operand.as_sort_key() {
        return known_value(text)?.map(|text| Ok(locale.sort_key(&text)?.into_owned())).transpose();
    }
    Ok(match &operand.op {
        Op::Const(value) => Some(value.clone()),
        Op::Sorted(_) => known_value(&operand.args[0])?,
        Op::Array { stacked: false } => {
            let elements = operand.args.iter().map(known_value).collect::<Result<Option<_>>>()?;
            elements.map(Value::array)
        }
        _ => None,
    })
}

/// Reads conditions that all hold. `own` are the table's slots, which no operand may read.
fn pruning_of<'a>(
    conditions: impl IntoIterator<Item = &'a Expr>,
    key: &[Expr],
    own: &Slots,
    depth: usize,
) -> Option<Pruning> {
    let mut tests = Vec::new();
    let mut others = Vec::new();
    for term in conditions.into_iter().flat_map(Expr::terms) {
        match term.op {
            Op::Or if depth < DEPTH_MAX => {
                let arms = term.args.iter().map(|arm| pruning_of([arm], key, own, depth + 1));
                others.extend(arms.collect::<Option<_>>().map(Pruning::Any));
            }
            Op::Or => {}
            Op::Const(Value::Null | Value::Bool(false)) if !key.is_empty() => {
                others.push(Pruning::Any(Vec::new()))
            }
            _ => tests.extend(
                key.iter()
                    .enumerate()
                    .filter_map(|(column, key)| Some((column, test_of(term, key, own)?))),
            ),
        }
    }
    (!tests.is_empty() || !others.is_empty()).then_some(Pruning::All(tests, others))
}

fn test_of(term: &Expr, key: &Expr, own: &Slots) -> Option<PartitionTest> {
    if let Some((comparison, value)) = comparison(term, key, own) {
        return Some(PartitionTest::Compare(comparison, value.clone()));
    }
    match (probe(term, key, own), &term.op, &term.args[..]) {
        (Some((Probe::Equal(value), _)), ..) => Some(PartitionTest::Compare(Comparison::Eq, value)),
        (Some((Probe::Any(list), _)), ..) => Some(PartitionTest::In(list)),
        (Some((Probe::Null, _)), ..) => Some(PartitionTest::IsNull(true)),
        (None, &Op::Is(truth), [value]) if value == key => {
            Some(PartitionTest::Compare(Comparison::Eq, Expr::constant(truth, Type::BOOL)))
        }
        (None, Op::Not, [negated]) => match probe(negated, key, own)? {
            (Probe::Null, true) => Some(PartitionTest::IsNull(false)),
            (Probe::Any(list), true) => Some(PartitionTest::NotIn(list)),
            _ => None,
        },
        _ => None,
    }
}
