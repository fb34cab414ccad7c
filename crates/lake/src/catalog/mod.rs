//! The lake's catalog: its records, the rules for what they may hold, and what a transaction has
//! changed of them before its commit.
//!
//! The records are versioned keys like any others, so a view of them is a snapshot of the lake.

pub mod changes;
pub mod column_types;
pub mod definition;
pub mod folders;
pub mod identifiers;
pub mod inline;
pub mod intent;
pub mod key;
pub mod lineage;
pub mod literal;
pub mod names;
pub mod options;
pub mod pending;
pub mod records;
pub mod registry;
pub mod retention;
pub mod sketch;
pub mod store;
mod table_stats;
pub mod touched;
pub mod writable;
