//! What a view makes of a key's pending changes.

use super::view::View;
use crate::error::Result;
use crate::ids::{CommandId, Xid};
use crate::version::pending::{Action, PendingChange};
use crate::version::visibility::Stamps;

pub(super) enum SeenPending<'a> {
    Version {
        value: &'a [u8],
        stamps: Stamps,
        has_ended: bool,
    },
    Deleted,
    /// The view sees none of the writes, so the version beneath them decides.
    Beneath(Sequel),
}

/// What the changes that a view does not see have done to the version before them.
#[derive(Clone, Copy, Default)]
pub(super) struct Sequel {
    xmax: Xid,
    command: Option<CommandId>,
    /// Whether a commit has ended the version. Such a version may have left its key's chain, so
    /// a reader that is older than the chain treats it as history.
    pub has_ended: bool,
}

impl Sequel {
    fn of(later: &[PendingChange<&[u8]>]) -> Sequel {
        let mut live = later.iter().filter(|change| !change.xact.is_aborted());
        if let Some(end) = live.clone().find(|change| change.action.is_write()) {
            let has_ended = end.xact.commit().is_some();
            return Sequel { xmax: end.xact.xid, command: Some(end.command), has_ended };
        }
        let xmax = live.next_back().map_or(Xid::NONE, |lock| lock.xact.xid);
        Sequel { xmax, ..Sequel::default() }
    }

    pub fn apply(self, stamps: Stamps) -> Stamps {
        Stamps { xmax: self.xmax, command: self.command.unwrap_or(stamps.command), ..stamps }
    }
}

impl View {
    /// Applies the visibility rule to an entry of a pending tree. As in a chain, the newest write
    /// that the view sees decides.
    pub(super) fn see_pending<'a>(&self, entry: &'a [u8]) -> Result<SeenPending<'a>> {
        let versions = &self.path.versions;
        let list = versions.pending.decode(&versions.base, entry)?;
        let Some(position) = list.iter().rposition(|change| {
            change.action.is_write() && self.visibility.sees(&change.xact, change.command)
        }) else {
            return Ok(SeenPending::Beneath(Sequel::of(&list)));
        };
        let PendingChange { xact, command, action: Action::Put(value) } = &list[position] else {
            return Ok(SeenPending::Deleted);
        };
        let sequel = Sequel::of(&list[position + 1..]);
        let begin = xact.commit();
        let stamps = Stamps { xmin: xact.xid, xmax: Xid::NONE, command: *command, begin };
        Ok(SeenPending::Version {
            value,
            stamps: sequel.apply(stamps),
            has_ended: sequel.has_ended,
        })
    }
}
