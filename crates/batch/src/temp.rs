//! DataFusion's spill files, kept in the session's temporary files so that one limit covers both
//! executors.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion_common::Result as DfResult;
use datafusion_execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::{Stream, stream};
use parking_lot::RwLock;
use tarn_sql::{TempFile, TempFiles};
use tarn_types::Result;

use crate::error::to_fusion;

const READ_BYTES: u64 = 128 << 10;

pub struct SpillFactory(pub TempFiles);

impl SpillFactory {
    pub fn create(&self) -> Result<SharedFile> {
        Ok(SharedFile(Arc::new(RwLock::new(self.0.create()?))))
    }
}

impl TempFileFactory for SpillFactory {
    fn create_temp_file(&self, _description: &str) -> DfResult<Arc<dyn SpillFile>> {
        Ok(Arc::new(self.create().map_err(to_fusion)?))
    }
}

/// A temporary file that one thread writes and any may read.
#[derive(Clone)]
pub struct SharedFile(Arc<RwLock<TempFile>>);

impl SharedFile {
    pub fn end(&self) -> u64 {
        self.0.read().size()
    }

    pub fn read(&self, start: u64, end: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (end - start) as usize];
        self.0.read().read(start, &mut bytes).map(|()| bytes)
    }
}

impl Write for SharedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write().append(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for SharedFile {
    fn finish(&mut self) -> DfResult<()> {
        Ok(())
    }
}

impl SpillFile for SharedFile {
    fn size(&self) -> Option<u64> {
        Some(self.end())
    }

    fn read_stream(&self) -> DfResult<Pin<Box<dyn Stream<Item = DfResult<Bytes>> + Send>>> {
        let file = self.clone();
        let end = file.end();
        let read = move |start: u64| {
            file.read(start, end.min(start + READ_BYTES)).map(Bytes::from).map_err(to_fusion)
        };
        Ok(Box::pin(stream::iter((0..end).step_by(READ_BYTES as usize).map(read))))
    }

    fn open_writer(&self) -> DfResult<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}
