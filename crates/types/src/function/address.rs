//! Functions on the addresses of rows and on positions in the log, and the test behind TABLESAMPLE.

use super::{Call, Registry};
use crate::bail;
use crate::error::Result;
use crate::numeric::Numeric;
use crate::ty::Type as T;
use crate::value::{Tid, Value, lsn, lsn_position};

pub(super) fn register(r: &mut Registry) {
    r.scalar("ROW address", &[T::INT8], T::TID, |c| Tid::of_row(c.int(0)? as u64).map(Value::from));
    r.scalar("TABLESAMPLE arguments", &[T::FLOAT4, T::FLOAT8], T::BOOL, check_sample).takes_nulls();
    r.scalar("TABLESAMPLE test", &[T::INT8, T::BOOL, T::FLOAT4, T::FLOAT8], T::BOOL, is_sampled);

    for name in ["-", "pg_wal_lsn_diff"] {
        r.scalar(name, &[T::PG_LSN; 2], T::NUMERIC, |c| {
            Ok(Numeric::scaled(position(c, 0)? - position(c, 1)?, 0).into())
        });
    }
    r.scalar("pg_lsn", &[T::NUMERIC], T::PG_LSN, |c| moved(0, c.numeric(0)?, 1));
    r.scalar("+", &[T::PG_LSN, T::NUMERIC], T::PG_LSN, |c| {
        moved(position(c, 0)?, c.numeric(1)?, 1)
    });
    r.scalar("+", &[T::NUMERIC, T::PG_LSN], T::PG_LSN, |c| {
        moved(position(c, 1)?, c.numeric(0)?, 1)
    });
    r.scalar("-", &[T::PG_LSN, T::NUMERIC], T::PG_LSN, |c| {
        moved(position(c, 0)?, c.numeric(1)?, -1)
    });
}

fn position(call: &Call, argument: usize) -> Result<i128> {
    lsn_position(&call.args[argument]).map(i128::from)
}

fn moved(from: i128, bytes: &Numeric, sign: i64) -> Result<Value> {
    let sum = Numeric::scaled(from, 0).add(&bytes.multiply(&sign.into())?)?;
    // The range of a position is wider than that of the integers that a numeric converts to.
    match sum.add(&i64::MIN.into())?.to_i64() {
        Some(lowered) => Ok(lsn((lowered ^ i64::MIN) as u64)),
        None => bail!(INVALID_PARAMETER_VALUE, "pg_lsn out of range"),
    }
}

fn check_sample(call: &Call) -> Result<Value> {
    match call.args {
        [Value::Null, _] => {
            bail!(INVALID_TABLESAMPLE_ARGUMENT, "TABLESAMPLE parameter cannot be null")
        }
        [_, Value::Null] => {
            bail!(INVALID_TABLESAMPLE_REPEAT, "TABLESAMPLE REPEATABLE parameter cannot be null")
        }
        _ if (0.0..=100.0).contains(&call.float(0)?) => Ok(true.into()),
        _ => bail!(INVALID_TABLESAMPLE_ARGUMENT, "sample percentage must be between 0 and 100"),
    }
}

/// Takes a row's id, whether whole blocks are sampled, a percentage and a seed.
fn is_sampled(call: &Call) -> Result<Value> {
    let id = call.int(0)? as u64;
    let unit = if call.args[1].as_bool()? { id >> 8 } else { id };
    let seed = fastrand::Rng::with_seed(call.float(3)?.to_bits()).u64(..);
    let draw = fastrand::Rng::with_seed(seed ^ unit.wrapping_mul(0x9E37_79B9_7F4A_7C15)).f64();
    Ok((100.0 * draw < call.float(2)?).into())
}
