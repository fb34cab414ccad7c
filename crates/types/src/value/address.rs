//! The values of `tid` and `pg_lsn`, which are held as integers that have their order.

use super::Value;
use crate::err;
use crate::error::Result;

/// The address of a row, as `ctid` shows it.
#[derive(Clone, Copy)]
pub struct Tid {
    pub block: u32,
    pub offset: u16,
}

/// A block has about as many rows as a page of PostgreSQL's can. As there, no row has the offset
/// zero, so programs can split a table at such addresses.
const BLOCK_ROWS: u64 = 256;

impl Tid {
    pub fn of_row(id: u64) -> Result<Tid> {
        let block = u32::try_from(id / BLOCK_ROWS);
        let block = block
            .map_err(|_| err!(PROGRAM_LIMIT_EXCEEDED, "the row's id is too large for a ctid"))?;
        Ok(Tid { block, offset: (id % BLOCK_ROWS) as u16 + 1 })
    }

    /// Returns the id of the row at this address, or of one beside it if no row can have it.
    pub fn nearest_row(self) -> u64 {
        u64::from(self.block) * BLOCK_ROWS + u64::from(self.offset).clamp(1, BLOCK_ROWS) - 1
    }

    pub fn of(value: &Value) -> Result<Tid> {
        value.as_int().map(|packed| Tid { block: (packed >> 16) as u32, offset: packed as u16 })
    }
}

impl From<Tid> for Value {
    fn from(tid: Tid) -> Value {
        Value::Int(i64::from(tid.block) << 16 | i64::from(tid.offset))
    }
}

pub fn lsn(position: u64) -> Value {
    Value::Int(position as i64 ^ i64::MIN)
}

pub(crate) fn lsn_position(value: &Value) -> Result<u64> {
    Ok((value.as_int()? ^ i64::MIN) as u64)
}
