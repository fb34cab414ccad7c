//! The merge join, which can spill. It is DataFusion's, whose left input is the build side.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Schema};
use datafusion_common::{JoinSide, JoinType, NullEquality, Result as DfResult};
use datafusion_expr::ColumnarValue;
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_plan::joins::SortMergeJoinExec;
use datafusion_physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use tarn_plan::JoinKind;
use tarn_types::Result;

use super::pairing::{Pairing, Side};
use crate::error::{from_fusion, to_fusion};
use crate::kernel::Kernel;
use crate::operator::Operator;

pub fn join(pairing: Pairing, [probe, build]: [Operator; 2]) -> Result<Operator> {
    let Pairing { kind, key_count, condition, outputs } = pairing;
    let on = (0..key_count).map(|at| (build.column(at), probe.column(at))).collect();
    let filter = condition.map(|(columns, condition)| {
        let sources = columns.sources.iter().map(|&(side, index)| ColumnIndex {
            index,
            side: if side == Side::Build { JoinSide::Left } else { JoinSide::Right },
        });
        JoinFilter::new(Arc::new(Condition(condition)), sources.collect(), columns.schema)
    });
    let probe_start = if kind.only_tests_left() { 0 } else { build.0.schema().fields().len() };
    let order: Vec<_> = (0..key_count).map(|at| (at, SortOptions::default())).collect();
    let sort = |input: Operator| {
        let width = input.0.schema().fields().len();
        input.sort(&order, width)
    };
    let build = sort(build)?.0;
    let probe = sort(probe)?.0;
    let options = vec![SortOptions::default(); key_count];
    let nulls = NullEquality::NullEqualsNothing;
    let join =
        SortMergeJoinExec::try_new(build, probe, on, filter, join_type(kind), options, nulls);
    let columns = outputs.sources.iter().zip(&outputs.layout).map(|(&(side, at), &(_, form))| {
        Kernel::column(if side == Side::Build { at } else { probe_start + at }, form)
    });
    Ok(Operator(Arc::new(join.map_err(from_fusion)?)).project(columns.collect()))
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
