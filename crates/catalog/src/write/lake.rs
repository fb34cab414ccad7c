//! Keeping the lake, and the aliases of its tables, in step with the catalog.

use tarn_types::{Result, bail};

use crate::definition::{Persistence, Relation, cannot_enforce};
use crate::env::CatalogChange;
use crate::lookup::Catalog;

impl Catalog<'_> {
    pub(super) fn put_lake_table(self, table: &Relation) -> Result<()> {
        self.check_lake_table(table)?;
        for alias in self.aliases(table.oid)? {
            let columns = table.live_columns().map(|(_, column)| column.bare()).collect();
            self.put_table(&Relation { columns, ..self.table_for_update(alias.oid)? })?;
        }
        self.env.lake_catalog().note(CatalogChange::Table(table))
    }

    fn check_lake_table(self, table: &Relation) -> Result<()> {
        if table.persistence != Persistence::Permanent {
            bail!(FEATURE_NOT_SUPPORTED, "a lake table cannot be temporary or unlogged");
        }
        if table.constraints.iter().any(|constraint| constraint.foreign_key().is_some()) {
            return Err(cannot_enforce(table, "a foreign key"));
        }

        self.env.lake_catalog().validate(table)
    }

    pub(super) fn admit_lake_table(self, table: &Relation) -> Result<()> {
        self.check_lake_table(table)?;
        self.env.lake_catalog().admit(self.newest().table(table.oid)?.as_ref(), table)
    }
}
