//! The system tables that are the same in every database: databases and settings.

use super::collations::{own_name, provider_letter};
use crate::exec::Request;
use tarn_catalog::{CatalogReader, Database};
use tarn_mvcc::Xid;
use tarn_types::Charset;
use tarn_types::Value::Null;
use tarn_types::{Result, Value};

use super::fixed::DEFAULT_TABLESPACE;
use super::roles::acl;
use super::xid_value;
use crate::settings::{SettingDetails, window};

system_table!(PG_DATABASE: Table pg_database 1262, for (acl, database, frozen_xid) in databases {
    oid: OID = database.oid,
    datname: NAME = database.name.as_str(), datdba: OID = database.access.owner,
    encoding: INT4 = Charset::UTF8.number(),
    datlocprovider: CHAR = provider_letter(&database.locale.spec),
    datistemplate: BOOL = false,
    datallowconn: BOOL = true,
    dathasloginevt: BOOL = false,
    datconnlimit: INT4 = -1,
    datfrozenxid: XID = xid_value(frozen_xid),
    datminmxid: XID = 1,
    dattablespace: OID = DEFAULT_TABLESPACE,
    datcollate: TEXT = database.locale.lc_collate.as_str(),
    datctype: TEXT = database.locale.lc_ctype.as_str(),
    datlocale: TEXT = own_name(&database.locale.spec),
    daticurules: TEXT = Null,
    datcollversion: TEXT = Null,
    datacl: ACLITEM_ARRAY = acl,
});

fn databases(request: &Request) -> Result<Vec<(Value, Database, Xid)>> {
    let &Request { context, view, .. } = request;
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
    context: TEXT = details.context,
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
    &Request { context, .. }: &Request,
) -> Result<Vec<(&'static str, &'static str, SettingDetails)>> {
    let all = context.all_settings()?;
    let settings = context.connection.settings.lock();
    let describe = |(name, value, description): (_, String, _)| {
        // A setting of the transaction's own is of the same kind as its default.
        let details = match settings.details(name, &value) {
            Ok(details) if window::is_setting(name) => {
                SettingDetails { source: "database", ..details }
            }
            Ok(details) => details,
            Err(_) => SettingDetails {
                source: "override",
                ..settings.details(&format!("default_{name}"), &value)?
            },
        };
        Ok((name, description, details))
    };
    all.into_iter().map(describe).collect()
}
