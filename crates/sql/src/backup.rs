//! Both ends of a backup: the rows of `tarn.backup()`, and the data folder that is made from them.

use std::path::Path;
use std::sync::Arc;

use tarn_mvcc::OsDisk;
use tarn_types::{Result, Type, Value};

use crate::catalog::{Stored, Table};
use crate::context::Context;
use crate::error::IntoSql;

pub(crate) const PART_COLUMNS: &[(&str, Type)] =
    &[("part", Type::BYTEA), ("keys_done", Type::INT8), ("keys_total", Type::INT8)];

pub(crate) fn parts(context: &Context) -> Result<impl Iterator<Item = Result<Vec<Value>>> + use<>> {
    let mut backup = context.engine().backup(&context.connection.backend).sql()?;
    // The copy drops their definitions when it is first opened.
    for database in Stored::of_cluster(backup.view()).databases()? {
        let tables = Stored::of(&database, backup.view()).relations()?;
        backup.leave_empty(tables.iter().filter(|it| it.is_temporary()).flat_map(Table::spaces));
    }
    Ok(std::iter::from_fn(move || {
        let part = backup.advance().sql().transpose()?;
        let (done, total) = (backup.keys_done as i64, backup.keys_total as i64);
        Some(part.map(|part| vec![Value::Bytes(part.into()), done.into(), total.into()]))
    }))
}

/// A data folder in the making. Nothing opens it until it is finished.
pub struct Restore(tarn_mvcc::Restore);

impl Restore {
    /// The folder must be missing or empty.
    pub fn begin(folder: &Path) -> Result<Restore> {
        tarn_mvcc::Restore::begin(Arc::new(OsDisk::open(folder).sql()?)).sql().map(Restore)
    }

    pub fn add(&mut self, part: &[u8]) -> Result<()> {
        self.0.add(part).sql()
    }

    /// Returns the commit that was copied.
    pub fn finish(self) -> Result<u64> {
        Ok(self.0.finish().sql()?.0)
    }
}
