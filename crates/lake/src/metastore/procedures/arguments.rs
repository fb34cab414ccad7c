//! Finding the table that an argument names.

use std::sync::Arc;

use tarn_catalog::{MAIN_SCHEMA, Name, Relation};
use tarn_mvcc::LockMode;
use tarn_sql::lake::Host;
use tarn_types::{Result, Value, err};

use crate::catalog::definition;

/// Finds and locks the lake table that an argument names. A name with no schema is looked for in
/// `main`, and then along the search path.
pub fn open_table(host: &Host, argument: &Value, mode: LockMode) -> Result<Arc<Relation>> {
    let name = host.parse_name(argument.as_str()?)?;
    let in_main = Name { schema: name.schema.clone().or(Some(MAIN_SCHEMA.into())), ..name.clone() };
    let missing = || err!(UNDEFINED_TABLE, "lake table \"{in_main}\" does not exist");
    if let Some(table) = host.open_table(&in_main, mode)? {
        return definition::spec(&table).map(|_| table.clone());
    }
    host.open_table(&name, mode)?.filter(|table| table.is_lake()).ok_or_else(missing)
}
