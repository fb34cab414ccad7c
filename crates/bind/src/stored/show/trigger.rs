//! The text that would define a trigger, as PostgreSQL words it.

use tarn_catalog::{Relation, Timing, Trigger, TriggerEvent, TriggerFunction};
use tarn_types::{Result, quote_identifier};

use super::{Style, show_condition};
use crate::env::BinderEnv;

pub fn trigger_text(
    env: &dyn BinderEnv,
    table: &Relation,
    trigger: &Trigger,
    style: Style,
) -> Result<String> {
    let catalog = env.catalog();
    let constraint = table.constraint_of_trigger(trigger.oid);
    let columns = trigger.columns.iter().map(|&at| quote_identifier(&table.columns[at].name));
    let columns = columns.collect::<Vec<_>>().join(", ");
    let events = trigger.events.iter().map(|event| match event {
        TriggerEvent::Update if !columns.is_empty() => format!("UPDATE OF {columns}"),
        _ => event.keyword().to_owned(),
    });
    let mut text = format!(
        "CREATE {}TRIGGER {} {} {} ON {} ",
        if constraint.is_some() { "CONSTRAINT " } else { "" },
        quote_identifier(&trigger.name),
        trigger.timing.keywords(),
        events.collect::<Vec<_>>().join(" OR "),
        match style {
            Style::Exact => catalog.qualified_name(table)?,
            Style::Pretty => catalog.relation_name(table.oid)?.unwrap_or_default(),
        },
    );
    if let Some(referenced) = trigger.referenced {
        text += &format!("FROM {} ", catalog.relation_name(referenced)?.unwrap_or_default());
    }
    text += match constraint.map(|constraint| constraint.timing) {
        None => "",
        Some(Timing::NotDeferrable) => "NOT DEFERRABLE INITIALLY IMMEDIATE ",
        Some(Timing::InitiallyImmediate) => "DEFERRABLE INITIALLY IMMEDIATE ",
        Some(Timing::InitiallyDeferred) => "DEFERRABLE INITIALLY DEFERRED ",
    };
    if trigger.old_table.is_some() || trigger.new_table.is_some() {
        text += "REFERENCING ";
    }
    for (keyword, name) in [("OLD", &trigger.old_table), ("NEW", &trigger.new_table)] {
        text.extend(
            name.iter().map(|name| format!("{keyword} TABLE AS {} ", quote_identifier(name))),
        );
    }
    text += if trigger.is_per_row { "FOR EACH ROW " } else { "FOR EACH STATEMENT " };
    if let Some(condition) = &trigger.condition {
        text += &format!("WHEN ({}) ", show_condition(env, table, condition, style)?);
    }
    Ok(text + &trigger_call_text(env, trigger)?)
}

/// Returns the end of a definition, from EXECUTE on.
pub fn trigger_call_text(env: &dyn BinderEnv, trigger: &Trigger) -> Result<String> {
    let name = match &trigger.function {
        TriggerFunction::BuiltIn(name) => name.clone(),
        TriggerFunction::User(oid) => match env.catalog().function(*oid)? {
            Some(function) => env.catalog().function_name(&function)?,
            None => oid.to_string(),
        },
    };
    let arguments = trigger.arguments.iter().map(|text| format!("'{}'", text.replace('\'', "''")));
    Ok(format!("EXECUTE FUNCTION {name}({})", arguments.collect::<Vec<_>>().join(", ")))
}
