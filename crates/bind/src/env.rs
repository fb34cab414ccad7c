//! What the binder asks of the session that it binds for.

use std::sync::Arc;

use tarn_catalog::{
    Authorizer, Catalog, CatalogEnv, FileRequest, Past, ReadPoint, Relation, WorkingMemory,
};
use tarn_mvcc::View;
use tarn_plan::{PlannerEnv, Program};
use tarn_types::{Result, Value};

pub trait BinderEnv: CatalogEnv + PlannerEnv {
    fn memory(&self) -> &WorkingMemory;

    /// Returns a setting's name in its usual spelling, and its value.
    fn show(&self, setting: &str) -> Result<(String, String)>;

    /// Returns how many times a function has asked for the time or for a name.
    fn impure_calls(&self) -> u64;

    /// Opens a point, given as text or as a `timestamptz`.
    fn past_at(&self, point: &Value) -> Result<Past>;

    /// Returns a table whose rows are those of some files outside the lake.
    fn table_of_files(&self, request: &FileRequest) -> Result<Relation>;

    /// Runs a program of one row and one column.
    fn evaluate(&self, program: Arc<Program>, view: View, parameters: Vec<Value>) -> Result<Value>;
}

impl dyn BinderEnv + '_ {
    pub(crate) fn catalog(&self) -> Catalog<'_> {
        Catalog::of(self)
    }

    pub(crate) fn auth(&self) -> Authorizer<'_> {
        Authorizer::of(self)
    }

    pub(crate) fn point(&self) -> &ReadPoint {
        &self.catalog_state().point
    }
}
