//! The counters of the newest lake snapshot, for commits that cannot see the ones just before them.

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_catalog::Oid;
use tarn_mvcc::{SpaceId, Xid};

use crate::catalog::records::Snapshot;

/// The tip of each lake, by the space of its catalog. Any other kind of commit removes it.
pub type Tips = Mutex<HashMap<SpaceId, Tip>>;

pub struct Tip {
    pub snapshot: Snapshot,
    /// The transactions that made the snapshots that cannot be seen yet, in order. Each has the
    /// snapshot to go back to if it aborts, as all of them do when the disk is full.
    pub makers: Vec<(Xid, Snapshot)>,
    pub next_row_ids: HashMap<Oid, u64>,
}
