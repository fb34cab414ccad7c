//! Planning a whole statement: its query, and the subqueries that turn out to be needed.

mod access;
mod barrier;
mod batch;
mod condition;
mod custom;
mod decorrelate;
mod estimate;
mod hoist;
mod index_union;
mod inverted;
mod join;
mod partition;
mod prune;
mod rewrite;
mod selectivity;
mod simplify;
mod system;

use crate::tree::Label;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use tarn_catalog::Oid;

use tarn_catalog::Statistics;
use tarn_mvcc::SpaceId;
use tarn_types::Result;

pub use self::condition::implies;
use self::condition::rejects_nulls;
pub use self::partition::PartitionEnv;
use crate::env::{PlannerEnv, PlannerSettings};
use crate::expr::{Expr, Slot};
use crate::tree::{Join, JoinKind, Plan, Program, Query, Step, TableUse};

/// A plan is made again once a table that it reads in full has grown by this factor.
const GROWTH_MAX: f64 = 4.0;

/// A new table is about to be filled, and its plans may be cached.
const TABLE_ROWS_MIN: f64 = 10.0;

type StatisticsCache = BTreeMap<(Slot, Oid), Option<Arc<Statistics>>>;

struct Planner<'a> {
    pub env: &'a dyn PlannerEnv,
    pub settings: PlannerSettings,
    /// Whether a join's input is being planned for a second time, to run in a loop.
    pub is_replanning: Cell<bool>,
    /// Cached by each table's first slot and OID, since a lake table's statistics are costly to gather.
    statistics: RefCell<StatisticsCache>,
    partitioning: &'a dyn PartitionEnv,
    /// The partition whose scan is being planned.
    partition: RefCell<Option<TableUse>>,
    /// The rows of each partition that has been planned, by the first slot of its parent.
    partition_rows: RefCell<BTreeMap<Slot, BTreeMap<Oid, f64>>>,
    /// The label of each slot. A partition may need more slots.
    labels: RefCell<Vec<Label>>,
    /// The tables in the order of their slots, each with its number of rows.
    tables: Vec<(&'a TableUse, OnceCell<f64>)>,
    subqueries: Vec<Subquery>,
}

struct Subquery {
    /// The plan as the binder made it.
    pub bound: Query,
    /// How many expressions or scans name the subquery.
    pub uses: usize,
    planned: OnceCell<Query>,
}

/// Plans a program that the binder has made. `tables` are all the tables that it uses.
pub fn optimize(
    env: &dyn PlannerEnv,
    partitioning: &dyn PartitionEnv,
    program: &mut Program,
    tables: &[TableUse],
) -> Result<()> {
    let settings = env.planner_settings();
    if settings.accelerate_min_rows.is_some() && tables.iter().any(|source| source.table.is_lake())
    {
        program.decorrelate()?;
    }
    let subquery = |bound| Subquery { bound, uses: 0, planned: OnceCell::new() };
    let mut subqueries: Vec<_> = program.subqueries.drain(..).map(subquery).collect();
    if !subqueries.is_empty() {
        let queries = subqueries.iter().map(|subquery| &subquery.bound).chain([&program.query]);
        let named: Vec<_> = queries.flat_map(Query::subqueries).collect();
        named.into_iter().for_each(|index| subqueries[index].uses += 1);
    }
    let planner = Planner::new(env, partitioning, settings, tables, subqueries);
    planner.labels.replace(std::mem::take(&mut program.labels));
    let bound = std::mem::replace(&mut program.query.plan, Plan::unit());
    program.query.plan = planner.plan_all(bound, Vec::new())?;

    // A subquery that has been merged into another, or that nothing names, is left empty.
    let mut kept = vec![None; planner.subqueries.len()];
    let mut pending: Vec<_> = program.writes.iter().map(|(index, _)| *index).collect();
    if !kept.is_empty() {
        pending.extend(program.query.subqueries());
    }
    while let Some(index) = pending.pop() {
        if kept[index].is_none() {
            pending.extend(kept[index].insert(planner.subquery(index)?.clone()).subqueries());
        }
    }
    program.subqueries = kept.into_iter().map(Option::unwrap_or_default).collect();
    program.labels = planner.labels.take();
    planner.accelerate(program)?;
    program.step_count = 0;
    for query in program.subqueries.iter_mut().chain([&mut program.query]) {
        query.prune(&mut program.step_count)?;
    }
    program.assumed_sizes = planner.assumed_sizes(program)?;
    planner.weigh_custom_plans(program)
}

