//! Writing a new file.

use futures::executor::block_on;
use object_store::{MultipartUpload, ObjectStoreExt};
use tarn_types::Result;

use super::{Checksums, Place};
use crate::error::file_error;

/// S3 takes up to 10,000 parts, of which all but the last must have 5 MiB.
const PART_BYTES: usize = 8 << 20;

/// A small file is sent whole, so it holds nothing open. What is left of an unfinished one is for
/// [`Place::abandon`] to remove.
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
        if self.waiting.len() < PART_BYTES { Ok(()) } else { self.send(false) }
    }

    /// Returns once the file is durable.
    pub fn finish(mut self) -> Result<Checksums> {
        self.send(true)?;
        self.place.sync_within(&self.root).map(|()| self.checksums)
    }

    fn send(&mut self, is_last: bool) -> Result<()> {
        let (place, bytes) = (&self.place, std::mem::take(&mut self.waiting));
        let send = async {
            let parts = match &mut self.parts {
                Some(parts) => parts,
                None if is_last => {
                    return place.store().put(&place.path, bytes.into()).await.map(drop);
                }
                none => none.insert(place.store().put_multipart(&place.path).await?),
            };
            if !bytes.is_empty() {
                parts.put_part(bytes.into()).await?;
            }
            if is_last { parts.complete().await.map(drop) } else { Ok(()) }
        };
        block_on(place.online(send)).map_err(|cause| file_error("write", place, &cause))
    }
}
