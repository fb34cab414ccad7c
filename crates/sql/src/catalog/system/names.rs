//! The text forms of `regclass` and its kin. As in PostgreSQL they use the newest catalog,
//! whatever the statement's snapshot.

use std::sync::Arc;

use tarn_types::{Result, Type, bail, quote_identifier};

use super::Routine;
use crate::catalog::{Catalog, Name, Oid, Table, no_relation};
use crate::settings::split_identifiers;

pub fn object_name(catalog: Catalog, ty: Type, oid: Oid) -> Result<Option<String>> {
    let quoted = |name: &str| quote_identifier(name).into_owned();
    match ty {
        Type::REGNAMESPACE => return Ok(catalog.schema_name(oid)?.as_deref().map(quoted)),
        Type::REGROLE => return Ok(catalog.0.roles()?.get(oid).map(|role| quoted(&role.name))),
        Type::REGPROC | Type::REGPROCEDURE => {
            let Some(Routine { function, .. }) = Routine::find(catalog, oid)? else {
                return Ok(None);
            };
            let arguments = &function.signature()[function.name.len()..];
            return Ok(Some(
                catalog.function_name(&function)?
                    + if ty == Type::REGPROC { "" } else { arguments },
            ));
        }
        _ => {}
    }
    let Some((schema, name)) = locate(catalog, oid)? else { return Ok(None) };
    let quoted = quote_identifier(&name);
    Ok(Some(match catalog.schema_name(schema)? {
        Some(schema) if !is_found_as(catalog, oid, &name) => {
            format!("{}.{quoted}", quote_identifier(&schema))
        }
        _ => quoted.into_owned(),
    }))
}

pub fn object_oid(catalog: Catalog, ty: Type, text: &str) -> Result<Oid> {
    if matches!(ty, Type::REGPROC | Type::REGPROCEDURE) {
        return function_oid(catalog, text, ty == Type::REGPROCEDURE);
    }
    if matches!(ty, Type::REGNAMESPACE | Type::REGROLE) {
        let parts = split_identifiers(text, '.').unwrap_or_default();
        let [name] = &parts[..] else { bail!(INVALID_NAME, "invalid name syntax") };
        return if ty == Type::REGROLE {
            Ok(catalog.0.roles()?.named(name)?.oid)
        } else {
            catalog.schema(name)
        };
    }
    let name = relation_name(catalog, text)?;
    Ok(catalog.find(&name)?.ok_or_else(|| no_relation(&name))?.oid())
}

fn function_oid(catalog: Catalog, text: &str, has_arguments: bool) -> Result<Oid> {
    let (name, types) = match text.trim_end().strip_suffix(')').and_then(|it| it.split_once('(')) {
        _ if !has_arguments => (text, None),
        Some((name, list)) => {
            let types = list.split(',').filter(|it| !it.trim().is_empty()).map(Type::from_sql);
            (name, Some(types.collect::<Result<Vec<_>>>()?))
        }
        None => bail!(INVALID_TEXT_REPRESENTATION, "expected a left parenthesis"),
    };
    let name = relation_name(catalog, name)?;
    let (schemas, of_users) = (catalog.schemas_for(&name)?, catalog.functions(&name)?);
    let built_in = Routine::built_in().iter().map(|it| &it.function);
    let mut found = (built_in.chain(of_users.iter().map(|it| &**it)))
        .filter(|it| it.name == name.name && schemas.contains(&it.schema))
        .filter(|it| types.as_ref().is_none_or(|types| *types == it.parameter_types));
    match (found.next(), found.next()) {
        (None, _) => bail!(UNDEFINED_FUNCTION, "function \"{text}\" does not exist"),
        (Some(_), Some(_)) if !has_arguments => {
            bail!(AMBIGUOUS_FUNCTION, "more than one function named \"{text}\"")
        }
        (Some(function), _) => Ok(function.oid),
    }
}

/// Reads a name that is given as text.
pub fn relation_name(catalog: Catalog, text: &str) -> Result<Name> {
    let parts = split_identifiers(text, '.').unwrap_or_default();
    let (schema_name, name) = match &parts[..] {
        [] => bail!(INVALID_NAME, "invalid name syntax"),
        [name] => (None, name),
        [schema, name] => (Some(schema), name),
        [database, schema, name] if *database == catalog.0.connection.database.name => {
            (Some(schema), name)
        }
        [_, _, _] => {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cross-database references are not implemented: \"{}\"",
                parts.join(".")
            )
        }
        _ => bail!(
            SYNTAX_ERROR,
            "improper relation name (too many dotted names): {}",
            parts.join(".")
        ),
    };
    Ok(Name { schema: schema_name.cloned(), name: name.clone() })
}

/// Returns whether a relation can be named without its schema, or `None` if there is no such one.
pub fn is_visible(catalog: Catalog, relation: Oid) -> Result<Option<bool>> {
    Ok(locate(catalog, relation)?.map(|(_, name)| is_found_as(catalog, relation, &name)))
}

/// A name that is refused as one of PostgreSQL's catalogs hides the relation too.
fn is_found_as(catalog: Catalog, relation: Oid, name: &str) -> bool {
    let found = catalog.find(&Name { schema: None, name: name.to_owned() });
    matches!(found, Ok(Some(found)) if found.oid() == relation)
}

/// Returns the schema and the name of a relation.
fn locate(catalog: Catalog, oid: Oid) -> Result<Option<(Oid, String)>> {
    if let Some(table) = super::by_oid(oid) {
        return Ok(Some((table.schema, table.name.to_owned())));
    }
    if let Some(table) = catalog.table(oid)? {
        return Ok(Some((table.schema, table.name.clone())));
    }
    let index_of = |table: Arc<Table>| {
        Some((table.schema, table.indexes[table.index_position(oid)?].name.clone()))
    };
    Ok(catalog.owner_of(oid)?.and_then(index_of))
}
