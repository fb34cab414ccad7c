//! Finding the partition that a new row belongs in, and testing a row against a partition's bounds.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;
use tarn_catalog::{
    CatalogVersion, ColumnMap, IndexKey, Oid, Partitions, Relation, no_relation_with_oid,
    partitions_changed,
};
use tarn_mvcc::{LockMode, View};
use tarn_plan::{BoundCheck, Expr};
use tarn_types::{Error, Result, Value, err, quote_identifier};

use super::{RowEvaluator, about_table, failing_row, show_value};
use crate::transaction::Context;

/// Routes the rows of one command. It locks a partition when the first row goes there.
pub(super) struct Router {
    /// Evaluates over the rows of the table that the command names.
    evaluator: RowEvaluator,
    /// The bounds of that table, if it is a partition itself.
    bounds: Arc<[BoundCheck]>,
    /// The version of the catalog that the levels are from.
    version: CatalogVersion,
    levels: HashMap<Oid, Level>,
    locked: HashMap<Oid, Arc<Relation>>,
}

/// One partitioned table on the way down.
struct Level {
    key: Vec<Expr>,
    partitions: Arc<Partitions>,
    /// The partitions that the transaction's snapshot has, if they are others. A row must go where
    /// the transaction's later statements will look for it.
    seen: Option<Arc<Partitions>>,
}

impl Router {
    pub fn new(context: &Arc<Context>, view: &View, table: &Arc<Relation>) -> Result<Router> {
        Ok(Router {
            evaluator: RowEvaluator::new(
                context.clone(),
                view.clone(),
                table.clone(),
                context.table_exprs(table)?,
            ),
            bounds: context.bounds(table)?,
            version: context.catalog().version(),
            levels: HashMap::default(),
            locked: HashMap::default(),
        })
    }

    pub fn route(&mut self, values: &[Value]) -> Result<Arc<Relation>> {
        self.evaluator.check_bounds(&self.bounds, values)?;
        let mut table = self.evaluator.table.clone();
        while table.is_partitioned() {
            let found = self.find(&table, values)?;
            if let Some(partition) = found.and_then(|oid| self.locked.get(&oid)) {
                table = partition.clone();
                continue;
            }
            let catalog = self.evaluator.context.catalog();
            if let Some(oid) = found {
                let partition = catalog.lock_table(oid, LockMode::RowExclusive)?;
                self.locked.insert(oid, partition.ok_or_else(|| no_relation_with_oid(oid))?);
            }
            // A partition may have been attached meanwhile, and so may have taken the key.
            if std::mem::replace(&mut self.version, catalog.version()) != self.version {
                self.levels.clear();
            } else if found.is_none() {
                return Err(self.no_partition(&table, values)?);
            }
        }
        Ok(table)
    }

    fn find(&mut self, table: &Arc<Relation>, values: &[Value]) -> Result<Option<Oid>> {
        if !self.levels.contains_key(&table.oid) {
            self.levels.insert(table.oid, self.level(table)?);
        }
        let Level { key, partitions, seen } = &self.levels[&table.oid];
        let key = self.evaluator.partition_key(key, values)?;
        let find = |partitions: &Partitions| {
            Ok::<_, Error>(partitions.find(&key)?.map(|number| partitions.oid(number)))
        };
        let found = find(partitions)?;
        match seen {
            Some(seen) if find(seen)? != found => Err(partitions_changed(table)),
            _ => Ok(found),
        }
    }

    fn level(&self, table: &Arc<Relation>) -> Result<Level> {
        let RowEvaluator { context, view, table: named, .. } = &self.evaluator;
        let columns = ColumnMap::new(table, named)?;
        let table_exprs = context.table_exprs(table)?;
        let key =
            table_exprs.partition_key.iter().map(|expr| expr.moved(&|at| columns.position(at)));
        let partitions = context.catalog().partitions(table)?;
        let seen = view
            .is_repeatable()
            .then(|| context.catalog().partitions_seen_by(view, table))
            .transpose()?;
        Ok(Level {
            key: key.collect(),
            seen: seen.filter(|seen| !Arc::ptr_eq(seen, &partitions)),
            partitions,
        })
    }

    #[cold]
    fn no_partition(&mut self, table: &Arc<Relation>, values: &[Value]) -> Result<Error> {
        let context = self.evaluator.context.clone();
        let mut names = Vec::new();
        let mut shown = Vec::new();
        let columns = table.partition_key.iter().flat_map(|key| &key.columns);
        for (column, expr) in columns.zip(self.level(table)?.key) {
            names.push(match &column.key {
                IndexKey::Column(at) => quote_identifier(&table.columns[*at].name).into_owned(),
                IndexKey::Expression(source) => {
                    tarn_bind::key_expression(&*context, table, source, tarn_bind::Style::Pretty)?
                }
            });
            let value = self
                .evaluator
                .eval_table_expr(expr.as_sort_key().map_or(&expr, |(text, _)| text), values)?;
            shown.push(show_value(&self.evaluator.table, column.ty, &value, &context)?);
        }
        let error =
            err!(CHECK_VIOLATION, "no partition of relation \"{}\" found for row", table.name)
                .with_detail(format!(
                    "Partition key of the failing row contains ({}) = ({}).",
                    names.join(", "),
                    shown.join(", ")
                ));
        Ok(about_table(error, table, &context))
    }
}

impl RowEvaluator {
    fn partition_key(&mut self, key: &[Expr], values: &[Value]) -> Result<SmallVec<[Value; 2]>> {
        let value = |expr: &Expr| match expr.as_slot() {
            Some(slot) => Ok(values[slot.0].clone()),
            None => self.eval_table_expr(expr, values),
        };
        key.iter().map(value).collect()
    }

    pub fn is_within(&mut self, bounds: &[BoundCheck], values: &[Value]) -> Result<bool> {
        for BoundCheck { key, partitions, partition } in bounds {
            let number = partitions.find(&self.partition_key(key, values)?)?;
            if number.is_none_or(|number| partitions.oid(number) != *partition) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn check_bounds(&mut self, bounds: &[BoundCheck], values: &[Value]) -> Result<()> {
        if self.is_within(bounds, values)? {
            return Ok(());
        }
        let RowEvaluator { table, context, .. } = &*self;
        let error = err!(
            CHECK_VIOLATION,
            "new row for relation \"{}\" violates partition constraint",
            table.name
        );
        Err(about_table(error.with_detail(failing_row(table, values, context)?), table, context))
    }
}
