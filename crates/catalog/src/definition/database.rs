//! Databases.

use super::collation::DatabaseLocale;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tarn_mvcc::{DatabaseId, SpaceId};

use crate::access::Access;
use crate::oid::Oid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Database {
    pub oid: Oid,
    pub name: String,
    pub catalog: SpaceId,
    /// Holds the lake's catalog.
    pub lake: SpaceId,
    /// Holds the objects of a program that embeds Tarn.
    pub objects: SpaceId,
    /// What ALTER DATABASE has made the defaults of new sessions, by names in lower case.
    pub settings: BTreeMap<String, String>,
    pub access: Access,
    pub comment: Option<String>,
    #[serde(default)]
    pub locale: DatabaseLocale,
}

impl Database {
    pub fn database_id(&self) -> DatabaseId {
        self.catalog.database_id()
    }
}
