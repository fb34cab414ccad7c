//! The system tables that no code of their own fills.
//!
//! `declared.txt` gives each one's schema, name, OID, kind and columns. `views.sql` has a query over
//! other system tables for some. The rest are empty: Tarn has nothing of their kind.

use std::sync::LazyLock;

use foldhash::HashMap;
use tarn_catalog::{Oid, RelationKind, SystemTable};
use tarn_types::Type;

use crate::exec::SystemRows;

pub(super) fn tables() -> &'static [SystemTable] {
    static ALL: LazyLock<Vec<SystemTable>> = LazyLock::new(|| {
        let views = include_str!("views.sql").split("CREATE VIEW ").skip(1);
        let queries: HashMap<_, _> =
            views.filter_map(|view| view.split_once(';')?.0.split_once(" AS")).collect();
        include_str!("declared.txt")
            .split("\n\n")
            .filter_map(|entry| declare(entry, &queries))
            .collect()
    });
    &ALL
}

/// A test compares the results with PostgreSQL's, and so finds an entry that cannot be read.
fn declare(entry: &'static str, queries: &HashMap<&str, &'static str>) -> Option<SystemTable> {
    let mut words = entry.split_whitespace();
    let (schema, name) = words.next()?.split_once('.')?;
    let oid = Oid(words.next()?.parse().ok()?);
    let kind = if words.next()? == "table" { RelationKind::Table } else { RelationKind::View };
    let column = |word: &'static str| {
        let (name, ty) = word.split_once(':')?;
        Some((name, Type::all().find(|known| known.name() == ty)?))
    };
    Some(SystemTable {
        name,
        oid,
        schema: if schema == "pg_catalog" { Oid::PG_CATALOG } else { Oid::INFORMATION_SCHEMA },
        kind,
        columns: words.map(column).collect::<Option<Vec<_>>>()?.leak(),
        keys: &[],
        query: queries.get(name).copied(),
        implementation: &SystemRows(&|_| Ok(Vec::new())),
    })
}
