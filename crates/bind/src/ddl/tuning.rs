//! Reading the clauses that only tune PostgreSQL's pages, its planner and its autovacuum.

use pg_query::Node;
use tarn_catalog::StorageParameters;
use tarn_types::{Error, Result, Type, bail};

use crate::command::ParameterChanges;
use crate::parse::{option_text, options, refuse};

const PARAMETERS: [&str; 11] = [
    "deduplicate_items",
    "fillfactor",
    "log_autovacuum_min_duration",
    "n_distinct",
    "n_distinct_inherited",
    "parallel_workers",
    "toast_tuple_target",
    "user_catalog_table",
    "vacuum_index_cleanup",
    "vacuum_max_eager_freeze_failure_rate",
    "vacuum_truncate",
];

/// Reads the parameters of an index.
pub(super) fn storage_parameters(given: &[Node], tablespace: &str) -> Result<StorageParameters> {
    let parameters = table_parameters(given, tablespace)?;
    refuse_toast(parameters.0.iter().map(|(name, _)| name))?;
    Ok(parameters)
}

pub(super) fn table_parameters(given: &[Node], tablespace: &str) -> Result<StorageParameters> {
    check_tablespace(tablespace)?;
    let mut parameters = StorageParameters::default();
    parameters.change(&parameter_changes(given, true)?);
    Ok(parameters)
}

/// Only a table has parameters for its wide values.
pub fn refuse_toast<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    if names.any(|name| name.starts_with(StorageParameters::TOAST)) {
        bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter namespace \"toast\"");
    }
    Ok(())
}

pub(super) fn check_tablespace(name: &str) -> Result<()> {
    refuse([(!matches!(name, "" | "pg_default"), "a tablespace")])
}

/// Reads the list after SET, or else after RESET.
pub(super) fn parameter_changes(given: &[Node], sets: bool) -> Result<ParameterChanges> {
    let mut changes = ParameterChanges::new();
    for option in options(given) {
        let (name, option) = option?;
        let value = if option.arg.is_some() { option_text(option)? } else { "true".into() };
        let prefix = match &*option.defnamespace {
            "" => "",
            "toast" => StorageParameters::TOAST,
            other => bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter namespace \"{other}\""),
        };
        match name {
            "oids" if matches!(&*value, "false" | "off" | "0") => continue,
            "fillfactor" | "parallel_workers" | "toast_tuple_target" if !prefix.is_empty() => {
                bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{name}\"")
            }
            "fillfactor" if sets && !matches!(value.parse::<u8>(), Ok(10..=100)) => {
                bail!(INVALID_PARAMETER_VALUE, "option \"fillfactor\" must be between 10 and 100")
            }
            "autosummarize"
            | "buffering"
            | "fastupdate"
            | "gin_pending_list_limit"
            | "pages_per_range" => {}
            _ if PARAMETERS.contains(&name) || name.starts_with("autovacuum_") => {}
            _ => return Err(Error::unsupported(format_args!("the storage parameter \"{name}\""))),
        }
        let is_word = ["true", "false", "on", "off", "auto", "yes", "no", "t", "f"]
            .contains(&&*value.to_lowercase());
        if !is_word && value.parse::<f64>().is_err() {
            bail!(INVALID_PARAMETER_VALUE, "invalid value for option \"{name}\": {value}");
        }
        changes.push((format!("{prefix}{name}"), sets.then_some(value)));
    }
    Ok(changes)
}

pub(super) fn storage(name: &str) -> Result<Option<char>> {
    Ok(Some(match &*name.to_lowercase() {
        "" | "default" => return Ok(None),
        "plain" => 'p',
        "external" => 'e',
        "extended" => 'x',
        "main" => 'm',
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid storage type \"{name}\""),
    }))
}

pub(super) fn compression(name: &str) -> Result<Option<char>> {
    match name {
        "" | "default" => Ok(None),
        "pglz" | "lz4" => Ok(name.chars().next()),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid compression method \"{name}\""),
    }
}

/// Only a value of varying size can be stored apart or compressed.
pub fn check_tuning(ty: Type, tuning: &tarn_catalog::ColumnTuning) -> Result<()> {
    if ty.size() != -1
        && (tuning.compression.is_some() || tuning.storage.is_some_and(|kind| kind != 'p'))
    {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "column data type {ty} can only have storage PLAIN, uncompressed"
        );
    }
    Ok(())
}
