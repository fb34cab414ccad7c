//! A write to the base that goes on while its statement prepares the next.
//!
//! A transaction has one at a time, and waits for it before it writes another extent, commits or
//! rolls back. So nothing lands after its xact has ended, and a failed write is never committed.
//! The statement waits for it too before it ends, so later statements find what it wrote.

use std::sync::Arc;

use super::helper::Helper;
use super::state::TransactionState;
use super::{Transaction, TransactionCore};
use crate::error::Result;
use crate::read::view::View;
use crate::xact::Xact;

pub(crate) struct WriteBehind {
    xact: Arc<Xact>,
    helper: Helper,
}

impl Transaction {
    /// Waits until the base has all that [`delete_untouched`](Self::delete_untouched) has deleted.
    pub fn finish_writes(&self) -> Result<()> {
        self.0.state.lock().finish_write()
    }
}

impl TransactionCore {
    /// SSI may look for the readers of a key only once its write can be found.
    pub(super) fn may_write_behind(&self, view: &View) -> bool {
        self.has_helpers() && !view.serializable
    }
}

impl TransactionState {
    pub fn write_behind(
        &mut self,
        xact: &Arc<Xact>,
        write: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.finish_write()?;
        self.behind = Some(WriteBehind { xact: xact.clone(), helper: Helper::start(write)? });
        Ok(())
    }

    /// Waits for the write, if there is one. Its error stands until its xact is rolled back.
    pub fn finish_write(&mut self) -> Result<()> {
        if let Some(WriteBehind { xact, helper }) = &mut self.behind {
            helper.wait().or_else(|error| if xact.is_aborted() { Ok(()) } else { Err(error) })?;
            self.behind = None;
        }
        Ok(())
    }
}
