//! The base file as redb sees it.
//!
//! Once redb has seen an I/O error it fails every call, reads included, so a full disk would take
//! queries down with the checkpoint that met it. Instead, the first failed write cuts redb off
//! from the disk without telling it: from then on its writes go to memory. The writer checks for
//! that after each step and gives up. Readers go on, since pages are copied on write and theirs
//! are still in the file.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::damage::KnownDamage;
use super::pages::ChecksummedPages;
use crate::error::{Error, Result};
use crate::folder::File;

#[derive(Debug)]
pub struct BaseFile {
    pub pages: Arc<ChecksummedPages>,
    pub damage: Arc<KnownDamage>,
    failure: OnceLock<Error>,
    diverted: Mutex<Diverted>,
    abandoned: AtomicBool,
}

/// What redb believes it has written since the failure.
#[derive(Debug, Default)]
struct Diverted {
    pages: HashMap<u64, Vec<u8>>,
    size: Option<u64>,
}

impl BaseFile {
    pub fn new(file: File, damage: Arc<KnownDamage>) -> BaseFile {
        let diverted = Mutex::default();
        let abandoned = AtomicBool::new(false);
        let pages = Arc::new(ChecksummedPages { file });
        BaseFile { pages, damage, failure: OnceLock::new(), diverted, abandoned }
    }

    /// Returns the first failure, after which nothing more has reached the disk.
    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
    }

    /// Keeps redb from reading a failed file as it closes: a successor may be writing to it.
    pub fn abandon_if_failed(&self) {
        self.abandoned.store(self.failure.get().is_some(), Ordering::Release);
    }

    /// Changes the file unless an earlier change has failed. Returns whether the change was made.
    fn change(&self, change: impl FnOnce(&ChecksummedPages) -> Result<()>) -> bool {
        self.failure.get().is_none()
            && change(&self.pages).map_err(|error| self.fail(error)).is_ok()
    }
}

#[derive(Debug)]
pub struct Backend(pub Arc<BaseFile>);

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        let diverted = self.0.diverted.lock().size;
        diverted.map_or_else(|| self.0.pages.size().map_err(wrap), Ok)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        if let Some(failure) = self.0.failure.get() {
            if self.0.abandoned.load(Ordering::Acquire) {
                return Err(wrap(failure.clone()));
            }
            let diverted = self.0.diverted.lock();
            if let Some(page) = diverted.pages.get(&offset).and_then(|page| page.get(..out.len())) {
                out.copy_from_slice(page);
                return Ok(());
            }
        }
        let read = self
            .0
            .pages
            .read(offset, out)
            .or_else(|error| self.0.damage.handle_failed_read(error, out));
        read.inspect_err(|error| self.0.fail(error.clone())).map_err(wrap)
    }

    fn set_len(&self, size: u64) -> Result<(), BackendError> {
        if !self.0.change(|pages| pages.resize(size)) {
            self.0.diverted.lock().size = Some(size);
        }
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.0.change(|pages| pages.file.sync());
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        if !self.0.change(|pages| pages.write(offset, data)) {
            self.0.diverted.lock().pages.insert(offset, data.to_vec());
        }
        Ok(())
    }
}

fn wrap(error: Error) -> BackendError {
    BackendError::Other(Box::new(error))
}
