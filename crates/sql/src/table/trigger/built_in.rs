//! The trigger functions of `pg_catalog`.

use tarn_catalog::Oid;
use tarn_plan::is_identical;
use tarn_types::{Error, Result, Type, Value, bail, config_named, err, tsvector_of};

use crate::exec::TriggerCall;
use crate::transaction::Context;

/// A function is also given the positions of the columns that an UPDATE assigns to.
pub(crate) type TriggerBody = fn(&Context, &TriggerCall, &[usize]) -> Result<Option<Vec<Value>>>;

pub(crate) static BUILT_IN_TRIGGERS: [(&str, TriggerBody); 3] = [
    ("suppress_redundant_updates_trigger", suppress_redundant_update),
    ("tsvector_update_trigger", |context, call, assigned| {
        update_tsvector(context, call, assigned, named_config)
    }),
    ("tsvector_update_trigger_column", |context, call, assigned| {
        update_tsvector(context, call, assigned, config_in_column)
    }),
];

fn suppress_redundant_update(
    _: &Context,
    call: &TriggerCall,
    _: &[usize],
) -> Result<Option<Vec<Value>>> {
    let demand = match (call.operation, call.when, call.old.zip(call.new)) {
        ("UPDATE", "BEFORE", Some((old, new))) => {
            // The new row's generated columns are not computed yet, and follow from the others.
            let mut columns = call.relation.live_columns();
            let is_same = columns
                .all(|(at, column)| column.is_generated() || is_identical(&old[at], &new[at]));
            return Ok((!is_same).then(|| new.to_vec()));
        }
        ("UPDATE", "BEFORE", None) => "for each row",
        ("UPDATE", ..) => "before update",
        _ => "on update",
    };
    bail!(TRIGGER_PROTOCOL_VIOLATED, "suppress_redundant_updates_trigger: must be called {demand}")
}

/// The arguments name the `tsvector` column, the configuration, and the columns of text.
fn update_tsvector(
    context: &Context,
    call: &TriggerCall,
    assigned: &[usize],
    config: fn(&TriggerCall, &[Value], &str) -> Result<u32>,
) -> Result<Option<Vec<Value>>> {
    const USAGE: &str = "arguments must be tsvector_field, ts_config, text_field1, ...)";
    let misuse = |what: &str| Error::internal(format!("tsvector_update_trigger: {what}"));
    let (Some(new), "BEFORE") = (call.new, call.when) else {
        return Err(misuse("must be fired BEFORE INSERT or UPDATE, for each row"));
    };
    let [target, config_name, sources @ ..] = call.arguments else { return Err(misuse(USAGE)) };
    if sources.is_empty() {
        return Err(misuse(USAGE));
    }
    let position = column(call, "tsvector column", target, &[Type::TSVECTOR], "tsvector")?;
    let config = config(call, new, config_name)?;
    let mut texts = Vec::new();
    let mut is_needed = call.old.is_none();
    for name in sources {
        let source = column(call, "column", name, &[Type::TEXT, Type::VARCHAR], "a character")?;
        is_needed |= assigned.contains(&source);
        texts.extend((!new[source].is_null()).then(|| new[source].as_str()).transpose()?);
    }
    let mut row = new.to_vec();
    if is_needed {
        row[position] = tsvector_of(config, &texts, context)?;
    }
    Ok(Some(row))
}

fn named_config(_: &TriggerCall, _: &[Value], name: &str) -> Result<u32> {
    if !name.contains('.') {
        bail!(
            INVALID_PARAMETER_VALUE,
            "text search configuration name \"{name}\" must be schema-qualified"
        );
    }
    Ok(config_named(name)?.oid())
}

fn config_in_column(call: &TriggerCall, row: &[Value], name: &str) -> Result<u32> {
    match &row[column(call, "configuration column", name, &[Type::REGCONFIG], "regconfig")?] {
        Value::Null => {
            bail!(NULL_VALUE_NOT_ALLOWED, "configuration column \"{name}\" must not be null")
        }
        config => Ok(Oid::of(config)?.0),
    }
}

/// Finds a column that must have one of some types.
fn column(call: &TriggerCall, noun: &str, name: &str, types: &[Type], kind: &str) -> Result<usize> {
    let missing = || err!(UNDEFINED_COLUMN, "{noun} \"{name}\" does not exist");
    let position = call.relation.find_column(name).ok_or_else(missing)?;
    if !types.contains(&call.relation.columns[position].ty) {
        bail!(DATATYPE_MISMATCH, "column \"{name}\" is not of {kind} type");
    }
    Ok(position)
}
