//! Writing the catalog's keys, and telling the sessions whose plans that concerns.

use serde::Serialize;
use tarn_mvcc::SpaceId;
use tarn_types::Result;

use crate::error::IntoSql;
use crate::lookup::Catalog;
use crate::oid::Oid;
use crate::stored::encode;

#[derive(Clone, Copy)]
pub(super) struct Writer<'a> {
    catalog: Catalog<'a>,
    space: SpaceId,
    /// Whether the keys are those of temporary relations, which no other session's plan can use.
    is_temporary: bool,
}

impl<'a> Catalog<'a> {
    pub(super) fn writer(self, is_temporary: bool) -> Writer<'a> {
        Writer { catalog: self, space: self.space(), is_temporary }
    }

    pub(super) fn writer_in(self, schema: Oid) -> Result<Writer<'a>> {
        Ok(self.writer(self.newest().schema(schema)?.is_some_and(|schema| schema.is_temporary())))
    }

    pub(super) fn writer_of(self, table: Oid) -> Result<Writer<'a>> {
        Ok(self.writer(self.newest().table(table)?.is_some_and(|table| table.is_temporary())))
    }
}

impl<'a> Writer<'a> {
    pub fn shared(catalog: Catalog<'a>, space: SpaceId) -> Writer<'a> {
        Writer { catalog, space, is_temporary: false }
    }

    /// Returns false if the key is taken.
    pub fn insert(self, key: &[u8], value: &impl Serialize) -> Result<bool> {
        self.note_change();
        let transaction = self.catalog.transaction();
        let existing =
            transaction.insert(&transaction.newest_view(), self.space, key, &encode(value)?);
        Ok(existing.sql()?.is_none())
    }

    pub fn put(self, key: &[u8], value: &impl Serialize) -> Result<()> {
        self.note_change();
        let transaction = self.catalog.transaction();
        transaction.put(&transaction.newest_view(), self.space, key, &encode(value)?).sql()
    }

    pub fn delete(self, key: &[u8]) -> Result<()> {
        self.note_change();
        let transaction = self.catalog.transaction();
        transaction.delete(&transaction.newest_view(), self.space, key).sql()
    }

    fn note_change(self) {
        if self.is_temporary { self.catalog.note_own_change() } else { self.catalog.note_change() }
    }
}
