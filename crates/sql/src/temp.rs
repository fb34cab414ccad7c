//! Temporary files, and the limit on their size.
//!
//! All the [`TempFile`]s of a session are lists of extents in one file of the system, so a session
//! takes one descriptor however much it spills. That file has no name. The system frees it when it
//! is closed, which a crash does too.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tarn_types::{Error, Result, SqlState, err};

/// The file is sparse, so the unwritten part of an extent takes no room.
const EXTENT_BYTES: u64 = 256 << 10;
/// A disk with less room than this counts as full.
const FREE_BYTES_MIN: u64 = 1 << 20;

/// The folder that all sessions spill to.
pub(crate) struct TempFolder {
    path: PathBuf,
    bytes: AtomicU64,
}

impl TempFolder {
    /// Also removes what is left in the folder. The caller must have locked the data folder.
    pub fn open(data: &Path) -> Result<TempFolder> {
        let path = data.join("tmp");
        match std::fs::remove_dir_all(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(Error::new(
                SqlState::of_file_error(&cause),
                format!("could not remove \"{}\": {cause}", path.display()),
            )),
            _ => Ok(TempFolder { path, bytes: AtomicU64::new(0) }),
        }
    }
}

/// One session's part of the folder.
pub(crate) struct TempSpace {
    folder: Arc<TempFolder>,
    bytes: AtomicU64,
    backing: Mutex<Weak<BackingFile>>,
}

impl TempSpace {
    pub fn new(folder: Arc<TempFolder>) -> TempSpace {
        TempSpace { folder, bytes: AtomicU64::new(0), backing: Mutex::default() }
    }

    fn backing(&self) -> Result<Arc<BackingFile>> {
        let mut known = self.backing.lock();
        if let Some(backing) = known.upgrade() {
            return Ok(backing);
        }
        let path = &self.folder.path;
        let file = std::fs::create_dir_all(path).and_then(|()| tempfile::tempfile_in(path));
        let file = file.map_err(|cause| failure("create", &cause))?;
        let backing = Arc::new(BackingFile { file, extents: Mutex::default() });
        *known = Arc::downgrade(&backing);
        Ok(backing)
    }
}

struct BackingFile {
    file: File,
    extents: Mutex<Extents>,
}

#[derive(Default)]
struct Extents {
    /// The offset after the last extent that has been handed out.
    end: u64,
    free: Vec<u64>,
}

impl BackingFile {
    fn allocate(&self) -> u64 {
        let mut extents = self.extents.lock();
        extents.free.pop().unwrap_or_else(|| {
            extents.end += EXTENT_BYTES;
            extents.end - EXTENT_BYTES
        })
    }

    fn release(&self, offsets: &[u64]) {
        // Where holes cannot be punched, the room is used again, and freed with the whole file.
        #[cfg(target_os = "linux")]
        for run in offsets.chunk_by(|a, b| a + EXTENT_BYTES == *b) {
            use rustix::fs::{FallocateFlags, fallocate};
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(&self.file, flags, run[0], run.len() as u64 * EXTENT_BYTES);
        }
        self.extents.lock().free.extend(offsets.iter().rev());
    }

    /// Returns `None` if the file system does not tell.
    fn free_bytes(&self) -> Option<u64> {
        let size = rustix::fs::fstatvfs(&self.file).ok().filter(|size| size.f_blocks > 0)?;
        Some(size.f_bavail.saturating_mul(size.f_frsize))
    }
}

/// Makes a session's temporary files, on any thread.
#[derive(Clone)]
pub struct TempFiles {
    space: Arc<TempSpace>,
    limit_bytes: Option<u64>,
}

impl TempFiles {
    pub(crate) fn new(space: &Arc<TempSpace>, limit_bytes: Option<u64>) -> TempFiles {
        TempFiles { space: space.clone(), limit_bytes }
    }

    pub fn create(&self) -> Result<TempFile> {
        let TempFiles { space, limit_bytes } = self.clone();
        Ok(TempFile { backing: space.backing()?, space, limit_bytes, extents: Vec::new(), size: 0 })
    }
}

/// Bytes that are appended and read back. They are freed on drop.
pub struct TempFile {
    space: Arc<TempSpace>,
    backing: Arc<BackingFile>,
    /// The session's `temp_file_limit`, if it has one.
    limit_bytes: Option<u64>,
    extents: Vec<u64>,
    size: u64,
}

