//! One opening of the base file by redb, and the wall around every call into it.
//!
//! redb checks no checksum on an ordinary read, and may panic on a page of garbage. Here such a
//! panic becomes [`Error::Damaged`]. After any failure the instance is replaced.

use std::io;
use std::ops::{Deref, DerefMut};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use redb::Database;

use super::backend::{Backend, BaseFile};
use crate::folder::File;
use crate::{Error, Result};

#[derive(Debug)]
pub struct Instance {
    pub database: Contained<Database>,
    pub file: Arc<BaseFile>,
    /// redb itself has failed, so that even reads need a new instance.
    broken: AtomicBool,
}

impl Instance {
    /// Opens the file, or sets it up if it is empty.
    pub fn open(file: File, cache_bytes: usize) -> Result<Instance> {
        let file = Arc::new(BaseFile::new(file));
        let database = contain(&file.file, || {
            let backend = Backend(file.clone());
            Ok(Database::builder().set_cache_size(cache_bytes).create_with_backend(backend)?)
        });
        let database = database.map(Contained::new);
        file.check()?;
        Ok(Instance { database: database?, file, broken: AtomicBool::new(false) })
    }

    pub fn is_broken(&self) -> bool {
        self.broken.load(Ordering::Relaxed)
    }

    /// Calls redb to read.
    pub fn read<T>(&self, call: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
        contain(&self.file.file, call).inspect_err(|error| {
            self.file.fail(error.clone());
            self.broken.store(true, Ordering::Relaxed);
        })
    }

    /// Calls redb within a write transaction, which is lost if the file has failed.
    pub fn write<T>(&self, call: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
        let result = self.read(call);
        self.file.check()?;
        result
    }

    pub fn damaged(&self, reason: impl Into<String>) -> Error {
        self.file.file.damaged(reason)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.file.abandon_if_failed();
    }
}

fn contain<T>(file: &File, call: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
    match panic::catch_unwind(AssertUnwindSafe(call)) {
        Ok(result) => result.map_err(|error| translate(file, error)),
        Err(panic) => {
            let message = panic.downcast_ref::<String>().map(String::as_str);
            let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown");
            Err(file.damaged(format!("a page makes no sense ({message})")))
        }
    }
}

fn translate(file: &File, error: redb::Error) -> Error {
    let unusable = |cause| Error::io("use", file.path(), io::Error::other(cause));
    match error {
        redb::Error::Backend(cause) => cause.downcast().map_or_else(unusable, |ours| *ours),
        redb::Error::PreviousIo
        | redb::Error::DatabaseClosed
        | redb::Error::TableAlreadyOpen(..)
        | redb::Error::UnorderedKey
        | redb::Error::ValueTooLarge(_) => unusable(error.to_string().into()),
        // Real I/O errors come from the backend, so the rest are complaints about the contents.
        _ => file.damaged(error.to_string()),
    }
}

/// One of redb's objects, whose destructor may meet the same garbage as its methods.
#[derive(Debug)]
pub struct Contained<T>(Option<T>);

impl<T> Contained<T> {
    pub fn new(value: T) -> Contained<T> {
        Contained(Some(value))
    }

    pub fn into_inner(mut self) -> T {
        self.0.take().expect("present until consumed")
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("present until consumed")
    }
}

impl<T> DerefMut for Contained<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("present until consumed")
    }
}

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        if panic::catch_unwind(AssertUnwindSafe(|| self.0 = None)).is_err() {
            tracing::warn!("could not let go of a damaged base file cleanly");
        }
    }
}
