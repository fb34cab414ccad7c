//! The files on S3 that COPY reads and writes.

use std::ops::Range;

use bytes::Bytes;
use tarn_sql::lake::{Host, InputFile, OutputFile};
use tarn_types::{Result, bail};

use crate::network::wait;
use crate::storage::file::File;
use crate::storage::place::Place;
use crate::storage::upload::Upload;

/// How much COPY is given at a time.
const CHUNK_BYTES: usize = 64 << 10;

pub struct Download {
    host: Host,
    file: File,
    pieces: Box<dyn Iterator<Item = Range<u64>>>,
    piece: Bytes,
}

impl Download {
    pub fn open(host: Host, place: Place) -> Result<Download> {
        let file = wait(host.env(), File::open(place, None))?;
        Ok(Download { host, pieces: Box::new(file.pieces()), file, piece: Bytes::new() })
    }
}

impl InputFile for Download {
    fn bytes(&self) -> u64 {
        self.file.bytes
    }

    fn read(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        if self.piece.is_empty() {
            let Some(range) = self.pieces.next() else {
                return wait(self.host.env(), self.file.require_unchanged()).map(|()| false);
            };
            self.piece = wait(self.host.env(), self.file.read(&[range]))?.pop().unwrap_or_default();
        }
        buffer.extend_from_slice(&self.piece.split_to(self.piece.len().min(CHUNK_BYTES)));
        Ok(true)
    }
}

pub struct Export {
    host: Host,
    upload: Upload,
}

impl Export {
    pub fn create(host: Host, uri: &str, place: Place) -> Result<Export> {
        if uri.ends_with('/') || uri.matches('/').count() < 3 {
            bail!(INVALID_NAME, "\"{uri}\" names a folder, not a file");
        }
        Ok(Export { host, upload: Upload::new(place.clone(), place) })
    }
}

impl OutputFile for Export {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.upload.write(self.host.env(), bytes)
    }

    fn finish(&mut self) -> Result<()> {
        self.upload.complete(self.host.env())
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        self.upload.abort();
    }
}
