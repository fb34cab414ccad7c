//! The rows that updates have lately moved to other partitions.
//!
//! A row that moves is deleted and inserted anew. A Read Committed writer that waited for it would
//! take it for deleted, and silently lose its own change. So it looks here, and fails instead. No
//! such writer outlives the process, so nothing is stored.

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_catalog::Oid;
use tarn_mvcc::Xid;

/// Between this many moves and twice as many are remembered one by one.
const GENERATION_ROWS: usize = 1 << 15;

#[derive(Default)]
pub(crate) struct MovedRows(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    /// The partition that each row left, and the mover, by the row's id.
    newer: HashMap<u64, (Oid, Xid)>,
    older: HashMap<u64, (Oid, Xid)>,
    /// The latest of the movers whose moves out of a partition have been forgotten.
    forgotten: HashMap<Oid, Xid>,
}

pub(crate) enum Move {
    None,
    By(Xid),
    /// The row may be one of those that have been forgotten.
    Unknown,
}

impl MovedRows {
    pub fn note(&self, partition: Oid, row: u64, mover: Xid) {
        let Generations { newer, older, forgotten } = &mut *self.0.lock();
        if newer.len() == GENERATION_ROWS {
            for (partition, mover) in std::mem::replace(older, std::mem::take(newer)).into_values()
            {
                let latest = forgotten.entry(partition).or_insert(mover);
                *latest = mover.max(*latest);
            }
        }
        newer.insert(row, (partition, mover));
    }

    /// Looks for a move of a row that a snapshot with this `xmin` sees.
    pub fn find(&self, partition: Oid, row: u64, xmin: Xid) -> Move {
        let Generations { newer, older, forgotten } = &*self.0.lock();
        match newer.get(&row).or(older.get(&row)) {
            Some(&(_, mover)) => Move::By(mover),
            None if forgotten.get(&partition).is_some_and(|&latest| latest >= xmin) => {
                Move::Unknown
            }
            None => Move::None,
        }
    }
}
