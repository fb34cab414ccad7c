//! Values as bytes. Fields are stored with their names, so that a struct can gain and lose some.

use serde::Serialize;
use serde::de::DeserializeOwned;
use tarn_types::{VALUE_BYTES_MAX, err};

use crate::error::{Error, Result};
use crate::size::require_storable;

/// Encodes a value after `kind`, the name of an object's type. A map's entry has no such name.
pub(super) fn encode<T: Serialize>(kind: Option<&str>, value: &T) -> Result<Vec<u8>> {
    require_storable(value)?;
    let mut bytes = kind.map_or_else(Vec::new, |kind| [kind.as_bytes(), &[0]].concat());
    rmp_serde::encode::write_named(&mut bytes, value)
        .map_err(|cause| Error::of(err!(DATA_EXCEPTION, "the value cannot be stored: {cause}")))?;
    if bytes.len() > VALUE_BYTES_MAX {
        let limit = VALUE_BYTES_MAX >> 20;
        return Err(Error::of(err!(
            PROGRAM_LIMIT_EXCEEDED,
            "a stored value cannot be larger than {limit} MiB"
        )));
    }
    Ok(bytes)
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|cause| {
        let wanted = std::any::type_name::<T>();
        Error::of(err!(DATATYPE_MISMATCH, "the stored value does not fit {wanted}: {cause}"))
    })
}

/// Returns what follows the name of an object's type, if that is `kind`.
pub(super) fn contents<'a>(kind: &str, bytes: &'a [u8]) -> Result<&'a [u8]> {
    bytes.strip_prefix(kind.as_bytes()).and_then(|rest| rest.strip_prefix(&[0])).ok_or_else(|| {
        let stored =
            String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default());
        Error::of(err!(DATATYPE_MISMATCH, "the object is of type \"{stored}\", not \"{kind}\""))
    })
}

pub(super) fn deleted(kind: &str) -> Error {
    let error = err!(UNDEFINED_OBJECT, "the object of type \"{kind}\" does not exist");
    Error::of(error.with_detail(
        "It has been deleted, or was made after this snapshot or by a write that failed.",
    ))
}
