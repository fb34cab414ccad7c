//! The two forms in which values reach the disk: [`row`] to be read back, and [`key`] to be sorted.

pub mod key;
pub mod row;
