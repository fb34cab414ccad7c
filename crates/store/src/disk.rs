//! The disk as the store sees it, and its implementation on the operating system.

use std::any::Any;
use std::fmt::Debug;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

#[cfg(target_os = "linux")]
use rustix::fs::{FallocateFlags, fallocate};

use crate::error::{Error, Result};

/// Keeps a folder locked until it is dropped.
pub type DiskLock = Box<dyn Any + Send + Sync>;

/// The size of a file system, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub total: u64,
    /// The free bytes. A quota may allow less.
    pub available: u64,
}

/// One flat folder. The store is given its disk, so that a test can replay a crash from a seed.
pub trait Disk: Send + Sync + Debug {
    /// Where the folder is, for messages.
    fn path(&self) -> &Path;
    /// Returns `None` if somebody else holds the lock.
    fn try_lock(&self) -> io::Result<Option<DiskLock>>;
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    /// Makes an empty file, or empties the one that is there.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Atomically replaces `to`, if it exists.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Makes the creations, removals and renamings so far durable.
    fn sync(&self) -> io::Result<()>;
    /// Keeps all other users of the machine out of the folder.
    fn make_private(&self) -> io::Result<()> {
        Ok(())
    }
    /// Returns `None` if it cannot be known.
    fn capacity(&self) -> Option<Capacity>;
    /// A number that no client can guess.
    fn random(&self) -> u64;
}

/// An open file of a [`Disk`].
pub trait DiskFile: Send + Sync + Debug {
    fn size(&self) -> io::Result<u64>;
    fn resize(&self, size: u64) -> io::Result<()>;
    /// Fills all of `bytes`, or fails with [`io::ErrorKind::UnexpectedEof`].
    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
    /// Writes all of `bytes`. After a failure, any part of them may have been written.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Makes a range take up room on the disk. Its contents do not matter.
    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        write_zeroes(self, range)
    }
    /// Gives the room of a range back to the file system. The range then reads as zeroes.
    fn punch_hole(&self, _range: Range<u64>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Makes the contents and the size durable. After a failure, unsynced writes may go on being
    /// readable and yet never reach the disk, whatever later syncs report.
    fn sync(&self) -> io::Result<()>;
}

fn write_zeroes(file: &(impl DiskFile + ?Sized), range: Range<u64>) -> io::Result<()> {
    file.write(range.start, &vec![0; (range.end - range.start) as usize])
}

/// A folder of the operating system.
#[derive(Debug)]
pub struct OsDisk {
    folder: PathBuf,
}

impl OsDisk {
    /// Makes the folder, for its owner alone, if it is missing.
    pub fn open(folder: &Path) -> Result<OsDisk> {
        // An embedding program may change its working directory later.
        let folder = path::absolute(folder).map_err(|cause| Error::io("find", folder, cause))?;
        make_folder(&folder).map_err(|cause| Error::io("create folder", &folder, cause))?;
        Ok(OsDisk { folder })
    }
}

/// Makes a folder and its missing parents, durably.
fn make_folder(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|path| !path.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}

impl Disk for OsDisk {
    fn make_private(&self) -> io::Result<()> {
        match fs::metadata(&self.folder)?.permissions().mode() & 0o077 {
            0 => Ok(()),
            _ => fs::set_permissions(&self.folder, fs::Permissions::from_mode(0o700)),
        }
    }

    fn path(&self) -> &Path {
        &self.folder
    }

    fn try_lock(&self) -> io::Result<Option<DiskLock>> {
        // Lock the folder itself: a lock file would stay behind if the folder turns out not to be
        // Tarn's.
        let folder = File::open(&self.folder)?;
        match folder.try_lock() {
            Ok(()) => Ok(Some(Box::new(folder))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.folder)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::options().read(true).write(true).open(self.folder.join(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let path = self.folder.join(name);
        Ok(Box::new(File::options().read(true).write(true).create(true).truncate(true).open(path)?))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.folder.join(name))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.folder.join(from), self.folder.join(to))
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.folder)?.sync_all()
    }

    fn capacity(&self) -> Option<Capacity> {
        let size = rustix::fs::statvfs(&self.folder).ok().filter(|size| size.f_blocks > 0)?;
        let bytes = |blocks: u64| blocks.saturating_mul(size.f_frsize);
        Some(Capacity { total: bytes(size.f_blocks), available: bytes(size.f_bavail) })
    }

    fn random(&self) -> u64 {
        RandomState::new().hash_one(())
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(bytes, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    #[cfg(target_os = "linux")]
    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        match fallocate(self, FallocateFlags::empty(), range.start, range.end - range.start) {
            Err(rustix::io::Errno::OPNOTSUPP | rustix::io::Errno::INTR) => {
                write_zeroes(self, range)
            }
            allocated => Ok(allocated?),
        }
    }

    #[cfg(target_os = "linux")]
    fn punch_hole(&self, range: Range<u64>) -> io::Result<()> {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(fallocate(self, flags, range.start, range.end - range.start)?)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
