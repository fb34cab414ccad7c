//! Encoding on the batch engine's threads, while the statement's thread makes the next rows.

use std::pin::Pin;
use std::task::{Context, Poll};

use tarn_batch::{BATCH_ROWS, threads};
use tarn_types::{Env, Result, Value};
use tokio::task::JoinHandle;

use super::new_file::StatsCollector;
use crate::error::internal;
use crate::network::wait;
use crate::parquet::write::Encoder;

/// A task that stops when nobody waits for it.
pub struct Task<T>(pub JoinHandle<Result<T>>);

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context).map(|joined| joined.map_err(internal)?)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// One file's encoder and statistics, which may be a batch behind.
pub struct BackgroundEncoder {
    /// `None` while the task has the work, and after an error.
    work: Option<Work>,
    task: Option<Task<Work>>,
    /// The encoder's memory, and whether it is full, as last seen.
    pub memory: usize,
    pub is_full: bool,
}

struct Work {
    encoder: Encoder,
    collector: StatsCollector,
    /// The next bytes of the file.
    bytes: Vec<u8>,
}

impl Work {
    fn write(mut self, values: &[Vec<Value>]) -> Result<Work> {
        self.bytes.extend(self.encoder.write(values)?);
        self.collector.add(values);
        Ok(self)
    }
}

impl BackgroundEncoder {
    pub fn new(encoder: Encoder, collector: StatsCollector) -> BackgroundEncoder {
        let work = Some(Work { encoder, collector, bytes: Vec::new() });
        BackgroundEncoder { work, task: None, memory: 0, is_full: false }
    }

    /// Adds rows, given column by column, and returns the bytes that are ready. Less than a batch
    /// is encoded at once, so a small write waits for no other thread.
    pub fn write(&mut self, env: &dyn Env, values: Vec<Vec<Value>>) -> Result<Vec<u8>> {
        let mut work = self.settled(env)?;
        let is_small = values[0].len() < BATCH_ROWS;
        if is_small {
            work = work.write(&values)?;
        }
        self.memory = work.encoder.memory();
        self.is_full = work.encoder.is_full();
        let bytes = std::mem::take(&mut work.bytes);
        match is_small {
            true => self.work = Some(work),
            false => self.task = Some(Task(threads()?.spawn(async move { work.write(&values) }))),
        }
        Ok(bytes)
    }

    pub fn is_busy(&self) -> bool {
        self.task.is_some()
    }

    pub fn end_row_group(&mut self, env: &dyn Env) -> Result<Vec<u8>> {
        let mut work = self.settled(env)?;
        let bytes = [std::mem::take(&mut work.bytes), work.encoder.end_row_group()?].concat();
        self.work = Some(work);
        Ok(bytes)
    }

    /// Returns the rest of the file, and its statistics.
    pub fn finish(mut self, env: &dyn Env) -> Result<(Vec<u8>, StatsCollector)> {
        let Work { encoder, collector, bytes } = self.settled(env)?;
        Ok(([bytes, encoder.finish()?].concat(), collector))
    }

    fn settled(&mut self, env: &dyn Env) -> Result<Work> {
        match self.task.take() {
            Some(task) => wait(env, task),
            None => self.work.take().ok_or_else(|| internal("the file has already failed")),
        }
    }
}
