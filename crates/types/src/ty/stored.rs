//! Serializing a type, as its OID.
//!
//! The OID of a user's type means something only to one catalog at one time. So such a type is
//! refused, unless a catalog is writing or reading its own definitions.

use std::cell::{Cell, RefCell};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::Type;
use crate::error::Result;

/// The OIDs that a reading catalog has met, each with its type once that has been looked up.
type Met = Vec<(u32, Option<Type>)>;

thread_local! {
    static IS_WRITING: Cell<bool> = const { Cell::new(false) };
    static MET: RefCell<Option<Met>> = const { RefCell::new(None) };
}

/// Calls `write`, and lets it serialize users' types.
pub fn writing_types<T>(write: impl FnOnce() -> T) -> T {
    IS_WRITING.set(true);
    let written = write();
    IS_WRITING.set(false);
    written
}

/// Calls `read`, and if that meets users' types, calls it again once `find` has looked them up.
pub fn reading_types<T>(
    read: impl Fn() -> Result<T>,
    mut find: impl FnMut(u32) -> Result<Type>,
) -> Result<T> {
    let pass = |known| {
        MET.set(Some(known));
        (read(), MET.take().unwrap_or_default())
    };
    let (first, met) = pass(Vec::new());
    if met.is_empty() {
        return first;
    }
    let found = met.into_iter().map(|(oid, _)| Ok((oid, Some(find(oid)?))));
    pass(found.collect::<Result<_>>()?).0
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !self.is_built_in() && !IS_WRITING.get() {
            return Err(ser::Error::custom(format!("type {self} is not built in")));
        }
        serializer.serialize_u32(self.oid())
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Type, D::Error> {
        let oid = u32::deserialize(deserializer)?;
        let of_user = || {
            MET.with_borrow_mut(|met| {
                let met = met.as_mut()?;
                let known = met.iter().find(|entry| entry.0 == oid).map(|entry| entry.1);
                met.extend(known.is_none().then_some((oid, None)));
                Some(known.flatten().unwrap_or(Type::UNKNOWN))
            })
        };
        Type::from_oid(oid)
            .or_else(of_user)
            .ok_or_else(|| de::Error::custom(format!("unknown type OID {oid}")))
    }
}
