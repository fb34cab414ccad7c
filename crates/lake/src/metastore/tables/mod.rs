//! The tables and views that show the lake's catalog.

/// Defines a table by the things that it lists, and by each column's name, type and value.
macro_rules! catalog_tables {
    ($list:ident in $schema:literal, $prefix:literal;
     $($name:ident for $row:pat in $source:path { $($column:ident: $ty:ident = $value:expr,)+ })*) => {
        pub static $list: &[super::CatalogView] = &[$({
            fn rows(listing: &Listing) -> Result<Vec<Vec<tarn_types::Value>>> {
                let rows = $source(listing)?.into_iter();
                Ok(rows.map(|$row| vec![$(tarn_types::Value::from($value)),+]).collect())
            }
            let table = tarn_sql::lake::CatalogTable {
                schema: $schema,
                name: concat!($prefix, stringify!($name)),
                columns: &[$((stringify!($column), tarn_types::Type::$ty)),+],
                rows: |host| rows(&Listing::of(host)),
            };
            super::CatalogView { table, rows }
        }),*];
    };
}

mod axe;
mod ducklake;
pub mod edits;
pub mod inlined;
mod listing;
mod own;

use tarn_sql::lake::CatalogTable;
use tarn_types::{Result, Value};

use self::listing::Listing;

/// A catalog table, with a function that makes its rows from any listing.
pub struct CatalogView {
    pub table: CatalogTable,
    pub rows: fn(&Listing) -> Result<Vec<Vec<Value>>>,
}

pub fn all() -> Vec<&'static CatalogTable> {
    ducklake::TABLES.iter().chain(axe::VIEWS).chain(own::VIEWS).map(|view| &view.table).collect()
}
