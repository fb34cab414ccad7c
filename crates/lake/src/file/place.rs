//! Where a file is, and reading and writing its bytes.

use std::ops::Range;
use std::path::{Path as LocalPath, PathBuf};
use std::sync::{Arc, LazyLock};
use std::{fmt, fs, io};

use bytes::Bytes;
use futures::TryStreamExt;
use futures::executor::block_on;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt};
use tarn_types::{Error, Result, err};

use super::Checksums;
use crate::error::file_error;

/// Above the least that S3 accepts.
const PART_BYTES: usize = 8 << 20;

static LOCAL: LazyLock<Arc<dyn ObjectStore>> = LazyLock::new(|| Arc::new(LocalFileSystem::new()));

/// A file or a folder.
#[derive(Clone, Debug)]
pub struct Place {
    store: Arc<dyn ObjectStore>,
    path: Path,
}

impl Place {
    /// The path must be absolute, with no `..`.
    pub fn local(path: &LocalPath) -> Result<Place> {
        let invalid =
            |cause| err!(INVALID_NAME, "cannot use the path \"{}\": {cause}", path.display());
        Ok(Place { store: LOCAL.clone(), path: Path::from_absolute_path(path).map_err(invalid)? })
    }

    /// Finds what a user names by a path or a `file://` URI, with all links followed.
    pub fn existing(name: &str) -> Result<Place> {
        let path = match name.split_once("://") {
            None => name,
            Some(("file", path)) if path.starts_with('/') => path,
            Some(("file", _)) => {
                return Err(err!(
                    INVALID_NAME,
                    "\"{name}\" needs an absolute path, as in file:///srv/lake"
                ));
            }
            Some((scheme, _)) => {
                return Err(Error::unsupported(format_args!("{scheme}:// as a place for files")));
            }
        };
        Place::local(&fs::canonicalize(path).map_err(|cause| file_error("open", path, &cause))?)
    }

    /// A name with a `..` in it is refused.
    pub fn join(&self, relative: &str) -> Result<Place> {
        let path = Path::parse(format!("{}/{relative}", self.path));
        let invalid = |cause| err!(INVALID_NAME, "cannot use the path \"{relative}\": {cause}");
        Ok(Place { store: self.store.clone(), path: path.map_err(invalid)? })
    }

    /// Finds what a user names inside this folder. Neither `..` nor a link may lead out of it.
    pub fn inside(&self, relative: &str) -> Result<Place> {
        let outside =
            || err!(INSUFFICIENT_PRIVILEGE, "path \"{relative}\" leads out of its folder");
        if relative.starts_with('/') || relative.split('/').any(|part| part == "..") {
            return Err(outside());
        }
        let found = Place::existing(&format!("file://{self}/{relative}"))?;
        self.relative(&found).map(|_| found.clone()).ok_or_else(outside)
    }

    /// Returns the way from this folder to something inside it.
    pub fn relative(&self, inner: &Place) -> Option<String> {
        Some(Path::from_iter(inner.path.prefix_match(&self.path)?).into())
    }

    pub fn local_path(&self) -> PathBuf {
        self.to_string().into()
    }

    pub fn is_folder(&self) -> bool {
        self.local_path().is_dir()
    }

    pub fn free_bytes(&self) -> Result<u64> {
        let space = rustix::fs::statvfs(self.local_path());
        let space = space.map_err(|cause| file_error("measure", self, &io::Error::from(cause)))?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    pub async fn head(&self) -> Result<ObjectMeta> {
        self.store.head(&self.path).await.map_err(|cause| file_error("open", self, &cause))
    }

    pub async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let read = self.store.get_ranges(&self.path, ranges).await;
        read.map_err(|cause| file_error("read", self, &cause))
    }

    /// Lists the files at any depth, by name. A missing folder has none.
    pub fn list(&self) -> Result<Vec<Place>> {
        let listed = block_on(self.store.list(Some(&self.path)).try_collect::<Vec<_>>());
        let mut listed = listed.map_err(|cause| file_error("list", self, &cause))?;
        listed.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(listed
            .into_iter()
            .map(|it| Place { store: self.store.clone(), path: it.location })
            .collect())
    }

    /// Removes a file for good, whether it is whole, half written or already gone.
    pub fn erase(&self) -> Result<()> {
        // `object_store` writes under this name first, and neither lists nor removes such files.
        for path in [format!("{self}#1").into(), self.local_path()] {
            self.erased(fs::remove_file(path))?;
        }
        self.erased(self.local_path().parent().map_or(Ok(()), sync))
    }

    pub fn erase_folder(&self) -> Result<()> {
        self.erased(fs::remove_dir_all(self.local_path()))
    }

    fn erased(&self, outcome: io::Result<()>) -> Result<()> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match outcome {
            Err(cause) if !matches!(cause.kind(), NotFound | NotADirectory) => {
                Err(file_error("remove", self, &cause))
            }
            _ => Ok(()),
        }
    }

    /// Syncs a file, and each folder above it up to `root`. `object_store` never does.
    fn sync_within(&self, root: &Place) -> Result<()> {
        let (path, root) = (self.local_path(), root.local_path());
        let mut all = path.ancestors().take_while(|it| it.starts_with(&root));
        all.try_for_each(sync).map_err(|cause| file_error("sync", self, &cause))
    }
}

fn sync(path: &LocalPath) -> io::Result<()> {
    fs::File::open(path)?.sync_all()
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "/{}", self.path)
    }
}

/// A new file on its way to the disk. A small one is sent whole, so it holds nothing open.
pub struct Upload {
    place: Place,
    /// A folder above the file that is known to be durable.
    root: Place,
    waiting: Vec<u8>,
    parts: Option<Box<dyn MultipartUpload>>,
    checksums: Checksums,
}

impl Upload {
    pub fn new(place: Place, root: Place) -> Upload {
        Upload { place, root, waiting: Vec::new(), parts: None, checksums: Checksums::default() }
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn bytes(&self) -> u64 {
        self.checksums.bytes
    }

    pub fn memory(&self) -> usize {
        self.waiting.capacity()
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksums.add(bytes);
        self.waiting.extend_from_slice(bytes);
        if self.waiting.len() < PART_BYTES {
            return Ok(());
        }
        block_on(self.send_part()).map_err(|cause| file_error("write", &self.place, &cause))
    }

    /// Returns once the file is durable.
    pub fn finish(mut self) -> Result<Checksums> {
        block_on(self.send_last()).map_err(|cause| file_error("write", &self.place, &cause))?;
        self.place.sync_within(&self.root).map(|()| self.checksums)
    }

    async fn send_part(&mut self) -> object_store::Result<()> {
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => none.insert(self.place.store.put_multipart(&self.place.path).await?),
        };
        parts.put_part(std::mem::take(&mut self.waiting).into()).await
    }

    async fn send_last(&mut self) -> object_store::Result<()> {
        let last = std::mem::take(&mut self.waiting).into();
        match &mut self.parts {
            Some(parts) => {
                parts.put_part(last).await?;
                parts.complete().await.map(drop)
            }
            None => self.place.store.put(&self.place.path, last).await.map(drop),
        }
    }
}
