//! Group commit.
//!
//! A transaction queues its record and gets the next commit number. If nobody is writing to the
//! log, it becomes the leader: it writes the whole queue, syncs once, and publishes those commits
//! in order. Whatever is queued meanwhile forms the next batch.

use std::sync::Arc;
use std::thread::{self, Thread};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};
use smallvec::SmallVec;
use tarn_store::Log;

use crate::cache::Stripe;
use crate::engine::Shared;
use crate::maintenance::contain_panic;
use crate::record::Record;
use crate::space::Space;
use crate::timeline::Effect;
use crate::xact::Xact;
use crate::{CommitSeq, Error, LockMode, LockScope, LockTag, Pid, Result, Time};

pub(crate) struct Request {
    pub record: Record,
    pub effects: Vec<Effect>,
    /// The backend that holds the locks on the xids.
    pub owner: Option<Pid>,
    xacts: SmallVec<[Arc<Xact>; 1]>,
    spaces: SmallVec<[Arc<Space>; 6]>,
    /// The changed keys of watched spaces.
    stripes: Vec<(Arc<Space>, Stripe)>,
}

impl Request {
    pub fn new(record: Record, xacts: SmallVec<[Arc<Xact>; 1]>) -> Request {
        let (effects, owner, spaces, stripes) = Default::default();
        Request { record, effects, owner, xacts, spaces, stripes }
    }

    /// Notes that the commit changes a space. Repeats are harmless, so only recent ones are spared.
    pub fn changes(&mut self, space: &Arc<Space>) {
        if !self.spaces.iter().rev().take(8).any(|known| known.id == space.id) {
            self.spaces.push(space.clone());
        }
    }

    pub fn changes_key(&mut self, space: &Arc<Space>, key: &[u8]) {
        self.changes(space);
        if space.key_stamps.get().is_some() {
            self.stripes.push((space.clone(), Stripe::of(key)));
        }
    }

    /// Those who wait for its rows need not wait for its own thread to wake as well.
    fn release_rows(&self, shared: &Shared) {
        let locks = self.xacts.iter().map(|xact| (LockTag::Xid(xact.xid), LockMode::Exclusive));
        if let Some(owner) = self.owner {
            shared.locks.release(owner, LockScope::Transaction, locks);
        }
    }

    fn stamp(&self, commit: CommitSeq) {
        self.spaces.iter().for_each(|space| space.mark_changed(commit));
        for (space, stripe) in &self.stripes {
            space.key_stamps.get().inspect(|stamps| stamps.mark(*stripe, commit));
        }
    }
}

pub(crate) struct Committer {
    /// `None` during recovery and after closing.
    log: Mutex<Option<Log>>,
    queue: Mutex<Queue>,
    batch_done: Condvar,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<(CommitSeq, Request)>,
    has_leader: bool,
    /// Those who wait for the leader. Of those whose commits it does not write, it wakes only one.
    sleepers: Vec<(CommitSeq, Thread)>,
    /// The last commit number given out. One whose write fails is skipped for good.
    assigned: CommitSeq,
    /// The last commit that has been published or has failed.
    finished: CommitSeq,
    /// No later batch gets an earlier time.
    time: Time,
    failed: HashMap<CommitSeq, Error>,
    /// Why no more commits are accepted.
    refusal: Option<Error>,
}

impl Committer {
    pub fn new() -> Committer {
        Committer { log: Mutex::new(None), queue: Mutex::default(), batch_done: Condvar::new() }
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
    pub fn enqueue(&self, request: Request) -> Result<CommitSeq> {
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
    pub fn finish(&self, shared: &Shared, commit: CommitSeq) -> Result<()> {
        let mut queue = self.queue.lock();
        while queue.finished < commit {
            if queue.has_leader {
                queue.sleepers.push((commit, thread::current()));
                MutexGuard::unlocked(&mut queue, thread::park);
                queue.sleepers.retain(|(other, _)| *other != commit);
            } else {
                self.lead(shared, &mut queue);
            }
        }
        queue.failed.remove(&commit).map_or(Ok(()), Err)
    }

    /// Waits until it is decided for good which commits happened at or before `time`.
    pub fn settle(&self, time: Time, now: Time) -> Result<()> {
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

    fn lead(&self, shared: &Shared, queue: &mut MutexGuard<Queue>) {
        let (mut batch, last) = (std::mem::take(&mut queue.waiting), queue.assigned);
        let refusal = queue.refusal.clone();
        let time = queue.time.max(shared.clock.now());
        batch.iter_mut().for_each(|(_, request)| request.record.set_time(time));
        (queue.has_leader, queue.time) = (true, time);
        let written = MutexGuard::unlocked(queue, || match refusal {
            Some(refusal) => Err(refusal),
            None => contain_panic(|| self.write(shared, &batch, time)),
        });
        if let Err(error) = written {
            queue.failed.extend(batch.iter().map(|(commit, _)| (*commit, error.clone())));
            // Only a store error proves that the batch is not in the log.
            if !matches!(error, Error::Store(_)) {
                queue.refusal = Some(error);
            }
        }
        (queue.has_leader, queue.finished) = (false, last);
        self.batch_done.notify_all();
        let next_leader = queue.sleepers.iter().find(|(commit, _)| *commit > last);
        let finished = queue.sleepers.iter().filter(|(commit, _)| *commit <= last);
        let woken: SmallVec<[_; 8]> =
            next_leader.into_iter().chain(finished).map(|it| it.1.clone()).collect();
        MutexGuard::unlocked(queue, || woken.iter().for_each(Thread::unpark));
    }

    fn write(&self, shared: &Shared, batch: &[(CommitSeq, Request)], time: Time) -> Result<()> {
        let records = batch.iter().map(|(commit, request)| (commit.0, request.record.bytes()));
        let mut log = self.log.lock();
        let log = log.as_mut().ok_or(Error::Closed)?;
        log.append(records.clone()).map_err(|error| match log.failure() {
            Some(_) => Error::LogFailed(error),
            None => Error::Store(error),
        })?;

        let mut timeline = shared.timeline.lock();
        for (commit, request) in batch {
            request.stamp(*commit);
            timeline.end(&request.xacts, Some(*commit));
            timeline.recent_times.push(time, *commit);
            request.effects.iter().for_each(|effect| timeline.apply(effect));
        }
        timeline.publish();
        drop(timeline);
        batch.iter().for_each(|(_, request)| request.release_rows(shared));
        shared.maintenance.note_logged(shared, records.map(|(_, record)| record.len()).sum());
        Ok(())
    }

    /// Frees the part of the log that a checkpoint has made unnecessary.
    pub fn release(&self, checkpoint: CommitSeq) -> Result<()> {
        Ok(self.log.lock().as_mut().map_or(Ok(()), |log| log.release(checkpoint.0))?)
    }

    /// Marks the clean stop.
    pub fn close(&self) -> Result<()> {
        self.queue.lock().refusal = Some(Error::Closed);
        let log = self.log.lock().take().filter(|log| log.failure().is_none());
        Ok(log.map_or(Ok(()), |mut log| log.close())?)
    }
}
