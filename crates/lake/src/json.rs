//! The JSON in which the lake stores its records and its settings.

use serde::Serialize;
use serde::de::DeserializeOwned;
use tarn_types::{Result, err};

use crate::error::internal;

pub fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(record).map_err(internal)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let damaged =
        |cause| err!(DATA_CORRUPTED, "an entry of the lake's catalog cannot be decoded: {cause}");
    serde_json::from_slice(bytes).map_err(damaged)
}
