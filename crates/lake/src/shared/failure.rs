//! Why an attempt to use a catalog server failed, which decides whether to try again.

use std::io;

use tarn_types::{Error, err};

/// Why an attempt failed.
pub enum ServerFailure {
    Unreachable(String),
    Raced,
    Final(Error),
}

impl From<Error> for ServerFailure {
    fn from(error: Error) -> ServerFailure {
        ServerFailure::Final(error)
    }
}

impl From<tokio_postgres::Error> for ServerFailure {
    fn from(error: tokio_postgres::Error) -> ServerFailure {
        let cause = std::error::Error::source(&error);
        let text = cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
        match error.as_db_error().map(|error| (error.code().code(), error.message())) {
            Some(("40001" | "40P01", _)) => ServerFailure::Raced,
            Some((code, message))
                if ["08", "57", "53300", "25P03"].iter().any(|prefix| code.starts_with(prefix)) =>
            {
                ServerFailure::Unreachable(message.to_owned())
            }
            // The server's own code would pass for an error in the client's statement.
            Some((code, message)) => ServerFailure::Final(err!(
                CONNECTION_EXCEPTION,
                "the catalog server said: {message} ({code})"
            )),
            None if is_tls_refusal(&error) => {
                let hint = "Check the server's certificate, or define the connection with another sslmode or sslrootcert.";
                let error = err!(
                    CONNECTION_FAILURE,
                    "could not reach the catalog server under TLS: {text}"
                );
                ServerFailure::Final(error.with_hint(hint))
            }
            None if error.is_closed() || cause.is_some_and(|cause| cause.is::<io::Error>()) => {
                ServerFailure::Unreachable(text)
            }
            None => ServerFailure::Final(err!(
                CONNECTION_EXCEPTION,
                "could not use the catalog server: {text}"
            )),
        }
    }
}

/// Returns whether the server has no TLS or a wrong certificate, which waiting would not cure.
fn is_tls_refusal(error: &tokio_postgres::Error) -> bool {
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    // The client tells the kinds of its errors only in their text.
    error.to_string().contains("TLS")
        && cause.is_none_or(|cause| cause.kind() == io::ErrorKind::InvalidData)
}
