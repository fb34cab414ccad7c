//! Tarn, a PostgreSQL-compatible database, inside your own program.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let database = tarn::Database::open(&folder)?;
//! let mut connection = database.connect()?;
//! connection.run("CREATE TABLE lakes (name text PRIMARY KEY, depth integer)")?;
//! connection.run("INSERT INTO lakes VALUES ('Red Tarn', 25), ('Angle Tarn', NULL)")?;
//!
//! let result = connection.run("SELECT name, depth FROM lakes ORDER BY name")?;
//! assert_eq!(result.columns(), ["name", "depth"]);
//! assert_eq!(result.rows()[0], [Some("Angle Tarn".into()), None]);
//! # Ok(()) }
//! ```

#![warn(missing_docs)]

mod connection;
mod database;
mod error;

pub use connection::{Connection, TextResult};
pub use database::{Database, Options, Server};
pub use error::{Error, Result};

/// For the `tarn` command. It is not part of the API.
#[doc(hidden)]
pub const LAKE: Option<tarn_sql::lake::OpenLake> = std::cfg_select! {
    feature = "lake" => Some(tarn_lake::open),
    _ => None,
};
