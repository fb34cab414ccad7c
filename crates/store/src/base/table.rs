//! How trees lie in redb: each is the table named by its number, and any overlays on top of that.

use redb::TableDefinition;

use crate::tree::TreeId;

pub type Bytes = &'static [u8];

pub const CHECKPOINT: TableDefinition<(), u64> = TableDefinition::new("checkpoint");

/// One of a tree's tables. For tree 7 they are named `7`, `7.1`, `7.2` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableId {
    pub tree: TreeId,
    /// A table above level zero is an [overlay](super::overlay).
    pub level: u32,
}

impl TableId {
    pub fn is_overlay(self) -> bool {
        self.level > 0
    }

    pub fn with_definition<T>(self, call: impl FnOnce(TableDefinition<Bytes, Bytes>) -> T) -> T {
        call(TableDefinition::new(&match self.level {
            0 => self.tree.0.to_string(),
            level => format!("{}.{level}", self.tree.0),
        }))
    }

    pub fn of_name(name: &str) -> Option<TableId> {
        let (tree, level) = name.split_once('.').unwrap_or((name, "0"));
        Some(TableId { tree: TreeId(tree.parse().ok()?), level: level.parse().ok()? })
    }
}
