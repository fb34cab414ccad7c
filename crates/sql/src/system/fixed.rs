//! The system tables whose rows are the same in every data folder.

use tarn_catalog::Oid;
use tarn_types::Value::Null;
use tarn_types::{Env, Interval, Result, TimeZone, ZoneState};

use crate::exec::Request;

pub const DEFAULT_TABLESPACE: Oid = Oid(1663);
const GLOBAL_TABLESPACE: Oid = Oid(1664);

system_table!(PG_TABLESPACE: Table pg_tablespace 1213, for (oid, name) in tablespaces {
    oid: OID = oid,
    spcname: NAME = name,
    spcowner: OID = Oid::POSTGRES_ROLE,
    spcacl: ACLITEM_ARRAY = Null,
    spcoptions: TEXT_ARRAY = Null,
});

fn tablespaces(_: &Request) -> Result<[(Oid, &'static str); 2]> {
    Ok([(DEFAULT_TABLESPACE, "pg_default"), (GLOBAL_TABLESPACE, "pg_global")])
}

system_table!(PG_TIMEZONE_NAMES: View pg_timezone_names 12126, for zone in zones {
    name: TEXT = zone.name,
    abbrev: TEXT = zone.abbreviation,
    utc_offset: INTERVAL = Interval { micros: zone.offset, ..Interval::default() },
    is_dst: BOOL = zone.is_daylight,
});

fn zones(request: &Request) -> Result<Vec<ZoneState>> {
    Ok(TimeZone::all_at(request.context.transaction_time()).collect())
}

system_table!(PG_TIMEZONE_ABBREVS: View pg_timezone_abbrevs 12122, for zone in abbreviations {
    abbrev: TEXT = zone.abbreviation,
    utc_offset: INTERVAL = Interval { micros: zone.offset, ..Interval::default() },
    is_dst: BOOL = zone.is_daylight,
});

fn abbreviations(request: &Request) -> Result<Vec<ZoneState>> {
    let mut all: Vec<_> = TimeZone::abbreviations_at(request.context.transaction_time()).collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}
