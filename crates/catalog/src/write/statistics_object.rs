//! Storing what CREATE STATISTICS declares.

use tarn_types::Result;

use crate::definition::StatisticsObject;
use crate::lookup::Catalog;
use crate::stored::{KeyKind, name_key};

impl Catalog<'_> {
    /// Returns false if the name is taken.
    pub fn add_statistics_object(self, object: &StatisticsObject) -> Result<bool> {
        self.require_user_types()?;
        self.insert(self.space(), &key_of(object), object)
    }

    pub fn put_statistics_object(self, object: &StatisticsObject) -> Result<()> {
        self.put(&key_of(object), object)
    }

    pub fn remove_statistics_object(self, object: &StatisticsObject) -> Result<()> {
        self.delete(self.space(), &key_of(object))
    }
}

fn key_of(object: &StatisticsObject) -> Vec<u8> {
    name_key(KeyKind::StatisticsObject, object.schema, &object.name)
}
