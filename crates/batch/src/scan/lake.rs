//! What the engine needs of a lake.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tarn_catalog::Relation;
use tarn_sql::lake::{Host, Test};
use tarn_types::Result;

use super::parts::{Parts, ScanShape};
use crate::column::form::Form;

/// Lists and reads the files of lake tables.
pub trait LakeTables {
    /// One scan with its files listed. Reading it takes no catalog, so it can be sent to a worker.
    type Scan: Serialize + DeserializeOwned;

    /// Lists the files in the host's view that may pass the tests, for reading the columns at
    /// `positions`.
    fn list(
        &self,
        host: &Host,
        table: &Relation,
        positions: &[usize],
        tests: &[(usize, Test)],
    ) -> Result<Self::Scan>;

    /// Returns the narrowest form that holds each column's values in these files, or declines.
    fn forms(&self, scan: &Self::Scan) -> Result<Vec<Form>>;

    /// Reads all the row groups, or one worker's share of them. Each row group is a part.
    fn read(&self, scan: Arc<Self::Scan>, shape: ScanShape, share: Option<ScanShare>) -> Parts;
}

/// The part of a scan that one of `count` workers reads.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ScanShare {
    pub(crate) index: usize,
    pub(crate) count: usize,
}

impl ScanShare {
    /// Returns whether a row group of a file is in this share.
    #[inline]
    pub fn has(self, file: usize, group: usize) -> bool {
        (file + group) % self.count == self.index
    }
}
