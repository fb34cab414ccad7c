//! Reading a system table.

use std::sync::Arc;
use tarn_catalog::SystemTable;

use tarn_catalog::SystemKey;
use tarn_mvcc::View;
use tarn_plan::{KeyTest, Narrowing, Slot};
use tarn_types::{Function, Result, Value};

use super::session_function::cannot_run;
use super::{Execution, Operator};
use crate::transaction::Context;

/// The implementation of a [`SystemTable`].
pub(crate) struct SystemRows(pub &'static RowsOf);

type RowsOf = dyn Fn(&Request) -> Result<Vec<Vec<Value>>> + Sync;

/// What a scan asks of a system table.
pub(crate) struct Request<'a> {
    pub context: &'a Context,
    pub view: &'a View,
    /// The table may leave out the rows whose key is not among these.
    pub key: Option<(SystemKey, KeyValues)>,
    /// Whether anything reads each column. The others may be null.
    pub wanted: &'a [bool],
}

pub(crate) enum KeyValues {
    Listed(Vec<Value>),
    /// The names for which an operator such as `~` is true with this pattern.
    Matching(&'static Function, Value),
}

impl Request<'_> {
    pub fn rows_of(&self, table: &SystemTable) -> Result<Vec<Vec<Value>>> {
        let SystemRows(rows) =
            table.implementation.downcast_ref().ok_or_else(|| cannot_run(table.name))?;
        rows(self)
    }
}

pub(super) struct SystemScan {
    rows: std::vec::IntoIter<Vec<Value>>,
    first: Slot,
}

impl SystemScan {
    pub fn new(scan: &Arc<tarn_plan::SystemScan>, ex: &mut Execution) -> Result<SystemScan> {
        let key = scan.narrowing.as_ref().map(|narrowing| key_values(narrowing, ex)).transpose()?;
        let request = Request { context: &ex.context, view: &ex.view, key, wanted: &scan.wanted };
        Ok(SystemScan { rows: request.rows_of(scan.table)?.into_iter(), first: scan.first })
    }
}

fn key_values(narrowing: &Narrowing, ex: &mut Execution) -> Result<(SystemKey, KeyValues)> {
    let values = match (narrowing.test, ex.eval(&narrowing.value)?) {
        (_, Value::Null) => KeyValues::Listed(Vec::new()),
        (KeyTest::Equal, value) => KeyValues::Listed(vec![value]),
        (KeyTest::Any, list) => {
            let mut values = list.as_array()?.elements().to_vec();
            values.retain(|value| !value.is_null());
            values.sort_unstable();
            values.dedup();
            KeyValues::Listed(values)
        }
        (KeyTest::Matches(operator), pattern) => KeyValues::Matching(operator, pattern),
    };
    Ok((narrowing.key, values))
}

impl Operator for SystemScan {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        ex.context.check()?;
        let Some(row) = self.rows.next() else { return Ok(false) };
        ex.slots[self.first.0..].iter_mut().zip(row).for_each(|(slot, value)| *slot = value);
        Ok(true)
    }
}
