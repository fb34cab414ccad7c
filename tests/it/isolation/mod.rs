//! Random, concurrent transactions, checked for anomalies.

mod exclusion;
mod list_append;
mod references;
