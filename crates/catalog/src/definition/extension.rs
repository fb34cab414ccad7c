//! The extensions that a database has switched on.

use serde::{Deserialize, Serialize};

use crate::access::Access;
use crate::oid::Oid;

/// An extension is built in. Its functions and views are ordinary definitions that name it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extension {
    pub oid: Oid,
    pub name: String,
    pub schema: Oid,
    pub version: String,
    pub access: Access,
    pub comment: Option<String>,
}
