//! The rows of a table: where a snapshot finds them, and how they are written with their indexes.

use std::sync::Arc;

use tarn_mvcc::{Conflict, Counter, SpaceId, Transaction, View};
use tarn_types::{Env, Error, Result, Value, err, quote_identifier, row};

use crate::catalog::{Index, Stored, Table};
use crate::context::Context;
use crate::error::{IntoSql, convert};
use crate::index::IndexEntry;

/// Names a row through all its versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RowId(pub u64);

impl RowId {
    pub const BYTES: usize = 8;

    pub fn key(self) -> [u8; RowId::BYTES] {
        self.0.to_be_bytes()
    }

    pub fn from_end(bytes: &[u8]) -> Result<RowId> {
        let key =
            bytes.last_chunk().ok_or_else(|| err!(DATA_CORRUPTED, "a row id is cut short"))?;
        Ok(RowId(u64::from_be_bytes(*key)))
    }
}

/// The spaces from which one view reads a table.
///
/// A statement binds to the newest definition, which its snapshot may not see. It then reads the
/// rows from before any later TRUNCATE, and through no index that would miss some of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Storage {
    pub rows: SpaceId,
    /// In the order of the table's indexes.
    pub indexes: Vec<Option<SpaceId>>,
}

impl Storage {
    pub fn newest(table: &Table) -> Storage {
        Storage {
            rows: table.space,
            indexes: table.indexes.iter().map(|it| Some(it.space)).collect(),
        }
    }

    pub fn seen_by(view: &View, table: &Table, context: &Context) -> Result<Storage> {
        let (transaction, database) = (&context.transaction, &context.connection.database);
        let mut seen = Stored::of(database, view).table(table.oid)?;
        // The transaction's own DDL worked from the newest state, not from its snapshot.
        if view.is_repeatable()
            && !seen.as_ref().is_some_and(|it| transaction.has_created(it.space))
        {
            seen = Stored::of(database, &view.committed()).table(table.oid)?;
        }
        // A table newer than the snapshot has rows that it does not see, and an index that the
        // transaction has built itself lists them all.
        let Some(seen) = seen else {
            return Ok(Storage { rows: table.space, indexes: vec![None; table.indexes.len()] });
        };
        let indexes = table.indexes.iter().map(|index| {
            let space = seen.indexes.iter().find(|it| it.oid == index.oid)?.space;
            (!transaction.has_shadowed(space)).then_some(space)
        });
        Ok(Storage { rows: seen.space, indexes: indexes.collect() })
    }
}

/// Fails if a TRUNCATE that the reader does not see has replaced the rows that it would change.
pub(crate) fn check_storage(table: &Table, storage: &Storage) -> Result<()> {
    if storage.rows == table.space {
        return Ok(());
    }
    let detail = format!("Table \"{}\" was truncated after the snapshot was taken.", table.name);
    Err(convert(Conflict::Update.into()).with_detail(detail))
}

/// Decodes the columns of a stored row that are `wanted`, which may be shorter than the table.
pub(crate) fn decode(
    table: &Table,
    stored: &[u8],
    wanted: &[bool],
    out: &mut [Value],
) -> Result<()> {
    let mut reader = row::Reader::new(stored);
    for ((&wanted, out), column) in wanted.iter().zip(out).zip(&table.columns) {
        if !wanted {
            reader.skip()?;
        } else if let Some(value) = reader.next()? {
            *out = value;
        } else {
            *out = column.missing_value()?;
        }
    }
    Ok(())
}

/// Returns the `wanted` list for all the columns of a table.
pub(crate) fn all_columns(table: &Table) -> Vec<bool> {
    table.columns.iter().map(|column| !column.dropped).collect()
}

/// Writes the rows of one table for one command, and enforces its constraints.
pub(crate) struct Writer {
    pub context: Arc<Context>,
    pub view: View,
    pub table: Arc<Table>,
    buffer: Vec<u8>,
}

impl Writer {
    pub fn new(context: Arc<Context>, view: View, table: Arc<Table>) -> Writer {
        Writer { context, view, table, buffer: Vec::new() }
    }

    pub fn transaction(&self) -> &Transaction {
        &self.context.transaction
    }

    /// Checks a row on its own, before anything is written for it.
    pub fn check(&self, values: &[Value]) -> Result<()> {
        let mut columns = self.table.live_columns();
        let Some((_, column)) = columns.find(|(at, it)| it.not_null && values[*at].is_null())
        else {
            return Ok(());
        };
        let all = self.table.live_columns().map(|(position, _)| position);
        let row = show_values(&self.table, all, values, &*self.context)?;
        let (name, table) = (&column.name, &self.table.name);
        let mut error = err!(
            NOT_NULL_VIOLATION,
            "null value in column \"{name}\" of relation \"{table}\" violates not-null constraint"
        );
        error.column = Some(name.clone());
        Err(about_table(error, &self.table, &self.context)
            .with_detail(format!("Failing row contains ({row}).")))
    }

    pub fn new_row_id(&self) -> Result<RowId> {
        self.context.engine().next_id(Counter::Row).map(RowId).sql()
    }

