//! Both ends of a backup: the rows of `tarn.backup()`, and the data folder that is made from them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use tarn_catalog::{CatalogReader, IntoSql, Relation};
use tarn_mvcc::OsDisk;
use tarn_types::{Error, Result, SqlState, Type, Value, bail};

use crate::transaction::Context;

/// A part that has a file is the next piece of that file of the lake. `done` rises to about
/// `total`.
pub(crate) const PART_COLUMNS: &[(&str, Type)] =
    &[("part", Type::BYTEA), ("file", Type::TEXT), ("done", Type::INT8), ("total", Type::INT8)];

/// About as many bytes of a file take as long to copy as one key.
const BYTES_PER_KEY: u64 = 256;

pub(crate) fn parts(context: &Context) -> Result<impl Iterator<Item = Result<Vec<Value>>> + use<>> {
    let mut backup = context.engine().backup(&context.connection.backend).sql()?;
    let mut files = Vec::new();
    let mut bytes_total = 0;
    let mut bytes_done = 0;
    for database in CatalogReader::of_cluster(backup.view()).databases()? {
        // The copy drops the definitions of temporary tables when it is first opened.
        let tables = CatalogReader::of(&database, backup.view()).relations()?;
        backup.leave_empty(
            tables.iter().filter(|table| table.is_temporary()).flat_map(Relation::spaces),
        );
        // Without the lake, it is enough that there is nothing to leave out.
        if context.lake().is_ok()
            || context
                .engine()
                .size(database.lake)
                .sql()
                .is_ok_and(|size| size.chains + size.current + size.pending > 0)
        {
            let named: Vec<_> = backup.named_views(database.database_id()).cloned().collect();
            let host = context.host(backup.view())?;
            let (bytes, pieces) = context.lake()?.backup(host, &named, &database)?;
            bytes_total += bytes;
            files.push(pieces);
        }
    }
    let mut files = files.into_iter().flatten();
    let mut advance = move || {
        let (file, part) = match files.next().transpose()? {
            Some((file, piece)) => (Some(file), Some(piece)),
            None => (None, backup.advance().sql()?),
        };
        let Some(part) = part else { return Ok(None) };
        bytes_done += if file.is_some() { part.len() as u64 } else { 0 };
        let done = backup.keys_done + bytes_done / BYTES_PER_KEY;
        let total = backup.keys_total + bytes_total / BYTES_PER_KEY;
        Ok(Some(vec![part.into(), file.into(), Value::Int(done as i64), Value::Int(total as i64)]))
    };
    Ok(std::iter::from_fn(move || advance().transpose()))
}

/// A data folder in the making. Nothing opens the folder until it is finished.
pub struct Restore {
    engine: tarn_mvcc::Restore,
    folder: PathBuf,
    /// The lake's files, and the folders that they are in.
    unsynced: BTreeSet<PathBuf>,
}

impl Restore {
    /// The folder must be missing or empty.
    pub fn begin(folder: &Path) -> Result<Restore> {
        let engine = tarn_mvcc::Restore::begin(Arc::new(OsDisk::open(folder).sql()?)).sql()?;
        Ok(Restore { engine, folder: folder.to_owned(), unsynced: BTreeSet::new() })
    }

    pub fn add(&mut self, part: &[u8], file: Option<&str>) -> Result<()> {
        let Some(file) = file.map(Path::new) else { return self.engine.add(part).sql() };
        if !file.starts_with("lake")
            || !file.components().all(|component| matches!(component, Component::Normal(_)))
        {
            bail!(DATA_CORRUPTED, "the backup has a file outside its lake: \"{}\"", file.display());
        }
        self.unsynced.extend(file.ancestors().map(|path| self.folder.join(path)));
        let path = self.folder.join(file);
        let write = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::options().append(true).create(true).open(&path)?.write_all(part)
        };
        write().map_err(|cause| could_not_write(&path, &cause))
    }

    /// Returns the commit that was copied.
    pub fn finish(self) -> Result<u64> {
        for path in &self.unsynced {
            File::open(path)
                .and_then(|file| file.sync_all())
                .map_err(|error| could_not_write(path, &error))?;
        }
        Ok(self.engine.finish().sql()?.0)
    }
}

fn could_not_write(path: &Path, cause: &io::Error) -> Error {
    Error::new(
        SqlState::of_file_error(cause),
        format!("could not write \"{}\": {cause}", path.display()),
    )
}
