//! Adding a lake's procedures and catalog tables to the built-in ones.

use crate::exec::Request;
use std::sync::OnceLock;

use tarn_catalog::{LAKE_SCHEMAS, Oid, RelationKind, SessionFunction, SystemTable};
use tarn_types::{Type, Volatility};

use crate::exec::{SessionBody, SystemRows};
use crate::lake::{CatalogTable, Extension, Procedure, Returns};

const FIRST_TABLE: u32 = 15100;

/// Like the other built-in objects, these belong to the program and not to one data folder.
static INSTALLED: OnceLock<(Vec<SessionFunction>, Vec<SystemTable>)> = OnceLock::new();

impl Extension {
    /// Only the first call counts.
    pub fn install(self) {
        INSTALLED.get_or_init(|| {
            let functions = self.procedures.into_iter().flat_map(|(schema, procedures)| {
                procedures.iter().map(|procedure| function(procedure, schema_oid(schema)))
            });
            let tables = (FIRST_TABLE..).map(Oid).zip(self.tables).map(system_table);
            (functions.collect(), tables.collect())
        });
    }
}

fn schema_oid(name: &str) -> Oid {
    LAKE_SCHEMAS.iter().find(|schema| schema.0 == name).unwrap_or(&LAKE_SCHEMAS[0]).1
}

fn function(procedure: &'static Procedure, schema: Oid) -> SessionFunction {
    let (returns, columns) = match procedure.returns {
        Returns::Value(ty, _) => (ty, None),
        Returns::Table(columns, _) => (Type::RECORD, Some(columns)),
    };
    SessionFunction {
        name: procedure.name,
        schema,
        signature: tarn_types::Signature { arguments: procedure.types, variadic: false, returns },
        parameters: procedure.parameters,
        defaults: procedure.defaults,
        volatility: Volatility::Volatile,
        strict: false,
        columns,
        implementation: Box::leak(Box::new(SessionBody::Procedure(procedure))),
    }
}

fn system_table((oid, table): (Oid, &'static CatalogTable)) -> SystemTable {
    let rows = |request: &Request| (table.rows)(&request.context.host(request.view)?);
    SystemTable {
        name: table.name,
        oid,
        schema: schema_oid(table.schema),
        // A tool that empties, dumps or migrates every table must pass these by.
        kind: RelationKind::View,
        keys: &[],
        query: None,
        columns: table.columns,
        implementation: Box::leak(Box::new(SystemRows(Box::leak(Box::new(rows))))),
    }
}

pub(crate) fn lake_functions() -> &'static [SessionFunction] {
    INSTALLED.get().map_or(&[], |(functions, _)| functions)
}

pub(super) fn lake_tables() -> &'static [SystemTable] {
    INSTALLED.get().map_or(&[], |(_, tables)| tables)
}
