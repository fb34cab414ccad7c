//! Tarn, a PostgreSQL-compatible database, inside your own program.
//!
//! A [`Database`] holds tables and objects under one snapshot and one commit.
//!
//! | To | Use |
//! |---|---|
//! | Run SQL | [`Database::connect`], or [`Database::transaction`] to have conflicts retried |
//! | Store a linked model | [`Object`], [`Ref`] and [`Map`], in a [`Partition`] |
//! | Read it, now or in the past | [`Database::read`], [`Database::read_at`] |
//! | Change it, along with tables | [`Database::write`] |
//! | Cache what is computed from it | [`Read::derive`] |
//! | Let `psql` in | [`Database::serve`] |

#![warn(missing_docs)]

mod address;
mod connection;
mod database;
mod error;
mod folder;
mod objects;
mod operation;
mod read;
mod row;
mod size;
mod write;

pub use connection::{Connection, Notification, TextResult};
pub use database::{Database, Options, Server};
pub use error::{Error, Result};
pub use objects::{Entries, Key, Map, Object, Partition, Ref, Root};
#[doc(no_inline)]
pub use postgres_types::{FromSql, ToSql};
pub use read::{Point, Read};
pub use row::{ColumnIndex, Row};
pub use write::{Transaction, Write};

/// Has the README's Rust example run as a test.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

/// For the `tarn` command. It is not part of the API.
#[doc(hidden)]
pub const LAKE: Option<tarn_sql::lake::OpenLake> = std::cfg_select! {
    feature = "lake" => Some(tarn_lake::open),
    _ => None,
};
