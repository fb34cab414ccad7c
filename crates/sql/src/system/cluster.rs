//! The system tables that are the same in every database: databases and settings.

use tarn_catalog::{CatalogReader, Database};
use tarn_mvcc::{View, Xid};
use tarn_types::Value::Null;
use tarn_types::{Result, Value};

use super::fixed::DEFAULT_TABLESPACE;
use super::roles::acl;
use super::{letter, xid_value};
use crate::settings::{SettingDetails, window};
use crate::transaction::Context;

/// PostgreSQL's number for the only encoding that Tarn has.
pub const UTF8: i32 = 6;

system_table!(PG_DATABASE: Table pg_database 1262, for (acl, database, frozen_xid) in databases {
    oid: OID = database.oid,
    datname: NAME = database.name,
    datdba: OID = database.access.owner,
    encoding: INT4 = UTF8,
    datlocprovider: CHAR = letter('c'),
    datistemplate: BOOL = false,
    datallowconn: BOOL = true,
    dathasloginevt: BOOL = false,
    datconnlimit: INT4 = -1,
    datfrozenxid: XID = xid_value(frozen_xid),
    datminmxid: XID = 1,
    dattablespace: OID = DEFAULT_TABLESPACE,
    datcollate: TEXT = "C",
    datctype: TEXT = "C",
    datlocale: TEXT = Null,
    daticurules: TEXT = Null,
    datcollversion: TEXT = Null,
    datacl: TEXT_ARRAY = acl,
});

fn databases(context: &Context, view: &View) -> Result<Vec<(Value, Database, Xid)>> {
    // The past is that of one database.
    let newest = view.snapshot().is_past().then(|| context.transaction.newest_view());
    let view = newest.as_ref().unwrap_or(view);
    let databases = CatalogReader::of_cluster(view).databases()?;
    let roles = context.auth().roles()?;
    Ok(databases
        .into_iter()
        .map(|database| (acl(&roles, &database.access), database, view.snapshot().xmin()))
        .collect())
}

system_table!(PG_SETTINGS: View pg_settings 12104, for (name, description, details) in settings {
    name: TEXT = name,
    setting: TEXT = details.value,
    unit: TEXT = details.unit,
    category: TEXT = Null,
    short_desc: TEXT = description,
    extra_desc: TEXT = Null,
    context: TEXT = if details.is_read_only { "internal" } else { "user" },
    vartype: TEXT = details.kind,
    source: TEXT = details.source,
    min_val: TEXT = details.range.map(|(min, _)| min.to_string()),
    max_val: TEXT = details.range.map(|(_, max)| max.to_string()),
    enumvals: TEXT_ARRAY = details.words.map(|words| Value::array(words.into_iter().map(Value::text).collect())),
    boot_val: TEXT = details.default,
    reset_val: TEXT = details.initial,
    sourcefile: TEXT = Null,
    sourceline: INT4 = Null,
    pending_restart: BOOL = false,
});

fn settings(
    context: &Context,
    _: &View,
) -> Result<Vec<(&'static str, &'static str, SettingDetails)>> {
    let all = context.all_settings()?;
    let settings = context.connection.settings.lock();
    let describe = |(name, value, description)| {
        // A setting of the transaction's own is of the same kind as its default.
        let details = match settings.details(name) {
            Ok(details) if window::is_setting(name) => {
                SettingDetails { value, source: "database", ..details }
            }
            Ok(details) => details,
            Err(_) => SettingDetails {
                value,
                source: "override",
                ..settings.details(&format!("default_{name}"))?
            },
        };
        Ok((name, description, details))
    };
    all.into_iter().map(describe).collect()
}
