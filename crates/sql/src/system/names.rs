//! The text forms of `regclass` and its kin. As in PostgreSQL they use the newest catalog,
//! whatever the statement's snapshot.

use tarn_catalog::{Catalog, Function, Name, Oid, no_relation, no_type, split_identifiers};
use tarn_types::{Result, Type, bail, quote_identifier};

use super::Routine;
use super::operators::OPERATORS;
use super::text_search::{dictionary_name, dictionary_oid};

pub fn object_name(catalog: Catalog, ty: Type, oid: Oid) -> Result<Option<String>> {
    let quoted = |name: &str| quote_identifier(name).into_owned();
    match ty {
        Type::REGNAMESPACE => return Ok(catalog.schema_name(oid)?.as_deref().map(quoted)),
        Type::REGTYPE => return catalog.type_name(oid),
        Type::REGCOLLATION => return catalog.collation_name(oid),
        Type::REGDICTIONARY => return dictionary_name(catalog, oid),
        Type::REGOPER | Type::REGOPERATOR => {
            let has_operands = ty == Type::REGOPERATOR;
            return match catalog.function(oid)?.filter(Function::is_operator) {
                Some(operator) => stored_operator_name(catalog, &operator, has_operands).map(Some),
                None => Ok(operator_name(oid, has_operands)),
            };
        }
        Type::REGROLE => {
            return Ok(catalog.auth().roles()?.get(oid).map(|role| quoted(&role.name)));
        }
        Type::REGPROC | Type::REGPROCEDURE => {
            let Some(Routine { function, .. }) = Routine::find(catalog, oid)? else {
                return Ok(None);
            };
            let arguments = &catalog.parameter_list(&function)?;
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
    if matches!(ty, Type::REGOPER | Type::REGOPERATOR) {
        return operator_oid(catalog, text, ty == Type::REGOPERATOR);
    }
    if ty == Type::REGTYPE {
        return user_type_oid(catalog, text);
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
    if ty == Type::REGDICTIONARY {
        return dictionary_oid(catalog, text);
    }
    let name = catalog.parse_name(text)?;
    if ty == Type::REGCOLLATION {
        return Ok(catalog.collation(&name)?.oid);
    }
    Ok(catalog.find(&name)?.ok_or_else(|| no_relation(&name))?.oid())
}

fn user_type_oid(catalog: Catalog, text: &str) -> Result<Oid> {
    let element = text.trim_end().strip_suffix("[]");
    let name = catalog.parse_name(element.unwrap_or(text))?;
    match catalog.find_type(&name)? {
        Some(found) if element.is_none() => Ok(found.oid),
        Some(found) => Ok(found.oid.array_type()),
        None => {
            Ok(catalog.find_element_type(&name)?.ok_or_else(|| no_type(&name))?.oid.array_type())
        }
    }
}

fn function_oid(catalog: Catalog, text: &str, has_arguments: bool) -> Result<Oid> {
    let (name, types) = split_signature(catalog, text, has_arguments)?;
    let name = catalog.parse_name(name)?;
    let schemas = catalog.schemas_for(&name)?;
    let of_users = catalog.functions(&name)?;
    let built_in = Routine::built_in().iter().map(|routine| &routine.function);
    let mut found = (built_in.chain(of_users.iter().map(|function| &**function)))
        .filter(|function| function.name == name.name && schemas.contains(&function.schema))
        .filter(|function| types.as_ref().is_none_or(|types| *types == function.parameter_oids()));
    match (found.next(), found.next()) {
        (None, _) => bail!(UNDEFINED_FUNCTION, "function \"{text}\" does not exist"),
        (Some(_), Some(_)) if !has_arguments => {
            bail!(AMBIGUOUS_FUNCTION, "more than one function named \"{text}\"")
        }
        (Some(function), _) => Ok(function.oid),
    }
}

fn stored_operator_name(
    catalog: Catalog,
    operator: &Function,
    has_operands: bool,
) -> Result<String> {
    let name = catalog.function_name(operator)?;
    let name =
        name.strip_prefix("OPERATOR(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(&name);
    let operands = catalog.parameter_list(operator)?;
    Ok(match operator.parameter_types.len() {
        _ if !has_operands => name.to_owned(),
        1 => format!("{name}(NONE,{}", &operands[1..]),
        _ => format!("{name}{operands}"),
    })
}

fn operator_name(oid: Oid, has_operands: bool) -> Option<String> {
    let (_, operator) = OPERATORS.iter().find(|(own, _)| *own == oid.0)?;
    let name = operator.name;
    let is_overloaded = OPERATORS.iter().any(|(own, other)| *own != oid.0 && other.name == name);
    Some(match operator.signature.arguments {
        [left, right] if has_operands => format!("{name}({left},{right})"),
        [right] if has_operands => format!("{name}(NONE,{right})"),
        _ if is_overloaded => format!("pg_catalog.{name}"),
        _ => name.to_owned(),
    })
}

fn operator_oid(catalog: Catalog, text: &str, has_operands: bool) -> Result<Oid> {
    let (name, types) = split_signature(catalog, text, has_operands)?;
    let name = match name.trim().rsplit_once('.') {
        Some((schema, symbol)) => {
            Name { schema: Some(catalog.parse_name(schema)?.name), name: symbol.to_owned() }
        }
        None => Name { schema: None, name: name.trim().to_owned() },
    };
    let is_built_in = name.schema.as_ref().is_none_or(|schema| schema == "pg_catalog");
    let built_in =
        OPERATORS.iter().filter(|(_, operator)| is_built_in && operator.name == name.name);
    let built_in = built_in.map(|(oid, operator)| {
        (Oid(*oid), operator.signature.arguments.iter().map(|ty| Oid(ty.oid())).collect())
    });
    let stored = catalog.functions(&name)?;
    let stored = stored.iter().filter(|function| function.is_operator());
    let mut found = built_in
        .chain(stored.map(|operator| (operator.oid, operator.parameter_oids())))
        .filter(|(_, operands)| types.as_ref().is_none_or(|types| types == operands));
    match (found.next(), found.next()) {
        (None, _) => bail!(UNDEFINED_FUNCTION, "operator does not exist: {text}"),
        (Some(_), Some(_)) if !has_operands => {
            bail!(AMBIGUOUS_FUNCTION, "more than one operator named {text}")
        }
        (Some((oid, _)), _) => Ok(oid),
    }
}

/// Splits `name(type, ..)`. `NONE` stands for the operand that a prefix operator lacks.
fn split_signature<'a>(
    catalog: Catalog,
    text: &'a str,
    has_types: bool,
) -> Result<(&'a str, Option<Vec<Oid>>)> {
    let oid = |part| {
        Type::from_sql(part)
            .map(|ty| Oid(ty.oid()))
            .or_else(|error| user_type_oid(catalog, part).map_err(|_| error))
    };
    match text.trim_end().strip_suffix(')').and_then(|suffix| suffix.split_once('(')) {
        _ if !has_types => Ok((text, None)),
        Some((name, list)) => {
            let parts = list.split(',').map(str::trim);
            let types = parts.filter(|part| !part.is_empty() && !part.eq_ignore_ascii_case("none"));
            Ok((name, Some(types.map(oid).collect::<Result<_>>()?)))
        }
        None => bail!(INVALID_TEXT_REPRESENTATION, "expected a left parenthesis"),
    }
}
