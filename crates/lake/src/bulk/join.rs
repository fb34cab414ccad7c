//! Joins. To DataFusion, the kept side is the left one.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Schema};
use datafusion_common::{JoinSide, JoinType, NullEquality, Result as DfResult};
use datafusion_expr::ColumnarValue;
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion_physical_plan::joins::{HashJoinExecBuilder, PartitionMode, SortMergeJoinExec};
use futures::stream::{self, StreamExt, TryStreamExt};
use tarn_sql::lake::bulk::{Expr, JoinKind, Node, Slot};
use tarn_types::{Error, Result, Type, Value};

use super::form::Form;
use super::kernel::Kernel;
use super::sieve::Sieve;
use super::stage::{self, Stage, from_fusion, to_fusion};
use super::{Builder, Flow, Wishes};

pub struct Join<'a> {
    pub kind: JoinKind,
    /// Of the probing side, and of the kept one.
    pub keys: Vec<(Expr, Expr)>,
    pub condition: Option<Expr>,
    pub outputs: &'a [Slot],
}

impl Builder<'_> {
    pub(super) fn join(
        &mut self,
        join: &Join,
        probe: Node,
        kept: Node,
        mut wishes: Wishes,
    ) -> Result<Flow> {
        // Any row that a sieve drops below would be dropped above, be it with nulls for a partner.
        let mut kept_wishes = Wishes { sieves: wishes.sieves.clone(), ..Wishes::default() };
        let mut sieves = Vec::new();
        for (at, (probe_key, kept_key)) in join.keys.iter().enumerate() {
            let Some(slot) = probe_key.as_slot() else { continue };
            if !join.kind.keeps_unmatched_right() {
                kept_wishes.sieves.extend(wishes.sieves.through(&[(slot, kept_key.clone())]));
            }
            if !join.kind.keeps_unmatched_left() && !self.is_frugal {
                let sieve = Arc::<Sieve>::default();
                wishes.sieves.add(slot, sieve.clone());
                sieves.push((at, sieve));
            }
        }
        let (kept, probe) = (self.build(kept, kept_wishes)?, self.build(probe, wishes)?);

        let one = Expr::constant(Value::Int(1), Type::INT4);
        let all_pairs = join.keys.is_empty().then(|| (one.clone(), one));
        let (mut kept_keys, mut probe_keys) = (Vec::new(), Vec::new());
        for (probe_key, kept_key) in join.keys.iter().chain(&all_pairs) {
            let kept_key = self.compiler(&kept.layout).value(kept_key)?;
            let [kept_key, probe_key] =
                kept_key.keys(self.compiler(&probe.layout).value(probe_key)?);
            kept_keys.push(kept_key);
            probe_keys.push(probe_key);
        }
        sieves.retain(|(at, _)| Sieve::takes(kept_keys[*at].form));
        let key_count = kept_keys.len();
        let sides = Sides { key_count, kept: kept.layout.clone(), probe: probe.layout.clone() };
        let (kept, probe) = (keyed(kept, kept_keys), keyed(probe, probe_keys));

        let on = (0..key_count).map(|at| (kept.column(at), probe.column(at))).collect();
        let filter = join.condition.as_ref().map(|it| self.join_filter(it, &sides)).transpose()?;
        let (mut layout, mut projection) = (Vec::new(), Vec::new());
        for &slot in join.outputs {
            let (column, form) = sides.find(slot)?;
            let follows_kept = column.side == JoinSide::Right && !join.kind.only_tests_left();
            projection
                .push(column.index + if follows_kept { key_count + sides.kept.len() } else { 0 });
            layout.push((slot, form));
        }
        let kind = join_type(join.kind);
        let plan = if self.is_frugal {
            let order: Vec<_> = (0..key_count).map(|at| (at, SortOptions::default())).collect();
            let [kept, probe] = [kept, probe].map(|it| it.compact().sort(&order, None).0);
            let options = vec![SortOptions::default(); key_count];
            let nulls = NullEquality::NullEqualsNothing;
            let join = SortMergeJoinExec::try_new(kept, probe, on, filter, kind, options, nulls);
            let join = Stage(Arc::new(join.map_err(from_fusion)?));
            let columns = projection.iter().zip(&layout).map(|(&at, it)| Kernel::column(at, it.1));
            join.project(columns.collect()).0
        } else {
            HashJoinExecBuilder::new(fill(kept.compact().gather(), sieves).0, probe.0, on, kind)
                .with_partition_mode(PartitionMode::CollectLeft)
                .with_filter(filter)
                .with_projection(Some(projection))
                .build_exec()
                .map_err(from_fusion)?
        };
        Ok(Flow { stage: Stage(plan), layout })
    }

    fn join_filter(&self, condition: &Expr, sides: &Sides) -> Result<JoinFilter> {
        let mut slots: Vec<_> = condition.slots().collect();
        // The sort-merge join takes the left columns to come first.
        slots.sort_by_key(|slot| (sides.kept.iter().all(|(kept, _)| kept != slot), *slot));
        slots.dedup();
        let (mut columns, mut layout) = (Vec::new(), Vec::new());
        for slot in slots {
            let (column, form) = sides.find(slot)?;
            columns.push(column);
            layout.push((slot, form));
        }
        let condition = Condition(self.compiler(&layout).condition(condition)?);
        Ok(JoinFilter::new(Arc::new(condition), columns, stage::schema_of(&layout)))
    }
}

