//! The views of the lake that neither DuckLake nor AXE has.

use tarn_types::Result;

use super::listing::{Listing, for_administrators};
use crate::upkeep::holds::{self, HeldFile};

catalog_tables! {
    VIEWS in "metastore", "";

    held_files for file in held_files {
        table_name: TEXT = file.table,
        path: TEXT = file.path,
        held_by: TEXT = file.held_by,
        holder: TEXT = file.holder,
    }
}

fn held_files(host: &Listing) -> Result<Vec<HeldFile>> {
    for_administrators(host, || holds::held_files(host))
}
