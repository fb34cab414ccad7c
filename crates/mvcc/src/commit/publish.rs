//! What follows the sync of a batch: its commits become visible, and their row locks pass on.

use super::checkpoint_request::CheckpointTrigger;
use super::request::CommitRequest;
use super::room::DiskRoom;
use crate::clock::Time;
use crate::ids::CommitSeq;
use crate::lock::Locks;
use crate::version::store::VersionStore;

/// The parts of the engine that the leader of a batch reports to.
pub(super) struct Publisher<'a> {
    pub versions: &'a VersionStore,
    pub locks: &'a Locks,
    pub room: &'a DiskRoom,
    pub trigger: &'a CheckpointTrigger,
}

impl Publisher<'_> {
    /// Publishes commits that are durable, in order.
    ///
    /// One hold of the timeline's lock covers the whole batch, so no snapshot sees a part of a
    /// commit. Row locks pass on only afterwards, so a waiter that wakes finds the commit.
    pub fn publish(&self, batch: &[(CommitSeq, CommitRequest)], time: Time) {
        let mut timeline = self.versions.timeline.lock();
        for (commit, request) in batch {
            request.mark_changed(*commit);
            timeline.end(&request.xacts, Some(*commit));
            timeline.recent_times.push(time, *commit);
            request.effects.iter().for_each(|effect| timeline.apply(effect));
        }
        timeline.publish();
        drop(timeline);
        batch.iter().for_each(|(_, request)| request.release_rows(self.locks));
        let logged_bytes = batch.iter().map(|(_, request)| request.record.bytes().len()).sum();
        self.trigger.note_logged(logged_bytes, self.room, &self.versions.memory);
    }
}
