//! Where a file is, and reading and removing it.

use std::ops::Range;
use std::path::{Path as LocalPath, PathBuf};
use std::sync::{Arc, LazyLock};
use std::{fmt, fs, io};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use tarn_types::{Error, Result, SqlState, err};

use super::s3::client::S3Failure;
use super::s3::route::Route;
use super::s3::{Bucket, Head};
use super::secrets::Secrets;
use crate::error::file_error;

pub(super) static DISK: LazyLock<LocalFileSystem> = LazyLock::new(LocalFileSystem::new);

/// A file or a folder.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "SerializedPlace", try_from = "SerializedPlace")]
pub struct Place {
    pub(super) medium: Medium,
    /// The path has no slash of its own at either end. A key of S3 may have empty parts.
    pub(super) path: String,
}

#[derive(Clone)]
pub(super) enum Medium {
    Disk,
    S3(Arc<Bucket>),
    Memory(Bytes),
}

/// A place as it is sent to a worker, with any keys to S3.
#[derive(Serialize, Deserialize)]
enum SerializedPlace {
    Disk(String),
    S3(Route, String),
    Memory(Vec<u8>),
}

impl Place {
    /// The path must be absolute, with no `..`.
    pub fn local(path: &LocalPath) -> Result<Place> {
        let invalid = |cause| invalid_path(path.display(), cause);
        let path = Path::from_absolute_path(path).map_err(invalid)?.into();
        Ok(Place { medium: Medium::Disk, path })
    }

