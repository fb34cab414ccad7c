//! Group commit.
//!
//! A transaction queues its record and gets the next commit number. If nobody is writing to the
//! log, the transaction becomes the leader: it writes the whole queue, syncs once, and publishes
//! those commits in order. Whatever is queued meanwhile forms the next batch.

use std::time::Duration;

use foldhash::HashMap;
use smallvec::SmallVec;
use tarn_store::Log;

use super::publish::Publisher;
use super::request::CommitRequest;
use crate::clock::Time;
use crate::error::{Error, Result, contain_panic};
use crate::ids::CommitSeq;
use crate::sync::thread::{self, Thread};
use crate::sync::{Condvar, Mutex, MutexGuard};

/// With no commit for this long, the log is idle.
const IDLE_AFTER: Duration = Duration::from_millis(100);

pub(crate) struct GroupCommit {
    /// `None` during recovery and after closing.
    log: Mutex<Option<Log>>,
    queue: Mutex<Queue>,
    batch_done: Condvar,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<(CommitSeq, CommitRequest)>,
    has_leader: bool,
    /// The threads that wait for the leader. The leader wakes the threads whose commits it wrote,
    /// and one other to lead the next batch.
    sleepers: Vec<(CommitSeq, Thread)>,
    /// The last commit number given out. A number whose write fails is skipped for good.
    assigned: CommitSeq,
    /// The last commit that has been published or has failed.
    finished: CommitSeq,
    /// The least time that the next batch may get.
    time: Time,
    failed: HashMap<CommitSeq, Error>,
    /// Why no more commits are accepted.
    refusal: Option<Error>,
}

impl GroupCommit {
    pub fn new() -> GroupCommit {
        GroupCommit { log: Mutex::new(None), queue: Mutex::default(), batch_done: Condvar::new() }
    }

    pub fn start(&self, log: Log, last: CommitSeq, time: Time) {
        *self.log.lock() = Some(log);
        *self.queue.lock() = Queue { assigned: last, finished: last, time, ..Queue::default() };
    }

    /// Fails if commits are refused.
    pub fn check(&self) -> Result<()> {
        self.queue.lock().refusal.clone().map_or(Ok(()), Err)
    }

    /// Fixes a commit's place in the order. The caller must go on to [`finish`](Self::finish).
    pub fn enqueue(&self, request: CommitRequest) -> Result<CommitSeq> {
        let bytes = request.record.bytes().len();
        let limit_bytes = Log::PAYLOAD_BYTES_MAX;
        if bytes > limit_bytes {
            return Err(Error::TooLarge {
                what: "the transaction's log record",
                bytes,
                limit_bytes,
            });
        }
        let mut queue = self.queue.lock();
        if let Some(refusal) = &queue.refusal {
            return Err(refusal.clone());
        }
        queue.assigned.0 += 1;
        let commit = queue.assigned;
        queue.waiting.push((commit, request));
        Ok(commit)
    }

    /// Returns once a queued commit is durable and visible.
    pub(super) fn finish(&self, publisher: &Publisher, commit: CommitSeq) -> Result<()> {
        let mut queue = self.queue.lock();
        debug_assert!(commit <= queue.assigned);
        while queue.finished < commit {
            if queue.has_leader {
                queue.sleepers.push((commit, thread::current()));
                MutexGuard::unlocked(&mut queue, thread::park);
                queue.sleepers.retain(|(other, _)| *other != commit);
            } else {
                self.lead(publisher, &mut queue);
            }
        }
        queue.failed.remove(&commit).map_or(Ok(()), Err)
    }

    /// Waits until it is decided for good which commits happened at or before `time`.
    pub fn await_commits_by(&self, time: Time, now: Time) -> Result<()> {
        let mut queue = self.queue.lock();
        if time > now.max(queue.time) {
            return Err(Error::FuturePoint);
        }
        if time >= queue.time {
            queue.time = Time(time.0 + 1);
        }
        let last = queue.assigned;
        self.batch_done.wait_while(&mut queue, |queue| queue.finished < last);
        Ok(())
    }

