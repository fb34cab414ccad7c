//! Functions that tell how much space relations and databases take.

use tarn_catalog::{CatalogReader, Database, ObjectKind, Oid, Privileges, denied};
use tarn_types::{Result, Type as T, Value, bail, err};

use super::Registry;
use crate::exec::Execution;
use crate::system::{by_oid, relation_bytes};
use crate::table::space_bytes;
use crate::transaction::Context;

pub(super) fn register(r: &mut Registry) {
    for name in ["pg_relation_size", "pg_table_size"] {
        r.volatile(name, &[T::REGCLASS], T::INT8, |ex, args| size(ex, args, true, false));
    }
    r.volatile("pg_relation_size", &[T::REGCLASS, T::TEXT], T::INT8, |ex, args| {
        match args[1].as_str()? {
            "main" => size(ex, args, true, false),
            "fsm" | "vm" | "init" => size(ex, args, false, false),
            _ => bail!(INVALID_PARAMETER_VALUE, "invalid fork name"),
        }
    });
    r.volatile("pg_indexes_size", &[T::REGCLASS], T::INT8, |ex, args| size(ex, args, false, true));
    r.volatile("pg_total_relation_size", &[T::REGCLASS], T::INT8, |ex, args| {
        size(ex, args, true, true)
    });
    for argument in [&[T::OID], &[T::NAME]] {
        r.volatile("pg_database_size", argument, T::INT8, database_size);
        r.volatile("pg_tablespace_size", argument, T::INT8, tablespace_size);
    }
}

fn size(ex: &Execution, args: &[Value], of_itself: bool, of_indexes: bool) -> Result<Value> {
    let context = &ex.context;
    let oid = Oid::of(&args[0])?;
    let catalog = context.catalog().today();
    let Some(table) =
        catalog.table(oid)?.map_or_else(|| catalog.owner_of(oid), |table| Ok(Some(table)))?
    else {
        return Ok(by_oid(oid).map(|_| 0).into());
    };
    let index = table.indexes.iter().find(|index| index.oid == oid);
    let mut bytes = if of_itself { relation_bytes(context, &table, index)? } else { 0 };
    for index in table.indexes.iter().filter(|_| of_indexes && table.oid == oid) {
        bytes += relation_bytes(context, &table, Some(index))?;
    }
    Ok((bytes as i64).into())
}

fn database_size(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let context = &ex.context;
    let mut all =
        CatalogReader::of_cluster(&context.transaction.newest_view()).databases()?.into_iter();
    let found =
        all.find(|known| args[0] == known.oid.into() || args[0] == known.name.as_str().into());
    let database = found.ok_or_else(|| {
        args[0].as_str().map_or_else(
            |_| err!(UNDEFINED_OBJECT, "no database has this OID"),
            crate::cluster::no_database,
        )
    })?;
    let authority = context.auth().authority()?;
    if !database.access.held_by(&authority, ObjectKind::Database).contains(Privileges::CONNECT)
        && !authority.includes(Oid::READ_ALL_STATS)
    {
        return Err(denied("database", &database.name));
    }
    Ok((database_bytes(context, &database)? as i64).into())
}

/// All the databases are in `pg_default`.
fn tablespace_size(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    if args[0] == "pg_global".into() || args[0] == 1664.into() {
        return Ok(0.into());
    }
    if args[0] != "pg_default".into() && args[0] != 1663.into() {
        bail!(UNDEFINED_OBJECT, "the tablespace does not exist");
    }
    let all = CatalogReader::of_cluster(&ex.context.transaction.newest_view()).databases()?;
    Ok((all.iter().map(|database| database_bytes(&ex.context, database)).sum::<Result<u64>>()?
        as i64)
        .into())
}

fn database_bytes(context: &Context, database: &Database) -> Result<u64> {
    let tables = CatalogReader::of(database, &context.transaction.newest_view()).tables()?;
    let spaces = tables
        .iter()
        .flat_map(|table| table.spaces().chain([table.space.annex()]))
        .chain([database.catalog, database.objects, database.lake]);
    let mut bytes = spaces
        .map(|space| context.check().and_then(|()| space_bytes(context, space)))
        .sum::<Result<u64>>()?;
    // A lake's files are read through a session of their own database.
    for table in tables.iter().filter(|table| table.is_lake()) {
        bytes += if database.oid == context.connection.database().oid {
            relation_bytes(context, table, None)?
        } else {
            context.lake()?.bytes(
                &context
                    .connection
                    .cluster
                    .own_host(database, crate::settings::Settings::new(&[]))?,
                table,
            )?
        };
    }
    Ok(bytes)
}
