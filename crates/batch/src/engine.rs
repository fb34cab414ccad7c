//! What the batch queries of one data folder share.

use tarn_types::Result;

use crate::distributed::client::WorkerPool;
use crate::scan::lake::LakeTables;
use crate::workspace::Workspace;

pub struct BatchEngine<T> {
    pub(crate) tables: T,
    pub(crate) workspace: Workspace,
    pub(crate) workers: Option<WorkerPool>,
}

impl<T: LakeTables> BatchEngine<T> {
    pub fn new(tables: T, options: &tarn_sql::Options) -> Result<BatchEngine<T>> {
        let workspace = Workspace::new(options.memory);
        let workers = options.workers.as_ref().map(WorkerPool::new).transpose()?;
        Ok(BatchEngine { tables, workspace, workers })
    }
}
