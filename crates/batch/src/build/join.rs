//! Building a join: its keys, its condition and its columns, and the choice of a method.

use std::sync::Arc;

use tarn_plan::{Expr, JoinKind, Slot};
use tarn_sql::lake::batch::Node;
use tarn_types::{Result, Type, Value};

use super::{Builder, Requirements};
use crate::join::pairing::{PairColumns, Pairing};
use crate::join::{hash, merge};
use crate::kernel::Kernel;
use crate::operator::Operator;
use crate::operator::batch_stream::BatchStream;
use crate::operator::runtime_filter::RuntimeFilter;
use crate::scan::lake::LakeTables;

pub struct JoinStep<'a> {
    pub kind: JoinKind,
    /// Each pair has an expression of the probe side, and one of the build side.
    pub keys: Vec<(Expr, Expr)>,
    pub condition: Option<Expr>,
    pub outputs: &'a [Slot],
}

impl<T: LakeTables> Builder<'_, T> {
    pub fn join(
        &mut self,
        join: &JoinStep,
        probe: Node,
        build: Node,
        mut requirements: Requirements,
    ) -> Result<BatchStream> {
        // The runtime filters from above pass through the join. A row that they drop below it would
        // be dropped above, even if an outer join gave it nulls for a partner.
        let mut build_requirements = Requirements { share: None, ..requirements.clone() };
        let mut runtime_filters = Vec::new();
        for (at, (probe_key, build_key)) in join.keys.iter().enumerate() {
            let Some(slot) = probe_key.as_slot() else { continue };
            if !join.kind.keeps_unmatched_right() {
                build_requirements
                    .runtime_filters
                    .extend(requirements.runtime_filters.through(&[(slot, build_key.clone())]));
            }
            if !join.kind.keeps_unmatched_left() && !self.strategy.is_spilling() {
                let runtime_filter = Arc::<RuntimeFilter>::default();
                requirements.runtime_filters.add(slot, runtime_filter.clone());
                runtime_filters.push((at, runtime_filter));
            }
        }
        let build = self.build(build, build_requirements)?;
        let probe = self.build(probe, requirements)?;

        let one = Expr::constant(Value::Int(1), Type::INT4);
        let all_pairs = join.keys.is_empty().then(|| (one.clone(), one));
        let mut build_keys = Vec::new();
        let mut probe_keys = Vec::new();
        for (probe_key, build_key) in join.keys.iter().chain(&all_pairs) {
            let build_key = self.compiler(&build.layout).value(build_key)?;
            let [build_key, probe_key] =
                build_key.keys(self.compiler(&probe.layout).value(probe_key)?);
            build_keys.push(build_key);
            probe_keys.push(probe_key);
        }
        runtime_filters.retain(|(at, _)| RuntimeFilter::takes(build_keys[*at].form));
        let key_count = build_keys.len();
        let columns = |slots: &[Slot]| PairColumns::new(slots, key_count, &probe, &build);
        let condition = join.condition.as_ref().map(|condition| {
            let mut slots: Vec<_> = condition.slots().collect();
            // The merge join expects the build side's columns first.
            slots.sort_by_key(|slot| (build.layout.iter().all(|(build, _)| build != slot), *slot));
            slots.dedup();
            let columns = columns(&slots)?;
            self.compiler(&columns.layout).condition(condition).map(|kernel| (columns, kernel))
        });
        let condition = condition.transpose()?;
        let outputs = columns(join.outputs)?;
        let layout = outputs.layout.clone();
        let pairing = Pairing { kind: join.kind, key_count, condition, outputs };
        let inputs = [keyed(probe, probe_keys), keyed(build, build_keys)];
        let operator = match self.strategy.is_spilling() {
            true => merge::join(pairing, inputs)?,
            false => hash::join(pairing, inputs, runtime_filters),
        };
        Ok(BatchStream { operator, layout })
    }
}

fn keyed(stream: BatchStream, mut keys: Vec<Kernel>) -> Operator {
    keys.extend(stream.layout.iter().enumerate().map(|(at, (_, form))| Kernel::column(at, *form)));
    stream.operator.project(keys)
}
