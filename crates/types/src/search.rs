//! The glue between the crate that has text search and the sessions, values and errors here.
//!
//! A `tsvector` or a `tsquery` is held as the bytes of its stored form, which sort as it does.

use std::cell::Cell;

pub use tarn_search::trigram::Similarity;
pub use tarn_search::{Config, Dictionary, STEMMERS, TokenKind};
use tarn_search::{ErrorKind, Query, Vector};

use crate::env::Env;
use crate::error::{Error, Result, SqlState};
use crate::locale::{Ctype, Locale};
use crate::value::Value;
use crate::{bail, err};

/// The OID of the dictionary of the extension `unaccent`, in any database that has it.
pub const UNACCENT_DICTIONARY: u32 = 13329;

impl From<tarn_search::Error> for Error {
    fn from(error: tarn_search::Error) -> Error {
        let code = match error.kind {
            ErrorKind::Syntax => SqlState::SYNTAX_ERROR,
            ErrorKind::InvalidParameter => SqlState::INVALID_PARAMETER_VALUE,
            ErrorKind::InvalidNumber => SqlState::INVALID_TEXT_REPRESENTATION,
            ErrorKind::TooLarge => SqlState::PROGRAM_LIMIT_EXCEEDED,
            ErrorKind::TooComplex => SqlState::STATEMENT_TOO_COMPLEX,
            ErrorKind::InvalidBinary => SqlState::INVALID_BINARY_REPRESENTATION,
            ErrorKind::Damaged => SqlState::DATA_CORRUPTED,
            ErrorKind::Interrupted => SqlState::QUERY_CANCELED,
        };
        Error::new(code, error.message)
    }
}

/// As in PostgreSQL, words follow the database's locale, whatever the collation of their text.
struct Session<'a> {
    env: &'a dyn Env,
    locale: Locale,
    interruption: Cell<Option<Error>>,
}

impl tarn_search::Env for Session<'_> {
    fn is_letter(&self, c: char) -> Option<bool> {
        (self.locale.ctype() != Ctype::Ascii).then(|| Ctype::Full.is_alphanumeric(c))
    }

    fn is_mark(&self, c: char) -> bool {
        self.locale.ctype().is_mark(c)
    }

    fn lower_char(&self, c: char) -> char {
        self.locale.ctype().lower(c)
    }

    fn lower(&self, text: &str) -> String {
        self.locale.lower(text).unwrap_or_else(|_| text.to_owned())
    }

    fn is_interrupted(&self) -> bool {
        self.env.check().map_err(|error| self.interruption.set(Some(error))).is_err()
    }
}

/// Runs a piece of text search in a session.
pub(crate) fn in_session<T>(
    env: &dyn Env,
    work: impl FnOnce(&dyn tarn_search::Env) -> tarn_search::Result<T>,
) -> Result<T> {
    let session = Session { env, locale: env.locale(), interruption: Cell::new(None) };
    work(&session).map_err(|error| session.interruption.take().unwrap_or_else(|| error.into()))
}

/// Finds a configuration by a name that may be quoted and qualified.
pub fn config_named(text: &str) -> Result<Config> {
    let identifier =
        |part: &str| match part.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(quoted) => quoted.to_owned(),
            None => part.trim().to_ascii_lowercase(),
        };
    let qualified = text.splitn(3, '.').map(identifier).collect::<Vec<_>>().join(".");
    let name = qualified.strip_prefix("pg_catalog.").unwrap_or(&qualified);
    match Config::all().find(|config| config.name() == name) {
        Some(config) => Ok(config),
        None if name == "nepali" => Err(Error::unsupported("text search in Nepali")),
        None => bail!(UNDEFINED_OBJECT, "text search configuration \"{qualified}\" does not exist"),
    }
}

pub(crate) fn config_with(oid: u32) -> Result<Config> {
    let found = Config::all().find(|config| config.oid() == oid);
    found.ok_or_else(|| err!(UNDEFINED_OBJECT, "text search configuration {oid} does not exist"))
}

/// Makes one `tsvector` of texts that follow each other, by the configuration that has an OID.
pub fn tsvector_of(config: u32, texts: &[&str], env: &dyn Env) -> Result<Value> {
    let mut document = tarn_search::Document::new(config_with(config)?);
    for text in texts {
        in_session(env, |env| document.append(text, env))?;
    }
    Value::tsvector(document.finish())
}

impl Value {
    pub(crate) fn as_tsvector(&self) -> Result<Vector<'_>> {
        Ok(Vector::decode(self.as_bytes()?)?)
    }

    pub(crate) fn as_tsquery(&self) -> Result<Query<'_>> {
        Ok(Query::decode(self.as_bytes()?)?)
    }

    pub(crate) fn tsvector(vector: Vector) -> Result<Value> {
        Ok(vector.encode()?.into())
    }

    pub(crate) fn tsquery(query: Query) -> Result<Value> {
        Ok(query.encode()?.into())
    }
}
