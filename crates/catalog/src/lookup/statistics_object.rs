//! Finding what CREATE STATISTICS has declared.

use tarn_types::Result;

use super::Catalog;
use crate::definition::StatisticsObject;
use crate::name::Name;
use crate::oid::Oid;

impl Catalog<'_> {
    pub fn find_statistics_object(self, name: &Name) -> Result<Option<StatisticsObject>> {
        let stored = self.newest();
        // A temporary object is found only by its qualified name.
        let hidden = self.session().temporary_schema().filter(|_| name.schema.is_none());
        self.schemas_for(name)?
            .into_iter()
            .filter(|&schema| Some(schema) != hidden)
            .find_map(|schema| stored.statistics_object(schema, &name.name).transpose())
            .transpose()
    }

    pub fn statistics_object(self, oid: Oid) -> Result<Option<StatisticsObject>> {
        Ok(self.newest().statistics_objects()?.into_iter().find(|object| object.oid == oid))
    }
}
