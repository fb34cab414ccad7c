//! The part of a plan that is sent to workers, and which nodes can be such a part.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};
use tarn_catalog::Origin;
use tarn_plan::{BatchAggregate, Expr, JoinKind};
use tarn_sql::lake::batch::{Node, Setup, Source, Step};

#[derive(Serialize, Deserialize)]
pub struct Fragment<Scan> {
    pub root: Node,
    #[serde(rename = "plans")]
    pub scans: Vec<Scan>,
    pub setup: Setup,
    pub may_decline: bool,
}

pub fn is_fragment(node: &Node) -> bool {
    let streams = match node.step {
        Step::Aggregate { .. } => &node.inputs[0],
        _ => node,
    };
    is_divisible(streams) && is_portable(node)
}

/// Returns whether running a node on each share of a scan gives, taken together, the node's own
/// rows.
fn is_divisible(node: &Node) -> bool {
    use JoinKind::{Anti, Inner, Left, Semi};
    match &node.step {
        Step::Scan(_) => true,
        Step::Filter(_) | Step::Compute(_) | Step::Union => node.inputs.iter().all(is_divisible),
        Step::Join { kind: Inner | Left | Semi | Anti, .. } => {
            is_divisible(&node.inputs[0]) && is_repeatable(&node.inputs[1])
        }
        Step::Join { .. } | Step::Aggregate { .. } => false,
    }
}

/// Returns whether all workers would find the same rows.
fn is_repeatable(node: &Node) -> bool {
    let picks_any = matches!(&node.step, Step::Aggregate { calls, .. }
        if calls.iter().any(|(_, call)| call.function == BatchAggregate::First));
    !picks_any && node.inputs.iter().all(is_repeatable)
}

/// Returns whether every worker would read the same files. A worker's disk may have another file at
/// the path that `read_parquet` was given.
fn is_same_everywhere(source: &Source) -> bool {
    let Source::Files { table, .. } = source else { return false };
    let origin = table.lake.as_ref().map(|spec| &spec.origin);
    !matches!(origin, Some(Origin::Outside { is_all_on_s3: false, .. }))
}

fn is_portable(node: &Node) -> bool {
    let exprs: Vec<&Expr> = match &node.step {
        // A worker has no catalog in which to find a user's type.
        Step::Scan(scan) if scan.columns.iter().any(|column| !column.ty.is_built_in()) => {
            return false;
        }
        Step::Scan(scan) if is_same_everywhere(&scan.source) => scan.filter.iter().collect(),
        Step::Scan(_) => return false,
        Step::Filter(condition) => vec![condition],
        Step::Compute(exprs) => exprs.iter().map(|(_, expr)| expr).collect(),
        Step::Join { keys, condition, .. } => {
            keys.iter().flat_map(|(a, b)| [a, b]).chain(condition).collect()
        }
        Step::Aggregate { keys, calls } => keys
            .iter()
            .map(|(_, key)| key)
            .chain(calls.iter().map(|(_, call)| &call.argument))
            .collect(),
        Step::Union => Vec::new(),
    };
    exprs.into_iter().all(Expr::is_portable) && node.inputs.iter().all(is_portable)
}

pub fn counters(node: &Node) -> Vec<Arc<AtomicU64>> {
    node.counter.clone().into_iter().chain(node.inputs.iter().flat_map(counters)).collect()
}
