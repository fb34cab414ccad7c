//! Functions that look things up in the catalog.

use crate::ddl::AVAILABLE_EXTENSIONS;
use crate::exec::{Request, TableBody};
use crate::system;
use tarn_catalog::Name;
use tarn_catalog::{Oid, TEMPORARY_ALIAS};
use tarn_types::Error;
use tarn_types::{Result, SqlState, Type as T, Value};

use super::Registry;
use crate::exec::Execution;
use crate::lake::Rows;

pub(super) fn register(r: &mut Registry) {
    r.stable("current_schema", &[], T::NAME, |ex, _| {
        let first = ex.context.catalog().search_path()?.first().copied();
        first.map_or(Ok(Value::Null), |schema| schema_name(ex, schema))
    });
    r.stable("current_schemas", &[T::BOOL], T::NAME_ARRAY, current_schemas);
    r.stable("pg_my_temp_schema", &[], T::OID, |ex, _| {
        Ok(ex.context.catalog().find_schema(TEMPORARY_ALIAS)?.unwrap_or(Oid(0)).into())
    });
    r.stable("to_regclass", &[T::TEXT], T::REGCLASS, |ex, args| find(ex, T::REGCLASS, &args[0]));
    r.stable("to_regnamespace", &[T::TEXT], T::REGNAMESPACE, |ex, args| {
        find(ex, T::REGNAMESPACE, &args[0])
    });
    r.stable("pg_table_is_visible", &[T::OID], T::BOOL, |ex, args| {
        Ok(ex.context.catalog().is_visible(Oid::of(&args[0])?)?.into())
    });
    r.stable("to_regrole", &[T::TEXT], T::REGROLE, |ex, args| find(ex, T::REGROLE, &args[0]));
    r.stable("to_regproc", &[T::TEXT], T::REGPROC, |ex, args| find(ex, T::REGPROC, &args[0]));
    r.stable("to_regprocedure", &[T::TEXT], T::REGPROCEDURE, |ex, args| {
        find(ex, T::REGPROCEDURE, &args[0])
    });
    r.stable("to_regoper", &[T::TEXT], T::REGOPER, |ex, args| find(ex, T::REGOPER, &args[0]));
    r.stable("to_regoperator", &[T::TEXT], T::REGOPERATOR, |ex, args| {
        find(ex, T::REGOPERATOR, &args[0])
    });
    r.stable("to_regcollation", &[T::TEXT], T::REGCOLLATION, |ex, args| {
        find(ex, T::REGCOLLATION, &args[0])
    });
    r.stable("pg_collation_is_visible", &[T::OID], T::BOOL, |ex, args| {
        let catalog = ex.context.catalog();
        let Some(collation) = catalog.collation_with(Oid::of(&args[0])?)? else {
            return Ok(Value::Null);
        };
        Ok(catalog
            .find_collation(&Name { schema: None, name: collation.name })?
            .is_some_and(|found| found.oid == collation.oid)
            .into())
    });
    r.stable("pg_type_is_visible", &[T::OID], T::BOOL, |ex, args| {
        let catalog = ex.context.catalog();
        let oid = Oid::of(&args[0])?;
        if T::from_oid(oid.0).is_some() {
            return Ok(true.into());
        }
        let found = catalog.element_or_type(oid)?;
        Ok(found.map(|ty| catalog.is_type_visible(&ty)).transpose()?.into())
    });
    r.stable("pg_is_other_temp_schema", &[T::OID], T::BOOL, |ex, args| {
        let catalog = ex.context.catalog();
        let oid = Oid::of(&args[0])?;
        Ok((catalog.schema_by_oid(oid)?.is_some_and(|schema| schema.is_temporary())
            && !catalog.is_own_temporary(oid)?)
        .into())
    });
    r.stable("pg_operator_is_visible", &[T::OID], T::BOOL, |ex, args| {
        let catalog = ex.context.catalog();
        let Some(stored) = catalog.function(Oid::of(&args[0])?)? else { return Ok(true.into()) };
        Ok((catalog.function_name(&stored)? == stored.name).into())
    });
    // These kinds of object are all in `pg_catalog`, which is on every search path.
    for name in ["pg_opclass_is_visible", "pg_opfamily_is_visible"] {
        r.stable(name, &[T::OID], T::BOOL, |_, _| Ok(true.into()));
    }
    // There are only the built-in tablespaces, which have no location of their own.
    r.stable("pg_tablespace_location", &[T::OID], T::TEXT, |_, _| Ok("".into()));
    let columns = &[("option_name", T::TEXT), ("option_value", T::TEXT)];
    r.table("pg_options_to_table", &[T::TEXT_ARRAY], columns, options);
    let columns = &[
        ("word", T::TEXT),
        ("catcode", T::CHAR),
        ("barelabel", T::BOOL),
        ("catdesc", T::TEXT),
        ("baredesc", T::TEXT),
    ];
    r.table("pg_get_keywords", &[], columns, keywords);
    let columns = &[("name", T::NAME), ("default_version", T::TEXT), ("comment", T::TEXT)];
    r.table("pg_available_extensions", &[], columns, |_, _| {
        Ok(Box::new(
            AVAILABLE_EXTENSIONS.iter().map(|known| {
                Ok(vec![known.name.into(), known.version.into(), known.comment.into()])
            }),
        ))
    });
    // In PostgreSQL these functions are what their views read.
    let views: [(_, _, TableBody); 5] = [
        ("pg_cursor", "pg_cursors", |ex, _| rows_of(ex, "pg_cursors")),
        ("pg_lock_status", "pg_locks", |ex, _| rows_of(ex, "pg_locks")),
        ("pg_prepared_statement", "pg_prepared_statements", |ex, _| {
            rows_of(ex, "pg_prepared_statements")
        }),
        ("pg_show_all_settings", "pg_settings", |ex, _| rows_of(ex, "pg_settings")),
        ("pg_timezone_names", "pg_timezone_names", |ex, _| rows_of(ex, "pg_timezone_names")),
    ];
    for (name, view, body) in views {
        r.table(
            name,
            &[],
            system::find(Oid::PG_CATALOG, view).map_or(&[], |table| table.columns),
            body,
        );
    }
    r.within(Oid::INFORMATION_SCHEMA, |r| {
        r.table(
            "_pg_expandarray",
            &[T::ANYARRAY],
            &[("x", T::ANYELEMENT), ("n", T::INT4)],
            expand_array,
        );
    });
}

