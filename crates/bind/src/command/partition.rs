//! The clauses about partitions, as the binder hands them over.

use tarn_catalog::{Name, PartitionStrategy};

use super::KeySpec;

/// A table that a statement names, and whether ONLY leaves its partitions out.
pub struct TableName {
    pub name: Name,
    pub is_only: bool,
}

/// The clauses of CREATE TABLE.
#[derive(Default)]
pub struct Partitioning {
    /// PARTITION BY.
    pub key: Option<(PartitionStrategy, Vec<KeySpec>)>,
    /// PARTITION OF. The table's elements are then only options for the parent's columns.
    pub parent: Option<(Name, BoundSpec)>,
}

/// What follows FOR VALUES, with its expressions as text.
pub enum BoundSpec {
    Range { from: Vec<RangeDatumSpec>, to: Vec<RangeDatumSpec> },
    List(Vec<String>),
    Hash { modulus: i32, remainder: i32 },
    Default,
}

pub enum RangeDatumSpec {
    MinValue,
    Value(String),
    MaxValue,
}

pub enum PartitionChange {
    Attach(Name, BoundSpec),
    AttachIndex(Name),
    Detach { partition: Name, concurrently: bool },
    Finalize(Name),
}
