//! Object identifiers.

use std::fmt;
use tarn_types::Type;

use serde::{Deserialize, Serialize};
use tarn_types::{Result, Value};

/// Names a database, or an object in one, for as long as it exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Oid(pub u32);

const ARRAY_BIT: u32 = 0x4000_0000;

/// From here up to 2^31 lie the OIDs of array types, and then those of a shared lake's tables.
const OWN_END: u32 = 0x3000_0000;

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

    /// Returns the OID of the array type of a user's type. It follows from the type's own, so that a
    /// table's row type has one though nothing is stored for it.
    pub fn array_type(self) -> Oid {
        Oid(if self.is_built_in() { self.0 - 1 } else { self.0 ^ ARRAY_BIT })
    }

    /// Undoes [`array_type`](Self::array_type), if this is the OID of such a type.
    pub fn element_type(self) -> Option<Oid> {
        match self.0 {
            OWN_END..0x7000_0000 | 0xC000_0000.. => Some(Oid(self.0 ^ ARRAY_BIT)),
            // Those of the domains of `information_schema`.
            13341 | 13344 | 13346 | 13352 | 13354 => Some(Oid(self.0 + 1)),
            _ => None,
        }
    }

    /// Returns the OID that a counter's value stands for. It is none of an extension's type, an array
    /// type or a shared lake.
    pub(crate) fn numbered(id: u64) -> Option<Oid> {
        let end = Type::EXTENSION_OIDS.start;
        let id = if id < end.into() { id } else { id + u64::from(0x8000_0000 - end) };
        u32::try_from(id).ok().map(Oid).filter(|oid| oid.element_type().is_none())
    }

    /// Returns the OID of a type, or of its elements, unless that is built in.
    pub fn of_user_type(ty: Type) -> Option<Oid> {
        (!ty.is_built_in() && !ty.is_anonymous()).then(|| Oid(ty.element().unwrap_or(ty).oid()))
    }

    /// Returns the OID by which `pg_class` shows a table's wide values, or the table's from that.
    pub fn toast_twin(self) -> Oid {
        Oid(self.0 ^ ARRAY_BIT)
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
