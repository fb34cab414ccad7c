//! Which seeds the random tests run.

use std::ops::Range;

/// The first `count` seeds. `TARN_SEEDS=500` or `TARN_SEEDS=17..18` chooses others.
pub fn seeds(count: u64) -> Range<u64> {
    let Ok(chosen) = std::env::var("TARN_SEEDS") else { return 0..count };
    let (start, end) = chosen.split_once("..").unwrap_or(("0", &chosen));
    start.parse().unwrap()..end.parse().unwrap()
}
