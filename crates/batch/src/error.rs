//! The errors of Arrow, DataFusion and the system as PostgreSQL's.

use std::fmt::Display;
use std::io;

use datafusion_common::DataFusionError;
use tarn_types::{Error, SqlState, err};

/// Reports a failure that only a bug can cause.
pub fn internal(error: impl Display) -> Error {
    Error::internal(error.to_string())
}

/// Says what could not be done to a file. The code is that of the system's error, if there was one.
pub fn file_error(
    action: &str,
    file: impl Display,
    error: &(dyn std::error::Error + 'static),
) -> Error {
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    let (code, cause): (_, &dyn Display) =
        match causes.find_map(|error| error.downcast_ref::<io::Error>()) {
            Some(cause) => (SqlState::of_file_error(cause), cause),
            None => (SqlState::IO_ERROR, &error),
        };
    Error::new(code, format!("could not {action} \"{file}\": {cause}"))
}

/// Returns the innermost error, since network libraries wrap it in several that say less.
pub fn root_cause<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}

pub fn to_fusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub fn from_fusion(error: DataFusionError) -> Error {
    let mut causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let own = causes.find_map(|cause| {
        let Some(cause) = cause.downcast_ref::<io::Error>() else {
            return cause.downcast_ref::<Error>().cloned();
        };
        let own = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>().cloned());
        Some(own.unwrap_or_else(|| file_error("use", "a temporary file", cause)))
    });
    own.unwrap_or_else(|| match error.find_root() {
        DataFusionError::ResourcesExhausted(_) => out_of_memory(),
        other => internal(other),
    })
}

pub fn out_of_memory() -> Error {
    err!(OUT_OF_MEMORY, "out of memory for the joins, groups and sorts of a query")
}
