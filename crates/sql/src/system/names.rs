//! The text forms of `regclass` and its kin. As in PostgreSQL they use the newest catalog,
//! whatever the statement's snapshot.

use tarn_catalog::{Catalog, Oid, no_relation, split_identifiers};
use tarn_types::{Result, Type, bail, quote_identifier};

use super::Routine;

pub fn object_name(catalog: Catalog, ty: Type, oid: Oid) -> Result<Option<String>> {
    let quoted = |name: &str| quote_identifier(name).into_owned();
    match ty {
        Type::REGNAMESPACE => return Ok(catalog.schema_name(oid)?.as_deref().map(quoted)),
        Type::REGCOLLATION => return catalog.collation_name(oid),
        Type::REGROLE => {
            return Ok(catalog.auth().roles()?.get(oid).map(|role| quoted(&role.name)));
        }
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
    catalog.relation_name(oid)
}

pub fn object_oid(catalog: Catalog, ty: Type, text: &str) -> Result<Oid> {
    if matches!(ty, Type::REGPROC | Type::REGPROCEDURE) {
        return function_oid(catalog, text, ty == Type::REGPROCEDURE);
    }
    if matches!(ty, Type::REGNAMESPACE | Type::REGROLE) {
        let parts = split_identifiers(text, '.').unwrap_or_default();
        let [name] = &parts[..] else { bail!(INVALID_NAME, "invalid name syntax") };
        return if ty == Type::REGROLE {
            Ok(catalog.auth().roles()?.named(name)?.oid)
        } else {
            catalog.schema(name)
        };
    }
    let name = catalog.parse_name(text)?;
    if ty == Type::REGCOLLATION {
        return Ok(catalog.collation(&name)?.oid);
    }
    Ok(catalog.find(&name)?.ok_or_else(|| no_relation(&name))?.oid())
}

fn function_oid(catalog: Catalog, text: &str, has_arguments: bool) -> Result<Oid> {
    let (name, types) =
        match text.trim_end().strip_suffix(')').and_then(|suffix| suffix.split_once('(')) {
            _ if !has_arguments => (text, None),
            Some((name, list)) => {
                let types =
                    list.split(',').filter(|part| !part.trim().is_empty()).map(Type::from_sql);
                (name, Some(types.collect::<Result<Vec<_>>>()?))
            }
            None => bail!(INVALID_TEXT_REPRESENTATION, "expected a left parenthesis"),
        };
    let name = catalog.parse_name(name)?;
    let schemas = catalog.schemas_for(&name)?;
    let of_users = catalog.functions(&name)?;
    let built_in = Routine::built_in().iter().map(|routine| &routine.function);
    let mut found = (built_in.chain(of_users.iter().map(|function| &**function)))
        .filter(|function| function.name == name.name && schemas.contains(&function.schema))
        .filter(|function| types.as_ref().is_none_or(|types| *types == function.parameter_types));
    match (found.next(), found.next()) {
        (None, _) => bail!(UNDEFINED_FUNCTION, "function \"{text}\" does not exist"),
        (Some(_), Some(_)) if !has_arguments => {
            bail!(AMBIGUOUS_FUNCTION, "more than one function named \"{text}\"")
        }
        (Some(function), _) => Ok(function.oid),
    }
}
