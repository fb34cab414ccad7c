//! How trees lie in redb: each is the table named by its number.

use redb::TableDefinition;

pub type Bytes = &'static [u8];

pub const CHECKPOINT: TableDefinition<(), u64> = TableDefinition::new("checkpoint");

/// Names one ordered map of the base file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreeId(pub u64);

impl TreeId {
    pub(super) fn with_table<T>(self, call: impl FnOnce(TableDefinition<Bytes, Bytes>) -> T) -> T {
        call(TableDefinition::new(&self.0.to_string()))
    }

    pub(super) fn of_table(name: &str) -> Option<TreeId> {
        name.parse().ok().map(TreeId)
    }
}
