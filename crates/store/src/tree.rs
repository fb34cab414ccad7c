//! The id of a tree, which errors name as well as the base file.

/// Names one ordered map of the base file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreeId(pub u64);