impl Program {
    /// Returns whether a table has grown so much that another plan may now be better.
    pub fn is_outgrown(&self, env: &dyn PlannerEnv) -> Result<bool> {
        for &(space, assumed) in &self.assumed_sizes {
            if count_rows(env, space)? > assumed * GROWTH_MAX {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn count_rows(env: &dyn PlannerEnv, space: SpaceId) -> Result<f64> {
    Ok((env.count_rows(space)? as f64).max(TABLE_ROWS_MIN))
}

impl<'a> Planner<'a> {
    fn new(
        env: &'a dyn PlannerEnv,
        partitioning: &'a dyn PartitionEnv,
        settings: PlannerSettings,
        tables: &'a [TableUse],
        subqueries: Vec<Subquery>,
    ) -> Self {
        Planner {
            env,
            settings,
            is_replanning: Cell::new(false),
            statistics: RefCell::default(),
            partitioning,
            partition: RefCell::default(),
            partition_rows: RefCell::default(),
            labels: RefCell::default(),
            tables: tables.iter().map(|source| (source, OnceCell::new())).collect(),
            subqueries,
        }
    }

    /// Returns the table, and the position in it, of the column that an expression is.
    pub fn column_of(&self, expr: &Expr) -> Option<(&'a TableUse, usize)> {
        let slot = expr.as_slot()?;
        let after = self.tables.partition_point(|(source, _)| source.first <= slot);
        let (source, _) = self.tables[..after].last()?;
        Some((source, source.position_of(slot)?))
    }

    pub fn statistics(&self, source: &TableUse) -> Result<Option<Arc<Statistics>>> {
        let partition = self.stand_in(source);
        let source = partition.as_ref().unwrap_or(source);
        let key = (source.first, source.table.oid);
        if let Some(known) = self.statistics.borrow().get(&key) {
            return Ok(known.clone());
        }
        let found = self.env.statistics(&source.table)?;
        self.statistics.borrow_mut().insert(key, found.clone());
        Ok(found)
    }

    pub fn table_rows(&self, source: &TableUse) -> Result<f64> {
        if let Some(partition) = self.stand_in(source) {
            return self.table_rows(&partition);
        }
        if let Some(partitions) = self.partition_rows.borrow().get(&source.first) {
            match partitions.get(&source.table.oid) {
                Some(rows) => return Ok(*rows),
                None if source.has_partitions => return Ok(partitions.values().sum()),
                None => {}
            }
        }
        if source.table.is_lake() {
            return Ok(self
                .statistics(source)?
                .map_or(0.0, |statistics| statistics.rows)
                .max(TABLE_ROWS_MIN));
        }
        let count = || count_rows(self.env, source.storage.rows);
        match self.tables.binary_search_by_key(&source.first, |(known, _)| known.first) {
            Ok(position) if self.tables[position].0.table.oid == source.table.oid => {
                cached(&self.tables[position].1, count).copied()
            }
            _ => count(),
        }
    }

    pub fn bound_subquery(&self, index: usize) -> &Subquery {
        &self.subqueries[index]
    }

    pub fn subquery(&self, index: usize) -> Result<&Query> {
        let Subquery { bound, planned, .. } = &self.subqueries[index];
        cached(planned, || {
            let was_replanning = self.is_replanning.replace(false);
            let plan = self.plan_all(bound.plan.clone(), Vec::new())?;
            self.is_replanning.set(was_replanning);
            Ok(Query { plan, outputs: bound.outputs.clone() })
        })
    }

    /// Puts a WITH query in the place of its only scan, and makes a join less outer if
    /// `conditions` would drop the rows that it fills with nulls.
    pub fn simplify(&self, mut plan: Plan, conditions: &[Expr]) -> Plan {
        match &plan.step {
            Step::CteScan(scan) if scan.may_inline && self.subqueries[scan.index].uses == 1 => {
                let Query { plan, outputs } = self.subqueries[scan.index].bound.clone();
                plan.compute(scan.slots.iter().copied().zip(outputs).collect())
            }
            Step::Join(join) if join.kind != JoinKind::Inner && !conditions.is_empty() => {
                let is_required = |side: &Plan| {
                    let slots = side.fills();
                    conditions.iter().any(|condition| rejects_nulls(condition, &slots))
                };
                let has_left = join.kind == JoinKind::Left || is_required(&plan.inputs[0]);
                let kind = match (has_left, is_required(&plan.inputs[1])) {
                    (true, true) => JoinKind::Inner,
                    (true, false) => JoinKind::Left,
                    (false, true) => {
                        plan.inputs.swap(0, 1);
                        JoinKind::Left
                    }
                    (false, false) => return plan,
                };
                Plan::new(Join::step(kind, None, join.condition.clone()), plan.inputs)
            }
            _ => plan,
        }
    }

    /// A plan that reads tables only through indexes stays good as they grow.
    fn assumed_sizes(&self, program: &Program) -> Result<Vec<(SpaceId, f64)>> {
        let steps = || program.queries().flat_map(|query| query.plan.steps());
        let mut sizes = Vec::new();
        if self.tables.len() > 1 && steps().any(|step| matches!(step, Step::Join(_))) {
            for step in steps() {
                if let Step::Scan(scan) = step
                    && !scan.reads_index()
                {
                    sizes.push((scan.source.storage.rows, self.table_rows(&scan.source)?));
                }
            }
        }
        Ok(sizes)
    }
}

fn cached<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
