//! `=`, `<>`, `<`, `<=`, `>` and `>=`.

use std::cmp::Ordering;

use super::{Body, Call, Registry};
use crate::bail;
use crate::datetime::{FUTURE, PAST, TimeZone, midnight};
use crate::error::Result;
use crate::ty::Type as T;
use crate::value::Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
use crate::value::{Comparison, Value};

/// Any two types of one family compare by the order of their values.
const FAMILIES: &[&[T]] = &[
    &[T::INT2, T::INT4, T::INT8],
    &[T::FLOAT4, T::FLOAT8],
    &[T::TEXT, T::NAME],
    &[T::ANYARRAY],
    &[T::ANYENUM],
    &[T::BOOL],
    &[T::BPCHAR],
    &[T::BYTEA],
    &[T::CHAR],
    &[T::DATE],
    &[T::INTERVAL],
    &[T::JSONB],
    &[T::NUMERIC],
    &[T::TIME],
    &[T::TIMETZ],
    &[T::UUID],
    &[T::OID],
    &[T::TIMESTAMP],
    &[T::TIMESTAMPTZ],
    &[T::XID8],
    &[T::INET],
    &[T::PG_LSN],
    &[T::TID],
    &[T::TSVECTOR],
    &[T::ANYRANGE],
    &[T::ANYMULTIRANGE],
    &[T::BIT],
    &[T::VARBIT],
    &[T::MACADDR],
    &[T::MACADDR8],
    &[T::MONEY],
];

fn pairs(types: &[T]) -> impl Iterator<Item = [T; 2]> {
    types.iter().flat_map(move |&left| types.iter().map(move |&right| [left, right]))
}

pub(super) fn register(r: &mut Registry) {
    for pair in FAMILIES.iter().flat_map(|family| pairs(family)) {
        for comparison in [Eq, Ne, Lt, Le, Gt, Ge] {
            r.add(comparison.symbol(), &pair, T::BOOL, Body::Compare(comparison));
        }
    }
    for pair in
        pairs(&[T::DATE, T::TIMESTAMP, T::TIMESTAMPTZ]).filter(|[left, right]| left != right)
    {
        r.scalar("=", &pair, T::BOOL, |c| compare_instants(c, Eq)).zoned();
        r.scalar("<>", &pair, T::BOOL, |c| compare_instants(c, Ne)).zoned();
        r.scalar("<", &pair, T::BOOL, |c| compare_instants(c, Lt)).zoned();
        r.scalar("<=", &pair, T::BOOL, |c| compare_instants(c, Le)).zoned();
        r.scalar(">", &pair, T::BOOL, |c| compare_instants(c, Gt)).zoned();
        r.scalar(">=", &pair, T::BOOL, |c| compare_instants(c, Ge)).zoned();
    }
    r.scalar("=", &[T::RECORD; 2], T::BOOL, |c| compare_records(c, Eq));
    r.scalar("<>", &[T::RECORD; 2], T::BOOL, |c| compare_records(c, Ne));
    r.scalar("<", &[T::RECORD; 2], T::BOOL, |c| compare_records(c, Lt));
    r.scalar("<=", &[T::RECORD; 2], T::BOOL, |c| compare_records(c, Le));
    r.scalar(">", &[T::RECORD; 2], T::BOOL, |c| compare_records(c, Gt));
    r.scalar(">=", &[T::RECORD; 2], T::BOOL, |c| compare_records(c, Ge));
    for pair in [[T::XID, T::XID], [T::XID, T::INT4]] {
        r.scalar("=", &pair, T::BOOL, |c| Ok((c.int(0)? as u32 == c.int(1)? as u32).into()));
        r.scalar("<>", &pair, T::BOOL, |c| Ok((c.int(0)? as u32 != c.int(1)? as u32).into()));
    }
    for (symbol, comparison) in [("~<~", Lt), ("~<=~", Le), ("~>~", Gt), ("~>=~", Ge)] {
        for ty in [T::TEXT, T::BPCHAR] {
            r.add(symbol, &[ty, ty], T::BOOL, Body::Compare(comparison));
        }
    }
    for ty in [T::CID, T::ACLITEM] {
        r.add("=", &[ty; 2], T::BOOL, Body::Compare(Eq));
    }
    for comparison in [Eq, Ne] {
        r.add(comparison.symbol(), &[T::OIDVECTOR; 2], T::BOOL, Body::Compare(comparison));
    }
    for comparison in [Lt, Le, Gt, Ge] {
        r.missing(comparison.symbol(), &[T::OIDVECTOR; 2], T::BOOL);
    }
}

fn compare_instants(call: &Call, comparison: Comparison) -> Result<Value> {
    let zone =
        if call.types.contains(&T::TIMESTAMPTZ) { call.env.time_zone() } else { TimeZone::UTC };
    // A moment that is out of the other type's range still lies between the infinities.
    let instant = |position: usize| {
        call.int(position).map(|n| {
            match call.types[position] {
                T::DATE => midnight(n).and_then(|local| zone.instant(local)),
                T::TIMESTAMP => zone.instant(n),
                _ => Ok(n),
            }
            .unwrap_or(if n < 0 { PAST + 1 } else { FUTURE - 1 })
        })
    };
    Ok(comparison.holds(instant(0)?.cmp(&instant(1)?)).into())
}

/// Compares two records. The types of their fields are known only from the values, so they are
/// checked here.
fn compare_records(call: &Call, comparison: Comparison) -> Result<Value> {
    let (left, right) = (call.args[0].as_record()?, call.args[1].as_record()?);
    for (number, ((a, x), (b, y))) in (1..).zip(left.iter().zip(right.iter())) {
        let ty = a.ty;
        if !ty.is_version_of(b.ty) {
            bail!(
                DATATYPE_MISMATCH,
                "cannot compare dissimilar column types {ty} and {} at record column {number}",
                b.ty
            );
        }
        match comparison {
            Eq | Ne if !ty.has_equality() => {
                bail!(UNDEFINED_FUNCTION, "could not identify an equality operator for type {ty}")
            }
            Lt | Le | Gt | Ge if !ty.is_ordered() => {
                bail!(UNDEFINED_FUNCTION, "could not identify a comparison function for type {ty}")
            }
            _ => {}
        }
        let ordering = call.locale.sort_key(x)?.cmp(&call.locale.sort_key(y)?);
        if ordering.is_ne() {
            return Ok(comparison.holds(ordering).into());
        }
    }
    if left.values().len() != right.values().len() {
        bail!(DATATYPE_MISMATCH, "cannot compare record types with different numbers of columns");
    }
    Ok(comparison.holds(Ordering::Equal).into())
}