    /// Inserts a checked row. The entries of the indexes at the positions `done` are in already.
    pub fn insert(&mut self, row: RowId, values: &[Value], done: &[usize]) -> Result<()> {
        self.encode(values);
        let (transaction, view) = (self.transaction(), &self.view);
        transaction.insert_fresh(view, self.table.space, &row.key(), &self.buffer).sql()?;
        for (position, index) in self.table.indexes.iter().enumerate() {
            if done.contains(&position) {
                continue;
            }
            let entry = IndexEntry::new(index, values, row);
            if entry.is_unique() {
                self.insert_unique(index, &entry, values)?;
            } else {
                transaction.insert_fresh(view, index.space, &entry.key, entry.value()).sql()?;
            }
        }
        Ok(())
    }

    /// Replaces a row that the caller has locked. An index whose key is unchanged is not touched.
    pub fn update(&mut self, row: RowId, old: &[Value], new: &[Value]) -> Result<()> {
        self.check(new)?;
        self.encode(new);
        let (transaction, view) = (self.transaction(), &self.view);
        transaction.put(view, self.table.space, &row.key(), &self.buffer).sql()?;
        for index in &self.table.indexes {
            if index.positions().all(|position| old[position] == new[position]) {
                continue;
            }
            transaction.delete(view, index.space, &IndexEntry::new(index, old, row).key).sql()?;
            let entry = IndexEntry::new(index, new, row);
            if entry.is_unique() {
                self.insert_unique(index, &entry, new)?;
            } else {
                transaction.put(view, index.space, &entry.key, entry.value()).sql()?;
            }
        }
        Ok(())
    }

    /// Deletes a row that the caller has locked.
    pub fn delete(&self, row: RowId, old: &[Value]) -> Result<()> {
        let (transaction, view) = (self.transaction(), &self.view);
        transaction.delete(view, self.table.space, &row.key()).sql()?;
        self.table.indexes.iter().try_for_each(|index| {
            transaction.delete(view, index.space, &IndexEntry::new(index, old, row).key).sql()
        })
    }

    pub fn insert_unique(&self, index: &Index, entry: &IndexEntry, values: &[Value]) -> Result<()> {
        while !self.try_insert_unique(index, entry)? {
            if self.find_duplicate(index, entry)?.is_some() {
                let message = "duplicate key value violates unique constraint";
                let error = err!(UNIQUE_VIOLATION, "{message} \"{}\"", index.name);
                let key = show_key(&self.table, index, values, &*self.context)?;
                let error = error.with_detail(format!("Key {key} already exists."));
                return Err(about_index(error, &self.table, index, &self.context));
            }
        }
        Ok(())
    }

    /// Returns false if the key is taken.
    pub fn try_insert_unique(&self, index: &Index, entry: &IndexEntry) -> Result<bool> {
        let existing =
            self.transaction().insert(&self.view, index.space, &entry.key, entry.value());
        Ok(existing.sql()?.is_none())
    }

    /// Returns the row that has a unique key, once no transaction that is changing that row, and
    /// so may yet free the key, is running.
    pub fn find_duplicate(&self, index: &Index, entry: &IndexEntry) -> Result<Option<RowId>> {
        let mut awaited = None;
        while let Some(found) = self.transaction().await_newest(index.space, &entry.key).sql()? {
            let row = RowId::from_end(&found.value)?;
            if awaited.replace(row) == Some(row) {
                return Ok(awaited);
            }
            self.transaction().await_newest(self.table.space, &row.key()).sql()?;
        }
        Ok(None)
    }

    fn encode(&mut self, values: &[Value]) {
        self.buffer.clear();
        row::encode(values, &mut self.buffer);
    }
}

/// Fills in the fields by which programs tell which table an error is about.
pub(crate) fn about_table(mut error: Error, table: &Table, context: &Context) -> Error {
    error.schema =
        context.catalog().schema_name(table.schema).ok().flatten().map(|it| it.to_string());
    error.table = Some(table.name.clone());
    error
}

pub(crate) fn about_index(
    mut error: Error,
    table: &Table,
    index: &Index,
    context: &Context,
) -> Error {
    error.constraint = Some(index.name.clone());
    about_table(error, table, context)
}

/// Formats a row's key as in `(a, b)=(1, 2)`.
pub(crate) fn show_key(
    table: &Table,
    index: &Index,
    values: &[Value],
    env: &dyn Env,
) -> Result<String> {
    let names: Vec<_> =
        index.positions().map(|at| quote_identifier(&table.columns[at].name)).collect();
    Ok(format!("({})=({})", names.join(", "), show_values(table, index.positions(), values, env)?))
}

fn show_values(
    table: &Table,
    positions: impl Iterator<Item = usize>,
    values: &[Value],
    env: &dyn Env,
) -> Result<String> {
    let show = |position: usize| match &values[position] {
        Value::Null => Ok("null".to_owned()),
        value => Ok(clip(&table.columns[position].ty.to_text(value, env)?, 64)),
    };
    Ok(positions.map(show).collect::<Result<Vec<_>>>()?.join(", "))
}

/// Shortens a user's text for a message.
pub(crate) fn clip(text: &str, bytes_max: usize) -> String {
    if text.len() <= bytes_max {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(bytes_max)])
}
