//! The name of a file or a folder, as it is stored.

use serde::{Deserialize, Serialize};
use tarn_catalog::{Database, Oid};
use tarn_types::Result;

use crate::error::internal;

pub const LAKE_FOLDER: &str = "lake";

/// A file or a folder, in a form that still holds when the data folder has been moved.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    /// The root of the storage, or `None` for the data folder.
    pub root: Option<String>,
    pub path: String,
}

impl Location {
    pub fn join(&self, relative: &str) -> Location {
        Location { root: self.root.clone(), path: format!("{}/{relative}", self.path) }
    }

    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(internal)
    }

    pub fn of_table(&self, table: Oid) -> Location {
        self.join(&format!("t{table}"))
    }

    /// Returns the folder for a database's files in the data folder.
    pub fn inside(database: &Database) -> Location {
        Location { root: None, path: format!("{LAKE_FOLDER}/{}", database.oid) }
    }
}

/// Returns whether a path is absolute or a URI, and so not relative to a table's folder.
pub fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || path.contains("://")
}
