//! The system tables that list triggers.

use std::sync::Arc;

use tarn_bind::{Style, show_condition, trigger_call_text};
use tarn_catalog::{
    Constraint, Oid, Privileges, Relation, Timing, Trigger, TriggerEvent, TriggerFunction,
    TriggerMode,
};
use tarn_types::Value::Null;
use tarn_types::{Array, Result, Value};

use super::{Routine, letter};
use crate::exec::Request;
use crate::transaction::Context;

system_table!(PG_TRIGGER: Table pg_trigger 2620, for listed in triggers(request) by oid: Object, tgrelid: Object {
    oid: OID = listed.trigger.oid,
    tgrelid: OID = listed.table.oid,
    tgparentid: OID = listed.trigger.inherited_from.unwrap_or(Oid(0)),
    tgname: NAME = listed.trigger.name.as_str(),
    tgfoid: OID = listed.function(),
    tgtype: INT2 = listed.type_bits(),
    tgenabled: CHAR = letter(match listed.trigger.mode {
        TriggerMode::Origin => 'O',
        TriggerMode::Replica => 'R',
        TriggerMode::Always => 'A',
        TriggerMode::Disabled => 'D',
    }),
    tgisinternal: BOOL = false,
    tgconstrrelid: OID = listed.trigger.referenced.unwrap_or(Oid(0)),
    tgconstrindid: OID = 0,
    tgconstraint: OID = listed.constraint().map_or(Oid(0), |constraint| constraint.oid),
    tgdeferrable: BOOL = listed.constraint().is_some_and(|constraint| constraint.timing != Timing::NotDeferrable),
    tginitdeferred: BOOL = listed.constraint().is_some_and(|constraint| constraint.timing == Timing::InitiallyDeferred),
    tgnargs: INT2 = listed.trigger.arguments.len() as i16,
    tgattr: INT2VECTOR = Array::vector(listed.trigger.columns.iter().map(|&at| Value::from(at as i16 + 1)).collect()),
    tgargs: BYTEA = listed.trigger.arguments.iter().flat_map(|text| text.bytes().chain([0])).collect::<Vec<_>>(),
    tgqual: PG_NODE_TREE = listed.condition(request.context)?,
    tgoldtable: NAME = listed.trigger.old_table.as_deref(),
    tgnewtable: NAME = listed.trigger.new_table.as_deref(),
});

#[derive(Clone)]
struct ListedTrigger {
    table: Arc<Relation>,
    trigger: Trigger,
}

fn triggers(request: &Request) -> Result<Vec<ListedTrigger>> {
    let mut all = Vec::new();
    for table in request.relations()? {
        let own = table.triggers.iter().cloned();
        all.extend(own.map(|trigger| ListedTrigger { table: table.clone(), trigger }));
    }
    Ok(all)
}

impl ListedTrigger {
    fn function(&self) -> Oid {
        match &self.trigger.function {
            TriggerFunction::User(oid) => *oid,
            TriggerFunction::BuiltIn(name) => {
                Routine::built_in_named(name).map_or(Oid(0), |routine| routine.function.oid)
            }
        }
    }

    fn type_bits(&self) -> i32 {
        let Trigger { timing, events, is_per_row, .. } = &self.trigger;
        i32::from(*is_per_row) + timing.bit() + events.iter().map(|event| event.bit()).sum::<i32>()
    }

    fn constraint(&self) -> Option<&Constraint> {
        self.table.constraint_of_trigger(self.trigger.oid)
    }

    fn condition(&self, context: &Context) -> Result<Option<String>> {
        let show = |source| show_condition(context, &self.table, source, Style::Exact);
        self.trigger.condition.as_ref().map(show).transpose()
    }

    /// Returns whether the current role owns the table, or holds one of some privileges on it.
    fn is_shown(&self, context: &Context, any_of: Privileges) -> Result<bool> {
        Ok(!context.catalog().is_of_another_session(&self.table)?
            && (self.is_owned(context)? || context.auth().may(&self.table, any_of)?))
    }

    fn is_owned(&self, context: &Context) -> Result<bool> {
        Ok(context.auth().authority()?.includes(self.table.access.owner))
    }
}

system_table!(TRIGGERS: View triggers 13560 in INFORMATION_SCHEMA, for (listed, event, order) in standard_triggers(request)
    by event_object_table: Name, event_object_schema: SchemaName, trigger_schema: SchemaName {
    trigger_catalog: NAME = request.context.connection.database().name.as_str(),
    trigger_schema: NAME = request.schema_name(listed.table.schema)?,
    trigger_name: NAME = listed.trigger.name.as_str(),
    event_manipulation: VARCHAR = event.keyword(),
    event_object_catalog: NAME = request.context.connection.database().name.as_str(),
    event_object_schema: NAME = request.schema_name(listed.table.schema)?,
    event_object_table: NAME = listed.table.name.as_str(),
    action_order: INT4 = order as i32,
    action_condition: VARCHAR = if listed.is_owned(request.context)? { listed.condition(request.context)? } else { None },
    action_statement: VARCHAR = trigger_call_text(request.context, &listed.trigger)?,
    action_orientation: VARCHAR = if listed.trigger.is_per_row { "ROW" } else { "STATEMENT" },
    action_timing: VARCHAR = listed.trigger.timing.keywords(),
    action_reference_old_table: NAME = listed.trigger.old_table.as_deref(),
    action_reference_new_table: NAME = listed.trigger.new_table.as_deref(),
    action_reference_old_row: NAME = Null,
    action_reference_new_row: NAME = Null,
    created: TIMESTAMPTZ = Null,
});

/// Lists a trigger once for each event, with its place among those that fire at the same moment.
/// The standard has no TRUNCATE.
fn standard_triggers(request: &Request) -> Result<Vec<(ListedTrigger, TriggerEvent, usize)>> {
    let mut all = Vec::new();
    for listed in triggers(request)? {
        if !listed.is_shown(request.context, Privileges::all() - Privileges::SELECT)? {
            continue;
        }
        let ListedTrigger { table, trigger } = &listed;
        for &event in trigger.events.iter().filter(|&&event| event != TriggerEvent::Truncate) {
            let order = table.triggers.iter().filter(|other| {
                (other.timing, other.is_per_row) == (trigger.timing, trigger.is_per_row)
                    && other.events.contains(&event)
                    && other.name <= trigger.name
            });
            all.push((listed.clone(), event, order.count()));
        }
    }
    Ok(all)
}

system_table!(TRIGGERED_UPDATE_COLUMNS: View triggered_update_columns 13555 in INFORMATION_SCHEMA,
    for (listed, position) in update_columns(request) {
    trigger_catalog: NAME = request.context.connection.database().name.as_str(),
    trigger_schema: NAME = request.schema_name(listed.table.schema)?,
    trigger_name: NAME = listed.trigger.name.as_str(),
    event_object_catalog: NAME = request.context.connection.database().name.as_str(),
    event_object_schema: NAME = request.schema_name(listed.table.schema)?,
    event_object_table: NAME = listed.table.name.as_str(),
    event_object_column: NAME = listed.table.columns[position].name.as_str(),
});

fn update_columns(request: &Request) -> Result<Vec<(ListedTrigger, usize)>> {
    let any_of = Privileges::INSERT | Privileges::UPDATE | Privileges::REFERENCES;
    let mut all = Vec::new();
    for listed in triggers(request)? {
        if listed.is_shown(request.context, any_of)? {
            all.extend(listed.trigger.columns.iter().map(|&position| (listed.clone(), position)));
        }
    }
    Ok(all)
}
