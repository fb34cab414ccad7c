//! Naming the table or the index that a damaged page belongs to.

use tarn_catalog::CatalogReader;
use tarn_mvcc::SpaceId;
use tarn_types::{Error, Result, quote_identifier};

use crate::cluster::Cluster;

impl Cluster {
    /// Adds the name of the damaged table or index to an error that is about a space.
    pub(crate) fn name_damage(&self, mut error: Error) -> Error {
        if let Some(space) = error.damaged_space.take() {
            // The catalog may be what is damaged. The error then still names the file.
            let _ = self.describe(SpaceId(space), &mut error);
        }
        error
    }

    fn describe(&self, space: SpaceId, error: &mut Error) -> Result<()> {
        let view = self.engine().view();
        let databases = CatalogReader::of_cluster(&view).databases()?;
        let Some(database) =
            databases.iter().find(|database| database.database_id() == space.database_id())
        else {
            return Ok(());
        };
        let catalog = CatalogReader::of(database, &view);
        let place = quote_identifier(&database.name);
        let relations = catalog.relations()?;
        let Some(table) =
            relations.iter().find(|table| table.spaces().any(|own| own == space.owner()))
        else {
            let what = match space {
                _ if space == database.objects => "the objects",
                _ if space == database.catalog || space == database.lake => "the catalog",
                _ => {
                    let hint = "It goes with the history window, and with the named snapshots \
                                that see it: tarn.drop_snapshot() drops one.";
                    error.hint = Some(hint.into());
                    "a dropped table or index"
                }
            };
            error.message = format!("could not read {what} of database {place}: {}", error.message);
            return Ok(());
        };
        let (what, hint) = match table.indexes.iter().find(|index| index.space == space) {
            Some(index) => (
                format!("index \"{}\" of table \"{}\"", index.name, table.name),
                "REINDEX builds it again.",
            ),
            None => (
                format!("table \"{}\"", table.name),
                "Drop or truncate the table, and load it from a backup.",
            ),
        };
        error.message = format!("could not read {what} in database {place}: {}", error.message);
        error.hint = Some(hint.into());
        error.table = Some(table.name.clone());
        error.schema = catalog.schema(table.schema)?.map(|schema| schema.name);
        Ok(())
    }
}