fn options(_: &mut Execution, args: &[Value]) -> Result<Rows> {
    let row = |option: Value| {
        let text = option.as_str()?;
        let (name, value) =
            text.split_once('=').map_or((text, None), |pair| (pair.0, Some(pair.1)));
        Ok(vec![name.into(), value.into()])
    };
    Ok(Box::new(args[0].as_array()?.elements().to_vec().into_iter().map(row)))
}

fn keywords(_: &mut Execution, _: &[Value]) -> Result<Rows> {
    Ok(Box::new(tarn_bind::sql_keywords().into_iter().map(|keyword| {
        let (code, category) = keyword.category;
        let label = if keyword.is_bare_label { "can be bare label" } else { "requires AS" };
        Ok(vec![
            keyword.word.into(),
            u32::from(code).into(),
            keyword.is_bare_label.into(),
            category.into(),
            label.into(),
        ])
    })))
}

fn expand_array(_: &mut Execution, args: &[Value]) -> Result<Rows> {
    let elements = args[0].as_array()?.elements().to_vec();
    Ok(Box::new(
        elements
            .into_iter()
            .zip(1..)
            .map(|(element, number)| Ok(vec![element, Value::Int(number)])),
    ))
}

fn current_schemas(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let catalog = ex.context.catalog();
    let with_implicit = args[0].as_bool()?;
    let path = if with_implicit { catalog.full_search_path()? } else { catalog.search_path()? };
    path.into_iter().map(|schema| schema_name(ex, schema)).collect::<Result<_>>().map(Value::array)
}

fn schema_name(ex: &Execution, schema: Oid) -> Result<Value> {
    Ok(ex.context.catalog().schema_name(schema)?.as_deref().into())
}

/// Reads the text form of a `reg` type, giving null where it names nothing.
fn find(ex: &Execution, ty: T, name: &Value) -> Result<Value> {
    let absent = [
        SqlState::UNDEFINED_TABLE,
        SqlState::INVALID_SCHEMA_NAME,
        SqlState::INVALID_NAME,
        SqlState::UNDEFINED_OBJECT,
        SqlState::UNDEFINED_FUNCTION,
        SqlState::AMBIGUOUS_FUNCTION,
    ];
    match ty.parse(name.as_str()?, &*ex.context) {
        Err(error) if absent.contains(&error.code) => Ok(Value::Null),
        found => found,
    }
}

fn rows_of(ex: &Execution, view: &str) -> Result<Rows> {
    let table = system::find(Oid::PG_CATALOG, view)
        .ok_or_else(|| Error::internal("a system view is missing"))?;
    let request = Request {
        context: &ex.context,
        view: &ex.view,
        key: None,
        wanted: &vec![true; table.columns.len()],
    };
    Ok(Box::new(request.rows_of(table)?.into_iter().map(Ok)))
}
