//! The thread that gives the lake of each database its turn at upkeep.

use std::time::Duration;

use tarn_catalog::CatalogReader;
use tarn_types::Result;

use crate::cluster::{Cluster, Periodic};

const INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn start(cluster: &Cluster) -> Result<()> {
    if cluster.0.lake.is_some() {
        let thread = Periodic::start(cluster, "lake upkeep", INTERVAL, round)?;
        cluster.0.periodic.lock().push(thread);
    }
    Ok(())
}

fn round(cluster: &Cluster, must_stop: &dyn Fn() -> bool) {
    let Some(lake) = cluster.0.lake.as_ref().filter(|_| cluster.engine().check_writable().is_ok())
    else {
        return;
    };
    let databases = CatalogReader::of_cluster(&cluster.engine().view()).databases();
    for database in databases.iter().flatten().take_while(|_| !must_stop()) {
        if let Err(error) = lake.look_after(&cluster.weak_cluster(), database, must_stop) {
            tracing::warn!(
                "the upkeep of the lake of database \"{}\" failed: {error}",
                database.name
            );
        }
    }
}
