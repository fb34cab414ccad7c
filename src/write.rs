//! What a closure may change: tables in a [`Transaction`], and in a [`Write`] objects as well.

use std::fmt;
use std::ops::Deref;

use postgres_types::ToSql;

use crate::address::PartitionId;
use crate::error::Result;
use crate::read::Read;

/// A [`Read`] that can also change tables, and sees its own changes.
#[derive(Debug)]
pub struct Transaction {
    pub(crate) read: Read,
}

/// A [`Transaction`] that can also change the objects of one partition.
pub struct Write {
    pub(crate) transaction: Transaction,
    pub(crate) partition: PartitionId,
}

impl Transaction {
    /// Runs one statement, and returns how many rows it has changed.
    pub fn execute(&self, sql: &str, arguments: &[&(dyn ToSql + Sync)]) -> Result<u64> {
        Ok(self.run(sql, arguments)?.count)
    }
}

impl Deref for Transaction {
    type Target = Read;

    fn deref(&self) -> &Read {
        &self.read
    }
}

impl Deref for Write {
    type Target = Transaction;

    fn deref(&self) -> &Transaction {
        &self.transaction
    }
}

impl fmt::Debug for Write {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Write").finish_non_exhaustive()
    }
}
