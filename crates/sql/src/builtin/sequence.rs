//! Functions on sequences.

use std::sync::Arc;

use tarn_catalog::{Oid, Privileges, Relation, Requirement, SequencePosition, SessionFunction};
use tarn_mvcc::LockMode;
use tarn_types::{Result, Type as T, Value, Volatility, bail, err};

use super::Registry;
use crate::exec::{Execution, SessionBody};
use crate::lake::Rows;
use crate::system::{object_name, object_oid};
use crate::transaction::{Context, definition};

/// `LAST_VALUE` and `IS_CALLED` give the columns of a sequence that is read as a table.
pub(crate) static LAST_VALUE: SessionFunction = SessionFunction::new(
    "last_value",
    T::INT8,
    Volatility::Stable,
    &SessionBody::Value(|ex, args| Ok(position(&ex.context, &args[0])?.value.into())),
);
pub(crate) static IS_CALLED: SessionFunction = SessionFunction::new(
    "is_called",
    T::BOOL,
    Volatility::Stable,
    &SessionBody::Value(|ex, args| Ok(position(&ex.context, &args[0])?.is_called.into())),
);

/// Whoever may insert a row may have its identity filled in.
pub(crate) static NEXT_IDENTITY: SessionFunction = SessionFunction::new(
    "nextval",
    T::INT8,
    Volatility::Volatile,
    &SessionBody::Value(|ex, args| {
        draw(
            &ex.context,
            &*open(&ex.context, &args[0], LockMode::RowExclusive, Requirement::Nothing)?,
        )
    }),
);

const READING: Privileges = Privileges::USAGE.union(Privileges::SELECT);

pub(super) fn register(r: &mut Registry) {
    r.volatile("nextval", &[T::REGCLASS], T::INT8, nextval);
    r.volatile("currval", &[T::REGCLASS], T::INT8, currval);
    r.volatile("lastval", &[], T::INT8, lastval);
    r.volatile("setval", &[T::REGCLASS, T::INT8], T::INT8, setval);
    r.volatile("setval", &[T::REGCLASS, T::INT8, T::BOOL], T::INT8, setval);
    r.volatile("pg_sequence_last_value", &[T::REGCLASS], T::INT8, |ex, args| {
        let position = shown_position(&ex.context, &args[0], READING)?;
        Ok(position.filter(|position| position.is_called).map(|position| position.value).into())
    });
    let columns = &[("last_value", T::INT8), ("is_called", T::BOOL)];
    r.table("pg_get_sequence_data", &[T::REGCLASS], columns, sequence_data);
    r.stable("pg_get_serial_sequence", &[T::TEXT, T::TEXT], T::TEXT, serial_sequence);
}

fn open(
    context: &Context,
    oid: &Value,
    mode: LockMode,
    requirement: Requirement,
) -> Result<Arc<Relation>> {
    let catalog = context.catalog();
    let oid = Oid::of(oid)?;
    let Some(table) = catalog.lock_table(oid, mode)? else {
        return Err(match object_name(catalog, T::REGCLASS, oid)? {
            Some(name) => err!(WRONG_OBJECT_TYPE, "\"{name}\" is not a sequence"),
            None => err!(UNDEFINED_TABLE, "could not open relation with OID {oid}"),
        });
    };
    if catalog.is_of_another_session(&table)? {
        bail!(FEATURE_NOT_SUPPORTED, "cannot access temporary tables of other sessions");
    }
    definition(&table)?;
    context.auth().require(&table, requirement).map(|()| table)
}

fn position(context: &Context, oid: &Value) -> Result<SequencePosition> {
    context.sequence_position(&*open(context, oid, LockMode::AccessShare, Requirement::Nothing)?)
}

/// Returns `None` unless the current role has any of some privileges.
fn shown_position(
    context: &Context,
    oid: &Value,
    any_of: Privileges,
) -> Result<Option<SequencePosition>> {
    let table = open(context, oid, LockMode::AccessShare, Requirement::Nothing)?;
    context
        .auth()
        .may_read_now(&table, any_of)?
        .then(|| context.sequence_position(&table))
        .transpose()
}

/// `pg_dump` asks this of every sequence, even of another session's.
fn sequence_data(ex: &mut Execution, args: &[Value]) -> Result<Rows> {
    let catalog = ex.context.catalog();
    let position = match catalog.table(Oid::of(&args[0])?)? {
        Some(table) if !catalog.is_of_another_session(&table)? => {
            shown_position(&ex.context, &args[0], Privileges::SELECT)?
        }
        _ => None,
    };
    let row = vec![
        position.map(|position| position.value).into(),
        position.map(|position| position.is_called).into(),
    ];
    Ok(Box::new([Ok(row)].into_iter()))
}

fn nextval(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let requirement = Requirement::AnyOf(Privileges::USAGE | Privileges::UPDATE);
    draw(&ex.context, &*open(&ex.context, &args[0], LockMode::RowExclusive, requirement)?)
}

/// A read-only transaction may change a temporary sequence, unless it reads the past.
fn require_writable(context: &Context, sequence: &Relation, call: &str) -> Result<()> {
    if sequence.is_temporary() && !context.point().is_in_past() {
        Ok(())
    } else {
        context.require_writable(call)
    }
}

fn draw(context: &Context, table: &Relation) -> Result<Value> {
    require_writable(context, table, "nextval()")?;
    let value = context.next_value(table)?;
    let mut last_values = context.connection.last_values.lock();
    last_values.values.insert(table.oid, value);
    last_values.last = Some(table.oid);
    Ok(value.into())
}

fn currval(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let table = open(&ex.context, &args[0], LockMode::RowExclusive, Requirement::AnyOf(READING))?;
    match ex.context.connection.last_values.lock().values.get(&table.oid) {
        Some(&value) => Ok(value.into()),
        None => bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "currval of sequence \"{}\" is not yet defined in this session",
            table.name
        ),
    }
}

fn lastval(ex: &mut Execution, _: &[Value]) -> Result<Value> {
    let last = ex.context.connection.last_values.lock().last;
    match last {
        Some(oid) if ex.context.catalog().table(oid)?.is_some() => currval(ex, &[oid.into()]),
        _ => bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "lastval is not yet defined in this session"),
    }
}

fn setval(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let context = &ex.context;
    let table =
        open(context, &args[0], LockMode::RowExclusive, Requirement::AnyOf(Privileges::UPDATE))?;
    require_writable(context, &table, "setval()")?;
    let value = args[1].as_int()?;
    let is_called = args.get(2).map_or(Ok(true), Value::as_bool)?;
    let (min, max) = definition(&table).map(|sequence| (sequence.min, sequence.max))?;
    if !(min..=max).contains(&value) {
        bail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "setval: value {value} is out of bounds for sequence \"{}\" ({min}..{max})",
            table.name
        );
    }
    context.set_sequence_position(&table, SequencePosition { value, is_called })?;
    if is_called {
        context.connection.last_values.lock().values.insert(table.oid, value);
    }
    Ok(value.into())
}

fn serial_sequence(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let catalog = ex.context.catalog();
    let oid = object_oid(catalog, T::REGCLASS, args[0].as_str()?)?;
    let Some(table) = catalog.table(oid)? else { return Ok(Value::Null) };
    let owner = Some((oid, table.column(args[1].as_str()?)?));
    let mut dependents = catalog.newest().dependents(oid)?.into_iter();
    let Some(owned) = dependents
        .find(|dependent| dependent.as_sequence().is_some_and(|sequence| sequence.owner == owner))
    else {
        return Ok(Value::Null);
    };
    Ok(catalog.qualified_name(&owned)?.into())
}
