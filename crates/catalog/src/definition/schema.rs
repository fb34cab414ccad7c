//! Schemas.

use serde::{Deserialize, Serialize};

use super::lake::LAKE_SCHEMAS;
use crate::access::Access;
use crate::oid::Oid;

/// The schemas that every database has and nobody can change. They hold only system tables and
/// built-in functions.
pub const BUILT_IN_SCHEMAS: [(&str, Oid); 8] = [
    ("pg_catalog", Oid::PG_CATALOG),
    ("pg_toast", Oid::PG_TOAST),
    ("information_schema", Oid::INFORMATION_SCHEMA),
    ("tarn", Oid::TARN),
    LAKE_SCHEMAS[0],
    LAKE_SCHEMAS[1],
    LAKE_SCHEMAS[2],
    LAKE_SCHEMAS[3],
];

/// What a session calls its own schema of temporary objects.
pub const TEMPORARY_ALIAS: &str = "pg_temp";

pub(crate) const TEMPORARY_PREFIX: &str = "pg_temp_";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    pub oid: Oid,
    pub name: String,
    pub access: Access,
    pub comment: Option<String>,
}

impl Schema {
    pub fn new(oid: Oid, name: &str, access: Access) -> Schema {
        Schema { oid, name: name.to_owned(), access, comment: None }
    }

    pub fn is_temporary(&self) -> bool {
        self.name.starts_with(TEMPORARY_PREFIX)
    }

    /// Returns the schema that a new database starts with.
    pub fn public() -> Schema {
        let comment = Some("standard public schema".to_owned());
        Schema {
            comment,
            ..Schema::new(Oid::PUBLIC, "public", Access::of_open_schema(Oid::DATABASE_OWNER))
        }
    }
}

impl Oid {
    /// Returns whether this is a built-in schema that PostgreSQL does not have.
    pub fn is_own_schema(self) -> bool {
        self.is_built_in_schema() && ![Oid::PG_CATALOG, Oid::INFORMATION_SCHEMA].contains(&self)
    }

    pub fn is_built_in_schema(self) -> bool {
        BUILT_IN_SCHEMAS.iter().any(|schema| schema.1 == self)
    }
}
