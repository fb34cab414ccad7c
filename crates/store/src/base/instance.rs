//! One opening of the base file by redb. After any failure the instance is replaced.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use redb::Database;

use super::backend::{Backend, BaseFile};
use super::damage::KnownDamage;
use crate::error::{Error, Result};
use crate::folder::File;

#[derive(Debug)]
pub struct Instance {
    pub database: Database,
    pub file: Arc<BaseFile>,
    /// redb itself has failed, so that even reads need a new instance.
    broken: AtomicBool,
}

impl Instance {
    /// Opens the file, or sets it up if it is empty.
    pub fn open(file: File, damage: Arc<KnownDamage>, cache_bytes: usize) -> Result<Instance> {
        let file = Arc::new(BaseFile::new(file, damage));
        let backend = Backend(file.clone());
        let database = Database::builder().set_cache_size(cache_bytes).create_with_backend(backend);
        file.check()?;
        let database = database.map_err(|error| translate(&file, error.into()))?;
        Ok(Instance { database, file, broken: AtomicBool::new(false) })
    }

    pub fn is_broken(&self) -> bool {
        self.broken.load(Ordering::Relaxed)
    }

    /// Translates the result of a call that reads. An error breaks the instance.
    pub fn check_read<T>(&self, result: Result<T, impl Into<redb::Error>>) -> Result<T> {
        result.map_err(|error| {
            let error = translate(&self.file, error.into());
            self.file.fail(error.clone());
            self.broken.store(true, Ordering::Relaxed);
            error
        })
    }

    /// Translates the result of a call in a write transaction. The transaction is lost if the file
    /// has failed, even though redb reports success.
    pub fn check_write<T>(&self, result: Result<T, impl Into<redb::Error>>) -> Result<T> {
        let result = self.check_read(result);
        self.file.check()?;
        result
    }

    pub fn damaged(&self, reason: impl Into<String>) -> Error {
        self.file.pages.file.damaged(reason)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.file.abandon_if_failed();
    }
}

fn translate(base: &BaseFile, error: redb::Error) -> Error {
    let file = &base.pages.file;
    let unusable = |cause| Error::io("use", file.path(), io::Error::other(cause));
    match error {
        redb::Error::Backend(cause) => cause.downcast().map_or_else(unusable, |ours| *ours),
        // Real I/O errors come from the backend; redb's own are complaints about the contents.
        redb::Error::Corrupted(_) | redb::Error::Io(_) | redb::Error::TableDoesNotExist(_) => {
            file.damaged(error.to_string())
        }
        _ => base.check().err().unwrap_or_else(|| unusable(error.to_string().into())),
    }
}
