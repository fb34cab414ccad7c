//! The watchdog ends abandoned sessions and logs long-held snapshots. A connection's own thread
//! cannot, because it is busy or is waiting for a silent client.

use std::collections::HashSet;
use std::time::Duration;

use tarn_sql::Cluster;

use crate::options::Options;
use crate::registry::Registry;

const INTERVAL: Duration = Duration::from_millis(250);
/// A client may send its last statements and hang up at once. Quick statements are left to finish.
const ABANDONED_AFTER: Duration = Duration::from_secs(1);

/// Returns once the registry is stopping.
pub fn run(cluster: &Cluster, registry: &Registry, options: &Options) {
    let mut reported = HashSet::new();
    while !registry.wait_for_stop(INTERVAL) {
        registry.end_abandoned(ABANDONED_AFTER);

        let mut long = cluster.long_held_snapshots();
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
