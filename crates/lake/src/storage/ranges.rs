//! Reading many ranges of a file as a few.

use std::ops::Range;

use bytes::Bytes;

/// Returns ranges that cover these, in order, and at least `gap` bytes apart.
pub fn merged(mut ranges: Vec<Range<u64>>, gap: u64) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, cover| {
        let is_near = next.start < cover.end + gap;
        cover.end = if is_near { cover.end.max(next.end) } else { cover.end };
        is_near
    });
    ranges
}

/// Takes each range out of the bytes that were read for its cover.
pub fn cut(ranges: &[Range<u64>], covers: &[Range<u64>], read: &[Bytes]) -> Vec<Bytes> {
    let cut = |range: &Range<u64>| {
        let at = covers.partition_point(|cover| cover.start <= range.start) - 1;
        let offset = |position| (position - covers[at].start) as usize;
        read[at].slice(offset(range.start)..offset(range.end))
    };
    ranges.iter().map(cut).collect()
}
