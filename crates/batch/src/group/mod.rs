//! Grouping rows by their keys, and reducing each group to one value for each aggregate.

mod hash;
pub mod reduce;
mod spill;
mod table;
