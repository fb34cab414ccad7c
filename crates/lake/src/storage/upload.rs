//! Writing a new file.

use bytes::Bytes;
use object_store::{MultipartUpload, ObjectStoreExt};
use tarn_types::{Env, Result};

use super::checksums::Checksums;
use super::place::{DISK, Medium, Place};
use super::s3::client::S3Failure;
use super::s3::{Bucket, Multipart};
use crate::error::file_error;
use crate::network::{runtime, wait};

/// S3 takes up to 10,000 parts, of which all but the last must have 5 MiB. Some servers also need
/// the parts to be of one size.
const PART_BYTES: usize = 8 << 20;

/// A file that is being written. A small file is sent whole, so it holds nothing open.
/// [`Place::abandon`] removes what is left of an unfinished file.
pub struct Upload {
    place: Place,
    /// A folder above the file that is known to be durable.
    root: Place,
    waiting: Vec<u8>,
    on_disk: Option<Box<dyn MultipartUpload>>,
    on_s3: Option<Multipart>,
    checksums: Checksums,
}

impl Upload {
    pub fn new(place: Place, root: Place) -> Upload {
        Upload {
            place,
            root,
            waiting: Vec::new(),
            on_disk: None,
            on_s3: None,
            checksums: Checksums::default(),
        }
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

    pub fn write(&mut self, env: &dyn Env, mut bytes: &[u8]) -> Result<()> {
        self.checksums.add(bytes);
        while let Some((head, rest)) = bytes.split_at_checked(PART_BYTES - self.waiting.len())
            && !rest.is_empty()
        {
            self.waiting.extend_from_slice(head);
            wait(env, self.send(false))?;
            bytes = rest;
        }
        self.waiting.extend_from_slice(bytes);
        Ok(())
    }

    /// Returns once the file is durable.
    pub fn finish(mut self, env: &dyn Env) -> Result<Checksums> {
        wait(env, self.send(true))?;
        self.place.sync_within(&self.root).map(|()| self.checksums)
    }

    /// Ends a file on S3, whose checksums nobody keeps.
    pub fn complete(&mut self, env: &dyn Env) -> Result<()> {
        wait(env, self.send(true)).map(|()| self.on_s3 = None)
    }

    /// Discards the parts that have gone to S3, in the background. Unlike [`Place::abandon`], this
    /// spares an older file of the same name.
    pub fn abort(&mut self) {
        let (Medium::S3(bucket), Some(upload), Ok(runtime)) =
            (self.place.medium.clone(), self.on_s3.take(), runtime())
        else {
            return;
        };
        let place = self.place.clone();
        runtime.spawn(async move {
            if let Err(failure) = bucket.abort_upload(&place.path, &upload).await {
                tracing::warn!("{}", place.failed("discard the parts of")(failure));
            }
        });
    }

    async fn send(&mut self, is_last: bool) -> Result<()> {
        let place = self.place.clone();
        let part = std::mem::take(&mut self.waiting).into();
        if let Medium::S3(bucket) = &place.medium {
            return self.send_to_s3(bucket, part, is_last).await.map_err(place.failed("write"));
        }
        let path = place.store_path()?;
        let write = async {
            let parts = match &mut self.on_disk {
                Some(parts) => parts,
                None if is_last => return DISK.put(&path, part.into()).await.map(drop),
                none => none.insert(DISK.put_multipart(&path).await?),
            };
            parts.put_part(part.into()).await?;
            if is_last { parts.complete().await.map(drop) } else { Ok(()) }
        };
        write.await.map_err(|cause| file_error("write", &place, &cause))
    }

    async fn send_to_s3(
        &mut self,
        bucket: &Bucket,
        part: Bytes,
        is_last: bool,
    ) -> Result<(), S3Failure> {
        let key = &self.place.path;
        let upload = match &mut self.on_s3 {
            Some(upload) => upload,
            None if is_last => return bucket.put(key, part).await,
            none => none.insert(bucket.begin_upload(key).await?),
        };
        bucket.put_part(key, upload, part).await?;
        if is_last { bucket.complete_upload(key, upload).await } else { Ok(()) }
    }
}
