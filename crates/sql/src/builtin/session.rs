//! Functions on the caller's own session: who and where it is, its settings, and sleeping.

use crate::exec::SessionBody;
use std::env::consts::{ARCH, OS};
use std::time::{Duration, SystemTime};
use tarn_catalog::Oid;
use tarn_catalog::SessionFunction;
use tarn_types::Volatility;
use tarn_types::err;

use tarn_catalog::IntoSql;
use tarn_types::{Result, SqlState, Type as T, Value, bail};

use super::{Registry, void};
use crate::exec::Execution;

pub(crate) static CURRENT_ROW: SessionFunction = SessionFunction::new(
    "CURRENT OF",
    T::TID,
    Volatility::Stable,
    &SessionBody::Value(current_row),
);

pub(super) fn register(r: &mut Registry) {
    r.stable("version", &[], T::TEXT, version);
    r.stable("current_database", &[], T::NAME, |ex, _| {
        Ok(Value::text(&ex.context.connection.database().name))
    });
    // Recovery is over before the first session starts, and there are no standbys.
    r.volatile("pg_is_in_recovery", &[], T::BOOL, |_, _| Ok(false.into()));
    r.volatile("current_query", &[], T::TEXT, |ex, _| {
        Ok(ex.context.connection.activity.lock().query.as_deref().into())
    });
    r.stable("statement_timestamp", &[], T::TIMESTAMPTZ, |ex, _| {
        Ok(Value::timestamp(ex.context.connection.activity.lock().query_started))
    });
    r.stable("current_setting", &[T::TEXT], T::TEXT, current_setting);
    r.stable("current_setting", &[T::TEXT, T::BOOL], T::TEXT, current_setting);
    r.volatile("set_config", &[T::TEXT, T::TEXT, T::BOOL], T::TEXT, set_config).strict = false;
    r.volatile("pg_sleep", &[T::FLOAT8], T::VOID, |ex, args| sleep(ex, args[0].as_float()?));
    r.volatile("pg_sleep_for", &[T::INTERVAL], T::VOID, |ex, args| {
        sleep(ex, args[0].as_interval()?.length() as f64 / 1e6)
    });
    r.volatile("pg_sleep_until", &[T::TIMESTAMPTZ], T::VOID, |ex, args| {
        let now = Value::timestamp(SystemTime::now()).as_int()?;
        sleep(ex, args[0].as_int()?.saturating_sub(now) as f64 / 1e6)
    });
}

/// Clients read the number that follows the word PostgreSQL.
fn version(ex: &mut Execution, _: &[Value]) -> Result<Value> {
    let (_, version) = ex.context.show("server_version")?;
    Ok(format!("PostgreSQL {version} on {ARCH}-{OS}").into())
}

fn current_setting(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let may_be_missing = args.get(1) == Some(&Value::Bool(true));
    match ex.context.show(args[0].as_str()?) {
        Err(error) if may_be_missing && error.code == SqlState::UNDEFINED_OBJECT => Ok(Value::Null),
        shown => Ok(shown?.1.into()),
    }
}

fn set_config(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    if args[0].is_null() {
        bail!(NULL_VALUE_NOT_ALLOWED, "SET requires parameter name");
    }
    let name = args[0].as_str()?;
    let value = if args[1].is_null() { None } else { Some(args[1].as_str()?) };
    ex.context.set(name, value, args[2] == Value::Bool(true))?;
    Ok(ex.context.show(name)?.1.into())
}

fn sleep(ex: &Execution, seconds: f64) -> Result<Value> {
    if seconds > 0.0 {
        let duration = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        ex.context.connection.backend.sleep(duration).sql()?;
    }
    Ok(void())
}

fn current_row(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    let name = args[0].as_str()?;
    let table = Oid::of(&args[1])?;
    let cursor = ex.context.connection.cursors.all().into_iter().find(|cursor| cursor.name == name);
    let cursor =
        cursor.ok_or_else(|| err!(UNDEFINED_CURSOR, "cursor \"{name}\" does not exist"))?;
    cursor.current_row(
        table,
        ex.context.catalog().table(table)?.as_ref().map_or("", |table| &table.name),
    )
}
