//! The procedures that compact, expire, erase and check.

use std::collections::BTreeSet;

use tarn_mvcc::LockMode;
use tarn_sql::lake::Host;
use tarn_types::{Result, Type, Value, bail, err};

use super::arguments::open_table;
use crate::catalog::pending::{self, Action};
use crate::catalog::store::Catalog;
use crate::upkeep::check::{self, Fault};
use crate::upkeep::{compact, erase, expire};

pub const CHECK_COLUMNS: &[(&str, Type)] = &[
    ("problem", Type::TEXT),
    ("table_name", Type::TEXT),
    ("path", Type::TEXT),
    ("detail", Type::TEXT),
];

pub fn compact(host: &Host, args: &[Value]) -> Result<u64> {
    compact::compact(host, &open_table(host, &args[0], LockMode::RowExclusive)?)
}

/// Runs DuckLake's expiry, which removes only history.
pub fn history(host: &Host, args: &[Value]) -> Result<()> {
    host.command("metastore.expire_history()")?;
    host.transaction().claim_reserve();
    pending::request(&host.newest()?, Action::ExpireBefore(args[0].as_int()?))
}

pub fn on_time(host: &Host, args: &[Value]) -> Result<u64> {
    let from = time(host, &args[0])?;
    let to = time(host, &args[1])?;
    if from > to {
        bail!(INVALID_PARAMETER_VALUE, "the start of the period is after its end");
    }
    in_period(host, from..=to, args[2].as_bool()?)
}

pub fn on_ids(host: &Host, args: &[Value]) -> Result<u64> {
    let list = match &args[0] {
        Value::Text(text) => {
            let ids = text.trim().trim_start_matches(['[', '{']).trim_end_matches([']', '}']);
            Type::INT8_ARRAY.parse(&format!("{{{ids}}}"), host.env())?
        }
        array => array.clone(),
    };
    let known = Catalog::of(host).snapshots()?;
    let mut ids = BTreeSet::new();
    for id in list.as_array()?.elements() {
        let found = known.iter().find(|snapshot| Value::from(snapshot.id) == *id);
        let shown = || id.as_int().map_or("NULL".into(), |id| id.to_string());
        ids.insert(
            found
                .ok_or_else(|| err!(UNDEFINED_OBJECT, "lake snapshot {} does not exist", shown()))?
                .id,
        );
    }
    expire::remove_rows_of(host, ids, args[1].as_bool()?)
}

/// Expires by time or by ids, as the one procedure of AXE 1.0 did.
pub fn on_time_or_ids(host: &Host, args: &[Value]) -> Result<u64> {
    match args[0].as_str()?.trim_start().starts_with('[') {
        true => on_ids(host, args),
        false => {
            in_period(host, i64::MIN..=time(host, &args[0])?.saturating_sub(1), args[1].as_bool()?)
        }
    }
}

fn time(host: &Host, argument: &Value) -> Result<i64> {
    match argument {
        Value::Text(text) => Type::TIMESTAMPTZ.parse(text, host.env())?.as_int(),
        time => time.as_int(),
    }
}

fn in_period(host: &Host, period: std::ops::RangeInclusive<i64>, may_remove: bool) -> Result<u64> {
    let snapshots = Catalog::of(host).snapshots()?.into_iter();
    expire::remove_rows_of(
        host,
        snapshots
            .filter(|snapshot| period.contains(&snapshot.time))
            .map(|snapshot| snapshot.id)
            .collect(),
        may_remove,
    )
}

pub fn delete_files(host: &Host, _: &[Value]) -> Result<usize> {
    host.command("metastore.delete_expired_files()")?;
    erase::expired_files(host)
}

pub fn cleanup(host: &Host, _: &[Value]) -> Result<usize> {
    erase::abandoned_files(host)
}

pub fn check(host: &Host) -> Result<Vec<Vec<Value>>> {
    let row = |fault: Fault| {
        vec![
            fault.problem.into(),
            fault.table.into(),
            fault.place.to_string().into(),
            fault.detail.into(),
        ]
    };
    Ok(check::faults(host)?.into_iter().map(row).collect())
}
