//! Keeping what recovery cuts off the end of the log.
//!
//! A torn tail is usually a batch that was never acknowledged. But damage to the last batch looks
//! the same, so its bytes go to a file, and the server's log says so.

use std::ops::Range;

use super::segment::{Segment, segment_name};
use crate::error::{Error, Result};
use crate::folder::Folder;

const PIECE_BYTES: usize = 256 << 10;

pub fn keep(folder: &Folder, segment: &Segment, range: Range<u64>) -> Result<()> {
    let log = segment_name(segment.number);
    let taken = folder.list()?;
    let mut name = format!("discarded-{log}-{}", range.start);
    while taken.contains(&name) {
        name.push('+');
    }
    let kept = match copy(folder, segment, range.clone(), &name) {
        Ok(bytes) => {
            format!("Its {bytes} bytes are kept in \"{}\"", folder.path().join(name).display())
        }
        // Starting the database matters more than keeping the bytes.
        Err(error @ Error::DiskFull { .. }) => format!("It could not be kept whole: {error}"),
        Err(error) => return Err(error),
    };
    tracing::warn!(
        "discarded the end of \"{}\" from byte {}, where a record is not whole. Either a crash \
         cut its write short, or the disk has damaged commits that were acknowledged. {kept}",
        segment.file.path().display(),
        range.start,
    );
    Ok(())
}

/// Copies a range to a new file, without the zeroes at its end. Returns the size of the copy.
fn copy(folder: &Folder, segment: &Segment, range: Range<u64>, name: &str) -> Result<u64> {
    let file = folder.create(name)?;
    let mut piece = Vec::new();
    let mut bytes = 0;
    for offset in range.clone().step_by(PIECE_BYTES) {
        piece.resize(PIECE_BYTES.min((range.end - offset) as usize), 0);
        segment.file.read(offset, &mut piece)?;
        if let Some(last) = piece.iter().rposition(|&byte| byte != 0) {
            file.write(offset - range.start, &piece[..=last])?;
            bytes = offset - range.start + last as u64 + 1;
        }
    }
    file.sync()?;
    folder.sync().map(|()| bytes)
}