impl TempFile {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        if let Some(limit) = self.limit_bytes
            && self.space.bytes.load(Relaxed) + bytes.len() as u64 > limit
        {
            return Err(err!(
                CONFIGURATION_LIMIT_EXCEEDED,
                "temporary file size exceeds \"temp_file_limit\" ({}kB)",
                limit >> 10
            ));
        }
        while !bytes.is_empty() {
            if self.size == self.extents.len() as u64 * EXTENT_BYTES {
                self.check_room()?;
                self.extents.push(self.backing.allocate());
            }
            let (offset, room) = self.locate(self.size);
            let (part, rest) = bytes.split_at(room.min(bytes.len()));
            let written = self.backing.file.write_all_at(part, offset);
            written.map_err(|cause| failure("write to", &cause))?;
            self.size += part.len() as u64;
            self.space.bytes.fetch_add(part.len() as u64, Relaxed);
            self.space.folder.bytes.fetch_add(part.len() as u64, Relaxed);
            bytes = rest;
        }
        Ok(())
    }

    /// Fills `out` with the bytes from a position on.
    pub fn read(&self, mut position: u64, mut out: &mut [u8]) -> Result<()> {
        if position + out.len() as u64 > self.size {
            return Err(Error::internal("a read goes past the end of a temporary file"));
        }
        while !out.is_empty() {
            let (offset, room) = self.locate(position);
            let (part, rest) = out.split_at_mut(room.min(out.len()));
            let read = self.backing.file.read_exact_at(part, offset);
            read.map_err(|cause| failure("read from", &cause))?;
            position += part.len() as u64;
            out = rest;
        }
        Ok(())
    }

    /// Returns the offset of a position in the backing file, and how much of its extent follows.
    fn locate(&self, position: u64) -> (u64, usize) {
        let extent = self.extents[(position / EXTENT_BYTES) as usize];
        let within = position % EXTENT_BYTES;
        (extent + within, (EXTENT_BYTES - within) as usize)
    }

    /// Without a limit of its own, a session stops when temporary files have taken as much as is
    /// still free. So a query that never ends leaves room for commits.
    fn check_room(&self) -> Result<()> {
        let Some(free) = self.backing.free_bytes() else { return Ok(()) };
        let taken = self.space.folder.bytes.load(Relaxed);
        if self.limit_bytes.is_none() && taken > free {
            let error = err!(
                CONFIGURATION_LIMIT_EXCEEDED,
                "temporary file size exceeds half of the free disk space ({}kB)",
                taken.midpoint(free) >> 10
            );
            return Err(error.with_hint("A superuser can set \"temp_file_limit\" to allow more."));
        }
        if free < FREE_BYTES_MIN {
            return Err(failure("write to", &rustix::io::Errno::NOSPC.into()));
        }
        Ok(())
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        // The last owner closes the backing file, which frees all of it.
        if Arc::strong_count(&self.backing) > 1 {
            self.backing.release(&self.extents);
        }
        self.space.bytes.fetch_sub(self.size, Relaxed);
        self.space.folder.bytes.fetch_sub(self.size, Relaxed);
    }
}

fn failure(action: &str, cause: &io::Error) -> Error {
    let message = format!("could not {action} a temporary file: {cause}");
    Error::new(SqlState::of_file_error(cause), message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn space(folder: &Path) -> Arc<TempSpace> {
        Arc::new(TempSpace::new(Arc::new(TempFolder::open(folder).unwrap())))
    }

    #[test]
    fn files_that_grow_in_turn_keep_their_bytes_and_pass_on_their_extents() {
        let folder = tempfile::tempdir().unwrap();
        let space = space(folder.path());
        let bytes = |seed: usize| Vec::from_iter((0..900_000).map(|at| (at * seed % 251) as u8));
        let mut files = [(); 2].map(|()| TempFiles::new(&space, None).create().unwrap());
        for (first, second) in bytes(1).chunks(100_001).zip(bytes(2).chunks(100_001)) {
            files[0].append(first).unwrap();
            files[1].append(second).unwrap();
        }
        let [first, second] = files;
        let end = first.backing.extents.lock().end;
        drop(first);
        let mut third = TempFiles::new(&space, None).create().unwrap();
        third.append(&bytes(3)).unwrap();
        assert_eq!(third.backing.extents.lock().end, end);
        for (file, seed) in [(second, 2), (third, 3)] {
            let mut read = vec![0; 899_000];
            file.read(1000, &mut read).unwrap();
            assert!(read == bytes(seed)[1000..]);
            assert!(file.read(1001, &mut read).is_err());
        }
        assert_eq!(space.folder.bytes.load(Relaxed), 0);
        assert!(space.backing.lock().upgrade().is_none());
    }

    #[test]
    fn the_limit_covers_all_the_files_of_a_session() {
        let folder = tempfile::tempdir().unwrap();
        let space = space(folder.path());
        let [mut first, mut second] =
            [(); 2].map(|()| TempFiles::new(&space, Some(1024)).create().unwrap());
        first.append(&[0; 1000]).unwrap();
        let refused = second.append(&[0; 25]).unwrap_err();
        assert_eq!(refused.code, SqlState::CONFIGURATION_LIMIT_EXCEEDED);
        drop(first);
        second.append(&[0; 1024]).unwrap();
    }
}
