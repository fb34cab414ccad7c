//! What the planner asks of the session that it plans for.

use std::sync::Arc;

use tarn_catalog::{Relation, Statistics};
use tarn_mvcc::SpaceId;
use tarn_types::{Env, Result};

use crate::tree::TableExprs;

pub trait PlannerEnv: Env {
    fn planner_settings(&self) -> PlannerSettings;

    /// Returns what ANALYZE found, or what a lake table's files tell.
    fn statistics(&self, table: &Relation) -> Result<Option<Arc<Statistics>>>;

    /// Returns about how many rows a space holds now.
    fn count_rows(&self, space: SpaceId) -> Result<u64>;

    /// The space of the database's catalog.
    fn catalog_space(&self) -> SpaceId;

    fn table_exprs(&self, table: &Arc<Relation>) -> Result<Arc<TableExprs>>;

    /// Returns whether floats and `bytea` are written as an index's expressions write them.
    fn has_default_formats(&self) -> bool;
}

#[derive(Clone, Copy)]
pub struct PlannerSettings {
    pub enable_seqscan: bool,
    pub enable_indexscan: bool,
    pub enable_hashjoin: bool,
    pub enable_nestloop: bool,
    /// The number of rows from which a table is read in batches. `None` turns batch execution off.
    pub accelerate_min_rows: Option<f64>,
    pub has_workers: bool,
}
