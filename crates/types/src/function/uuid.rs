//! Making UUIDs, and reading their fields, as RFC 9562 lays them out.

use crate::crypto::random_bytes;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::SystemTime;

use super::{Call, Registry};
use crate::bail;
use crate::datetime::{Civil, DAY, UNIX_DAY, from_system_time};
use crate::error::Result;
use crate::ty::Type as T;
use crate::value::Value;

const UNIX_EPOCH: i64 = UNIX_DAY * DAY;

pub(super) fn register(r: &mut Registry) {
    for name in ["gen_random_uuid", "uuidv4"] {
        r.scalar(name, &[], T::UUID, random_uuid).volatile();
    }
    r.scalar("uuidv7", &[], T::UUID, time_ordered).volatile();
    r.scalar("uuidv7", &[T::INTERVAL], T::UUID, time_ordered).volatile().named(&["shift"]);
    r.scalar("uuid_extract_version", &[T::UUID], T::INT2, |c| {
        Ok(version(c.args[0].as_uuid()?).map(i64::from).into())
    });
    r.scalar("uuid_extract_timestamp", &[T::UUID], T::TIMESTAMPTZ, timestamp);
}

/// Applications use UUIDs as secrets, so their bytes come from the operating system.
pub(super) fn random_uuid(_: &Call) -> Result<Value> {
    Ok(marked(random_bytes()?, 4))
}

fn marked(mut bytes: [u8; 16], version: u8) -> Value {
    bytes[6] = version << 4 | bytes[6] & 0x0F;
    bytes[8] = 0x80 | bytes[8] & 0x3F;
    Value::Uuid(bytes)
}

fn version(bytes: [u8; 16]) -> Option<u8> {
    (bytes[8] & 0xC0 == 0x80).then_some(bytes[6] >> 4)
}

/// A UUID of version 7. Each call takes a later microsecond than the previous call, so the results
/// always rise.
fn time_ordered(call: &Call) -> Result<Value> {
    static LAST: AtomicI64 = AtomicI64::new(i64::MIN);
    let now = from_system_time(SystemTime::now());
    LAST.fetch_max(now, Ordering::Relaxed);
    let mut time = LAST.fetch_add(1, Ordering::Relaxed);
    if let Some(shift) = call.optional(0, Value::as_interval)? {
        time = call.env.time_zone().add(time, shift)?;
    }
    let Some(micros @ 0..) = time.checked_sub(UNIX_EPOCH).filter(|micros| micros / 1000 < 1 << 48)
    else {
        bail!(DATETIME_VALUE_OUT_OF_RANGE, "timestamp out of range for UUID version 7");
    };
    let mut bytes = random_bytes()?;
    bytes[..8]
        .copy_from_slice(&((micros / 1000) << 16 | (micros % 1000 * 4096 / 1000)).to_be_bytes());
    Ok(marked(bytes, 7))
}

fn timestamp(call: &Call) -> Result<Value> {
    const GREGORIAN_EPOCH: i64 = Civil::new(1582, 10, 15).date() * DAY;
    let bytes = call.args[0].as_uuid()?;
    let high = (u128::from_be_bytes(bytes) >> 64) as u64;
    Ok(match version(bytes) {
        Some(1) => {
            let ticks = (high & 0xFFF) << 48 | (high >> 16 & 0xFFFF) << 32 | high >> 32;
            (GREGORIAN_EPOCH + (ticks / 10) as i64).into()
        }
        Some(7) => (UNIX_EPOCH + (high >> 16) as i64 * 1000).into(),
        _ => Value::Null,
    })
}
