//! Random, concurrent transactions, checked for anomalies.

mod list_append;
mod references;
