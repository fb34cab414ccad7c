//! Where a file is, and reading and removing it.

use std::ops::Range;
use std::path::{Path as LocalPath, PathBuf};
use std::sync::{Arc, LazyLock};
use std::{fmt, fs, io};

use bytes::Bytes;
use futures::TryStreamExt;
use futures::executor::block_on;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use tarn_types::{Error, Result, err};

use super::{Bucket, Route};
use crate::error::{file_error, internal};
use crate::network;
use crate::secrets::Secrets;

static DISK: LazyLock<LocalFileSystem> = LazyLock::new(LocalFileSystem::new);

/// A file or a folder.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Address", try_from = "Address")]
pub struct Place {
    medium: Medium,
    pub(super) path: Path,
}

#[derive(Clone)]
enum Medium {
    Disk,
    S3(Arc<Bucket>),
    /// A store that has only this one file.
    Memory(Arc<InMemory>, Bytes),
}

/// A place as a worker is told of it, with any keys.
#[derive(Serialize, Deserialize)]
enum Address {
    Disk(String),
    S3(Route, String),
    Memory(Vec<u8>),
}

impl Place {
    /// The path must be absolute, with no `..`.
    pub fn local(path: &LocalPath) -> Result<Place> {
        let invalid = |cause| invalid_path(path.display(), cause);
        Ok(Place { medium: Medium::Disk, path: Path::from_absolute_path(path).map_err(invalid)? })
    }

    pub fn in_memory(bytes: Vec<u8>) -> Result<Place> {
        let (store, bytes) = (InMemory::new(), Bytes::from(bytes));
        let path = Path::from(uuid::Uuid::new_v4().to_string());
        block_on(store.put(&path, bytes.clone().into())).map_err(internal)?;
        Ok(Place { medium: Medium::Memory(Arc::new(store), bytes), path })
    }

    /// Takes an absolute path, or a `file://` or `s3://` URI.
    pub fn at(name: &str, secrets: &Secrets) -> Result<Place> {
        let Some(rest) = name.strip_prefix("s3://") else {
            return Place::local(LocalPath::new(path_on_disk(name)?));
        };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = |it: char| it.is_ascii_alphanumeric() || matches!(it, '.' | '-' | '_');
        if !bucket.starts_with(|it: char| it.is_ascii_alphanumeric())
            || !bucket.chars().all(is_plain)
        {
            return Err(err!(INVALID_NAME, "\"{name}\" needs a bucket, as in s3://bucket/lake"));
        }
        let path = Path::parse(key).map_err(|cause| invalid_path(name, cause))?;
        Ok(Place { medium: Medium::S3(Bucket::open(secrets.route(bucket, name)?)?), path })
    }

    /// Finds what a user names. On a disk it must exist, and all links are followed.
    pub fn existing(name: &str, secrets: &Secrets) -> Result<Place> {
        match name.starts_with("s3://") {
            true => Place::at(name, secrets),
            false => Place::resolved(path_on_disk(name)?),
        }
    }

    fn resolved(path: &str) -> Result<Place> {
        Place::local(&fs::canonicalize(path).map_err(|cause| file_error("open", path, &cause))?)
    }

    /// A name with a `..` in it is refused.
    pub fn join(&self, relative: &str) -> Result<Place> {
        let path = Path::parse(format!("{}/{relative}", self.path));
        Ok(self.sibling(path.map_err(|cause| invalid_path(relative, cause))?))
    }

    fn sibling(&self, path: Path) -> Place {
        Place { medium: self.medium.clone(), path }
    }

    /// Finds what a user names inside this folder. Neither `..` nor a link may lead out of it.
    pub fn inside(&self, relative: &str) -> Result<Place> {
        let outside =
            || err!(INSUFFICIENT_PRIVILEGE, "path \"{relative}\" leads out of its folder");
        if relative.starts_with('/') || relative.split('/').any(|part| part == "..") {
            return Err(outside());
        }
        if !self.is_on_disk() {
            return self.join(relative);
        }
        let found = Place::resolved(&format!("{self}/{relative}"))?;
        self.relative(&found).map(|_| found.clone()).ok_or_else(outside)
    }

    /// Returns the way from this folder to something inside it.
    pub fn relative(&self, inner: &Place) -> Option<String> {
        Some(Path::from_iter(inner.path.prefix_match(&self.path)?).into())
    }

    pub fn is_on_disk(&self) -> bool {
        matches!(self.medium, Medium::Disk)
    }

    fn local_path(&self) -> PathBuf {
        self.to_string().into()
    }

    /// S3 has no folders, so there any name that is not a file's will do, if the bucket can be listed.
    pub fn is_folder(&self) -> Result<bool> {
        if self.is_on_disk() {
            return Ok(self.local_path().is_dir());
        }
        if !self.path.as_ref().is_empty() && block_on(self.head()).is_ok() {
            return Ok(false);
        }
        let first =
            block_on(self.online(async { self.store().list(Some(&self.path)).try_next().await }));
        first.map(|_| true).map_err(|cause| file_error("list", self, &cause))
    }

