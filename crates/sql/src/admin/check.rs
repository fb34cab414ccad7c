//! Checking a data folder: its checksums, and that each index agrees with its table.

use crate::table::wide::Annex;
use std::sync::Arc;

use tarn_catalog::{CatalogReader, IntoSql, Relation, convert};
use tarn_mvcc::{Mode, View};
use tarn_types::{Result, Value, quote_identifier};

use crate::cluster::Cluster;
use crate::table;
use crate::table::{Entries, RowEvaluator, RowId};
use crate::transaction::Context;

/// What a check went through, and what it found wrong.
#[derive(Debug, Default)]
pub struct Checked {
    pub bytes: u64,
    pub tables: u64,
    pub rows: u64,
    pub indexes: u64,
    pub faults: Vec<String>,
}

impl Cluster {
    /// Checks the whole folder. Nobody may write meanwhile. Anything that cannot be read at all is
    /// an error.
    pub fn check(&self) -> Result<Checked> {
        let engine = &self.0.engine;
        let (bytes, damage) = engine.verify().sql()?;
        let faults = damage.into_iter().map(|error| self.name_damage(convert(error)).to_string());
        let mut checked = Checked { bytes, faults: faults.collect(), ..Checked::default() };
        let transaction = engine.begin(&engine.backend(), Mode::default());
        for database in CatalogReader::of_cluster(&transaction.newest_view()).databases()? {
            let session = self.connect_locally(&database.name, &[])?;
            let context = Context::begin(session.connection(), None);
            let view = context.transaction.newest_view();
            if let Ok(lake) = context.lake() {
                checked.faults.extend(lake.faults(&context.host(&view)?)?);
            }
            for table in CatalogReader::of(&database, &view).tables()? {
                let result = context.as_owner_with_safe_path(table.access.owner, || {
                    check_table(&context, &view, &Arc::new(table), &mut checked)
                });
                match result {
                    // The damage is among the faults already.
                    Err(error) if error.damaged_space.is_some() => {}
                    result => result?,
                }
            }
        }
        Ok(checked)
    }
}

#[derive(Clone, Default)]
struct Tally {
    found: u64,
    missing: u64,
}

/// Checks a table against its indexes. Each row has its own entries in an index, so if all those
/// entries are found and the counts agree, the index holds nothing else.
fn check_table(
    context: &Arc<Context>,
    view: &View,
    table: &Arc<Relation>,
    checked: &mut Checked,
) -> Result<()> {
    let table_exprs = context.table_exprs(table)?;
    let mut evaluator =
        RowEvaluator::new(context.clone(), view.clone(), table.clone(), table_exprs);
    let wanted = table::all_columns(table);
    let mut values = vec![Value::Null; table.columns.len()];
    let mut tallies = vec![Tally::default(); table.indexes.len()];
    let mut entries = Entries::default();
    let mut rows = view.scan_all(table.space);
    while let Some(row) = rows.advance().sql()? {
        checked.rows += 1;
        table::decode(table, row.value, &wanted, &mut values, Annex { view, rows: table.space })?;
        for (position, (index, tally)) in table.indexes.iter().zip(&mut tallies).enumerate() {
            evaluator.entries(position, &values, RowId::from_end(row.key)?, &mut entries)?;
            let mut is_lacking = false;
            for (key, value) in entries.iter() {
                match view.get(index.space, key, |stored| stored.value == value).sql()? {
                    Some(true) => tally.found += 1,
                    Some(false) | None => is_lacking = true,
                }
            }
            tally.missing += u64::from(is_lacking);
        }
    }
    for (index, Tally { found, missing }) in table.indexes.iter().zip(tallies) {
        let mut entries = view.scan_all(index.space);
        let mut count = 0;
        while entries.advance().sql()?.is_some() {
            count += 1;
        }
        if missing > 0 || count != found {
            let [index, table, database] =
                [&index.name, &table.name, &context.connection.database().name]
                    .map(|name| quote_identifier(name));
            checked.faults.push(format!(
                "index {index} of table {table} in database {database} disagrees with it: \
                 rows that it lacks: {missing}, entries that match no row: {}",
                count - found
            ));
        }
    }
    checked.tables += 1;
    checked.indexes += table.indexes.len() as u64;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Silent;
    use crate::{Options, Session};

    /// Deletes the first key of a table's rows, or of its index, and nothing else.
    fn lose_first_key(session: &Session, name: &str, of_index: bool) {
        let context = Context::begin(session.connection(), None);
        let view = context.transaction.view(true).unwrap();
        let tables = CatalogReader::of(context.connection.database(), &view).tables().unwrap();
        let table = tables.iter().find(|table| table.name == name).unwrap();
        let space = if of_index { table.indexes[0].space } else { table.space };
        let key = view.scan_all(space).advance().unwrap().unwrap().key.to_vec();
        context.transaction.delete(&view, space, &key).unwrap();
        context.transaction.commit().unwrap();
    }

    #[test]
    fn a_missing_and_a_stray_entry_are_found() {
        let folder = tempfile::tempdir().unwrap();
        let cluster = Cluster::open(folder.path(), &Options::default()).unwrap();
        let mut session = cluster.connect_locally("postgres", &[]).unwrap();
        let sql = "CREATE TABLE a (n integer PRIMARY KEY); INSERT INTO a VALUES (1), (2);
                   CREATE TABLE b (n integer); CREATE INDEX ON b (n); INSERT INTO b VALUES (1), (1);
                   CREATE TABLE c (n integer); CREATE UNIQUE INDEX ON c (abs(n)) WHERE n < 0;
                   INSERT INTO c VALUES (1), (-1), (1);
                   CREATE TABLE d (n integer[]); CREATE INDEX ON d USING gin (n);
                   INSERT INTO d VALUES ('{1,2,1}'), ('{}'), (NULL)";
        session.run(sql, &mut Silent).unwrap();
        let checked = cluster.check().unwrap();
        assert_eq!((checked.tables, checked.rows, checked.indexes), (4, 10, 4));
        assert_eq!(checked.faults, [""; 0]);

        lose_first_key(&session, "a", true);
        lose_first_key(&session, "b", false);
        lose_first_key(&session, "d", true);
        let expected = [
            "index a_pkey of table a in database postgres disagrees with it: \
             rows that it lacks: 1, entries that match no row: 0",
            "index b_n_idx of table b in database postgres disagrees with it: \
             rows that it lacks: 0, entries that match no row: 1",
            "index d_n_idx of table d in database postgres disagrees with it: \
             rows that it lacks: 1, entries that match no row: 0",
        ];
        assert_eq!(cluster.check().unwrap().faults, expected);
    }
}
