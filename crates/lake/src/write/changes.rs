//! One command's inserts and deletes in one table. An update is a delete and an insert.

use std::sync::Arc;

use tarn_catalog::Relation;
use tarn_mvcc::CommandId;
use tarn_sql::lake as sql;
use tarn_sql::lake::Host;
use tarn_types::{Result, Value};

use super::deletions::Deletions;
use super::insertions::Insertions;
use super::writer::Writer;

pub struct TableChanges {
    writer: Arc<Writer>,
    host: Host,
    table: Arc<Relation>,
    insertions: Option<Insertions>,
    deletions: Option<Deletions>,
}

impl TableChanges {
    pub fn new(writer: Arc<Writer>, host: Host, table: Arc<Relation>) -> TableChanges {
        TableChanges { writer, host, table, insertions: None, deletions: None }
    }

    fn deletions(&mut self) -> Result<&mut Deletions> {
        Ok(match &mut self.deletions {
            Some(deletions) => deletions,
            none => none.insert(Deletions::new(&self.writer.reader, &self.host, &self.table)?),
        })
    }
}

impl sql::Changes for TableChanges {
    fn insert(&mut self, values: &[Value]) -> Result<()> {
        match &mut self.insertions {
            Some(insertions) => insertions,
            none => none.insert(Insertions::new(&self.writer, &self.host, &self.table)?),
        }
        .push(values)
    }

    fn deleted_by(&mut self, row: u64) -> Result<Option<CommandId>> {
        self.deletions()?.deleted_by(row)
    }

    fn delete(&mut self, row: u64) -> Result<()> {
        self.deletions()?.delete(row)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let TableChanges { writer, host, table, insertions, deletions } = *self;
        let deleted = deletions.map_or(Ok(Vec::new()), Deletions::finish)?;
        let added = insertions.map_or(Ok(Vec::new()), Insertions::finish)?;
        writer.record(&host, &table, deleted.into_iter().chain(added))
    }
}
