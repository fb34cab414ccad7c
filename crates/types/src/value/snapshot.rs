//! The values of `pg_snapshot` and `txid_snapshot`.

/// Which transactions had finished at some moment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PgSnapshot {
    /// Every transaction before this id had finished.
    pub xmin: u64,
    /// No transaction from this id on had finished.
    pub xmax: u64,
    /// The transactions in between that had not finished, in rising order.
    pub xip: Vec<u64>,
}

impl PgSnapshot {
    pub fn is_visible(&self, xid: u64) -> bool {
        xid < self.xmin || (xid < self.xmax && self.xip.binary_search(&xid).is_err())
    }
}