/// The columns of each input, which follow its keys.
struct Sides {
    key_count: usize,
    kept: Vec<(Slot, Form)>,
    probe: Vec<(Slot, Form)>,
}

impl Sides {
    fn find(&self, slot: Slot) -> Result<(ColumnIndex, Form)> {
        let sides = [(JoinSide::Left, &self.kept), (JoinSide::Right, &self.probe)];
        let found = sides.into_iter().find_map(|(side, layout)| {
            let at = layout.iter().position(|(known, _)| *known == slot)?;
            Some((ColumnIndex { index: self.key_count + at, side }, layout[at].1))
        });
        found.ok_or_else(|| Error::internal("a join lacks a slot"))
    }
}

fn join_type(kind: JoinKind) -> JoinType {
    match kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Right,
        JoinKind::Right => JoinType::Left,
        JoinKind::Full => JoinType::Full,
        JoinKind::Semi => JoinType::RightSemi,
        JoinKind::Anti => JoinType::RightAnti,
        JoinKind::RightSemi => JoinType::LeftSemi,
        JoinKind::RightAnti => JoinType::LeftAnti,
    }
}

fn keyed(flow: Flow, mut keys: Vec<Kernel>) -> Stage {
    keys.extend(flow.layout.iter().enumerate().map(|(at, (_, form))| Kernel::column(at, *form)));
    flow.stage.project(keys)
}

/// A column, its sieve, and its keys so far.
type Filling = (usize, Arc<Sieve>, Vec<ArrayRef>);

/// Fills each sieve from its column, once a stage of one partition has ended.
fn fill(kept: Stage, sieves: Vec<(usize, Arc<Sieve>)>) -> Stage {
    Stage::new(kept.0.schema(), 1, move |partition, task| {
        let keys: Vec<_> = sieves.iter().map(|(at, it)| (*at, it.clone(), Vec::new())).collect();
        let state = (kept.open(partition, task), keys);
        let next = |(mut batches, mut keys): (stage::Batches, Vec<Filling>)| async {
            let Some(batch) = batches.try_next().await? else {
                keys.iter().for_each(|(_, sieve, seen)| sieve.fill(seen));
                return Ok(None);
            };
            keys.iter_mut().for_each(|(at, _, seen)| seen.push(batch.column(*at).clone()));
            Ok(Some((batch, (batches, keys))))
        };
        stream::try_unfold(state, next).boxed()
    })
}

struct Condition(Kernel);

impl PhysicalExpr for Condition {
    fn data_type(&self, _: &Schema) -> DfResult<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> DfResult<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> DfResult<ColumnarValue> {
        self.0.eval(batch).map(ColumnarValue::Array).map_err(to_fusion)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn PhysicalExpr>>,
    ) -> DfResult<Arc<dyn PhysicalExpr>> {
        Ok(self)
    }

    fn fmt_sql(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Condition")
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl PartialEq for Condition {
    fn eq(&self, other: &Condition) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Condition {}

impl Hash for Condition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}
