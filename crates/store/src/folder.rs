//! A locked [`Disk`] and its files, with errors that name the file.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::{Capacity, Disk, DiskFile, DiskLock};
use crate::error::{Error, Result};

/// The data folder. It stays locked until the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Folder {
    disk: Arc<dyn Disk>,
    _lock: Arc<DiskLock>,
}

impl Folder {
    pub fn lock(disk: Arc<dyn Disk>) -> Result<Folder> {
        match disk.try_lock() {
            Ok(Some(lock)) => Ok(Folder { disk, _lock: Arc::new(lock) }),
            Ok(None) => Err(Error::Locked { folder: disk.path().to_owned() }),
            Err(cause) => Err(Error::io("lock", disk.path(), cause)),
        }
    }

    pub fn path(&self) -> &Path {
        self.disk.path()
    }

    pub fn list(&self) -> Result<Vec<String>> {
        self.disk.list().map_err(|cause| Error::io("list", self.path(), cause))
    }

    /// Opens a file that has to be there.
    pub fn open(&self, name: &str) -> Result<File> {
        let path = self.path().join(name);
        match self.disk.open(name) {
            Ok(file) => Ok(File { file, path }),
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                Err(Error::Damaged { file: path, reason: "it is missing".into(), tree: None })
            }
            Err(cause) => Err(Error::io("open", &path, cause)),
        }
    }

    pub fn create(&self, name: &str) -> Result<File> {
        let path = self.path().join(name);
        let file = self.disk.create(name).map_err(|cause| Error::io("create", &path, cause))?;
        Ok(File { file, path })
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.disk.remove(name).map_err(|cause| Error::io("remove", &self.path().join(name), cause))
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let renamed = self.disk.rename(from, to);
        renamed.map_err(|cause| Error::io("rename", &self.path().join(from), cause))
    }

    pub fn sync(&self) -> Result<()> {
        self.disk.sync().map_err(|cause| Error::io("sync", self.path(), cause))
    }

    pub fn make_private(&self) -> Result<()> {
        self.disk
            .make_private()
            .map_err(|cause| Error::io("restrict access to", self.path(), cause))
    }

    pub fn capacity(&self) -> Option<Capacity> {
        self.disk.capacity()
    }

    pub fn random(&self) -> u64 {
        self.disk.random()
    }
}

#[derive(Debug)]
pub struct File {
    file: Box<dyn DiskFile>,
    path: PathBuf,
}

impl File {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(|cause| Error::io("measure", &self.path, cause))
    }

    pub fn resize(&self, size: u64) -> Result<()> {
        self.file.resize(size).map_err(|cause| Error::io("resize", &self.path, cause))
    }

    /// Reads bytes that have to be there.
    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read(offset, bytes).map_err(|cause| match cause.kind() {
            ErrorKind::UnexpectedEof => {
                self.damaged(format!("it ends before byte {}", offset + bytes.len() as u64))
            }
            _ => Error::io("read", &self.path, cause),
        })
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write(offset, bytes).map_err(|cause| Error::io("write to", &self.path, cause))
    }

    pub fn allocate(&self, range: Range<u64>) -> Result<()> {
        self.file.allocate(range).map_err(|cause| Error::io("extend", &self.path, cause))
    }

    pub fn punch_hole(&self, range: Range<u64>) -> Result<()> {
        self.file.punch_hole(range).map_err(|cause| Error::io("free room in", &self.path, cause))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(|cause| Error::io("sync", &self.path, cause))
    }

    pub fn damaged(&self, reason: impl Into<String>) -> Error {
        Error::Damaged { file: self.path.clone(), reason: reason.into(), tree: None }
    }
}
