//! Overlays: where a damaged tree's later changes go.
//!
//! A table with a damaged page is never written to again. A new table takes the tree's changes,
//! and readers look there first. So no write depends on a damaged page, nothing that is committed
//! is lost, and only the reads that need that page fail.
//!
//! A value in an overlay is empty if the key has been removed. Otherwise it is one byte, and then
//! the key's value. This is part of the data format, as [`Feature::OVERLAYS`](crate::Feature).

use super::reader::Direction;
use crate::error::Result;

pub const REMOVED: &[u8] = &[];

pub fn encode(value: &[u8]) -> Vec<u8> {
    [&[1], value].concat()
}

pub fn decode(stored: &[u8]) -> Option<&[u8]> {
    stored.get(1..)
}

/// A key, and its value unless it has been removed.
pub type Change = (Vec<u8>, Option<Vec<u8>>);
pub type Changes<'a> = Box<dyn Iterator<Item = Result<Change>> + 'a>;

/// Merges two sources that are both in the order of `direction`. If both have a key, `upper` wins.
pub fn merge<'a>(upper: Changes<'a>, lower: Changes<'a>, direction: Direction) -> Changes<'a> {
    let mut upper = upper.peekable();
    let mut lower = lower.peekable();
    Box::new(std::iter::from_fn(move || match (upper.peek(), lower.peek()) {
        (Some(Err(_)), _) | (_, None) => upper.next(),
        (_, Some(Err(_))) | (None, _) => lower.next(),
        (Some(Ok((above, _))), Some(Ok((below, _)))) if above == below => {
            lower.next();
            upper.next()
        }
        (Some(Ok((above, _))), Some(Ok((below, _)))) => {
            if (above < below) == (direction == Direction::Forward) {
                upper.next()
            } else {
                lower.next()
            }
        }
    }))
}
