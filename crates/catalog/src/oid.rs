//! Object identifiers.

use std::fmt;

use serde::{Deserialize, Serialize};
use tarn_types::{Result, Value};

/// Names a database, or an object in one, for as long as it exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Oid(pub u32);

impl Oid {
    pub const POSTGRES_DATABASE: Oid = Oid(5);
    pub const POSTGRES_ROLE: Oid = Oid(10);
    pub const PG_CATALOG: Oid = Oid(11);
    pub const PG_TOAST: Oid = Oid(99);
    pub const PUBLIC: Oid = Oid(2200);
    pub const INFORMATION_SCHEMA: Oid = Oid(13000);
    pub const TARN: Oid = Oid(14000);

    /// Returns whether the OID is below those that a database gives out.
    pub fn is_built_in(self) -> bool {
        self.0 < 16384
    }

    /// Returns the OID by which `pg_class` shows a table's wide values, or the table's from that.
    pub fn toast_twin(self) -> Oid {
        Oid(self.0 ^ 1 << 31)
    }

    pub fn of(value: &Value) -> Result<Oid> {
        Ok(Oid(value.as_int()? as u32))
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<Oid> for Value {
    fn from(oid: Oid) -> Value {
        oid.0.into()
    }
}
