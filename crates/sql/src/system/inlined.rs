//! The tables in which DuckLake's clients look for inline rows. There is one for each version of a
//! lake table, so unlike other system tables they are declared as they are met.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_catalog::{
    DUCKLAKE_SCHEMA, INLINED_TABLE_OIDS, Oid, RelationKind, SystemKey, SystemTable,
};
use tarn_types::{Result, Type, Value};

use crate::exec::{KeyValues, Request, SystemRows};
use crate::lake::{INLINED_PREFIX, InlinedTable};
use crate::transaction::Context;

/// Plans refer to a system table for good, so a declaration is never freed.
#[derive(Default)]
struct Declared {
    by_shape: HashMap<InlinedTable, &'static SystemTable>,
    /// In the order of their OIDs, each with its lake table.
    in_order: Vec<(&'static SystemTable, Oid)>,
}

static DECLARED: LazyLock<Mutex<Declared>> = LazyLock::new(Mutex::default);

pub fn inlined_table(context: &Context, name: &str) -> Result<Option<&'static SystemTable>> {
    let Ok(lake) = context.lake() else { return Ok(None) };
    Ok(lake.inlined_table(&context.newest_host()?, name)?.map(declare))
}

pub(super) fn by_oid(oid: Oid) -> Option<&'static SystemTable> {
    declared(oid).map(|(table, _)| table)
}

fn declared(oid: Oid) -> Option<(&'static SystemTable, Oid)> {
    let index = oid.0.checked_sub(INLINED_TABLE_OIDS.start)?;
    DECLARED.lock().in_order.get(index as usize).copied()
}

/// Lists the tables that a scan of the catalogs asks for.
pub(super) fn listed(request: &Request) -> Result<Vec<&'static SystemTable>> {
    let is_inlined =
        |name: &Value| name.as_str().is_ok_and(|name| name.starts_with(INLINED_PREFIX));
    let wanted = match (&request.key, request.oids(SystemKey::Object)?) {
        (_, Some(oids)) => oids.into_iter().filter_map(declared).map(|(_, of)| Some(of)).collect(),
        (Some((SystemKey::Name, KeyValues::Listed(names))), _) if !names.iter().any(is_inlined) => {
            BTreeSet::new()
        }
        _ => BTreeSet::from([None]),
    };
    let Ok(lake) = request.context.lake() else { return Ok(Vec::new()) };
    let mut shapes = Vec::new();
    for of in wanted {
        shapes.extend(lake.inlined_tables(&request.context.host(request.view)?, of)?);
    }
    let mut listed = Vec::new();
    for table in shapes.into_iter().map(declare) {
        if request.admits(table.oid, table.name, table.schema)? {
            listed.push(table);
        }
    }
    Ok(listed)
}

fn declare(shape: InlinedTable) -> &'static SystemTable {
    let Declared { by_shape, in_order } = &mut *DECLARED.lock();
    by_shape.entry(shape).or_insert_with_key(|shape| {
        let shape: &InlinedTable = Box::leak(Box::new(shape.clone()));
        let columns: Vec<(&str, Type)> =
            shape.columns.iter().map(|(name, ty)| (&**name, *ty)).collect();
        let rows = |request: &Request| {
            request.context.lake()?.inlined_rows(&request.context.host(request.view)?, shape)
        };
        let table = Box::leak(Box::new(SystemTable {
            name: &shape.name,
            oid: Oid(INLINED_TABLE_OIDS.start + in_order.len() as u32),
            schema: DUCKLAKE_SCHEMA,
            kind: RelationKind::View,
            keys: &[],
            query: None,
            columns: columns.leak(),
            implementation: Box::leak(Box::new(SystemRows(Box::leak(Box::new(rows))))),
        }));
        in_order.push((table, shape.of));
        table
    })
}
