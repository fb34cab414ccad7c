//! Users' types and nested types in the lake's catalog.
//!
//! The catalog outlives the types of the SQL catalog, and is read without it. So a record has a
//! built-in type in place of a user's, and describes each part of a nested type.

use tarn_batch::{SqlType, vector};
use tarn_catalog::{Attribute, IntoSql, Oid, Relation};
use tarn_mvcc::Feature;
use tarn_sql::lake::Host;
use tarn_types::{Field, Neutral, Result, SqlState, Type, Value, err};

use super::records::{ColumnId, ColumnVersion, Enumeration};
use crate::parquet::lake_type::{LakeType, UNREADABLE};
use crate::parquet::layout::Layout;

/// Keeps the builds that would misread a table's types from opening the folder.
pub fn require_feature(host: &Host, table: &Relation) -> Result<()> {
    let is_opaque = |column: &Attribute| {
        vector::data_type(SqlType { ty: column.ty, typmod: column.typmod }).is_none()
    };
    let mut declared = table.lake.iter().flat_map(|spec| spec.types.values());
    if table.live_columns().any(|(_, column)| is_opaque(column))
        || declared.any(|ty| ty == UNREADABLE)
    {
        host.engine().require_feature(Feature::LAKE_TYPES).sql()?;
    }
    Ok(())
}

/// Refuses a nested column that DuckDB would misread.
pub fn validate(layout: &Layout, initial_default: &Value) -> Result<()> {
    let name = &layout.column.name;
    if layout.column.lake.is_nested() && !initial_default.is_null() {
        return Err(err!(
            FEATURE_NOT_SUPPORTED,
            "cannot add the nested column \"{name}\" with a default"
        )
        .with_detail("DuckLake can only give nulls to the rows that are older than such a column.")
        .with_hint("Add the column, then SET DEFAULT and UPDATE."));
    }
    let mut names = std::collections::BTreeSet::new();
    for part in &layout.parts {
        if !names.insert(part.column.name.to_ascii_lowercase()) {
            let message = format!("the members of \"{name}\" have names that differ only in case");
            return Err(tarn_types::Error::new(SqlState::DUPLICATE_COLUMN, message)
                .with_detail("DuckDB could not tell them apart."));
        }
        validate(part, &Value::Null)?;
    }
    Ok(())
}

/// Describes a nullable column.
pub fn version(layout: &Layout, initial_default: &Value) -> Result<ColumnVersion> {
    let column = &layout.column;
    let ty = column.sql.ty;
    let sql = match ty {
        _ if ty.is_built_in() => column.sql,
        _ if ty.is_enum() => SqlType::plain(Type::TEXT),
        _ if ty.is_composite() => SqlType::plain(Type::RECORD),
        Type::HSTORE => SqlType::plain(Type::JSONB),
        _ => SqlType::plain(Type::RECORD_ARRAY),
    };
    let initial_default = Some(initial_default).filter(|value| !value.is_null());
    let enumeration = ty.is_enum().then(|| Enumeration {
        oid: Oid(ty.oid()),
        initial_default: initial_default.and_then(|value| value.as_int().ok()),
    });
    Ok(ColumnVersion {
        id: ColumnId::of(column),
        name: column.name.clone(),
        lake: if column.lake.is_nested() { LakeType::Nested(sql) } else { column.lake },
        sql,
        initial_default: initial_default.map(|value| ty.to_text(value, &Neutral)).transpose()?,
        is_nullable: true,
        order: None,
        parts: layout
            .parts
            .iter()
            .map(|part| version(part, &Value::Null))
            .collect::<Result<_>>()?,
        enumeration,
    })
}

/// Finds the type with an OID, unless it has been dropped.
pub type FindType<'a> = &'a dyn Fn(Oid) -> Result<Option<Type>>;

/// Returns the type as which an old lake snapshot's column is read. A struct is a `record` with the
/// fields of its time, and the labels of an enum that has been dropped are text.
pub fn past_type(column: &ColumnVersion, find: FindType) -> Result<SqlType> {
    Ok(match (column.sql.ty, &column.parts[..]) {
        _ if let Some(enumeration) = &column.enumeration => {
            find(enumeration.oid)?.map_or(column.sql, SqlType::plain)
        }
        (Type::RECORD_ARRAY, [element]) => {
            let element = past_type(element, find)?;
            SqlType { ty: element.ty.array().unwrap_or(Type::RECORD_ARRAY), ..element }
        }
        (Type::RECORD, parts) => {
            let field = |part: &ColumnVersion| {
                past_type(part, find).map(|sql| (Field::new(&part.name, sql.ty), sql.typmod))
            };
            SqlType::plain(Type::define_anonymous(
                parts.iter().map(field).collect::<Result<Vec<_>>>()?,
            )?)
        }
        (Type::JSONB, [_, _]) => SqlType::plain(Type::HSTORE),
        _ => column.sql,
    })
}

/// Returns a column's initial default as a value of its [`past_type`].
pub fn past_default(column: &ColumnVersion, ty: Type) -> Result<Option<Value>> {
    match &column.enumeration {
        Some(enumeration) if ty.is_enum() => Ok(enumeration.initial_default.map(Value::Int)),
        _ => column.initial_default.as_ref().map(|text| ty.parse(text, &Neutral)).transpose(),
    }
}
