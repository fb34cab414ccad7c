//! Reading the name of a built-in type as SQL writes it.

use super::Type;
use crate::ascii::{is_space, trim};
use crate::error::{Error, Result};
use crate::{bail, err};

impl Type {
    /// Reads a type as SQL writes it, such as `pg_catalog.int4` or `character varying(10)[]`.
    pub fn from_sql(text: &str) -> Result<Type> {
        type_with_arguments(text).map(|(ty, _)| ty)
    }
}

/// Reads a type as SQL writes it, and also returns the numbers that make its typmod.
pub(crate) fn type_with_arguments(text: &str) -> Result<(Type, Vec<i32>)> {
    let invalid = || err!(SYNTAX_ERROR, "invalid type name \"{text}\"");
    let (name, bounds) = text.split_at(text.find('[').unwrap_or(text.len()));
    let is_bound = |bound: &str| {
        let inside = trim(bound).strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        inside.is_some_and(|inside| trim(inside).bytes().all(|b| b.is_ascii_digit()))
    };
    let (name, arguments) = match name.split_once('(') {
        None => (name.to_owned(), Vec::new()),
        Some((before, rest)) => {
            let (list, after) = rest.split_once(')').ok_or_else(invalid)?;
            let arguments = list.split(',').map(|n| trim(n).parse().map_err(|_| invalid()));
            (format!("{before} {after}"), arguments.collect::<Result<Vec<i32>>>()?)
        }
    };
    let name = name.split(is_space).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if name.is_empty() || !trim(bounds).split_inclusive(']').all(is_bound) {
        return Err(invalid());
    }

    let identifier = |word: &str| match word.strip_prefix('"').and_then(|w| w.strip_suffix('"')) {
        Some(quoted) => quoted.to_owned(),
        None => word.to_ascii_lowercase(),
    };
    let ty = match name.split_once('.') {
        Some((schema, name)) if identifier(schema) == "pg_catalog" => {
            Type::from_name(&identifier(name))?
        }
        Some(_) => bail!(UNDEFINED_OBJECT, "type \"{name}\" does not exist"),
        None => match name.to_ascii_lowercase().as_str() {
            "boolean" => Type::BOOL,
            "smallint" => Type::INT2,
            "int" | "integer" => Type::INT4,
            "bigint" => Type::INT8,
            "real" => Type::FLOAT4,
            "float" if matches!(arguments[..], [..=24]) => Type::FLOAT4,
            "float" | "double precision" => Type::FLOAT8,
            "dec" | "decimal" => Type::NUMERIC,
            "char" | "character" | "nchar" => Type::BPCHAR,
            "char varying" | "character varying" => Type::VARCHAR,
            "bit varying" => Type::VARBIT,
            "time without time zone" => Type::TIME,
            "time with time zone" => Type::TIMETZ,
            "timestamp without time zone" => Type::TIMESTAMP,
            "timestamp with time zone" => Type::TIMESTAMPTZ,
            words if words.starts_with("interval ") => Type::INTERVAL,
            words if words.contains(' ') && !words.starts_with('"') => {
                return Err(Error::unsupported(format!("the type name \"{text}\"")));
            }
            _ => Type::from_name(&identifier(&name))?,
        },
    };
    let arguments = match ty {
        Type::FLOAT4 | Type::FLOAT8 => Vec::new(),
        Type::BIT if arguments.is_empty() && name.eq_ignore_ascii_case("bit") => vec![1],
        Type::BPCHAR if arguments.is_empty() && name != "bpchar" => vec![1],
        _ => arguments,
    };
    let ty = if bounds.is_empty() { Some(ty) } else { ty.array() };
    Ok((ty.ok_or_else(|| err!(UNDEFINED_OBJECT, "type \"{name}[]\" does not exist"))?, arguments))
}
