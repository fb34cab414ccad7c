//! Dividing a query's memory among the operators that can spill.

use std::sync::Arc;

use datafusion_execution::TaskContext;
use tarn_sql::lake::Host;
use tarn_sql::lake::batch::{Node, Step, decline};
use tarn_types::Result;

use super::Builder;
use crate::scan::lake::LakeTables;

impl<T: LakeTables> Builder<'_, T> {
    pub fn task(&self, host: &Host, root: &Node, is_sorted: bool) -> Result<Arc<TaskContext>> {
        let spillers = spillers(root, self.strategy.is_spilling()) + usize::from(is_sorted);
        let shares = spillers * self.threads + 1;
        // Making the task creates the spill folder. If that fails on a full disk, the row executor
        // takes the query, which may need no spilling.
        let task = self.engine.workspace.task(host, shares, self.strategy);
        task.map_err(|_| decline("this disk"))
    }
}

/// Counts the sorts and the rounds of grouping that each thread runs.
fn spillers(node: &Node, joins_spill: bool) -> usize {
    let own = match node.step {
        Step::Aggregate { .. } => 2,
        Step::Join { .. } if joins_spill => 2,
        _ => 0,
    };
    own + node.inputs.iter().map(|input| spillers(input, joins_spill)).sum::<usize>()
}
