//! The parts of Tarn that keep state for a transaction, and must hear of its savepoints and its end.
//!
//! A participant joins when it is first needed, so a transaction pays only for those that it uses.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use tarn_mvcc::CommitSeq;
use tarn_types::Result;

use super::Context;

/// The participants, in the order in which they prepare a commit. A participant may make a later
/// one join.
#[derive(Clone, Copy)]
pub(crate) enum ParticipantKind {
    Constraints,
    TemporaryTables,
    Sequences,
    Lake,
    SnapshotExports,
    /// The last, since others wait for it from its preparation to the commit.
    Notifications,
}

const KINDS: usize = ParticipantKind::Notifications as usize + 1;

/// A participant's state at a savepoint.
pub(crate) type Mark = Box<dyn Any + Send + Sync>;

pub(crate) trait Participant: Any + Send + Sync {
    fn kind() -> ParticipantKind
    where
        Self: Sized;

    fn mark(&self) -> Option<Mark> {
        None
    }

    /// Follows the engine's rollback to a savepoint. There is no mark if the participant joined
    /// after the savepoint.
    fn rollback_to(&self, _context: &Context, _mark: Option<&Mark>) {}

    /// Prepares the commit. An error rolls the transaction back.
    fn before_commit(&self, _context: &Arc<Context>) -> Result<()> {
        Ok(())
    }

    /// Follows a commit, which has no number if the transaction wrote nothing.
    fn after_commit(&self, _context: &Context, _commit: Option<CommitSeq>) {}

    fn before_rollback(&self, _context: &Context) {}

    /// Follows a commit or a rollback. A failed transaction may be rolled back twice.
    fn after_end(&self, _context: &Context) {}
}

#[derive(Default)]
pub(super) struct Participants([OnceLock<Box<dyn Participant>>; KINDS]);

/// The marks of the participants that had joined when a savepoint was made.
pub(super) struct Marks([Option<Mark>; KINDS]);

impl Participants {
    /// Yields the participants in order, including any that joins meanwhile and whose kind is still
    /// to come.
    pub fn iter(&self) -> impl Iterator<Item = &dyn Participant> {
        self.0.iter().filter_map(|entry| Some(&**entry.get()?))
    }

    pub fn mark(&self) -> Marks {
        Marks(self.0.each_ref().map(|entry| entry.get()?.mark()))
    }

    pub fn rollback_to(&self, context: &Context, marks: &Marks) {
        for (entry, mark) in self.0.iter().zip(&marks.0) {
            if let Some(participant) = entry.get() {
                participant.rollback_to(context, mark.as_ref());
            }
        }
    }
}

impl Context {
    /// Returns a participant, which joins now if it has not yet.
    pub fn join<P: Participant + Default>(&self) -> &P {
        let entry = &self.participants.0[P::kind() as usize];
        let participant: &dyn Any = &**entry.get_or_init(|| Box::new(P::default()));
        participant.downcast_ref().expect("each kind belongs to one type")
    }

    /// Returns a participant only if it has joined already.
    pub fn joined<P: Participant>(&self) -> Option<&P> {
        let participant: &dyn Any = &**self.participants.0[P::kind() as usize].get()?;
        participant.downcast_ref()
    }
}
