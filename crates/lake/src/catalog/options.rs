//! The options of a new lake table.

use tarn_catalog::{LakeOptions, LakeSpec, Relation};
use tarn_sql::lake::Host;
use tarn_types::{Result, bail};

use super::definition::column_named;
use super::folders::{DEFAULT_STORAGE, Folders};
use crate::parquet::write::WriteOptions;

pub fn specify(
    folders: &Folders,
    host: &Host,
    table: &Relation,
    options: &LakeOptions,
) -> Result<LakeSpec> {
    let mut write_options = options.clone();
    let storage = write_options.remove("storage").unwrap_or(DEFAULT_STORAGE.1.into());
    let mut partition = Vec::new();
    let names = write_options.remove("partition_by").unwrap_or_default();
    for name in names.split(',').map(str::trim).filter(|_| !names.trim().is_empty()) {
        let position = column_named(table, name)?;
        if partition.contains(&position) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" appears twice among the partition columns");
        }
        partition.push(position);
    }
    WriteOptions::default().with(&write_options)?;
    let storage = folders.use_storage(host, &storage)?.oid.0;
    Ok(LakeSpec { storage, partition, write_options, ..LakeSpec::default() })
}
