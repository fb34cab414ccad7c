//! The files that COPY names: on the server's disk, or on S3 by way of the lake.

use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Read, Write};
use std::path::Path;

use tarn_types::{Error, Result, bail};

use super::{CHUNK_BYTES, cannot_open, file_error};
use crate::exec::Execution;
use crate::lake::{InputFile, OutputFile};

pub(super) fn is_on_s3(path: &str) -> bool {
    path.starts_with("s3://")
}

pub(super) fn open(path: &str, ex: &Execution) -> Result<Box<dyn InputFile>> {
    if is_on_s3(path) {
        return ex.context.lake()?.open_file(ex.context.host(&ex.view)?, path);
    }
    let file = File::open(path).map_err(|cause| cannot_open(path, "reading", &cause))?;
    Ok(Box::new(DiskFile { file, path: path.to_owned() }))
}

pub(super) fn create(path: &str, ex: &Execution) -> Result<Box<dyn OutputFile>> {
    if is_on_s3(path) {
        return ex.context.lake()?.create_file(ex.context.host(&ex.view)?, path);
    }
    require_absolute(path)?;
    let file = File::create(path).map_err(|cause| cannot_open(path, "writing", &cause))?;
    let file = BufWriter::with_capacity(CHUNK_BYTES, file);
    Ok(Box::new(DiskFile { file, path: path.to_owned() }))
}

/// Makes a folder and those above it. S3 needs none.
pub(super) fn create_folder(path: &str) -> Result<()> {
    if is_on_s3(path) {
        return Ok(());
    }
    fs::create_dir_all(path)
        .map_err(|cause| file_error(&format!("could not create directory \"{path}\""), &cause))
}

/// Returns whether a folder is missing, or has nothing in it.
pub(super) fn is_empty_folder(path: &str, ex: &Execution) -> Result<bool> {
    if is_on_s3(path) {
        return ex.context.lake()?.is_empty_folder(&ex.context.host(&ex.view)?, path);
    }
    require_absolute(path)?;
    match fs::read_dir(path) {
        Ok(mut entries) => Ok(entries.next().is_none()),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(true),
        Err(cause) => Err(file_error(&format!("could not open directory \"{path}\""), &cause)),
    }
}

fn require_absolute(path: &str) -> Result<()> {
    if !Path::new(path).is_absolute() {
        bail!(INVALID_NAME, "relative path not allowed for COPY to file");
    }
    Ok(())
}

struct DiskFile<F> {
    file: F,
    path: String,
}

impl<F> DiskFile<F> {
    fn failed(&self, action: &str, cause: &std::io::Error) -> Error {
        file_error(&format!("could not {action} file \"{}\"", self.path), cause)
    }
}

impl InputFile for DiskFile<File> {
    fn bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    fn read(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        let read = (&self.file).take(CHUNK_BYTES as u64).read_to_end(buffer);
        Ok(read.map_err(|cause| self.failed("read from", &cause))? > 0)
    }
}

impl OutputFile for DiskFile<BufWriter<File>> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|cause| self.failed("write to", &cause))
    }

    fn finish(&mut self) -> Result<()> {
        self.file.flush().map_err(|cause| self.failed("write to", &cause))
    }
}
