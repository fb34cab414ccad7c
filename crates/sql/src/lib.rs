//! Tarn's sessions, transactions, row executor and DDL.
//!
//! ```text
//! text --tarn_bind--> Program --tarn_plan--> Program --exec--> rows
//!               '---> Ddl, and the other utility statements
//! ```
//!
//! | Modules, from the bottom up | Job |
//! |---|---|
//! | `settings`, `client`, `temp` | What SET works on, where results go, and temporary files |
//! | `cluster`, `transaction`, `lake` | An open data folder, a transaction in it, and the lake's interface |
//! | `exec`, `table` | Running plans, and reading and writing tables |
//! | `system`, `builtin` | The tables and functions that need a session |
//! | `ddl`, `copy`, `utility` | The statements that are not plans |
//! | `portal`, `routine` | Cursors; procedures and PL/pgSQL |
//! | `env` | The traits by which the crates below call back |
//! | `session`, `admin` | What a client, and an operator, call |
//!
//! Nothing here has a visibility rule, a log or a commit of its own: rows, index entries and
//! definitions are all keys in `tarn_mvcc`.

mod admin;
mod builtin;
mod client;
mod cluster;
mod copy;
mod ddl;
mod env;
mod exec;
pub mod lake;
mod portal;
mod routine;
mod session;
mod settings;
mod system;
mod table;
mod temp;
mod transaction;
mod utility;

pub use tarn_bind::Splitter;
pub use tarn_catalog::{IntoSql, Transient, Verifier, saslprep};
pub use tarn_plan::Column;
pub use tarn_types::{Charset, Error, Format, Result, Severity, SqlState, Type, Value};

pub use self::admin::{Checked, Figures, LongHeldSnapshot};
pub use self::builtin::Restore;
pub use self::client::{Client, Row};
pub use self::cluster::{
    Cluster, CopyProgress, NoticeSink, Notification, Options, SessionHandle, TransactionStatus,
};
pub use self::exec::RemoteStatement;
pub use self::session::{Arguments, Operation, Password, Progress, Purpose, Session};
pub use self::temp::{TempFile, TempFiles};
