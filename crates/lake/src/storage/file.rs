//! Reading a file, and checking its bytes against their checksums.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tarn_types::{Result, bail};

use super::checksums::Checksums;
use super::place::Place;
use super::ranges;
use crate::error::damaged;

/// How many bytes are read at a time when a whole file is read.
const PIECE_BYTES: u64 = 4 << 20;

/// A file that was there a moment ago, with the right size.
#[derive(Clone)]
pub struct File {
    pub place: Place,
    pub bytes: u64,
    /// Only the lake's own files have checksums.
    checksums: Option<Arc<Checksums>>,
    /// Tells this file from another that had its name.
    pub identity: Arc<str>,
}

impl File {
    pub async fn open(place: Place, checksums: Option<Arc<Checksums>>) -> Result<File> {
        let head = place.head().await?;
        if let Some(expected) =
            checksums.as_ref().map(|checksums| checksums.bytes).filter(|&bytes| bytes != head.bytes)
        {
            return Err(damaged(
                &place,
                format_args!("it has {} bytes, not {expected}", head.bytes),
            ));
        }
        let identity = format!("{place} {}", head.version).into();
        let checksums = checksums.filter(|checksums| checksums.are_known());
        Ok(File { place, bytes: head.bytes, checksums, identity })
    }

    /// Fails if the file has been changed or replaced since it was opened. A file is read by its
    /// name, so its pieces might then come from two versions.
    pub async fn require_unchanged(&self) -> Result<()> {
        File::open(self.place.clone(), None).await?.require_identity(&self.identity)
    }

    pub fn require_identity(&self, identity: &str) -> Result<()> {
        if *self.identity != *identity {
            bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "file \"{}\" changed while it was read",
                self.place
            );
        }
        Ok(())
    }

    pub fn is_checked(&self) -> bool {
        self.checksums.is_some()
    }

    /// Returns the ranges in which to read the whole file.
    pub fn pieces(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let end = self.bytes;
        (0..end).step_by(PIECE_BYTES as usize).map(move |start| start..end.min(start + PIECE_BYTES))
    }

    pub async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.bytes) {
            return Err(damaged(&self.place, "its footer points outside it"));
        }
        let Some(checksums) = &self.checksums else { return self.place.read(ranges).await };
        // Ranges that share a block are read together.
        let covers =
            ranges::merged(ranges.iter().map(|range| checksums.covering(range)).collect(), 0);
        let read = self.place.read(&covers).await?;
        for (cover, bytes) in covers.iter().zip(&read) {
            let is_short = (bytes.len() as u64) < cover.end - cover.start;
            if let Some(offset) =
                checksums.mismatch(cover.start, bytes).or(is_short.then_some(cover.start))
            {
                return Err(damaged(
                    &self.place,
                    format_args!("the checksum is wrong at byte {offset}"),
                ));
            }
        }
        Ok(ranges::cut(ranges, &covers, &read))
    }
}
