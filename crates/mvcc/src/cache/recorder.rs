//! Noting what a running computation reads.

use std::sync::Arc;

use super::inputs::{Inputs, Read, Reads, Recording, ReuseScope};
use crate::sync::Mutex;
use crate::version::space::Spaces;

/// Notes the reads of one running computation. Every clone of the computation's view reports here,
/// from any thread.
pub(crate) struct Recorder {
    /// The computation that has asked for this one.
    pub parent: Option<Arc<Recorder>>,
    pub depth: usize,
    bytes_max: usize,
    pub record: Mutex<Recording>,
}

impl Recorder {
    pub fn new(parent: Option<Arc<Recorder>>, bytes_max: usize) -> Recorder {
        let record =
            Mutex::new(Recording { reads: Some(Reads::default()), ..Recording::default() });
        Recorder {
            depth: parent.as_ref().map_or(0, |parent| parent.depth + 1),
            parent,
            bytes_max,
            record,
        }
    }

    /// Returns whether `other` is this computation, or runs on its behalf.
    pub fn encloses(&self, mut other: &Recorder) -> bool {
        while let Some(parent) = other.parent.as_deref().filter(|_| other.depth > self.depth) {
            other = parent;
        }
        std::ptr::eq(self, other)
    }

    pub fn narrow(&self, reuse: ReuseScope) {
        let mut record = self.record.lock();
        record.reuse = record.reuse.max(reuse);
    }

    /// Notes the use of another result.
    pub fn include(&self, inputs: &Arc<Inputs>) {
        let mut record = self.record.lock();
        for space in &inputs.spaces {
            record.add_space(space.id, || space.clone());
        }
        for (space, last_change) in &inputs.newest {
            record.add_newest(space, *last_change);
        }
        if let Some(reads) = record.make_room(size_of_val(inputs), self.bytes_max) {
            reads.derived.push(inputs.clone());
        }
    }

    /// Notes a read, and returns its place in the list unless the list has grown too large.
    pub fn push(&self, spaces: &Spaces, read: Read) -> Option<usize> {
        let mut record = self.record.lock();
        record.add_space(read.space, || spaces.open(read.space));
        let reads = record.make_room(read.bytes(), self.bytes_max)?;
        reads.direct.push(read);
        Some(reads.direct.len() - 1)
    }
}