    pub fn free_bytes(&self) -> Result<u64> {
        if !self.is_on_disk() {
            return Ok(u64::MAX);
        }
        let space = rustix::fs::statvfs(self.local_path());
        let space = space.map_err(|cause| file_error("measure", self, &io::Error::from(cause)))?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    pub(super) fn store(&self) -> &dyn ObjectStore {
        match &self.medium {
            Medium::Disk => &*DISK,
            Medium::S3(bucket) => &bucket.store,
            Medium::Memory(store, _) => &**store,
        }
    }

    /// Awaits a call to the store.
    pub(super) async fn online<T>(&self, call: impl Future<Output = T>) -> T {
        match &self.medium {
            Medium::S3(bucket) => network::within(bucket.runtime, call).await,
            Medium::Disk | Medium::Memory(..) => call.await,
        }
    }

    pub async fn head(&self) -> Result<ObjectMeta> {
        let head = self.online(self.store().head(&self.path)).await;
        head.map_err(|cause| file_error("open", self, &cause))
    }

    pub async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let read = self.online(self.store().get_ranges(&self.path, ranges)).await;
        read.map_err(|cause| file_error("read", self, &cause))
    }

    /// Lists the files at any depth, by name. A missing folder has none.
    pub fn list(&self) -> Result<Vec<Place>> {
        let listed = async { self.store().list(Some(&self.path)).try_collect::<Vec<_>>().await };
        let mut listed =
            block_on(self.online(listed)).map_err(|cause| file_error("list", self, &cause))?;
        listed.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(listed.into_iter().map(|it| self.sibling(it.location)).collect())
    }

    /// Removes a whole file for good. It may be gone already.
    pub fn erase(&self) -> Result<()> {
        if self.is_on_disk() {
            self.erased(fs::remove_file(self.local_path()))?;
            return self.erased(self.local_path().parent().map_or(Ok(()), sync));
        }
        match block_on(self.online(self.store().delete(&self.path))) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(file_error("remove", self, &cause)),
        }
    }

    /// Does the same for one that may be half written.
    pub fn abandon(&self) -> Result<()> {
        match &self.medium {
            Medium::S3(bucket) => block_on(self.online(bucket.abort_uploads(&self.path)))
                .map_err(|cause| file_error("remove", self, &*cause))?,
            // `object_store` writes under this name first, and neither lists nor removes such files.
            Medium::Disk => self.erased(fs::remove_file(format!("{self}#1")))?,
            Medium::Memory(..) => {}
        }
        self.erase()
    }

    pub fn erase_folder(&self) -> Result<()> {
        match self.is_on_disk() {
            true => self.erased(fs::remove_dir_all(self.local_path())),
            false => self.list()?.iter().try_for_each(Place::erase),
        }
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

    /// Syncs a file on a disk, and each folder above it up to `root`. `object_store` never does.
    pub(super) fn sync_within(&self, root: &Place) -> Result<()> {
        let (path, root) = (self.local_path(), root.local_path());
        let mut all = path.ancestors().take_while(|it| self.is_on_disk() && it.starts_with(&root));
        all.try_for_each(sync).map_err(|cause| file_error("sync", self, &cause))
    }
}

fn path_on_disk(name: &str) -> Result<&str> {
    match name.split_once("://") {
        None => Ok(name),
        Some(("file", path)) if path.starts_with('/') => Ok(path),
        Some(("file", _)) => {
            Err(err!(INVALID_NAME, "\"{name}\" needs an absolute path, as in file:///srv/lake"))
        }
        Some((scheme, _)) => {
            Err(Error::unsupported(format_args!("{scheme}:// as a place for files")))
        }
    }
}

fn invalid_path(path: impl fmt::Display, cause: object_store::path::Error) -> Error {
    err!(INVALID_NAME, "cannot use the path \"{path}\": {cause}")
}

fn sync(path: &LocalPath) -> io::Result<()> {
    fs::File::open(path)?.sync_all()
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.medium {
            Medium::Disk => write!(f, "/{}", self.path),
            Medium::S3(bucket) => write!(f, "s3://{}/{}", bucket.route.bucket, self.path),
            Medium::Memory(..) => write!(f, "memory://{}", self.path),
        }
    }
}

impl From<Place> for Address {
    fn from(Place { medium, path }: Place) -> Address {
        match medium {
            Medium::Disk => Address::Disk(path.into()),
            Medium::S3(bucket) => Address::S3(bucket.route.clone(), path.into()),
            Medium::Memory(_, bytes) => Address::Memory(bytes.into()),
        }
    }
}

impl TryFrom<Address> for Place {
    type Error = Error;

    fn try_from(address: Address) -> Result<Place> {
        let (medium, path) = match address {
            Address::Disk(path) => (Medium::Disk, path),
            Address::S3(route, path) => (Medium::S3(Bucket::open(route)?), path),
            Address::Memory(bytes) => return Place::in_memory(bytes),
        };
        Ok(Place { medium, path: Path::parse(path).map_err(internal)? })
    }
}
