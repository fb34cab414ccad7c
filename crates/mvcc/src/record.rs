//! The log record of one commit: its xids, then its changes. This is part of the data format.

use serde::{Deserialize, Serialize};

use crate::stored::encode;
use crate::{CommandId, SpaceId, Xid};

/// The state in which a commit left one key.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Logged<'a> {
    pub space: SpaceId,
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
    pub xid: Xid,
    pub command: CommandId,
    #[serde(borrow, with = "serde_bytes")]
    pub value: Option<&'a [u8]>,
}

pub(crate) struct Record(Vec<u8>);

impl Record {
    /// The xids also commit their extents.
    pub fn new(xids: &[Xid]) -> Record {
        let mut bytes = Vec::with_capacity(512);
        encode(&xids, &mut bytes);
        Record(bytes)
    }

    pub fn push(&mut self, change: &Logged) {
        encode(change, &mut self.0);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

pub(crate) fn parse(record: &[u8]) -> postcard::Result<(Vec<Xid>, Vec<Logged<'_>>)> {
    let (xids, mut rest) = postcard::take_from_bytes(record)?;
    let mut changes = Vec::new();
    while !rest.is_empty() {
        let change;
        (change, rest) = postcard::take_from_bytes(rest)?;
        changes.push(change);
    }
    Ok((xids, changes))
}
