//! The system table that lists range types.

use tarn_catalog::{Collation, Oid};
use tarn_types::{RangeFamily, Result};

use super::operators::default_class;
use super::routines::Routine;
use crate::exec::Request;

system_table!(PG_RANGE: Table pg_range 3541, for family in families {
    rngtypid: OID = family.range.oid(),
    rngsubtype: OID = family.subtype.oid(),
    rngmultitypid: OID = family.multirange.oid(),
    rngcollation: OID = Collation::oid_for(family.subtype, None),
    rngsubopc: OID = default_class(family.subtype),
    rngcanonical: REGPROC = canonical_function(family),
    rngsubdiff: REGPROC = 0,
});

fn families(_: &Request) -> Result<Vec<RangeFamily>> {
    Ok(RangeFamily::BUILT_IN.into())
}

fn canonical_function(family: RangeFamily) -> Oid {
    let found = Routine::built_in_named(&format!("{}_canonical", family.range));
    found.filter(|_| family.is_discrete()).map_or(Oid(0), |routine| routine.function.oid)
}
