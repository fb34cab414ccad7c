//! A lake that several nodes share through a PostgreSQL server.
//!
//! Each node keeps a *mirror* of the server's catalog, as ordinary records in its own store, and
//! brings it up to date just before it takes a snapshot. So that snapshot pins one lake snapshot,
//! and exported snapshots, cursors and cached views need know nothing of the server.
//!
//! | Module | Job |
//! |---|---|
//! | `failure`, `server` | Connect, and try again |
//! | `upgrade` | Migrates a catalog that an earlier version made |
//! | `foreign` | Reads a lake that DuckDB has made |
//! | `lease`, `link` | Hold one database's tie to its server |
//! | `follow` | Brings the mirror up to date |
//! | `publish` | Commits to the server, exactly once |
//! | `name_leases` | Keeps the files of named snapshots, even while their node is stopped |
//! | `cleanup` | Keeps one node's clean-up from another's files |
//! | `heartbeat` | Follows the server and renews the lease, in the background |
//! | `links` | Has the links of all the databases |

mod cleanup;
mod failure;
mod follow;
mod foreign;
mod heartbeat;
mod lease;
pub mod link;
pub mod links;
mod name_leases;
pub mod publish;
pub mod server;
mod upgrade;
