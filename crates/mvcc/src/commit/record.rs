//! The log record of one commit: its time, its xids, then its changes. This is part of the data
//! format.

use serde::{Deserialize, Serialize};

use crate::base::layout::encode;
use crate::clock::Time;
use crate::ids::{CommandId, SpaceId, Xid};

const TIME_BYTES: usize = 8;

/// The state in which a commit left one key.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LoggedChange<'a> {
    pub space: SpaceId,
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
    pub xid: Xid,
    pub command: CommandId,
    #[serde(borrow, with = "serde_bytes")]
    pub value: Option<&'a [u8]>,
}

pub(crate) struct LogRecord(Vec<u8>);

impl LogRecord {
    /// Starts the record of a commit. Listing an xid also commits its extent and its pending
    /// changes.
    pub fn new(xids: &[Xid]) -> LogRecord {
        let mut bytes = Vec::with_capacity(512);
        bytes.resize(TIME_BYTES, 0);
        encode(&xids, &mut bytes);
        LogRecord(bytes)
    }

    pub fn set_time(&mut self, time: Time) {
        self.0[..TIME_BYTES].copy_from_slice(&time.0.to_le_bytes());
    }

    pub fn push(&mut self, change: &LoggedChange) {
        encode(change, &mut self.0);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

pub(crate) fn parse(record: &[u8]) -> postcard::Result<(Time, Vec<Xid>, Vec<LoggedChange<'_>>)> {
    let ((time, xids), mut rest) = postcard::take_from_bytes(record)?;
    let mut changes = Vec::new();
    while !rest.is_empty() {
        let change;
        (change, rest) = postcard::take_from_bytes(rest)?;
        changes.push(change);
    }
    Ok((Time(u64::from_le_bytes(time)), xids, changes))
}
