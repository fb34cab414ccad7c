//! Other crates' errors as PostgreSQL's, and the errors that several layers raise.

use std::fmt::Display;
use std::io::{self, ErrorKind};

pub use tarn_batch::{internal, root_cause};
use tarn_catalog::Relation;
use tarn_types::{Error, err};

pub fn damaged(file: impl Display, reason: impl Display) -> Error {
    err!(DATA_CORRUPTED, "file \"{file}\" is damaged: {reason}")
}

/// Says what could not be done to a file. An object that a store lacks counts as a missing file.
pub fn file_error(
    action: &str,
    file: impl Display,
    error: &(dyn std::error::Error + 'static),
) -> Error {
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    let is_missing = matches!(error.downcast_ref(), Some(object_store::Error::NotFound { .. }));
    if is_missing && !causes.any(|cause| cause.is::<io::Error>()) {
        return tarn_batch::file_error(action, file, &io::Error::from(ErrorKind::NotFound));
    }
    tarn_batch::file_error(action, file, error)
}

/// Returns the error for a change that another node has got in ahead of.
pub fn lost_race(subject: impl Display) -> Error {
    err!(SERIALIZATION_FAILURE, "could not serialize access due to a concurrent change to the lake")
        .with_detail(format!("{subject} was changed by another node."))
}

/// Returns the error for rows that another transaction has changed since the snapshot.
pub fn concurrent_update(table: &Relation) -> Error {
    let detail = format!(
        "Rows of lake table \"{}\" were changed or moved after the snapshot was taken.",
        table.name
    );
    err!(SERIALIZATION_FAILURE, "could not serialize access due to concurrent update")
        .with_detail(detail)
}
