//! Savepoints, commit and rollback. They need no session, so running code can use them too.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tarn_catalog::IntoSql;
use tarn_mvcc::{CommitSeq, Reservation};
use tarn_types::Result;

use super::Context;
use super::participant::Marks;
use super::settings::Characteristics;
use crate::settings::SettingsMark;

/// The memory that a savepoint takes, here and in the engine.
const SAVEPOINT_BYTES: usize = 512;

/// A state that the transaction can roll back to. The savepoint ends when an earlier one is
/// released or rolled back to.
pub(crate) struct Savepoint {
    changes: tarn_mvcc::Savepoint,
    settings: SettingsMark,
    characteristics: Characteristics,
    participants: Marks,
    /// Whether another savepoint encloses this one.
    is_nested: bool,
    _memory: Reservation,
}

impl Context {
    /// Makes a savepoint. `previous` is the caller's last savepoint, whose memory the new one may
    /// share.
    pub fn savepoint(&self, previous: Option<&Savepoint>) -> Result<Savepoint> {
        let settings = self.connection.settings.lock().mark();
        let copied = settings.bytes_beyond(previous.map(|previous| &previous.settings));
        let memory = self.connection.memory.reserve("the savepoints", SAVEPOINT_BYTES + copied)?;
        Ok(Savepoint {
            changes: self.transaction.savepoint().sql()?,
            settings,
            characteristics: *self.characteristics.lock(),
            participants: self.participants.mark(),
            is_nested: self.under_savepoint.swap(true, Relaxed),
            _memory: memory,
        })
    }

    /// Keeps the changes made since a savepoint, and ends that savepoint and all later ones.
    pub fn release(&self, savepoint: &Savepoint) {
        self.transaction.release(savepoint.changes);
        // As in PostgreSQL, READ ONLY lasts only as long as the savepoint under which it was set.
        self.set_characteristics(savepoint.characteristics);
        self.under_savepoint.store(savepoint.is_nested, Relaxed);
    }

    /// Undoes the changes made since a savepoint. The savepoint itself stays.
    pub fn rollback_to(&self, savepoint: &Savepoint) {
        self.transaction.rollback_to(savepoint.changes);
        self.participants.rollback_to(self, &savepoint.participants);
        self.forget_definitions();
        self.connection.settings.lock().rollback_to(savepoint.settings.clone());
        self.set_characteristics(savepoint.characteristics);
    }

    /// Commits, and returns the commit's number if the transaction wrote. After an error the caller
    /// must roll back.
    pub fn commit(self: &Arc<Context>) -> Result<Option<CommitSeq>> {
        if let Some(join) = self.connection.joins_each_commit.get() {
            join(self);
        }
        self.participants.iter().try_for_each(|participant| participant.before_commit(self))?;
        let commit = self.transaction.commit().sql()?;
        self.participants.iter().for_each(|participant| participant.after_commit(self, commit));
        self.participants.iter().for_each(|participant| participant.after_end(self));
        self.connection.settings.lock().commit();
        Ok(commit)
    }

    pub fn rollback(&self) {
        self.participants.iter().for_each(|participant| participant.before_rollback(self));
        self.transaction.rollback();
        self.participants.iter().for_each(|participant| participant.after_end(self));
        self.forget_definitions();
        self.connection.settings.lock().rollback();
    }

    /// Keeps cached definitions and plans from outliving the changes that a rollback undid.
    fn forget_definitions(&self) {
        if self.catalog_state.has_changed() {
            self.catalog().note_own_change();
        }
    }
}