    pub fn in_memory(bytes: Vec<u8>) -> Place {
        Place { medium: Medium::Memory(bytes.into()), path: uuid::Uuid::new_v4().to_string() }
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.medium, Medium::Memory(_))
    }

    /// Takes an absolute path, or a `file://` or `s3://` URI.
    pub fn at(name: &str, secrets: &Secrets) -> Result<Place> {
        let Some(rest) = name.strip_prefix("s3://") else {
            return Place::local(LocalPath::new(path_on_disk(name)?));
        };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(is_plain)
        {
            return Err(err!(INVALID_NAME, "\"{name}\" needs a bucket, as in s3://bucket/lake"));
        }
        let path = checked_key(key)?;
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

    /// Returns a place in this folder. A name with a `..` in it is refused.
    pub fn join(&self, relative: &str) -> Result<Place> {
        let path = format!("{}/{relative}", self.path);
        Ok(self.sibling(match self.medium {
            Medium::S3(_) => checked_key(if self.path.is_empty() { relative } else { &path })?,
            _ => Path::parse(path).map_err(|cause| invalid_path(relative, cause))?.into(),
        }))
    }

    fn sibling(&self, path: String) -> Place {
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

    /// Returns the path from this folder to something inside it.
    pub fn relative(&self, inner: &Place) -> Option<String> {
        let rest = inner.path.strip_prefix(&self.path)?;
        let is_whole = self.path.is_empty() || rest.is_empty();
        Some(if is_whole { rest } else { rest.strip_prefix('/')? }.to_owned())
    }

    pub fn is_on_disk(&self) -> bool {
        matches!(self.medium, Medium::Disk)
    }

    fn local_path(&self) -> PathBuf {
        self.to_string().into()
    }

    /// Returns the path as `object_store` takes it.
    pub(super) fn store_path(&self) -> Result<Path> {
        Path::parse(&self.path).map_err(|cause| invalid_path(self, cause))
    }

    /// Returns whether this is a folder. S3 has no folders, so there any name that is not a file's
    /// counts, if the bucket can be listed.
    pub async fn is_folder(&self) -> Result<bool> {
        let Medium::S3(bucket) = &self.medium else { return Ok(self.local_path().is_dir()) };
        let is_object = !self.path.is_empty()
            && match self.head().await {
                Ok(head) if head.bytes > 0 => return Ok(false),
                Ok(_) => true,
                // Keys that may list only some prefixes are refused a name that does not exist.
                Err(error) if error.code == SqlState::INSUFFICIENT_PRIVILEGE => false,
                Err(error) if error.code == SqlState::UNDEFINED_FILE => false,
                Err(error) => return Err(error),
            };
        let files = bucket.list(&self.path, 1).await.map_err(self.failed("list"))?;
        Ok(!is_object || !files.is_empty())
    }

    pub fn free_bytes(&self) -> Result<u64> {
        if !self.is_on_disk() {
            return Ok(u64::MAX);
        }
        let space = rustix::fs::statvfs(self.local_path());
        let space = space.map_err(|cause| file_error("measure", self, &io::Error::from(cause)))?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    pub async fn head(&self) -> Result<Head> {
        match &self.medium {
            Medium::Disk => {
                let head = DISK.head(&self.store_path()?).await;
                let head = head.map_err(|cause| file_error("open", self, &cause))?;
                let version = format!("{} {:?}", head.last_modified, head.e_tag);
                Ok(Head { bytes: head.size, version })
            }
            Medium::S3(bucket) => bucket.head(&self.path).await.map_err(self.failed("open")),
            Medium::Memory(bytes) => Ok(Head { bytes: bytes.len() as u64, version: String::new() }),
        }
    }

    /// Reads ranges, which must be inside the file.
    pub async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        match &self.medium {
            Medium::Disk => {
                let read = DISK.get_ranges(&self.store_path()?, ranges).await;
                read.map_err(|cause| file_error("read", self, &cause))
            }
            Medium::S3(bucket) => {
                bucket.read(&self.path, ranges).await.map_err(self.failed("read"))
            }
            Medium::Memory(bytes) => {
                let slice =
                    |range: &Range<u64>| bytes.slice(range.start as usize..range.end as usize);
                Ok(ranges.iter().map(slice).collect())
            }
        }
    }

    /// Lists the files at any depth, by name. A missing folder has none.
    pub async fn list(&self) -> Result<Vec<Place>> {
        let mut paths: Vec<String> = match &self.medium {
            Medium::S3(bucket) => {
                bucket.list(&self.path, usize::MAX).await.map_err(self.failed("list"))?
            }
            _ => {
                let listed =
                    DISK.list(Some(&self.store_path()?)).map_ok(|file| String::from(file.location));
                listed.try_collect().await.map_err(|cause| file_error("list", self, &cause))?
            }
        };
        paths.sort_unstable();
        Ok(paths.into_iter().map(|path| self.sibling(path)).collect())
    }

    /// Removes a whole file for good. It may be gone already.
    pub async fn erase(&self) -> Result<()> {
        if let Medium::S3(bucket) = &self.medium {
            return bucket.delete(&self.path).await.map_err(self.failed("remove"));
        }
        self.erased(fs::remove_file(self.local_path()))?;
        self.erased(self.local_path().parent().map_or(Ok(()), sync))
    }

    /// Removes a file that may be half written, with any unfinished parts.
    pub async fn abandon(&self) -> Result<()> {
        let parts = match &self.medium {
            Medium::S3(bucket) => {
                bucket.abort_uploads(&self.path).await.map_err(self.failed("remove"))
            }
            // `object_store` writes under this name first, and neither lists nor removes such
            // files.
            _ => self.erased(fs::remove_file(format!("{self}#1"))),
        };
        self.erase().await.and(parts)
    }

    pub async fn erase_folder(&self) -> Result<()> {
        if self.is_on_disk() {
            return self.erased(fs::remove_dir_all(self.local_path()));
        }
        for file in self.list().await? {
            file.erase().await?;
        }
        Ok(())
    }

    pub(super) fn failed(&self, action: &str) -> impl Fn(S3Failure) -> Error {
        move |failure| {
            Error::new(failure.code(), format!("could not {action} \"{self}\": {failure}"))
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

    /// Syncs a file on a disk, and each folder above it up to `root`. `object_store` never syncs.
    pub(super) fn sync_within(&self, root: &Place) -> Result<()> {
        let path = self.local_path();
        let root = root.local_path();
        let mut all = path
            .ancestors()
            .take_while(|ancestor| self.is_on_disk() && ancestor.starts_with(&root));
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

/// Refuses a key with a part that is `.` or `..`, which a URL cannot hold.
fn checked_key(key: &str) -> Result<String> {
    match key.split('/').find(|part| matches!(*part, "." | "..")) {
        Some(part) => Err(invalid_path(key, format_args!("it has the part \"{part}\""))),
        None => Ok(key.strip_suffix('/').unwrap_or(key).to_owned()),
    }
}

fn invalid_path(path: impl fmt::Display, cause: impl fmt::Display) -> Error {
    err!(INVALID_NAME, "cannot use the path \"{path}\": {cause}")
}

fn sync(path: &LocalPath) -> io::Result<()> {
    fs::File::open(path)?.sync_all()
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.medium {
            Medium::Disk => write!(f, "/{}", self.path),
            Medium::S3(bucket) => write!(f, "s3://{}/{}", bucket.route().bucket, self.path),
            Medium::Memory(..) => write!(f, "memory://{}", self.path),
        }
    }
}

impl From<Place> for SerializedPlace {
    fn from(Place { medium, path }: Place) -> SerializedPlace {
        match medium {
            Medium::Disk => SerializedPlace::Disk(path),
            Medium::S3(bucket) => SerializedPlace::S3(bucket.route().clone(), path),
            Medium::Memory(bytes) => SerializedPlace::Memory(bytes.into()),
        }
    }
}

impl TryFrom<SerializedPlace> for Place {
    type Error = Error;

    fn try_from(address: SerializedPlace) -> Result<Place> {
        Ok(match address {
            SerializedPlace::Disk(path) => Place { medium: Medium::Disk, path },
            SerializedPlace::S3(route, path) => {
                Place { medium: Medium::S3(Bucket::open(route)?), path }
            }
            SerializedPlace::Memory(bytes) => Place::in_memory(bytes),
        })
    }
}