    fn lead(&self, publisher: &Publisher, queue: &mut MutexGuard<Queue>) {
        let mut batch = std::mem::take(&mut queue.waiting);
        let last = queue.assigned;
        debug_assert!(!queue.has_leader, "one thread writes the log at a time");
        debug_assert!(
            batch.iter().map(|(commit, _)| commit.0).eq(queue.finished.0 + 1..=last.0),
            "a batch is all the commits that are unfinished, in order"
        );
        let refusal = queue.refusal.clone();
        let time = queue.time.max(publisher.versions.clock.now());
        batch.iter_mut().for_each(|(_, request)| request.record.set_time(time));
        queue.has_leader = true;
        queue.time = time;
        let mut written = MutexGuard::unlocked(queue, || match refusal {
            Some(refusal) => Err(refusal),
            None => contain_panic(|| self.write(publisher, &batch, time)),
        });
        if let Some(full) = written.clone().err().filter(Error::is_disk_full) {
            publisher.room.note(&full);
            let refused = batch.extract_if(.., |(_, request)| !request.may_use_reserve);
            queue.failed.extend(refused.map(|(commit, _)| (commit, full.clone())));
            if !batch.is_empty() {
                let write = || self.write_with_reserve(publisher, &batch, time);
                written = MutexGuard::unlocked(queue, || contain_panic(write));
            }
        }
        if let Err(error) = written {
            queue.failed.extend(batch.iter().map(|(commit, _)| (*commit, error.clone())));
            // Only a store error proves that the batch is not in the log.
            if !matches!(error, Error::Store(_)) {
                queue.refusal = Some(error);
            }
        }
        queue.has_leader = false;
        queue.finished = last;
        self.batch_done.notify_all();
        let next_leader = queue.sleepers.iter().find(|(commit, _)| *commit > last);
        let finished = queue.sleepers.iter().filter(|(commit, _)| *commit <= last);
        let woken: SmallVec<[_; 8]> =
            next_leader.into_iter().chain(finished).map(|(_, thread)| thread.clone()).collect();
        MutexGuard::unlocked(queue, || woken.iter().for_each(Thread::unpark));
    }

    fn write_with_reserve(
        &self,
        publisher: &Publisher,
        batch: &[(CommitSeq, CommitRequest)],
        time: Time,
    ) -> Result<()> {
        let sizes = || batch.iter().map(|(_, request)| request.record.bytes().len());
        publisher.room.reserve.release(Log::room_for(batch.len(), sizes().sum()))?;
        match self.write(publisher, batch, time) {
            // The reserve has been used up, or the disk was full before the folder had a reserve.
            Err(error) if error.is_disk_full() => {
                self.with_log(|log| log.squeeze_in(sizes()))?;
                self.write(publisher, batch, time)
            }
            written => written,
        }
    }

    fn write(
        &self,
        publisher: &Publisher,
        batch: &[(CommitSeq, CommitRequest)],
        time: Time,
    ) -> Result<()> {
        let records = batch.iter().map(|(commit, request)| (commit.0, request.record.bytes()));
        let mut log = self.log.lock();
        let log = log.as_mut().ok_or(Error::Closed)?;
        log.append(records).map_err(|error| match log.failure() {
            Some(_) => Error::LogFailed(error),
            None => Error::Store(error),
        })?;

        publisher.publish(batch, time);
        Ok(())
    }

    /// Frees the part of the log that a checkpoint has made unnecessary.
    pub fn release(&self, checkpoint: CommitSeq) -> Result<()> {
        self.with_log(|log| log.release(checkpoint.0))
    }

    /// Frees the same part of the log, and keeps no room for later records.
    pub fn shrink(&self, checkpoint: CommitSeq) -> Result<()> {
        self.with_log(|log| log.shrink(checkpoint.0))
    }

    /// Keeps recovery from taking the last commits for a torn tail.
    pub fn mark_synced(&self) -> Result<()> {
        self.with_log(Log::mark_synced)
    }

    /// Marks an idle log as synced. In a busy log, each batch marks the batch before it.
    pub fn mark_synced_if_idle(&self, now: Time) -> Result<()> {
        let last = self.queue.lock().time;
        if now.minus(IDLE_AFTER) < last && last <= now { Ok(()) } else { self.mark_synced() }
    }

    fn with_log(&self, call: impl FnOnce(&mut Log) -> tarn_store::Result<()>) -> Result<()> {
        Ok(self.log.lock().as_mut().map_or(Ok(()), call)?)
    }

    /// Marks the clean stop.
    pub fn close(&self) -> Result<()> {
        self.queue.lock().refusal = Some(Error::Closed);
        let log = self.log.lock().take().filter(|log| log.failure().is_none());
        Ok(log.map_or(Ok(()), |mut log| log.close())?)
    }
}
