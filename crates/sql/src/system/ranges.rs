//! The system table that lists range types.

use tarn_catalog::{Collation, Oid, RangeDifference, RangeType, TypeBody};
use tarn_types::{RangeFamily, Result};

use super::operators::default_class;
use super::routines::Routine;
use crate::exec::Request;

system_table!(PG_RANGE: Table pg_range 3541, for (family, defined) in families {
    rngtypid: OID = family.range.oid(),
    rngsubtype: OID = family.subtype.oid(),
    rngmultitypid: OID = family.multirange.oid(),
    rngcollation: OID = Collation::oid_for(family.subtype, defined.as_ref().and_then(|range| range.collation)),
    rngsubopc: OID = default_class(family.subtype),
    rngcanonical: REGPROC = if family.is_discrete() { built_in(&format!("{}_canonical", family.range)) } else { Oid(0) },
    rngsubdiff: REGPROC = match defined.as_ref().and_then(|range| range.difference.as_ref()) {
        Some(RangeDifference::BuiltIn(name)) => built_in(name),
        Some(RangeDifference::Function(oid)) => *oid,
        None => Oid(0),
    },
});

fn families(request: &Request) -> Result<Vec<(RangeFamily, Option<RangeType>)>> {
    let mut all = Vec::from(RangeFamily::BUILT_IN.map(|family| (family, None)));
    for ty in request.stored().user_types()? {
        if let TypeBody::Range(range) = ty.body
            && range.range.0 == ty.oid
        {
            all.push((range.family()?, Some(*range)));
        }
    }
    Ok(all)
}

fn built_in(name: &str) -> Oid {
    Routine::built_in_named(name).map_or(Oid(0), |routine| routine.function.oid)
}
