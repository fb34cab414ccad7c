//! The counters of the newest lake snapshot, for commits that cannot see the ones just before them.

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_catalog::Oid;
use tarn_mvcc::{SpaceId, Xid};

use crate::catalog::records::Snapshot;

/// The tip of each lake, by the space of its catalog.
pub type Tips = Mutex<HashMap<SpaceId, Tip>>;

pub struct Tip {
    pub snapshot: Snapshot,
    /// The transaction that made the snapshot, and the snapshot to go back to if it aborts.
    pub maker: Option<(Xid, Snapshot)>,
    pub next_row_ids: HashMap<Oid, u64>,
}
