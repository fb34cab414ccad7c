//! The checksum by which PostgreSQL orders a query's operands and shortens wide trigrams.

/// It has the table of CRC-32, but shifts the other way, so no library computes it.
pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    let entry = |index: u32| (0..8).fold(index, |n, _| (n >> 1) ^ ((n & 1) * 0xEDB8_8320));
    !bytes.iter().fold(u32::MAX, |sum, &byte| entry((sum >> 24) ^ u32::from(byte)) ^ (sum << 8))
}
