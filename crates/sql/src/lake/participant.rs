//! The lake's part in a transaction.

use std::any::Any;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use tarn_catalog::Relation;
use tarn_types::{Result, err};

use crate::transaction::{Context, Mark, Participant, ParticipantKind};

bitflags::bitflags! {
    /// The kinds of table that a transaction has written. With a catalog server, the two kinds
    /// cannot commit together.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Written: u8 {
        const ROWS = 1;
        const LAKE = 1 << 1;
    }
}

#[derive(Default)]
pub(super) struct LakeParticipant {
    /// The lake's state for the transaction. While this is unset, the lake has nothing to do when
    /// the transaction ends.
    pub state: OnceLock<Box<dyn Any + Send + Sync>>,
    /// The bits of [`Written`].
    written: AtomicU8,
}

impl Participant for LakeParticipant {
    fn kind() -> ParticipantKind {
        ParticipantKind::Lake
    }

    fn mark(&self) -> Option<Mark> {
        Some(Box::new(self.written.load(Relaxed)))
    }

    fn rollback_to(&self, context: &Context, mark: Option<&Mark>) {
        let written = mark.and_then(|mark| mark.downcast_ref().copied());
        self.written.store(written.unwrap_or(0), Relaxed);
        self.after_end(context);
    }

    fn before_commit(&self, context: &Arc<Context>) -> Result<()> {
        match self.state.get() {
            Some(_) => context.lake()?.prepare_commit(&context.newest_host()?),
            None => Ok(()),
        }
    }

    fn after_end(&self, context: &Context) {
        if let Some(lake) = self.state.get().and(context.connection.cluster.0.lake.as_ref()) {
            lake.tidy();
        }
    }
}

impl Context {
    pub fn note_write_to(&self, table: &Relation) -> Result<()> {
        match table.lake {
            Some(_) => self.note_write(Written::LAKE),
            None if table.has_rows() && !table.is_temporary() => self.note_write(Written::ROWS),
            None => Ok(()),
        }
    }

    pub(super) fn note_write(&self, kind: Written) -> Result<()> {
        let noted = &self.join::<LakeParticipant>().written;
        let written = Written::from_bits_retain(noted.load(Relaxed)) | kind;
        if written.is_all() && self.shares_lake() {
            let message = "a transaction cannot write both row tables and lake tables when the lake has a separate catalog server";
            return Err(err!(FEATURE_NOT_SUPPORTED, "{message}").with_hint(
                "Copy the rows with metastore.copy_table() in one transaction, and delete them in the next.",
            ));
        }
        noted.store(written.bits(), Relaxed);
        Ok(())
    }
}
