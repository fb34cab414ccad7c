//! The format of a record.
//!
//! ```text
//! seal: u64 | sequence: u64 | synced: u64 | length: u32 | checksum: u32 | payload | padding to 8
//! ```
//!
//! Numbers are little-endian. The checksum covers the payload and the padding. The seal is a hash
//! of the rest of the header, the folder's secret salt, the segment's number and the record's
//! offset. So neither what a reused file held before nor a client's bytes pass for a header.

pub const HEADER_BYTES: usize = 32;
pub const ALIGNMENT: usize = 8;

/// Where a record lies. The record's seal covers all of this.
#[derive(Clone, Copy, Debug)]
pub struct RecordPosition {
    pub salt: u64,
    pub segment: u64,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub sequence: u64,
    /// Where the record's batch starts. All below was synced before the record was written.
    pub synced: u64,
    pub length: u32,
    pub checksum: u32,
}

impl Header {
    /// Returns `None` unless `bytes` start with a header that was written for this very position.
    pub fn decode(bytes: &[u8], position: RecordPosition) -> Option<Header> {
        let [found, sequence, synced, last] = super::words(bytes);
        let sealed = synced <= position.offset && found == seal(position, [sequence, synced, last]);
        sealed.then_some(Header {
            sequence,
            synced,
            length: last as u32,
            checksum: (last >> 32) as u32,
        })
    }
}

/// The room that a record takes.
pub const fn record_bytes(payload_bytes: usize) -> u64 {
    (HEADER_BYTES + payload_bytes.next_multiple_of(ALIGNMENT)) as u64
}

/// Adds a record to `batch`, which will be written at `start`. The payload's length fits a `u32`.
pub fn encode(batch: &mut Vec<u8>, start: RecordPosition, sequence: u64, payload: &[u8]) {
    let at = batch.len();
    batch.extend([0; HEADER_BYTES]);
    batch.extend(payload);
    batch.resize(at + record_bytes(payload.len()) as usize, 0);
    let (header, body) = batch[at..].split_at_mut(HEADER_BYTES);

    let last = u64::from(crc32fast::hash(body)) << 32 | payload.len() as u64;
    let position = RecordPosition { offset: start.offset + at as u64, ..start };
    let seal = seal(position, [sequence, start.offset, last]);
    header
        .copy_from_slice([seal, sequence, start.offset, last].map(u64::to_le_bytes).as_flattened());
}

/// Each step is SplitMix64's finaliser, a bijection: a change to any one word changes the seal.
fn seal(position: RecordPosition, fields: [u64; 3]) -> u64 {
    [position.segment, position.offset].iter().chain(&fields).fold(position.salt, |hash, word| {
        let hash = hash ^ word;
        let hash = (hash ^ hash >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let hash = (hash ^ hash >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        hash ^ hash >> 31
    })
}
