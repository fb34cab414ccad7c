//! Looks after what no connection's own thread can notice, because it is busy or silent.

use std::collections::HashSet;
use std::time::Duration;

use tarn_sql::Cluster;

use crate::Options;
use crate::registry::Registry;

const INTERVAL: Duration = Duration::from_millis(250);
/// A client may send its last statements and hang up at once. Quick ones are left to finish.
const ABANDONED_AFTER: Duration = Duration::from_secs(1);

/// Returns once the registry is stopping.
pub fn run(cluster: &Cluster, registry: &Registry, options: &Options) {
    let mut reported = HashSet::new();
    while !registry.wait_for_stop(INTERVAL) {
        registry.end_abandoned(ABANDONED_AFTER);

        let mut long = cluster.held_snapshots();
        long.retain(|(_, age)| *age >= options.long_snapshot);
        for (held, age) in long.iter().filter(|(held, _)| !reported.contains(held)) {
            tracing::warn!(
                pid = held.pid,
                commit = held.commit,
                held_ms = age.as_millis() as u64,
                "long-held snapshot"
            );
        }
        reported = long.into_iter().map(|(held, _)| held).collect();
    }
}
