//! The procedures and the catalog tables that a lake adds to the built-in ones.

use tarn_catalog::Oid;
use tarn_types::{Result, Type, Value};

use super::Host;

pub struct Extension {
    /// The procedures, by schema.
    pub procedures: [(&'static str, &'static [Procedure]); 2],
    /// The tables' OIDs follow this order, so a new table goes last.
    pub tables: Vec<&'static CatalogTable>,
}

#[derive(Debug)]
pub struct Procedure {
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    pub types: &'static [Type],
    /// The defaults of the last parameters, as text.
    pub defaults: &'static [&'static str],
    pub returns: Returns,
    /// Whether anyone may call the procedure. If so, it checks privileges itself.
    pub is_public: bool,
}

#[derive(Debug)]
pub enum Returns {
    Value(Type, fn(&Host, &[Value]) -> Result<Value>),
    Table(&'static [(&'static str, Type)], RowsOf),
}

type RowsOf = fn(&Host) -> Result<Vec<Vec<Value>>>;

pub struct CatalogTable {
    pub schema: &'static str,
    pub name: &'static str,
    pub columns: &'static [(&'static str, Type)],
    pub rows: RowsOf,
}

/// How the name of every [`InlinedTable`] starts.
pub const INLINED_PREFIX: &str = "ducklake_inlined_data_";

/// A table of the schema `ducklake` that shows the inline rows of one version of a lake table.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct InlinedTable {
    /// The lake table.
    pub of: Oid,
    pub name: String,
    pub columns: Vec<(String, Type)>,
}
