//! PostgreSQL's text search and trigrams. This crate knows no SQL type or value.
//!
//! | Modules | Job |
//! |---|---|
//! | `error`, `env`, `checksum`, `syntax` | What the others use |
//! | `vector`, `query` | `tsvector` and `tsquery`: their forms, and how one matches the other |
//! | `parser`, `language` | From text to tokens, and from tokens to lexemes |
//! | `document` | Vectors and queries from plain text |
//! | `rank`, `headline` | How well a document matches, and where |
//! | [`trigram`], `unaccent` | The extensions `pg_trgm` and `unaccent` |

mod checksum;
mod document;
mod env;
mod error;
mod headline;
mod language;
mod parser;
mod query;
mod rank;
mod syntax;
#[cfg(test)]
mod tests;
pub mod trigram;
mod unaccent;
mod vector;

pub use document::{Document, QueryStyle};
pub use env::Env;
pub use error::{Error, ErrorKind, Result};
pub use headline::HeadlineOptions;
pub use language::{Config, Dictionary, STEMMERS};
pub use parser::{Token, TokenKind, tokens};
pub use query::{Node, Operand, Operator, Query, Step};
pub use rank::Ranking;
pub use unaccent::unaccent;
pub use vector::{Entry, Position, Vector, Weight, Weights};
