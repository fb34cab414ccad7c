//! The limit on the size of a value.

use crate::err;
use crate::error::Result;

/// The most memory that one value may take.
pub const VALUE_BYTES_MAX: usize = 256 << 20;

/// Refuses a value that is too large. Call this before allocating.
#[inline]
pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > VALUE_BYTES_MAX {
        return Err(err!(PROGRAM_LIMIT_EXCEEDED, "requested length too large")
            .with_detail(format!("A value can take at most {} MiB.", VALUE_BYTES_MAX >> 20)));
    }
    Ok(())
}
