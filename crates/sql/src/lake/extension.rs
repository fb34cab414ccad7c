//! The procedures and the catalog tables that a lake adds to the built-in ones.

use std::sync::OnceLock;

use tarn_types::{Result, Type, Value};

use super::{Host, Oid};
use crate::builtin::SessionFunction;
use crate::catalog::RelationKind;
use crate::catalog::system::SystemTable;

/// They exist in every build, so that no data folder has users' schemas of these names.
pub(crate) const SCHEMAS: [(&str, Oid); 4] = [
    ("metastore", Oid(15000)),
    ("axe_catalog", Oid(15001)),
    ("ducklake", Oid(15002)),
    ("duckdb", Oid(15004)),
];
const FIRST_TABLE: u32 = 15100;

pub struct Extension {
    /// By schema.
    pub procedures: [(&'static str, &'static [Procedure]); 2],
    /// Their OIDs follow their order, so a new one goes last.
    pub tables: Vec<&'static CatalogTable>,
}

#[derive(Debug)]
pub struct Procedure {
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    pub types: &'static [Type],
    /// Those of the last parameters, as text.
    pub defaults: &'static [&'static str],
    pub returns: Returns,
    /// Whether anyone may call it. If so, it checks privileges itself.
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
    pub is_view: bool,
    pub rows: RowsOf,
}

/// Like the other built-in objects, these belong to the program and not to one data folder.
static INSTALLED: OnceLock<(Vec<SessionFunction>, Vec<SystemTable>)> = OnceLock::new();

impl Extension {
    /// Only the first call counts.
    pub fn install(self) {
        INSTALLED.get_or_init(|| {
            let functions = self.procedures.into_iter().flat_map(|(schema, all)| {
                all.iter().map(|it| SessionFunction::of_lake(it, schema_oid(schema)))
            });
            (
                functions.collect(),
                (FIRST_TABLE..).map(Oid).zip(self.tables).map(system_table).collect(),
            )
        });
    }
}

fn schema_oid(name: &str) -> Oid {
    SCHEMAS.iter().find(|it| it.0 == name).unwrap_or(&SCHEMAS[0]).1
}

fn system_table((oid, table): (Oid, &'static CatalogTable)) -> SystemTable {
    let rows = |context: &crate::context::Context, view: &_| (table.rows)(&context.host(view)?);
    SystemTable {
        name: table.name,
        oid,
        schema: schema_oid(table.schema),
        kind: if table.is_view { RelationKind::View } else { RelationKind::Table },
        columns: table.columns,
        rows: Box::leak(Box::new(rows)),
    }
}

pub(crate) fn functions() -> &'static [SessionFunction] {
    INSTALLED.get().map_or(&[], |it| &it.0)
}

pub(crate) fn tables() -> &'static [SystemTable] {
    INSTALLED.get().map_or(&[], |it| &it.1)
}
